"""One pass by strips, in which every visit to a source shares each read."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from moss_ooc.blocks.source import Source, runs
from moss_ooc.blocks.spans import slices
from moss_ooc.engine.ahead import ReadAhead, read_depth
from moss_ooc.engine.collecting import run_pass
from moss_ooc.engine.job import Job
from moss_ooc.engine.plan import Plan
from moss_ooc.engine.reduction import Partial, add
from moss_ooc.engine.tiles import DENSE_BYTES, Tiles
from moss_ooc.engine.tiling import Tiling
from moss_ooc.prepare.strip import FEATURES, Frame, InfiniteCell, Strip
from moss_ooc.prepare.view import View

_EMITTED_BYTES = 2**23
# Copies of its sums that a running task stands for: its own, and those that wait in the tree.
_SUM_COPIES = 4


@dataclass(frozen=True, eq=False)
class Visit:
    """A visitor's trip over one view. ``right`` holds feature-side operands, which tasks get in slices.

    ``sum_bytes`` is the size of a task's summed outputs, ``feature_bytes`` what it emits for each feature.
    ``into`` is room for feature-side outputs, by name.
    """

    view: View
    frame: Frame
    right: dict[str, np.ndarray]
    sum_bytes: float
    feature_bytes: float
    into: dict[str, np.ndarray] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, eq=False)
class _Reading:
    source: Source
    samples: list[slice]
    keep: bool
    verify: bool
    frames: dict[int, Frame]
    ahead: int = 0


@dataclass(frozen=True, eq=False)
class _Stretch:
    """Neighbouring strips of one source, and each visit's operands for them."""

    reading: int
    edges: np.ndarray
    right: dict[int, dict[str, np.ndarray]]


@dataclass(eq=False)
class _Piece:
    stretches: list[_Stretch] = field(default_factory=list)
    nbytes: float = 0


def keeps_strips(tiling: Tiling, plan: Plan) -> bool:
    """Whether a task can hold a whole strip, and so use it several times for one read."""
    return len(tiling.samples) == 2 or tiling.strip_bytes <= 0.6 * plan.per_task


def serve_visits(job: Job, requests: list[list[Visit]]) -> list[list[dict[tuple[str, str], np.ndarray]]]:
    """For each visit of each request, its outputs by (kind, name)."""
    visits = [visit for request in requests for visit in request]
    groups: dict[Source, dict[int, Visit]] = {}
    for index, visit in enumerate(visits):
        groups.setdefault(visit.view.source, {})[index] = visit
    job.begin_pass(sum(_read_bytes(source) for source in groups))
    by_source, total = list(groups.values()), add()
    try:
        for plan, own in job.plans_for([_view(group).whole] for group in by_source).items():
            total |= _sweep(job, plan, [by_source[number] for number in own])
    except InfiniteCell as cell:
        raise ValueError(_infinite_message(visits[cell.args[0]].view, *cell.args[1:])) from None
    outputs: list[dict[tuple[str, str], np.ndarray]] = [{} for _ in visits]
    for (index, kind, name), values in total.items():  # type: ignore[misc]
        outputs[index][kind, name] = values  # type: ignore[has-type]
    answers = iter(outputs)
    return [[next(answers) for _ in request] for request in requests]


def _sweep(job: Job, plan: Plan, groups: list[dict[int, Visit]]) -> Partial:
    views = [_view(group) for group in groups]
    tilings = [Tiling.of(view.source) for view in views]
    readings, needs = [], []
    for view, tiling, group in zip(views, tilings, groups, strict=True):
        frames = {index: visit.frame for index, visit in group.items()}
        verify = not job.is_verified(view.whole)
        reading = _Reading(view.source, slices(tiling.samples), keeps_strips(tiling, plan), verify, frames)
        needs.append(_task_bytes(reading, tiling, group))
        readings.append(replace(reading, ahead=read_depth(view.source, tiling.read_bytes, plan.per_task - needs[-1])))
    visits = {index: visit for group in groups for index, visit in group.items()}
    lengths = {index: visit.view.source.shape[0] for index, visit in visits.items()}
    total = run_pass(
        job,
        plan,
        _visit_piece,
        readings,
        _pieces(plan, groups, tilings),
        task_bytes=max(needs),
        rows_bytes=sum(visit.feature_bytes * lengths[index] for index, visit in visits.items()),
        what=f"reading block {views[int(np.argmax(needs))].name!r}",
        length_of=lambda key: lengths[key[0]],
        rooms={(at, FEATURES, name): room for at, visit in visits.items() for name, room in visit.into.items()},
    )
    for number, view in enumerate(views):
        nbytes = int(total.pop(number) * view.source.cell_bytes)
        job.count_read(view.whole, nbytes, whole=view.source is view.whole, name=view.name)
    return total


