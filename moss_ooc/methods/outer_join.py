"""Samples that lack a block. Left at zero, they would split a shared factor in two: itself, and it times presence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from moss_ooc.engine.job import current_job
from moss_ooc.linalg.krylov import block_width
from moss_ooc.linalg.svd import SVD, truncated_svd
from moss_ooc.prepare.prepared import Prepared
from moss_ooc.prepare.view import View

# The regression needs each block's leading subspace, not its single components.
_SUBSPACE_TOL = 0.03
_FEWEST_SAMPLES = 4
_RIDGES = np.logspace(-8, 2, 41)


def fill_absent(z: Prepared, k: int, *, equalise: bool, rng: np.random.Generator) -> None:
    """Let each block's absent rows be its principal components as the other blocks' components predict them."""
    present = np.stack([view.rows.rows >= 0 for view in z.views])
    if present.all() or len(z.views) == 1:
        return
    z.measure()
    alone = [Prepared([replace(view, weight=1.0)], z.sample_ids) for view in z.views]
    svds = current_job().together(
        [
            partial(truncated_svd, own, min(block_width(k + 2) - 2, *own.shape), tol=_SUBSPACE_TOL, rng=generator)
            for own, generator in zip(alone, rng.spawn(len(alone)), strict=True)
        ]
    )
    scores = [svd.u * svd.d for svd in svds]
    if equalise:
        _equalise_by_sample(z.views, present)
    for view, svd, own, has in zip(z.views, svds, completed(scores, present, scores, present), present, strict=True):
        if not has.all() and len(svd.d):
            _fill(view, svd, own * ~has[:, None])


def as_projected(z: Prepared, parts: np.ndarray, response: str | None = None) -> np.ndarray:
    """Block scores whose absent rows are those that ``transform`` will give, which knows nothing but the fit."""
    if all(len(view.rows.present) == z.shape[0] for view in z.views):
        return parts
    used = [number for number, name in enumerate(z.names) if name != response]
    present = np.stack([z.views[number].rows.rows >= 0 for number in used])
    out = parts.copy()
    out[used] = completed(list(parts[used]), present, list(parts[used]), present)
    return out


def completed(
    scores: Sequence[np.ndarray], present: np.ndarray, trained: Sequence[np.ndarray], trained_present: np.ndarray
) -> list[np.ndarray]:
    """Each block's scores (n, any), with the rows that ``present`` (blocks, n) denies predicted from the others.

    The regressions, one for each block and pattern of presence, are learned on ``trained``.
    """
    out = [own.copy() for own in scores]
    lacking = np.flatnonzero(~present.all(axis=0))
    patterns, which = np.unique(present[:, lacking].T, axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        rows = lacking[which.ravel() == number]
        for block in np.flatnonzero(~pattern).tolist():
            sources, shared = _sources(trained_present, block, np.flatnonzero(pattern))
            target = trained[block][shared]
            out[block][rows] = target.mean(axis=0)
            if sources:
                known = np.hstack([trained[source][shared] for source in sources])
                new = np.hstack([scores[source][rows] for source in sources]) - known.mean(axis=0)
                out[block][rows] += new @ _ridge_slopes(known - known.mean(axis=0), target - target.mean(axis=0))
    return out


def _sources(present: np.ndarray, block: int, candidates: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The blocks that enough samples have together with this one, and those samples."""
    sources: list[int] = []
    shared = present[block]
    for source in sorted(candidates.tolist(), key=lambda other: -(present[other] & present[block]).sum()):
        both = shared & present[source]
        if both.sum() >= max(_FEWEST_SAMPLES, shared.sum() / 4 if sources else 0):
            sources, shared = [*sources, source], both
    return sources, shared


def _ridge_slopes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of centred y on centred x, with each column's ridge chosen by generalised cross-validation."""
    if not x.any():
        return np.zeros((x.shape[1], y.shape[1]))
    u, d, turn = np.linalg.svd(x, full_matrices=False)
    along = u.T @ y
    damped = d / (d**2 + _RIDGES[:, None] * d[0] ** 2)
    errors = np.square(y - u @ along).sum(axis=0) + np.square(1 - damped * d) @ along**2
    # Counting each degree of freedom 1.4 times stops the criterion from interpolating a few samples.
    freedom = np.maximum(len(x) - 1 - 1.4 * (damped * d).sum(axis=1), 1e-9)
    return turn.T @ (damped[np.argmin(errors / freedom[:, None] ** 2, axis=0)].T * along)


def _fill(view: View, svd: SVD, predicted: np.ndarray) -> None:
    # The absent samples need not be average ones, so the block is centred again on all samples.
    predicted = predicted - predicted.mean(axis=0)
    added = np.einsum("fr,fr->f", svd.v @ (predicted.T @ predicted), svd.v)
    view.rows = replace(view.rows, fill=(predicted, (svd.u / svd.d)[view.rows.present]))
    view.measured = replace(view.stats, sum_of_squares=view.stats.sum_of_squares + added)


def _equalise_by_sample(views: Sequence[View], present: np.ndarray) -> None:
    """Equal sums of squares would give a block more weight the fewer samples it has."""
    variances = np.array([view.stats.sum_of_squares.sum() for view in views]) / (present.sum(axis=1) - 1)
    for view, variance in zip(views, variances, strict=True):
        view.weight = float(np.sqrt(variances[variances > 0].mean() / variance)) if variance else 1.0
