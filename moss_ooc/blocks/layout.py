"""The shape of a store's chunks, and of the pieces in which a source is copied into them."""

from __future__ import annotations

import numpy as np

from moss_ooc.blocks.source import Source
from moss_ooc.blocks.spans import even_edges

Extent = tuple[int, int]  # (features, samples)

_CHUNK_BYTES = 4 * 2**20
_LONGEST_ROW_BYTES = 2**17
# Where rows are split, a task has to hold either a whole row of chunks or a whole column of them.
_SPLIT_ROW_BYTES = 2**15
# Very tall blocks are read by columns of chunks, which stay in the cache if the chunks are narrower and higher.
_TALL_ROW_BYTES, _SQUARER = 2**20, 4
_FEWEST_FEATURES = 32
# The kernels work on groups of features whose sizes all divide this.
_FEATURE_STEP = 48
_PIECE_BYTES = 16 * 2**20
_MOST_PADDING = 1 / 32


def choose_chunk(source: Source, cell_bytes: float) -> Extent:
    """Chunks of 2 to 4 MB that hold all samples or, where there are very many, smaller ones with an even share."""
    n_features, n_samples = source.shape
    packed = cell_bytes < 1
    split = n_samples * cell_bytes > (_LONGEST_ROW_BYTES if n_samples <= 2 * n_features else _SPLIT_ROW_BYTES * 2)
    squarer = _SQUARER if n_samples * cell_bytes > _TALL_ROW_BYTES and n_samples > 2 * n_features else 1
    width = _even_share(n_samples, int(_SPLIT_ROW_BYTES / squarer / cell_bytes)) if split else n_samples
    aligned = _round_up(width, 64 if packed else 16)
    width = aligned if aligned - width <= _MOST_PADDING * width else _round_up(width, 4 if packed else 1)

    most = _FEATURE_STEP * (squarer if split else int(_CHUNK_BYTES / (width * cell_bytes)) // _FEATURE_STEP)
    height = _round_up(_even_share(n_features, most), _FEATURE_STEP) if most else _FEWEST_FEATURES
    if height >= n_features:
        return n_features, width
    # Where chunks can nest with the source's own pieces, none of those is read twice.
    unit = stored_extent(source)[0]
    near = range(height, max(height // 2, _FEWEST_FEATURES) - 1, -1)
    nested = [size for size in near if size % unit == 0 or unit % size == 0] if unit < n_features else []
    return max(nested, key=lambda size: size % _FEATURE_STEP == 0, default=height), width


def stored_extent(source: Source) -> Extent:
    """The largest piece that a source stores together."""
    features, samples = (1 if edges is None else int(np.diff(edges).max()) for edges in _edges(source))
    return features, samples


def piece_memory(source: Source, piece: Extent, cell_bytes: float) -> float:
    """Peak bytes while a piece is read and written as cells of `cell_bytes`."""
    stored = stored_extent(source)
    cells = min(piece[0], source.shape[0]) * min(piece[1], source.shape[1])
    per_cell = source.cell_bytes * source.read_copies + (cell_bytes if source.packed else 0)
    return cells * per_cell + 2 * stored[0] * stored[1] * source.cell_bytes


def rereading(source: Source, piece: Extent) -> tuple[float, float]:
    """Along each axis, how many times the source's values are read when it is copied in such pieces."""
    factors = []
    for length, step, edges in zip(source.shape, piece, _edges(source), strict=True):
        cuts = even_edges(length, step)
        if edges is None:
            factors.append(1.0)
        else:
            covered = edges[edges.searchsorted(cuts[1:])] - edges[edges.searchsorted(cuts[:-1], "right") - 1]
            factors.append(float(covered.sum() / length))
    return factors[0], factors[1]


def choose_piece(source: Source, chunk: Extent, cell_bytes: float, memory: float) -> Extent:
    """Whole chunks, as many as it takes to read the source about once, within `memory`."""
    piece = chunk
    stored = stored_extent(source)
    while True:
        factors = rereading(source, piece)
        axis = int(factors[1] > factors[0])
        wasteful = factors[axis] > 1.2
        if not wasteful and (piece[0] >= source.shape[0] or 2 * piece[0] * piece[1] * cell_bytes > _PIECE_BYTES):
            return piece
        axis = axis if wasteful else 0
        sizes = {2 * piece[axis], max(2 * piece[axis], _round_up(stored[axis], chunk[axis]))}
        grown = [(size, piece[1]) if axis == 0 else (piece[0], size) for size in sorted(sizes)]
        fitting = [extent for extent in grown if piece_memory(source, extent, cell_bytes) <= memory]
        if not fitting:
            return piece
        piece = fitting[-1]


def halfway_chunk(source: Source, piece: Extent, cell_bytes: float, memory: float) -> Extent:
    """Chunks that are cheap both to fill from the source's own pieces and to read in pieces of that extent."""
    band = list(stored_extent(source))
    for axis in (0, 1):
        while band[axis] < min(piece[axis], source.shape[axis]):
            band[axis] *= 2
            if piece_memory(source, (band[0], band[1]), cell_bytes) > memory / 2:
                band[axis] //= 2
                break
    width = _round_up(min(band[1], piece[1]), 4 if cell_bytes < 1 else 1)
    return max(1, min(band[0], piece[0], int(_CHUNK_BYTES / (width * cell_bytes)))), width


def _edges(source: Source) -> tuple[np.ndarray | None, np.ndarray | None]:
    return source.feature_edges, source.sample_edges


def _even_share(length: int, most: int) -> int:
    return -(-length // -(-length // most))


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
