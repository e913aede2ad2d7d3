"""A strip of raw tiles inside a task: read once and kept if it fits, read again if it does not."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from moss_ooc.blocks.source import Source, unpack
from moss_ooc.engine import kernels

# Size of the float64 copies that a task may make of a part of its strip.
DENSE_BYTES = 2**22


class Tiles:
    """All samples of some features of one source."""

    def __init__(self, source: Source, features: slice, samples: list[slice], *, keep: bool, verify: bool) -> None:
        self.source, self.features, self.samples = source, features, samples
        self.n_features, self.dtype = features.stop - features.start, source.compute_dtype
        self.cells_read = 0
        self._keep, self._verify = keep, verify
        self._kept: list[np.ndarray] = []

    def __iter__(self) -> Iterator[tuple[slice, np.ndarray]]:
        for index, samples in enumerate(self.samples):
            if index < len(self._kept):
                yield samples, self._kept[index]
                continue
            tile = kernels.read_tile(self.source, self.features, samples, self._verify)
            self.cells_read += self.n_features * (samples.stop - samples.start)
            if self._keep:
                self._kept.append(tile)
            yield samples, tile
        self._verify = False

    @property
    def dense_height(self) -> int:
        """How many features to ask of `standardised` at a time."""
        return max(1, DENSE_BYTES // (8 * self.source.shape[1]))

    def dots(self, centres: np.ndarray, operand: np.ndarray) -> np.ndarray:
        """(features, padded columns): the centred strip times a padded operand."""
        products = (kernels.dots(tile, s.stop - s.start, centres, operand[:, s.start :]) for s, tile in self)
        return sum(products, next(products))

    def combine(self, centres: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
        for samples, tile in self:
            kernels.combine(tile, samples.stop - samples.start, centres, weights, out[:, samples.start :])

    def chain(self, centres: np.ndarray, scale: np.ndarray, operand: np.ndarray, out: np.ndarray) -> np.ndarray:
        """`dots` of the scaled strip, and its `combine` with those as the weights."""
        if len(self.samples) == 1:
            [(samples, tile)] = self
            return kernels.chain(tile, samples.stop, centres, scale, operand, out)
        products = self.dots(centres, operand) * scale[:, None]
        self.combine(centres, products * scale[:, None], out)
        return products

    def standardised(
        self, mean: np.ndarray, scale: np.ndarray, dtype: np.typing.DTypeLike, chosen: slice | np.ndarray
    ) -> np.ndarray:
        """The chosen features, centred and scaled, with 0 for missing cells: (features, stored samples)."""
        mean, scale = mean[chosen], scale[chosen]
        out = np.empty((len(mean), self.source.shape[1]), dtype)
        for samples, tile in self:
            kernels.standardise(tile[chosen], samples.stop - samples.start, mean, scale, out[:, samples])
        return out

    def missing(self, chosen: slice) -> np.ndarray:
        """Which cells of the chosen features are missing: (features, stored samples)."""
        return np.hstack([np.isnan(_values(tile[chosen], samples)) for samples, tile in self])


def _values(tile: np.ndarray, samples: slice) -> np.ndarray:
    return unpack(tile, samples.stop - samples.start) if tile.dtype == np.uint8 else tile
