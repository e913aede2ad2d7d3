"""A prepared matrix that is small enough to keep in memory, with the operator's products."""

from __future__ import annotations

import numpy as np

from moss_ooc.blocks.spans import slices
from moss_ooc.engine import kernels
from moss_ooc.engine.job import local_threads
from moss_ooc.engine.operator import Operator
from moss_ooc.engine.plan import SMALLEST_TASK_BYTES
from moss_ooc.engine.reduction import Partial, reduce_pieces

_BLAS_BYTES = 2**20
# Up to this share of the samples, picking them out is faster than a whole product.
_FEW_SAMPLES = 0.04


class Held(Operator):
    """The matrix (n, m) whose columns are the rows of ``rows`` (m, n), split into blocks at ``edges``.

    ``room`` is an array that starts with the rows, and that `rearranged` may overwrite.
    """

    def __init__(self, rows: np.ndarray, edges: np.ndarray | None = None, room: np.ndarray | None = None) -> None:
        self.rows, self.dtype = rows if rows.strides[1] == rows.itemsize else np.ascontiguousarray(rows), rows.dtype
        self.shape = (rows.shape[1], rows.shape[0])
        self.edges = np.array([0, len(rows)]) if edges is None else edges
        self.room = rows[:0] if room is None else room
        self._suits_blas = rows.nbytes <= _BLAS_BYTES and (rows.dtype == np.float64 or not rows.size)
        self._centres = np.zeros(len(rows), rows.dtype)

    def rearranged(self, stay: np.ndarray, are_old: np.ndarray, new: Held, edges: np.ndarray) -> Held:
        """The columns that ``stay``, at the places that ``are_old``, and ``new`` between them. Uses this matrix up.

        Moving rows within their memory takes a tenth of the time that fresh memory does.
        """
        moves = list(zip(np.flatnonzero(stay).tolist(), np.flatnonzero(are_old).tolist(), strict=True))
        # In this order no row is overwritten before it has moved.
        for source, target in [m for m in moves if m[1] < m[0]] + [m for m in reversed(moves) if m[1] > m[0]]:
            self.room[target] = self.room[source]
        self.room[np.flatnonzero(~are_old)] = new.rows
        return Held(self.room[: len(are_old)], edges, self.room)

    def rmatmul(self, u: np.ndarray) -> np.ndarray:
        if self._suits_blas:
            return np.dot(self.rows, u)
        if np.count_nonzero(u[:, 0]) < _FEW_SAMPLES * len(u):
            used = np.flatnonzero(u.T.any(axis=0))
            if len(used) < _FEW_SAMPLES * len(u):
                return np.dot(self.rows.take(used, axis=1), u[used])
        operand, out = kernels.thin_copy(u.T, self.dtype), np.empty((self.shape[1], u.shape[1]))

        def work(_: None, part: slice) -> Partial:
            out[part] = kernels.dots(self.rows[part], self.shape[0], self._centres[part], operand)[:, : u.shape[1]]
            return {}

        reduce_pieces(work, None, self._parts(), threads=local_threads(), local=True)
        return out

    def matmul(self, v: np.ndarray) -> np.ndarray:
        if self._suits_blas:
            return np.dot(self.rows.T, v)

        def work(_: None, part: slice) -> Partial:
            out = kernels.thin_zeros(v.shape[1], self.shape[0], self.dtype)
            kernels.combine(self.rows[part], self.shape[0], self._centres[part], v[part], out)
            return {"sum": out[: v.shape[1], : self.shape[0]].astype(np.float64)}

        return reduce_pieces(work, None, self._parts(), threads=local_threads(), local=True)["sum"].T

    def block_matmul(self, v: np.ndarray) -> np.ndarray:
        return np.stack([Held(self.rows[block]).matmul(v[block]) for block in self.blocks])

    def gram(self) -> np.ndarray:
        rows = self.rows.astype(np.float64, copy=False)
        return np.dot(rows, rows.T) if self.is_tall else np.dot(rows.T, rows)

    def columns(self, index: np.ndarray) -> Held:
        return self if len(index) == len(self.rows) else Held(self.rows[index], np.searchsorted(index, self.edges))

    def sums_of_squares(self) -> np.ndarray:
        return np.einsum("fs,fs->f", self.rows, self.rows, dtype=np.float64)

    def _parts(self) -> list[slice]:
        count = int(np.clip(self.rows.nbytes // SMALLEST_TASK_BYTES, 1, local_threads()))
        return slices(np.linspace(0, len(self.rows), count + 1).astype(int))
