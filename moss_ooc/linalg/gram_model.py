"""The sparse iteration of tall data, on vectors over the features alone.

With dense sample loadings, a step needs the data only through C = Z'Z. So it can be taken on a model of C, and passes
are made only along the directions in which the steps leave what the model knows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from moss_ooc.engine.operator import Operator
from moss_ooc.linalg.bases import orthonormal, whitening
from moss_ooc.linalg.krylov import BLOCKS_KEPT, block_width
from moss_ooc.linalg.penalty import Penalty
from moss_ooc.linalg.screening import WHOLE_CELLS, Features, Samples
from moss_ooc.linalg.sparse import Problem
from moss_ooc.linalg.svd import positive_eigen

_MOST_PASSES = 18
# Errors that the model may have: on the way, where they must not change the basin; and at the end, as a share of tol.
_ON_THE_WAY, _AT_THE_END = 0.01, 0.01
_ROUNDING = 1e-13


class ModelFails(Exception):
    """Passes do not improve the model, as where a component is noise and each step goes a new way."""


class GramModel:
    """Stands in for a tall operator during its SVD, and keeps what the products show of C.

    That is all of C once it has been built. Until then C is known on the probes, and taken as diagonal off them.
    """

    def __init__(self, z: Operator) -> None:
        self._z = z
        self._gram: np.ndarray | None = None
        self._probes, self._images = np.zeros((2, 0, z.shape[1]))
        self._noise: np.ndarray | None = None
        # The largest error that a pass has found, along a unit vector off the probes.
        self._misfit: float | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._z, name)

    @staticmethod
    def fits(z: Operator, k: int) -> bool:
        return 24 * z.shape[1] * block_width(k) * (BLOCKS_KEPT + _MOST_PASSES) < 0.4 * z.workspace

    @property
    def is_exact(self) -> bool:
        return self._gram is not None

    def gram(self) -> np.ndarray:
        if self._gram is None:
            self._gram = self._z.gram()
        return self._gram

    def normal(self, x: np.ndarray) -> np.ndarray:
        if self._gram is not None:
            return self._gram @ x
        image = self._z.normal(x)
        # After a restart, the blocks of a Krylov iteration overlap the earlier ones.
        if len(self._probes) < BLOCKS_KEPT * x.shape[1] and np.abs(self._probes @ x).max(initial=0) < 1e-10:
            self._remember(x.T, image.T)
        return image

    def times(self, v: np.ndarray) -> np.ndarray:
        """Rows (..., p) times the model of C."""
        rows = v.reshape(-1, v.shape[-1])
        if self._gram is not None:
            used = np.flatnonzero(rows.any(axis=0))
            return (rows[:, used] @ self._gram[used] if 3 * len(used) < v.shape[-1] else rows @ self._gram).reshape(
                v.shape
            )
        on = rows @ self._probes.T
        off = rows - on @ self._probes
        return (on @ self._images + (off @ self._images.T) @ self._probes + self._off(off * self._diagonal())).reshape(
            v.shape
        )

    def error(self, rows: np.ndarray) -> float:
        """About how far `times` is from the truth, at the worst of these rows."""
        return _longest(self._off(rows)) * (_longest(self._images) if self._misfit is None else self._misfit)

    def probe(self, rows: np.ndarray, width: int) -> None:
        """One pass, along the directions in which the rows lie furthest off the probes."""
        _, lengths, directions = np.linalg.svd(self._off(rows), full_matrices=False)
        directions = directions[:width][lengths[:width] > _ROUNDING * _longest(rows)]
        if not len(directions):
            raise ModelFails
        probes = orthonormal(self._off(directions).T).T
        self._z.expect(3)
        images = self._z.normal(probes.T).T
        self._misfit = max(self._misfit or 0, _longest(images - self.times(probes)))
        self._remember(probes, images)

    def _remember(self, probes: np.ndarray, images: np.ndarray) -> None:
        self._probes, self._images = np.vstack([self._probes, probes]), np.vstack([self._images, images])

    def _off(self, rows: np.ndarray) -> np.ndarray:
        return rows - (rows @ self._probes.T) @ self._probes

    def _diagonal(self) -> np.ndarray:
        """What the scores of the SVD's probes leave of each feature, spread over the directions off those probes."""
        if self._noise is None:
            count, p = self._probes.shape
            values, vectors = positive_eigen(self._probes @ self._images.T, self._z.dtype)
            explained = (1 / values) @ np.square(vectors.T @ self._images)
            self._noise = np.maximum(self._z.sums_of_squares() - explained, 0) * p / max(p - count, 1)
        return self._noise


