"""Regression on all principal components of a few predictors with very many samples, in memory that is not n x p."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from moss_ooc.blocks.spans import even_edges, slices
from moss_ooc.engine.operator import Operator
from moss_ooc.linalg.cross import CrossSVD, Directions, paired
from moss_ooc.linalg.svd import positive_eigen, thin_svd


@dataclass(frozen=True)
class FewPredictors:
    """All principal components U D V' of a tall X, and ``with_y`` = Y'U. U is as large as X, so it is never formed."""

    x: Operator
    v: np.ndarray
    d: np.ndarray
    with_y: np.ndarray

    @classmethod
    def of(cls, x: Operator, y: Operator, width: int) -> FewPredictors:
        """From the products of X and Y with ``width`` predictors at a time."""
        p, with_x, with_y = x.shape[1], [], []
        for part in slices(even_edges(p, width)):
            x.expect(2 * (p - part.start) // width + 3)
            values = x.matmul(np.eye(p)[:, part])
            with_x.append(x.rmatmul(values))
            with_y.append(y.rmatmul(values))
        squares, v = (own[..., ::-1] for own in positive_eigen(np.hstack(with_x), x.dtype))
        return cls(x, v, np.sqrt(squares), np.hstack(with_y) @ v / np.sqrt(squares))

    def first(self, rank: int) -> FewPredictors:
        return FewPredictors(self.x, self.v[:, :rank], self.d[:rank], self.with_y[:, :rank])

    def cross_svd(self, power: int, y: Operator, k: int) -> CrossSVD:
        """As `reduced_cross_svd`."""
        mixes = thin_svd(self.with_y * self.d**power)[2][:, :k]
        loadings, dual, targets = (self.v * self.d**own @ mixes for own in (0, -2, power - 1))
        on_x = Directions(loadings, self.x.matmul(dual), self.x.block_matmul(loadings))
        return paired(on_x, y, self.x.matmul(targets), k, True, 0.0)

    def middle(self, power: int, t: np.ndarray) -> np.ndarray:
        """Vectors (..., n) times ``U D^(power - 1) U'``. Two passes over X."""
        products = self.x.rmatmul(t.reshape(-1, t.shape[-1]).T)
        return self.x.matmul(self.v * self.d ** (power - 3) @ (self.v.T @ products)).T.reshape(t.shape)
