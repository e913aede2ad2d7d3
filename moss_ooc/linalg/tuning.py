"""MOSS's rules for reading a curve: where to stop on a grid, and how many components to keep."""

from __future__ import annotations

import numpy as np


def suggested_components(values: np.ndarray) -> dict[str, int]:
    """The numbers of components that MOSS's two rules read from the singular values."""
    first, second = derivatives(values, np.arange(len(values)))
    return {"liberal": int(np.argmin(first)) + 1, "conservative": _after_last_bend(second) + 1}


def derivatives(curve: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """First and second backward differences, with 0 in first place."""
    first = np.append(0, np.diff(curve) / np.diff(grid))
    return first, np.append(0, np.diff(first) / np.diff(grid))


def _after_last_bend(second: np.ndarray) -> int:
    bends = second**2
    # On a short grid no point may stand a whole SD above the mean.
    level = min(bends.mean() + bends.std(ddof=1), bends.max()) if len(bends) > 1 else 0
    return min(int(np.flatnonzero(bends >= level)[-1]) + 2, len(bends) - 1)
