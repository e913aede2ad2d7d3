"""Compare labels with the sample IDs that other tables have."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice

# R's make.names turns punctuation into dots, and puts an X before a leading digit.
_CHANGED_BY_R = re.compile(r"[^\w\n]|_|^x(?=\d)", re.MULTILINE)


class KnownSamples:
    def __init__(self, ids: Iterable[object] | None) -> None:
        self._folded = set() if ids is None else _fold(list(map(str, ids))) - {""}

    def __bool__(self) -> bool:
        return bool(self._folded)

    def count(self, labels: Iterable[str]) -> int:
        """How many of the known samples are among the labels, whatever their case and punctuation."""
        found: set[str] = set()
        remaining = iter(labels)
        while self._folded and (part := list(islice(remaining, 2**15))):
            found |= self._folded & _fold(part)
        return len(found)


def _fold(labels: list[str]) -> set[str]:
    return set(_CHANGED_BY_R.sub("", "\n".join(labels).lower()).split("\n"))
