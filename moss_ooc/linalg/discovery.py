"""Which features follow a score more closely than chance allows: the statistics of "auto".

Arrays are (k, features). Scores are rows of t (k, n).
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from moss_ooc.engine.held import Held
from moss_ooc.engine.operator import Operator

# Storey's estimate of the share of null features is noisy where features are correlated, so it has a floor.
_FEWEST_NULLS = 0.2
_MEDIAN_OF_NULLS = 0.6745
_CHUNK_CELLS = 2**17


def _precision(t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scores' lengths, and the inverse Gram matrix at unit length. Empty and merged scores leave it finite."""
    lengths = np.linalg.norm(t, axis=1)
    gram = t @ t.T / np.outer(lengths + (lengths == 0), lengths + (lengths == 0))
    np.fill_diagonal(gram, 1 + 1e-9)
    return lengths + (lengths == 0), np.linalg.inv(gram)


def t_squared(g: np.ndarray, squares: np.ndarray, t: np.ndarray, own: np.ndarray, dof: int) -> np.ndarray:
    """Squared t statistics of each feature's regression on all scores at once, after taking its own part out of them.

    ``g`` are the products of features and scores, ``squares`` the features' sums of squares, and ``own`` the weight
    of each feature in each score. ``dof`` are the degrees of freedom of the residuals.
    """
    lengths, precision = _precision(t)
    sizes = np.sqrt(np.maximum(squares, 1e-200))
    g, own = g / sizes / lengths[:, None], own * sizes / lengths[:, None]
    slopes, leaning = precision @ g, precision @ own
    # The floor keeps rounding from deciding about a feature that is a score by itself.
    left = np.maximum(1 - np.einsum("kf,kf->f", g, slopes), 1e-5)
    others = 1 - np.einsum("kf,kf->f", slopes, own)
    # The partial correlation, read from the inverse Gram matrix of the feature and the scores without it.
    # Taking out an own part that was estimated too large must not count as evidence for the opposite sign.
    shared = np.square(np.maximum(np.sign(slopes) * (slopes * others - left * leaning), 0))
    total = left * precision.diagonal()[:, None] + slopes**2
    total *= others**2 + left * np.einsum("kf,kf->f", own, leaning)
    return dof * shared / np.maximum(total - shared, 1e-12 * total + 1e-300) * t.any(axis=1, keepdims=True)


def normal_scores(t2: np.ndarray, dof: int) -> np.ndarray:
    """The normal deviates with the same tails (Wallace 1959)."""
    logs = np.log1p(t2 / dof)
    if dof > 200:
        return np.sqrt((dof - 0.5) * logs)
    spread = 0.184 * (8 * dof + 3) / dof / np.sqrt(np.maximum(logs, 1e-12))
    return np.sqrt(dof * logs) * (1 - 2 * np.sqrt(-np.expm1(-(spread**2))) / (8 * dof + 3))


def null_counts(z: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """(k,) how many of the tested features are null, from those with p above one half (Storey 2002)."""
    count = int(tested.sum())
    return np.clip(2.0 * (((z < _MEDIAN_OF_NULLS) & tested).sum(axis=1) + 1), _FEWEST_NULLS * count, count)


def q_values(z: np.ndarray, nulls: np.ndarray, above: float = 0.0) -> np.ndarray:
    """Benjamini-Hochberg's adjustment for this many nulls, never below p. It is 1 unless z exceeds ``above``."""
    from scipy.special import ndtr

    q = np.ones(z.shape)
    for row, count, out in zip(z, nulls, q, strict=True):
        index = np.flatnonzero(row > above)
        order = index[np.argsort(row[index])]
        p = 2 * ndtr(-row[order].astype(float))
        out[order] = np.clip(np.minimum.accumulate(p * count / np.arange(len(p), 0, -1)), p, 1)
    return q


def variance_inflation(z: Operator, t: np.ndarray, dof: int) -> np.ndarray:
    """By how much each column's noise is larger where a score is large than the t test assumes. At least 1.

    It is the sandwich (HC3) variance of the slope over the usual one, less two of its standard errors on Gaussian data.
    Heavy tails, rare alleles and noisy samples all raise it.
    """
    lengths, precision = _precision(t)
    unit = t / lengths[:, None]
    duals = precision @ unit
    leverage = np.minimum(np.einsum("kn,kn->n", duals, unit), 0.9)
    weights = np.square(duals / (1 - leverage)) / precision.diagonal()[:, None]
    measure = partial(_sandwich, unit=unit, duals=duals, weights=np.vstack([weights, np.ones(t.shape[1])]))
    if isinstance(z, Held):
        height = max(1, _CHUNK_CELLS // z.shape[0])
        parts = [measure(z.rows[start : start + height]) for start in range(0, len(z.rows), height)]
    else:
        visitor = partial(_visit, measure=measure, dtype=z.dtype)
        parts = z.sweep(visitor, feature_bytes=8 * len(t) + 8).features["sandwich"]  # type: ignore[attr-defined]
    sums = np.concatenate(parts).T.astype(np.float64)
    ratios = dof * sums[:-1] / np.maximum(sums[-1], 1e-300)
    return np.maximum(ratios - 2 * np.sqrt(8 / dof), 1)


def _sandwich(rows: np.ndarray, unit: np.ndarray, duals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    unit, duals, weights = (values.astype(rows.dtype, copy=False) for values in (unit, duals, weights))
    residuals = np.dot(np.dot(rows, duals.T), unit)
    residuals -= rows
    return np.dot(np.square(residuals, out=residuals), weights.T)


def _visit(strip: Any, measure: Any, dtype: np.dtype) -> None:
    for _, rows in strip.dense(dtype):
        strip.emit("sandwich", measure(rows))
