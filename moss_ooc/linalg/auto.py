"""Selection at a false discovery rate: test the features against the scores, refit on the survivors, and repeat."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from moss_ooc.linalg import discovery
from moss_ooc.linalg.bases import whitening
from moss_ooc.linalg.penalty import Penalty
from moss_ooc.linalg.screening import Features
from moss_ooc.linalg.sparse import Problem

# Candidates reach this far below the cut, in standard deviations of a null feature.
_SLACK = 0.9
# With more than this share of the features as candidates, holding them costs more than a few passes.
_MOST_HELD = 0.25
_WORKSPACE_SHARE = 0.3
_MAX_ROUNDS, _MAX_STEPS, _MAX_PASS_STEPS = 6, 100, 5
# A score that moves by d moves a null feature's statistic by about d standard deviations.
_SETTLED, _SETTLED_BY_PASSES, _REACH = 3e-3, 0.1, 0.03
_UNDAMPED_STEPS = 12
# Features count towards the scores that are tested until their q-values reach this many times the rate.
_FADING = 2
# A feature counts half at this share of the amount by which its component's typical deviate exceeds a strong one.
_LEAK, _STRONG = 0.4, 8
_LEAKED = 2.0
_FEATURES_AT_ONCE = 2**14


@dataclass(frozen=True)
class Discoveries:
    """Weights (p, k) of the sides that were tested, and their q-values; None for the others.

    ``strongest`` (k,) is the largest normal deviate among the features of the last side that was tested.
    """

    weights: list[np.ndarray | None]
    q: list[np.ndarray | None]
    converged: bool
    change: float
    strongest: np.ndarray


class _Side:
    """A side that keeps all of its features. ``scores`` are Z times the weights, which are ``white @ Z't``."""

    by_passes = False
    typical = 1.0  # deviate of the features that carry the strongest component

    def __init__(self, features: Features, k: int, gains: np.ndarray) -> None:
        self.features, self._gains, self.white = features, gains, np.eye(k)
        self.noise = np.full(k, gains.sum())

    def survey(self, t: np.ndarray, along: np.ndarray, echo: np.ndarray) -> bool:
        return self.features.probe(along[None], _SETTLED)

    def gather(self, t: np.ndarray) -> None:
        pass

    def step(self, t: np.ndarray, along: np.ndarray, echo: np.ndarray, pace: float) -> np.ndarray:
        side, stacked = self.features, along[None]
        self.white = side.whitening(stacked, side.candidates_times(stacked))[0]
        return side.respond(stacked, [Penalty.none(len(t))])[1][0]


