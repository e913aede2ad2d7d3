"""A minimum spanning tree of mutual reachability, by Borůvka's method on a k-d tree, in memory linear in n."""

from __future__ import annotations

import numpy as np
from numba import njit

_LEAF_SIZE = 24


def spanning_tree(points: np.ndarray, core: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Edges (n - 1, 2) and their rising weights, where a to b weighs ``max(core[a], core[b], |a - b|)``."""
    depth = int(np.ceil(np.log2(max(len(points) / _LEAF_SIZE, 1))))
    order, spans, boxes = _kd_tree(points, depth)
    edges, weights = _boruvka(points[order], core[order], spans, boxes)
    rising = np.argsort(weights, kind="stable")
    return order[edges[rising]], weights[rising]


def _kd_tree(points: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An order of the points, and each node's span in it and bounding box. Node i has children 2i + 1 and 2i + 2."""
    n_nodes = 2 ** (depth + 1) - 1
    order, spans = np.arange(len(points)), np.empty((n_nodes, 2), np.int64)
    boxes = np.empty((n_nodes, 2, points.shape[1]))
    spans[0] = 0, len(points)
    for node in range(n_nodes):
        start, stop = spans[node]
        own = points[order[start:stop]]
        boxes[node] = own.min(axis=0), own.max(axis=0)
        if node < n_nodes // 2:
            half, widest = (stop - start) // 2, np.argmax(boxes[node, 1] - boxes[node, 0])
            order[start:stop] = order[start:stop][np.argpartition(own[:, widest], half)]
            spans[2 * node + 1 : 2 * node + 3] = (start, start + half), (start + half, stop)
    return order, spans, boxes


@njit(nogil=True, cache=True)
def root(parent: np.ndarray, point: int) -> int:
    while parent[point] != point:
        parent[point] = parent[parent[point]]
        point = parent[point]
    return point


@njit(nogil=True, cache=True)
def _boruvka(
    points: np.ndarray, core: np.ndarray, spans: np.ndarray, boxes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n, first_leaf = len(points), len(spans) // 2
    edges, weights, found = np.empty((n - 1, 2), np.int64), np.empty(n - 1), 0
    parent, piece = np.arange(n), np.arange(n)
    sole, least_core = np.empty(len(spans), np.int64), np.empty(len(spans))
    stack = np.empty(128, np.int64)
    # No edge from a point out of its piece is lighter than its floor. Pieces only grow, so floors only rise.
    floor = core.copy()
    while found < n - 1:
        for node in range(len(spans) - 1, -1, -1):
            if node >= first_leaf:
                sole[node], least_core[node] = piece[spans[node, 0]], np.inf
                for j in range(spans[node, 0], spans[node, 1]):
                    least_core[node] = min(least_core[node], core[j])
                    if piece[j] != sole[node]:
                        sole[node] = -1
            else:
                left, right = 2 * node + 1, 2 * node + 2
                sole[node] = sole[left] if sole[left] == sole[right] else -1
                least_core[node] = min(least_core[left], least_core[right])
        best, inside, outside = np.full(n, np.inf), np.full(n, -1), np.full(n, -1)
        for i in range(n):
            own = piece[i]
            if floor[i] >= best[own]:
                continue
            stack[0], height = 0, 1
            while height and floor[i] < best[own]:
                height -= 1
                node = stack[height]
                if sole[node] == own or least_core[node] >= best[own] or _gap(points, i, boxes, node) >= best[own]:
                    continue
                if node < first_leaf:
                    near, far = 2 * node + 1, 2 * node + 2
                    if _gap(points, i, boxes, far) < _gap(points, i, boxes, near):
                        near, far = far, near
                    stack[height], stack[height + 1] = far, near
                    height += 2
                    continue
                for j in range(spans[node, 0], spans[node, 1]):
                    if piece[j] != own and core[j] < best[own]:
                        weight = max(core[i], core[j], distance(points, i, j))
                        if weight < best[own]:
                            best[own], inside[own], outside[own] = weight, i, j
            floor[i] = best[own]
        for own in range(n):
            if inside[own] >= 0:
                a, b = root(parent, inside[own]), root(parent, outside[own])
                if a != b:
                    parent[a] = b
                    edges[found, 0], edges[found, 1], weights[found] = inside[own], outside[own], best[own]
                    found += 1
        for i in range(n):
            piece[i] = root(parent, i)
    return edges, weights


@njit(nogil=True, cache=True, inline="always")
def distance(points: np.ndarray, i: int, j: int) -> float:
    total = 0.0
    for axis in range(points.shape[1]):
        total += (points[i, axis] - points[j, axis]) ** 2
    return np.sqrt(total)


@njit(nogil=True, cache=True, inline="always")
def _gap(points: np.ndarray, i: int, boxes: np.ndarray, node: int) -> float:
    total = 0.0
    for axis in range(points.shape[1]):
        total += max(boxes[node, 0, axis] - points[i, axis], points[i, axis] - boxes[node, 1, axis], 0.0) ** 2
    return np.sqrt(total)
