"""Open a text table as a Block."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from moss_ooc.blocks.block import TEXT, Block
from moss_ooc.blocks.labels import check_sample_ids, unique_feature_ids
from moss_ooc.blocks.source import Source
from moss_ooc.blocks.text.columns import VALUE, Columns, matrix_columns
from moss_ooc.blocks.text.format import TextFormat
from moss_ooc.blocks.text.layout import Layout, find_layout
from moss_ooc.blocks.text.long import long_columns, looks_long, pivot
from moss_ooc.blocks.text.matching import KnownSamples
from moss_ooc.blocks.text.orientation import ORIENTATIONS, note_odd_samples, rows_are_samples
from moss_ooc.blocks.text.reporting import Notes, TableError, naming
from moss_ooc.blocks.text.rows import Rows, read_rows
from moss_ooc.blocks.text.spool import Spool
from moss_ooc.blocks.text.summaries import count_data_rows
from moss_ooc.messages import examples


def open_text(
    path: str | os.PathLike[str],
    *,
    orientation: str | None = None,
    known_samples: Iterable[object] | None = None,
    **format_options: Any,
) -> Block:
    """Read a matrix from a text file, plain or compressed, or from an .xlsx workbook.

    The file is parsed once. A small table stays in memory; a large one goes to a scratch file, which
    lasts as long as the block.

    Parameters
    ----------
    path
        The file.
    orientation
        ``"samples_in_rows"``, ``"features_in_rows"`` or ``"long"``. Default: what the format settles, else
        the side that holds `known_samples`, else a guess that is stated.
    known_samples
        Sample IDs of other blocks.
    **format_options
        The fields of `TextFormat`.

    Returns
    -------
    Block
        Its ``notes`` say what was assumed or left out.
    """
    path, options, notes = os.fspath(path), TextFormat.of(format_options), Notes()
    if orientation not in (None, *ORIENTATIONS):
        raise ValueError(f"orientation={orientation!r} is not possible. Give one of {examples(ORIENTATIONS)}.")
    known = KnownSamples(known_samples)
    with naming(path):
        layout, columns = _inspect(path, options, orientation, known, notes)
        # From here on only the labels of the first rows are needed, and their other cells can be millions.
        layout = replace(layout, head=layout.head[:, :1].copy())
        stream, purpose = read_rows(path, layout, columns, options, notes), f"Reading {path}"
        samples: np.ndarray | None
        features: np.ndarray | None
        if columns.orientation == "long":
            source, samples, features = pivot(stream, options.dtype, purpose, notes)
        else:
            spool = Spool(int((columns.roles == VALUE).sum()), options.dtype, purpose)
            source, samples, features = _matrix(stream, spool, layout, columns, orientation, known, notes)
    if samples is not None:
        samples = check_sample_ids(samples, path)
    if features is not None:
        features, note = unique_feature_ids(features)
        if note:
            notes.add(note, doubt=True)
    return Block(source, samples, features, path, notes=notes.publish(path))


def peek(path: str | os.PathLike[str], **format_options: Any) -> tuple[np.ndarray, np.ndarray, str | None]:
    """Look at the top of a table without reading its values.

    Returns
    -------
    column_labels, row_labels, orientation
        The labels of all value columns and of up to 1,000 rows, and the orientation if the format settles it.
        For a long table, the row labels are the sample IDs among its first lines.
    """
    path, empty = os.fspath(path), np.array([], TEXT)
    with naming(path):
        layout, columns = _inspect(path, TextFormat.of(format_options), None, KnownSamples(None), Notes())
    rows = layout.head[:, columns.ids[0]].copy() if columns.ids else empty
    return empty if columns.labels is None else columns.labels, rows, columns.orientation


def _inspect(
    path: str, options: TextFormat, orientation: str | None, known: KnownSamples, notes: Notes
) -> tuple[Layout, Columns]:
    layout = find_layout(path, options, notes)
    named = options.sample_column or options.feature_column or options.value_column
    if named and orientation not in (None, "long"):
        raise TableError(f"sample_column, feature_column and value_column are for long tables, not {orientation!r}.")
    is_long = named or orientation == "long" or (orientation is None and looks_long(layout))
    return layout, (long_columns if is_long else matrix_columns)(layout, options, known, notes)


def _matrix(
    stream: Iterator[Rows],
    spool: Spool,
    layout: Layout,
    columns: Columns,
    orientation: str | None,
    known: KnownSamples,
    notes: Notes,
) -> tuple[Source, np.ndarray | None, np.ndarray | None]:
    """The values, the sample IDs and the feature IDs."""
    parts = []
    for rows in stream:
        spool.reserve((spool.n_rows + len(rows.values)) / rows.share_read)
        spool.append(rows.values)
        if rows.ids:
            labels = np.array(rows.ids[0], TEXT)
            for other in rows.ids[1:]:
                labels = np.where((labels == "") | (labels == "NA"), np.array(other, TEXT), labels)
            parts.append(labels)
    n_rows = spool.n_rows
    if layout.declared and layout.declared[0] != n_rows:
        raise TableError(
            f"the file declares {layout.declared[0]:,} rows but has {n_rows:,}. If it was cut short, download it "
            "again; if it was edited, correct its second line."
        )
    if n_rows == 0:
        raise TableError("the table has no data rows.")
    row_labels = None
    if parts:
        row_labels = np.concatenate(parts)
        n_rows = count_data_rows(row_labels, known, notes)
        row_labels = row_labels[:n_rows]
    if orientation := orientation or columns.orientation:
        by_sample = orientation == "samples_in_rows"
    else:
        corner = layout.names[columns.ids[0]] if columns.ids else ""
        by_sample = rows_are_samples(corner, row_labels, columns.labels, known, notes)
    if not by_sample and columns.labels is not None:
        note_odd_samples(columns.labels, notes)
    samples, features = (row_labels, columns.labels) if by_sample else (columns.labels, row_labels)
    return spool.source(by_sample, n_rows), samples, features