class _Tested(_Side):
    """A side whose features are tested against scores t, and weighted by their products with ``along``.

    A feature's own part in t is ``echo`` times its weights.
    """

    def __init__(self, features: Features, along: np.ndarray, gains: np.ndarray, dof: int, fdr: float) -> None:
        from scipy.special import ndtri

        k, p = shape = len(along), features.z.shape[1]
        super().__init__(features, k, gains)
        self._along, self._fdr, self._dof = along, fdr, max(dof - k, 1)
        self._squares = features.z.sums_of_squares()
        self._tested, self._least = self._squares > 0, float(-ndtri(fdr / 2))
        self._inflation, self.deviates = np.ones(shape, features.dtype), np.zeros(shape, features.dtype)
        self._nulls, self._wanted, self._doubtful = np.zeros(k), np.zeros(0, int), np.zeros(p, bool)
        self.conclude(np.ones(shape, bool))

    def survey(self, t: np.ndarray, along: np.ndarray, echo: np.ndarray) -> bool:
        """Test all features, with a pass if t is new. Says whether a survivor is not among the candidates."""
        from scipy.special import ndtri

        side = self.features
        side.probe(np.stack([t] if along is t else [t, along]), _REACH)
        self._along = along
        self._test(side.products(t), t, echo)
        survivors = self._judge()
        if side.is_whole:
            return False
        cuts = -ndtri(np.minimum(self._fdr * (survivors.sum(axis=1) + 1) / self._nulls, self._fdr) / 2)
        wanted = (self.deviates > cuts[:, None] - _SLACK).any(axis=0)
        wanted[side.index] = True
        self._wanted = np.flatnonzero(wanted)
        return bool(survivors.any(axis=0).sum() > survivors[:, side.index].any(axis=0).sum())

    def gather(self, t: np.ndarray) -> None:
        """Hold the candidates if they are few, and measure how far their noise is from what the test assumes."""
        side, (n, p) = self.features, self.features.z.shape
        if not side.is_whole and len(self._wanted):
            cells = len(self._wanted) * n
            many = len(self._wanted) > _MOST_HELD * p and cells > 2**24
            self.by_passes = many or cells * side.z.dtype.itemsize > _WORKSPACE_SHARE * side.z.workspace
            side.hold(self._wanted[: 0 if self.by_passes else None])
        if self.by_passes:
            doubtful = np.flatnonzero(self._doubtful)
            if len(doubtful):
                streamed = side.z.streamed_columns(doubtful)  # type: ignore[attr-defined]
                self._inflation[:, doubtful] = discovery.variance_inflation(streamed, t, self._dof)
        elif side.held is not None:
            self._inflation[:, side.index] = discovery.variance_inflation(side.held, t, self._dof)

    def step(self, t: np.ndarray, along: np.ndarray, echo: np.ndarray, pace: float) -> np.ndarray:
        side, index = self.features, self.features.index
        if self.by_passes:
            self.survey(t, along, echo)
            self.conclude(passing := self._passing())
            kept = np.flatnonzero(passing.any(axis=0))
            self.weights[:, kept] *= self._without_leaks(self.deviates[:, kept] * passing[:, kept])
            return side.block_scores(self.weights.T).sum(axis=0).T
        g = side.candidates_times(t[None])[0]
        t2 = discovery.t_squared(g, self._squares[index], t, echo @ self.weights[:, index], self._dof)
        z = discovery.normal_scores(t2 / self._inflation[:, index], self._dof)
        g = g if along is t else side.candidates_times(along[None])[0]
        self.white = side.whitening(along[None], g[None])[0]
        y, q = self.white @ g, discovery.q_values(z, self._nulls, self._least)
        # Weights that fade to zero let the iteration settle, where a hard cut would cycle. The root keeps the
        # score broad: it would otherwise narrow to the most closely tied features, and lose the weak ones.
        weights = np.sign(y) * np.sqrt(np.abs(y)) * np.maximum(1 - np.square(q / (_FADING * self._fdr)), 0)
        weights *= self._without_leaks(z * (weights != 0))
        weights *= _lengths(y * (weights != 0)) / _lengths(weights)
        weights = pace * weights + (1 - pace) * self.weights[:, index]
        self.weights.fill(0)
        self.weights[:, index], self.noise = weights, (weights != 0) @ self._gains[index]
        return side.combine(weights)

    def conclude(self, passing: np.ndarray) -> None:
        """Take the weights of all features from the last survey."""
        self.weights = np.zeros(0)  # so that two sets of weights are never held
        g = self.features.products(self._along)
        self.white = whitening(g @ g.T)
        for part in self._parts:
            g[:, part] = np.where(passing[:, part], self.white @ g[:, part], 0)
        self.weights, self.noise = g, np.array([self._gains[row != 0].sum() for row in g])

    def finish(self) -> np.ndarray:
        """The q-values of all features, which also settle the weights."""
        q = discovery.q_values(self.deviates, self._nulls)
        del self.deviates, self._inflation
        self.conclude(q <= self._fdr)
        return q

    @property
    def _parts(self) -> list[slice]:
        """The statistics take a dozen working copies, which must not be of all features."""
        return [slice(start, start + _FEATURES_AT_ONCE) for start in range(0, len(self._squares), _FEATURES_AT_ONCE)]

    def _test(self, g: np.ndarray, t: np.ndarray, echo: np.ndarray) -> None:
        for part in self._parts:
            t2 = discovery.t_squared(g[:, part], self._squares[part], t, echo @ self.weights[:, part], self._dof)
            z = discovery.normal_scores(t2 / self._inflation[:, part], self._dof) * self._tested[part]
            # A doubled variance would not unseat the others.
            self.deviates[:, part], self._doubtful[part] = z, ((z > self._least) & (t2 < 100)).any(axis=0)

    def _judge(self) -> np.ndarray:
        """Count the null features anew, and say which features pass."""
        self._nulls = discovery.null_counts(self.deviates, self._tested)
        # True features recur in several components and false ones do not, which would raise their share of the union.
        passing = self._passing()
        self._nulls *= max(passing.sum() / max(passing.any(axis=0).sum(), 1), 1)
        return self._passing()

    def _without_leaks(self, z: np.ndarray) -> np.ndarray:
        """Factors that mute the features whose deviates (k, m) are small beside those that carry a strong component.

        Components mix slightly, and with many samples another factor's features are significant through that alone.
        Their weights would keep the scores mixed.
        """
        squares = np.square(z, dtype=float)
        typical = (squares * z).sum(axis=1, keepdims=True) / np.maximum(squares.sum(axis=1, keepdims=True), 1e-300)
        self.typical = float(typical.max())
        return squares / np.maximum(squares + np.square(_LEAK * np.maximum(typical - _STRONG, 0)), 1e-300)

    def _passing(self) -> np.ndarray:
        rows = zip(self.deviates[:, None], self._nulls[:, None], strict=True)
        return np.vstack([discovery.q_values(row, nulls, self._least) <= self._fdr for row, nulls in rows])


