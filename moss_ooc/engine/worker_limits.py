"""Process-wide settings that a worker has while any of our tasks runs on it, and gets back afterwards."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from threading import Lock

from threadpoolctl import ThreadpoolController

from moss_ooc.allocator import reusing_memory

_lock, _undo, _tasks = Lock(), ExitStack(), 0


@contextmanager
def tuned_for_tiles() -> Iterator[None]:
    """The first task to start makes the settings, and the last to end lifts them."""
    global _tasks
    with _lock:
        if not _tasks:
            _undo.enter_context(_blas(len(sys.modules)).limit(limits=1))
            _undo.enter_context(reusing_memory())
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
