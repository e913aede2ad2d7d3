"""Ctrl-C and a scheduler's SIGTERM as an exception, so that drafts and scratch folders are cleared on the way out."""

from __future__ import annotations

import signal
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def stoppable(received: list[int]) -> Iterator[None]:
    """Raise KeyboardInterrupt at any of the signals, and add its number to `received`."""

    def stop(number: int) -> None:
        received.append(number)
        # A second Ctrl-C must not cut short the tidying that the first began.
        if not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt

    with _handling(stop):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold the signals back until the block ends, for steps that must happen together."""
    held: list[int] = []
    with _handling(held.append):
        yield
    if held:
        signal.raise_signal(held[0])


def end_by(number: int) -> None:
    """End this process by the signal itself, so that a shell loop stops too and no running task is waited for."""
    # Scratch folders go in these finalisers. A usual exit would reach them only after Dask's last task.
    weakref.finalize._exitfunc()  # type: ignore[attr-defined]
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def leave_stopping_to_parent() -> None:
    """For our own workers, which a terminal's Ctrl-C reaches too: each would log how its tasks were cut short."""
    import logging

    signal.signal(signal.SIGINT, lambda *_: logging.disable())


@contextmanager
def _handling(handler: Callable[[int], None]) -> Iterator[None]:
    # Only the main thread may set handlers, and what nohup has switched off stays off.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in _STOPS if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)]
    before = {number: signal.signal(number, lambda caught, _: handler(caught)) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
