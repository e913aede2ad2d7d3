"""``"auto"`` for every method: test the components, then the features of those that pass, and report on both."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from moss_ooc.linalg.association import association_p_values
from moss_ooc.linalg.auto import Discoveries, select_in_association, select_in_pca
from moss_ooc.linalg.bases import whitening
from moss_ooc.linalg.component_tests import cluster_p_values, component_p_values, excess_correlation
from moss_ooc.linalg.penalty import Penalty
from moss_ooc.linalg.screening import Features, Samples
from moss_ooc.linalg.sparse import Problem
from moss_ooc.linalg.spectrum import Spectrum
from moss_ooc.methods.fitting import Fitting
from moss_ooc.methods.sparsity import Request
from moss_ooc.prepare.prepared import Prepared

# At a rate this strict, features that merely agree by chance cannot sustain a score.
_CLUSTER_RATE = 1e-3
# The correlation of the noise is read from the singular values after these, which may be further components.
_BULK_FROM = 16

_PASSED, _NOISE = "above noise", "not above noise"
_OUTLIERS, _NO_FEATURE = "carried by one or two samples", "without a significant feature"


@dataclass(frozen=True)
class Outcome:
    """Loadings, not normalised, and q-values of the left and the right side, and the table of component tests."""

    loadings: list[np.ndarray]
    q: list[np.ndarray | None]
    tests: pd.DataFrame


def select_by_tests(
    run: Fitting, problem: Problem, requests: list[Request], z: Prepared, values: np.ndarray, spectrum: Spectrum | None
) -> Outcome:
    """At least one of the requests, left and right, is "auto". A PCA needs the spectrum."""
    rates, k = [request.fdr for request in requests], len(values)
    level = min(rate for rate in rates if rate is not None)
    dof = z.shape[0] - 1 - max(view.rows.basis.shape[1] for view in z.views)
    right, sides = problem.right, (problem.left, problem.right)
    squares, excess = right.z.sums_of_squares(), 0.0
    varying = int(np.count_nonzero(squares))
    right.confirm(problem.start.T[None], [Penalty.none(k)], run.tol)
    if isinstance(problem.left, Samples):
        assert spectrum is not None
        scores = problem.start * values
        p = component_p_values(values, spectrum, (dof, varying))
        excess = excess_correlation(spectrum, squares, dof, max(k, min(_BULK_FROM, len(spectrum.values) // 10)))
    else:
        scores = right.respond(problem.start.T[None], [Penalty.none(k)])[1][0].T
        p = association_p_values(problem, scores, values, dof, level, run.rng)
    # A component cannot stand above noise if a larger one does not.
    p = np.maximum.accumulate(p)
    outlying = _is_carried_by_outliers(scores) & isinstance(problem.left, Samples)
    if spectrum is not None and spectrum.is_exact and (p[~outlying] > level).any():
        tried = ~outlying
        strongest = select_in_pca(right, scores[:, tried], dof, _CLUSTER_RATE).strongest
        clusters = cluster_p_values(strongest, excess_correlation(spectrum, squares, dof, k), varying, dof)
        p[tried] = np.minimum(p[tried], clusters)
    verdicts = np.select([p > level, outlying], [_NOISE, _OUTLIERS], _PASSED).astype(object)
    passed = verdicts == _PASSED

    loadings = [np.zeros((side.edges[-1], k)) for side in sides]
    q = [None if rate is None else np.zeros(own.shape) for rate, own in zip(rates, loadings, strict=True)]
    if passed.any():
        passing = replace(problem, start=problem.start[:, passed])
        found = _discover(run, passing, scores[:, passed], dof, rates, excess)
        run.record('iteration of "auto"', found.converged, 0 if found.converged else found.change, "Try a lower fdr.")
        for own, own_q in zip(loadings, q, strict=True):
            if own_q is None:
                del found.weights[0], found.q[0]
            else:
                own[:, passed] = found.weights.pop(0)
                own_q[:, passed] = found.q.pop(0)
    alive = np.all([own.any(axis=0) for own, own_q in zip(loadings, q, strict=True) if own_q is not None], axis=0)
    verdicts[passed & ~alive] = _NO_FEATURE
    for own, own_q in zip(loadings, q, strict=True):
        own[:, ~alive] = 0
        if own_q is not None:
            own_q[:, ~alive] = 1
    for at, rate in enumerate(rates):
        if rate is None and alive.any():
            other = sides[1 - at]
            assert isinstance(other, Features)
            t = problem.middle(other.block_scores(loadings[1 - at]).sum(axis=0).T[alive])
            penalty = replace(requests[at].penalty, keep=requests[at].penalty.keep[:, :k][:, alive])
            loadings[at][:, alive] = _response(sides[at], t, penalty, run.tol)
    _note_failures(run, verdicts)
    table = {"component": np.arange(1, k + 1), "singular_value": values, "p_value": p, "passed": alive}
    return Outcome(loadings, q, pd.DataFrame(table | {"verdict": verdicts}))


def _discover(
    run: Fitting, problem: Problem, scores: np.ndarray, dof: int, rates: list[float | None], excess: float
) -> Discoveries:
    if isinstance(problem.left, Features):
        problem.left.confirm(problem.middle(scores.T)[None], [Penalty.none(scores.shape[1])], run.tol)
        return select_in_association(problem, scores, dof, rates, run.rng)
    assert rates[1] is not None
    found = select_in_pca(problem.right, scores, dof, rates[1], excess)
    return replace(found, weights=[None, *found.weights], q=[None, *found.q])


def _response(side: Features | Samples, t: np.ndarray, penalty: Penalty, tol: float) -> np.ndarray:
    """The loadings with which a side answers the vectors t (k, n)."""
    if isinstance(side, Features):
        side.confirm(t[None], [Penalty.none(len(t))], tol)
        t = side.products(t)
    penalty.threshold(loadings := whitening(t @ t.T) @ t, side.edges)
    return loadings.T


def _is_carried_by_outliers(scores: np.ndarray) -> np.ndarray:
    """Whether two samples hold half of a score's squares, and more than Gaussian scores would give them."""
    n, squares = len(scores), np.square(scores)
    share = np.partition(squares, n - 2, axis=0)[-2:].sum(axis=0) / squares.sum(axis=0)
    return share > max(0.5, 5 * (np.log(n) + 1) / n)


def _note_failures(run: Fitting, verdicts: np.ndarray) -> None:
    for verdict in (_NOISE, _OUTLIERS, _NO_FEATURE):
        numbers = [str(number) for number in np.flatnonzero(verdicts == verdict) + 1]
        if len(numbers) == 1:
            run.note(f"Component {numbers[0]} is {verdict}, and selects nothing.")
        elif numbers:
            run.note(f"Components {', '.join(numbers)} are {verdict}, and select nothing.")
