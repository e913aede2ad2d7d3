"""Decide whether the rows of a matrix are samples or features."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from moss_ooc.blocks.text import vocabulary
from moss_ooc.blocks.text.matching import KnownSamples
from moss_ooc.blocks.text.reporting import Notes
from moss_ooc.messages import examples

ORIENTATIONS = ("samples_in_rows", "features_in_rows", "long")


def rows_are_samples(
    corner: str, rows: np.ndarray | None, columns: np.ndarray | None, known: KnownSamples, notes: Notes
) -> bool:
    """For a table whose format leaves it open. `corner` is the name of the ID column."""
    in_rows, in_columns = (0 if labels is None else known.count(labels) for labels in (rows, columns))
    if in_rows != in_columns and min(in_rows, in_columns) == 0:
        notes.add(f"Samples are in {'rows' if in_rows else 'columns'}, going by the sample IDs of the other data.")
        return in_rows > 0

    name = vocabulary.key(corner)
    by_corner = (name in vocabulary.SAMPLE_ROWS) - (name in vocabulary.FEATURE_IDS)
    by_labels = int(np.sign(_look_like_samples(rows) - _look_like_samples(columns)))
    # Labels such as 1, 2, 3 can match on both sides. The side that is matched more fully is the better guess.
    by_matches = 0
    if in_rows and rows is not None and columns is not None:
        by_matches = int(np.sign(in_rows / len(rows) - in_columns / len(columns)))
    samples = (by_matches or by_labels or by_corner) >= 0
    taken, other = ("samples", "features") if samples else ("features", "samples")
    notes.add(
        f'The rows were taken as {taken}; give orientation="{other}_in_rows" if they are {other}.',
        doubt=abs(by_corner + by_labels + by_matches) < 2,
    )
    return samples


def note_odd_samples(labels: np.ndarray, notes: Notes) -> None:
    """Point out a few columns of numbers that lie beside many that are named like samples."""
    outer = labels.tolist() if len(labels) <= 100 else [*labels[:50], *labels[-50:]]
    odd = [label for label in outer if not vocabulary.SAMPLE_LABEL(label)]
    if 0 < 4 * len(odd) <= len(outer):
        notes.add(
            f"Read as samples, although named unlike the others: {examples(odd)}. "
            "List any that are annotation in drop_columns.",
            doubt=True,
        )


def _look_like_samples(labels: np.ndarray | None) -> int:
    """1 if they do, -1 if they look like features, else 0."""
    first = [] if labels is None else labels[:100].tolist()

    def mostly(pattern: Callable[[str], object]) -> bool:
        return 2 * sum(map(bool, map(pattern, first))) > len(first)

    return mostly(vocabulary.SAMPLE_LABEL) - mostly(vocabulary.FEATURE_LABEL)
