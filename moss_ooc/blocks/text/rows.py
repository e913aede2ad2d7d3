"""Turn the rows of a table into values and labels, piece by piece, on several threads."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import compress
from typing import NamedTuple

import numpy as np

from moss_ooc import settings
from moss_ooc.blocks.text.cells import COMMENT_MARKS, clean, is_lone, split
from moss_ooc.blocks.text.columns import EMPTY, LABEL, VALUE, WORDS, Columns
from moss_ooc.blocks.text.format import TextFormat
from moss_ooc.blocks.text.layout import Layout
from moss_ooc.blocks.text.numbers import advice
from moss_ooc.blocks.text.reporting import Notes, TableError, shown
from moss_ooc.blocks.text.stream import Piece, Record, pieces, record_end
from moss_ooc.messages import counted
from moss_ooc.progress import Progress

# Below this, reading in Python takes less time than loading the compiled loop.
COMPILED_FROM_BYTES = 2_000_000
PIECE_BYTES = 2**22
# At worst, short cells: the text, eight bytes a value, and a Python string for each label.
_MEMORY_PER_BYTE = 32
_NO_MARK = ("", "0", "false", "no", "na", "nan", "-")


class Rows(NamedTuple):
    """`values` is (n_rows, n_value_columns). `ids` holds one list for each of the ID columns."""

    values: np.ndarray
    ids: list[list[str]]
    share_read: float
    n_flagged: int
    remarks: list[Record]


def read_rows(path: str, layout: Layout, columns: Columns, options: TextFormat, notes: Notes) -> Iterator[Rows]:
    """All rows, in the file's order."""
    n_flagged, remarks, share_read = 0, Remarks(), 0.0
    with Progress(f"Reading {os.path.basename(path)}", 1.0) as progress:
        for rows in _parsed_pieces(path, layout, columns, options):
            n_flagged += rows.n_flagged
            remarks.extend(rows.remarks)
            progress.advance(rows.share_read - share_read)
            share_read = rows.share_read
            yield rows
    remarks.report(notes)
    if n_flagged:
        marks = " or ".join(map(layout.describe, columns.flags))
        notes.add(f"Left out {counted(n_flagged, 'row')} marked in {marks}.", doubt=options.drop_flagged is None)


class Remarks:
    """Counts the lines of prose among the rows."""

    def __init__(self) -> None:
        self._first: Record | None = None
        self._count = 0

    def extend(self, remarks: list[Record]) -> None:
        self._first = self._first or next(iter(remarks), None)
        self._count += len(remarks)

    def report(self, notes: Notes) -> None:
        if self._first:
            where = f"line {self._first.line}: {shown(self._first.text)}"
            notes.add(f"Skipped {counted(self._count, 'line')} of remarks ({where}).", doubt=True)


def worth_reporting(cells: list[str]) -> bool:
    """Whether a remark is something other than a blank line or a plain comment."""
    return any(cells) and not (is_lone(cells) and cells[0].startswith(COMMENT_MARKS))


