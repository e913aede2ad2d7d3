"""A t-SNE map of the samples."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from moss_ooc import settings
from moss_ooc.checks import checked_count
from moss_ooc.explore.inputs import Components, points_of
from moss_ooc.messages import counted, require

_FEWEST_SAMPLES = 7
_PLACING_NEIGHBOURS = 12
# The spread of a start that leaves the optimiser free to rearrange it.
_START_SPREAD = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class Embedding:
    """A map of the samples.

    Attributes
    ----------
    coordinates
        Columns ``x`` and ``y``, indexed by sample ID.
    divergences
        The Kullback-Leibler divergence that each start reached. The map is that of the lowest.
    perplexity
        The one used, which is at most a third of the number of samples.
    landmarks
        Positions of the samples that t-SNE itself arranged. The others were placed among them.
    points
        (n, d): what was mapped, centred and brought to unit scale as a whole.
    """

    coordinates: pd.DataFrame
    divergences: np.ndarray
    perplexity: float
    landmarks: np.ndarray
    points: np.ndarray

    def __repr__(self) -> str:
        n, placed = len(self.coordinates), len(self.landmarks) < len(self.coordinates)
        return (
            f"Embedding: t-SNE of {counted(n, 'sample')}{f' on {len(self.landmarks):,} landmarks' if placed else ''}, "
            f"perplexity {self.perplexity:g}, KL divergence {self.divergences.min():.3f} "
            f"(best of {counted(len(self.divergences), 'start')})"
        )


def embed(
    fit: Any,
    components: Components = None,
    *,
    perplexity: float = 30,
    starts: int = 4,
    landmarks: int = 3000,
    rng: Any = 0,
) -> Embedding:
    """Map the samples' scores to two dimensions with t-SNE. Needs the "tsne" extra.

    Parameters
    ----------
    fit
        A `Fit`, or any table of samples in rows.
    components
        Numbers from 1. Default: all.
    perplexity
        About how many neighbours each sample has.
    starts
        The first starts from the principal axes, the others at random. The lowest divergence wins.
    landmarks
        With more samples than this, t-SNE arranges this many, and the others are placed among their nearest ones.
    rng
        Seed or generator.
    """
    starts, landmarks = checked_count(starts, "starts"), checked_count(landmarks, "landmarks", 100)
    if not isinstance(perplexity, Real) or not perplexity >= 1:
        raise ValueError(f"perplexity={perplexity!r} is not possible. Give a number of at least 1, such as 30.")
    ids, points = points_of(fit, components)
    if len(points) < _FEWEST_SAMPLES:
        raise ValueError(f"t-SNE needs {_FEWEST_SAMPLES} samples, and there are {len(points)}. Plot the scores.")
    rng = np.random.default_rng(rng)
    points = points - points.mean(axis=0)
    points /= points.std()
    chosen = _landmarks(points, landmarks, rng)
    used = min(float(perplexity), (len(chosen) - 1) / 3)
    maps, divergences = _tsne(points[chosen], used, starts, rng)
    best = maps[int(np.argmin(divergences))]
    coordinates = best if len(chosen) == len(points) else _placed(points, chosen, best)
    index = pd.Index(ids.astype(object), dtype=object, name="sample")
    return Embedding(pd.DataFrame(coordinates, index, ["x", "y"]), divergences, used, chosen, points)


def _tsne(
    points: np.ndarray, perplexity: float, starts: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], np.ndarray]:
    library = require("openTSNE", "tsne", "A t-SNE map")
    affinities = library.affinity.PerplexityBasedNN(points, perplexity, method="exact", random_state=0)
    firsts = _START_SPREAD * rng.standard_normal((starts, len(points), 2))
    axes = points @ np.linalg.eigh(points.T @ points)[1][:, :-3:-1]
    firsts[0] *= 0.01
    firsts[0, :, : axes.shape[1]] += axes * (_START_SPREAD / axes[:, 0].std())
    method = "bh" if len(points) < 10_000 else "fft"

    def optimised(first: np.ndarray) -> Any:
        # The optimiser scales the affinities in place while it exaggerates them.
        own = library.affinity.PrecomputedAffinities(affinities.P.copy(), normalize=False)
        return library.TSNE(negative_gradient_method=method, n_jobs=1).fit(affinities=own, initialization=first)

    # One thread for each start, so that the map does not depend on the number of threads.
    with threadpool_limits(1), ThreadPoolExecutor(settings.current().threads) as pool:
        maps = list(pool.map(optimised, firsts))
    return [np.array(each) for each in maps], np.array([each.kl_divergence for each in maps])


def _nearest(references: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=_PLACING_NEIGHBOURS, n_jobs=settings.current().threads)
    return search.fit(references).kneighbors(points)


def _landmarks(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Two thirds at random, and the rest where those are scarce, so that a rare group keeps its own island."""
    if len(points) <= count:
        return np.arange(len(points))
    order, first = rng.permutation(len(points)), 2 * count // 3
    gaps = _nearest(points[order[:first]], points[order[first:]])[0][:, -1]
    # The largest of these keys are a draw without replacement, in proportion to the weights.
    keys = gaps**3 / rng.exponential(size=len(gaps))
    return np.sort(np.concatenate([order[:first], order[first:][np.argsort(-keys)[: count - first]]]))


def _placed(points: np.ndarray, chosen: np.ndarray, layout: np.ndarray) -> np.ndarray:
    """Each sample at a weighted mean of its nearest landmarks, without those that the map has put elsewhere."""
    distances, neighbours = _nearest(points[chosen], points)
    spots = layout[neighbours]
    weights = np.exp(-3 * np.square(distances / np.maximum(distances[:, -1:], 1e-300)))
    # A plain mean would strew samples between the islands, and join them up.
    reach = 2 * np.median(_nearest(layout, layout)[0][:, -1]) + 1e-12
    place = spots[:, 0]
    for _ in range(2):
        near = weights * np.exp(-np.square(spots - place[:, None]).sum(axis=2) / (2 * reach**2))
        place = np.einsum("nj,njd->nd", near, spots) / near.sum(axis=1, keepdims=True)
    place[chosen] = layout
    return place
