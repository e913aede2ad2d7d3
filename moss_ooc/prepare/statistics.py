"""The feature side of one block: means, scales and covariate effects, measured strip by strip."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from moss_ooc.engine import kernels
from moss_ooc.engine.tiles import Tiles
from moss_ooc.prepare.rows import RowMap

KEPT, CONSTANT, ALL_MISSING, TOO_MANY_MISSING, EXPLAINED = range(5)
REASONS = ("kept", "constant", "all values missing", "too many missing values", "explained by covariates")

# Below this share of variance left by the covariates, a difference of sums has lost too many digits.
_REMEASURE = 0.02


@dataclass(frozen=True, eq=False)
class FeatureStats:
    """A prepared column is ``(x - mean - basis @ effects) * scale``, with x at the mean where it is missing.

    Attributes
    ----------
    mean, scale
        (p,). The scale is 0 for a feature that is left out.
    sum_of_squares
        (p,) of the prepared column.
    effects
        (p, q) on the orthonormal covariates.
    n_missing, status
        (p,). The status is a position in REASONS.
    """

    mean: np.ndarray
    scale: np.ndarray
    sum_of_squares: np.ndarray
    effects: np.ndarray
    n_missing: np.ndarray
    status: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getitem__(self, features: Any) -> FeatureStats:
        return FeatureStats(**{name: values[features] for name, values in self.arrays().items()})

    @classmethod
    def joined(cls, parts: Sequence[FeatureStats]) -> FeatureStats:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


@dataclass(frozen=True)
class Rules:
    scale: bool
    max_missing: float


def measure(tiles: Tiles, rows: RowMap, basis: np.ndarray | None, rules: Rules) -> FeatureStats:
    """Statistics of one strip. ``basis`` is the covariates as a padded operand. Infinite cells give a NaN mean."""
    moments = np.zeros((3, tiles.n_features))
    for samples, tile in tiles:
        kernels.add_moments(tile, rows.multiplicity[samples], moments)
    count, mean, squares = moments
    n, eps = len(rows.stored), float(np.finfo(tiles.dtype).eps)
    rounding = count * (eps * mean) ** 2
    status = np.zeros(len(mean), np.int8)
    status[squares <= rounding] = CONSTANT
    status[n - count > rules.max_missing * n + 1e-9] = TOO_MANY_MISSING
    status[count == 0] = ALL_MISSING

    effects = np.zeros((len(mean), 0))
    if basis is not None and np.isfinite(mean).all():
        effects = tiles.dots(mean.astype(tiles.dtype), basis)[:, : rows.basis.shape[1]]
        left = squares - np.einsum("fq,fq->f", effects, effects)
        for batch in _batches(np.flatnonzero((left < _REMEASURE * squares) & (status == KEPT)), tiles):
            values = tiles.standardised(mean, np.ones(len(mean)), np.float64, batch)[:, rows.stored]
            effects[batch] = np.dot(values, rows.basis)
            left[batch] = np.square(values - np.dot(effects[batch], rows.basis.T)).sum(axis=1)
        # What is left of such a feature is rounding, which standardising would blow up into noise.
        status[(status == KEPT) & (left <= np.maximum(max(1e-10, 0.1 * eps) * squares, 4 * rounding))] = EXPLAINED
        squares = left
    elif basis is not None:
        effects = np.zeros((len(mean), rows.basis.shape[1]))

    kept = status == KEPT
    scale = kept * (np.sqrt((n - 1) / np.where(kept, squares, 1)) if rules.scale else 1.0)
    return FeatureStats(
        mean, scale, squares * scale**2, effects.astype(tiles.dtype), (n - count).astype(np.int32), status
    )


def _batches(features: np.ndarray, tiles: Tiles) -> Iterable[np.ndarray]:
    size = tiles.dense_height
    return (features[start : start + size] for start in range(0, len(features), size))
