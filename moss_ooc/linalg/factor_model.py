"""Variational Bayes for the factor model of Argelaguet et al. (2018): the sample side, the priors, and the iteration.

Block b is F W_b' plus Gaussian noise with a precision for each feature. F is standard normal, and a weight is 0 or,
with probability theta[b, k], Gaussian with precision alpha[b, k]. The posterior factorises over all entries.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln, digamma, expit, gammaln

from moss_ooc.linalg.momentum import Momentum
from moss_ooc.linalg.spike_slab import NOISE_PRIOR, Totals, pair_index

# Large data get few iterations; small data get as many as this much work allows, counted in cells read.
_ITERATIONS, _WORK, _CELLS_PER_WEIGHT = (150, 3000), 3e10, 50
_WINDOW = 3
# Shape and rate of the vague Gamma prior on each slab precision, and the precision at which a slab is as good as 0.
_SLAB_PRIOR, _LARGEST_ALPHA = 1e-14, 1e8
_LARGEST_SHEAR, _LARGEST_JUMP = 0.2, 100
# A factor that the priors have switched off keeps this size, and so a direction, in place of underflowing.
_SMALLEST_FACTOR = 1e-6
_SAMPLES_AT_ONCE = 2048


@dataclass(frozen=True)
class Guess:
    """All that the features' updates depend on.

    Attributes
    ----------
    mean, variance
        (n, k) of the factors.
    alpha, logit
        (blocks, k): the slab's expected precision, and the logit of the share of features that are included.
    """

    mean: np.ndarray
    variance: np.ndarray
    alpha: np.ndarray
    logit: np.ndarray

    def flat(self) -> np.ndarray:
        return np.vstack([self.mean, np.log(self.variance), np.log(self.alpha), self.logit])

    def like(self, flat: np.ndarray) -> Guess:
        mean, variance, alpha, logit = np.split(flat, np.cumsum([len(self.mean), len(self.mean), len(self.alpha)]))
        return Guess(mean, np.exp(variance), np.exp(alpha.clip(max=np.log(_LARGEST_ALPHA))), logit.clip(-30, 30))


@dataclass(frozen=True)
class Response:
    """What one pass makes of a guess.

    Attributes
    ----------
    state
        (features, k + 1) for each block: each feature's weights, then its noise precision.
    images
        (n, k): the observed cells times the weights and precisions.
    unseen
        (n, k (k + 1) / 2): the part of ``totals.moments`` that belongs to each sample's missing cells, if any.
    """

    state: list[np.ndarray]
    totals: Totals
    images: np.ndarray
    unseen: np.ndarray | None


@dataclass(frozen=True)
class Solution:
    """The best guess, the bound at each improvement, and its last gain per entry."""

    guess: Guess
    elbo: list[float]
    gain: float


# Takes a guess, the features' state, and a (k, k) matrix that carries their weights over to the guess.
Pass = Callable[[Guess, np.ndarray, np.ndarray], Response]


def weight_priors(guess: Guess, sizes: np.ndarray) -> np.ndarray:
    """(blocks, 2, k): the slab's expected precision, and the expected log odds of inclusion."""
    ins, outs = _beta(guess, sizes)
    return np.stack([guess.alpha, digamma(ins) - digamma(outs)], axis=1)


