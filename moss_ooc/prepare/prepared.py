"""The prepared matrix Z as an operator. It is never written: each product is a pass."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial, reduce

import numpy as np

from moss_ooc.engine.held import Held
from moss_ooc.engine.job import current_job
from moss_ooc.engine.lockstep import sharers
from moss_ooc.engine.operator import Operator
from moss_ooc.engine.tiling import Tiling
from moss_ooc.prepare import slabs
from moss_ooc.prepare.rows import RowMap
from moss_ooc.prepare.statistics import FeatureStats
from moss_ooc.prepare.strip import FEATURES, MEAN, MEASURED, SAMPLES, SCALE, SUMS, Frame, Strip
from moss_ooc.prepare.sweep import Visit, keeps_strips, serve_visits
from moss_ooc.prepare.view import View

# A Gram matrix that costs fewer operations than this is built in float64 whatever the data's type.
_CHEAP_GRAM = 2e10
_HELD_SHARE, _ROOM = 0.95, 1.4


@dataclass(frozen=True)
class Swept:
    """A sweep's outputs by name, each as a list with one entry for each block that has features."""

    features: dict[str, list[np.ndarray]]
    samples: dict[str, list[np.ndarray]]
    sums: dict[str, list[np.ndarray]]


class Prepared(Operator):
    """Blocks side by side. Statistics are measured during the first pass, whatever that pass is for.

    With ``equalise``, that pass also sets the weights that give every block the same total variance.
    ``holdable`` is the share of the workspace that the rest of the fit leaves for held columns.
    """

    holdable = 0.7

    def __init__(self, views: Sequence[View], sample_ids: np.ndarray, *, equalise: bool = False) -> None:
        self.views, self.sample_ids, self._equalise = list(views), sample_ids, equalise
        self.edges = np.cumsum([0, *(view.source.shape[0] for view in views)])
        self.shape = (len(sample_ids), int(self.edges[-1]))
        # The least precise block sets the accuracy that can be reached.
        self.dtype = min((view.source.compute_dtype for view in views), key=lambda dtype: dtype.itemsize)

    @property
    def names(self) -> list[str]:
        return [view.name for view in self.views]

    def by_name(self, values: np.ndarray | None) -> dict[str, np.ndarray]:
        """Rows over all features, split into those of each block."""
        return {} if values is None else dict(zip(self.names, np.split(values, self.edges[1:-1]), strict=True))

    @cached_property
    def is_tall(self) -> bool:
        n, p = self.shape
        plan = current_job().plan
        if n <= p:
            return False
        if slabs.in_step(self.views, plan) and not slabs.is_one_large_slab(self.views):
            return True
        # The feature side now costs two reads a product, or runs on one core; the sample side does not, if it fits.
        strips_fit = all(keeps_strips(Tiling.of(view.source), plan) for view in self.views)
        return not strips_fit or 8 * n * 200 > self.workspace

    def sweep(
        self,
        visitor: Callable[[Strip], None],
        *,
        left: Mapping[str, np.ndarray] | None = None,
        right: Mapping[str, np.ndarray] | None = None,
        sum_bytes: float = 0,
        feature_bytes: float = 0,
    ) -> Swept:
        """One pass, which calls ``visitor`` on every strip of Z. Workers must be able to unpickle it.

        ``left`` and ``right`` are operands by name, with one row for each sample or feature. For the memory
        plan, ``sum_bytes`` is the size of the visitor's sums and sample-side outputs, and ``feature_bytes``
        what it emits for each feature. Sample-side outputs come back as (n, k).
        """
        if self._equalise:
            self.measure()
        swept = self._sweep(visitor, left or {}, right or {}, sum_bytes, feature_bytes, weighted=True)
        for parts in swept.samples.values():
            parts[:] = [view.rows.to_samples(part).T for view, part in zip(self._filled, parts, strict=True)]
        return swept

    def measure(self) -> None:
        """Make the statistics and weights known, with a pass if there has been none."""
        if any(view.measured is None for view in self.views):
            self._sweep(_nothing, {}, {}, 0, 0)

    def sums_of_squares(self) -> np.ndarray:
        self.measure()
        return np.concatenate([view.stats.sum_of_squares * view.weight**2 for view in self.views])

    def rmatmul(self, u: np.ndarray) -> np.ndarray:
        return self._times(u, chain=False)[0]

    def products(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        g, swept = self._times(u, chain=True)
        return g, self._by_block(swept.samples["y"], power=2)

    def block_matmul(self, v: np.ndarray) -> np.ndarray:
        used = np.flatnonzero(v.any(axis=1))
        if not len(used):
            return np.zeros((len(self.views), self.shape[0], v.shape[1]))
        if len(used) < len(v) / 2 and all(view.measured is not None for view in self.views):
            return self.streamed_columns(used).block_matmul(v[used])
        views = self._filled
        if self.shape[0] > self.shape[1] and all(slabs.fit_slabs([view], current_job().plan) for view in views):
            self.measure()
            out = np.zeros((len(self.views), v.shape[1], self.shape[0]))
            for view, block, part in zip(self.views, self.blocks, out, strict=True):
                if view in views:
                    scores = self._slabs(slabs.SlabQuery(slabs.SCORES, [view], v[block]))
                    part[...] = view.rows.to_samples(scores[:, 0].T)
            return out.transpose(0, 2, 1)
        return self._by_block(self._sweep(_combine, {}, {"v": v}, self._thin_bytes(v), 0).samples["y"], power=1)

    def normal(self, x: np.ndarray) -> np.ndarray:
        if not self.is_tall:
            swept = self._sweep(partial(_multiply, emit=False, chain=True), {"u": x}, {}, self._thin_bytes(x), 0)
            totals: dict[RowMap, np.ndarray] = {}
            for view, y in zip(self._filled, swept.samples["y"], strict=True):
                y = view.weight**2 * y
                totals[view.rows] = np.add(y, totals[view.rows], out=y) if view.rows in totals else y
            return reduce(np.add, (rows.to_samples(y).T for rows, y in totals.items()))
        if not slabs.in_step(self._filled, current_job().plan):
            return super().normal(x)
        self.measure()
        return self._slabs(slabs.SlabQuery(slabs.NORMAL, self._filled, x))

    def gram(self) -> np.ndarray:
        if not self.is_tall:
            return reduce(np.add, self.block_grams())
        if not slabs.in_step(self._filled, current_job().plan):
            return self.normal(np.eye(self.shape[1]))
        self.measure()
        return self._slabs(slabs.SlabQuery(slabs.GRAM, self._filled, dtype=self._gram_dtype))

    def gram_fits(self) -> bool:
        plan = current_job().plan
        if self.is_tall and not slabs.in_step(self._filled, plan):
            return 40 * self.shape[0] * self.shape[1] * len(self.views) < min(plan.per_task, self.workspace)
        size = 8 * self.shape[self.is_tall] ** 2
        room = plan.largest_task - (slabs.slab_bytes([view.source for view in self._filled]) if self.is_tall else 0)
        return 6 * size * sharers() < room and (3 + len(self.views)) * size < self.workspace

    def block_grams(self) -> list[np.ndarray]:
        """Z_b Z_b' for each block, (n, n), in one pass."""
        grams = self._sweep(partial(_gram, dtype=self._gram_dtype), {}, {}, 8 * self.shape[0] ** 2, 0).sums["gram"]
        return [np.multiply(gram, view.weight**2) for view, gram in zip(self._filled, grams, strict=True)]

    def columns(self, index: np.ndarray) -> Operator:
        streamed = self.streamed_columns(index)
        return streamed.held() if self.can_hold(len(index)) else streamed

    def can_hold(self, count: int) -> bool:
        room = _HELD_SHARE * self.workspace * self.holdable
        return bool(count * self.shape[0] * self.dtype.itemsize <= room)

    def streamed_columns(self, index: np.ndarray) -> Prepared:
        """The columns at these increasing positions, as an operator whose passes read only them."""
        self.measure()
        cuts = np.searchsorted(index, self.edges)
        views = [view.features(index[cuts[b] : cuts[b + 1]] - self.edges[b]) for b, view in enumerate(self.views)]
        return Prepared(views, self.sample_ids)

    def held(self) -> Held:
        """Z in memory. The caller has made sure that it fits."""
        dtype = self._held_dtype
        # Room for more columns, which takes no memory until it is used.
        room = np.empty((int(_ROOM * self.shape[1]), self.shape[0]), dtype)
        rows = room[: self.shape[1]]
        self.measure()
        visitor, row_bytes = partial(_emit, dtype=dtype), self.shape[0] * dtype.itemsize
        if len(rows):
            self._sweep(visitor, {}, {}, 0, row_bytes, weighted=True, into={"z": rows})
        return Held(rows, self.edges, room)

    def only(self, names: Sequence[str]) -> Prepared:
        """These blocks, with the weights that they have here. Statistics are shared with this operator."""
        if self._equalise:
            self.measure()
        return Prepared([view for view in self.views if view.name in names], self.sample_ids)

    def random_start(self, width: int, rng: np.random.Generator) -> np.ndarray:
        start = super().random_start(width, rng)
        if not self.is_tall:
            # Tied to the IDs, so that the order of the rows changes nothing.
            start[np.argsort(self.sample_ids, kind="stable")] = start.copy()
        return start

    @property
    def _filled(self) -> list[View]:
        return [view for view in self.views if view.source.shape[0]]

    @property
    def _held_dtype(self) -> np.dtype:
        return np.dtype(np.float64) if self.shape[0] * self.shape[1] <= 2**17 else self.dtype

    @property
    def _gram_dtype(self) -> np.dtype:
        return np.dtype(np.float64) if self.shape[0] * self.shape[1] * min(self.shape) <= _CHEAP_GRAM else self.dtype

    def _thin_bytes(self, operand: np.ndarray) -> float:
        return 8 * operand.shape[1] * max(view.rows.n_stored for view in self.views)

    def _slabs(self, query: slabs.SlabQuery) -> np.ndarray:
        return current_job().request(slabs.serve_slabs, query)

    def _times(self, u: np.ndarray, *, chain: bool) -> tuple[np.ndarray, Swept]:
        g, visitor = np.empty((self.shape[1], u.shape[1])), partial(_multiply, emit=True, chain=chain)
        swept = self._sweep(visitor, {"u": u}, {}, chain * self._thin_bytes(u), 8 * u.shape[1], into={"g": g})
        for view, block in zip(self.views, self.blocks, strict=True):
            g[block] *= view.weight
        return g, swept

    def _by_block(self, parts: list[np.ndarray], power: int) -> np.ndarray:
        out = np.zeros((len(self.views), self.shape[0], len(parts[0])))
        for view, target in zip(self.views, out, strict=True):
            if view in self._filled:
                np.multiply(view.rows.to_samples(parts.pop(0)).T, view.weight**power, out=target)
        return out

    def _sweep(
        self,
        visitor: Callable[[Strip], None],
        left: Mapping[str, np.ndarray],
        right: Mapping[str, np.ndarray],
        sum_bytes: float,
        feature_bytes: float,
        weighted: bool = False,
        into: Mapping[str, np.ndarray] | None = None,
    ) -> Swept:
        """Unweighted, a linear visitor can run before the weights are known, and be scaled afterwards.

        Feature-side outputs that are named in ``into`` are written there. Sample-side ones are (k, stored samples).
        """
        visits, maps = [], {view.rows for view in self._filled}
        operands = {rows: {name: rows.to_stored(u) for name, u in left.items()} for rows in maps}
        for view, block in zip(self.views, self.blocks, strict=True):
            if view not in self._filled:
                continue
            own = {name: values[block] for name, values in right.items()}
            if view.imposed or view.measured:
                own |= {MEAN: view.stats.mean, SCALE: view.stats.scale}
            rules = None if view.measured else view.rules
            frame = Frame(visitor, view.rows, operands[view.rows], view.weight if weighted else 1.0, rules)
            measuring = 0 if view.measured else 32 + 8 * view.rows.basis.shape[1]
            rooms = {name: room[block] for name, room in (into or {}).items()}
            visits.append(Visit(view, frame, own, sum_bytes, feature_bytes + measuring, rooms))
        swept = Swept({}, {}, {})
        for visit, outputs in zip(visits, current_job().request(serve_visits, visits), strict=True):
            view = visit.view
            if view.measured is None:
                view.measured = FeatureStats(
                    *(outputs.pop((FEATURES, MEASURED + f.name)) for f in fields(FeatureStats))
                )
            for name, room in visit.into.items():
                # A checkpoint answers with arrays of its own.
                if (values := outputs.pop((FEATURES, name))) is not room:
                    room[...] = values
            for (kind, name), values in outputs.items():
                target = {FEATURES: swept.features, SAMPLES: swept.samples, SUMS: swept.sums}[kind]
                target.setdefault(name, []).append(values)
        if self._equalise:
            self._set_equal_variances()
        return swept

    def _set_equal_variances(self) -> None:
        totals = np.array([view.stats.sum_of_squares.sum() for view in self.views])
        for view, total in zip(self.views, totals, strict=True):
            view.weight = float(np.sqrt(totals[totals > 0].mean() / total)) if total else 1.0
        self._equalise = False


def _nothing(strip: Strip) -> None:
    """Measuring happens before any visitor is called."""


def _multiply(strip: Strip, emit: bool, chain: bool) -> None:
    g = strip.chain("u", "y") if chain else strip.rmatmul("u")
    if emit:
        strip.emit("g", g)


def _combine(strip: Strip) -> None:
    strip.matmul("y", strip.operand("v"))


def _gram(strip: Strip, dtype: np.dtype) -> None:
    for _, z in strip.dense(dtype):
        strip.add("gram", np.dot(z.T, z))


def _emit(strip: Strip, dtype: np.dtype) -> None:
    for _, z in strip.dense(dtype):
        strip.emit("z", z)
