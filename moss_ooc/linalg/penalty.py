"""The elastic-net threshold that keeps a given number of entries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from moss_ooc.blocks.spans import slices

ALL = np.iinfo(np.int32).max
_TIED = 1e-10


@dataclass(frozen=True, eq=False)
class Penalty:
    """``keep`` is (1, k) for counts over all blocks together, or (blocks, k). ALL leaves entries alone."""

    keep: np.ndarray
    l1_ratio: float = 1.0
    exact: bool = True

    @classmethod
    def none(cls, k: int) -> Penalty:
        return cls(np.full((1, k), ALL))

    def first(self, k: int) -> Penalty:
        """For the first k components."""
        return replace(self, keep=self.keep[:, :k])

    def groups(self, edges: np.ndarray) -> list[slice]:
        return slices(edges if len(self.keep) > 1 else edges[[0, -1]])

    def is_dense(self, edges: np.ndarray) -> np.ndarray:
        """(blocks, k): where nothing is set to zero. Ridge alone only rescales."""
        sizes = np.array([group.stop - group.start for group in self.groups(edges)])
        dense = (self.keep >= sizes[:, None]) | ((self.l1_ratio == 0) & (self.keep > 0))
        return np.broadcast_to(dense, (len(edges) - 1, self.keep.shape[1]))

    def threshold(self, y: np.ndarray, edges: np.ndarray) -> None:
        """Apply in place to rows (k, m) that have unit length over all features, whether these are in y or not."""
        for counts, group in zip(self.keep, self.groups(edges), strict=True):
            for count, row in zip(counts.tolist(), y[:, group], strict=True):
                if count == 0:
                    row[:] = 0
                elif count < len(row) and self.l1_ratio > 0:
                    self._shrink(row, count)

    def contenders(self, y: np.ndarray, edges: np.ndarray, slack: float) -> np.ndarray:
        """(m,) which entries any row of y would keep, were the counts larger by this share."""
        chosen = np.zeros(y.shape[1], bool)
        for counts, group in zip(self.keep, self.groups(edges), strict=True):
            for count, row in zip(counts.tolist(), np.abs(y[:, group]), strict=True):
                if 0 < count < len(row) and self.l1_ratio > 0:
                    rank = max(len(row) - 2 - int(count + slack * (count + 64)), 0)
                    level = np.partition(row, rank)[rank]
                    chosen[group] |= (row >= level * (1 if self.exact else self.l1_ratio)) & (row > 0)
        return chosen

    def _shrink(self, row: np.ndarray, count: int) -> None:
        size = np.abs(row)
        ordered = np.partition(size, len(size) - count - 1)
        level, smallest_kept = ordered[-count - 1], ordered[-count:].min()
        kept = size > level
        if smallest_kept - level <= _TIED * level and level > 0:
            # A tie at the cut would take all of its entries to zero. The first ones stay, as many as were asked for.
            tied = np.abs(size - level) <= _TIED * level
            kept &= ~tied
            kept[np.flatnonzero(tied)[: count - kept.sum()]] = True
            level = size[~tied & ~kept].max(initial=0)
        index = np.flatnonzero(kept if self.exact or self.l1_ratio == 1 else size > self.l1_ratio * level)
        shrunk = np.copysign(size[index] - self.l1_ratio * level, row[index]) / (1 + (1 - self.l1_ratio) * level)
        row[:] = 0
        row[index] = shrunk


def widest(penalties: Sequence[Penalty], edges: np.ndarray) -> int:
    """Which of them keeps the most entries where it is not dense, and so needs the most candidates."""
    return int(np.argmax([np.where(penalty.is_dense(edges), 0, penalty.keep).sum() for penalty in penalties]))
