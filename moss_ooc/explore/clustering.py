"""Groups of samples, by density."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.checks import checked_count
from moss_ooc.explore import inputs
from moss_ooc.explore.criteria import Homogeneity, Silhouette
from moss_ooc.explore.density import DensityTree
from moss_ooc.explore.embedding import Embedding
from moss_ooc.messages import counted, warn

_RADII = 100
# Kaufman and Rousseeuw's bound for "no substantial structure".
_WEAKEST_SILHOUETTE = 0.25
# A share of the best silhouette, and a ratio of radii.
_NEARLY_BEST, _LASTING_RANGE = 0.9, 1.25


@dataclass(frozen=True, eq=False, repr=False)
class Clusters:
    """A partition of the samples. It can be given wherever labels are taken.

    Attributes
    ----------
    labels
        By sample ID: 1 for the largest cluster, 2 for the next, and 0 for unassigned samples.
    method, radius
        The radius is None for HDBSCAN, and if none gave clusters.
    criterion, score
        "silhouette" or "homogeneity", and its value: NaN with fewer than two clusters.
    tuning
        For each radius tried: ``radius``, ``clusters``, the share ``unassigned``, ``score`` and ``chosen``.
    embedding
        The map that was clustered, if it was one.
    """

    labels: pd.Series
    method: str
    radius: float | None
    criterion: str
    score: float
    tuning: pd.DataFrame | None = None
    embedding: Embedding | None = None

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max())

    def to_pandas(self) -> pd.Series:
        """The clusters as a Categorical, with NaN for unassigned samples."""
        names = [str(number + 1) for number in range(self.n_clusters)]
        return pd.Series(pd.Categorical.from_codes(self.labels - 1, names), self.labels.index, name="cluster")

    def __repr__(self) -> str:
        radius = "" if self.radius is None else f" at radius {self.radius:.3g}"
        score = "" if np.isnan(self.score) else f", {self.criterion} {self.score:.2f}"
        return (
            f"Clusters: {self.n_clusters:,} by {self.method.upper()}{radius}{score}; "
            f"{(self.labels == 0).sum():,} of {counted(len(self.labels), 'sample')} unassigned"
        )


def cluster(
    points: Any,
    components: inputs.Components = None,
    *,
    method: str = "dbscan",
    radius: float | Iterable[float] | None = None,
    annotations: Any = None,
    min_samples: int | None = None,
    min_size: int | None = None,
    max_unassigned: float = 0.1,
    rng: Any = 0,
) -> Clusters:
    """Find dense groups of samples, on a t-SNE map (as MOSS does) or directly in a fit's scores.

    Parameters
    ----------
    points
        An `Embedding`, a `Fit`, or any table of samples in rows. The partitions of a map are judged by their
        silhouette in the scores that were mapped.
    components
        Of a fit, numbered from 1. Default: all.
    method
        ``"dbscan"`` or ``"hdbscan"``, which needs no radius.
    radius
        One to use, or several to choose from. Default: 100 that span the possible partitions.
    annotations
        Classes, or a table of 0/1 memberships. The radius then maximises their homogeneity, not the silhouette.
    min_samples
        Samples within the radius, itself included, that make a sample core. Default: 5, or n / 5,000 if more.
    min_size
        Smaller clusters are left unassigned. Default: 10, but at least n / 2,000 and at most n / 4.
    max_unassigned
        A radius that leaves out a larger share of the samples is not chosen.
    rng
        Seed or generator of the samples that are scored.
    """
    if method not in ("dbscan", "hdbscan"):
        raise ValueError(f'method={method!r} is not known. Use "dbscan" or "hdbscan".')
    if method == "hdbscan" and (radius is not None or annotations is not None):
        raise ValueError('HDBSCAN has no radius to set or tune. Leave out radius and annotations, or use "dbscan".')
    if not isinstance(max_unassigned, Real) or not 0 <= max_unassigned < 1:
        raise ValueError(f"max_unassigned={max_unassigned!r} is not possible. Give a share under 1, such as 0.1.")
    radii = None if radius is None else _checked_radii(radius)
    ids, values = inputs.points_of(points, components)
    n, rng = len(ids), np.random.default_rng(rng)
    min_samples = max(5, n // 5000) if min_samples is None else checked_count(min_samples, "min_samples")
    if min_samples > n:
        raise ValueError(f"min_samples={min_samples} is more than the {counted(n, 'sample')}. Give a smaller number.")
    if min_size is None:
        min_size = max(2, min(10, n // 4), n // 2000)
    min_size = checked_count(min_size, "min_size", 2 if method == "hdbscan" else 1)
    # t-SNE inflates large groups and draws small ones together, so a map's own silhouette prefers wrong partitions.
    embedding = points if isinstance(points, Embedding) else None
    space = values if embedding is None else embedding.points
    judge = Silhouette(space, rng) if annotations is None else Homogeneity(inputs.label_table(ids, annotations), rng)

    tree, tuning, chosen = DensityTree(values, min_samples), None, None
    if method == "hdbscan":
        codes = tree.hdbscan(min_size)
    elif radii is not None and len(radii) == 1:
        codes = tree.dbscan(chosen := float(radii[0]), min_size)
    else:
        radii = _spanning_radii(tree, max_unassigned) if radii is None else radii
        tuning = _tuned(tree, radii, min_size, max_unassigned, judge)
        if tuning["chosen"].any():
            codes = tree.dbscan(chosen := float(tuning["radius"][tuning["chosen"]].iloc[0]), min_size)
        else:
            warn(
                f"No radius gives distinct clusters with at most {max_unassigned:.0%} of the samples unassigned, "
                "so all samples form one cluster."
            )
            codes = np.zeros(n, int)
    labels = pd.Series(codes + 1, pd.Index(ids.astype(object), dtype=object, name="sample"), name="cluster")
    criterion = "silhouette" if annotations is None else "homogeneity"
    return Clusters(labels, method, chosen, criterion, judge(codes) if codes.max() > 0 else np.nan, tuning, embedding)


def _checked_radii(radius: Any) -> np.ndarray:
    given = list(radius) if isinstance(radius, Iterable) else [radius]
    if not given or not all(isinstance(each, Real) and 0 <= float(each) < np.inf for each in given):
        raise ValueError(f"radius={radius!r} is not possible. Give a distance, or several to choose from.")
    return np.unique(np.array(given, float))


def _spanning_radii(tree: DensityTree, max_unassigned: float) -> np.ndarray:
    """From the smallest radius that can assign enough samples to the one that joins them all."""
    positive = tree.weights[tree.weights > 0]
    smallest = max(np.quantile(tree.reach, 1 - max_unassigned, method="lower"), positive[0] / 2)
    return np.unique(np.geomspace(smallest, positive[-1], _RADII))


def _tuned(
    tree: DensityTree, radii: np.ndarray, min_size: int, max_unassigned: float, judge: Callable[[np.ndarray], float]
) -> pd.DataFrame:
    rows, previous, score = [], np.empty(0), np.nan
    for radius in radii:
        codes = tree.dbscan(radius, min_size)
        unassigned = np.mean(codes < 0)
        if not np.array_equal(codes, previous):
            score = judge(codes) if codes.max() > 0 and unassigned <= max_unassigned else np.nan
        rows.append((radius, codes.max() + 1, unassigned, score))
        previous = codes
    table = pd.DataFrame(rows, columns=["radius", "clusters", "unassigned", "score"]).assign(chosen=False)
    if table["score"].max() > (_WEAKEST_SILHOUETTE if isinstance(judge, Silhouette) else 0):
        candidates = _finest_of_the_best(table) if isinstance(judge, Silhouette) else table
        # Of equally good radii the largest, which splits the least.
        table.loc[candidates["score"][::-1].idxmax(), "chosen"] = True
    return table


def _finest_of_the_best(table: pd.DataFrame) -> pd.DataFrame:
    """The radii with the best number of clusters, or with a larger one that lasts and scores nearly as well.

    The mean silhouette hardly changes when a small island joins a large group, and may even rise.
    """
    good = table[table["score"] >= _NEARLY_BEST * table["score"].max()]
    radii = good.groupby("clusters")["radius"]
    lasting = (radii.max() > _LASTING_RANGE * radii.min()).loc[lambda lasts: lasts].index
    return good[good["clusters"] == max([good["clusters"][good["score"][::-1].idxmax()], *lasting])]
