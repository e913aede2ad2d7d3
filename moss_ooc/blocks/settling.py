"""The order in which tables of unknown orientation are opened, so that each is settled by those before it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from moss_ooc.blocks.block import TEXT, as_text
from moss_ooc.blocks.files import check_readable, kind_of
from moss_ooc.blocks.text import peek
from moss_ooc.blocks.text.matching import KnownSamples
from moss_ooc.blocks.text.orientation import rows_are_samples
from moss_ooc.blocks.text.reporting import Notes

Sides = tuple[np.ndarray, np.ndarray]


def unsettled_sides(path: str) -> Sides | None:
    """The labels of the columns and of (the first) rows, or None if the format says which are the samples."""
    if kind_of(path) == "parquet":
        from moss_ooc.blocks.parquet import ParquetTable

        table = ParquetTable(path)
        labels = table.row_labels()
        return as_text(table.columns), np.array([], TEXT) if labels is None else labels
    check_readable(path)
    columns, rows, evident = peek(path)
    return None if evident else (columns, rows)


def next_to_settle(tables: Mapping[str, Sides], known: np.ndarray | None) -> tuple[str, np.ndarray | None]:
    """The table to open next, and the sample IDs to open it with."""
    if known is not None:
        samples = KnownSamples(known)
        return next((name for name in tables if any(map(samples.count, tables[name]))), next(iter(tables))), known
    for name, sides in tables.items():
        others = [KnownSamples(np.concatenate(tables[other])) for other in tables if other != name]
        # Every block has the samples, and only some share features. If both sides are everywhere, neither tells.
        shared = [side for side in sides if others and all(other.count(side) > _share_needed(side) for other in others)]
        if len(shared) == 1:
            rest = sides[shared[0] is sides[0]]
            # Tables of the same genes in different cohorts are a mistake, which turning them round would hide.
            if rows_are_samples("", shared[0], rest, KnownSamples(None), Notes()):
                return name, shared[0]
    return next(iter(tables)), None


def _share_needed(side: np.ndarray) -> float:
    """A name or two in common, such as a gene and its protein, say nothing."""
    return max(1, min(len(side) / 4, 10))