def select_in_pca(features: Features, scores: np.ndarray, dof: int, fdr: float, excess: float = 0) -> Discoveries:
    """From dense scores (n, k). ``dof`` is what centring and covariates leave of n.

    Correlated neighbours carry a feature's noise into the scores too, by ``excess`` times its own part.
    """
    side = _Tested(features, scores.T, np.zeros(features.z.shape[1]), dof, fdr)
    return _alternate([side], [scores.T], lambda t: t, 1 + excess)


def select_in_association(
    problem: Problem,
    right_scores: np.ndarray,
    dof: int,
    rates: list[float | None],
    rng: np.random.Generator,
) -> Discoveries:
    """Test each side against the other's scores. The rates are those of the left and the right side."""
    assert isinstance(problem.left, Features)
    gains = [side.z.sums_of_squares() / dof for side in (problem.left, problem.right)]
    through, k = 1.0, problem.start.shape[1]
    probes = rng.standard_normal((8, len(problem.start)))
    if (images := problem.middle(probes)) is not probes:
        # Hutchinson's estimates of |Mx|^2 for each predictor x, and of x'Mx / x'x over all.
        plain, mapped = np.split(problem.left.z.rmatmul(np.vstack([probes, images]).T), 2, axis=1)
        gains[0], through = np.square(mapped).mean(axis=1) / dof, float(np.vdot(plain, mapped) / np.vdot(plain, plain))
    starts = problem.middle(right_scores.T), problem.start.T
    sides = [
        _Side(features, k, gain) if fdr is None else _Tested(features, along, gain, dof, fdr)
        for features, along, gain, fdr in zip((problem.left, problem.right), starts, gains, rates, strict=True)
    ]
    values = np.einsum("nk,kn->k", right_scores, problem.start.T)
    for side in sides:
        side.white = np.diag(1 / values)
    return _alternate(sides, [problem.start.T, right_scores.T], problem.middle, through)


def _alternate(
    sides: list[_Side], scores: list[np.ndarray], middle: Callable[[np.ndarray], np.ndarray], through: float
) -> Discoveries:
    """``scores`` are M L U and R V, or Z V alone in a PCA. ``through`` scales the echo of the first side."""

    def facing(at: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scores that a side is tested against, those that weight it, and how its weights echo in the first."""
        if len(sides) == 1:
            return scores[0], scores[0], through * np.eye(len(scores[0]))
        # A feature returns through the other side's ZZ', which off the scores is taken as a multiple of I.
        echo = sides[1 - at].noise[:, None] * sides[1 - at].white
        return (scores[0], scores[0], echo) if at else (scores[1], middle(scores[1]), through * echo)

    change, settled = 0.0, False
    for round_number in range(_MAX_ROUNDS + 1):
        unsure = [side.survey(*facing(at)) for at, side in enumerate(sides)]
        # On small data a further round is free, and brings the variances and the share of nulls up to date.
        enough = round_number >= (2 if all(side.features.is_small for side in sides) else 1)
        if (enough and not any(unsure)) or round_number == _MAX_ROUNDS:
            break
        for at, side in enumerate(sides):
            side.gather(facing(at)[0])
        by_passes = any(side.by_passes for side in sides)
        for step in range(_MAX_PASS_STEPS if by_passes else _MAX_STEPS):
            before = list(scores)
            for at, side in enumerate(sides):
                if by_passes and not side.by_passes and step:
                    side.survey(*facing(at))
                    side.gather(facing(at)[0])
                own = side.step(*facing(at), min(1, 0.9 ** (step - _UNDAMPED_STEPS)))
                scores[at] = own if at else middle(own)
            change = max(_distance(old, new) for old, new in zip(before, scores, strict=True))
            # A score that moves by d can move the statistics of another factor's features by d times their own.
            coarse = min(_SETTLED_BY_PASSES, _LEAKED / max(1, *(side.typical for side in sides)))
            if settled := change <= (coarse if by_passes else _SETTLED):
                break
        if by_passes:
            for at, side in enumerate(sides):
                if not side.by_passes:
                    side.survey(*facing(at))
            break
    strongest = [side.deviates.max(axis=1) for side in sides if isinstance(side, _Tested)][-1]
    found = Discoveries([], [], settled, change, strongest)
    for side in sides:
        found.q.append(side.finish().T if isinstance(side, _Tested) else None)
        found.weights.append(side.weights.T if isinstance(side, _Tested) else None)
    return found


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    return float(_lengths(a / _lengths(a) - b / _lengths(b)).max())


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-150)
