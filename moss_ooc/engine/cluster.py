"""A pass on a ``distributed.Client``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

from dask.task_spec import Task, TaskRef

from moss_ooc.engine.reduction import Partial, summing_tree


def reduce_on_cluster(
    client: Any, work: Callable[..., Partial], shared: Any, pieces: Sequence[Any], on_done: Callable[[Any], None]
) -> Partial:
    name = uuid4().hex
    [operands] = client.scatter([shared], broadcast=True, hash=False)
    leaves = [Task((f"tiles-{name}", i), work, TaskRef(operands.key), piece) for i, piece in enumerate(pieces)]
    total = client.get(*summing_tree(leaves, f"sum-{name}", fan_in=4))
    for piece in pieces:
        on_done(piece)
    return total
