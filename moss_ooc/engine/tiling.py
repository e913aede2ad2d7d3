"""How a source is cut into tiles."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from moss_ooc.blocks.source import Source
from moss_ooc.blocks.spans import even_edges

# A tile is read once and then swept twice, so it should stay in the last-level cache.
TILE_BYTES = 2**21
TILE_SAMPLES = 32768
_FEATURES_PER_TILE = (48, 8192)


@dataclass(frozen=True)
class Tiling:
    """Boundaries of the tiles of one source. A strip is all tiles of some features, a slab of some samples."""

    features: np.ndarray
    samples: np.ndarray
    cell_bytes: float
    read_copies: float

    @classmethod
    def of(cls, source: Source) -> Tiling:
        n_features, n_samples = source.shape
        cell_bytes = source.cell_bytes if source.packed else source.compute_dtype.itemsize
        # Genotypes are small enough for whole rows, which a .bed file gives in one read.
        width = TILE_SAMPLES * (16 if source.packed else 1)
        if source.sample_edges is not None:
            # Joining stored pieces costs a copy, so it stops at a tile's size.
            stored = 0 if source.feature_edges is None else source.feature_edges[1]
            width = min(width, 1 + int(TILE_BYTES / (max(stored, _FEATURES_PER_TILE[0]) * cell_bytes)))
        width = -(-n_samples // -(-n_samples // width) // 192) * 192
        samples = edges_about(source.sample_edges, n_samples, width)
        height = int(np.clip(TILE_BYTES / (cell_bytes * np.diff(samples).max()), *_FEATURES_PER_TILE))
        step = _FEATURES_PER_TILE[0]
        features = edges_about(source.feature_edges, n_features, height // step * step)
        return cls(features, samples, cell_bytes, source.read_copies)

    @property
    def strip_bytes(self) -> float:
        return float(np.diff(self.features).max() * self.samples[-1] * self.cell_bytes)

    @property
    def read_bytes(self) -> float:
        """Peak memory while one tile is read and converted."""
        tile = np.diff(self.features).max() * np.diff(self.samples).max() * self.cell_bytes
        return float(tile * (1 + self.read_copies))


def edges_about(stored: np.ndarray | None, length: int, step: int) -> np.ndarray:
    """Boundaries about `step` apart that never cut a stored piece."""
    if stored is None:
        return even_edges(length, step)
    edges = [0]
    for edge, following in pairwise(np.asarray(stored)[1:].tolist()):
        if following - edges[-1] > step:
            edges.append(edge)
    return np.array([*edges, length])
