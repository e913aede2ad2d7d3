"""What a solver may ask of a matrix, whether it is streamed or held."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from moss_ooc.blocks.spans import slices
from moss_ooc.engine.job import current_job


class Operator(ABC):
    """A matrix Z of shape (n, p), whose columns form blocks at ``edges``. Operands and results are float64."""

    shape: tuple[int, int]
    dtype: np.dtype
    edges: np.ndarray

    @abstractmethod
    def rmatmul(self, u: np.ndarray) -> np.ndarray:
        """Z'U, from (n, k) to (p, k)."""

    @abstractmethod
    def block_matmul(self, v: np.ndarray) -> np.ndarray:
        """Each block's part of Z V, from (p, k) to (blocks, n, k)."""

    @abstractmethod
    def gram(self) -> np.ndarray:
        """Z'Z if `is_tall`, else ZZ'."""

    @abstractmethod
    def columns(self, index: np.ndarray) -> Operator:
        """The columns at these increasing positions, still in their blocks. Held in memory if they fit."""

    @abstractmethod
    def sums_of_squares(self) -> np.ndarray:
        """(p,) of the columns."""

    @property
    def blocks(self) -> list[slice]:
        return slices(self.edges)

    @property
    def is_tall(self) -> bool:
        """Whether to iterate on vectors over the features, rather than over the samples."""
        return self.shape[0] > self.shape[1]

    @property
    def workspace(self) -> float:
        """Bytes that a solver may hold."""
        return current_job().workspace

    def block_sums(self, values: np.ndarray) -> np.ndarray:
        """Rows over all features, (p, ...), summed within each block."""
        return np.stack([values[block].sum(axis=0) for block in self.blocks])

    def block_squares(self, v: np.ndarray) -> np.ndarray:
        """(blocks, k): each block's part of the squared lengths of the columns of v (p, k)."""
        return np.stack([np.einsum("fk,fk->k", v[block], v[block]) for block in self.blocks])

    def matmul(self, v: np.ndarray) -> np.ndarray:
        return self.block_matmul(v).sum(axis=0)

    def products(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """G = Z'U, and each block's part of Z G."""
        g = self.rmatmul(u)
        return g, self.block_matmul(g)

    def normal(self, x: np.ndarray) -> np.ndarray:
        """``gram() @ x``, without the Gram matrix."""
        return self.rmatmul(self.matmul(x)) if self.is_tall else self.matmul(self.rmatmul(x))

    def can_hold(self, count: int) -> bool:
        """Whether `columns` would keep so many in memory."""
        return True

    def gram_fits(self) -> bool:
        return 32 * min(self.shape) ** 2 + 8 * self.shape[0] * self.shape[1] < self.workspace

    def random_start(self, width: int, rng: np.random.Generator) -> np.ndarray:
        """Gaussian vectors for `normal`."""
        return rng.standard_normal((self.shape[1 if self.is_tall else 0], width))

    def expect(self, passes: int) -> None:
        """Tell the progress display how many more products are likely."""
        current_job().passes_ahead = passes
