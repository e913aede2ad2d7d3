"""Arithmetic on ranges of rows and columns, and the pieces that they cross."""

from __future__ import annotations

import numpy as np

from moss_ooc.blocks.source import Source


def even_edges(length: int, step: int) -> np.ndarray:
    return np.append(np.arange(0, length, step), length)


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
