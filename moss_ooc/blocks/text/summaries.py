"""Recognise the rows below a matrix that sum it up, and so are neither samples nor features."""

from __future__ import annotations

import re

import numpy as np

from moss_ooc.blocks.source import Source
from moss_ooc.blocks.text.reporting import Notes, shown

SUMMARY_LABEL = re.compile(r"(?i)(?:grand |column )?(?:totals?|sum|summe|mean|average):?").fullmatch
_HTSEQ_COUNTERS = ("__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique")
_CHECKED_COLUMNS = 16


def count_data_rows(labels: np.ndarray, rows: Source, notes: Notes) -> int:
    """How many rows remain without them. `rows` holds the values as they lie in the file."""
    n_rows = len(labels)
    while n_rows > 1 and labels[n_rows - 1] in _HTSEQ_COUNTERS:
        n_rows -= 1
        notes.add("Left out HTSeq's counts of unassigned reads.")
    first = n_rows
    while first > 1 and SUMMARY_LABEL(labels[first - 1]):
        first -= 1
    if first == n_rows:
        return n_rows
    if _sum_up(rows, first, n_rows):
        notes.add(f"Left out the summary rows from {shown(labels[first])} on.", doubt=True)
        return first
    notes.add(
        f"Row {shown(labels[first])} was kept as data, since it is not the sum or the mean of the rows above. "
        "If it is a summary, give its line in skip_lines.",
        doubt=True,
    )
    return n_rows


def _sum_up(rows: Source, n_data: int, n_rows: int) -> bool:
    columns = slice(0, min(_CHECKED_COLUMNS, rows.shape[1]))
    total, count = np.zeros((2, columns.stop))
    for start in range(0, n_data, 2**16):
        values = rows.read(slice(start, min(start + 2**16, n_data)), columns)
        total += np.nansum(values, axis=0, dtype=float)
        count += (~np.isnan(values)).sum(axis=0)
    # Spreadsheets save summaries as they show them, rounded.
    return all(
        any((np.isnan(row) | np.isclose(row, exact, 0.01, 0.006)).all() for exact in (total, total / count.clip(1)))
        for row in rows.read(slice(n_data, n_rows), columns)
    )
