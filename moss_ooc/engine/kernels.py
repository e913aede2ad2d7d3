"""Compiled loops over one tile: its moments, its two products, and its standardised values.

A tile has shape (features, samples) with adjacent samples, or (features, bytes) for packed genotypes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable

from moss_ooc.blocks.source import Source, aligned_empty, unpack
from moss_ooc.engine.simd import (
    COLUMNS,
    DEPTH,
    FEW_COLUMNS,
    VECTOR_BYTES,
    combine_block,
    count_bits,
    dot_block,
    row_pointer,
    transpose_block,
)

# Features whose slice of a tile stays in the second-level cache while every column visits it.
_FEATURE_GROUP = 48
# Samples whose slice of an operand stays in the first-level cache.
_SAMPLE_GROUP = 768
_MISSING_GENOTYPES = 0b01010101
_DOSAGES_OF_BYTE = unpack(np.arange(256, dtype=np.uint8)[:, None], 4)


def read_tile(source: Source, features: slice, samples: slice, verify: bool) -> np.ndarray:
    """A rectangle of a source in the form that the kernels take, copied only if it has to be."""
    values = source.read(features, samples, verify=verify)
    if not source.packed:
        values = values.astype(source.compute_dtype, copy=False)
    if values.strides[1] == values.itemsize:
        return values
    tile = thin_empty(len(values), values.shape[1], values.dtype)[: len(values), : values.shape[1]]
    if values.strides[0] == values.itemsize and not source.packed:
        _kernel(_transpose, values.dtype)(values.T, tile)
    else:
        tile[...] = values
    return tile


def thin_empty(columns: int, n_samples: int, dtype: np.typing.DTypeLike) -> np.ndarray:
    """Room for `columns` vectors over the samples, padded for the kernels and aligned."""
    lanes = 64 // np.dtype(dtype).itemsize
    # An odd number of cache lines a row keeps the rows from evicting each other.
    lines = (-(-n_samples // lanes) + DEPTH) | 1
    return aligned_empty((_padded(columns), lines * lanes), dtype)


def thin_zeros(columns: int, n_samples: int, dtype: np.typing.DTypeLike) -> np.ndarray:
    thin = thin_empty(columns, n_samples, dtype)
    thin[...] = 0
    return thin


def thin_copy(vectors: np.ndarray, dtype: np.typing.DTypeLike) -> np.ndarray:
    """Vectors (columns, n_samples) as an operand for `dots`."""
    thin = thin_zeros(len(vectors), vectors.shape[1], dtype)
    thin[: len(vectors), : vectors.shape[1]] = vectors
    return thin


def dots(tile: np.ndarray, n_samples: int, centres: np.ndarray, operand: np.ndarray) -> np.ndarray:
    """``(tile - centres) @ operand.T`` in float64, for a padded operand that starts at the tile's first sample."""
    out = np.zeros((len(tile) + DEPTH, len(operand)))
    _kernel(_dots, tile.dtype)(tile, n_samples, centres, operand, out)
    return out[: len(tile)]


