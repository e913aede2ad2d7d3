"""Grids of counts: the curve of explained variance along them, and MOSS's rules for reading such a curve."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from moss_ooc.linalg.penalty import Penalty
from moss_ooc.linalg.projected import KNOTS, projected_problem
from moss_ooc.linalg.screening import Features, Samples
from moss_ooc.linalg.sparse import FixedPoint, Problem, Setting, iterate, solve

RULES = ("conservative", "liberal")
_TIGHTEST_PROJECTED_TOL = 1e-4


@dataclass(frozen=True, eq=False)
class Axis:
    """Increasing counts to try for one block and one component, where None is all of them.

    Without ``counts`` they stay as they are, and only the l1 ratio is tuned.
    """

    block: int | None
    component: int | None
    counts: np.ndarray | None

    @property
    def cells(self) -> tuple[slice, slice]:
        block, component = (slice(None) if at is None else slice(at, at + 1) for at in (self.block, self.component))
        return block, component

    def __len__(self) -> int:
        return 1 if self.counts is None else len(self.counts)


@dataclass(frozen=True, eq=False)
class Grid:
    """The axes advance together, one step a fit, and each is read from its own curve: there is no product grid."""

    base: Penalty
    axes: list[Axis]
    ratios: list[float]
    rule: str

    @property
    def length(self) -> int:
        return max(len(axis) for axis in self.axes)

    def first(self, k: int) -> Grid:
        axes = [axis for axis in self.axes if (axis.component or 0) < k]
        return replace(self, base=self.base.first(k), axes=axes or [Axis(None, None, None)])

    def penalty(self, ratio: float, positions: Sequence[int]) -> Penalty:
        keep = self.base.keep.copy()
        for axis, position in zip(self.axes, positions, strict=True):
            if axis.counts is not None:
                keep[axis.cells] = axis.counts[min(position, len(axis) - 1)]
        return Penalty(keep, ratio, self.base.exact)


@dataclass(frozen=True)
class Curve:
    """One axis at one l1 ratio. ``picks`` are positions by rule."""

    axis: Axis
    ratio: float
    pev: np.ndarray
    first: np.ndarray
    second: np.ndarray
    converged: np.ndarray
    picks: dict[str, int]


def tune(problem: Problem, grid: Grid, tol: float, *, left: bool) -> tuple[Penalty, list[Curve]]:
    """The chosen penalty of one side, and the curves behind it. The other side is dense meanwhile."""
    dense = Penalty.none(problem.start.shape[1])
    penalties = [grid.penalty(ratio, [step] * len(grid.axes)) for ratio in grid.ratios for step in range(grid.length)]
    settings = [(penalty, dense) if left else (dense, penalty) for penalty in penalties]
    explained, converged = [], []
    for points, basis in _solutions(problem, settings, tol, left):
        explained.append([_explained(problem, points, basis, axis, left) for axis in grid.axes])
        converged += [point.converged for point in points]
    heights = np.hstack(explained).reshape(len(grid.axes), len(grid.ratios), -1)
    curves, merits = [], np.zeros(len(grid.ratios))
    for axis, own in zip(grid.axes, heights, strict=True):
        pevs = own[:, : len(axis)] / max(own[:, : len(axis)].max(), np.finfo(float).tiny)
        merits += pevs.mean(axis=1)
        for ratio, pev, settled in zip(grid.ratios, pevs, np.reshape(converged, own.shape), strict=True):
            first, second = derivatives(pev, np.zeros(1) if axis.counts is None else axis.counts)
            picks = {"conservative": _after_last_bend(second), "liberal": int(np.argmax(first))}
            curves.append(Curve(axis, ratio, pev, first, second, settled[: len(axis)], picks))
    # Ridge selects nothing, so it would always explain the most.
    ratio = grid.ratios[int(np.argmax(np.where(np.array(grid.ratios) > 0, merits, -1)))]
    return grid.penalty(ratio, [curve.picks[grid.rule] for curve in curves if curve.ratio == ratio]), curves


def suggested_components(values: np.ndarray) -> dict[str, int]:
    """The numbers of components that MOSS's two rules read from the singular values."""
    first, second = derivatives(values, np.arange(len(values)))
    return {"liberal": int(np.argmin(first)) + 1, "conservative": _after_last_bend(second) + 1}


