"""The solutions of a long grid on large data, within the small space that those of a few settings span."""

from __future__ import annotations

import numpy as np

from moss_ooc.linalg.bases import unit_rows, whitening
from moss_ooc.linalg.penalty import widest
from moss_ooc.linalg.screening import Features, Samples, flat
from moss_ooc.linalg.sparse import Problem, Setting, iterate, screen

# On large data this many settings take steps on the data, and the others stay in the space that these span.
KNOTS, _WIDENINGS = 6, 3
_KNOT_TOL = 0.01


class _Projected(Features):
    """A side for vectors that are coordinates on an orthonormal basis (n, r). Its steps do not touch the data."""

    def __init__(self, side: Features, basis: np.ndarray) -> None:
        # Without the candidates, which would stay in memory beside those that replace them.
        self.z, self.edges, self.index, self.held = side.z, side.edges, side.index, None
        rows, self._grams = side.candidates_times(basis.T[None])[0], side._rest_gram(basis.T[None])
        self._rows, self._gram = rows.astype(side.dtype, order="C"), rows @ rows.T + self._grams.sum(axis=0)

    def orthonormalised(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        white = whitening(t @ self._gram @ t.mT)
        return white, self.candidates_times(white @ t)

    def candidates_times(self, t: np.ndarray) -> np.ndarray:
        return np.dot(flat(t).astype(self._rows.dtype), self._rows).reshape(*t.shape[:2], len(self.index))

    def combine(self, weights: np.ndarray) -> np.ndarray:
        return np.dot(flat(weights), self._rows.T).reshape(*weights.shape[:-1], -1).astype(float)

    def _rest_times(self, t: np.ndarray, block: int) -> np.ndarray:
        return t @ self._grams[block]

    def _rest_gram(self, t: np.ndarray) -> np.ndarray:
        return t @ self._grams @ t.mT


def projected_problem(problem: Problem, settings: list[Setting], left: bool) -> tuple[Problem, np.ndarray, np.ndarray]:
    """The problem on a basis that spans the solutions of a few settings, and a start for each of all settings."""
    count = len(settings)
    # Solutions change fastest at small counts.
    sizes = [np.log(setting[not left].keep + 1.0).mean() for setting in settings]
    places = np.append(0, np.cumsum(np.abs(np.diff(sizes)))) + 1e-3 * np.arange(count)
    knots = np.unique(np.abs(places - np.linspace(0, places[-1], KNOTS)[:, None]).argmin(axis=1))
    # The candidates must cover the largest counts that are not dense.
    edges, penalties = (problem.left if left else problem.right).edges, [setting[not left] for setting in settings]
    knots = np.union1d(knots, [widest(penalties, edges)])
    solved = [settings[knot] for knot in knots]
    t = np.broadcast_to(problem.start.T, (len(knots), *problem.start.T.shape))
    screen(problem, t, solved)
    for widening in range(_WIDENINGS):
        # One step on the data widens the space, and the slow rotations within it cost next to nothing.
        right_scores = problem.right.respond(t, [setting[1] for setting in solved])[1]
        back = problem.middle(right_scores)
        left_scores = problem.left.respond(back, [setting[0] for setting in solved])[1]
        t = problem.middle(left_scores)
        if widening == 1:
            problem.right.probe(t, 0)
            if isinstance(problem.left, Features):
                problem.left.probe(back, 0)
            screen(problem, t, solved)
        spanned = [t, right_scores, back, left_scores] if isinstance(problem.left, Features) else [t]
        reduced, basis = _restricted(problem, np.vstack([problem.start.T, *np.concatenate(spanned)]))
        coordinates = np.stack([point.t for point in iterate(reduced, t @ basis, solved, _KNOT_TOL)])
        t = coordinates @ basis.T
    shares = np.stack([np.interp(places, places[knots], one) for one in np.eye(len(knots))], axis=1)
    return reduced, basis, np.tensordot(shares, coordinates, 1)


def _restricted(problem: Problem, vectors: np.ndarray) -> tuple[Problem, np.ndarray]:
    """The problem within the span of these rows, and an orthonormal basis (n, r) of it."""
    vectors = unit_rows(vectors)
    values, mixes = np.linalg.eigh(vectors @ vectors.T)
    basis = vectors.T @ (mixes[:, values > 1e-7] / np.sqrt(values[values > 1e-7]))
    middle = problem.middle(basis.T) @ basis
    left = _Projected(problem.left, basis) if isinstance(problem.left, Features) else Samples(basis.shape[1])
    return Problem(left, _Projected(problem.right, basis), basis.T @ problem.start, lambda t: t @ middle), basis
