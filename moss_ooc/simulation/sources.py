"""Sources that make their values when read. A cell's value depends on the seed and its position alone."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from moss_ooc.blocks.source import Source
from moss_ooc.blocks.spans import even_edges, overlaps

_FEATURES_PER_DRAW, _SAMPLES_PER_DRAW = 48, 2048
_NOISE, _GAPS, _EFFECTS, _FREQUENCIES = range(4)


@dataclass(frozen=True, eq=False)
class Recipe:
    """One block: ``loadings`` (planted, k) of the increasing ``planted`` features times ``factors`` (k, n), plus noise.

    ``confounders`` (q, n) act on every continuous feature. ``populations`` (n,) index ``fst`` for genotypes.
    """

    seed: tuple[int, int]
    n_features: int
    factors: np.ndarray
    planted: np.ndarray
    loadings: np.ndarray
    missing: float
    confounders: np.ndarray
    populations: np.ndarray
    fst: np.ndarray

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.Generator(np.random.SFC64([*self.seed, *stream]))

    def signal(self, features: slice, samples: slice) -> tuple[np.ndarray, np.ndarray]:
        """The planted features in the range, counted from its start, and their signal in noise SDs."""
        first, last = np.searchsorted(self.planted, [features.start, features.stop])
        return self.planted[first:last] - features.start, np.dot(self.loadings[first:last], self.factors[:, samples])


class _Generated(Source):
    needs_staging = True
    read_copies = 2.0

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.shape = recipe, (recipe.n_features, recipe.factors.shape[1])
        self.feature_edges = even_edges(self.shape[0], _FEATURES_PER_DRAW)

    def fingerprint(self) -> str:
        parts = [np.asarray(value).tobytes() for value in vars(self.recipe).values()]
        return hashlib.sha256(b"".join([self.dtype.str.encode(), *parts])).hexdigest()


class Continuous(_Generated):
    """Unit Gaussian noise plus signal; for an integer type, counts that are log-normal around 20."""

    def __init__(self, recipe: Recipe, dtype: np.typing.DTypeLike) -> None:
        super().__init__(recipe)
        self.dtype = np.dtype(dtype)
        self._sample_draws = even_edges(self.shape[1], _SAMPLES_PER_DRAW)

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        recipe = self.recipe
        assert self.feature_edges is not None
        out = np.empty((features.stop - features.start, samples.stop - samples.start), self.compute_dtype)
        for row, rows, target_rows in overlaps(self.feature_edges, range(features.start, features.stop)):
            for column, columns, target in overlaps(self._sample_draws, range(samples.start, samples.stop)):
                shape = (rows.stop, int(np.diff(self._sample_draws[column : column + 2])[0]))
                values = recipe.rng(_NOISE, row, column).standard_normal(shape, out.dtype)  # type: ignore[call-overload]
                if recipe.missing:
                    values[recipe.rng(_GAPS, row, column).random(shape, np.float32) < recipe.missing] = np.nan
                out[target_rows, target] = values[rows, columns]
            if len(recipe.confounders):
                effects = recipe.rng(_EFFECTS, row).normal(0, 0.3, (_FEATURES_PER_DRAW, len(recipe.confounders)))
                out[target_rows] += np.dot(effects[rows].astype(np.float32), recipe.confounders[:, samples])
        planted, signal = recipe.signal(features, samples)
        out[planted] += signal
        return out if self.dtype.kind == "f" else np.minimum(np.exp(3 + 0.5 * out).round(), 6e4).astype(self.dtype)


class Genotypes(_Generated):
    """Binomial dosages. Populations drift from allele frequencies of 0.05 to 0.5 (Balding and Nichols 1995)."""

    packed = True
    dtype = np.dtype(np.uint8)

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        recipe = self.recipe
        assert self.feature_edges is not None
        frequencies, keys = np.empty((features.stop - features.start, len(recipe.fst)), np.float32), []
        for row, rows, target in overlaps(self.feature_edges, range(features.start, features.stop)):
            rng = recipe.rng(_FREQUENCIES, row)
            keys.append(rng.integers(2**32, size=(_FEATURES_PER_DRAW, 2), dtype=np.uint32)[rows])
            ancestral, spread = rng.uniform(0.05, 0.5, (_FEATURES_PER_DRAW, 1)), 1 / recipe.fst - 1
            frequencies[target] = rng.beta(ancestral * spread, (1 - ancestral) * spread)[rows]
        planted, signal = recipe.signal(features, samples)
        signal_row = np.full(len(frequencies), -1)
        signal_row[planted] = np.arange(len(planted))
        out = np.empty((len(frequencies), -(-(samples.stop - samples.start) // 4)), np.uint8)
        arguments = signal.astype(np.float32), signal_row, np.concatenate(keys), samples.start, recipe.missing
        _draw_genotypes(frequencies, recipe.populations[samples], *arguments, out)
        return out


@numba.njit(inline="always")
def _mix(x: Any) -> Any:
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(16))) * np.uint32(0x7FEB352D))
    x = np.uint32(np.uint32(x ^ (x >> np.uint32(15))) * np.uint32(0x846CA68B))
    return np.uint32(x ^ (x >> np.uint32(16)))


@numba.njit(nogil=True, cache=True)
def _draw_genotypes(
    frequencies: Any, populations: Any, signal: Any, signal_row: Any, keys: Any, first: int, missing: float, out: Any
) -> None:
    """A hash of the position stands in for a generator, so that the loop over samples can be vectorised."""
    n = len(populations)
    own, codes = np.empty(n, np.float32), np.zeros(4 * out.shape[1], np.uint8)
    words, gap, one = codes.view(np.uint32), np.float32(missing), np.float32(1)
    for f in range(len(out)):
        row, key, other_key = frequencies[f], keys[f, 0], keys[f, 1]
        for i in range(n):
            own[i] = row[populations[i]]
        if signal_row[f] >= 0:
            for i in range(n):
                own[i] = min(max(own[i] + signal[signal_row[f], i] * np.sqrt(own[i] * (1 - own[i]) / 2), 0), 1)
        for i in range(n):
            bits = _mix(np.uint32(_mix(np.uint32(np.uint32(first + i) ^ key)) + other_key))
            draw = np.float32(np.int32(bits >> np.uint32(8))) * np.float32(2.0**-24) - gap
            both, neither = own[i] * own[i], (one - own[i]) * (one - own[i])
            code = 0 if draw < both * (one - gap) else 2 if draw < (one - neither) * (one - gap) else 3
            codes[i] = 1 if draw < 0 else code
        packed = out[f]
        for i in range(len(words)):
            word = words[i]
            packed[i] = np.uint8(word | word >> np.uint32(6) | word >> np.uint32(12) | word >> np.uint32(18))
