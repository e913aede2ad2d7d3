"""When glibc gives freed memory back. Such pages are faulted in anew, which takes longer than filling them."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Where glibc's own threshold starts, and how far it may rise by itself.
_FIRST_MMAP_BYTES, _LARGEST_MMAP_BYTES = 2**17, 2**25


def release_freed() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def keep_freed(nbytes: float) -> None:
    """Let each thread reuse this much, up to 64 MB: glibc keeps twice the largest block that it has seen freed."""
    np.empty(int(min(nbytes / 2, 0.99 * _LARGEST_MMAP_BYTES)), np.uint8)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """For workers, on which Dask has fixed the thresholds so that all is given back at once."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdigit() or not _GLIBC:
        yield
        return
    _GLIBC.mallopt(_M_MMAP_THRESHOLD, _LARGEST_MMAP_BYTES)
    _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_MMAP_BYTES)
    try:
        yield
    finally:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, int(os.environ.get("MALLOC_MMAP_THRESHOLD_", _FIRST_MMAP_BYTES)))
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, int(trim))
