"""Covariate and label tables: one row for each sample, with columns of numbers or of text."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.blocks.labels import check_sample_ids
from moss_ooc.blocks.text.cells import BLANKS, clean, split
from moss_ooc.blocks.text.format import TextFormat
from moss_ooc.blocks.text.lines import find_separator, is_comment
from moss_ooc.blocks.text.matching import KnownSamples
from moss_ooc.blocks.text.numbers import MEANT_AS_NUMBER, NumberStyle, advice, find_style
from moss_ooc.blocks.text.reporting import Notes, TableError, naming, shown
from moss_ooc.blocks.text.sample_file import SampleCells, read_cells
from moss_ooc.blocks.text.stream import records
from moss_ooc.blocks.text.vocabulary import ID_NAMES, key
from moss_ooc.messages import examples

_PADDED_CODE = re.compile(r"0\d+").fullmatch
_HEAD_ROWS = 2000


def read_sample_table(
    table: str | os.PathLike[str] | pd.DataFrame | pd.Series,
    *,
    known_samples: Iterable[object] | None = None,
    columns: Iterable[str] | None = None,
    categorical: Iterable[str] = (),
    **format_options: Any,
) -> pd.DataFrame:
    """Read covariates or labels.

    Parameters
    ----------
    table
        A text file, an .xlsx workbook, or a DataFrame or Series, which is never changed.
    known_samples
        Sample IDs of the blocks. They show which column is the key, and whether samples lie in columns.
    columns
        The columns to keep. Default: all but the key and PLINK's family columns.
    categorical
        Columns to keep as text even though they hold numbers.
    **format_options
        The fields of `TextFormat` that suit any table, such as ``sep``, ``missing`` and ``id_column``.

    Returns
    -------
    DataFrame
        Indexed by sample IDs as text, or by a RangeIndex if there are none. A column holds floats or text,
        with NaN for missing. ``attrs["notes"]`` says what was assumed or left out.
    """
    options, known, notes = TextFormat.of(format_options), KnownSamples(known_samples), Notes()
    origin = "The sample table" if isinstance(table, pd.DataFrame | pd.Series) else os.fspath(table)
    with naming(origin):
        if isinstance(table, pd.DataFrame | pd.Series):
            found = _frame_cells(pd.DataFrame(table), options, known)
        else:
            found = read_cells(origin, options, known, notes)
        index = pd.RangeIndex(found.n_rows)
        if found.ids is not None:
            index = pd.Index(check_sample_ids(found.ids, origin).tolist(), dtype=object)
        as_words, chosen = _named(categorical, found, "categorical"), _chosen(found, columns, options)
        written = [cells[:_HEAD_ROWS] for name, cells in chosen if cells.dtype.kind == "T" and name not in as_words]
        style = find_style([cell for cells in written for cell in cells.tolist()], found.sep, options, found.missing)
        typed = {}
        for name, cells in chosen:
            convert = _from_text if cells.dtype.kind == "T" else _from_objects
            values = convert(_Column(name, index, name in as_words, style), cells)
            if cells.dtype.kind == "T" and values.dtype == object:
                _note_spellings(name, values, notes)
            typed[name] = pd.Series(values, index, values.dtype)
    frame = pd.DataFrame(typed, index)
    frame.attrs["notes"] = notes.publish(origin)
    return frame


def read_ids(path: str) -> list[str]:
    """A list with one ID on each line, or the IDs of a table whose header starts with a name such as ``sample``."""
    with naming(path):
        lines = [line for line in records(path, TextFormat()) if line.text.strip() and not is_comment(line)]
        sep = find_separator(lines) if lines else BLANKS
        # A blank is part of an ID, as in "Sample 1".
        rows = [clean(split(line.text, "\t" if sep == BLANKS else sep)) for line in lines]
        has_header = bool(rows) and key(rows[0][0]) in ID_NAMES
        if not any(any(row[1:]) for row in rows):
            ids = [row[0] for row in rows[has_header:] if row[0]]
        elif has_header:
            ids = read_sample_table(path, columns=[]).index.tolist()
        else:
            ids = clean([line.text.strip() for line in lines])
        if not ids:
            raise TableError("the file holds no IDs. Write one on each line.")
    return ids


def _note_spellings(name: str, words: np.ndarray, notes: Notes) -> None:
    """A slip in typing makes a class of its own. It is not mended, since AA, Aa and aa are three genotypes."""
    seen: dict[str, str] = {}
    for word in pd.unique(words[~pd.isna(words)]):
        plain = " ".join(unicodedata.normalize("NFKC", word).casefold().split()).rstrip(".")
        if (first := seen.setdefault(plain, word)) != word:
            notes.add(
                f"Column {shown(name)} holds both {shown(first)} and {shown(word)}, which count as two classes. "
                "If they are one, spell them alike.",
                doubt=True,
            )
            return


def _named(given: Iterable[str], found: SampleCells, option: str) -> list[str]:
    names = {name.lower(): name for name, _ in found.columns} | {name: name for name, _ in found.columns}
    wanted = [given] if isinstance(given, str) else list(map(str, given))
    if absent := [name for name in wanted if name not in names and name.lower() not in names]:
        there = examples([name for name, _ in found.columns], 10)
        raise TableError(f"there is no column {absent[0]!r} ({option}). Beside the IDs, the columns are {there}.")
    return [names.get(name) or names[name.lower()] for name in wanted]


def _chosen(found: SampleCells, columns: Iterable[str] | None, options: TextFormat) -> list[tuple[str, np.ndarray]]:
    cells, counts = dict(found.columns), Counter(name for name, _ in found.columns)
    dropped = _named(options.drop_columns, found, "drop_columns")
    wanted = [name for name in (cells if columns is None else _named(columns, found, "columns")) if name not in dropped]
    if repeated := [name for name in wanted if counts[name] > 1]:
        raise TableError(f"column {shown(repeated[0])} is there more than once. Rename or remove one of them.")
    return [(name, cells[name]) for name in wanted]


def _frame_cells(frame: pd.DataFrame, options: TextFormat, known: KnownSamples) -> SampleCells:
    columns = [(str(name), _array(series)) for name, series in frame.items()]
    found = SampleCells(None, columns, len(frame), ",")
    index = frame.index.get_level_values(-1)
    # Filtering or sorting a frame leaves its old row numbers behind, as an index of integers without a name.
    is_numbered = index.dtype.kind in "iu" and index.name is None
    is_default = is_numbered and isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(frame)))
    ids = None if is_default else _id_text(index)
    if options.id_column is not None:
        name = _named([options.id_column], found, "id_column")[0]
    else:
        # Measurements can match numeric sample IDs by chance, so a column of numbers needs an ID's name.
        candidates = {name: cells for name, cells in columns if cells.dtype.kind == "O" or key(name) in ID_NAMES}
        matches = {name: known.count(_id_text(cells)) for name, cells in candidates.items()} if known else {}
        name = max(matches, key=lambda name: matches[name], default="")
        in_index = 0 if ids is None or is_numbered else known.count(ids)
        if not matches.get(name) or matches[name] < in_index:
            return found._replace(ids=None if ids is None else np.array(ids, object))
    ids = _id_text(dict(columns)[name])
    return found._replace(ids=np.array(ids, object), columns=[pair for pair in columns if pair[0] != name])


def _array(series: pd.Series) -> np.ndarray:
    """Numbers as they are, and all else as objects. Categories are labels, even if they are numbers."""
    if series.dtype.kind in "iuf" and not isinstance(series.dtype, pd.CategoricalDtype):
        return series.to_numpy(float, na_value=np.nan) if series.hasnans else series.to_numpy()
    cells = series.astype(object).to_numpy()
    return cells if series.dtype == object else _words(cells)


def _words(cells: Iterable[object]) -> np.ndarray:
    return np.array([text or np.nan for text in _id_text(cells)], object)


def _id_text(cells: Iterable[Any]) -> list[str]:
    """Text, blank for missing. pandas turns whole numbers into floats beside a gap, so 7.0 is 7."""
    return [
        "" if pd.isna(cell) is True else str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
        for cell in cells
    ]


@dataclass(frozen=True)
class _Column:
    """One column on its way to floats or words."""

    name: str
    samples: pd.Index
    as_words: bool
    style: NumberStyle

    def refuse_text(self, row: int, cell: object) -> TableError:
        return TableError(
            f"{self._place(row)} holds {shown(cell)}, which is not a number, among numbers. {advice(str(cell))} "
            f"If the column holds categories, give categorical=[{self.name!r}]."
        )

    def finite(self, values: np.ndarray) -> np.ndarray:
        self.style.blank_codes(values)
        if (infinite := np.isinf(values)).any():
            raise TableError(f"{self._place(int(infinite.argmax()))} is infinite. Correct it, or mark it as missing.")
        return values

    def _place(self, row: int) -> str:
        sample = f"row {row + 1}" if isinstance(self.samples, pd.RangeIndex) else f"sample {shown(self.samples[row])}"
        return f"column {shown(self.name)}, {sample},"


def _from_text(column: _Column, text: np.ndarray) -> np.ndarray:
    cells, style = text.tolist(), column.style
    if not column.as_words and (_mostly_numbers(cells[:_HEAD_ROWS], style) or _mostly_numbers(cells, style)):
        values, texts = style.parse_all(cells)
        if not texts:
            return column.finite(values)
        # A few recurring texts without any plain number, such as <50 and >=50, are categories.
        if not np.isnan(values).all() or 2 * len(set(cells)) > len(cells):
            raise column.refuse_text(texts[0], cells[texts[0]])
    words = np.array([np.nan if cell.lower() in style.missing_among_words else cell for cell in cells], object)
    return words.astype(float) if not column.as_words and pd.isna(words).all() else words


def _mostly_numbers(cells: list[str], style: NumberStyle) -> bool:
    counts = {cell: count for cell, count in Counter(cells).items() if cell.lower() not in style.missing}
    if all(map(str.isdecimal, counts)) and any(map(_PADDED_CODE, counts)) and len(set(map(len, counts))) == 1:
        return False  # labels made of digits, such as the plates 01, 02 and 10
    numbers = [count for cell, count in counts.items() if MEANT_AS_NUMBER(cell)]
    # Many different ages beside one word, such as "unknown", are ages however often the word is there.
    return 2 * sum(numbers) >= sum(counts.values()) > 0 or 4 * len(numbers) > 3 * len(counts)


def _from_objects(column: _Column, cells: np.ndarray) -> np.ndarray:
    if column.as_words:
        return _words(cells)
    if cells.dtype != object:
        return column.finite(cells.astype(float))
    absent = pd.isna(cells)
    is_number = np.array([isinstance(cell, Real) and not isinstance(cell, bool) for cell in cells], bool) & ~absent
    text = ["" if gap else str(cell).strip() for cell, gap in zip(cells, absent, strict=True)]
    values, texts = column.style.parse_all(text)
    n_numbers = int((~np.isnan(values)).sum())
    # One stray cell makes pandas read a whole column as text. Digits as text throughout are meant as labels.
    if texts and n_numbers >= len(texts):
        raise column.refuse_text(texts[0], cells[texts[0]])
    is_measured = is_number.any() or (values > np.floor(values)).any() or (np.isnan(values) & ~absent).any()
    return column.finite(values) if n_numbers and not texts and is_measured else _words(cells)
