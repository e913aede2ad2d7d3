"""One call of the API: its memory plan, its progress, and the count of what it has read."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from threading import Lock
from time import perf_counter
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS has to be loaded before the thread pools are listed)
from threadpoolctl import ThreadpoolController

from moss_ooc import settings
from moss_ooc.blocks.source import Source
from moss_ooc.engine.lockstep import Lockstep, sharers
from moss_ooc.engine.plan import Plan
from moss_ooc.progress import Progress

Result = TypeVar("Result")
# Serves the requests of every fit that waits, in one pass, and answers in their order.
Server = Callable[["Job", list[Any]], list[Any]]

_CURRENT: ContextVar[Job | None] = ContextVar("moss_ooc_job", default=None)


class Job:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.bytes_read = 0
        self.passes_ahead = 0
        # Scratch copies by their original. They go with the job.
        self.staged: dict[Source, Source] = {}
        self.staging = Lock()
        self._reads: Counter[Source] = Counter()
        self._fingerprints: dict[Source, str] = {}
        self._lockstep = Lockstep(self._serve)

    @cached_property
    def plan(self) -> Plan:
        """Made on first use, when the inputs are open and the kernels loaded."""
        return Plan.now()

    @property
    def workspace(self) -> float:
        """Bytes that the calling fit may hold, which it shares with those that run beside it."""
        return self.plan.driver_memory / sharers()

    def require(self, nbytes: float, what: str) -> None:
        self.plan.require(nbytes, what, sharers=sharers())

    def request(self, server: Server, request: Any) -> Any:
        """Have one pass serve this request, together with those of the fits that run beside the caller."""
        return self._lockstep.request(server, request)

    def together(self, fits: Sequence[Callable[[], Result]]) -> list[Result]:
        """Run plain blocking code side by side, so that one read of the data serves them all."""
        return self._lockstep.together(fits)

    def _serve(self, server: Server, requests: list[Any]) -> list[Any]:
        return server(self, requests)

    def close(self) -> None:
        """Let go of the sources now, so that scratch copies are removed without waiting for the collector."""
        for sources in (self.staged, self._reads, self._fingerprints):
            sources.clear()

    def begin_pass(self, nbytes: float) -> None:
        self.passes_ahead = max(self.passes_ahead - 1, 0)
        self.progress.expect(nbytes * (1 + self.passes_ahead))

    def is_verified(self, source: Source) -> bool:
        """Whether this job has checked all of the source's checksums."""
        return source in self._fingerprints

    def count_read(self, source: Source, nbytes: int, *, whole: bool, name: str) -> None:
        self.bytes_read += nbytes
        self._reads[source] += nbytes
        if whole and not source.resident:
            fingerprint = source.fingerprint()
            if self._fingerprints.setdefault(source, fingerprint) != fingerprint:
                raise OSError(f"Block {name!r} changed while it was being read. Let its writer finish, then run again.")

    def meter(self) -> Callable[[], dict[str, Any]]:
        """A function that gives the passes, bytes and seconds spent since now.

        The passes are those over the block that was read most often, with a part of one rounded up.
        """
        reads, nbytes, started = self._reads.copy(), self.bytes_read, perf_counter()

        def spent() -> dict[str, Any]:
            shares = [read / max(source.nbytes, 1) for source, read in (self._reads - reads).items()]
            passes = math.ceil(max(shares, default=0) - 1e-6)
            return {"passes": passes, "bytes_read": self.bytes_read - nbytes, "seconds": perf_counter() - started}

        return spent


@contextmanager
def running(label: str) -> Iterator[Job]:
    """The job of the enclosing call, or a new one."""
    enclosing = _CURRENT.get()
    if enclosing is not None:
        yield enclosing
        return
    # Tasks run in parallel, and BLAS threads that spin between calls would take their cores.
    with Progress(label) as progress, _blas().limit(limits=1):
        token = _CURRENT.set(job := Job(progress))
        try:
            yield job
        finally:
            _CURRENT.reset(token)
            job.close()


def current_job() -> Job:
    job = _CURRENT.get()
    if job is None:
        raise RuntimeError("Passes need a job: wrap them in `with running(label)`.")
    return job


def local_threads() -> int:
    """Threads for the calling fit's own arithmetic, between passes."""
    return max(1, settings.current().threads // sharers())


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
