"""What a visitor sees inside a task: a strip of Z, with all samples of some features of one block."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from moss_ooc.engine import kernels
from moss_ooc.engine.reduction import Partial
from moss_ooc.engine.tiles import Tiles
from moss_ooc.prepare.rows import RowMap
from moss_ooc.prepare.statistics import Rules, measure

# Keys of a task's result are (visit, kind, name), and (visit, FEATURES, name, first feature).
FEATURES, SAMPLES, SUMS = "features", "samples", "sums"
MEAN, SCALE, MEASURED, _CENTRES = "_mean", "_scale", "_measured.", "_centres"


class InfiniteCell(Exception):
    """Arguments: the visit, the feature, the stored sample, and the value."""


@dataclass(frozen=True, eq=False)
class Frame:
    """The part of a visit that every task needs. ``left`` holds operands over the stored samples, (k, n_stored)."""

    visitor: Callable[[Strip], None]
    rows: RowMap
    left: dict[str, np.ndarray]
    weight: float
    rules: Rules | None  # None once the statistics are known


class Strip:
    """One visit's state in a task. It moves from strip to strip, and gathers what the visitor leaves with it."""

    tiles: Tiles

    def __init__(self, visit: int, frame: Frame, dtype: np.dtype, first: int, right: dict[str, np.ndarray]) -> None:
        self._visit, self._frame, self._dtype, self._first, self._right = visit, frame, dtype, first, right
        self.rows = frame.rows
        self._left = {name: kernels.thin_copy(vectors, dtype) for name, vectors in frame.left.items()}
        self._basis = None
        if frame.rules is not None and self.rows.basis.shape[1]:
            self._basis = kernels.thin_copy(self.rows.scatter(self.rows.basis.T), dtype)
        if MEAN in right:
            self._right = right | {_CENTRES: right[MEAN].astype(dtype), SCALE: right[SCALE] * frame.weight}
        self._features: dict[str, list[np.ndarray]] = {}
        self._samples: dict[str, tuple[int, np.ndarray]] = {}
        self._sums: dict[str, Any] = {}

    def operand(self, name: str) -> np.ndarray:
        """This strip's rows of a feature-side operand."""
        features = self.tiles.features
        return self._right[name][features.start - self._first : features.stop - self._first]

    def rmatmul(self, name: str) -> np.ndarray:
        """The strip's rows of Z'U, (features, k), for the sample-side operand of this name."""
        products = self.tiles.dots(self._centres, self._left[name])
        return products[:, : len(self._frame.left[name])] * self._scale[:, None]

    def matmul(self, name: str, weights: np.ndarray) -> None:
        """Add the strip times ``weights`` (features, k) to the sample-side output of this name."""
        self.tiles.combine(self._centres, weights * self._scale[:, None], self._output(name, weights.shape[1]))

    def chain(self, operand: str, output: str) -> np.ndarray:
        """`rmatmul`, and `matmul` of what it returns, while the cells are in the cache."""
        columns = len(self._frame.left[operand])
        out = self._output(output, columns)
        return self.tiles.chain(self._centres, self._scale, self._left[operand], out)[:, :columns]

    def dense(self, dtype: np.typing.DTypeLike = np.float64) -> Iterator[tuple[slice, np.ndarray]]:
        """The strip itself in parts of bounded size: positions in the strip, and values (features, n)."""
        for start in range(0, self.tiles.n_features, self.tiles.dense_height):
            part = slice(start, min(start + self.tiles.dense_height, self.tiles.n_features))
            values = self.tiles.standardised(self._mean, self._scale, dtype, part)
            yield part, self.rows.to_samples(values, has_mean=False)

    def missing(self, part: slice) -> np.ndarray:
        """Which cells of a part that `dense` gave were missing or absent, (features, n)."""
        return self.tiles.missing(part)[:, self.rows.rows] | (self.rows.rows < 0)

    def emit(self, name: str, values: np.ndarray) -> None:
        """Append rows to the feature-side output of this name: one for each feature, in order."""
        self._features.setdefault(name, []).append(values)

    def add(self, name: str, value: np.ndarray) -> None:
        """Add to the block's sum of this name. The strip takes over the array."""
        if name in self._sums:
            self._sums[name] += value
        else:
            self._sums[name] = np.asarray(value, np.float64)

    def visit(self, tiles: Tiles) -> None:
        self.tiles = tiles
        if self._frame.rules is not None:
            stats = measure(tiles, self.rows, self._basis, self._frame.rules)
            self._refuse_infinite(stats.mean)
            for name, values in stats.arrays().items():
                self.emit(MEASURED + name, values)
        if MEAN in self._right:
            self._mean, self._centres, self._scale = self.operand(MEAN), self.operand(_CENTRES), self.operand(SCALE)
        else:
            self._mean, self._centres = stats.mean, stats.mean.astype(self._dtype)
            self._scale = stats.scale * self._frame.weight
        self._frame.visitor(self)
        del self.tiles

    def result(self) -> Partial:
        result: Partial = {(self._visit, SUMS, name): value for name, value in self._sums.items()}
        for name, (columns, out) in self._samples.items():
            result[self._visit, SAMPLES, name] = out[:columns, : self.rows.n_stored].astype(np.float64)
        for name, parts in self._features.items():
            result[self._visit, FEATURES, name, self._first] = np.concatenate(parts) if parts[1:] else parts[0]
        return result

    def _output(self, name: str, columns: int) -> np.ndarray:
        if name not in self._samples:
            self._samples[name] = columns, kernels.thin_zeros(columns, self.rows.n_stored, self._dtype)
        return self._samples[name][1]

    def _refuse_infinite(self, mean: np.ndarray) -> None:
        for feature in np.flatnonzero(~np.isfinite(mean))[:1].tolist():
            values = np.concatenate([tile[feature] for _, tile in self.tiles])
            sample = int(np.nanargmax(np.abs(values)))
            raise InfiniteCell(self._visit, self.tiles.features.start + feature, sample, float(values[sample]))
