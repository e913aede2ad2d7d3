"""One pass over the values of a few features."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.blocks.block import as_text
from moss_ooc.blocks.labels import positions
from moss_ooc.engine.job import running
from moss_ooc.messages import counted, examples
from moss_ooc.prepare.building import prepare
from moss_ooc.prepare.omics import Omics
from moss_ooc.prepare.prepared import Prepared
from moss_ooc.prepare.statistics import Rules
from moss_ooc.prepare.strip import Strip


def sweep_features(
    data: Omics, features: pd.DataFrame, visitor: Callable[[Strip], None], width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Visit only these features, centred and adjusted but in their own units, in one pass.

    The visitor emits ``width`` numbers for each feature as "out". Returns them (features, width) in the table's
    order, with each feature's mean and standard deviation over its observed cells.
    """
    names = list(dict.fromkeys(features["block"]))
    if absent := [name for name in names if name not in data.blocks]:
        raise ValueError(f"The data lack the fit's block {examples(absent)}. Give the data that were fitted.")
    with running("Reading selected features") as job:
        job.require(3 * 8 * width * len(features), f"reading {counted(len(features), 'feature')} (see top=)")
        views, rows = [], []
        for view in prepare(data.only(names))[0].views:
            own = np.flatnonzero(features["block"] == view.name)
            index = _find(view.block, view.name, as_text(features["feature"].iloc[own]))
            rows.append(own[np.argsort(index)])
            views.append(replace(view, rules=Rules(scale=False, max_missing=1), weight=1.0).features(np.sort(index)))
        swept = Prepared(views, data.sample_ids).sweep(visitor, feature_bytes=8 * width)
    observed = np.concatenate([len(view.rows.present) - view.stats.n_missing for view in views])
    squares = np.concatenate([view.stats.sum_of_squares for view in views])
    means, back = np.concatenate([view.stats.mean for view in views]), np.argsort(np.concatenate(rows))
    spreads = np.sqrt(squares / np.maximum(observed - 1, 1))
    return np.concatenate(swept.features["out"])[back], means[back], spreads[back]


def standardised_values(data: Omics, features: pd.DataFrame) -> np.ndarray:
    """(features, n) in standard deviations from each feature's mean, with NaN for missing cells."""
    values, _, spreads = sweep_features(data, features, _emit_values, data.n_samples)
    values /= np.where(spreads > 0, spreads, 1)[:, None]
    return values


def _emit_values(strip: Strip) -> None:
    for part, values in strip.dense():
        strip.emit("out", np.where(strip.missing(part), np.nan, values).astype(np.float32))


def _find(block: Any, name: str, wanted: np.ndarray) -> np.ndarray:
    index = positions(wanted, block.feature_labels)
    if (index < 0).any():
        raise ValueError(
            f"Block {name!r} lacks {counted(int((index < 0).sum()), 'feature')} of the fit "
            f"({examples(wanted[index < 0])}). Give the data that were fitted."
        )
    return index
