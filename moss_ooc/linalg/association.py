"""Whether a component of two sides stands above what unrelated sides would give, judged by permutation."""

from __future__ import annotations

import numpy as np

from moss_ooc.linalg.component_tests import upper_tail
from moss_ooc.linalg.screening import Features
from moss_ooc.linalg.sparse import Problem

# Permutations, and Lanczos steps for each. They are columns of the same products.
_SMALL, _LARGE = (48, 10), (16, 4)


def association_p_values(
    problem: Problem, right_scores: np.ndarray, values: np.ndarray, dof: int, level: float, rng: np.random.Generator
) -> np.ndarray:
    """Compare each singular value of L'MR with the largest one after shuffling the samples of one side.

    A component that fails is tried again with those before it taken out of both sides. Testing ends at a failure.
    """
    p, null = np.ones(len(values)), np.zeros(0)
    for before, value in enumerate(values):
        if not before or upper_tail(value, null) > level:
            # Shuffled residuals spread over all n - 1 directions, and the real ones over fewer.
            scale = np.sqrt((len(right_scores) - 1) / max(dof - before, 1))
            null = scale * _shuffled_values(problem, problem.start[:, :before].T, right_scores[:, :before].T, rng)
        p[before] = upper_tail(value, null)
        if p[before] > level:
            break
    return p


def _shuffled_values(
    problem: Problem, left_known: np.ndarray, right_known: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each permutation P, the largest singular value of L'MPR, by Lanczos on vectors over the samples.

    With A = P'MLL'MP and K = RR', its square is the largest eigenvalue of AK, which is symmetric in x'Ky.
    """
    left, right, n = problem.left, problem.right, len(problem.start)
    assert isinstance(left, Features)
    count, steps = _SMALL if problem.is_small else _LARGE
    steps = min(steps, left.z.shape[1] + 1, right.z.shape[1])
    orders = rng.permuted(np.broadcast_to(np.arange(n), (count, n)), axis=1)

    def times_k(x: np.ndarray) -> np.ndarray:
        return _gram_times(right, x) - (x @ right_known.T) @ right_known

    def times_a(x: np.ndarray) -> np.ndarray:
        x, out = np.take_along_axis(x, orders, axis=1), np.empty(x.shape)
        image = problem.middle(_gram_times(left, problem.middle(x))) - (x @ left_known.T) @ left_known
        np.put_along_axis(out, orders, image, axis=1)
        return out

    def dots(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.einsum("bn,bn->b", x, y)

    x, previous = rng.standard_normal((count, n)), np.zeros((count, n))
    jacobi, alive = np.zeros((count, steps + 1, steps + 1)), np.ones(count, bool)
    for step in range(steps + 1):
        image = times_k(x)
        length = np.sqrt(np.maximum(dots(x, image), 0))
        if step:
            # Nothing but rounding is left once a side of low rank has been spanned.
            alive &= length > 1e-3 * jacobi.max(axis=(1, 2))
            jacobi[:, step, step - 1] = length * alive
        if step == steps:
            break
        scale = (alive / np.maximum(length, 1e-100))[:, None]
        x, image = x * scale, image * scale
        following = times_a(image)
        jacobi[:, step, step] = dots(following, image)
        previous, x = x, following - jacobi[:, step, step, None] * x - length[:, None] * previous
    nodes, vectors = np.linalg.eigh(jacobi[:, :-1, :-1])
    # A Ritz value lies below the eigenvalue, and with its residual added seldom does.
    return np.sqrt(np.maximum(nodes[:, -1] + np.abs(vectors[:, -1, -1]) * jacobi[:, -1, -2], 0))


def _gram_times(side: Features, x: np.ndarray) -> np.ndarray:
    z = side.held if side.is_whole and side.held is not None else side.z
    return z.products(x.T)[1].sum(axis=0).T
