"""What the table readers tell the user: errors that name the file, and notes on what was assumed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from moss_ooc.messages import warn


class TableError(ValueError):
    """A fault in a table, worded to follow the table's name."""


@contextmanager
def naming(origin: str) -> Iterator[None]:
    try:
        yield
    except TableError as error:
        raise ValueError(f"{origin}: {error}") from None


def shown(cell: object) -> str:
    """A cell in quotes, cut to a length that suits a message."""
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")


class Notes:
    """Sentences on how a table was read. Those that the user should check also become warnings."""

    def __init__(self) -> None:
        self._is_doubt: dict[str, bool] = {}

    def add(self, sentence: str, *, doubt: bool = False) -> None:
        self._is_doubt[sentence] = doubt

    def publish(self, origin: str) -> tuple[str, ...]:
        if doubts := [sentence for sentence, doubt in self._is_doubt.items() if doubt]:
            warn(f"{origin}: {' '.join(doubts)}")
        return tuple(self._is_doubt)
