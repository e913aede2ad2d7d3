"""The sample side of one block: which stored samples are used, and what is regressed out of them.

Alignment, folds, permutations and bootstrap draws are all such maps. They act on the thin operands
around a product, so tiles stay as they are stored.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class RowMap:
    """A linear map L from a block's stored samples to the n samples of a fit.

    Attributes
    ----------
    rows
        (n,) stored position of each sample, or -1 where the block lacks it.
    basis
        (present, q) orthonormal covariates, which are orthogonal to a constant.
    centred
        Remove the mean. New samples, which take training statistics, do not, and have no basis.
    fill
        A (n, r) and B (present, r): ``A @ B.T`` times the present rows is added, to stand in for absent ones.
    """

    rows: np.ndarray
    n_stored: int
    basis: np.ndarray
    centred: bool = True
    fill: tuple[np.ndarray, np.ndarray] | None = None

    @cached_property
    def present(self) -> np.ndarray:
        return self.rows if self.is_identity else np.flatnonzero(self.rows >= 0)

    @cached_property
    def stored(self) -> np.ndarray:
        return self.rows if len(self.present) == len(self.rows) else self.rows[self.present]

    @cached_property
    def is_identity(self) -> bool:
        return np.array_equal(self.rows, np.arange(self.n_stored))

    @cached_property
    def multiplicity(self) -> np.ndarray:
        return np.bincount(self.stored, minlength=self.n_stored).astype(np.float32)

    def equals(self, other: RowMap) -> bool:
        return self is other or (
            (self.n_stored, self.centred) == (other.n_stored, other.centred)
            and self.fill is other.fill
            and np.array_equal(self.rows, other.rows)
            and np.array_equal(self.basis, other.basis)
        )

    def scatter(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors (k, present) summed onto the stored samples, (k, n_stored)."""
        if self.is_identity:
            return vectors
        out = np.zeros((len(vectors), self.n_stored))
        for target, vector in zip(out, vectors, strict=True):
            target[:] = np.bincount(self.stored, vector, self.n_stored)
        return out

    def to_stored(self, u: np.ndarray) -> np.ndarray:
        """``(L.T @ u).T``, from (n, k) to (k, n_stored)."""
        own = u.T if len(self.present) == len(u) else u.T[:, self.present]
        if self.fill is not None:
            own = own + (u.T @ self.fill[0]) @ self.fill[1].T
        return self.scatter(self._residuals(np.array(own, np.float64, order="C")))

    def to_samples(self, vectors: np.ndarray, *, has_mean: bool = True) -> np.ndarray:
        """``vectors @ L.T``, from (k, n_stored) to (k, n). May overwrite its argument."""
        own = self._residuals(vectors if self.is_identity else vectors.take(self.stored, axis=1), has_mean)
        if len(self.present) == len(self.rows):
            return own
        out = np.zeros((len(own), len(self.rows)), own.dtype)
        out[:, self.present] = own
        return out if self.fill is None else out + ((own @ self.fill[1]) @ self.fill[0].T).astype(own.dtype)

    def _residuals(self, vectors: np.ndarray, has_mean: bool = True) -> np.ndarray:
        if self.centred and has_mean and vectors.size:
            vectors -= vectors.mean(axis=1, keepdims=True)
        if self.basis.shape[1]:
            basis = self.basis.astype(vectors.dtype, copy=False)
            vectors -= np.dot(np.dot(vectors, basis), basis.T)
        return vectors
