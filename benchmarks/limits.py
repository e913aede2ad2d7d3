"""What this machine can do at most, to hold the time of a pass against."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import serve

_FILE_BYTES, _READ_BYTES, _SIDE = 2**29, 2**22, 1536


def limits(spec: dict[str, Any], stack: ExitStack) -> Callable[[], dict[str, float]]:
    """Bytes a second from a cold disk and from the file cache, and float32 operations a second, on all threads."""
    threads, size = spec["threads"], _FILE_BYTES // (16 if spec["quick"] else 1)
    pool = stack.enter_context(ThreadPoolExecutor(threads))
    stack.enter_context(threadpool_limits(1))
    scratch_file = partial(tempfile.TemporaryFile, dir=spec["scratch"], buffering=0)
    files = [stack.enter_context(scratch_file()) for _ in range(threads)]
    square = np.ones((_SIDE, _SIDE), np.float32)

    def rate(amount: float, work: Callable[[Any], object]) -> float:
        started = time.perf_counter()
        list(pool.map(work, files))
        return threads * amount / (time.perf_counter() - started)

    def read(file: Any) -> None:
        buffer = bytearray(_READ_BYTES)
        file.seek(0)
        while file.readinto(buffer):
            pass

    def measure() -> dict[str, float]:
        for file in files:
            file.write(np.random.default_rng(0).bytes(size))
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return {
            "disk": rate(size, read),
            "cache": max(rate(size, read) for _ in range(3)),
            "flops": max(rate(2 * _SIDE**3, lambda _: np.dot(square, square + 1)) for _ in range(5)),
        }

    return measure


if __name__ == "__main__":
    serve({"limits": limits}, lambda result, _: result)
