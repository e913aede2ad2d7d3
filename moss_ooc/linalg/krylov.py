"""Leading eigenvectors of a positive semidefinite matrix that is known by its products."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from moss_ooc.linalg.bases import mixed, orthonormal

MAX_PRODUCTS = 40
BLOCKS_KEPT = 16
# Products after which a Ritz value and its residual can be trusted to bound an eigenvalue from above.
_SETTLING = 6


@dataclass(frozen=True)
class Eigen:
    """``values`` (k,) descending; ``vectors`` (size, k); ``residual`` as `leading_eigen` defines it."""

    values: np.ndarray
    vectors: np.ndarray
    residual: float
    converged: bool


def block_width(k: int) -> int:
    """A few vectors beyond k speed up convergence, and the kernels take eight at a time."""
    return -(-(k + 2) // 8) * 8


def leading_eigen(
    apply: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    k: int,
    *,
    tol: float,
    memory: float,
    eps: float,
    floor: float = 0,
    go_on: Callable[[int], bool] = lambda products_left: True,
) -> Eigen:
    """Block Lanczos with full reorthogonalisation, restarted on its Ritz vectors to stay within ``memory``.

    It stops when each of the first k residuals ``|A u - value u|`` is at most ``tol`` times the value's height
    above the smallest Ritz value. Noise lifts every eigenvalue of wide data by the same amount, so a residual
    that is small against the value itself would say little. ``eps`` is the precision of the products, and
    ``go_on`` hears how many more of them are expected, and may stop the iteration. Values below ``floor`` need
    not converge.
    """
    size, width = start.shape
    capacity = int(np.clip(memory / (8 * size * width) - 5, 3, BLOCKS_KEPT)) * width
    basis = np.empty((min(capacity, size), size))
    projected = np.zeros((len(basis), len(basis)))
    block, used = orthonormal(start), 0
    history: list[float] = []
    while True:
        new = slice(used, used + block.shape[1])
        basis[new], used = block.T, new.stop
        image = apply(block)
        projected[:used, new] = coefficients = basis[:used] @ image
        rest = image - mixed(basis[:used], coefficients)
        values, ritz = np.linalg.eigh(projected[:used, :used], UPLO="U")
        values, ritz = values[::-1], ritz[:, ::-1]
        errors = mixed(rest.T, ritz[new, :k])
        lengths = np.linalg.norm(errors, axis=0)
        heights = np.maximum(values[:k] - max(values[-1], 0), np.finfo(float).tiny)
        matters = (values[:k] + lengths > floor) | (len(history) < _SETTLING)
        residual = float(np.max(matters * np.maximum(lengths - 4 * eps * abs(values[0]), 0) / heights))
        history.append(residual)
        converged = residual <= tol or used == size
        if converged or len(history) == MAX_PRODUCTS or not go_on(_products_left(history, tol)):
            vectors = mixed(basis[:used], ritz[:, :k])
            # The residuals point at the next correction, which a shifted power step takes without a product.
            gaps = values[:k] - np.trace(projected[new, new]) / block.shape[1]
            safe = gaps > np.maximum(10 * lengths, heights / 2)
            vectors += errors * np.divide(1, gaps, out=np.zeros(k), where=safe)
            return Eigen(values[:k], orthonormal(vectors), residual, converged)
        block = _next_block(basis[:used], rest)
        if used + block.shape[1] > len(basis):
            kept = max(width, len(basis) // 2 // width * width)
            basis[:kept], used = ritz[:, :kept].T @ basis[:used], kept
            projected[:] = 0
            projected[:kept, :kept] = np.diag(values[:kept])


def _next_block(basis: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Orthonormal directions outside the basis that span ``rest``, which has been projected off it once."""
    block, width = rest, min(rest.shape[1], len(rest) - len(basis))
    for _ in range(2 * (width == rest.shape[1])):
        block = orthonormal(block)
        block -= mixed(basis, basis @ block)
        # A projection that takes little away leaves little rounding behind (Kahan and Parlett).
        if np.linalg.eigvalsh(block.T @ block)[0] >= 0.5:
            return orthonormal(block)

    # The rest lacks rank, or the space is nearly used up.
    directions, lengths, _ = np.linalg.svd(rest, full_matrices=False)
    filler = np.random.default_rng(0).standard_normal((len(rest), width))
    block = np.where(lengths[:width] > 1e-12 * lengths[0], directions[:, :width], filler)
    for _ in range(3):
        block = orthonormal(block - mixed(basis, basis @ block))
    return block


def _products_left(history: list[float], tol: float) -> int:
    """From the rate of the last two steps. The first ones say little, so a usual total stands in."""
    if len(history) < 5:
        return 8 - len(history)
    rate = math.sqrt(history[-1] / history[-3])
    left = math.log(tol / history[-1]) / math.log(rate) if rate < 1 else MAX_PRODUCTS
    return min(math.ceil(left), MAX_PRODUCTS - len(history))
