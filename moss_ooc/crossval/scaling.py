"""Scaling and correlation of contributions. Samples are the next to last axis, and NaN marks one that lacks a block."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np
import pandas as pd

from moss_ooc.messages import counted

# Two values always scale to -0.71 and 0.71, whatever they were.
SMALLEST_FOLD = 3
_MAD_TO_SD = 1.4826
_ROUNDING = 1e-12


def check_scaling(scaling: str, pooled: bool, folds: pd.Series) -> None:
    if scaling not in ("sd", "mad"):
        raise ValueError(f'scaling={scaling!r} is not known. Use "sd" or "mad".')
    sizes = folds.value_counts()
    if not pooled and sizes.min() < SMALLEST_FOLD:
        raise ValueError(
            f"Fold {sizes.idxmin()} has {counted(int(sizes.min()), 'sample')}, which is too small to scale: each fold "
            f"needs at least {SMALLEST_FOLD}. Use fewer folds, or pooled=True to scale all folds together."
        )


def scaled(values: np.ndarray, scaling: str) -> np.ndarray:
    """(blocks, n, k) less the mean, over the SD or the MAD. Where that is 0, over 1."""
    out = np.full(values.shape, np.nan)
    for own, target in zip(values, out, strict=True):
        present = ~np.isnan(own).any(axis=1)
        if present.sum() >= SMALLEST_FOLD:
            x = own[present]
            if scaling == "sd":
                spread = x.std(axis=0, ddof=1)
            else:
                spread = _MAD_TO_SD * np.median(np.abs(x - np.median(x, axis=0)), axis=0)
            target[present] = _centred(x) / np.where(spread > _ROUNDING * np.abs(x).max(axis=0), spread, 1)
    return out


def scaled_by_fold(values: np.ndarray, codes: np.ndarray, scaling: str) -> np.ndarray:
    out = np.empty(values.shape)
    for code in range(codes.max() + 1):
        out[:, codes == code] = scaled(values[:, codes == code], scaling)
    return out


def correlation(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Pearson's r of matching columns of (n, k) arrays, on the samples that both have. 0 where one is constant."""
    both = ~np.isnan(x + y).any(axis=1)
    if both.sum() < SMALLEST_FOLD:
        return np.zeros(x.shape[1])
    x, y = _centred(x[both]), _centred(y[both])
    lengths = np.linalg.norm(x, axis=0) * np.linalg.norm(y, axis=0)
    return np.clip((x * y).sum(axis=0) / np.where(lengths > 0, lengths, 1), -1, 1)


def chance_correlation(n: np.ndarray, level: float) -> np.ndarray:
    """The held-out correlation of n samples that unrelated blocks exceed with this probability."""
    # Folds train on each other's samples, which up to doubles the variance.
    return np.tanh(NormalDist().inv_cdf(1 - level) * np.sqrt(2 / np.maximum(n - 3, 1)))


def _centred(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(axis=0)) * (np.ptp(x, axis=0) > _ROUNDING * np.abs(x).max(axis=0))
