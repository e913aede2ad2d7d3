"""Split a record into cells, and clean the cells that are labels."""

from __future__ import annotations

import re
import unicodedata
from functools import cache

BLANKS = " "
COMMENT_MARKS = ("#", "!", "```")
QUOTED_CELL = re.compile(r'(?<![^\t,;| ])"(?:[^"]++|"")*+"(?![^\t,;| ])')
_PADDED_CELL = re.compile(r'"((?:[^"]++|"")*+)"(?![^ \t])|([^ \t]+)')
_UNUSUAL = re.compile(r"[^ -~]")
_INVISIBLE = dict.fromkeys(map(ord, "\0\x1a\u200b\ufeff")) | dict.fromkeys(map(ord, "\xa0\u202f"), " ")


def split(text: str, sep: str) -> list[str]:
    """Cells without their quotes and padding. The separator `BLANKS` is any run of spaces and tabs."""
    if '"' not in text:
        cells = filter(None, text.replace("\t", sep).split(sep)) if sep == BLANKS else text.split(sep)
        return list(map(str.strip, cells))
    found = _PADDED_CELL.findall(text) if sep == BLANKS else _cell_pattern(sep).findall(text + sep)
    return [(bare or quoted.replace('""', '"')).strip() for quoted, bare in found]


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
