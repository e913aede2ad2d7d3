"""Sparse multiple CCA (Witten and Tibshirani 2009): maximise the summed covariances of the blocks' scores.

A block's update needs only the other blocks' scores, so the state is on the sample side: (blocks, n, columns).
Candidate bounds and permutations are columns, and the weights of only one block exist at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from moss_ooc.engine.operator import Operator
from moss_ooc.linalg.bases import orthonormal
from moss_ooc.linalg.l1_bound import shrink_to_bounds
from moss_ooc.linalg.momentum import Momentum
from moss_ooc.linalg.svd import leading_vectors

_TUNING_SWEEPS, _TUNING_GAIN = 3, 1e-3
# Large data get few sweeps; small data get as many as reading this many cells allows.
_SWEEPS, _SWEPT_CELLS = (40, 2000), 2e10
# Sweeps over so few cells cost nothing, so they go on to the square of the tolerance.
_CHEAP_CELLS = 2**20
# Below this change the basin is settled, and extrapolation leads to the optimum that plain sweeps would reach.
_SETTLED = 1e-2

# One block's `best_scores`, from the other blocks' summed scores (n, c) and its bounds (c,).
Update = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Component:
    """``weights`` (p_b,) for each block, their ``scores`` (blocks, n) on the undeflated blocks, and the last change."""

    weights: list[np.ndarray]
    scores: np.ndarray
    change: float


def principal_scores(block: Operator, k: int, tol: float, rng: np.random.Generator) -> np.ndarray:
    """(n, k or fewer): the block times its leading right singular vectors."""
    eigen = leading_vectors(block, min(k, *block.shape), tol=tol, rng=rng)
    return block.matmul(eigen.vectors) if block.is_tall else eigen.vectors * np.sqrt(np.maximum(eigen.values, 0))


def default_bounds(sizes: np.ndarray) -> np.ndarray:
    """(blocks, 10) candidates, from a tenth to eight tenths of the largest L1 norm that a unit vector can have."""
    return np.maximum(np.outer(np.sqrt(sizes), np.linspace(0.1, 0.8, 10)), 1.1)


def summed_products(scores: np.ndarray) -> np.ndarray:
    """The objective: inner products of scores (blocks, n, ...), summed over the pairs of blocks."""
    return (np.square(scores.sum(axis=0)).sum(axis=0) - np.square(scores).sum(axis=(0, 1))) / 2


def summed_correlations(scores: np.ndarray) -> np.ndarray:
    """The same for centred scores at unit length. A score of zeros correlates with nothing."""
    return summed_products(scores / np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-300))


def best_scores(block: Operator, target: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """(n, c): the block times the bounded weights that agree best with each column of ``target``. Two products."""
    return block.matmul(_best_weights(block, target, bounds))


def permuted_correlations(
    updates: Sequence[Update], principal: Sequence[np.ndarray], bounds: np.ndarray, orders: np.ndarray, width: int
) -> np.ndarray:
    """(1 + repeats, candidates): summed correlations after a short fit, of the data and then of each permutation.

    ``bounds`` is (blocks, candidates), and ``orders`` (repeats, blocks, n) gives each block's rows. ``width``
    columns run at a time.
    """
    start = _aligned(np.stack([scores[:, 0] for scores in principal]))
    orders = np.concatenate([np.broadcast_to(np.arange(start.shape[1]), (1, *start.shape)), orders])
    repeat, candidate = np.divmod(np.arange(len(orders) * bounds.shape[1]), bounds.shape[1])
    found = [
        _short_fit(updates, start, bounds[:, candidate[batch]], orders[repeat[batch]].transpose(1, 2, 0))
        for batch in np.array_split(np.arange(len(repeat)), -(-len(repeat) // width))
    ]
    return np.concatenate(found).reshape(len(orders), -1)


def _short_fit(updates: Sequence[Update], start: np.ndarray, bounds: np.ndarray, orders: np.ndarray) -> np.ndarray:
    scores = np.stack([own[order] for own, order in zip(start, orders, strict=True)])
    going, objectives = np.ones(bounds.shape[1], bool), []
    for _ in range(_TUNING_SWEEPS):
        objectives.append(summed_products(scores))
        for update, own, order, bound in zip(updates, scores, orders, bounds, strict=True):
            target = np.empty(own.shape)
            np.put_along_axis(target, order, scores.sum(axis=0) - own, axis=0)
            np.copyto(own, np.take_along_axis(update(target, bound), order, axis=0), where=going)
        if objectives[1:]:
            going &= np.abs(objectives[-1] - objectives[-2]) > _TUNING_GAIN * np.abs(objectives[-2])
    return summed_correlations(scores)


def components(
    blocks: Sequence[Operator], principal: Sequence[np.ndarray], bounds: np.ndarray, k: int, tol: float
) -> Iterator[Component]:
    """Up to k components, each fitted to the blocks less their own earlier scores. Ends when a block is used up."""
    earlier = np.zeros((len(blocks), blocks[0].shape[0], 0))
    for index in range(k):
        bases = [orthonormal(own) if index else own for own in earlier]
        starts = []
        for block, scores, basis in zip(blocks, principal, bases, strict=True):
            left, sizes, _ = np.linalg.svd(_without(basis, scores[:, : index + 1]), full_matrices=False)
            if scores.shape[1] <= index or sizes[0] <= _rounding(block) ** 0.5 * np.linalg.norm(scores[:, 0]):
                return
            starts.append(left[:, 0] * sizes[0])
        component = _converge(blocks, bases, _aligned(np.stack(starts)), bounds, tol)
        if not component.scores.any(axis=1).all():
            return
        earlier = np.dstack([earlier, component.scores])
        yield component


def _converge(
    blocks: Sequence[Operator], bases: list[np.ndarray], start: np.ndarray, bounds: np.ndarray, tol: float
) -> Component:
    cells = sum(block.shape[0] * block.shape[1] for block in blocks)
    aim = tol if cells > _CHEAP_CELLS else min(tol, max(tol**2, *map(_rounding, blocks)))
    weights = [np.zeros(block.shape[1]) for block in blocks]
    raw, scores, momentum, objective = np.empty(start.shape), start, Momentum(), -np.inf
    for _ in range(int(np.clip(_SWEPT_CELLS / cells, *_SWEEPS))):
        scores, change = scores.copy(), 0.0
        for b, (block, basis) in enumerate(zip(blocks, bases, strict=True)):
            target = _without(basis, scores.sum(axis=0) - scores[b])
            best = _best_weights(block, target[:, None], bounds[b : b + 1])
            change = max(change, float(np.linalg.norm(best[:, 0] - weights[b])))
            weights[b], raw[b] = best[:, 0], block.matmul(best)[:, 0]
            scores[b] = _without(basis, raw[b])
        if change <= aim:
            break
        before, objective = objective, float(summed_products(scores))
        if objective <= before or change > _SETTLED:
            momentum = Momentum()
        scores = momentum.ahead(scores)
    return Component(weights, raw, change)


def _best_weights(block: Operator, target: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    weights = np.ascontiguousarray(block.rmatmul(target), np.float64)
    shrink_to_bounds(weights, np.ascontiguousarray(bounds, np.float64))
    return weights


def _aligned(scores: np.ndarray) -> np.ndarray:
    """Scores (blocks, n) signed to agree with the first block's, since an SVD's signs would steer the optimum."""
    return scores * np.where(scores @ scores[0] < 0, -1, 1)[:, None]


def _without(basis: np.ndarray, x: np.ndarray) -> np.ndarray:
    return x - basis @ (basis.T @ x)


def _rounding(block: Operator) -> float:
    return 30 * float(np.finfo(block.dtype).eps)
