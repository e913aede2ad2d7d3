"""The vector of at most unit length and of bounded L1 norm that agrees best with a given one."""

from __future__ import annotations

import numba
import numpy as np


@numba.njit("void(float64[:, ::1], float64[::1])", nogil=True, cache=True)
def shrink_to_bounds(a: np.ndarray, bounds: np.ndarray) -> None:
    """Replace each column a of (p, c) by the w that maximises a'w with ``|w|_2 <= 1`` and ``|w|_1 <= bound``.

    w is a, soft-thresholded and scaled. If the entries above the level are known, the level solves a quadratic.
    Solved for too many entries it comes out too low, never too high, so dropping those below it and solving again
    ends at the exact level, in about ten rounds. Entries tied for the top share the bound, and w is then shorter.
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
            squared = bounds[c] ** 2
            if squared < count[c] < before[c] and first[c] ** 2 > squared * second[c]:
                mean = first[c] / count[c]
                variance = second[c] / count[c] - mean**2
                if variance > 1e-12 * mean**2 + (1e-12 * level[c]) ** 2:
                    level[c] += mean - bounds[c] * np.sqrt(variance / (count[c] - squared))
                    moved = True
            before[c] = count[c]
    scale = 1 / np.maximum(np.maximum(np.sqrt(second), first / bounds), 1e-300)
    for f in range(p):
        for c in range(width):
            a[f, c] = (a[f, c] - min(max(a[f, c], -level[c]), level[c])) * scale[c]
