"""The options that say where and within what limits work runs. None of them changes a result."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import psutil
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from moss_ooc.allocator import release_freed
from moss_ooc.checks import checked_count
from moss_ooc.messages import size_text

# Libraries that load after a job has been planned, and memory that the allocator keeps.
_RESERVE = 60e6
_SMALLEST_WORKSPACE = 30e6


@dataclass(frozen=True)
class Settings:
    memory: int | None = None
    threads: int = CPU_COUNT
    scratch: str | None = None
    checkpoint: str | None = None
    progress: bool | None = None


_CURRENT: ContextVar[Settings] = ContextVar("moss_ooc_settings", default=Settings())  # noqa: B039


def current() -> Settings:
    return _CURRENT.get()


@contextmanager
def options(
    *,
    memory: str | float | None = None,
    threads: int | None = None,
    scratch: str | os.PathLike[str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Iterator[None]:
    """Set limits for the work inside a ``with`` block. An option left out keeps its value.

    Parameters
    ----------
    memory
        Peak resident size of the whole process, such as ``"1GB"``. Default: what the process holds
        now, plus half of the free memory.
    threads
        Default: every core that the process may use.
    scratch
        Folder for temporary stores. Default: the system's temporary folder.
    checkpoint
        Folder in which finished passes are kept, so that an interrupted job resumes.
    progress
        Default: shown on standard error once a job has taken two seconds.
    """
    given: dict[str, Any] = {
        "memory": None if memory is None else _bytes(memory),
        "threads": None if threads is None else checked_count(threads, "threads"),
        "scratch": None if scratch is None else os.fspath(scratch),
        "checkpoint": None if checkpoint is None else os.fspath(checkpoint),
        "progress": progress,
    }
    token = _CURRENT.set(replace(current(), **{name: value for name, value in given.items() if value is not None}))
    try:
        yield
    finally:
        _CURRENT.reset(token)


def _bytes(memory: str | float) -> int:
    try:
        nbytes = parse_bytes(memory)
    except (ValueError, TypeError, AttributeError):
        nbytes = 0
    if nbytes <= 0:
        raise ValueError(f'memory={memory!r} is not a size. Write it like "600MB" or "4GB".')
    return nbytes


def free_memory() -> int:
    """Bytes that the process may still take. Raises if the budget leaves no room to work."""
    budget = current().memory
    if budget is not None:
        release_freed()  # What earlier jobs have freed would count as held.
    resident = psutil.Process().memory_info().rss
    if budget is None:
        return max(int(_SMALLEST_WORKSPACE), min(psutil.virtual_memory().available, _job_limit() - resident) // 2)
    if budget - resident < _RESERVE + _SMALLEST_WORKSPACE:
        raise ValueError(
            f"The memory budget of {size_text(budget)} is too small: it bounds the whole process, which already "
            f"holds {size_text(resident)}. Set memory to {size_text(resident + 4 * _RESERVE)} or more."
        )
    return int(budget - resident - _RESERVE)


def _job_limit() -> int:
    """The limit of this process's control group, which is how containers and SLURM grant memory."""
    limit = psutil.virtual_memory().total
    try:
        with open("/proc/self/cgroup") as groups:
            group = groups.read().strip().rpartition(":")[2]
    except OSError:
        return limit
    while True:
        try:
            with open(f"/sys/fs/cgroup{group}/memory.max") as file:
                limit = min(limit, int(file.read()))
        except (OSError, ValueError):
            pass
        if group in ("/", ""):
            return limit
        group = os.path.dirname(group)
