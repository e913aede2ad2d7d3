"""A pass whose tasks also return rows of long outputs, which are put in place instead of summed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from threading import Lock
from typing import Any

import numpy as np

from moss_ooc.engine.job import Job
from moss_ooc.engine.reduction import Partial, reduce_pieces


def run_pass(
    job: Job,
    work: Callable[[Any, Any], Partial],
    shared: Any,
    pieces: Sequence[Any],
    *,
    task_bytes: float,
    what: str,
    length_of: Callable[[Any], int],
) -> Partial:
    """Reduce the pieces, which have ``nbytes``, within the job's memory plan and with progress.

    A key of four parts, ``(*name, first row)``, marks rows of the output ``name`` of length ``length_of(name)``.
    """
    outputs: dict[Hashable, np.ndarray] = {}
    lock = Lock()

    def place_rows(partial: Partial) -> Partial:
        for key in [key for key in partial if isinstance(key, tuple) and len(key) == 4]:
            name, first, rows = key[:3], key[3], partial.pop(key)
            with lock:
                if name not in outputs:
                    outputs[name] = np.empty((length_of(name), *rows.shape[1:]), rows.dtype)
            outputs[name][first : first + len(rows)] = rows
        return partial

    threads = job.plan.threads_for(task_bytes, what)
    job.begin_pass(sum(piece.nbytes for piece in pieces))
    local = not job.plan.on_cluster
    # On threads, rows go to their place as each task ends, so that they are never held twice.
    task = (lambda shared, piece: place_rows(work(shared, piece))) if local else work
    sums = reduce_pieces(
        task, shared, pieces, threads=threads, local=local, on_done=lambda piece: job.progress.advance(piece.nbytes)
    )
    return place_rows(sums) | outputs
