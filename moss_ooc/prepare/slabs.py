"""One pass by slabs, the mirror image of a sweep, for tall data: all features of some samples at a time."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from moss_ooc.blocks.source import Source
from moss_ooc.blocks.spans import slices
from moss_ooc.engine import kernels
from moss_ooc.engine.ahead import ReadAhead, read_depth
from moss_ooc.engine.collecting import run_pass
from moss_ooc.engine.job import Job
from moss_ooc.engine.plan import Plan
from moss_ooc.engine.reduction import Partial, add
from moss_ooc.engine.tiling import Tiling, edges_about
from moss_ooc.prepare.view import View

SCORES, NORMAL, GRAM = "scores", "normal", "gram"
_GRAM_SAMPLES = 2048
_SLAB_BYTES = 2**23


@dataclass(frozen=True, eq=False)
class SlabQuery:
    """Over views with known statistics and the same stored samples.

    SCORES gives (n_stored, views, k), each view's ``(X - mean) diag(scale) v`` before its row map.
    NORMAL gives Z'Z v, and GRAM Z'Z in ``dtype`` arithmetic; both need `in_step`.
    """

    kind: str
    views: Sequence[View]
    v: np.ndarray | None = None
    dtype: np.dtype | None = None


@dataclass(frozen=True, eq=False)
class _Question:
    """A query as tasks get it: statistics of the stacked features, with covariate effects in prepared units."""

    kind: str
    mean: np.ndarray
    scale: np.ndarray
    effects: np.ndarray
    v: np.ndarray | None
    dtype: np.dtype | None


_Slab = list[tuple[int, slice, np.ndarray, np.dtype]]


@dataclass(frozen=True, eq=False)
class _Reading:
    """``spent`` holds the last slabs of finished tasks, whose memory the next ones take over."""

    sources: list[Source]
    features: list[list[slice]]
    verify: list[bool]
    ahead: list[int]
    questions: dict[int, _Question]
    spent: list[_Slab] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _Piece:
    """Neighbouring slabs; for each question, how often each of their samples counts and its covariates."""

    reading: int
    edges: np.ndarray
    samples: dict[int, tuple[np.ndarray, np.ndarray]]
    nbytes: float


def in_step(views: Sequence[View], plan: Plan) -> bool:
    """Whether the blocks store the same samples at the same positions, and a task can hold a slab of them."""
    first = views[0].rows
    return first.fill is None and all(first.equals(view.rows) for view in views) and fit_slabs(views, plan)


def fit_slabs(views: Sequence[View], plan: Plan) -> bool:
    return slab_bytes([view.source for view in views]) <= 0.8 * plan.per_task


def is_one_large_slab(views: Sequence[View]) -> bool:
    sources = [view.source for view in views]
    return len(_slab_edges(sources)) == 2 and slab_bytes(sources) > 8 * _SLAB_BYTES


def serve_slabs(job: Job, requests: list[SlabQuery]) -> list[np.ndarray]:
    groups: dict[tuple[Source, ...], dict[int, SlabQuery]] = {}
    for index, query in enumerate(requests):
        groups.setdefault(tuple(view.source for view in query.views), {})[index] = query
    job.begin_pass(sum(source.nbytes for sources in groups for source in sources))
    by_sources, total = list(groups.values()), add()
    for plan, own in job.plans_for([view.whole for view in _views(group)] for group in by_sources).items():
        total |= _read_slabs(job, plan, [by_sources[number] for number in own])
    return [total[index, query.kind, ""] for index, query in enumerate(requests)]


def _read_slabs(job: Job, plan: Plan, groups: list[dict[int, SlabQuery]]) -> Partial:
    readings, pieces, needs = [], [], []
    for number, group in enumerate(groups):
        sources = [view.source for view in _views(group)]
        tilings = [Tiling.of(source) for source in sources]
        p, read_bytes = sum(source.shape[0] for source in sources), max(tiling.read_bytes for tiling in tilings)
        sums = sum(8 * p * (p if query.v is None else query.v.shape[1]) for query in group.values())
        dense = 8 * p * _GRAM_SAMPLES * any(query.kind == GRAM for query in group.values())
        needs.append(slab_bytes(sources) + read_bytes + 4 * sums + dense)
        readings.append(
            _Reading(
                sources,
                [slices(tiling.features) for tiling in tilings],
                [not job.is_verified(view.whole) for view in _views(group)],
                [read_depth(source, read_bytes, (plan.per_task - needs[-1]) / len(sources)) for source in sources],
                {index: _question(query) for index, query in group.items()},
            )
        )
        pieces += _pieces(plan, number, group, sums)
    queries = {index: query for group in groups for index, query in group.items()}
    total = run_pass(
        job,
        plan,
        _visit_piece,
        readings,
        pieces,
        task_bytes=max(needs),
        rows_bytes=sum(
            8 * query.v.shape[1] * len(query.views) * query.views[0].rows.n_stored
            for query in queries.values()
            if query.kind == SCORES and query.v is not None
        ),
        what="reading all features of some samples",
        length_of=lambda key: queries[key[0]].views[0].rows.n_stored,
    )
    for group in groups:
        for view in _views(group):
            job.count_read(view.whole, view.source.nbytes, whole=view.source is view.whole, name=view.name)
    return total


def _views(group: dict[int, SlabQuery]) -> Sequence[View]:
    return next(iter(group.values())).views


def _slab_edges(sources: Sequence[Source]) -> np.ndarray:
    """Those of the source with the longest stored pieces, which would be the costliest to cut."""
    stored = [source for source in sources if source.sample_edges is not None]
    if stored:
        source = min(stored, key=lambda source: len(np.asarray(source.sample_edges)))
        # A slab spans all features, so it joins fewer stored pieces than a tile does.
        widest = max(_SLAB_BYTES // _sample_bytes(sources), _GRAM_SAMPLES)
        step = min(widest, np.diff(Tiling.of(source).samples).max())
        edges = edges_about(source.sample_edges, source.shape[1], int(step))
    else:
        edges = edges_about(None, sources[0].shape[1], 2 * _GRAM_SAMPLES)
    return np.unique(np.append(edges[:-1] // 4 * 4, edges[-1])) if any(s.packed for s in sources) else edges


def slab_bytes(sources: Sequence[Source]) -> float:
    return float(np.diff(_slab_edges(sources)).max() * _sample_bytes(sources))


def _sample_bytes(sources: Sequence[Source]) -> float:
    return max(sum(s.shape[0] * (s.cell_bytes if s.packed else s.compute_dtype.itemsize) for s in sources), 1)


def _question(query: SlabQuery) -> _Question:
    scale = np.concatenate([view.stats.scale * view.weight for view in query.views])
    mean = np.concatenate([view.stats.mean for view in query.views])
    effects = np.zeros((len(mean), 0))
    if query.kind != SCORES:
        effects = np.concatenate([view.stats.effects for view in query.views]) * scale[:, None]
    return _Question(query.kind, mean, scale, effects, query.v, query.dtype)


def _pieces(plan: Plan, number: int, group: dict[int, SlabQuery], sum_bytes: float) -> list[_Piece]:
    sources = [view.source for view in _views(group)]
    edges, total = _slab_edges(sources), sum(source.nbytes for source in sources)
    samples = {}
    for index, query in group.items():
        if query.kind != SCORES:
            rows = query.views[0].rows
            basis = np.zeros((rows.n_stored, rows.basis.shape[1]))
            basis[rows.stored] = rows.basis
            samples[index] = rows.multiplicity, basis
    count = min(len(edges) - 1, plan.task_count(total / plan.task_size(total, sum_bytes)))
    pieces = []
    for part in slices(np.linspace(0, len(edges) - 1, count + 1).round().astype(int)):
        first, last = edges[part.start], edges[part.stop]
        own = {index: (counts[first:last], basis[first:last]) for index, (counts, basis) in samples.items()}
        pieces.append(_Piece(number, edges[part.start : part.stop + 1], own, total * (last - first) / edges[-1]))
    return pieces


def _visit_piece(readings: list[_Reading], piece: _Piece) -> Partial:
    reading = readings[piece.reading]
    with ExitStack() as stack:
        sources: list[Source] = []
        for source, ranges, depth, verify in zip(
            reading.sources, reading.features, reading.ahead, reading.verify, strict=True
        ):
            order = [(features, samples) for samples in slices(piece.edges) for features in ranges]
            sources.append(stack.enter_context(ReadAhead(source, order, depth, verify)))
        return _answer(reading, sources, piece)


def _answer(reading: _Reading, sources: list[Source], piece: _Piece) -> Partial:
    total = add()
    offsets = np.cumsum([0, *(source.shape[0] for source in reading.sources)]).tolist()
    try:
        slab = reading.spent.pop()
    except IndexError:
        slab = []
    for samples in slices(piece.edges):
        replacing = int(bool(slab))
        for block, (source, verify) in enumerate(zip(sources, reading.verify, strict=True)):
            for features in reading.features[block]:
                # One tile at a time makes room for the next. A whole slab would go back to the system, and fault anew.
                del slab[:replacing]
                stacked = slice(offsets[block] + features.start, offsets[block] + features.stop)
                slab.append(
                    (block, stacked, kernels.read_tile(source, features, samples, verify), source.compute_dtype)
                )
        width, own = samples.stop - samples.start, slice(samples.start - piece.edges[0], samples.stop - piece.edges[0])
        for index, question in reading.questions.items():
            if question.kind == SCORES:
                total[index, SCORES, "", samples.start] = _scores(slab, width, question).transpose(2, 0, 1)
                continue
            counts, basis = (values[own] for values in piece.samples[index])
            answer = (_normal if question.kind == NORMAL else _gram)(slab, question, counts, basis)
            total = add(total, {(index, question.kind, ""): answer})
    reading.spent.append(slab)
    return total


def _scores(slab: _Slab, width: int, question: _Question) -> np.ndarray:
    assert question.v is not None
    columns, weights = question.v.shape[1], question.v * question.scale[:, None]
    outs = {block: kernels.thin_zeros(columns, width, dtype) for block, dtype in {b: d for b, _, _, d in slab}.items()}
    for block, features, tile, dtype in slab:
        kernels.combine(tile, width, question.mean[features].astype(dtype), weights[features], outs[block])
    return np.stack([out[:columns, :width] for out in outs.values()], dtype=np.float64)


def _normal(slab: _Slab, question: _Question, counts: np.ndarray, basis: np.ndarray) -> np.ndarray:
    assert question.v is not None
    scores = _scores(slab, len(counts), question).sum(axis=0)
    if basis.shape[1]:
        scores -= np.dot(np.dot(question.v.T, question.effects), basis.T)
    scores *= counts
    operands = {dtype: kernels.thin_copy(scores, dtype) for dtype in {dtype for *_, dtype in slab}}
    products = [
        kernels.dots(tile, len(counts), question.mean[features].astype(dtype), operands[dtype])
        for _, features, tile, dtype in slab
    ]
    return np.concatenate(products)[:, : len(scores)] * question.scale[:, None] - question.effects @ (scores @ basis).T


def _gram(slab: _Slab, question: _Question, counts: np.ndarray, basis: np.ndarray) -> np.ndarray:
    gram = np.zeros((len(question.mean),) * 2)
    for start in range(0, len(counts), _GRAM_SAMPLES):
        part = slice(start, min(start + _GRAM_SAMPLES, len(counts)))
        z = np.empty((len(gram), part.stop - start), question.dtype)
        for _, features, tile, _ in slab:
            cells = tile[:, start // 4 :] if tile.dtype == np.uint8 else tile[:, part]
            kernels.standardise(cells, z.shape[1], question.mean[features], question.scale[features], z[features])
        if basis.shape[1]:
            z -= np.dot(question.effects.astype(z.dtype), basis[part].T.astype(z.dtype))
        if (counts[part] != 1).any():
            z *= np.sqrt(counts[part], dtype=z.dtype)
        gram += np.dot(z, z.T)
    return gram
