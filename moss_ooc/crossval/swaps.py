"""Samples whose blocks disagree, and the samples that they may have been swapped with."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

# About the chance that clean Gaussian data list any sample.
_LEVEL = 0.05
# Weaker agreement between blocks cannot show a swap, and would only list each block's own outliers.
_WEAKEST_LINK = 0.6
# Tail chances below which a partner is sought for a sample, and below which an exchange leaves too much unexplained.
_STRAY, _IMPLAUSIBLE = 0.02, 1e-4
_SAMPLES_PER_DIMENSION = 2
_ROUNDS, _KEPT_SHARE = 5, 0.999
_COLUMNS = {"sample": object, "block": object, "distance": float, "p_value": float, "partner": object}


@dataclass(frozen=True)
class _Agreement:
    """A block's coordinates (n, d), and those that the other blocks predict, in units of their usual difference."""

    observed: np.ndarray
    expected: np.ndarray
    freedom: int

    @property
    def squares(self) -> np.ndarray:
        return np.square(self.observed - self.expected).sum(axis=1)

    def tail(self, squares: np.ndarray, samples: int = 1) -> np.ndarray:
        """The chance that so many clean samples have a larger sum of squared differences."""
        from scipy.special import fdtrc

        dimensions = samples * self.observed.shape[1]
        return fdtrc(dimensions, self.freedom, squares / dimensions)

    def evidence(self, tests: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each sample's p-value alone and with its partner, adjusted for so many tests; and that partner, or -1.

        A swap is seen twice, so two samples that an exchange reconciles stand out sooner than either alone.
        """
        from scipy.spatial import KDTree

        squares = self.squares
        alone, partners = self.tail(squares), np.full(len(squares), -1)
        strays = np.flatnonzero(alone < _STRAY)
        tree = KDTree(np.hstack([self.expected, self.observed]))
        distances, found = tree.query(np.hstack([self.observed, self.expected])[strays])
        # Without a swap, the likelihood ratio of an exchange exceeds x with a chance of at most 1 / x.
        gains = squares[strays] + squares[found] - distances**2
        paired = np.exp(-np.maximum(gains, 0) / 2) * tests * len(squares) / 2
        plausible = np.flatnonzero((paired < 1) & (self.tail(distances**2, 2) > _IMPLAUSIBLE))
        p_values = alone * tests
        for at in plausible[np.argsort(-gains[plausible], kind="stable")]:
            pair = [strays[at], found[at]]
            if (partners[pair] < 0).all():
                partners[pair], p_values[pair] = pair[::-1], np.minimum(p_values[pair], paired[at])
        return alone * tests, p_values, partners


def find_swaps(parts: np.ndarray, blocks: list[str], sample_ids: np.ndarray) -> pd.DataFrame:
    """The table of suspects, from held-out contributions (blocks, n, k) with NaN for absent blocks."""
    present = ~np.isnan(parts).any(axis=2)
    patterns, pattern_of = np.unique(present.T, axis=0, return_inverse=True)
    # Each block of each sample is tested alone, and with a partner.
    rows, tests = [], 2 * int(present.sum())
    for number, pattern in enumerate(patterns):
        if pattern.sum() > 1:
            have = np.flatnonzero(present[pattern].all(axis=0))
            names = [blocks[block] for block in np.flatnonzero(pattern)]
            judged = pattern_of.ravel()[have] == number
            rows += _suspects(parts[pattern][:, have], names, sample_ids[have], judged, tests)
    table = pd.DataFrame(rows, columns=list(_COLUMNS))
    # A partner that lacks a block is out of sight of those that have it, but it sees them.
    named_by = dict(zip(table["partner"], table["sample"], strict=True))
    table["partner"] = [own or named_by.get(at, "") for at, own in zip(table["sample"], table["partner"], strict=True)]
    return table.astype(_COLUMNS).sort_values(["p_value", "distance"], ascending=[True, False], ignore_index=True)


def _suspects(parts: np.ndarray, names: list[str], ids: np.ndarray, judged: np.ndarray, tests: int) -> list[tuple]:
    models = {name: _agreement(parts[b], np.hstack(list(np.delete(parts, b, axis=0)))) for b, name in enumerate(names)}
    linked = {name: model for name, model in models.items() if model is not None}
    if not linked:
        return []
    evidence = [model.evidence(tests) for model in linked.values()]
    alone, paired, partners = (np.array(own) for own in zip(*evidence, strict=True))
    distances, everyone = np.sqrt([model.squares for model in linked.values()]), np.arange(len(ids))
    # A wrong block spoils the predictions of the others too, but its own the most.
    culprits = np.lexsort((-distances, paired), axis=0)[0]
    partner = partners[culprits, everyone]
    mutual = (partner >= 0) & (partner[partner] == everyone)
    p_values = np.where(mutual, paired[culprits, everyone], alone[culprits, everyone])
    blamed = [" or ".join(linked)] * 2 if len(linked) == 2 else list(linked)
    return [
        (
            ids[at],
            blamed[culprits[at]],
            distances[culprits[at], at],
            p_values[at],
            ids[partner[at]] if mutual[at] else "",
        )
        for at in np.flatnonzero(judged & (p_values < _LEVEL))
    ]


def _agreement(own: np.ndarray, others: np.ndarray) -> _Agreement | None:
    """Canonical correlation of a block with the rest, refitted without the samples that stray, which would mask it."""
    kept, model = np.ones(len(own), bool), None
    for _ in range(_ROUNDS):
        count = int(kept.sum())
        u, v = _whitened(own, kept), _whitened(others, kept)
        if not u.size or not v.size or count < _SAMPLES_PER_DIMENSION * (u.shape[1] + v.shape[1]) + 10:
            return model
        left, links, right = np.linalg.svd(u[kept].T @ v[kept] / count, full_matrices=False)
        freedom = count - v.shape[1] - u.shape[1]
        # The share left unexplained, without the optimism of the fit.
        unexplained = np.maximum(1 - links**2, 1e-12) * count / freedom
        strong = unexplained < 1 - _WEAKEST_LINK**2
        if not strong.any():
            return None
        spread = np.sqrt(unexplained[strong])
        model = _Agreement(u @ left[:, strong] / spread, v @ right[strong].T * (links[strong] / spread), freedom)
        kept = model.tail(model.squares) > 1 - _KEPT_SHARE
    return model


def _whitened(x: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Columns that are uncorrelated and of variance 1 among the kept samples; as many as x has rank."""
    x = x - x[kept].mean(axis=0)
    x = x / np.maximum(x[kept].std(axis=0), np.finfo(float).tiny ** 0.25)
    values, vectors = np.linalg.eigh(x[kept].T @ x[kept] / kept.sum())
    return x @ (vectors[:, values > 1e-8] / np.sqrt(values[values > 1e-8]))
