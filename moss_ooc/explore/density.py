"""Density clusters at every radius from one tree.

Two samples are core samples of one DBSCAN cluster exactly if a path of edges no heavier than the radius joins them
in the spanning tree of mutual reachability (Campello, Moulavi and Sander 2013).
"""

from __future__ import annotations

import numpy as np
from numba import njit
from scipy.spatial import KDTree

from moss_ooc import settings
from moss_ooc.explore.spanning import root, spanning_tree

_NEIGHBOURS_AT_ONCE = 2**20


class DensityTree:
    """``reach`` (n,) is the smallest radius at which a sample is in a cluster, and ``host`` the core that holds it."""

    def __init__(self, points: np.ndarray, min_samples: int) -> None:
        search, threads, n = KDTree(points), settings.current().threads, len(points)
        step = max(1, _NEIGHBOURS_AT_ONCE // min_samples)
        self.core = search.query(points, [min_samples], workers=threads)[0][:, 0]
        self.reach, self.host = np.empty(n), np.empty(n, np.int64)
        # A sample that is not core has fewer than min_samples within the radius, so its host is among these.
        for start in range(0, n, step):
            rows = slice(start, start + step)
            distances, neighbours = search.query(points[rows], range(1, min_samples + 1), workers=threads)
            needed = np.maximum(distances, self.core[neighbours])
            self.reach[rows] = needed.min(axis=1)
            self.host[rows] = neighbours[np.arange(len(needed)), needed.argmin(axis=1)]
        self.edges, self.weights = spanning_tree(points, self.core)

    def dbscan(self, radius: float, min_size: int) -> np.ndarray:
        """Codes (n,) from 0 by falling size, with -1 for noise and for clusters under `min_size`."""
        pieces = _pieces(self.edges[: np.searchsorted(self.weights, radius, side="right")], len(self.core))
        return by_size(np.where(self.reach <= radius, pieces[self.host], -1), min_size)

    def hdbscan(self, min_size: int) -> np.ndarray:
        """As `dbscan`, for the clusters that last longest as the radius changes."""
        from scipy.sparse import coo_matrix
        from sklearn.cluster import HDBSCAN

        # The tree has the hierarchy of the full matrix. A stored zero would count as a missing edge.
        weights = np.maximum(self.weights, 1e-12 * self.weights[-1] or 1.0)
        ends = self.edges.T.astype(np.int32)
        graph = coo_matrix((weights, tuple(ends)), shape=(len(self.core),) * 2).tocsr()
        model = HDBSCAN(min_cluster_size=min_size, min_samples=1, metric="precomputed", copy=False)
        return by_size(model.fit_predict(graph + graph.T), min_size)


def by_size(codes: np.ndarray, min_size: int) -> np.ndarray:
    sizes = np.bincount(codes + 1)[1:]
    large = np.flatnonzero(sizes >= min_size)
    renumbered = np.full(len(sizes) + 1, -1)
    renumbered[large[np.argsort(-sizes[large], kind="stable")]] = np.arange(len(large))
    return renumbered[codes]


@njit(nogil=True, cache=True)
def _pieces(edges: np.ndarray, n: int) -> np.ndarray:
    """For each sample, the first sample that these edges join it to."""
    parent = np.arange(n)
    for edge in range(len(edges)):
        a, b = root(parent, edges[edge, 0]), root(parent, edges[edge, 1])
        parent[max(a, b)] = min(a, b)
    for point in range(n):
        parent[point] = parent[parent[point]]
    return parent
