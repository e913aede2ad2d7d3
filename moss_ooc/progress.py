"""Progress with time left: a bar on a terminal or in a notebook, plain lines elsewhere."""

from __future__ import annotations

import sys
from threading import Lock
from time import monotonic

from tqdm import tqdm

from moss_ooc import settings

_QUIET_SECONDS = 2.0
_BAR_SECONDS = 0.2
_LINE_SECONDS = 10.0


class Progress:
    """Work done against work expected, in any one unit. Safe to advance from several threads."""

    def __init__(self, label: str, total: float = 0) -> None:
        wanted = settings.current().progress
        self.label, self.total, self.done = label, total, 0.0
        self._bar = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._started = monotonic()
        self._due = self._started + {None: _QUIET_SECONDS, True: 0.0, False: float("inf")}[wanted]
        self._width = 0
        self._lock = Lock()

    def expect(self, remaining: float) -> None:
        self.total = self.done + remaining

    def advance(self, amount: float) -> None:
        with self._lock:
            self.done += amount
            now = monotonic()
            if now >= self._due:
                self._due = now + (_BAR_SECONDS if self._bar else _LINE_SECONDS)
                self._show(now - self._started)

    def _show(self, elapsed: float) -> None:
        layout = "{desc}: {percentage:3.0f}%" + (" |{bar:20}|" if self._bar else ",") + " about {remaining} left"
        total = max(self.total, self.done, 1)
        text = tqdm.format_meter(self.done, total, elapsed, prefix=self.label, bar_format=layout)
        sys.stderr.write("\r" + text.ljust(self._width) if self._bar else text + "\n")
        sys.stderr.flush()
        self._width = len(text)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar and self._width:
            sys.stderr.write("\r" + " " * self._width + "\r")
