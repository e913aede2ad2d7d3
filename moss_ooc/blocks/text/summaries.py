"""Recognise the rows below a table that sum it up, and so are neither samples nor features."""

from __future__ import annotations

import re

import numpy as np

from moss_ooc.blocks.text.matching import KnownSamples
from moss_ooc.blocks.text.reporting import Notes
from moss_ooc.messages import examples

_SUMMARY = re.compile(r"(?i)(?:grand |column )?(?:totals?|sum|summe|mean|average):?").fullmatch
_HTSEQ_COUNTERS = ("__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique")


def count_data_rows(labels: np.ndarray, known: KnownSamples, notes: Notes) -> int:
    """How many rows remain without them."""
    n_rows = len(labels)
    while n_rows > 1 and (_SUMMARY(last := labels[n_rows - 1]) or last in _HTSEQ_COUNTERS) and not known.count([last]):
        n_rows -= 1
    if n_rows < len(labels):
        notes.add(
            f"Left out the summary below the table: {examples(labels[n_rows:])}. Rename it if it is data.", doubt=True
        )
    return n_rows
