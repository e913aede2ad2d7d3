"""How a table writes its numbers and its missing values."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from moss_ooc.blocks.text.format import TextFormat
from moss_ooc.blocks.text.reporting import TableError, shown

# In lower case. The first set also holds among words, where "None" and "-" can be real categories.
MISSING_AMONG_WORDS = frozenset(
    {"", ".", "na", "n/a", "n.a.", "#n/a", "#na", "#nv", "<na>", "nan", "null", "\\n"}
    | {f"[{reason}]" for reason in ("not available", "not applicable", "not evaluated", "unknown")}
)
MISSING_AMONG_NUMBERS = MISSING_AMONG_WORDS | {"-", "--", "\u2013", "\u2014", "?", "-nan", "none", "missing"}

_BELOW_LIMIT = r"[<>] ?[LU]?(?:LO[DQ]|DL)|BDL|BLQ|ND|n\.d\."
_DATE = r"\d\d?\.\d\d?\.\d{2,4}$"
_PLAIN = rf"(?!{_DATE})[-+\u2212]?(?:[.,]?\d[\d.,' \xa0\u202f]*+(?:[eE][-+]?\d+)?|(?i:inf|infinity))"
# Also what is meant as a number but cannot be read as one, such as >8, 12% and #DIV/0!.
MEANT_AS_NUMBER = re.compile(rf"[<>=~\u2264\u2265($ ]*+{_PLAIN}[-%)*]?|#[A-Z/0]+[!?]|{_BELOW_LIMIT}").fullmatch

_GROUPED = r"[1-9]\d{0,2}(?:M\d{3})"
_EITHER_WAY = {mark: re.compile(rf"[-+]?{_GROUPED}".replace("M", re.escape(mark))) for mark in ".,"}
_AS_DECIMAL = {mark: re.compile(rf"[-+\u2212]?\d*{re.escape(mark)}\d+(?:[eE][-+]?\d+)?") for mark in ".,"}
_SPACES = dict.fromkeys(map(ord, "\xa0\u202f"), " ") | {0x2212: "-", 0x2019: "'"}


class NumberStyle:
    """Turns cells into floats, with NaN for missing.

    In a `mixed` table the other mark is decimal too, in the numbers where it cannot be a thousands mark.
    """

    def __init__(
        self, decimal: str = ".", thousands: str | None = None, missing: Iterable[str] = (), mixed: bool = False
    ) -> None:
        self.decimal, self.thousands = decimal, thousands
        self._other = decimal.translate({ord("."): ",", ord(","): "."}) if mixed else None
        given = {spelling.strip().lower() for spelling in missing}
        self.missing, self.missing_among_words = MISSING_AMONG_NUMBERS | given, MISSING_AMONG_WORDS | given
        self._grouped = _grouped_pattern(thousands, decimal) if thousands else None
        # A code such as -9 is compared as a number, so that -9.0 is missing too.
        self.codes = [code for code in map(self._number, given) if code is not None]
        self._common = dict.fromkeys({"", "NA", "null", "#N/A"} | given, "nan")

    def parse(self, cell: str) -> float | None:
        """The value, NaN if it is missing, or None if the cell is text."""
        return math.nan if cell.lower() in self.missing else self._number(cell)

    def parse_all(self, cells: list[str]) -> tuple[np.ndarray, list[int]]:
        """Values, and the positions of the cells that are text."""
        if self.decimal == "." and "_" not in "".join(cells):
            with suppress(ValueError):
                return np.fromiter(map(float, map(self._common.get, cells, cells)), float, len(cells)), []
        values = [self.parse(cell) for cell in cells]
        return np.array(values, float), [at for at, value in enumerate(values) if value is None]

    def blank_codes(self, values: np.ndarray) -> None:
        for code in self.codes:
            values[values == code] = np.nan

    def _number(self, cell: str) -> float | None:
        cell = cell if cell.isascii() else cell.translate(_SPACES)
        if self._grouped and self._grouped.fullmatch(cell):
            cell = cell.replace(self.thousands or "", "")
        if self._other and _AS_DECIMAL[self._other].fullmatch(cell) and not _EITHER_WAY[self._other].fullmatch(cell):
            cell = cell.replace(self._other, self.decimal)
        if "_" in cell or (self.decimal == "," and "." in cell):
            return None
        try:
            return float(cell.replace(self.decimal, "."))
        except ValueError:
            return None


def find_style(cells: list[str], sep: str, options: TextFormat, missing: Iterable[str] = ()) -> NumberStyle:
    """The style that the user gave, or else the one that these cells prove."""
    decimal = options.decimal or {",": ".", ".": ","}.get(options.thousands or "")
    text = "\n".join(cells).translate(_SPACES)
    thousands = options.thousands
    # One mark before three digits can be either kind. Two of them, or both kinds in a number, leave no doubt.
    for mark, point in ((",", "."), (".", ","), (" ", "."), (" ", ","), ("'", ".")):
        if thousands is None and decimal in (None, point) and mark in text:
            groups = _GROUPED.replace("M", re.escape(mark))
            proof = rf"{groups}{{2,}}|{groups}+{re.escape(point)}\d+" if mark in ".," else rf"{groups}+(?:[.,]\d+)?"
            if re.search(rf"^[-+]?(?:{proof})$", text, re.MULTILINE):
                thousands, decimal = mark, point if mark in ".," else decimal
    mixed = False
    if decimal is None and ("," in text or sep == ";"):
        decimal, mixed = _decimal_mark(text.replace(thousands or "\0", "").split("\n"), sep)
    return NumberStyle(decimal or ".", thousands, (*options.missing, *missing), mixed)


def _decimal_mark(cells: list[str], sep: str) -> tuple[str, bool]:
    """The usual mark, and whether the other one is in use as well."""
    marked = {mark: list(filter(_AS_DECIMAL[mark].fullmatch, cells)) for mark in ".,"}
    proven = {mark: not all(map(_EITHER_WAY[mark].fullmatch, marked[mark])) for mark in ".,"}
    if proven["."] and proven[","]:
        return max(".,", key=lambda mark: len(marked[mark])), True
    # Beside semicolons, 1.234 is what a European spreadsheet writes for 1234.
    doubtful = marked[","] or (marked["."] if sep == ";" else [])
    if doubtful and not any(proven.values()):
        mark = "," if marked[","] else "."
        raise TableError(
            f"in values such as {shown(doubtful[0])}, {mark!r} can be a decimal mark or a thousands mark. "
            f'Give decimal="{mark}" or thousands="{mark}".'
        )
    return "," if proven[","] else ".", False


def _grouped_pattern(thousands: str, decimal: str) -> re.Pattern[str]:
    return re.compile(rf"[-+]?{_GROUPED.replace('M', re.escape(thousands))}+(?:{re.escape(decimal)}\d*)?")


def advice(cell: str) -> str:
    """What to do about a cell that should be a number."""
    if re.fullmatch(r"[-+]?\d[\d.,' ]*", cell):
        return "If it is one, give the table's marks with the decimal and thousands options."
    return f"Correct it, or give missing=[{shown(cell)}] if it stands for a missing value."
