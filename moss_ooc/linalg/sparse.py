"""The sparse elastic-net SVD of O = L'MR, as the fixed point of two thresholded products.

PCA has L = M = I and R = Z; a regression has the predictors in L and the responses in R. With orth the Q of a
QR factorisation and T the threshold, a step is ``V = T(orth(O'U))``, then ``U = T(orth(O V))``.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from moss_ooc.linalg.bases import unit_rows
from moss_ooc.linalg.penalty import Penalty
from moss_ooc.linalg.screening import Features, Samples

Setting = tuple[Penalty, Penalty]  # for the left side, and for the right

_MAX_ROUNDS = 25
_ROUGH = 1000
_MAX_STEPS_WHOLE, _MAX_STEPS_MODELLED, _MAX_STEPS_SCREENED = 5000, 2000, 300


@dataclass(frozen=True)
class Problem:
    """``start`` is M L U (n, k) for the dense left singular vectors U. ``middle`` multiplies vectors (..., n) by M.

    The steps of a problem that ``is_modelled`` touch no data.
    """

    left: Features | Samples
    right: Features
    start: np.ndarray
    middle: Callable[[np.ndarray], np.ndarray] = lambda t: t
    is_modelled: bool = False

    @property
    def is_small(self) -> bool:
        return self.right.is_small and (isinstance(self.left, Samples) or self.left.is_small)


@dataclass(frozen=True)
class FixedPoint:
    """One setting's solution. Arrays are (k, length); weights cover the side's candidates, and are not normalised.

    ``t`` is M L U, to which the right side responds, and ``right_scores`` R V; ``left_scores`` is L U.
    """

    setting: Setting
    t: np.ndarray
    left_weights: np.ndarray
    left_scores: np.ndarray
    right_weights: np.ndarray
    right_scores: np.ndarray
    change: float
    converged: bool

    def loadings(self, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        """U and V over all rows and columns of O, not normalised. Valid until the problem is solved again."""
        u = problem.left.loadings(problem.middle(self.right_scores), self.left_weights, self.setting[0])
        return u, problem.right.loadings(self.t, self.right_weights, self.setting[1])


def solve(problem: Problem, settings: Sequence[Setting], tol: float) -> list[FixedPoint]:
    """Iterate on the candidates, check by a pass, and repeat. All settings share the candidates and the passes."""
    left, right = problem.left, problem.right
    lefts, rights = [setting[0] for setting in settings], [setting[1] for setting in settings]
    start = np.broadcast_to(problem.start.T, (len(settings), *problem.start.T.shape))
    screen(problem, start, settings)
    t = start
    # The first way is seldom the last: it has only to show the pass where to look for the features that were missed.
    rough = not problem.right.is_whole and len(settings) == 1
    for round_ in range(_MAX_ROUNDS):
        points = iterate(problem, t, settings, _ROUGH * tol if rough else tol)
        t = np.stack([point.t for point in points])
        back = problem.middle(np.stack([point.right_scores for point in points])) if isinstance(left, Features) else t
        # A setting that never settles would keep the passes going.
        settled = [index for index, point in enumerate(points) if point.converged] or [0]
        right.z.expect(1)
        confirmed = [
            side.confirm(vectors[settled], [penalties[index] for index in settled], tol)
            for side, vectors, penalties in ((right, t, rights), (left, back, lefts))
        ]
        if right.screen(t, rights) | left.screen(back, lefts) or not (round_ or all(confirmed)):
            # The fixed point is local, so the way to it has to be walked again with what the first model missed.
            t = start
        elif not rough and (all(confirmed) or not points[settled[0]].converged):
            return points
        rough = False
    return [replace(point, converged=False) for point in iterate(problem, t, settings, tol)]


def screen(problem: Problem, t: np.ndarray, settings: Sequence[Setting]) -> None:
    """Fetch the candidates that both sides need for a step from t."""
    rights = [setting[1] for setting in settings]
    problem.right.screen(t, rights)
    if isinstance(problem.left, Features):
        problem.left.screen(problem.middle(problem.right.respond(t, rights)[1]), [setting[0] for setting in settings])


def iterate(problem: Problem, start: np.ndarray, settings: Sequence[Setting], tol: float) -> list[FixedPoint]:
    """The fixed points from ``start`` (settings, k, n), with the candidates and the model as they stand."""
    sides = [side for side in (problem.left, problem.right) if isinstance(side, Features)]
    whole = problem.is_small
    # Steps in memory cost little beside a pass, and the distance left can be many times the last step.
    wanted = min(tol, 1e-10) if whole else tol * (1e-3 if len(settings) == 1 else 0.3)
    wanted = max(wanted, *(8 * float(np.finfo(side.dtype).eps) for side in sides))
    length = max(start.shape[2], *(len(side.index) for side in sides))
    batch = max(1, int(0.2 * problem.right.z.workspace / (80 * start.shape[1] * length)))
    max_steps = _MAX_STEPS_WHOLE if whole else _MAX_STEPS_MODELLED if problem.is_modelled else _MAX_STEPS_SCREENED
    points: list[FixedPoint] = []
    for first in range(0, len(settings), batch):
        part = slice(first, first + batch)
        points += _alternate(problem, start[part], settings[part], wanted, tol, max_steps)
    return points


def _alternate(
    problem: Problem, t: np.ndarray, settings: Sequence[Setting], wanted: float, tol: float, max_steps: int
) -> list[FixedPoint]:
    """Step until the change is as ``wanted``. If the steps run out, it will do that the distance left is within tol."""
    points: dict[int, FixedPoint] = {}
    halfway = np.ones(len(settings))
    active, t = np.arange(len(settings)), unit_rows(t)
    for step in range(1, max_steps + 1):
        right = problem.right.respond(t, [settings[index][1] for index in active.tolist()])
        left = problem.left.respond(problem.middle(right[1]), [settings[index][0] for index in active.tolist()])
        following = unit_rows(problem.middle(left[1]))
        moved = following - t
        changes = np.sqrt(np.einsum("gkn,gkn->gk", moved, moved).max(axis=1))
        converged = changes <= wanted
        if step == max_steps // 2:
            halfway[active] = changes
        elif step == max_steps:
            converged |= changes <= tol * (1 - (changes / halfway[active]) ** (2 / max_steps))
        done = converged | (step == max_steps)
        for row in np.flatnonzero(done):
            arrays = (values[row].copy() for values in (t, *left, *right))
            outcome = float(changes[row]), bool(converged[row])
            points[active[row]] = FixedPoint(settings[active[row]], *arrays, *outcome)  # type: ignore[call-arg]
        if done.all():
            break
        active, t = active[~done], following[~done] if done.any() else following
    return [points[index] for index in range(len(settings))]
