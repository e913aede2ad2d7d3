"""How good a partition is. Each criterion takes codes (n,) with -1 for unassigned samples, which count as 0."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numba import njit

from moss_ooc.explore.inputs import classes_of, is_measurement
from moss_ooc.messages import examples

SAMPLE_SIZE = 1000
_MOST_PATTERNS = 2000


class Silhouette:
    """The mean silhouette width: exact up to SAMPLE_SIZE samples, else from a sample stratified by cluster."""

    def __init__(self, points: np.ndarray, rng: np.random.Generator) -> None:
        # One order for all partitions, so that they are compared on nearly the same samples.
        self._order = rng.permutation(len(points))
        self._points = points[self._order] - points.mean(axis=0)
        # Distances are taken in single precision, whose range is narrow.
        self._points /= np.abs(self._points).max()

    def __call__(self, codes: np.ndarray) -> float:
        sizes = np.bincount(codes + 1)[1:]
        fewest = np.clip(SAMPLE_SIZE // len(sizes), 2, 20)
        quotas = np.minimum(sizes, np.maximum(-(-SAMPLE_SIZE * sizes // sizes.sum()), fewest))
        edges = np.append(0, np.cumsum(quotas))
        sample = self._points[_firsts(codes[self._order], edges)]
        widths = _widths(np.ascontiguousarray(sample.T, np.float32), edges)
        return float(np.add.reduceat(widths, edges[:-1]) @ (sizes / quotas) / len(codes))


@njit(nogil=True, cache=True)
def _firsts(codes: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The first samples of each cluster, enough to fill its span between `edges`."""
    chosen, filled = np.empty(edges[-1], np.int64), edges[:-1].copy()
    for point in range(len(codes)):
        code = codes[point]
        if code >= 0 and filled[code] < edges[code + 1]:
            chosen[filled[code]] = point
            filled[code] += 1
    return chosen


@njit(nogil=True, cache=True, fastmath={"reassoc", "nsz"})
def _widths(axes: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Silhouette widths of points (d, m) that lie cluster by cluster."""
    m = axes.shape[1]
    widths, row = np.zeros(m), np.empty(m, np.float32)
    for own in range(len(edges) - 1):
        for i in range(edges[own], edges[own + 1]):
            row[:] = 0
            for axis in range(len(axes)):
                values = axes[axis]
                centre = values[i]
                for j in range(m):
                    row[j] += (values[j] - centre) * (values[j] - centre)
            within, nearest = 0.0, np.inf
            for other in range(len(edges) - 1):
                part, total = row[edges[other] : edges[other + 1]], np.float32(0)
                for j in range(len(part)):
                    total += np.sqrt(part[j])
                if other == own:
                    within = float(total) / max(len(part) - 1, 1)
                else:
                    nearest = min(nearest, float(total) / len(part))
            if edges[own + 1] - edges[own] > 1 and max(within, nearest) > 0:
                widths[i] = (nearest - within) / max(within, nearest)
    return widths


class Homogeneity:
    """The biological homogeneity index (Datta and Datta 2006), times the share of samples that are assigned.

    The index is the share of a cluster's pairs of annotated samples that have an annotation in common, averaged
    over the clusters. Samples with the same annotations are counted together, so no pair is ever listed.
    """

    def __init__(self, table: pd.DataFrame, rng: np.random.Generator) -> None:
        if measured := [name for name, column in table.items() if is_measurement(column)]:
            raise ValueError(f"annotations must be classes, but {examples(measured)} holds measurements. Leave it out.")
        marks = np.column_stack([_marks(column, table.shape[1] > 1) for _, column in table.items()])
        self._annotated = np.flatnonzero((marks >= 0).any(axis=1))
        if len(self._annotated) < 2:
            raise ValueError("Fewer than two samples have annotations. Check them, or tune by silhouette.")
        if len(np.unique(marks[self._annotated], axis=0)) > _MOST_PATTERNS:
            self._annotated = rng.choice(self._annotated, _MOST_PATTERNS, replace=False)
        patterns, which = np.unique(marks[self._annotated], axis=0, return_inverse=True)
        self._patterns, sharing = which.ravel(), np.zeros((len(patterns),) * 2, bool)
        for column in patterns.T:
            sharing |= (column[:, None] == column) & (column >= 0)
        self._sharing = sharing.astype(float)

    def __call__(self, codes: np.ndarray) -> float:
        shape = (codes.max() + 2, len(self._sharing))
        cells = (codes[self._annotated] + 1) * shape[1] + self._patterns
        counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)[1:].astype(float)
        sizes = counts.sum(axis=1)
        alike = ((counts @ self._sharing) * counts).sum(axis=1) - sizes
        return float(np.mean(alike / np.maximum(sizes * (sizes - 1), 1)) * np.mean(codes >= 0))


def _marks(column: pd.Series, among_others: bool) -> np.ndarray:
    """Codes of one column. In a table of memberships, two samples that are both outside a set share nothing."""
    classes = classes_of(column)
    names = [name.casefold() for name in classes.names]
    if among_others and set(names) <= {"0", "1", "false", "true"}:
        return np.array([0 if name in ("1", "true") else -1 for name in names] + [-1])[classes.codes]
    return classes.codes
