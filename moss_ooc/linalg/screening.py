"""One side of the sparse iteration: candidate features in memory, and a model of all the others.

Arrays here are (settings, k, length): every setting of a grid moves through the same products.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import numpy as np

from moss_ooc.engine.held import Held
from moss_ooc.engine.operator import Operator
from moss_ooc.linalg.bases import orthonormal, whitening
from moss_ooc.linalg.penalty import Penalty, widest

# A matrix with no more cells than this is held whole, and needs neither model nor checks.
WHOLE_CELLS = 2**21
# Candidates beyond the count, as shares of it: how many to fetch, and how many must be held for a check to pass.
_FETCHED, _CHECKED = 0.6, 0.1
_SETTINGS_CHECKED = 6
_FEATURES_AT_ONCE = 2**15
# The most new directions in a pass: one that only has to improve the model, and one that has to settle a grid.
_PROBED, _PROBED_TO_CONFIRM = 16, 64
# What a unit vector leaves off the probes, if it is less than this, is rounding and may lie along them.
_NO_DIRECTION = 1e-12


def flat(x: np.ndarray) -> np.ndarray:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


class Samples:
    """The side of a PCA that is the inner dimension itself."""

    def __init__(self, n: int) -> None:
        self.edges = np.array([0, n])

    def respond(self, t: np.ndarray, penalties: Sequence[Penalty]) -> tuple[np.ndarray, np.ndarray]:
        y = whitening(t @ t.mT) @ t
        for own, penalty in zip(y, penalties, strict=True):
            penalty.threshold(own, self.edges)
        return y, y

    def screen(self, t: np.ndarray, penalties: Sequence[Penalty]) -> bool:
        return False

    def confirm(self, t: np.ndarray, penalties: Sequence[Penalty], tol: float) -> bool:
        return True

    def squares(self, t: np.ndarray) -> np.ndarray:
        return np.einsum("gkn,gkn->gk", t, t)

    def loadings(self, t: np.ndarray, weights: np.ndarray, penalty: Penalty) -> np.ndarray:
        return weights.T


class Features:
    """The features of Z (n, p) as they respond to vectors t over the samples: ``threshold(orth(Z't))``.

    Only candidates can pass the threshold, but all features enter the orthonormalisation, through t'ZZ't.
    For the others, ZZ' is known on the directions that passes have probed. Off them it is taken as noise, or as
    more where their images prove it: else squared lengths could come out negative, as they do on tall data.
    The error of that is of second order in t's distance from those directions.
    """

    def __init__(self, z: Operator) -> None:
        self.z, self.edges = z, z.edges
        n, p = z.shape
        self.index = np.arange(p if self.is_small else 0)
        self.held = z.columns(self.index) if len(self.index) else None
        self._probes, self._images = np.zeros((n, 0)), np.zeros((len(z.blocks), n, 0))
        # The probes (r, n) times Z, pass by pass and in the precision that it was computed in, and its Gram matrix.
        self._g: list[np.ndarray] = []
        self._g_gram = np.zeros((0, 0))
        self._rest: tuple[np.ndarray, ...] | None = None
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def is_whole(self) -> bool:
        return len(self.index) == self.z.shape[1]

    @property
    def is_small(self) -> bool:
        return self.z.shape[0] * self.z.shape[1] <= WHOLE_CELLS

    @property
    def dtype(self) -> np.dtype:
        """Of the arithmetic in a step."""
        return self.z.dtype if self.held is None else self.held.dtype

    def remember(self, probes: np.ndarray, g: np.ndarray, images: np.ndarray) -> None:
        """Take in ``g, images = z.products(probes)``, for orthonormal probes orthogonal to the earlier ones."""
        across = self._probes.T @ images.sum(axis=0)
        self._g_gram = np.block([[self._g_gram, across], [across.T, g.T @ g]])
        self._probes, self._g = np.hstack([self._probes, probes]), [*self._g, g.T.astype(self.z.dtype, order="C")]
        self._images, self._rest = np.concatenate([self._images, images], axis=2), None

    def respond(self, t: np.ndarray, penalties: Sequence[Penalty]) -> tuple[np.ndarray, np.ndarray]:
        """The thresholded weights w of the candidates, and the scores Z w."""
        (white, weights), edges = self.orthonormalised(t), np.searchsorted(self.index, self.edges)
        for own, penalty in zip(weights, penalties, strict=True):
            penalty.threshold(own, edges)
        scores = self.combine(weights)
        if not self.is_whole:
            dense = np.stack([penalty.is_dense(self.edges) for penalty in penalties], axis=1)
            for block in np.flatnonzero(dense.any(axis=(1, 2))).tolist():
                scores = scores + dense[block, ..., None] * self._rest_times(white @ t, block)
        return weights, scores

    def candidates_times(self, t: np.ndarray) -> np.ndarray:
        if self.held is None:
            return np.zeros((*t.shape[:2], 0))
        return self.held.rmatmul(flat(t).T).T.reshape(*t.shape[:2], -1)

    def combine(self, weights: np.ndarray) -> np.ndarray:
        """The candidates times weights (..., m), as (..., n)."""
        shape = (*weights.shape[:-1], self.z.shape[0])
        return np.zeros(shape) if self.held is None else self.held.matmul(flat(weights).T).T.reshape(shape)

    def orthonormalised(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What orthonormalises Z't, and the candidates' part of the outcome."""
        g = self.candidates_times(t)
        white = self.whitening(t, g)
        return white, white @ g

    def whitening(self, t: np.ndarray, g: np.ndarray) -> np.ndarray:
        """What orthonormalises Z't, given the candidates' part g of it."""
        return whitening(g @ g.mT + self._rest_gram(t).sum(axis=0))

    def squares(self, t: np.ndarray) -> np.ndarray:
        """(settings, k): the squared lengths of Z't."""
        return np.square(self.candidates_times(t)).sum(axis=2) + np.einsum("bgkk->gk", self._rest_gram(t))

    def products(self, t: np.ndarray) -> np.ndarray:
        """Z't over all features, (k, p). For those that are not held, as far as the probes show it."""
        if self.is_whole:
            return self.candidates_times(t[None])[0]
        g = self._mixed(t @ self._probes).astype(float, copy=False)
        g[:, self.index] = self.candidates_times(t[None])[0]
        return g

    def dense_rest(self, t: np.ndarray, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
        """What the features that are not held add where a block is dense: scores, and squared weights, by block."""
        t, dense = self.whitening(t[None], self.candidates_times(t[None])) @ t, penalty.is_dense(self.edges)
        scores = np.concatenate([self._rest_times(t, block) for block in range(len(dense))])
        return scores * dense[..., None], np.einsum("bgkk->bk", self._rest_gram(t)) * dense

    def hold(self, index: np.ndarray) -> None:
        """Make these the candidates. Those that are held already stay, if there is room beside them for the others."""
        if np.array_equal(index, self.index):
            return
        stay, are_old = np.isin(self.index, index), np.isin(index, self.index)
        old, self.index, self.held, self._rest = self.held, index, None, None
        if isinstance(old, Held) and 0 < len(index) <= len(old.room) and self.z.can_hold(len(index)):
            new = cast(Held, self.z.columns(index[~are_old]))
            self.held = old.rearranged(stay, are_old, new, np.searchsorted(index, self.edges))
        elif len(index):
            del old
            self.held = self.z.columns(index)

    def narrow(self, t: np.ndarray, penalty: Penalty) -> None:
        """Let go of the candidates that this penalty has no use for at any of the t."""
        if not self.is_small and self._probes.size:
            wanted = np.any([penalty.contenders(self._estimate(own), self.edges, _FETCHED) for own in t], axis=0)
            self.hold(self.index[wanted[self.index]])

    def screen(self, t: np.ndarray, penalties: Sequence[Penalty]) -> bool:
        """Fetch more candidates if some feature that is not held comes near the threshold. Says whether it did."""
        if self.is_whole:
            return False
        if not self._probes.size:
            self.probe(t, 0)
        # In a long grid, the candidates of a few settings cover those between them.
        checked = np.unique(np.linspace(0, len(t) - 1, _SETTINGS_CHECKED).round().astype(int))
        needed, least, wanted = np.zeros((3, self.z.shape[1]), bool)
        for setting in np.union1d(checked, [widest(penalties, self.edges)]):
            y = self._estimate(t[setting])
            needed |= penalties[setting].contenders(y, self.edges, _CHECKED)
            least |= penalties[setting].contenders(y, self.edges, _FETCHED / 2)
            wanted |= penalties[setting].contenders(y, self.edges, _FETCHED)
        needed[self.index], wanted[self.index] = False, True
        if not needed.any():
            return False
        # A thinner margin in memory is better than a wide one that each step has to read.
        self.hold(np.flatnonzero(least if self.z.can_hold(least.sum()) > self.z.can_hold(wanted.sum()) else wanted))
        return True

    def confirm(self, t: np.ndarray, penalties: Sequence[Penalty], tol: float) -> bool:
        """Whether the model holds at t to within tol. If not, a pass extends it there."""
        if self.is_whole:
            return True
        first_order = any(penalty.is_dense(self.edges).any() for penalty in penalties)
        reach = max(0.1 * tol if first_order else 0.2 * np.sqrt(tol), 30 * np.finfo(self.z.dtype).eps)
        return not self.probe(t, reach, _PROBED_TO_CONFIRM)

    def loadings(self, t: np.ndarray, weights: np.ndarray, penalty: Penalty) -> np.ndarray:
        """(p, k): the candidates' weights (k, m) among all features."""
        dense = np.repeat(penalty.is_dense(self.edges), np.diff(self.edges), axis=0)
        full = np.zeros(dense.shape)
        if dense.any() and not self.is_whole:
            np.multiply(dense, self._estimate(t).T, out=full)
        full[self.index] = weights.T
        return full

    def block_scores(self, loadings: np.ndarray) -> np.ndarray:
        """Each block's part of Z V, from the candidates alone where they hold all that is not zero."""
        if not loadings.any():
            return np.zeros((len(self.z.blocks), self.z.shape[0], loadings.shape[1]))
        if self.held is not None and np.count_nonzero(loadings) == np.count_nonzero(loadings[self.index]):
            return self.held.block_matmul(loadings[self.index])
        if self._last is not None and self._last[0].shape == loadings.shape:
            # Loadings that were only rescaled need no second pass.
            known, parts = self._last
            scales = np.einsum("fk,fk->k", known, loadings) / np.maximum(np.einsum("fk,fk->k", known, known), 1e-300)
            if np.allclose(known * scales, loadings, rtol=1e-12, atol=0):
                return parts * scales
        self._last = loadings.copy(), self.z.block_matmul(loadings)
        return self._last[1].copy()

    def summarise(self, loadings: np.ndarray, tol: float) -> tuple[np.ndarray, np.ndarray]:
        """The `block_scores`, and (blocks, k): each block's sum of squares that a score adds to those before it."""
        parts = self.block_scores(loadings)
        scores = parts.sum(axis=0)
        used = scores.any(axis=0)
        t = np.zeros((1, *scores.T.shape))
        if used.any():
            t[0, used] = orthonormal(scores[:, used]).T
        self.probe(t, 0.2 * np.sqrt(tol))
        squares, edges = self.candidates_times(t)[0] ** 2, np.searchsorted(self.index, self.edges)
        held = np.stack([squares[:, start:stop].sum(axis=1) for start, stop in pairwise(edges)])
        return parts, held + np.einsum("bkk->bk", self._rest_gram(t)[:, 0])

    def _estimate(self, t: np.ndarray) -> np.ndarray:
        """``orth(Z't)`` over all features, (k, p), as far as the probes show it."""
        on = t @ self._probes
        return self._mixed(whitening(on @ self._g_gram @ on.T) @ on)

    def _mixed(self, on: np.ndarray) -> np.ndarray:
        """Z' times mixtures (k, r) of the probes, as (k, p)."""
        out = np.zeros((len(on), self.z.shape[1]), self.z.dtype)
        mixes = np.split(on.astype(out.dtype), np.cumsum([len(g) for g in self._g])[:-1], axis=1)
        for start in range(0, out.shape[1], _FEATURES_AT_ONCE):
            part = slice(start, start + _FEATURES_AT_ONCE)
            for mix, g in zip(mixes, self._g, strict=False):
                out[:, part] += mix @ g[:, part]
        return out

    def _probed(self, features: np.ndarray) -> np.ndarray:
        """These rows of Z' times the probes."""
        return np.vstack([g[:, features] for g in self._g or [np.zeros((0, self.z.shape[1]), self.z.dtype)]]).T

    def probe(self, t: np.ndarray, reach: float, width: int = _PROBED) -> bool:
        """Make a pass along any directions in which the t lie further than `reach` from the probes."""
        if self.is_whole:
            return False
        k = t.shape[1]
        unit = flat(whitening(t @ t.mT) @ t)
        probe_bytes = 8 * (self.z.shape[1] + 2 * len(self._images) * self.z.shape[0])
        # Each setting of a grid needs directions of its own, or they would push one another out for ever.
        room = int(np.clip(0.1 * self.z.workspace / probe_bytes, 3 * k, 18 * k + 6 * len(unit)))
        off = unit - (unit @ self._probes) @ self._probes.T
        if np.linalg.norm(off, axis=1).max() <= max(reach, _NO_DIRECTION):
            return False
        if self._probes.shape[1] + k > room:
            turn = np.linalg.svd(unit @ self._probes)[2][: room - 2 * k].T
            self._probes, self._images = self._probes @ turn, self._images @ turn
            self._g, self._g_gram = [self._mixed(turn.T)], turn.T @ self._g_gram @ turn
            off = unit - (unit @ self._probes) @ self._probes.T
        values, mixes = np.linalg.eigh(off @ off.T)
        wanted = (values > max(0.1 * reach**2, 1e-12 * values[-1])).sum()
        count = min(wanted, room - self._probes.shape[1], max(k, width))
        probes = orthonormal(off.T @ mixes[:, -count:])
        probes = orthonormal(probes - self._probes @ (self._probes.T @ probes))
        self.remember(probes, *self.z.products(probes))
        return True

    def _rest_model(self) -> tuple[np.ndarray, ...]:
        """Of each block's other features: ZZ' times the probes, noise off them, ZZ' on them, and `_beyond_noise`."""
        if self._rest is None:
            images = (
                self._images if self.held is None else self._images - self.held.block_matmul(self._probed(self.index))
            )
            off_probes = self.z.sums_of_squares() - sum(np.einsum("rf,rf->f", g, g) for g in self._g)
            off_probes[self.index] = 0
            noise = np.maximum(self.z.block_sums(off_probes), 0) / max(self.z.shape[0] - self._probes.shape[1], 1)
            on_probes, rounding = self._probes.T @ images, 30 * np.finfo(self.z.dtype).eps * np.trace(self._g_gram)
            self._rest = images, noise, on_probes, _beyond_noise(images, on_probes, noise, rounding)
        return self._rest

    def _rest_times(self, t: np.ndarray, block: int) -> np.ndarray:
        images, noise, on_probes, excess = (part[block] for part in self._rest_model())
        on = t @ self._probes
        across = t @ images - on @ on_probes
        implied = across @ excess
        return (on + implied) @ images.T + (across - implied @ on_probes.T - noise * on) @ self._probes.T + noise * t

    def _rest_gram(self, t: np.ndarray) -> np.ndarray:
        """(blocks, settings, k, k): ``t @ _rest_times(t).T``, from small products alone."""
        if self.is_whole:
            return np.zeros((len(self.z.blocks), len(t), t.shape[1], t.shape[1]))
        images, noise, on_probes, excess = self._rest_model()
        used = np.flatnonzero(flat(t).any(axis=0)) if 8 * np.count_nonzero(t[0, 0]) < t.shape[2] else slice(None)
        on = (flat(t)[:, used] @ self._probes[used]).reshape(*t.shape[:2], -1)
        inside = on @ on_probes[:, None]
        across = (flat(t)[:, used] @ images[:, used]).reshape(inside.shape) - inside
        off = across @ excess[:, None] @ across.mT + noise[:, None, None, None] * (t @ t.mT - on @ on.mT)
        return (inside + across) @ on.mT + on @ across.mT + off


def _beyond_noise(images: np.ndarray, on_probes: np.ndarray, noise: np.ndarray, rounding: float) -> np.ndarray:
    """Each block's S, for which B S B' is what the Nystrom term B A^-1 B' has above the noise.

    A is ZZ' on the probes, and B the part of their images that lies off them.
    """
    values, vectors = np.linalg.eigh(on_probes)
    root = vectors / np.sqrt(np.maximum(values, rounding or 1))[:, None]
    values, vectors = np.linalg.eigh(root.mT @ (images.mT @ images - on_probes.mT @ on_probes) @ root)
    shares = np.maximum(values - noise[:, None], 0) / np.maximum(values, np.finfo(float).tiny)
    return (root @ vectors * shares[:, None]) @ (root @ vectors).mT
