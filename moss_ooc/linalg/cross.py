"""Truncated SVD of B = X'MY, for two operators on the same samples. B is never formed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from moss_ooc.engine.operator import Operator
from moss_ooc.linalg.krylov import MAX_PRODUCTS, block_width
from moss_ooc.linalg.sample_kernel import SampleKernel
from moss_ooc.linalg.svd import SVD, exact_eigen, leading_signs, numerical_rank, thin_svd

_USUAL_PRODUCTS = 6
_FASTEST_RATE = 0.01


@dataclass(frozen=True)
class Directions:
    """One side Z of a solution: unit ``loadings`` (p, k), which are Z' ``dual`` (n, k), and their ``parts``."""

    loadings: np.ndarray
    dual: np.ndarray
    parts: np.ndarray

    def turned(self, turn: np.ndarray) -> Directions:
        return Directions(self.loadings @ turn, self.dual @ turn, self.parts @ turn)


@dataclass(frozen=True)
class CrossSVD:
    """B ~ U diag(d) V', with U on ``x`` and V on ``y``. There are fewer components if B has a lower rank."""

    x: Directions
    d: np.ndarray
    y: Directions
    converged: bool
    residual: float


def cross_svd(x: Operator, y: Operator, k: int, *, tol: float, rng: np.random.Generator) -> CrossSVD:
    """The k leading components of X'Y."""
    width, of_y = block_width(k), SampleKernel(y)
    if of_y.is_thin(width) and 32 * x.shape[1] * of_y.images.shape[1] < x.workspace:
        targets, converged, residual = of_y.images, True, 0.0
    else:
        targets, converged, residual = _lanczos(SampleKernel(x), of_y, k, tol, rng)
    del of_y
    x.expect(3)
    on_x = _respond(x, targets, k)[0]
    return paired(on_x, y, on_x.parts.sum(axis=0), k, converged, residual)


def reduced_cross_svd(pcs: SVD, power: int, y: Operator, k: int) -> CrossSVD:
    """The same for V D^power U'Y, given the predictors' principal components U D V'. One pass over Y."""
    on_x = Directions(pcs.v, pcs.u / pcs.d, pcs.parts)
    return paired(on_x, y, pcs.u * pcs.d**power, k, pcs.converged, pcs.residual)


def paired(on_x: Directions, y: Operator, targets: np.ndarray, k: int, converged: bool, residual: float) -> CrossSVD:
    """The best pairs within the span of ``on_x``, whose scores times M are the ``targets``."""
    on_y, d, turn = _respond(y, targets, k)
    on_x = on_x.turned(turn)
    signs = np.diag(leading_signs(on_x.loadings))
    return CrossSVD(on_x.turned(signs), d, on_y.turned(signs), converged, residual)


def _respond(z: Operator, targets: np.ndarray, k: int) -> tuple[Directions, np.ndarray, np.ndarray]:
    """Up to k components of Z' targets, their singular values, and their mixes of the targets. One pass."""
    (n, p), width = z.shape, targets.shape[1]
    if not width:
        return Directions(np.zeros((p, 0)), targets, np.zeros((len(z.blocks), n, 0))), np.zeros(0), np.zeros((0, 0))
    g, images = z.products(targets)
    loadings, d, turn = thin_svd(g)
    rank = min(k, numerical_rank(d, z.dtype))
    mix = turn[:, :rank] / d[:rank]
    return Directions(loadings[:, :rank], targets @ mix, images @ mix), d[:rank], turn[:, :rank]


def _lanczos(
    of_x: SampleKernel, of_y: SampleKernel, k: int, tol: float, rng: np.random.Generator
) -> tuple[np.ndarray, bool, float]:
    """Y V (n, k), by block bidiagonalisation on vectors over the samples: a step reads one side once.

    Each side is probed with the other's leading scores, and that read also gives the exact residual
    ``|Z't - d w| / d`` of the pairs that were best before it.
    """
    kernels, width = (of_x, of_y), block_width(k)
    open_sides = [side for side in (1, 0) if not kernels[side].is_complete]
    if open_sides:
        kernels[open_sides[0]].extend(kernels[1 - open_sides[0]].start(width, rng))
    if len(open_sides) == 2:
        of_x.extend(of_y.images)
    history: list[float] = []
    while True:
        d, mixes = _ritz(of_x, of_y, width)
        residual = _present_residual(history, len(open_sides)) if open_sides and len(d) else 0.0
        if residual <= tol or len(history) == MAX_PRODUCTS * len(open_sides):
            return of_y.scores(mixes[1][:, :k]), residual <= tol, residual
        side = open_sides[len(history) % len(open_sides)]
        kernel, targets = kernels[side], kernels[1 - side].scores(mixes[1 - side])
        kernel.z.expect(max(_USUAL_PRODUCTS * len(open_sides) - len(history), 4))
        kernel.make_room(mixes[side], targets)
        missed = kernel.extend(targets)[:k] - 4 * np.finfo(kernel.z.dtype).eps * d[0]
        history.append(float(np.max(np.maximum(missed, 0) / d[:k])))


def _present_residual(history: list[float], sides: int) -> float:
    """Each side's last residual, carried forward at its own rate over the reads since it was measured."""
    if len(history) < sides:
        return np.inf
    estimates = []
    for age in range(1, sides + 1):
        last, *earlier = history[-age::-sides]
        rate = np.clip(last / earlier[0], _FASTEST_RATE, 1) if earlier and earlier[0] else 1
        estimates.append(last * rate ** (age / sides))
    return float(max(estimates))


def _ritz(of_x: SampleKernel, of_y: SampleKernel, width: int) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """The leading singular values of B within both sides' subspaces, and the coordinates of their vectors."""
    small = of_x.whitener.T @ (of_x.images.T @ of_y.images) @ of_y.whitener
    if not small.any():
        return np.zeros(0), (np.zeros((len(small), 0)), np.zeros((small.shape[1], 0)))
    left = exact_eigen(small @ small.T, width).vectors
    right, d, turn = thin_svd(small.T @ left)
    rank = numerical_rank(d, min(of_x.z.dtype, of_y.z.dtype))
    return d[:rank], (left @ turn[:, :rank], right[:, :rank])
