"""Process-wide settings that a worker has while any of our tasks runs on it, and gets back afterwards."""

from __future__ import annotations

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Where glibc's own threshold starts, and how far it may rise by itself.
_FIRST_MMAP_BYTES, _LARGEST_MMAP_BYTES = 2**17, 2**25

_lock, _undo, _tasks = Lock(), ExitStack(), 0


@contextmanager
def tuned_for_tiles() -> Iterator[None]:
    """The first task to start makes the settings, and the last to end lifts them."""
    global _tasks
    with _lock:
        if not _tasks:
            _undo.enter_context(_blas(len(sys.modules)).limit(limits=1))
            _undo.enter_context(_reusing_memory())
        _tasks += 1
    try:
        yield
    finally:
        with _lock:
            _tasks -= 1
            if not _tasks:
                _undo.close()


@lru_cache(maxsize=1)
def _blas(n_modules: int) -> ThreadpoolController:
    """Listed again after any import, which may have loaded another BLAS."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """Dask has glibc hand freed memory back at once, so that every page of every tile would be faulted in anew."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdigit() or platform.libc_ver()[0] != "glibc":
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, _LARGEST_MMAP_BYTES)
    mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_MMAP_BYTES)
    try:
        yield
    finally:
        mallopt(_M_MMAP_THRESHOLD, int(os.environ.get("MALLOC_MMAP_THRESHOLD_", _FIRST_MMAP_BYTES)))
        mallopt(_M_TRIM_THRESHOLD, int(trim))
