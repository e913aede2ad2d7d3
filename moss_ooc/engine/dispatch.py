"""One attempt at a pass on workers: who gets which pieces, how operands travel, and where sums are made."""

from __future__ import annotations

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef
from distributed import as_completed

from moss_ooc.blocks.source import runs
from moss_ooc.engine.reduction import Partial, add
from moss_ooc.engine.shipping import Parcel, add_sums, rows_of, run_batch

# A task costs the scheduler about 3 ms, so a thread gets several only if each of them has this much to read.
BATCH_BYTES = 2**31
MOST_BATCHES_A_THREAD = 8
_BATCH_ROWS_BYTES = 2**24
FAN_IN = 4
# Operands up to this size in all go inside the graph, which saves a round trip.
_INLINE_BYTES = 2**21
_KEPT_BYTES = 2**14
_KEPT_PASSES = 4


class WorkerLost(Exception):
    """A worker went while operands were on their way to it."""


@dataclass(frozen=True)
class Batch:
    """Neighbouring pieces that make one task, and the worker that should run it."""

    pieces: slice
    worker: str


def share_out(sizes: Sequence[float], threads: dict[str, int], rows_bytes: float) -> list[Batch]:
    """An unbroken stretch for each worker, the same in every pass, so that its file cache is of use."""
    seats = [worker for worker, count in sorted(threads.items()) for _ in range(count)]
    ends = np.cumsum(sizes, dtype=float)
    each = min(max(round(ends[-1] / len(seats) / BATCH_BYTES), 1), MOST_BATCHES_A_THREAD)
    count = len(seats) * max(each, math.ceil(rows_bytes / len(seats) / _BATCH_ROWS_BYTES))
    numbers = np.minimum((ends - np.divide(sizes, 2)) * count // max(ends[-1], 1), count - 1).astype(int)
    return [Batch(run, seats[numbers[run.start] * len(seats) // count]) for run in runs(numbers)]


class Depot:
    """Arrays that have been sent twice do not change from pass to pass, and so stay on the workers."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._seen: set[bytes] = set()
        self._kept: dict[frozenset[bytes], tuple[Any, int]] = {}
        self._pass = 0

    def send(self, parcels: list[Parcel], batches: list[Batch]) -> list[tuple[Any, Any]]:
        """For the shared parcel and each batch's: what is new in it and what is kept, as parcels or futures."""
        self._pass += 1
        workers = [batch.worker for batch in (batches[0], *batches)]
        fresh, steady, outgoing = [], [], {}
        for parcel, worker in zip(parcels, workers, strict=True):
            old = {name: array for name, array in parcel.arrays.items() if name in self._seen}
            old = old if sum(array.nbytes for array in old.values()) >= _KEPT_BYTES else {}
            new = {name: array for name, array in parcel.arrays.items() if name not in old}
            fresh.append(Parcel(parcel.header, parcel.names, new))
            steady.append(frozenset(old))
            if old and (steady[-1] not in self._kept or self._kept[steady[-1]][0].status != "finished"):
                outgoing[steady[-1]] = Parcel(b"", [], {name: array.copy() for name, array in old.items()}), worker
        self._seen.update(name for parcel in parcels for name in parcel.names)

        shared_bytes, repeats = fresh[0].__sizeof__(), len(batches) > len(set(workers))
        scattered = []
        if shared_bytes * len(batches) > _INLINE_BYTES or (repeats and shared_bytes > _KEPT_BYTES):
            scattered.append(0)
        if sum(parcel.__sizeof__() for parcel in fresh[1:]) > _INLINE_BYTES:
            scattered += range(1, len(fresh))
        futures = self._scatter(outgoing | {index: (fresh[index], workers[index]) for index in scattered})

        self._kept = {
            names: kept for names, kept in self._kept.items() if self._pass - kept[1] <= _KEPT_PASSES or names in steady
        }
        self._kept |= {names: (futures.get(names) or self._kept[names][0], self._pass) for names in steady if names}
        return [
            (futures.get(index, parcel), self._kept[names][0] if names else None)
            for index, (parcel, names) in enumerate(zip(fresh, steady, strict=True))
        ]

    def clear(self) -> None:
        self._kept.clear()

    def _scatter(self, outgoing: dict[Any, tuple[Parcel, str]]) -> dict[Any, Any]:
        if not outgoing:
            return {}
        keys = {label: f"operands-{uuid4().hex}" for label in outgoing}
        by_worker: dict[str, dict[str, Parcel]] = {}
        for label, (parcel, worker) in outgoing.items():
            by_worker.setdefault(worker, {})[keys[label]] = parcel

        async def all_at_once() -> list[Any]:
            scatter = partial(self._client.scatter, direct=_direct(by_worker), asynchronous=True)
            calls = (scatter(own, workers=[to]) for to, own in by_worker.items())
            return await asyncio.gather(*calls, return_exceptions=True)

        futures: dict[str, Any] = {}
        for answer in self._client.sync(all_at_once):
            if isinstance(answer, BaseException):
                raise WorkerLost from answer
            futures |= answer
        return {label: futures[key] for label, key in keys.items()}


def run_graph(
    client: Any,
    batches: list[Batch],
    operands: list[tuple[Any, Any]],
    emits: bool,
    on_batch: Callable[[Batch, Partial], Partial],
) -> Partial:
    """The sums of a pass. ``on_batch`` hears of each task's end, and takes its rows out of what it returned.

    Tasks only prefer their worker, so Dask moves them when one leaves, lags or joins.
    """
    name = uuid4().hex
    shared = _references(operands[0])
    leaves = [Task((f"tiles-{name}", i), run_batch, *shared, *_references(own)) for i, own in enumerate(operands[1:])]
    graph: dict[Any, Task] = {leaf.key: leaf for leaf in leaves}
    homes = {leaf.key: batch.worker for leaf, batch in zip(leaves, batches, strict=True)}
    watched = dict(zip(graph, batches, strict=True))
    roots: list[Any] = []
    if len(batches) > FAN_IN or len(batches) > len(set(homes.values())):
        roots = _add_tree(graph, homes, f"sum-{name}")
        # Rows go straight to the client, not up the tree. Without any, a leaf is watched but never fetched.
        if emits:
            tasks = {key: Task((f"rows-{name}", key[1]), rows_of, TaskRef(key)) for key in watched}
            graph |= {task.key: task for task in tasks.values()}
            homes |= {task.key: homes[key] for key, task in tasks.items()}
            watched = {task.key: watched[key] for key, task in tasks.items()}

    with dask.annotate(workers=homes.get, allow_other_workers=True):
        futures = client.get(graph, [*watched, *roots], sync=False)
    fetched = set(roots) if roots and not emits else {future.key for future in futures}
    sums = {}
    try:
        for ended in as_completed(futures, loop=client.loop).batches():
            wanted = [future for future in ended if future.key in fetched or future.status != "finished"]
            results = client.gather({future.key: future for future in wanted}, direct=_direct(homes.values()))
            for future in ended:
                result = results.get(future.key, {})
                sums[future.key] = on_batch(watched[future.key], result) if future.key in watched else result
                future.release()
    finally:
        for future in futures:
            future.release()
    return add(*(sums[future.key] for future in futures))


def _direct(workers: Iterable[str]) -> bool | None:
    """Workers on this machine can be reached without the scheduler. For others the client's own setting holds."""
    return all("://127.0.0.1:" in worker for worker in workers) or None


def _references(operands: tuple[Any, Any]) -> list[Any]:
    return [TaskRef(each.key) if hasattr(each, "key") else DataNode(None, each) for each in operands]


def _add_tree(graph: dict[Any, Task], homes: dict[Any, str], name: str) -> list[Any]:
    """Add up the leaves on each worker, then among neighbours, until few enough sums are left for the client."""

    def joined(keys: list[Any]) -> list[Any]:
        level = []
        for start in range(0, len(keys), FAN_IN):
            level.append(key := (name, len(graph)))
            graph[key] = Task(key, add_sums, *map(TaskRef, keys[start : start + FAN_IN]))
            homes[key] = homes[keys[start]]
        return level

    roots, leaves = [], list(graph)
    for count in Counter(homes.values()).values():
        own, leaves = leaves[:count], leaves[count:]
        while len(own) > 1:
            own = joined(own)
        roots += own
    while len(roots) > FAN_IN or any(key[0] != name for key in roots):
        roots = joined(roots)
    return roots
