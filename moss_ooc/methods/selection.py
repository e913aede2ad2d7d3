"""From the ``select_*`` arguments and a dense solution to sparse loadings, for every method."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.linalg.bases import unit_columns
from moss_ooc.linalg.penalty import ALL, Penalty
from moss_ooc.linalg.screening import Features
from moss_ooc.linalg.sparse import Problem, solve
from moss_ooc.linalg.spectrum import Spectrum
from moss_ooc.linalg.tuning import RULES, Curve, tune
from moss_ooc.methods.fitting import Fitting
from moss_ooc.methods.significance import select_by_tests
from moss_ooc.methods.sparsity import Request
from moss_ooc.prepare.prepared import Prepared

# Components whose unit loadings have a product above this are the same.
_MERGED = 1 - 1e-6


@dataclass(frozen=True)
class Selection:
    """Loadings (rows, k) and (columns, k) of O = L'MR, with q-values of the same shapes for a side under "auto".

    Columns have unit length and arbitrary signs. Those of a component that selects nothing are zero on both sides.
    """

    left: np.ndarray
    right: np.ndarray
    left_q: np.ndarray | None = None
    right_q: np.ndarray | None = None
    details: dict[str, Any] = field(default_factory=dict)


def check_together(left: Request, right: Request) -> None:
    """Refuse two requests that cannot be served in one fit."""
    for auto, other in ((left, right), (right, left)):
        if auto.fdr is not None and other.grid is not None:
            raise ValueError(
                f'{other.argument} is a grid, which cannot be tuned beside {auto.argument}="auto". Give it one count.'
            )


def select(
    run: Fitting,
    problem: Problem,
    left: Request,
    right: Request,
    z: Prepared,
    values: np.ndarray,
    spectrum: Spectrum | None = None,
) -> Selection:
    """Solve, tune or test, as the requests ask. Convergence and notes are recorded on ``run``.

    ``z`` holds all blocks of both sides, and ``values`` (k,) are the dense singular values of O.
    """
    check_together(left, right)
    if left.fdr is not None or right.fdr is not None:
        outcome = select_by_tests(run, problem, [left, right], z, values, spectrum)
        u, v = (unit_columns(loadings) for loadings in outcome.loadings)
        return Selection(u, v, outcome.q[0], outcome.q[1], {"component_tests": outcome.tests})

    setting, details = _tuned(run, problem, left, right)
    [point] = solve(problem, [setting], run.tol)
    run.record("sparse iteration", point.converged, point.change, "Try other counts, or fewer components.")
    u, v = (unit_columns(loadings) for loadings in point.loadings(problem))
    empty = ~(u.any(axis=0) & v.any(axis=0))
    u[:, empty], v[:, empty] = 0, 0
    for component in np.flatnonzero(empty):
        run.note(f"The penalty leaves nothing in component {component + 1}. Keep more, or ask for fewer components.")
    same = (np.abs(u.T @ u) > _MERGED) | (np.abs(v.T @ v) > _MERGED)
    for first, second in np.argwhere(np.triu(same, 1)) + 1:
        run.note(f"The penalty has merged components {first} and {second}. Keep more, or ask for fewer components.")
    return Selection(u, v, details=details)


def _tuned(
    run: Fitting, problem: Problem, left: Request, right: Request
) -> tuple[tuple[Penalty, Penalty], dict[str, Any]]:
    """The penalties of both sides, and the tables of the grids that chose them."""
    k, penalties, tables = problem.start.shape[1], [], []
    for request, is_left in ((left, True), (right, False)):
        penalty = request.penalty.first(k)
        if request.grid is not None:
            penalty, curves = tune(problem, request.grid.first(k), run.tol, left=is_left)
            tables += [_table(request, curve, penalty) for curve in curves]
        penalties.append(penalty)
    if not tables:
        return (penalties[0], penalties[1]), {}
    start = problem.start.T[None]
    problem.right.narrow(start, penalties[1])
    if isinstance(problem.left, Features):
        problem.left.narrow(problem.middle(problem.right.respond(start, penalties[1:])[1]), penalties[0])
    path = pd.concat(tables, ignore_index=True)
    if not path["converged"].all():
        unsettled = int((~path["converged"]).sum())
        run.note(f"The iteration has not converged at {unsettled} of {len(path)} grid points, marked in fit.path.")
    picks = path[path["chosen"]].drop(columns=["pev", "first_derivative", "second_derivative", "converged", "chosen"])
    for rule in RULES:
        rows = path[path[rule]].merge(picks[["side", "block", "component", "l1_ratio"]])
        picks[rule] = rows["keep"].to_numpy()
    return (penalties[0], penalties[1]), {"path": path, "picks": picks.reset_index(drop=True)}


def _table(request: Request, curve: Curve, chosen: Penalty) -> pd.DataFrame:
    assert request.grid is not None
    axis, positions = curve.axis, np.arange(len(curve.axis))
    fixed = np.where(chosen.keep < ALL, chosen.keep, 0)[:, 0].sum()
    picked = {rule: positions == curve.picks[rule] for rule in RULES}
    table = {
        "side": request.argument.removeprefix("select_"),
        "block": "all" if axis.block is None else request.blocks[axis.block],
        "component": "all" if axis.component is None else str(axis.component + 1),
        "keep": [fixed] if axis.counts is None else axis.counts,
        "l1_ratio": curve.ratio,
        "pev": curve.pev,
        "first_derivative": curve.first,
        "second_derivative": curve.second,
        "converged": curve.converged,
        "chosen": picked[request.grid.rule] & (curve.ratio == chosen.l1_ratio),
    }
    return pd.DataFrame(table | picked)