def combine(tile: np.ndarray, n_samples: int, centres: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """``out += weights.T @ (tile - centres)``, for a padded ``out`` that starts at the tile's first sample.

    Features without a weight are skipped.
    """
    padded = np.zeros((len(tile), len(out)), out.dtype)
    padded[:, : weights.shape[1]] = weights
    _kernel(_combine, tile.dtype)(tile, n_samples, centres, padded, out)


def chain(
    tile: np.ndarray, n_samples: int, centres: np.ndarray, scale: np.ndarray, operand: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """With Z the centred and scaled tile: ``g = Z @ operand.T``, which it returns, and ``out += g.T @ Z``."""
    products = np.empty((len(tile), len(operand)))
    _kernel(_chain, tile.dtype)(tile, n_samples, centres, scale, operand, products, out)
    return products


def add_moments(tile: np.ndarray, multiplicity: np.ndarray, moments: np.ndarray) -> None:
    """Merge the tile into ``moments`` (3, features): observed count, mean, summed squared deviations.

    ``multiplicity`` (float32) says how often each sample counts. An infinite cell leaves a non-finite mean.
    """
    _kernel(_count_genotypes if tile.dtype == np.uint8 else _add_moments, tile.dtype)(tile, multiplicity, moments)


def standardise(tile: np.ndarray, n_samples: int, mean: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    """``out = (tile - mean) * scale`` with 0 for missing cells, in the float type of ``out``."""
    _kernel(_standardise, tile.dtype, out.dtype)(tile, n_samples, mean, scale, out, _DOSAGES_OF_BYTE)


def load(source: Source) -> None:
    """Load what every job needs now, so that the memory plan sees its size."""
    for function in (_dots, _combine, _chain, _count_genotypes if source.packed else _add_moments):
        _kernel(function, np.dtype(np.uint8) if source.packed else source.compute_dtype)


def _padded(columns: int) -> int:
    groups, rest = divmod(columns, COLUMNS)
    return groups * COLUMNS + (rest and (FEW_COLUMNS if rest <= FEW_COLUMNS else COLUMNS))


@cache
def _kernel(function: Callable[..., None], cells: np.dtype, out: np.dtype | None = None) -> Any:
    """One compiled version a tile type, whatever the strides and write flags of the arguments."""
    cell = numba.from_dtype(cells)
    real = types.float32 if cell == types.uint8 else cell

    def given(kind: Any, ndim: int, layout: Any = "A") -> Any:
        return types.Array(kind, ndim, layout, readonly=True)

    tile, count, table, doubles = given(cell, 2), types.int64, given(types.float32, 2, "C"), given(types.float64, 1)
    signatures: dict[Any, tuple[Any, ...]] = {
        _dots: (tile, count, given(real, 1, "C"), given(real, 2), types.float64[:, ::1]),
        _combine: (tile, count, given(real, 1, "C"), given(real, 2, "C"), real[:, :]),
        _chain: (tile, count, given(real, 1, "C"), doubles, given(real, 2), types.float64[:, ::1], real[:, :]),
        **dict.fromkeys([_add_moments, _count_genotypes], (tile, given(types.float32, 1, "C"), types.float64[:, ::1])),
        _standardise: (tile, count, doubles, doubles, numba.from_dtype(out or cells)[:, :], table),
        _transpose: (tile, cell[:, :]),
    }
    flags = {"reassoc", "contract"} if function is _add_moments else False
    return numba.njit(types.void(*signatures[function]), nogil=True, cache=True, fastmath=flags)(function)


@numba.njit(inline="always")
def _last_samples(tile: Any, start: int, n_samples: int, width: int) -> Any:
    """The samples from `start` on, padded with missing cells to `width`, so that no load leaves the tile."""
    per_item = 4 if tile.itemsize == 1 else 1
    rest = np.empty((len(tile), width // per_item), tile.dtype)
    first, count = start // per_item, -(-(n_samples - start) // per_item)
    blank = _MISSING_GENOTYPES if per_item == 4 else np.nan
    for f in range(len(tile)):
        cells, padded = _adjacent(tile, f)[first:], _adjacent(rest, f)
        for i in range(len(padded)):
            padded[i] = blank
        for i in range(count):
            padded[i] = cells[i]
    return rest


@register_jitable
def _dots(tile: Any, n_samples: int, centres: Any, operand: Any, out: Any) -> None:
    lanes = VECTOR_BYTES // centres.itemsize
    whole = n_samples - n_samples % lanes
    # Equal steps, since each ends in sums across the lanes, which cost as much for a short one.
    steps = max(1, round(whole * tile.itemsize / (4 * _SAMPLE_GROUP)))
    step = max(lanes, -(-whole // (steps * lanes)) * lanes)
    for first in range(0, len(tile), _FEATURE_GROUP):
        for start in range(0, whole, step):
            for column in range(0, len(operand), COLUMNS):
                for f in range(first, min(first + _FEATURE_GROUP, len(tile)), DEPTH):
                    dot_block(tile, centres, operand, out, f, column, start, min(start + step, whole))
    if whole < n_samples:
        rest, rest_of_operand = _last_samples(tile, whole, n_samples, lanes), operand[:, whole:]
        for column in range(0, len(operand), COLUMNS):
            for f in range(0, len(tile), DEPTH):
                dot_block(rest, centres, rest_of_operand, out, f, column, 0, lanes)


@register_jitable
def _combine(tile: Any, n_samples: int, centres: Any, weights: Any, out: Any) -> None:
    width = DEPTH * VECTOR_BYTES // centres.itemsize
    whole = n_samples - n_samples % width
    used, count = np.empty(len(tile), np.int64), 0
    for f in range(len(tile)):
        used[count] = f
        for weight in weights[f]:
            if weight != 0:
                count += 1
                break
    for first in range(0, count, _FEATURE_GROUP):
        group = used[first : min(first + _FEATURE_GROUP, count)]
        for start in range(0, whole, _SAMPLE_GROUP):
            for column in range(0, len(out), COLUMNS):
                for sample in range(start, min(start + _SAMPLE_GROUP, whole), width):
                    combine_block(tile, centres, weights, out, group, sample, column)
    if whole < n_samples:
        rest, rest_of_out = _last_samples(tile, whole, n_samples, width), out[:, whole:]
        for column in range(0, len(out), COLUMNS):
            combine_block(rest, centres, weights, rest_of_out, used[:count], 0, column)


def _chain(tile: Any, n_samples: int, centres: Any, scale: Any, operand: Any, products: Any, out: Any) -> None:
    sums = np.empty((_FEATURE_GROUP + DEPTH, len(operand)))
    weights = np.empty((_FEATURE_GROUP, len(operand)), centres.dtype)
    for first in range(0, len(tile), _FEATURE_GROUP):
        group, own_centres = tile[first : first + _FEATURE_GROUP], centres[first : first + _FEATURE_GROUP]
        sums.fill(0)
        _dots(group, n_samples, own_centres, operand, sums)
        for f in range(len(group)):
            for c in range(len(operand)):
                products[first + f, c] = sums[f, c] * scale[first + f]
                weights[f, c] = products[first + f, c] * scale[first + f]
        _combine(group, n_samples, own_centres, weights, out)


@numba.njit(inline="always")
def _adjacent(matrix: Any, row: int) -> Any:
    """One row, typed as contiguous so that loops over it are vectorised."""
    return numba.carray(row_pointer(matrix, row), matrix.shape[1])


@numba.njit(inline="always")
def _decode(codes: Any, table: Any, dosages: Any) -> None:
    cells, pairs = dosages.view(np.uint64), table.ravel().view(np.uint64)
    for i in range(len(cells) // 2):
        code = np.uint64(2) * np.uint64(codes[i])
        cells[2 * i], cells[2 * i + 1] = pairs[code], pairs[code + np.uint64(1)]


@numba.njit(inline="always")
def _merge(moments: Any, f: int, count: float, origin: float, first: float, second: float) -> None:
    """Add `count` cells whose gaps from `origin` have these sums and squares (Chan et al. 1983)."""
    if not np.isfinite(first + second + origin):
        moments[1, f] = np.nan
    elif count > 0:
        before = moments[0, f]
        step = origin + first / count - moments[1, f]
        moments[0, f] = before + count
        moments[1, f] += step * (count / (before + count))
        moments[2, f] += max(second - first * first / count, 0.0) + step * step * before * count / (before + count)


@numba.njit(inline="always")
def _sums_about(row: Any, weights: Any, origin: float, has_gaps: bool) -> tuple[float, float, float]:
    """The weight of the missing cells, and the weighted sum and sum of squares of the others' gaps from `origin`."""
    missing = first = second = 0.0
    for i in range(len(weights)):
        gap: Any = np.float64(row[i]) - origin
        weight = weights[i]
        if has_gaps:
            missing += 0.0 if gap == gap else weight
            gap = gap if gap == gap else 0.0
        first += weight * gap
        second += weight * gap * gap
    return missing, first, second


def _add_moments(tile: Any, multiplicity: Any, moments: Any) -> None:
    weights, has_gaps = multiplicity.astype(np.float64), False
    total = weights.sum()
    for f in range(len(tile)):
        row = _adjacent(tile, f)
        # Sums about one of the row's own values keep their digits when the mean dwarfs the spread.
        origin = 0.0
        for i in range(len(multiplicity)):
            if multiplicity[i] > 0 and row[i] == row[i]:
                origin = np.float64(row[i])
                break
        # Looking for gaps doubles the work, so it starts with the first row that has one.
        missing, first, second = (0.0, np.nan, 0.0) if has_gaps else _sums_about(row, weights, origin, False)
        if first != first:
            has_gaps, (missing, first, second) = True, _sums_about(row, weights, origin, True)
        _merge(moments, f, total - missing, origin, first, second)


def _count_genotypes(tile: Any, multiplicity: Any, moments: Any) -> None:
    """Moments from counts of the two-bit codes, 32 at a time, with one mask for each bit of the multiplicities."""
    n_words, one = -(-len(multiplicity) // 32), np.uint64(1)
    total, most = 0, 0
    for times in multiplicity:
        total, most = total + int(times), most | int(times)
    masks = np.zeros((int(np.log2(most | 1)) + 1, n_words), np.uint64)
    for bit in range(len(masks)):
        for i in range(len(multiplicity)):
            masks[bit, i >> 5] |= np.uint64(int(multiplicity[i]) >> bit & 1) << np.uint64(2 * (i & 31))
    words = np.zeros(n_words, np.uint64)
    codes = words.view(np.uint8)
    for f in range(len(tile)):
        row = _adjacent(tile, f)
        for i in range(-(-len(multiplicity) // 4)):
            codes[i] = row[i]
        missing = ones = zeros = 0
        for bit in range(len(masks)):
            mask, low, high, both = masks[bit], 0, 0, 0
            for i in range(n_words):
                low_bits, high_bits = words[i] & mask[i], (words[i] >> one) & mask[i]
                low += count_bits(low_bits)
                high += count_bits(high_bits)
                both += count_bits(low_bits & high_bits)
            missing, ones, zeros = missing + (low - both << bit), ones + (high - both << bit), zeros + (both << bit)
        twos = total - missing - ones - zeros
        _merge(moments, f, float(total - missing), 1.0, float(twos - zeros), float(twos + zeros))


@numba.njit(inline="always")
def _standardise_row(row: Any, n_samples: int, mean: float, scale: float, out: Any) -> None:
    for i in range(n_samples):
        value = (row[i] - mean) * scale
        out[i] = value if row[i] == row[i] else 0.0


def _standardise(tile: Any, n_samples: int, mean: Any, scale: Any, out: Any, table: Any) -> None:
    dosages = np.empty(-(-n_samples // 4) * 4 if tile.itemsize == 1 else 0, np.float32)
    for f in range(len(tile)):
        if tile.itemsize == 1:
            _decode(_adjacent(tile, f), table, dosages)
            _standardise_row(dosages, n_samples, mean[f], scale[f], _adjacent(out, f))
        else:
            _standardise_row(_adjacent(tile, f), n_samples, mean[f], scale[f], _adjacent(out, f))


def _transpose(source: Any, out: Any) -> None:
    lanes = VECTOR_BYTES // source.itemsize
    rows, columns = source.shape
    for row in range(0, rows - lanes + 1, lanes):
        for column in range(0, columns - lanes + 1, lanes):
            transpose_block(source, out, row, column)
    for row in range(rows):
        for column in range(columns - columns % lanes if row < rows - rows % lanes else 0, columns):
            out[column, row] = source[row, column]
