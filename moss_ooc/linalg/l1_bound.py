"""The vector of at most unit length and of bounded L1 norm that agrees best with a given one.

It is the given vector, soft-thresholded and scaled. If the entries above the level are known, the level solves a
quadratic. Solved for too many entries it comes out too low, never too high.
"""

from __future__ import annotations

from collections.abc import Callable

import numba
import numpy as np

BINS = 256


@numba.njit("f8(f8, f8, f8, f8, f8)", nogil=True, cache=True)
def _rise(count: float, first: float, second: float, bound: float, level: float) -> float:
    """How far to raise a level, from the count, sum and sum of squares of the excesses over it. Ties stop it."""
    if count <= bound**2 or first**2 <= bound**2 * second:
        return 0.0
    mean = first / count
    variance = second / count - mean**2
    if variance <= 1e-12 * mean**2 + (1e-12 * level) ** 2:
        return 0.0
    return mean - bound * np.sqrt(variance / (count - bound**2))


@numba.njit("void(f8[:, ::1], f8[::1], f8[::1])", nogil=True, cache=True)
def soft_threshold(a: np.ndarray, level: np.ndarray, scale: np.ndarray) -> None:
    """Move each column of (p, c) towards 0 by its level, and scale it, in place."""
    for f in range(len(a)):
        for c in range(a.shape[1]):
            a[f, c] = (a[f, c] - min(max(a[f, c], -level[c]), level[c])) * scale[c]


@numba.njit("f8[::1](f8[::1], f8[::1], f8[::1])", nogil=True, cache=True)
def feasible_scale(first: np.ndarray, second: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """What brings columns with these sums of sizes and of squares to unit length, or less if the bound requires it."""
    return 1 / np.maximum(np.maximum(np.sqrt(second), first / bounds), 1e-300)


@numba.njit("void(f8[:, ::1], f8[::1])", nogil=True, cache=True)
def shrink_to_bounds(a: np.ndarray, bounds: np.ndarray) -> None:
    """Replace each column a of (p, c) by the w that maximises a'w with ``|w|_2 <= 1`` and ``|w|_1 <= bound``.

    Dropping the entries below the level and solving again ends at the exact level, in about ten rounds. Entries
    tied for the top share the bound, and w is then shorter.
    """
    p, width = a.shape
    level, before = np.zeros(width), np.full(width, p + 1.0)
    count, first, second = np.zeros(width), np.zeros(width), np.zeros(width)
    moved = True
    while moved:
        count[:], first[:], second[:] = 0.0, 0.0, 0.0
        for f in range(p):
            for c in range(width):
                excess = max(abs(a[f, c]) - level[c], 0.0)
                count[c] += 1.0 if excess > 0 else 0.0
                first[c] += excess
                second[c] += excess * excess
        moved = False
        for c in range(width):
            rise = _rise(count[c], first[c], second[c], bounds[c], level[c]) if count[c] < before[c] else 0.0
            level[c] += rise
            before[c], moved = count[c], moved or rise != 0
    soft_threshold(a, level, feasible_scale(first, second, bounds))


@numba.njit(nogil=True, cache=True)
def tally(a: np.ndarray, low: np.ndarray, step: np.ndarray) -> np.ndarray:
    """(c, BINS, 3): count, sum and sum of squares of each column's excesses over ``low``. The last bin has no end."""
    out, per_step = np.zeros((a.shape[1], BINS, 3)), 1 / step
    for f in range(len(a)):
        for c in range(a.shape[1]):
            excess = abs(a[f, c]) - low[c]
            if excess > 0:
                cell = int(min(excess * per_step[c], BINS - 1))
                out[c, cell, 0] += 1
                out[c, cell, 1] += excess
                out[c, cell, 2] += excess * excess
    return out


def tallied_levels(
    tally_of: Callable[[np.ndarray, np.ndarray], np.ndarray], largest: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """The levels of columns that are known only by their `tally`, and whose entries are at most ``largest``.

    Two tallies bracket each level within 1/65,536 of ``largest``, and the quadratic solves for the rest.
    """
    low, step, columns = np.zeros(len(bounds)), np.maximum(largest, 1e-300), np.arange(len(bounds))
    for _ in range(2):
        step = step / BINS
        count, first, second = np.cumsum(tally_of(low, step)[:, ::-1], axis=1)[:, ::-1].transpose(2, 0, 1)
        edges = np.outer(step, np.arange(BINS))
        first, second = first - count * edges, second - 2 * edges * first + count * edges**2
        binding = (count > bounds[:, None] ** 2) & (first**2 > bounds[:, None] ** 2 * second)
        last = columns, (binding * np.arange(BINS)).max(axis=1)
        low = low + edges[last]
    return low + [_rise(*column) for column in zip(count[last], first[last], second[last], bounds, low, strict=True)]