class FactorModel:
    """``present`` (blocks, n) says who has each block; ``counts`` has each block's observed cells by feature."""

    def __init__(self, respond: Pass, present: np.ndarray, counts: list[np.ndarray]) -> None:
        self._respond, self._present = respond, present.astype(float)
        self._sizes = np.array([np.count_nonzero(own) for own in counts])
        halves = np.concatenate([own[own > 0] for own in counts]) / 2
        self._constant = float(
            np.sum(gammaln(NOISE_PRIOR + halves) + _gamma_constant(NOISE_PRIOR) - halves * np.log(2 * np.pi))
        )

    def solve(self, directions: np.ndarray, state: np.ndarray, tol: float) -> Solution:
        """Climb from factors along ``directions`` (n, k), until a pass gains at most ``tol`` for each entry of F and W.

        Bold steps are tried first. One that lowers the bound is replaced by plain coordinate ascent, which cannot.
        ``state`` (p, k + 1) is updated in place, and ends as the one that goes with the best guess.
        """
        (n, k), p = directions.shape, int(self._sizes.sum())
        ones = np.ones((len(self._sizes), k))
        trial = Guess(directions * np.sqrt(n), np.full((n, k), 1e-3), ones, 0 * ones)
        best, safe, carry, momentum = trial, None, np.eye(k), Momentum()
        elbo, gain = [], np.inf
        for _ in range(int(np.clip(_WORK / (p * (n + _CELLS_PER_WEIGHT * k)), *_ITERATIONS))):
            response = self._respond(trial, state, carry)
            bound = self._elbo(trial, response.totals)
            if safe is not None and not bound >= elbo[-1]:
                trial, safe, carry, momentum = safe, None, np.eye(k), Momentum()
                del response
                continue
            best = trial
            np.concatenate(response.state, out=state)
            elbo.append(bound)
            if len(elbo) > _WINDOW:
                gain = abs(bound - elbo[-1 - _WINDOW]) / (_WINDOW * (n + p) * k)
                if gain <= tol:
                    break
            safe, bold = self._steps(best, response)
            del response
            trial = _floored(bold.like(momentum.ahead(bold.flat())))
            carry = _carry(best, trial)
        return Solution(best, elbo, gain)

    def _elbo(self, guess: Guess, totals: Totals) -> float:
        factors = np.sum(1 + np.log(guess.variance) - guess.variance - guess.mean**2) / 2
        shape = _SLAB_PRIOR + self._sizes[:, None] / 2
        slabs = _gamma_constant(_SLAB_PRIOR) + gammaln(shape) + shape * (1 - np.log(shape))
        slabs = slabs + _SLAB_PRIOR * (np.log(guess.alpha) - guess.alpha)
        ins, outs = _beta(guess, self._sizes)
        shares = betaln(ins, outs) - (ins - 1) * (digamma(ins) - digamma(outs))
        return float(self._constant + totals.elbo + factors + slabs.sum() + shares.sum())

    def _steps(self, guess: Guess, response: Response) -> tuple[Guess, Guess]:
        """The step of coordinate ascent, and a bolder one that has the same fixed points."""
        totals = response.totals
        mean, variance, gradient = self._factors(guess, response)
        included, excluded = totals.included, np.maximum(self._sizes[:, None] - totals.included, 0)
        logit = np.log((included + 1e-9) / (excluded + 1e-9))
        alpha = (2 * _SLAB_PRIOR + included) / (2 * _SLAB_PRIOR + totals.slab_squares + totals.slab_variance)
        safe = _floored(Guess(mean, variance, alpha, logit))

        # MacKay's form of the same equation switches a factor off in a few steps, where the plain one takes hundreds.
        determined = np.maximum(included - guess.alpha * totals.slab_variance, 0)
        alpha = (2 * _SLAB_PRIOR + determined) / (2 * _SLAB_PRIOR + totals.slab_squares)
        alpha = alpha.clip(guess.alpha / _LARGEST_JUMP, guess.alpha * _LARGEST_JUMP).clip(max=_LARGEST_ALPHA)
        mean = mean + guess.mean @ _shear(guess, totals, gradient)
        # The likelihood does not see how scale is split between F and W, so the priors' best split is exact.
        stretch = 1 / np.mean(mean**2 + variance, axis=0)
        return safe, Guess(mean * np.sqrt(stretch), variance * stretch, alpha * stretch, logit)

    def _factors(self, guess: Guess, response: Response) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The best means and variances given the weights, and the bound's gradient at the old means: each (n, k)."""
        n, k = guess.mean.shape
        mean, variance, gradient = np.empty((3, n, k))
        complete = response.unseen is None and self._present.all()
        step = n if complete else _SAMPLES_AT_ONCE
        for rows in (slice(start, start + step) for start in range(0, n, step)):
            present = self._present[:, slice(1) if complete else rows]
            precision = np.eye(k) + np.tensordot(present.T, response.totals.moments, axes=1)
            if response.unseen is not None:
                precision -= response.unseen[rows][:, pair_index(k)]
            images = response.images[rows].reshape(len(precision), -1, k)
            mean[rows] = np.linalg.solve(precision, images.transpose(0, 2, 1)).transpose(0, 2, 1).reshape(-1, k)
            variance[rows] = 1 / precision.diagonal(axis1=1, axis2=2)
            gradient[rows] = (images - guess.mean[rows].reshape(images.shape) @ precision).reshape(-1, k)
        return mean, variance, gradient


def _gamma_constant(prior: float) -> float:
    """The log normalising constant of a Gamma density whose shape and rate are both ``prior``."""
    return prior * np.log(prior) - gammaln(prior)


def _beta(guess: Guess, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parameters of theta's posterior, under a uniform prior."""
    return 1 + sizes[:, None] * expit(guess.logit), 1 + sizes[:, None] * expit(-guess.logit)


def _shear(guess: Guess, totals: Totals, gradient: np.ndarray) -> np.ndarray:
    """(k, k): how much of factor j to add to factor l, beyond what coordinate ascent adds.

    The weights can undo such a move, so only the priors resist it. Coordinate ascent holds the weights still, meets
    the whole likelihood, and so turns dense factors about n times too slowly. This is a damped Newton step.
    """
    squares = np.square(guess.mean).sum(axis=0) + 1e-300
    moments = totals.moments.sum(axis=0).diagonal()
    rigid = np.outer(squares, moments + 1)
    soft = np.maximum(totals.stiffness, 0) + np.outer(squares, totals.doubt + 1)
    soft += np.outer(guess.variance.sum(axis=0), moments)
    shear = (guess.mean.T @ gradient - totals.slack) * np.maximum(0.5 / soft - 1 / rigid, 0)
    np.fill_diagonal(shear, 0)
    turn = np.linalg.norm(shear * np.sqrt(squares[:, None] / squares), axis=0).max()
    return shear * _LARGEST_SHEAR / max(turn, _LARGEST_SHEAR)


def _carry(old: Guess, new: Guess) -> np.ndarray:
    """The T with which the weights W T and the new factors give about the same fitted values as before."""
    moments = new.mean.T @ new.mean + np.diag(new.variance.sum(axis=0))
    return np.eye(len(moments)) + np.linalg.solve(moments, new.mean.T @ (old.mean - new.mean)).T


def _floored(guess: Guess) -> Guess:
    sizes = np.sqrt(np.square(guess.mean).mean(axis=0)) + 1e-300
    return replace(guess, mean=guess.mean * np.maximum(_SMALLEST_FACTOR / sizes, 1))
