"""Who is held out when. Every draw is tied to the sorted sample IDs, so the order of the rows changes nothing."""

from __future__ import annotations

from numbers import Integral, Number
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.messages import counted, examples, muted
from moss_ooc.prepare.omics import Omics

# A numeric column with more values than this is a measurement, and is cut at its quantiles.
_MOST_NUMERIC_CLASSES, _QUANTILE_CLASSES = 20, 5


def per_sample(data: Omics, table: Any, what: str) -> pd.Series:
    """One value for each sample, NaN where there is none, from a sequence or a table by ID."""
    if isinstance(table, Number):
        raise ValueError(f"{table!r} is not possible as the {what} of the samples. Give one value for each sample.")
    aligned = data.annotations(table, what)
    if aligned.shape[1] != 1:
        raise ValueError(
            f"The {what} table has {counted(aligned.shape[1], 'column')} ({examples(aligned.columns)}), "
            "and one is needed. Give that column as a Series indexed by sample ID."
        )
    return aligned.iloc[:, 0]


def assign_folds(data: Omics, folds: Any, stratify: Any, groups: Any, rng: np.random.Generator) -> pd.Series:
    """The fold of each sample by ID: the given labels, or numbers from 1."""
    if not isinstance(folds, Number):
        if stratify is not None or groups is not None:
            raise ValueError("The folds are given, so stratify and groups can have no effect. Give one or the other.")
        return given_folds(per_sample(data, folds, "fold"))
    units, strata = sampling_units(data, groups), stratum_codes(data, stratify)
    most = int(units.max()) + 1
    if isinstance(folds, bool) or not isinstance(folds, Integral) or not 2 <= int(folds) <= most:
        what = counted(most, "sample" if groups is None else "group")
        raise ValueError(
            f"folds={folds!r} is not possible with {what}. Ask for at least 2 folds, and one at most each."
        )
    draw = rng.permutation(most)
    if groups is None:
        codes = np.empty(most, int)
        codes[np.lexsort((draw[units], strata))] = np.arange(most) % int(folds)
    else:
        codes = _pack_groups(units, strata, int(folds), draw)[units]
    return pd.Series(codes + 1, pd.Index(data.sample_ids.astype(object), name="sample"), name="fold")


def given_folds(labels: pd.Series) -> pd.Series:
    if labels.isna().any():
        lacking = labels.index[labels.isna()]
        raise ValueError(
            f"No fold is given for {counted(len(lacking), 'sample')} ({examples(lacking)}). Give each one."
        )
    if labels.nunique() < 2:
        raise ValueError("All samples are in the same fold, which leaves none to train on. Give at least 2 folds.")
    return pd.Series(np.asarray(labels), labels.index, name="fold").infer_objects()


def sampling_units(data: Omics, groups: Any) -> np.ndarray:
    """Codes from 0 of what is drawn as a whole: the groups, with each sample that has none on its own."""
    order = np.argsort(data.sample_ids, kind="stable")
    own = -1 - np.arange(len(order))
    if groups is not None:
        codes = pd.factorize(per_sample(data, groups, "group"))[0][order]
        own = np.where(codes < 0, own, codes)
    units = np.empty(len(order), int)
    units[order] = pd.factorize(own)[0]
    return units


def stratum_codes(data: Omics, stratify: Any) -> np.ndarray:
    """Codes from 0 of the classes, or the fifths of a measurement. Samples with no value form a stratum."""
    if stratify is None:
        return np.zeros(data.n_samples, int)
    with muted():
        values = per_sample(data, stratify, "stratify")
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > _MOST_NUMERIC_CLASSES:
        values = pd.qcut(values, _QUANTILE_CLASSES, labels=False, duplicates="drop")
    keys = values.astype(object).map(str, na_action="ignore")
    return pd.factorize(keys, sort=True, use_na_sentinel=False)[0]


def permuted(data: Omics, rng: np.random.Generator) -> Omics:
    """A view with every block's samples shuffled on their own: the blocks keep their structure and share none."""
    by_id = np.argsort(data.sample_ids, kind="stable")
    orders = {}
    for name in data.blocks:
        present = by_id[data.rows(name)[by_id] >= 0]
        orders[name] = np.arange(data.n_samples)
        orders[name][present] = rng.permutation(present)
    return data.shuffled(orders)


def _pack_groups(units: np.ndarray, classes: np.ndarray, n_folds: int, draw: np.ndarray) -> np.ndarray:
    """The fold of each group: largest first, each to the fold that has least of its classes so far."""
    counts = np.zeros((len(draw), classes.max() + 1))
    np.add.at(counts, (units, classes), 1)
    sizes, shares = counts.sum(axis=1), counts / np.maximum(counts.sum(axis=0), 1)
    filled, totals, codes = np.zeros((n_folds, counts.shape[1])), np.zeros(n_folds), np.empty(len(draw), int)
    for unit in np.lexsort((draw, -sizes)):
        codes[unit] = fold = np.lexsort((totals, filled @ shares[unit]))[0]
        filled[fold] += shares[unit]
        totals[fold] += sizes[unit]
    return codes
