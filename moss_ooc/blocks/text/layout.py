"""Find the table in a file, from its first lines: the separator, the header and where the rows begin."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from moss_ooc import settings
from moss_ooc.blocks.block import TEXT
from moss_ooc.blocks.text.cells import COMMENT_MARKS, Glance, clean, glance, is_lone, split_compactly
from moss_ooc.blocks.text.format import TextFormat
from moss_ooc.blocks.text.lines import WHOLE_NUMBER, count_titles, find_separator, is_comment, is_header, line_after
from moss_ooc.blocks.text.numbers import MEANT_AS_NUMBER
from moss_ooc.blocks.text.reporting import Notes, TableError, shown
from moss_ooc.blocks.text.stream import Record, records
from moss_ooc.blocks.text.vocabulary import ID_NAMES, key
from moss_ooc.messages import counted, examples, size_text

MAX_COLUMNS = 20_000_000
MAX_DECLARED_ROWS = 2_000_000_000
_BYTES_PER_COLUMN = 250
_HEAD_LINES, _HEAD_BYTES, _LONG_LINES = 1000, 2**20, 4


@dataclass(frozen=True)
class Layout:
    """Where a table lies in its file.

    Attributes
    ----------
    names
        One for each column. Blank where the header has none, and throughout if there is no header.
    head
        (n_rows, n_columns): the cells of the first rows.
    width
        The cells that a row must have. Columns beyond have no name, and no value in `head`.
    first_line
        The line after the header.
    declared
        The rows, value columns and annotation columns that a GCT file states.
    """

    sep: str
    names: np.ndarray
    head: np.ndarray
    width: int
    first_line: int
    has_header: bool
    declared: tuple[int, int, int] | None = None

    def position(self, name: str, option: str) -> int:
        """The column that the user named in an option."""
        name = clean([name.strip()])[0]
        found = np.flatnonzero(self.names == name)
        if not len(found):
            found = np.flatnonzero(np.strings.lower(self.names) == name.lower())
        if not len(found) and not self.has_header and name.isdecimal() and 0 < int(name) <= self.width:
            return int(name) - 1
        if not len(found):
            raise TableError(f"there is no column {name!r} ({option}). The columns are {examples(self.names, 10)}.")
        return int(found[0])

    def describe(self, column: int) -> str:
        return f"column {shown(self.names[column])}" if self.names[column] else f"column {column + 1}"

    def fit(self, cells: list[str], line: int) -> list[str]:
        """The cells of a row, one for each name. Raises if the row is ragged."""
        if len(cells) < self.width or any(cells[len(self.names) :]):
            raise TableError(
                f"line {line} ({shown(cells[0])}) has {counted(len(cells), 'cell')} where {self.width:,} are "
                f"expected. Correct the line, or give skip_lines=[{line}] if it is not part of the table."
            )
        return cells if len(cells) == len(self.names) else (cells + [""] * len(self.names))[: len(self.names)]

    def is_remark(self, cells: list[str]) -> bool:
        """Whether a line among the rows is blank, a comment or prose, such as a footnote."""
        if not is_lone(cells):
            return cells[0].startswith(COMMENT_MARKS) and len(cells) < self.width
        # pandas puts the name of the ID column on a line of its own below a header of several levels.
        if not any(cells) or cells[0].startswith(COMMENT_MARKS) or key(cells[0]) in ID_NAMES:
            return True
        return self.width > 1 and cells[0].count(" ") > np.strings.count(self.head[:, 0], " ").max()


def find_layout(path: str, options: TextFormat, notes: Notes, *, header: bool | None = None) -> Layout:
    """`header` says whether there is one, where the caller can tell and the user has not said."""
    with closing(records(path, options)) as stream:
        filled = (record for record in stream if record.text.strip(' \t,;"'))
        opening = list(islice(filled, 1))
        if not opening:
            raise TableError("the file is empty.")
        start = opening[0].text.strip(' \t"')
        if "\0\0" in start:
            raise TableError("this is a binary file, not a text table.")
        if re.fullmatch(r'#1\.[23][\s,;"]*', start):
            return _gct_layout(filled, options)
        if stated := re.match(r"(?i)sep=(.)", opening[0].text.lstrip('"')):
            opening = []
        comment, lines = _first_lines(chain(opening, filled))
    if not lines:
        raise TableError("the file has only comments, and no data rows.")
    sep = options.sep or (stated[1] if stated and stated[1].isascii() else find_separator(lines))
    lines = [comment, *lines] if comment else lines
    n_titles = count_titles(lines, sep)
    if titles := [record for record in lines[:n_titles] if not is_comment(record)]:
        notes.add(f"Skipped {counted(len(titles), 'line')} above the table, from {shown(titles[0].text)} on.")
    lines = lines[n_titles:]
    if is_comment(lines[0]):
        lines[0] = lines[0]._replace(text=lines[0].text.replace("#", "", 1))
    header = options.header if options.header is not None else header
    first, second = (glance(record.text, sep) for record in (lines[0], lines[min(1, len(lines) - 1)]))
    if header is None:
        header = second.n_cells == first.n_cells + 1 or is_header(first.cells, second.cells, notes)
    if not header:
        return _assemble(sep, None, lines, lines[0].line)
    # TCGA's Firehose files name the unit under each sample.
    corner, *units = second.cells
    has_units = key(corner) in ("compositeelementref", "geneid") and len(units) > 1 and len(set(units)) == 1
    return _assemble(sep, lines[0], lines[1 + has_units :], line_after(lines[min(has_units, len(lines) - 1)]))


def _first_lines(stream: Iterator[Record]) -> tuple[Record | None, list[Record]]:
    """The last comment above the table, and the lines that follow."""
    lines: list[Record] = []
    comment, total, longest = None, 0, 0
    for record in stream:
        if not lines and is_comment(record):
            comment = record
            continue
        lines.append(record)
        total, longest = total + len(record.text), max(longest, len(record.text))
        if len(lines) >= _HEAD_LINES or (total > _HEAD_BYTES and _enough_long_lines(lines, longest)):
            break
    return comment, lines


def _enough_long_lines(lines: list[Record], longest: int) -> bool:
    return sum(len(record.text) > longest // 50 for record in lines) >= _LONG_LINES


def _assemble(
    sep: str, header: Record | None, lines: list[Record], first_line: int, declared: tuple[int, int, int] | None = None
) -> Layout:
    _check_width(glance((header or lines[0]).text, sep).n_cells)
    names = split_compactly(header.text, sep) if header else np.array([], TEXT)
    looks = [(record, glance(record.text, sep)) for record in lines]
    rows = [(record, look) for record, look in looks if look.n_filled > bool(look.cells and look.cells[0])] or [
        (record, look) for record, look in looks if look.n_filled and not is_comment(record)
    ]
    if not rows:
        raise TableError("the table has a header but no data rows. If it is from GEO, see the supplementary files.")
    usual = Counter(look.n_cells for _, look in rows).most_common(1)[0][0]
    if header is None:
        names = np.full(usual, "", TEXT)
    elif _lacks_corner(names, [look for _, look in rows]):
        names = np.concatenate([np.array([""], TEXT), names])
    named = np.flatnonzero(names != "")
    reaches = [look.reach for _, look in rows if look.reach <= len(names)]
    width = max(1, *reaches, int(named.max(initial=0)) + 1)
    # Ragged rows are refused when their turn comes. They must not shape what the columns are taken for.
    rows = [(record, look) for record, look in rows if look.n_cells >= width and look.reach <= len(names)] or rows
    head = np.full((len(rows), len(names)), "", TEXT)
    for cells, (record, look) in zip(head, rows, strict=True):
        cells[: look.n_cells] = split_compactly(record.text, sep)[: len(names)]
    return Layout(sep, names, head, width, first_line, header is not None, declared)


def _lacks_corner(names: np.ndarray, rows: list[Glance]) -> bool:
    """Whether most rows outrun the header by one cell, as R writes them, and not just by a separator at their end."""
    longer = [row for row in rows if row.n_cells == len(names) + 1]
    if 2 * len(longer) <= len(rows) or not len(names):
        return False
    label, value = longer[0].cells[:2]
    if key(names[0]) in ID_NAMES and MEANT_AS_NUMBER(value) and not WHOLE_NUMBER(label):
        return False  # the corner is there, so the rows are too long
    return max(row.reach for row in longer) > np.flatnonzero(names != "").max(initial=-1) + 1


def _check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise TableError(
            f"the table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Write it with rows and columns exchanged."
        )
    if n_columns * _BYTES_PER_COLUMN > settings.free_memory():
        raise TableError(
            f"reading {n_columns:,} columns takes about {size_text(n_columns * _BYTES_PER_COLUMN)}, which the "
            "memory budget does not leave. Raise memory."
        )


def _gct_layout(stream: Iterator[Record], options: TextFormat) -> Layout:
    sizes, header = next(stream, None), next(stream, None)
    numbers = [int(number) for number in re.findall(r"\d{1,18}", sizes.text[:100])] if sizes else []
    if header is None or len(numbers) not in (2, 4):
        raise TableError("a GCT file needs its version, a line of sizes and a header. One of them is absent.")
    n_rows, n_columns, n_annotations, n_annotation_rows = numbers if len(numbers) == 4 else (*numbers, 1, 0)
    if max(n_rows, n_annotation_rows) > MAX_DECLARED_ROWS or n_columns + n_annotations > MAX_COLUMNS:
        raise TableError(
            f"the file declares {n_rows:,} rows and {n_columns:,} columns. The limits are {MAX_DECLARED_ROWS:,} "
            f"and {MAX_COLUMNS:,}. Check its second line."
        )
    first_line = max(map(line_after, chain([header], islice(stream, n_annotation_rows))))
    sep = options.sep or find_separator([header])
    layout = _assemble(sep, header, _first_lines(stream)[1], first_line, (n_rows, n_columns, n_annotations))
    if layout.width != 1 + n_annotations + n_columns:
        raise TableError(
            f"the file declares {n_columns:,} sample columns but has {layout.width - 1 - n_annotations:,}. "
            "Correct its second line, or export it again."
        )
    return layout
