"""Open a text table as a Block."""

import pandas as pd

from moss_ooc.blocks.block import Block, as_text
from moss_ooc.blocks.source import ArraySource


def _frame(path):
    return pd.read_csv(path, sep=None, engine="python", index_col=0, converters={0: str})


def peek(path, **format_options):
    frame = _frame(path)
    return as_text(frame.columns), as_text(frame.index), None


def open_text(path, *, orientation=None, known_samples=None, **format_options):
    frame = _frame(path)
    if orientation is None and known_samples is not None and frame.columns.isin(list(known_samples)).any():
        orientation = "features_in_rows"
    frame = frame if orientation == "features_in_rows" else frame.T
    return Block(ArraySource(frame.to_numpy(float)), as_text(frame.columns), as_text(frame.index), str(path))
