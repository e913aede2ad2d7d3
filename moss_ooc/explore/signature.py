"""What the selected features look like in each cluster or group."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from moss_ooc.checks import checked_share
from moss_ooc.explore.feature_values import sweep_features
from moss_ooc.explore.features import distinct, top_features
from moss_ooc.explore.inputs import Components, groups_of
from moss_ooc.methods.fit import Fit
from moss_ooc.prepare.omics import as_omics
from moss_ooc.prepare.strip import Strip

_MEASURES = ("n", "mean", "se", "low", "high", "overall_mean", "overall_sd")


def signatures(
    fit: Fit,
    data: Any,
    groups: Any = None,
    *,
    components: Components = None,
    blocks: str | Iterable[str] | None = None,
    top: int | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """The mean of each selected feature in each group, from one pass over those features alone.

    Values are in the features' own units, adjusted for the covariates of `data`. Missing cells are left out.

    Parameters
    ----------
    data
        `Omics`, or blocks by name: those that were fitted, or another cohort with the same features.
    groups
        `Clusters`, or one column of classes: a path or Series (by sample ID), or a sequence. Default: one group.
    components, blocks, top
        As in `top_features`. Default: every feature with a loading that is not zero.
    level
        Coverage of the t interval.

    Returns
    -------
    DataFrame
        One row for each feature and group: ``block``, ``feature``, its strongest ``component`` and ``loading``,
        ``group``, ``n`` (observed cells), ``mean``, ``se``, ``low``, ``high``, and the ``overall_mean`` and
        ``overall_sd`` of all samples. With fewer than two cells, the standard error and interval are NaN.
    """
    level = checked_share(level, "level", 0.95)
    data = as_omics(data)
    classes = groups_of(data.sample_ids, groups)
    features = distinct(top_features(fit, top, components, blocks))[["block", "feature", "component", "loading"]]
    n_groups = len(classes.names)
    if features.empty:
        return pd.DataFrame(columns=[*features.columns, "group", *_MEASURES])
    order = np.argsort(classes.codes, kind="stable")[(classes.codes < 0).sum() :]
    visitor = partial(_group_moments, order=order, sizes=np.bincount(classes.codes[order]))
    moments, centres, spreads = sweep_features(data, features, visitor, 3 * n_groups)
    count, offset, squares = (part.ravel() for part in np.hsplit(moments, 3))
    centres, spreads = centres.repeat(n_groups), spreads.repeat(n_groups)
    mean = np.where(count > 0, centres + offset, np.nan)
    freedom = np.where(count > 1, count - 1, np.nan)
    se = np.sqrt(squares / freedom / (freedom + 1))
    freedoms, which = np.unique(freedom, return_inverse=True)
    reach = se * stdtrit(freedoms, (1 + level) / 2)[which]
    table = features.loc[features.index.repeat(n_groups)].reset_index(drop=True)
    table["group"] = np.tile(np.array(classes.names, object), len(features))
    measures = (count.astype(int), mean, se, mean - reach, mean + reach, centres, spreads)
    return table.assign(**dict(zip(_MEASURES, measures, strict=True)))


def _group_moments(strip: Strip, order: np.ndarray, sizes: np.ndarray) -> None:
    """Emit each feature's count, mean and squared deviations by group. `order` lists samples group by group."""
    starts = np.cumsum(sizes) - sizes
    for part, values in strip.dense():
        seen = ~strip.missing(part)[:, order]
        values = values[:, order] * seen
        count = np.add.reduceat(seen, starts, axis=1, dtype=np.int64)
        mean = np.add.reduceat(values, starts, axis=1) / np.maximum(count, 1)
        values -= mean.repeat(sizes, axis=1)
        values *= seen
        squares = np.add.reduceat(np.square(values, out=values), starts, axis=1)
        strip.emit("out", np.hstack([count, mean, squares]))