def derivatives(curve: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """First and second backward differences, with 0 in first place."""
    first = np.append(0, np.diff(curve) / np.diff(grid))
    return first, np.append(0, np.diff(first) / np.diff(grid))


def _after_last_bend(second: np.ndarray) -> int:
    bends = second**2
    # On a short grid no point may stand a whole SD above the mean.
    level = min(bends.mean() + bends.std(ddof=1), bends.max()) if len(bends) > 1 else 0
    return min(int(np.flatnonzero(bends >= level)[-1]) + 2, len(bends) - 1)


def _solutions(
    problem: Problem, settings: list[Setting], tol: float, left: bool
) -> Iterator[tuple[list[FixedPoint], np.ndarray | None]]:
    """The fixed points in batches that fit in memory, and the basis that their vectors are coordinates on, if any."""
    sparse_samples = left and isinstance(problem.left, Samples)
    cheap = problem.is_small or problem.is_modelled or len(settings) <= KNOTS
    exact = cheap or sparse_samples or tol < _TIGHTEST_PROJECTED_TOL
    n, k = problem.start.shape
    if not exact:
        reduced, basis, starts = projected_problem(problem, settings, left)
    held = [len(side.index) for side in (problem.left, problem.right) if isinstance(side, Features)]
    size = max(KNOTS, int(0.2 * problem.right.z.workspace / (8 * ((8 * k if exact else 4) * n + 2 * k * sum(held)))))
    for first in range(0, len(settings), size):
        part = slice(first, first + size)
        if exact:
            yield solve(problem, settings[part], tol), None
        else:
            yield iterate(reduced, starts[part], settings[part], 3 * tol), basis


def _explained(
    problem: Problem, points: list[FixedPoint], basis: np.ndarray | None, axis: Axis, left: bool
) -> np.ndarray:
    """For each point, the squared length of O times the unit loadings of this axis."""
    blocks, components = axis.cells
    side, other = (problem.left, problem.right) if left else (problem.right, problem.left)
    if isinstance(side, Samples):
        return np.array([_explained_by_samples(point, components) for point in points])
    inside = np.zeros(len(side.index), bool)
    for start, stop in np.searchsorted(side.index, np.column_stack([side.edges[:-1], side.edges[1:]])[blocks]):
        inside[start:stop] = True
    rests = {}
    for position, point in enumerate(points):
        if not side.is_whole and point.setting[not left].is_dense(side.edges)[axis.cells].any():
            t = point.right_scores if left else point.t
            t = t if basis is None else t @ basis.T
            rests[position] = side.dense_rest(problem.middle(t) if left else t, point.setting[not left])
    total = np.zeros(len(points))
    for component in range(problem.start.shape[1])[components]:
        weights = inside * np.stack([(p.left_weights if left else p.right_weights)[component] for p in points])
        scores, lengths = side.combine(weights), np.square(weights).sum(axis=1)
        for position, (more_scores, more_lengths) in rests.items():
            scores[position] += more_scores[blocks, component].sum(axis=0)
            lengths[position] += more_lengths[blocks, component].sum()
        total += other.squares(problem.middle(scores)[:, None])[:, 0] / np.maximum(lengths, np.finfo(float).tiny)
    return total


def _explained_by_samples(point: FixedPoint, components: slice) -> float:
    """MOSS's measure on the sample side, where U is scaled to unit SD."""
    u = point.left_weights[components]
    u = u / max(u.std(ddof=1), np.finfo(float).tiny)
    d = u @ point.right_scores[components].T
    return float(np.sum(d * (u @ u.T @ d)))