def _parsed_pieces(path: str, layout: Layout, columns: Columns, options: TextFormat) -> Iterator[Rows]:
    threads, room = settings.current().threads, settings.free_memory() // 2
    size = max(min(PIECE_BYTES, room // (_MEMORY_PER_BYTE * (threads + 2))), min(PIECE_BYTES, 2**17))
    with closing(pieces(path, options, size, layout.first_line)) as stream:
        parser = None
        waiting: deque[tuple[Future[Rows], int]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for piece in stream:
                is_large = len(piece.text) >= COMPILED_FROM_BYTES * piece.share_read
                parser = parser or _Parser(layout, columns, options.dtype, compiled=is_large)
                waiting.append((pool.submit(parser.parse, piece), parser.memory(piece)))
                while len(waiting) > threads + 1 or (waiting and sum(cost for _, cost in waiting) > room):
                    yield waiting.popleft()[0].result()
            while waiting:
                yield waiting.popleft()[0].result()


class _Parser:
    def __init__(self, layout: Layout, columns: Columns, dtype: str, compiled: bool) -> None:
        self.layout, self.columns, self.dtype, self.style = layout, columns, dtype, columns.style
        self.is_value = columns.roles == VALUE
        self.n_values = int(self.is_value.sum())
        self.labelled, self.words, self.empty = (
            np.flatnonzero(columns.roles == role).tolist() for role in (LABEL, WORDS, EMPTY)
        )
        spellings = [text for text in map(str.encode, sorted(self.style.missing)) if len(text) < 256]
        self.missing = np.frombuffer(b"".join(bytes([len(text)]) + text for text in spellings), np.uint8)
        self.scan = None
        if compiled:
            from moss_ooc.blocks.text.scanner import scan

            self.scan = scan

    def capacity(self, piece: Piece) -> int:
        return min(piece.n_lines, len(piece.text) // self.layout.width + 1)

    def memory(self, piece: Piece) -> int:
        return 2 * len(piece.text) + self.capacity(piece) * (12 * self.n_values + 150 * len(self.labelled))

    def parse(self, piece: Piece) -> Rows:
        text, layout = piece.text, self.layout
        values = np.empty((self.capacity(piece), self.n_values))
        labels: list[str] = []
        remarks: list[Record] = []
        raw, label_bytes = np.frombuffer(text, np.uint8), np.empty(len(text) + 1, np.uint8)
        marks = ord(layout.sep), ord(self.style.decimal)
        at, n_rows, line = 0, 0, piece.first_line
        while at < len(text):
            if self.scan:
                at, n_read, n_bytes = self.scan(
                    raw, at, *marks, self.columns.roles, layout.width, self.missing, values[n_rows:], label_bytes
                )
                labels += str(label_bytes[:n_bytes].data, "utf-8").split("\n")[:-1]
                n_rows, line = n_rows + n_read, line + n_read
                if at == len(text):
                    break
            end = record_end(text, at)
            record = Record(line, text[at : end - 1].decode())
            at, line = end, line + record.text.count("\n") + 1
            cells = split(record.text, layout.sep)
            if not layout.is_remark(cells):
                cells = layout.fit(cells, record.line)
                values[n_rows] = self._values(cells, record.line)
                labels += [cells[column] for column in self.labelled]
                n_rows += 1
            elif worth_reporting(cells):
                remarks.append(record)
        return self._finish(values[:n_rows], clean(labels), piece, remarks)

    def _values(self, cells: list[str], line: int) -> np.ndarray:
        for column in self.empty:
            if cells[column]:
                raise TableError(
                    f"line {line} has {shown(cells[column])} in column {column + 1}, which has no name. "
                    "Name the column, or remove it."
                )
        for column in self.words:
            if (number := self.style.parse(cells[column])) is not None and number == number:
                raise TableError(
                    f"{self.layout.describe(column)} holds text in the first rows, but the number "
                    f"{shown(cells[column])} on line {line}. If it is data, correct the text or list it in the "
                    "missing option. If not, name the column in drop_columns."
                )
        chosen = list(compress(cells, self.is_value.data))
        values, texts = self.style.parse_all(chosen)
        self.style.blank_codes(values)
        faults = texts or np.flatnonzero(np.isinf(values)).tolist()
        if not faults:
            return values
        cell, column = chosen[faults[0]], int(np.flatnonzero(self.is_value)[faults[0]])
        row = f" ({shown(cells[self.columns.ids[0]])})" if self.columns.ids else ""
        place = f"line {line}{row}, {self.layout.describe(column)}, holds {shown(cell)}"
        if not texts:
            raise TableError(
                f"{place}, which is infinite. This often comes from the log of zero: add a pseudocount, "
                f"or give missing=[{shown(cell)}]."
            )
        if len(texts) > 1 and np.isnan(values).all():
            fix = f"{advice(cell)} If the line holds units or a second header, give skip_lines=[{line}]."
        else:
            fix = f"{advice(cell)} If the column is not data, name it in drop_columns."
        raise TableError(f"{place}, which is not a number. {fix}")

    def _finish(self, values: np.ndarray, labels: list[str], piece: Piece, remarks: list[Record]) -> Rows:
        by_column = {column: labels[at :: len(self.labelled)] for at, column in enumerate(self.labelled)}
        ids = [by_column[column] for column in self.columns.ids]
        keep = np.ones(len(values), bool)
        for column in self.columns.flags:
            keep &= np.array([mark.lower() in _NO_MARK for mark in by_column[column]], bool)
        n_flagged = len(values) - int(keep.sum())
        if ids and "" in ids[0] and not self.layout.declared:
            # Spreadsheets leave rows such as ",-,-" behind.
            nameless = np.flatnonzero([not any(row) for row in zip(*ids, strict=True)])
            keep[nameless] &= ~np.isnan(values[nameless]).all(axis=1)
        if not keep.all():
            values, ids = values[keep], [list(compress(labels, keep)) for labels in ids]
        self.style.blank_codes(values)
        return Rows(self._cast(values, ids), ids, piece.share_read, n_flagged, remarks)

    def _cast(self, values: np.ndarray, ids: list[list[str]]) -> np.ndarray:
        if self.dtype == "float64":
            return values
        with np.errstate(over="ignore", under="ignore"):
            narrow = values.astype(self.dtype)
        lost = np.isinf(narrow) | ((narrow == 0) & (values != 0))
        if lost.any():
            row, at = np.argwhere(lost)[0]
            where = self.layout.describe(int(np.flatnonzero(self.is_value)[at]))
            where += f", row {shown(ids[0][row])}" if ids else ""
            raise TableError(f'{values[row, at]} in {where} is outside the range of float32. Use dtype="float64".')
        return narrow
