"""A pass whose tasks also return rows of long outputs, which are put in place instead of summed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from threading import Lock
from typing import Any

import numpy as np

from moss_ooc.allocator import keep_freed
from moss_ooc.engine.job import Job
from moss_ooc.engine.plan import Plan
from moss_ooc.engine.reduction import Partial, is_rows, reduce_pieces


def run_pass(
    job: Job,
    plan: Plan,
    work: Callable[[Any, Any], Partial],
    shared: Any,
    pieces: Sequence[Any],
    *,
    task_bytes: float,
    rows_bytes: float,
    what: str,
    length_of: Callable[[Any], int],
    rooms: Mapping[Any, np.ndarray] | None = None,
) -> Partial:
    """Reduce the pieces, which have ``nbytes``, where ``plan`` says, within its memory and with progress.

    A key of four parts, ``(*name, first row)``, marks rows of the output ``name`` of length ``length_of(name)``.
    ``rows_bytes`` is the size of all such rows, and ``rooms`` holds the outputs that the caller has made room for.
    """
    outputs: dict[Hashable, np.ndarray] = dict(rooms or {})
    lock = Lock()

    def place_rows(partial: Partial) -> Partial:
        keys: list[Any] = [key for key in partial if is_rows(key)]
        for key in keys:
            name, first, rows = key[:3], key[3], partial.pop(key)
            with lock:
                if name not in outputs:
                    outputs[name] = np.empty((length_of(name), *rows.shape[1:]), rows.dtype)
            outputs[name][first : first + len(rows)] = rows
        return partial

    def advance(piece: Any) -> None:
        job.progress.advance(piece.nbytes)

    threads = plan.threads_for(task_bytes, what)
    # Rows go to their place as each task ends, so that they are never held twice.
    if plan.on_cluster and job.cluster is not None:
        sums = job.cluster.reduce(
            work, shared, pieces, on_done=advance, workers=plan.workers, take_rows=place_rows, rows_bytes=rows_bytes
        )
    else:
        keep_freed(task_bytes)
        sums = reduce_pieces(
            lambda *given: place_rows(work(*given)), shared, pieces, threads=threads, local=True, on_done=advance
        )
    return place_rows(sums) | outputs
