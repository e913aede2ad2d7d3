"""The one solver behind pls, lrr and lda: the SVD of B = X'MY, dense or sparse."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from moss_ooc.engine.lockstep import sharers
from moss_ooc.engine.operator import Operator
from moss_ooc.linalg.bases import ordered_whitener
from moss_ooc.linalg.cross import CrossSVD, Directions, cross_svd, reduced_cross_svd
from moss_ooc.linalg.few_predictors import FewPredictors
from moss_ooc.linalg.krylov import block_width
from moss_ooc.linalg.screening import Features
from moss_ooc.linalg.sparse import Problem
from moss_ooc.linalg.svd import SVD, leading_signs, leading_vectors, truncated_svd
from moss_ooc.linalg.tuning import suggested_components
from moss_ooc.messages import counted, examples
from moss_ooc.methods.fit import Fit
from moss_ooc.methods.fitting import NOISE_ADVICE, Fitting
from moss_ooc.methods.outer_join import as_projected
from moss_ooc.methods.selection import select
from moss_ooc.methods.sparsity import Request
from moss_ooc.prepare.prepared import Prepared

PLS, LRR = 1, -1  # the power of the predictors' singular values in B

_SAMPLES_FOR_EACH_RANK = 10
_LARGEST_DEFAULT_RANK, _LARGEST_FULL_RANK = 20, 200
# With more predictors than this, and more values, all their components are too large to hold.
_FEWEST_STREAMED, _MOST_SCORES = 16, 2**22
_NOISE_MARGIN = 1.3  # unequal noise among the features widens the Marchenko-Pastur law
_COLLINEAR = 1e-2  # a singular value against the first


@dataclass(frozen=True)
class Solution:
    """Loadings (features, k), block scores (blocks, n, k) and q-values, each as a pair: predictors, then responses."""

    values: np.ndarray
    loadings: tuple[np.ndarray, np.ndarray]
    parts: tuple[np.ndarray, np.ndarray]
    q_values: tuple[np.ndarray | None, np.ndarray | None] = (None, None)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def scores(self) -> np.ndarray:
        return self.parts[0].sum(axis=0)


@dataclass(frozen=True)
class Regression:
    """The dense SVD of X'MY. ``middle`` multiplies vectors (..., n) by M; ``rank`` is the predictors', if cut."""

    x: Prepared
    y: Operator
    svd: CrossSVD
    middle: Callable[[np.ndarray], np.ndarray] = lambda t: t
    rank: int | None = None

    @property
    def dense(self) -> Solution:
        x, y = self.svd.x, self.svd.y
        parts = as_projected(self.x, x.parts), y.parts
        return Solution(self.svd.d, (x.loadings, y.loadings), parts, details=self._details)

    def sparse(self, run: Fitting, features: Request, responses: Request, z: Prepared) -> Solution:
        left, right = _side(self.x, self.svd.x), _side(self.y, self.svd.y)
        start = self.middle(self.svd.x.parts.sum(axis=0).T).T
        chosen = select(run, Problem(left, right, start, self.middle), features, responses, z, self.svd.d)
        u, v = chosen.left * leading_signs(chosen.left), chosen.right
        x_parts, y_parts = run.job.together([partial(left.block_scores, u), partial(right.block_scores, v)])
        values = np.einsum("kn,nk->k", self.middle(x_parts.sum(axis=0).T), y_parts.sum(axis=0))
        signs = np.where(values < 0, -1, 1)
        q_values, details = (chosen.left_q, chosen.right_q), self._details | chosen.details
        return Solution(
            np.abs(values), (u, v * signs), (as_projected(self.x, x_parts), y_parts * signs), q_values, details
        )

    @property
    def _details(self) -> dict[str, Any]:
        rank = {} if self.rank is None else {"predictor_rank": self.rank}
        return {"suggested_components": suggested_components(self.svd.d)} | rank


def regress(run: Fitting, x: Prepared, y: Operator, k: int, power: int, rank: int | None, target: str) -> Regression:
    """Solve the dense problem. ``target`` says what Y is, for messages."""
    n = x.shape[0]
    if power == PLS and rank is None:
        vectors = min(16 * block_width(k), (len(x.views) + 6) * y.shape[1])
        run.job.require(8 * n * vectors, f"a fit of {counted(k, 'component')} to {n:,} samples")
        regression = Regression(x, y, cross_svd(x, y, k, tol=run.tol, rng=run.rng))
        run.record("SVD", regression.svd.converged, regression.svd.residual, NOISE_ADVICE)
    else:
        wanted = _default_rank(run, x, k) if rank is None else rank
        too_tall = wanted == x.shape[1] > _FEWEST_STREAMED and n * wanted > _MOST_SCORES
        regression = (_on_few_predictors if too_tall else _on_components)(run, x, y, k, power, wanted, rank is None)
    found = len(regression.svd.d)
    if not found:
        if not x.sums_of_squares().any():
            run.check_rank(x, 0, k)
        raise ValueError(
            f"No variation is left in {target} for {examples(x.names, 12)} to explain. "
            "Check its values, max_missing and the covariates."
        )
    run.check_rank(x, found, k)
    return regression


def checked_rank(run: Fitting, rank: int | None, p: int) -> int | None:
    n = run.data.n_samples
    why = f"{n:,} samples and {p:,} predictors"
    return None if rank is None else run.component_count(rank, min(n - 1, p), why, "predictor_rank")


def keep_samples(run: Fitting, kept: np.ndarray, why: str) -> None:
    """Fit on these samples alone, and say so."""
    if not kept.all():
        lost = run.data.sample_ids[~kept]
        run.note(f"Left out {counted(len(lost), 'sample')} {why} ({examples(lost)}).")
        run.data = run.data.take(kept)


def as_fits(
    run: Fitting, z: Prepared, solutions: list[Solution], build: Callable[[Solution, np.ndarray], dict[str, Any]]
) -> Fit:
    """The last solution as a fit, with the dense one before it. One pass finds what all their scores explain.

    ``build`` gives the arguments of `Fitting.result` from a solution and Z'Q, for its orthonormalised scores Q.
    """
    bases = [solution.scores @ ordered_whitener(solution.scores) for solution in solutions]
    products = np.split(z.rmatmul(np.hstack(bases)), len(solutions), axis=1)
    fit = None
    for solution, product in zip(solutions, products, strict=True):
        explained = z.block_squares(product)
        fit = run.result(z, values=solution.values, explained=explained, dense_start=fit, **build(solution, product))
    assert fit is not None
    return fit


def _side(z: Operator, dense: Directions) -> Features:
    side = Features(z)
    if not z.is_tall and not side.is_whole:
        whitener = ordered_whitener(dense.dual)
        known = dense.turned(whitener[:, whitener.any(axis=0)])
        side.remember(known.dual, known.loadings, known.parts)
    return side


def _on_components(run: Fitting, x: Prepared, y: Operator, k: int, power: int, rank: int, trim: bool) -> Regression:
    (n, p), q = x.shape, y.shape[1]
    run.job.require(8 * rank * (3 * (p + q) + (2 * len(x.views) + 3) * n), f"predictor_rank={rank}")
    pcs = truncated_svd(x, rank, tol=run.tol, rng=run.rng)
    advice = "Its last components are probably noise: lower predictor_rank or n_components."
    run.record("SVD of the predictors", pcs.converged, pcs.residual, advice)
    kept = slice(_usable_rank(run, x, pcs.d, k, trim))
    pcs = SVD(pcs.u[:, kept], pcs.d[kept], pcs.v[:, kept], pcs.parts[..., kept], pcs.converged, pcs.residual)
    u, weights = pcs.u, pcs.d ** (power - 1)
    return Regression(x, y, reduced_cross_svd(pcs, power, y, k), lambda t: ((t @ u) * weights) @ u.T, len(pcs.d))


def _on_few_predictors(run: Fitting, x: Prepared, y: Operator, k: int, power: int, rank: int, trim: bool) -> Regression:
    run.job.require(8 * rank * 4 * y.shape[1], f"predictor_rank={rank}")
    room = min(x.workspace / (3 * (len(x.views) + 3)), run.job.plan.per_task / sharers())
    pcs = FewPredictors.of(x, y, 8 * int(np.clip(room / (64 * x.shape[0]), 1, 4)))
    pcs = pcs.first(_usable_rank(run, x, pcs.d, k, trim))
    return Regression(x, y, pcs.cross_svd(power, y, k), partial(pcs.middle, power), len(pcs.d))


def _usable_rank(run: Fitting, x: Prepared, d: np.ndarray, k: int, trim: bool) -> int:
    if not len(d):
        run.check_rank(x, 0, k)
    # Dividing by a singular value that collinear predictors leave near zero would only magnify noise.
    return max(k, int((d > _COLLINEAR * d[0]).sum())) if trim else len(d)


def _default_rank(run: Fitting, x: Prepared, k: int) -> int:
    """Few predictors all count. Of many, the principal components that stand above noise do, up to a limit."""
    n, p = x.shape
    affordable = n // _SAMPLES_FOR_EACH_RANK
    if p <= min(affordable, _LARGEST_FULL_RANK):
        return p
    most = min(affordable, _LARGEST_DEFAULT_RANK, p)
    if most <= k:
        return k
    # Ritz values approach from below, so a rough solution cannot lift noise over its edge.
    values = np.maximum(leading_vectors(x, most, tol=0.2, rng=run.rng).values, 0)
    before = np.arange(len(values))
    rest = np.maximum(x.sums_of_squares().sum() - np.cumsum(values) + values, 0)
    short, long = min(n - 1, p) - before, max(n - 1, p) - before
    above = values > rest / short * (1 + _NOISE_MARGIN * np.sqrt(short / long)) ** 2
    return max(k, int(np.flatnonzero(above).max(initial=0)) + 1)
