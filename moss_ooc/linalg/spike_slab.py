"""The feature side of the factor model: variational updates of some features' weights and noise, given the factors."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numba
import numpy as np

# Shape and rate of the vague Gamma prior on each noise precision.
NOISE_PRIOR = 1e-3


@cache
def pair_index(k: int) -> np.ndarray:
    """(k, k) positions in a symmetric matrix that is packed as its upper triangle, row by row."""
    index = np.zeros((k, k), np.int64)
    index[np.triu_indices(k)] = np.arange(k * (k + 1) // 2)
    return np.maximum(index, index.T)


def second_moments(mean: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    """E[x x'] of each row (m, k) with independent entries, packed: (m, k (k + 1) / 2)."""
    m, k = mean.shape
    packed = np.empty((m, k * (k + 1) // 2))
    for j, start in enumerate(pair_index(k).diagonal()):
        np.multiply(mean[:, j:], mean[:, j, None], out=packed[:, start : start + k - j])
    packed[:, pair_index(k).diagonal()] += variance
    return packed


@dataclass(frozen=True)
class Posterior:
    """Of f features: ``mean``, ``variance`` and ``inclusion`` of the weights (f, k), and noise ``precision`` (f,).

    ``sums`` is what `Totals` unpacks. It adds up over features.
    """

    mean: np.ndarray
    variance: np.ndarray
    inclusion: np.ndarray
    precision: np.ndarray
    sums: np.ndarray


class Totals:
    """Sums over the features of each block, from `Posterior.sums` stacked as (blocks, 3 k + 5, k).

    Attributes
    ----------
    moments
        (blocks, k, k): E[w w'] times the noise precision.
    slack, stiffness
        (k, k): the gradient that one sweep has left in weight j, times weight l; the prior's resistance to a shift
        of weight j, times the square of weight l.
    included, slab_squares, slab_variance
        (blocks, k): the inclusion probabilities, and under them the slab's squared means and its variances.
    doubt
        (k,): the weights' variances times the noise precision.
    elbo
        The terms of the bound that depend on the features.
    """

    def __init__(self, sums: np.ndarray) -> None:
        k = sums.shape[2]
        self.moments = sums[:, :k]
        self.slack, self.stiffness = sums[:, k : 2 * k].sum(axis=0), sums[:, 2 * k : 3 * k].sum(axis=0)
        self.included, self.slab_squares, self.slab_variance = (sums[:, 3 * k + row] for row in range(3))
        self.doubt, self.elbo = sums[:, -2].sum(axis=0), float(sums[:, -1].sum())


def update(
    products: np.ndarray,
    moments: np.ndarray,
    observed: np.ndarray,
    start: np.ndarray,
    precision: np.ndarray,
    prior: np.ndarray,
) -> Posterior:
    """One sweep of coordinate ascent over the factors' weights, then the noise.

    Parameters
    ----------
    products, moments
        Over each feature's observed samples, the sums of y E[z] (f, k) and of the packed E[z z']. One row of
        ``moments`` serves all features.
    observed
        (f, 2): the count and the sum of squares of the observed cells. A count of 0 leaves the feature out.
    start, precision
        (f, k) and (f,): the weights and noise precisions so far.
    prior
        (2, k): the slab's expected precision, and the expected log odds of inclusion.
    """
    k = start.shape[1]
    mean, precision = start.T.copy(), precision.copy()
    work, sums = np.zeros((4, *mean.shape)), np.zeros((3 * k + 5, k))
    count, squares = observed.T.copy()
    # Operands that reach a worker can be read-only, which the kernel's signature does not allow.
    moments, prior = (np.require(array, requirements=["C", "W"]) for array in (moments, prior))
    _sweep(products.T.copy(), moments, pair_index(k), count, squares, prior, mean, precision, work, sums[3 * k :])
    variance, inclusion, slack, stiffness = work
    sums[-2] = np.dot(variance, precision)
    sums[:k] = np.dot(mean * precision, mean.T) + np.diag(sums[-2])
    sums[k : 2 * k], sums[2 * k : 3 * k] = np.dot(slack, mean.T), np.dot(stiffness, np.square(mean).T)
    return Posterior(mean.T, variance.T, inclusion.T, precision, sums)


@numba.njit(inline="always")
def _unexplained(
    products: np.ndarray, moments: np.ndarray, pairs: np.ndarray, mean: np.ndarray, out: np.ndarray
) -> None:
    """One factor's products with what all the weights leave of each feature."""
    for f in range(len(out)):
        out[f] = products[f]
    for other in range(len(pairs)):
        pair = pairs[other]
        if len(moments) == 1:
            shared = moments[0, pair]
            for f in range(len(out)):
                out[f] -= shared * mean[other, f]
        else:
            for f in range(len(out)):
                out[f] -= moments[f, pair] * mean[other, f]


@numba.njit(
    "void(f8[:, ::1], f8[:, ::1], i8[:, ::1], f8[::1], f8[::1], f8[:, ::1], f8[:, ::1], f8[::1], f8[:, :, ::1],"
    " f8[:, ::1])",
    nogil=True,
    cache=True,
    error_model="numpy",
)
def _sweep(
    products: np.ndarray,
    moments: np.ndarray,
    pairs: np.ndarray,
    count: np.ndarray,
    squares: np.ndarray,
    prior: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
    work: np.ndarray,
    sums: np.ndarray,
) -> None:
    k, size = mean.shape
    variance, inclusion, slack, stiffness = work[0], work[1], work[2], work[3]
    row, rest, elbo = int(len(moments) > 1), np.empty(size), 0.0
    # Features are the inner loop, since their updates do not wait for each other.
    for j in range(k):
        _unexplained(products[j], moments, pairs[j], mean, rest)
        alpha, log_odds = prior[0, j], prior[1, j]
        for f in range(size):
            if count[f] == 0:
                continue
            own = moments[f * row, pairs[j, j]]
            alone = rest[f] + own * mean[j, f]
            pull, certainty = precision[f] * alone, precision[f] * own
            slab_variance = 1 / (certainty + alpha)
            slab = pull * slab_variance
            exponent = log_odds + pull * slab / 2
            slab_odds, spike_odds = math.sqrt(alpha * slab_variance), math.exp(-min(exponent, 100.0))
            chance = slab_odds / (slab_odds + spike_odds)
            weight = chance * slab
            spread = chance * (slab_variance + (1 - chance) * slab**2)
            mean[j, f], variance[j, f], inclusion[j, f] = weight, spread, chance
            slack[j, f] = own * weight - alone
            stiffness[j, f] = certainty * (1 - certainty * spread)
            sums[0, j] += chance
            sums[1, j] += weight * slab
            sums[2, j] += chance * slab_variance
            # At its optimum, a weight's divergence from the prior is its expected fit less its log evidence.
            elbo += exponent + math.log(slab_odds + spike_odds) - pull * weight + certainty * (weight**2 + spread) / 2
    errors = squares.copy()
    for j in range(k):
        _unexplained(products[j], moments, pairs[j], mean, rest)
        for f in range(size):
            errors[f] += moments[f * row, pairs[j, j]] * variance[j, f] - mean[j, f] * (products[j, f] + rest[f])
            slack[j, f] += rest[f]
    for f in range(size):
        if count[f] > 0:
            shape, rate = NOISE_PRIOR + count[f] / 2, NOISE_PRIOR + max(errors[f], 0.0) / 2
            precision[f] = shape / rate
            elbo -= shape * math.log(rate)
        for j in range(k):
            slack[j, f] *= precision[f]
    sums[4, 0] = elbo
