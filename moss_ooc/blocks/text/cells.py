"""Split a record into cells, and clean the cells that are labels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from moss_ooc.blocks.block import TEXT

BLANKS = " "
COMMENT_MARKS = ("#", "!", "```")
GLANCE_CELLS = 200
_PART_CELLS, _PART_CHARACTERS = 2**14, 2**17
QUOTED_CELL = re.compile(r'(?<![^\t,;| ])"(?:[^"]++|"")*+"(?![^\t,;| ])')
_PADDED_CELL = re.compile(r'"((?:[^"]++|"")*+)"(?![^ \t])|([^ \t]+)')
_UNUSUAL = re.compile(r"[^ -~]")
_INVISIBLE = dict.fromkeys(map(ord, "\0\x1a\u200b\ufeff")) | dict.fromkeys(map(ord, "\xa0\u202f"), " ")


class Glance(NamedTuple):
    """Enough of a line to tell what kind of line it is. `reach` counts the cells up to the last filled one."""

    cells: list[str]
    n_cells: int
    n_filled: int
    reach: int


def split(text: str, sep: str) -> list[str]:
    """Cells without their quotes and padding. The separator `BLANKS` is any run of spaces and tabs."""
    return list(chain.from_iterable(_parts(text, sep)))


def split_compactly(text: str, sep: str) -> np.ndarray:
    """As `split`, as an array of clean labels."""
    return np.concatenate([np.array(clean(part), TEXT) for part in _parts(text, sep)])


def glance(text: str, sep: str) -> Glance:
    first: list[str] = []
    n_cells = n_empty = reach = 0
    for part in _parts(text, sep):
        first += part[: GLANCE_CELLS - len(first)]
        if any(part):
            reach = n_cells + next(end for end in range(len(part), 0, -1) if part[end - 1])
        n_cells, n_empty = n_cells + len(part), n_empty + part.count("")
    return Glance(first, n_cells, n_cells - n_empty, reach)


def _parts(text: str, sep: str) -> Iterator[list[str]]:
    """The cells, some thousands at a time: a million Python strings would take several times the line's size."""
    start, last_quote = 0, text.rfind('"')
    if last_quote >= 0:
        matches = _PADDED_CELL.finditer(text) if sep == BLANKS else _cell_pattern(sep).finditer(text + sep)
        part = []
        for match in matches:
            part.append((match[2] or (match[1] or "").replace('""', '"')).strip())
            start = match.end()
            if start > last_quote:
                break
            if len(part) == _PART_CELLS:
                yield part
                part = []
        yield part
    while start <= len(text):
        end = text.find(sep, start + _PART_CHARACTERS)
        end = len(text) if end < 0 else end
        bare = text[start:end]
        yield list(
            map(str.strip, filter(None, bare.replace("\t", sep).split(sep)) if sep == BLANKS else bare.split(sep))
        )
        start = end + 1


@cache
def _cell_pattern(sep: str) -> re.Pattern[str]:
    sep = re.escape(sep)
    return re.compile(rf'(?: *+"((?:[^"]++|"")*+)" *+|([^{sep}]*+)){sep}')


def clean(labels: list[str]) -> list[str]:
    """Labels that look the same made the same: one form of each accent, and no invisible characters."""
    if not _UNUSUAL.search("".join(labels)):
        return labels
    return [unicodedata.normalize("NFC", label).translate(_INVISIBLE).strip() for label in labels]


def is_lone(cells: list[str]) -> bool:
    """Whether at most the first cell is filled."""
    return cells.count("") >= len(cells) - bool(cells and cells[0])
