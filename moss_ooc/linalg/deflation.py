"""An operator with some directions over the samples taken out."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from moss_ooc.engine.operator import Operator


class Deflated(Operator):
    """``(I - J J') Z`` for orthonormal J, given ``loadings`` Z'J. Its deflations share one Gram matrix of Z."""

    def __init__(self, z: Operator, j: np.ndarray | None = None, loadings: np.ndarray | None = None) -> None:
        self.z: Operator = z.z if isinstance(z, Deflated) else z
        self.shape, self.dtype, self.edges = z.shape, z.dtype, z.edges
        self._j = np.zeros((z.shape[0], 0)) if j is None else j
        self._loadings = np.zeros((z.shape[1], 0)) if loadings is None else loadings
        self._gram: Any = z._gram if isinstance(z, Deflated) else cache(z.gram)

    @property
    def is_tall(self) -> bool:
        return self.z.is_tall

    @property
    def knows_gram(self) -> bool:
        return self._gram.cache_info().currsize > 0

    def rmatmul(self, u: np.ndarray) -> np.ndarray:
        return self.z.rmatmul(self._without_j(u))

    def block_matmul(self, v: np.ndarray) -> np.ndarray:
        return self._without_j(self.z.block_matmul(v))

    def products(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        g, images = self.z.products(self._without_j(u))
        return g, self._without_j(images)

    def normal(self, x: np.ndarray) -> np.ndarray:
        if self.is_tall:
            return self.z.normal(x) - self._loadings @ (self._loadings.T @ x)
        return self._without_j(self.z.normal(self._without_j(x)))

    def gram(self) -> np.ndarray:
        if self.is_tall:
            return self._gram() - self._loadings @ self._loadings.T
        return self._without_j(self._without_j(self._gram()).T)

    def gram_fits(self) -> bool:
        return self.knows_gram or self.z.gram_fits()

    def random_start(self, width: int, rng: np.random.Generator) -> np.ndarray:
        return self.z.random_start(width, rng)

    def columns(self, index: np.ndarray) -> Operator:
        return Deflated(self.z.columns(index), self._j, self._loadings[index])

    def sums_of_squares(self) -> np.ndarray:
        return self.z.sums_of_squares() - np.square(self._loadings).sum(axis=1)

    def _without_j(self, x: np.ndarray) -> np.ndarray:
        return x - self._j @ (self._j.T @ x) if self._j.size else x