def _longest(rows: np.ndarray) -> float:
    return float(np.linalg.norm(rows, axis=1).max())


def gram_problem(z: Operator, model: GramModel, start: np.ndarray, tol: float) -> Problem:
    """The sparse PCA of Z, from ``start`` = Z'U. Solving it raises `ModelFails` where passes do not help."""
    return Problem(_Scores(model, tol), _Loadings(z, model), start, is_modelled=True)


class _Scores(Samples):
    """The sample side, which answers loadings V with Z'U, for U = orth(Z V). Its weights are V: U is never formed."""

    def __init__(self, model: GramModel, tol: float) -> None:
        super().__init__(model.shape[1])
        self._model, self._aim = model, max(_AT_THE_END * tol, float(np.finfo(model.dtype).eps), 100 * _ROUNDING)
        self._way: list[np.ndarray] = []
        self._last, self._steps = np.zeros(0), 0
        self._excesses: list[float] = []

    def respond(self, t: np.ndarray, penalties: Sequence[Penalty]) -> tuple[np.ndarray, np.ndarray]:
        images = self._model.times(t)
        gram = t @ images.mT
        if not self._model.is_exact and gram.diagonal(axis1=1, axis2=2).min() < 0:
            raise ModelFails
        white = whitening(gram)
        images = white @ images
        if not self._model.is_exact:
            # On this scale, an error in a row's product is one relative to the answer.
            self._last = (white @ t)[0] / np.maximum(np.linalg.norm(images[0], axis=1, keepdims=True), 1e-300)
            self._steps += 1
            if self._steps.bit_count() == 1:
                self._way.append(self._last)
        return t, images

    def screen(self, t: np.ndarray, penalties: Sequence[Penalty]) -> bool:
        """Make a pass unless the model held all the way to t. Says whether it did."""
        if self._model.is_exact:
            return False
        rows = np.vstack([*(step / _ON_THE_WAY for step in self._way), self._last / self._aim])
        self._way, self._steps = [], 0
        self._excesses.append(excess := self._model.error(rows))
        if excess <= 1:
            return False
        if len(self._excesses) > _MOST_PASSES or (len(self._excesses) > 4 and excess > self._excesses[-4] / 4):
            raise ModelFails
        self._model.probe(rows, block_width(t.shape[1]))
        return True

    def squares(self, t: np.ndarray) -> np.ndarray:
        return np.einsum("gkp,gkp->gk", t, self._model.times(t))


class _Loadings(Features):
    """The feature side, which is given Z'U and so has only to threshold it."""

    def __init__(self, z: Operator, model: GramModel) -> None:
        self.z, self.edges, self.index, self.held, self._model = z, z.edges, np.arange(z.shape[1]), None, model

    @property
    def is_small(self) -> bool:
        return self._model.is_exact and self.z.shape[1] ** 2 <= WHOLE_CELLS

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float64)

    def candidates_times(self, t: np.ndarray) -> np.ndarray:
        return t

    def combine(self, weights: np.ndarray) -> np.ndarray:
        return weights

    def narrow(self, t: np.ndarray, penalty: Penalty) -> None:
        """There are no candidates to let go of."""

    def summarise(self, loadings: np.ndarray, tol: float) -> tuple[np.ndarray, np.ndarray]:
        images = self._model.times(loadings.T)
        return self.z.block_matmul(loadings), self.z.block_squares((whitening(images @ loadings) @ images).T)
