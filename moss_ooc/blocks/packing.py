"""Loops over two-bit genotype codes."""

from __future__ import annotations

import numpy as np
from numba import njit


@njit(nogil=True, cache=True)
def move_codes(codes: np.ndarray, taken: np.ndarray, out: np.ndarray, rows: np.ndarray, placed: np.ndarray) -> None:
    """Put samples `taken` of each row of `codes` at samples `placed` of `rows` of `out`, which starts as zeros."""
    for row in range(len(rows)):
        source, target = codes[row], out[rows[row]]
        for index in range(len(taken)):
            code = (source[taken[index] >> 2] >> 2 * (taken[index] & 3)) & 3
            target[placed[index] >> 2] |= code << 2 * (placed[index] & 3)


@njit(nogil=True, cache=True)
def pack_calls(calls: np.ndarray) -> np.ndarray:
    """VCF Zarr calls (variants, samples, ploidy of at most 2) as packed counts of non-reference alleles.

    A call is missing if an allele is unknown (-1), or if it is all padding (-2).
    """
    out = np.zeros((calls.shape[0], (calls.shape[1] + 3) // 4), np.uint8)
    for variant in range(calls.shape[0]):
        for sample in range(calls.shape[1]):
            count, missing = 0, calls[variant, sample, 0] < 0
            for allele in calls[variant, sample]:
                count += allele > 0
                missing |= allele == -1
            code = 1 if missing else (3, 2, 0)[count]
            out[variant, sample >> 2] |= code << 2 * (sample & 3)
    return out
