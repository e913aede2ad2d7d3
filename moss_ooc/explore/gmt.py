"""Gene sets in the GMT format: on each line a name, a description and the members."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterator

from moss_ooc.blocks.text.format import TextFormat
from moss_ooc.blocks.text.reporting import TableError, naming, shown
from moss_ooc.blocks.text.stream import Record, records

# Enrichr's libraries write a member as "TP53,1.0".
_WEIGHT = re.compile(r",\d+\.\d+$")
_FORMAT = "A GMT line holds a set's name, a description and its members, separated by tabs."


def read_gmt(path: str | os.PathLike[str], *, encoding: str | None = None) -> dict[str, list[str]]:
    """The members of each set by its name, from a GMT file, which may be compressed or saved by a spreadsheet.

    Lines without members and lines that start with ``#`` are passed over. ``encoding`` defaults to Unicode.
    """
    path = os.fspath(path)
    sets: dict[str, list[str]] = {}
    descriptions = []
    with naming(path):
        for line, (name, description, *cells) in _rows(list(records(path, TextFormat(encoding=encoding)))):
            members = list(dict.fromkeys(_WEIGHT.sub("", cell) for cell in cells if cell))
            if not name:
                raise TableError(f"line {line} has members but no name in its first column. {_FORMAT}")
            if set(sets.setdefault(name, members)) != set(members):
                raise TableError(f"line {line} gives the set {shown(name)} again, with other members. Rename one.")
            descriptions.append(description)
        if not sets:
            raise TableError(f"no line has members. {_FORMAT}")
        everyone = {member for members in sets.values() for member in members}
        # A set that is named after a gene may repeat that as its description.
        suspects = [text for text in descriptions if text in everyone and text not in sets]
        if len(set(suspects)) > 1 and len(suspects) > len(descriptions) / 2:
            raise TableError(
                f"the second column holds members, such as {shown(suspects[0])}, where descriptions belong. "
                "Insert a second column, which may be empty."
            )
    return sets


def _rows(lines: list[Record]) -> Iterator[tuple[int, list[str]]]:
    """The number and cells of each line that has members."""
    lines = [line for line in lines if not line.text.lstrip('" ').startswith("#")]
    tabbed = any("\t" in line.text.strip() for line in lines)
    sep = "\t" if tabbed else max(";,", key=lambda mark: sum(line.text.count(mark) for line in lines))
    for number, text in lines:
        try:
            cells = [cell.strip() for cell in next(csv.reader([text], delimiter=sep, skipinitialspace=True), [])]
        except csv.Error as error:
            raise TableError(f"line {number} cannot be read ({error}). {_FORMAT}") from None
        if any(cells[2:]):
            yield number, cells
