"""Truncated SVD of an operator: exact through the Gram matrix where that is cheaper, else by block Krylov."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from moss_ooc.engine.operator import Operator
from moss_ooc.linalg.krylov import Eigen, block_width, leading_eigen

DEFAULT_TOL = 1e-3
_USUAL_PRODUCTS = 8
# Floating-point operations that take no time worth saving.
_NEGLIGIBLE = 5e9


@dataclass(frozen=True)
class SVD:
    """Z ~ U diag(d) V', with fewer components than were asked for if Z has a lower rank.

    Attributes
    ----------
    u, d, v
        (n, k), (k,) descending, (p, k). The largest entry of each column of V is positive.
    parts
        (blocks, n, k): each block's part of Z V.
    residual
        The largest relative residual of the iteration; rounding error after an exact solve.
    """

    u: np.ndarray
    d: np.ndarray
    v: np.ndarray
    parts: np.ndarray
    converged: bool
    residual: float


def truncated_svd(z: Operator, k: int, *, tol: float = DEFAULT_TOL, rng: np.random.Generator, floor: float = 0) -> SVD:
    """The k leading components. Costs the products of the iteration, and one more for the other side.

    Components whose singular values turn out to lie below ``floor`` are left as rough as they are.
    """
    eigen = leading_vectors(z, k, tol=tol, rng=rng, floor=floor)
    z.expect(1)
    # The singular values come from the product itself, so they do not lose the digits that squaring costs.
    if z.is_tall:
        parts = z.block_matmul(eigen.vectors)
        u, d, turn = thin_svd(parts.sum(axis=0))
        rank = numerical_rank(d, z.dtype)
        v, mix = eigen.vectors @ turn, turn
    else:
        v, parts = z.products(eigen.vectors)
        v, d, turn = thin_svd(v)
        rank = numerical_rank(d, z.dtype)
        u, mix = eigen.vectors @ turn, turn[:, :rank] / d[:rank]
    # In place, since one side can have millions of rows.
    u, v, signs = u[:, :rank], v[:, :rank], leading_signs(v[:, :rank])
    u *= signs
    v *= signs
    for part in parts:
        part[:, :rank] = part @ (mix[:, :rank] * signs)
    return SVD(u, d[:rank], v, parts[..., :rank], eigen.converged, eigen.residual)


def leading_vectors(
    z: Operator, k: int, *, tol: float = DEFAULT_TOL, rng: np.random.Generator, floor: float = 0
) -> Eigen:
    """Leading eigenvectors of ``z.gram()``, by the cheaper route. A flat spectrum switches to the exact one."""
    size = z.shape[z.is_tall]
    width = min(block_width(k), size)
    exact = gram_cost(z, width)
    if exact > _USUAL_PRODUCTS:

        def go_on(products_left: int) -> bool:
            z.expect(products_left + 1)
            return products_left < exact

        z.expect(_USUAL_PRODUCTS + 1)
        start, eps = z.random_start(width, rng), float(np.finfo(z.dtype).eps)
        eigen = leading_eigen(z.normal, start, k, tol=tol, memory=z.workspace / 2, eps=eps, floor=floor**2, go_on=go_on)
        if eigen.converged or exact == np.inf or (exact > 100 and size > 2000):
            return eigen
    z.expect(2)
    return exact_eigen(z.gram(), k)


def exact_eigen(gram: np.ndarray, k: int) -> Eigen:
    size = len(gram)
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=(size - min(k, size), size - 1), check_finite=False)
    if len(values) < min(k, size):  # LAPACK's bisection can lose eigenvalues that are tied
        values, vectors = (part[..., -k:] for part in np.linalg.eigh(gram))
    residual = np.linalg.norm(gram @ vectors - vectors * values, axis=0).max() / max(values[-1], np.finfo(float).tiny)
    return Eigen(values[::-1], vectors[:, ::-1], float(residual), True)


def positive_eigen(gram: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues that stand above the rounding of products in ``dtype``, and their vectors."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > max(np.finfo(dtype).eps, 1e-14) * values[-1]
    return values[kept], vectors[:, kept]


def gram_cost(z: Operator, width: int) -> float:
    """The cost of the Gram matrix and its eigenvectors, counted in products of this width."""
    if not z.gram_fits():
        return np.inf
    size, cells = z.shape[z.is_tall], z.shape[0] * z.shape[1]
    # Reading a cell takes about as long as 40 operations, standardising it as 100, and a pass has a fixed cost too.
    exact = cells * (size + 100) + 20 * size**3
    return 0 if exact < _NEGLIGIBLE else exact / (cells * (4 * width + 40) + 5e8)


def thin_svd(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``x = left * d @ turn.T`` for a long, thin x; by its small Gram matrix where that keeps the digits."""
    values, turn = np.linalg.eigh(x.T @ x)
    if values[0] <= 1e-4 * values[-1]:
        left, d, turned = np.linalg.svd(x, full_matrices=False)
        return left, d, turned.T
    d, turn = np.sqrt(values[::-1]), turn[:, ::-1]
    return x @ (turn / d), d, turn


def numerical_rank(d: np.ndarray, dtype: np.dtype) -> int:
    """How many singular values stand above what rounding leaves in a product with the Gram matrix."""
    return int((d > d[0] * (2e-5 if dtype == np.float32 else 1e-7)).sum())


def leading_signs(v: np.ndarray) -> np.ndarray:
    """Signs that make each column's largest entry positive; of entries equal up to rounding, the first."""
    signs = np.ones(v.shape[1])
    for index, column in enumerate(v.T):
        size = np.abs(column)
        signs[index] = -1 if column[np.argmax(size >= (1 - 1e-5) * size.max())] < 0 else 1
    return signs
