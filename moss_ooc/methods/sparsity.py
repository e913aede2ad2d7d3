"""What a ``select_*`` argument may be, and the penalty that it stands for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from moss_ooc.linalg.penalty import ALL, Penalty
from moss_ooc.messages import examples


@dataclass(frozen=True)
class Sparsity:
    """How many entries each component keeps, and how they are shrunk.

    Parameters
    ----------
    keep
        A count, or counts by block name; a block that is not named stays dense.
    l1_ratio
        1 is the lasso, 0 is ridge, and between them lies the elastic net.
    exact
        Keep exactly that many. False keeps all that the elastic net leaves above zero, as R MOSS does.
    """

    keep: Any
    l1_ratio: float = 1.0
    exact: bool = True


@dataclass(frozen=True)
class Request:
    """A checked ``select_*`` argument."""

    argument: str
    penalties: list[Penalty]
    is_dense: bool


def parse_selection(selection: Any, argument: str, sizes: Mapping[str, int], k: int) -> Request:
    """Check a selection against the blocks' sizes, by name, and the number of components."""
    keep = selection.keep if isinstance(selection, Sparsity) else selection
    return Request(argument, [_as_penalty(selection, argument, sizes, k)], keep is None)


def _as_penalty(selection: Any, argument: str, sizes: Mapping[str, int], k: int) -> Penalty:
    """Check a selection against the blocks' sizes, by name."""
    sparsity = selection if isinstance(selection, Sparsity) else Sparsity(selection)
    if not isinstance(sparsity.l1_ratio, Real) or not 0 <= sparsity.l1_ratio <= 1:
        raise ValueError(f"{argument}: l1_ratio={sparsity.l1_ratio!r} is not possible. Give a number from 0 to 1.")
    if sparsity.keep is None:
        return Penalty.none(k)
    if isinstance(sparsity.keep, Mapping):
        unknown = [name for name in sparsity.keep if name not in sizes]
        if unknown:
            raise ValueError(f"{argument} names {examples(unknown)}, which is not a block. Use {examples(sizes, 12)}.")
        counts = [
            _count(sparsity.keep[name], f"{argument} for block {name!r}", 0, size) if name in sparsity.keep else ALL
            for name, size in sizes.items()
        ]
        if not any(counts):
            raise ValueError(f"{argument} keeps nothing in any block, which empties every component. Raise a count.")
    else:
        counts = [_count(sparsity.keep, argument, 1, sum(sizes.values()))]
    return Penalty(np.repeat(np.array(counts)[:, None], k, axis=1), float(sparsity.l1_ratio), sparsity.exact)


def _count(count: Any, argument: str, lowest: int, highest: int) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral) or not lowest <= count <= highest:
        raise ValueError(f"{argument} is {count!r}, which is not possible. Give a count from {lowest} to {highest:,}.")
    return int(count)
