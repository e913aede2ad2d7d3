"""Which components go with which labels and clusters."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, stdtr

from moss_ooc.explore.features import selects_samples
from moss_ooc.explore.inputs import Components, classes_of, component_index, is_measurement, label_table
from moss_ooc.methods.fit import Fit

# Statistic, degrees of freedom, p-value and effect.
Outcome = tuple[float, int, float, float]
_NO_EVIDENCE: Outcome = (0.0, 0, 1.0, 0.0)


def associations(fit: Fit, labels: Any = None, clusters: Any = None, *, components: Components = None) -> pd.DataFrame:
    """Test each component against each column of labels, and against clusters.

    Classes get the Kruskal-Wallis test of the scores and, under ``select_samples``, the chi-square test of which
    samples were selected. Measurements get Spearman's correlation. Samples without a value are left out.
    P-values are valid only for labels that played no part in the fit: those of clusters merely rank components.

    Parameters
    ----------
    labels
        A path, Series or DataFrame (by sample ID), or a sequence in the fit's order.
    clusters
        `Clusters`. Unassigned samples are left out.

    Returns
    -------
    DataFrame
        ``variable``, ``component``, ``test``, ``n``, ``statistic``, ``df``, ``p_value`` and ``effect``. The effect
        runs from 0 to 1: the share of the scores' rank variance that the variable explains, or Cramér's V squared.
    """
    tables = [label_table(fit.sample_ids, given) for given in (labels, clusters) if given is not None]
    if not tables:
        raise ValueError("There is nothing to test the components against. Give labels, clusters or both.")
    index = component_index(fit, components)
    scores, rows = fit.score_matrix[:, index], []
    all_ranks = _centred_ranks(scores)
    for name, column in (item for table in tables for item in table.items()):
        known = column.notna().to_numpy()
        ranks = all_ranks if known.all() else _centred_ranks(scores[known])
        if is_measurement(column):
            other = _centred_ranks(column[known].to_numpy(float))[:, 0]
            outcomes = {"Spearman": [_spearman(own, other) for own in ranks.T]}
        else:
            codes = classes_of(column).codes[known]
            outcomes = {"Kruskal-Wallis": [_kruskal_wallis(own, codes) for own in ranks.T]}
            if selects_samples(fit):
                outcomes["chi-square"] = [_chi_square(fit.left[known, k] != 0, codes) for k in index]
        for test, found in outcomes.items():
            rows += [(name, k + 1, test, int(known.sum()), *each) for k, each in zip(index, found, strict=True)]
    return pd.DataFrame(rows, columns=["variable", "component", "test", "n", "statistic", "df", "p_value", "effect"])


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).rank().to_numpy(float) - (len(values) + 1) / 2


def _share_between(centred: np.ndarray, codes: np.ndarray) -> tuple[float, int]:
    """The share of variance that lies between the classes, and its degrees of freedom: none if either is constant."""
    sizes, total = np.bincount(codes), centred @ centred
    if len(sizes) < 2 or not total:
        return 0.0, 0
    return min(float((np.bincount(codes, centred) ** 2 / sizes).sum() / total), 1.0), len(sizes) - 1


def _kruskal_wallis(ranks: np.ndarray, codes: np.ndarray) -> Outcome:
    # Dividing by the ranks' own variance is the correction for ties.
    share, df = _share_between(ranks, codes)
    statistic = (len(codes) - 1) * share
    return (statistic, df, chdtrc(df, statistic), share) if df else _NO_EVIDENCE


def _chi_square(selected: np.ndarray, codes: np.ndarray) -> Outcome:
    # Pearson's statistic of a table with two rows is n times the share of the indicator's variance.
    share, df = _share_between(selected - selected.sum() / max(len(codes), 1), codes)
    statistic = len(codes) * share
    return (statistic, df, chdtrc(df, statistic), share) if df else _NO_EVIDENCE


def _spearman(ranks: np.ndarray, other: np.ndarray) -> Outcome:
    df, size = len(ranks) - 2, np.sqrt((ranks @ ranks) * (other @ other))
    if df < 1 or not size:
        return _NO_EVIDENCE
    rho = float(np.clip(ranks @ other / size, -1, 1))
    return rho, df, 2 * stdtr(df, -abs(rho) * np.sqrt(df / max(1 - rho**2, 1e-300))), rho**2
