"""Ranges of rows and columns, the pieces that they cross, and walks over a whole source."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np
from crc32c import crc32c

from moss_ooc.blocks.source import Source

LONGEST_AXIS = 500_000_000
_TILE_CELLS = 2**21


def even_edges(length: int, step: int) -> np.ndarray:
    return np.append(np.arange(0, length, step), length)


def slices(edges: np.ndarray) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]


def overlaps(edges: np.ndarray, wanted: range) -> list[tuple[int, slice, slice]]:
    """Each piece that a range crosses: its number, and their overlap counted from its start and from the range's."""
    if not wanted:
        return []
    found = []
    for piece in range(int(edges.searchsorted(wanted.start, "right")) - 1, int(edges.searchsorted(wanted.stop))):
        edge = int(edges[piece])
        start, stop = max(edge, wanted.start), min(int(edges[piece + 1]), wanted.stop)
        found.append((piece, slice(start - edge, stop - edge), slice(start - wanted.start, stop - wanted.start)))
    return found


def stored_columns(source: Source, samples: slice) -> range:
    """The columns that `Source.read` returns for a range of samples: bytes, where genotypes are packed."""
    wanted = range(source.shape[1])[samples]
    return range(wanted.start // 4, -(-wanted.stop // 4)) if source.packed else wanted


def grouped_edges(edges: np.ndarray | None, length: int, wanted: int) -> np.ndarray:
    """Boundaries about `wanted` apart that cut none of the pieces between `edges`."""
    even = even_edges(length, max(wanted, 1))
    return even if edges is None else np.unique(edges[edges.searchsorted(even)])


def tile_edges(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Feature and sample boundaries of rectangles of a few MB that read each stored piece once."""
    n_features, n_samples = source.shape
    tallest = 32 if source.feature_edges is None else int(np.diff(source.feature_edges).max())
    samples = grouped_edges(source.sample_edges, n_samples, max(4, _TILE_CELLS // tallest // 4 * 4))
    return grouped_edges(source.feature_edges, n_features, _TILE_CELLS // int(np.diff(samples).max())), samples


def tiles(source: Source) -> Iterator[tuple[slice, slice]]:
    features, samples = map(slices, tile_edges(source))
    return product(features, samples)


def content_fingerprint(source: Source) -> str:
    """A fingerprint made by reading every value, for sources that offer nothing cheaper."""
    digest = hashlib.sha256(repr((source.shape, source.dtype.str)).encode())
    for features, samples in tiles(source):
        digest.update(crc32c(np.ascontiguousarray(source.read(features, samples)).data).to_bytes(4))
    return digest.hexdigest()


def fingerprint_of(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def check_shape(shape: tuple[int, ...], origin: str) -> None:
    """Refuse what is not a matrix, is empty, or declares a size that no real data have."""
    if len(shape) != 2:
        raise ValueError(f"{origin} has shape {shape}, but a block is a two-dimensional matrix of samples x features.")
    if min(shape) == 0:
        raise ValueError(f"{origin} is empty: its shape is {shape}. A block needs at least one sample and one feature.")
    if not max(shape) <= LONGEST_AXIS:
        raise ValueError(
            f"{origin} declares the shape {shape}, past the limit of {LONGEST_AXIS:,} rows or columns. "
            "Check that it is not damaged, or split it."
        )
