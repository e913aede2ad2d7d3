"""The pass primitive: a function of shared operands and one piece of the data, summed by a Dask tree."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

from dask import threaded
from dask.task_spec import Task, TaskRef

from moss_ooc import settings

Partial = dict[Hashable, Any]
Shared = TypeVar("Shared")
Piece = TypeVar("Piece")


class Worker(NamedTuple):
    threads: int
    memory: float | None


def reduce_pieces(
    work: Callable[[Shared, Piece], Partial],
    shared: Shared,
    pieces: Sequence[Piece],
    *,
    threads: int | None = None,
    local: bool = False,
    on_done: Callable[[Piece], None] = lambda piece: None,
) -> Partial:
    """Run ``work(shared, piece)`` for every piece, and add up the values that have the same key.

    On threads the tree depends on the pieces' order alone, so every run gives the same bits. An active
    ``distributed.Client`` does the work unless ``local`` is set; its tree follows the workers.
    """
    client = None if local else active_client()
    if client is not None:
        from moss_ooc.engine.cluster import Cluster

        return Cluster(client).reduce(work, shared, pieces, on_done=on_done, check_first=True)

    def leaf(index: int) -> Partial:
        partial = work(shared, pieces[index])
        on_done(pieces[index])
        return partial

    if len(pieces) == 1:
        return leaf(0)
    name = uuid4().hex
    graph, root = summing_tree([Task((f"tiles-{name}", i), leaf, i) for i in range(len(pieces))], f"sum-{name}")
    return threaded.get(graph, root, num_workers=threads or settings.current().threads)


def summing_tree(leaves: list[Task], name: str) -> tuple[dict[Any, Task], Any]:
    """A graph that adds up the leaves, and the key of its root."""
    graph = {task.key: task for task in leaves}
    level = list(graph)
    while len(level) > 1:
        groups = [level[start : start + 2] for start in range(0, len(level), 2)]
        level = [(name, len(graph) + offset) for offset in range(len(groups))]
        graph |= {key: Task(key, add, *map(TaskRef, group)) for key, group in zip(level, groups, strict=True)}
    return graph, level[0]


def add(*partials: Partial) -> Partial:
    total: Partial = {}
    for partial in partials:
        for key, value in partial.items():
            total[key] = total[key] + value if key in total else value
    return total


def is_rows(key: Hashable) -> bool:
    """A key of four parts, ``(*name, first row)``, marks rows of a long output, which are not summed."""
    return isinstance(key, tuple) and len(key) == 4


def active_client() -> Any:
    """The ``distributed.Client`` that Dask would use, or None."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None
