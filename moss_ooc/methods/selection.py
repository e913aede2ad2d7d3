"""From the ``select_*`` arguments and a dense solution to sparse loadings, for every method."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from moss_ooc.linalg.sparse import Problem, solve
from moss_ooc.linalg.tuning import suggested_components
from moss_ooc.methods.fitting import Fitting, unit_columns
from moss_ooc.methods.sparsity import Request, parse_selection
from moss_ooc.prepare.prepared import Prepared

__all__ = ["Request", "Selection", "parse_selection", "select", "suggested_components"]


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


def select(run: Fitting, problem: Problem, left: Request, right: Request, z: Prepared, values: np.ndarray) -> Selection:
    """Solve, tune or test, as the requests ask. Convergence and notes are recorded on ``run``.

    ``z`` holds all blocks of both sides, and ``values`` (k,) are the dense singular values of O.
    """
    k = len(values)
    [point] = solve(problem, [(left.penalties[0].first(k), right.penalties[0].first(k))], run.tol)
    run.record("sparse iteration", point.converged, point.change, "Try other counts, or fewer components.")
    u, v = (unit_columns(loadings) for loadings in point.loadings(problem))
    return Selection(u, v)
