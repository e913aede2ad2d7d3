"""A block's update in sparse mCCA for more columns of weights than memory can hold: they never leave the tasks."""

from __future__ import annotations

from functools import partial

import numpy as np

from moss_ooc.linalg.l1_bound import BINS, feasible_scale, soft_threshold, tallied_levels, tally
from moss_ooc.prepare.prepared import Prepared
from moss_ooc.prepare.strip import Strip

TALLY_BYTES = 24 * BINS


def streamed_scores(block: Prepared, target: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """(n, c): the block times the bounded weights that agree best with each column of ``target``. Three passes."""
    width, left = target.shape[1], {"target": target}

    def tally_of(low: np.ndarray, step: np.ndarray) -> np.ndarray:
        return block.sweep(partial(_tally, low, step), left=left, sum_bytes=TALLY_BYTES * width).sums["tally"][0]

    largest = np.sqrt(block.sums_of_squares().max()) * np.linalg.norm(target, axis=0)
    visitor = partial(_shrunk_scores, tallied_levels(tally_of, largest, bounds))
    swept = block.sweep(visitor, left=left, sum_bytes=8 * width * block.views[0].rows.n_stored)
    first, second = swept.sums["norms"][0].copy()
    return swept.samples["scores"][0] * feasible_scale(first, second, bounds.copy())


def _tally(low: np.ndarray, step: np.ndarray, strip: Strip) -> None:
    strip.add("tally", tally(strip.rmatmul("target"), low, step))


def _shrunk_scores(levels: np.ndarray, strip: Strip) -> None:
    weights = np.ascontiguousarray(strip.rmatmul("target"))
    soft_threshold(weights, levels.copy(), np.ones(len(levels)))
    strip.matmul("scores", weights)
    strip.add("norms", np.stack([np.abs(weights).sum(axis=0), np.einsum("fc,fc->c", weights, weights)]))
