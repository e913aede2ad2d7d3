"""What passes have shown of K = ZZ', which stands for a subspace of the features without holding a vector of it."""

from __future__ import annotations

import numpy as np

from moss_ooc.engine.held import Held
from moss_ooc.engine.operator import Operator
from moss_ooc.linalg.bases import orthonormal
from moss_ooc.linalg.krylov import BLOCKS_KEPT
from moss_ooc.linalg.svd import gram_cost, positive_eigen

# Up to this many columns, one pass with all of them costs less than an iteration.
_THIN = 24
_WORTH_A_GRAM = 6


class SampleKernel:
    """The columns of ``Z' probes @ whitener`` are orthonormal, and ``images @ whitener`` are their scores.

    A side that is small is complete from the start: its ``images`` F are held in memory, with FF' = K.
    """

    def __init__(self, z: Operator) -> None:
        n, p = z.shape
        cheap = p <= _THIN or gram_cost(z, 8) <= _WORTH_A_GRAM
        self.z, self.is_complete = z, cheap and 8 * n * min(n, p) < z.workspace / 6
        self._probes = np.zeros((n, 0))
        self.images = _square_root(z) if self.is_complete else np.zeros((n, 0))
        self.whitener = np.eye(self.images.shape[1])

    def is_thin(self, width: int) -> bool:
        """Whether the other side can take all of this one in a single pass."""
        return self.is_complete and self.images.shape[1] <= max(width, _THIN)

    def start(self, width: int, rng: np.random.Generator) -> np.ndarray:
        """The first probes for the other side."""
        if self.is_thin(width):
            return self.images
        if self.is_complete:
            return self.images @ rng.standard_normal((self.images.shape[1], width))
        return rng.standard_normal((self.z.shape[0], width)) if self.z.is_tall else self.z.random_start(width, rng)

    def scores(self, coordinates: np.ndarray) -> np.ndarray:
        return self.images @ (self.whitener @ coordinates)

    def extend(self, targets: np.ndarray) -> np.ndarray:
        """Take in Z' targets, by one pass at most. Gives the length of each that lay outside the subspace."""
        off = self._off_probes(targets)
        lengths = np.maximum(np.linalg.norm(targets, axis=0), np.finfo(float).tiny)
        directions, sizes, _ = np.linalg.svd(off / lengths, full_matrices=False)
        probes = directions[:, sizes > max(np.finfo(self.z.dtype).eps, 1e-12)]
        if not probes.size:
            return np.zeros(targets.shape[1])
        probes = orthonormal(self._off_probes(probes))
        images = self.z.products(probes)[1].sum(axis=0) if self.z.is_tall else self.z.normal(probes)
        whole = np.einsum("nk,nk->k", off, images @ (probes.T @ off))
        known = np.square(self.whitener.T @ (self.images.T @ off)).sum(axis=0)
        self._hold(np.hstack([self._probes, probes]), np.hstack([self.images, images]))
        return np.sqrt(np.maximum(whole - known, 0))

    def make_room(self, coordinates: np.ndarray, targets: np.ndarray) -> None:
        """If another block of probes would not fit, keep only those behind these vectors and these targets."""
        (n, used), width = self._probes.shape, targets.shape[1]
        if used + width > np.clip(self.z.workspace / (80 * n), 3 * width, BLOCKS_KEPT * max(width, 8)):
            turn = np.linalg.qr(np.hstack([self.whitener @ coordinates, self._probes.T @ targets]))[0]
            self._hold(self._probes @ turn, self.images @ turn)

    def _off_probes(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - self._probes @ (self._probes.T @ vectors)

    def _hold(self, probes: np.ndarray, images: np.ndarray) -> None:
        gram = probes.T @ images
        values, vectors = positive_eigen((gram + gram.T) / 2, self.z.dtype)
        self._probes, self.images, self.whitener = probes, images, vectors / np.sqrt(values)


def _square_root(z: Operator) -> np.ndarray:
    n, p = z.shape
    if p > n:
        values, vectors = positive_eigen(z.gram(), np.dtype(float))
        return vectors * np.sqrt(values)
    held = z.columns(np.arange(p))
    return held.rows.T.astype(float) if isinstance(held, Held) else held.matmul(np.eye(p))
