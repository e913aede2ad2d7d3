"""What a ``select_*`` argument may be, and the penalties that it stands for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from moss_ooc.linalg.penalty import ALL, Penalty
from moss_ooc.linalg.tuning import RULES, Axis, Grid
from moss_ooc.messages import examples

_LONGEST_PATH = 5000


@dataclass(frozen=True)
class Sparsity:
    """How many entries each component keeps, and how they are shrunk.

    Parameters
    ----------
    keep
        A count, a sequence of counts (a grid to tune), or "auto". A mapping gives counts or grids by block name or
        by component number, and one kind may hold the other. What is not named stays dense.
    l1_ratio
        1 is the lasso, 0 is ridge, and between them lies the elastic net. A sequence is tuned.
    exact
        Keep exactly that many. False keeps all that the elastic net leaves above zero, as R MOSS does.
    rule
        How a count is picked from a grid: "conservative" or "liberal", as in R MOSS.
    fdr
        The false discovery rate of "auto", and the level of its test of each component.
    """

    keep: Any
    l1_ratio: Any = 1.0
    exact: bool = True
    rule: str = "conservative"
    fdr: float = 0.05


@dataclass(frozen=True)
class Request:
    """A checked ``select_*`` argument. ``fdr`` is set under "auto", and ``grid`` where there is something to tune."""

    argument: str
    blocks: list[str]
    penalty: Penalty
    grid: Grid | None = None
    fdr: float | None = None

    @property
    def is_dense(self) -> bool:
        return self.grid is None and self.fdr is None and bool((self.penalty.keep == ALL).all())


def parse_selection(selection: Any, argument: str, sizes: Mapping[str, int], k: int) -> Request:
    """Check a selection against the blocks' sizes, by name, and the number of components."""
    sparsity = selection if isinstance(selection, Sparsity) else Sparsity(selection)
    ratios, names = _ratios(sparsity.l1_ratio, argument), list(sizes)
    if sparsity.rule not in RULES:
        raise ValueError(f"{argument}: rule={sparsity.rule!r} is not known. Use {examples(RULES)}.")
    if not isinstance(sparsity.fdr, Real) or not 0 < float(sparsity.fdr) < 1:
        raise ValueError(f"{argument}: fdr={sparsity.fdr!r} is not possible. Give a share between 0 and 1, like 0.05.")
    if sparsity.keep is None:
        return Request(argument, names, Penalty.none(k))
    if isinstance(sparsity.keep, str) and sparsity.keep == "auto":
        if ratios != [1]:
            raise ValueError(f'{argument}: "auto" tests features and has no penalty to mix. Leave out l1_ratio.')
        return Request(argument, names, Penalty.none(k), fdr=float(sparsity.fdr))

    entries = list(_entries(sparsity.keep, argument, names, k))
    by_block = {block is not None for block, _, _ in entries}
    if len(by_block) != 1:
        cause = "mixes counts by block with counts over all blocks" if entries else "is empty"
        raise ValueError(f"{argument} {cause}. Give one count, or counts by block name for every component.")
    keep, axes = np.full((len(names) if True in by_block else 1, k), ALL), []
    for block, component, value in entries:
        where = argument + ("" if block is None else f" for block {names[block]!r}")
        where += "" if component is None else f" in component {component + 1}"
        limits = (1, sum(sizes.values())) if block is None else (0, sizes[names[block]])
        counts = _grid(value, where, *limits) if _is_sequence(value) else [_count(value, where, *limits)]
        axis = Axis(block, component, np.array(counts))
        keep[axis.cells] = counts[0]
        if _is_sequence(value):
            axes.append(axis)
    if not keep.any(axis=0).all():
        which = "every component" if not keep.any() else f"component {np.argmin(keep.any(axis=0)) + 1}"
        raise ValueError(f"{argument} keeps nothing in any block, which empties {which}. Raise a count.")
    penalty = Penalty(keep, ratios[0], bool(sparsity.exact))
    if not axes and not _is_sequence(sparsity.l1_ratio):
        return Request(argument, names, penalty)
    grid = Grid(penalty, axes or [Axis(None, None, None)], ratios, sparsity.rule)
    if grid.length * len(ratios) > _LONGEST_PATH:
        raise ValueError(
            f"{argument} asks for {grid.length * len(ratios):,} fits, and the limit is {_LONGEST_PATH:,}. "
            'Use a coarser grid, or "auto".'
        )
    return Request(argument, names, penalty, grid)


def _entries(
    keep: Any, argument: str, names: list[str], k: int, block: int | None = None, component: int | None = None
) -> Iterator[tuple[int | None, int | None, Any]]:
    """The positions of the block and the component (None for all) that each count or grid is for."""
    if hasattr(keep, "to_dict") and getattr(keep, "ndim", 0) == 1 and all(isinstance(key, str) for key in keep.index):
        keep = keep.to_dict()  # a Series by block name
    if not isinstance(keep, Mapping):
        yield block, component, keep
        return
    for key, value in keep.items():
        if key in names and block is None:
            inner = names.index(key), component
        elif isinstance(key, Integral) and component is None:
            if not 1 <= int(key) <= k:
                raise ValueError(f"{argument} names component {key}, but they are numbered from 1 to {k}.")
            inner = block, int(key) - 1  # type: ignore[assignment]
        else:
            raise ValueError(f"{argument} names {examples([key])}, which is not a block. Use {examples(names, 12)}.")
        if value is not None:
            yield from _entries(value, argument, names, k, *inner)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range | set) or getattr(value, "ndim", 0) > 0


def _ratios(value: Any, argument: str) -> list[float]:
    ratios = list(value) if _is_sequence(value) else [value]
    if not ratios or not all(isinstance(ratio, Real) and 0 <= float(ratio) <= 1 for ratio in ratios):
        raise ValueError(f"{argument}: l1_ratio={value!r} is not possible. Give a number from 0 to 1, or several.")
    return sorted({float(ratio) for ratio in ratios})


def _grid(values: Any, argument: str, lowest: int, highest: int) -> list[int]:
    if not len(values):
        raise ValueError(f"{argument} is an empty grid. Give counts such as range(10, 101, 10).")
    # np.linspace gives whole numbers as floats.
    whole = (int(value) if isinstance(value, float | np.floating) and value.is_integer() else value for value in values)
    return sorted({_count(value, f"A grid value of {argument}", max(lowest, 1), highest) for value in whole})


def _count(count: Any, argument: str, lowest: int, highest: int) -> int:
    if isinstance(count, str) and count == "auto":
        raise ValueError(
            f'{argument} is "auto", which tests all blocks and components together. Give "auto" as the whole argument.'
        )
    if isinstance(count, bool) or not isinstance(count, Integral) or not lowest <= int(count) <= highest:
        raise ValueError(
            f"{argument} is {count!r}, which is not possible. Give a count from {lowest} to {highest:,}"
            + (', or "auto".' if isinstance(count, str) else ".")
        )
    return int(count)
