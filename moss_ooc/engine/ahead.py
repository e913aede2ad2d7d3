"""Reads that run ahead of the arithmetic, where they would otherwise leave a core waiting."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import numpy as np

from moss_ooc.blocks.source import Source
from moss_ooc.blocks.views import leaves

Rectangle = tuple[slice, slice]

_DEEPEST = {True: 8, False: 2}


def is_at_url(source: Source) -> bool:
    holders = [getattr(part, "container", part) for part in leaves(getattr(source, "whole", source))]
    return any(getattr(getattr(holder, "location", None), "folder", "") is None for holder in holders)


def read_depth(source: Source, read_bytes: float, spare_bytes: float) -> int:
    """How many reads may be under way in the memory that a task has to spare."""
    return 0 if source.resident else int(np.clip(spare_bytes // max(read_bytes, 1), 0, _DEEPEST[is_at_url(source)]))


class ReadAhead(Source):
    """A source for one task, which knows the order of its reads. Any other read goes straight through.

    Threads start at once for a URL. For a file they start only when a read has gone to the disk: from the file
    cache, a tile is better read by the core that will use it.
    """

    def __init__(self, source: Source, order: Iterable[Rectangle], depth: int, verify: bool) -> None:
        self.shape, self.dtype, self.packed = source.shape, source.dtype, source.packed
        self._source, self._order, self._depth, self._verify = source, iter(order), depth, verify
        self._next = next(self._order, None)
        self._started: deque[Future[np.ndarray]] = deque()
        self._expected: deque[Rectangle] = deque()
        self._pool = ThreadPoolExecutor(depth) if depth and is_at_url(source) else None
        self._disk_reads = _disk_reads() if depth else 0

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        if not self._depth or (features, samples) != self._next:
            return self._source.read(features, samples, verify=verify)
        started = self._started.popleft() if self._started else None
        if self._pool is None and _disk_reads() > self._disk_reads:
            self._pool = ThreadPoolExecutor(self._depth)
        if self._pool is not None:
            for rectangle in islice(self._order, self._depth - len(self._started)):
                self._expected.append(rectangle)
                self._started.append(self._pool.submit(self._source.read, *rectangle, verify=self._verify))
        self._next = self._expected.popleft() if self._expected else next(self._order, None)
        return started.result() if started else self._source.read(features, samples, verify=verify)

    def fingerprint(self) -> str:
        return self._source.fingerprint()

    def __enter__(self) -> ReadAhead:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)


def _disk_reads() -> int:
    """Blocks that this thread has had from a disk rather than from the file cache. Only Linux tells."""
    if sys.platform != "linux":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_THREAD).ru_inblock