def _view(group: dict[int, Visit]) -> View:
    return next(iter(group.values())).view


def _read_bytes(source: Source) -> float:
    return source.nbytes if source.packed else source.shape[0] * source.shape[1] * source.compute_dtype.itemsize


def _visit_piece(readings: list[_Reading], piece: _Piece) -> Partial:
    partials: list[Partial] = []
    for stretch in piece.stretches:
        reading = readings[stretch.reading]
        first, dtype = int(stretch.edges[0]), reading.source.compute_dtype
        strips = [Strip(index, frame, dtype, first, stretch.right[index]) for index, frame in reading.frames.items()]
        cells, ranges = 0, slices(stretch.edges)
        with ReadAhead(reading.source, product(ranges, reading.samples), reading.ahead, reading.verify) as source:
            for features in ranges:
                tiles = Tiles(source, features, reading.samples, keep=reading.keep, verify=reading.verify)
                for strip in strips:
                    strip.visit(tiles)
                cells += tiles.cells_read
        partials += [{stretch.reading: cells}, *(strip.result() for strip in strips)]
    return add(*partials)


def _pieces(plan: Plan, groups: list[dict[int, Visit]], tilings: list[Tiling]) -> list[_Piece]:
    """All sources' strips end to end, cut into tasks of equal size."""
    read = np.array([tiling.samples[-1] * tiling.cell_bytes for tiling in tilings])
    emitted = np.array([sum(visit.feature_bytes for visit in group.values()) for group in groups])
    lengths = np.array([tiling.features[-1] for tiling in tilings])
    target = plan.task_size(read @ lengths, max(sum(visit.sum_bytes for visit in group.values()) for group in groups))
    # The part of a task that one feature fills.
    shares = np.maximum(read / target, emitted / _EMITTED_BYTES)
    count = plan.task_count(shares @ lengths)
    shares *= count / (shares @ lengths)
    pieces, before = [_Piece() for _ in range(count)], np.cumsum(shares * lengths) - shares * lengths
    for number, (group, tiling) in enumerate(zip(groups, tilings, strict=True)):
        owners = (before[number] + shares[number] * (tiling.features[:-1] + tiling.features[1:]) / 2).astype(int)
        for part in runs(owners):
            piece, edges = pieces[owners[part.start]], tiling.features[part.start : part.stop + 1]
            right = {
                index: {name: values[edges[0] : edges[-1]] for name, values in visit.right.items()}
                for index, visit in group.items()
            }
            piece.stretches.append(_Stretch(number, edges, right))
            piece.nbytes += float((edges[-1] - edges[0]) * read[number])
    return [piece for piece in pieces if piece.stretches]


def _task_bytes(reading: _Reading, tiling: Tiling, group: dict[int, Visit]) -> float:
    n_stored, height = reading.source.shape[1], np.diff(tiling.features).max()
    columns = sum(8 + len(vectors) for visit in group.values() for vectors in visit.frame.left.values())
    columns += sum(frame.rows.basis.shape[1] for frame in reading.frames.values() if frame.rules)
    emitted = sum(visit.feature_bytes for visit in group.values())
    return (
        tiling.read_bytes
        + (tiling.strip_bytes if reading.keep and len(reading.samples) > 1 else 0)
        + columns * (n_stored * reading.source.compute_dtype.itemsize + 24 * height)
        + _SUM_COPIES * sum(visit.sum_bytes for visit in group.values())
        + 2 * min(max(_EMITTED_BYTES, emitted * height), emitted * reading.source.shape[0])
        + 2 * min(DENSE_BYTES, 8 * height * n_stored)
    )


def _infinite_message(view: View, feature: int, sample: int, value: float) -> str:
    where = (
        f"Block {view.name!r}: feature {str(view.block.feature_labels[view.positions()[feature]])!r} is {value} "
        f"in sample {str(view.block.sample_labels[sample])!r}"
    )
    if np.isfinite(value):
        return f"{where}, which is too large to square. Rescale the block, or mark such cells as missing."
    return f"{where}. Infinite values often come from the log of zero: add a pseudocount, or mark them as missing."
