"""The cells of a covariate or label file, as text, with one row for each sample."""

from __future__ import annotations

import re
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from moss_ooc.blocks.block import TEXT
from moss_ooc.blocks.text.cells import BLANKS, clean, split
from moss_ooc.blocks.text.format import TextFormat
from moss_ooc.blocks.text.id_column import find_id_column
from moss_ooc.blocks.text.layout import Layout, find_layout
from moss_ooc.blocks.text.matching import KnownSamples
from moss_ooc.blocks.text.numbers import MEANT_AS_NUMBER, MISSING_AMONG_NUMBERS
from moss_ooc.blocks.text.reporting import Notes, TableError
from moss_ooc.blocks.text.rows import Remarks, worth_reporting
from moss_ooc.blocks.text.stream import SMALL_PIECE_BYTES, Piece, pieces, records_in
from moss_ooc.blocks.text.summaries import count_data_rows
from moss_ooc.blocks.text.vocabulary import key

_PLINK_FILE = re.compile(r"(?i)\.(fam|cov|covar|qcovar|phe|phen|pheno|eigenvec)(?:\.gz)?$").search
_FAM_COLUMNS = ("FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE")
_PEDIGREE = ("fid", "sid", "pat", "mat")


class SampleCells(NamedTuple):
    """`columns` pairs each name with its cells. `missing` holds the codes that the format reserves."""

    ids: np.ndarray | None
    columns: list[tuple[str, np.ndarray]]
    n_rows: int
    sep: str
    missing: tuple[str, ...] = ()


def read_cells(path: str, options: TextFormat, known: KnownSamples, notes: Notes) -> SampleCells:
    layout = _layout(path, options, known, notes)
    cells = _all_rows(path, layout, options, notes)
    names = layout.names[: layout.width].tolist()
    if options.id_column is None and known.count(names[1:]) > 1 and not known.count(cells[:, 0]):
        notes.add("Samples are in columns, going by the sample IDs of the other data.")
        columns = list(zip(cells[:, 0].tolist(), cells[:, 1:], strict=True))
        return SampleCells(layout.names[1 : layout.width], columns, layout.width - 1, layout.sep)

    id_column, counters = find_id_column(replace(layout, head=cells[:1000]), options, known, notes, is_matrix=False)
    if id_column is not None:
        # Spreadsheets leave rows such as "-,-,-" behind.
        nameless = np.flatnonzero(cells[:, id_column] == "")
        hollow = [row for row in nameless if MISSING_AMONG_NUMBERS.issuperset(np.strings.lower(cells[row]))]
        cells = np.delete(cells, hollow, axis=0) if hollow else cells
        cells = cells[: count_data_rows(cells[:, id_column], known, notes)]
    is_plink = "iid" in map(key, names[:2])
    is_fam = tuple(names) == _FAM_COLUMNS
    columns = [
        (name or f"column {at + 1}", _without_plink_zeros(name, cells[:, at]) if is_fam else cells[:, at])
        for at, name in enumerate(names)
        if at != id_column and at not in counters and not (is_plink and key(name) in _PEDIGREE)
        if name or (cells[:, at] != "").any()
    ]
    if is_plink:
        notes.add("As in PLINK, -9 was read as missing.")
    ids = None if id_column is None else cells[:, id_column]
    return SampleCells(ids, columns, len(cells), layout.sep, ("-9",) if is_plink else ())


def _layout(path: str, options: TextFormat, known: KnownSamples, notes: Notes) -> Layout:
    trial = find_layout(path, options, Notes())
    names, suffix = trial.names[: trial.width].tolist(), _PLINK_FILE(path)
    # A first line that holds a sample, or the numbers of a PLINK file, is no header.
    holds_sample = any(known.count([name]) and known.count(trial.head[:, at]) for at, name in enumerate(names[:2]))
    holds_values = bool(suffix) and any(map(MEANT_AS_NUMBER, names[2:]))
    header = False if holds_sample or holds_values or (suffix and not trial.has_header) else None
    layout = find_layout(path, options, notes, header=header)
    if layout.has_header or not suffix or layout.width < 3:
        return layout
    kind = suffix[1].lower()
    stem = "PC" if kind == "eigenvec" else "PHENO" if kind.startswith("phe") else "COV"
    names = [*_FAM_COLUMNS[: 6 if kind == "fam" else 2], *(f"{stem}{at + 1}" for at in range(len(layout.names)))]
    return replace(layout, names=np.array(names[: len(layout.names)], TEXT))


def _all_rows(path: str, layout: Layout, options: TextFormat, notes: Notes) -> np.ndarray:
    parts, remarks = [np.empty((0, layout.width), TEXT)], Remarks()
    with closing(pieces(path, options, SMALL_PIECE_BYTES, layout.first_line)) as stream:
        for piece in stream:
            cells = _plain_cells(piece, layout) or _cells_line_by_line(piece, layout, remarks)
            parts.append(np.array(clean(cells), TEXT).reshape(-1, layout.width))
    remarks.report(notes)
    table = np.concatenate(parts)
    if not len(table):
        raise TableError("the table has no data rows.")
    return table


def _plain_cells(piece: Piece, layout: Layout) -> list[str] | None:
    """All cells by one split, if nothing is quoted and every line is a whole row with more than its first cell."""
    text, sep, width = piece.text.decode(), layout.sep, layout.width
    lines = text.split("\n")[:-1]
    if sep == BLANKS or '"' in text or {line.count(sep) for line in lines} != {width - 1}:
        return None
    cells = split(sep.join(lines), sep)
    after_the_first = zip(*(cells[at::width] for at in range(1, width)), strict=True)
    return cells if width > 1 and all(map(any, after_the_first)) else None


def _cells_line_by_line(piece: Piece, layout: Layout, remarks: Remarks) -> list[str]:
    kept: list[str] = []
    for record in records_in(piece):
        cells = split(record.text, layout.sep)
        if not layout.is_remark(cells):
            cells = layout.fit(cells, record.line)
            if any(cells[layout.width :]):
                raise TableError(f"line {record.line} has a value in a column without a name. Name the column.")
            kept += cells[: layout.width]
        elif worth_reporting(cells):
            remarks.extend([record])
    return kept


def _without_plink_zeros(name: str, cells: np.ndarray) -> np.ndarray:
    """In a .fam file, 0 is an unknown sex, and an unknown status among cases (2) and controls (1)."""
    is_coded = name in ("SEX", "PHENOTYPE") and set(cells.tolist()) <= {"-9", "NA", "0", "1", "2"}
    return np.where(cells == "0", np.array("", TEXT), cells) if is_coded else cells
