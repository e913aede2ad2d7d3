"""Several files as one block, without a copy."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from moss_ooc.blocks.block import Block
from moss_ooc.blocks.labels import labelled, positions
from moss_ooc.blocks.source import Source
from moss_ooc.blocks.spans import fingerprint_of, overlaps, tile_edges
from moss_ooc.blocks.views import View, is_run, subset
from moss_ooc.messages import examples


class Joined(View):
    """Parts end to end, along the features (axis 0) or the samples (axis 1)."""

    def __init__(self, parts: list[Source], axis: int) -> None:
        super().__init__(*parts)
        self._axis, self._starts = axis, np.cumsum([0, *(part.shape[axis] for part in parts)])
        self.packed = axis == 0 and all(part.packed for part in parts)
        if not self.packed:
            self.dtype = np.result_type(*(np.float32 if part.packed else part.dtype for part in parts))
        edges = [[part.feature_edges for part in parts], [part.sample_edges for part in parts]]
        along = None
        if any(own is not None for own in edges[axis]):
            every = [
                tile_edges(part)[axis] if own is None else own for part, own in zip(parts, edges[axis], strict=True)
            ]
            along = np.unique(np.concatenate([own + start for own, start in zip(every, self._starts, strict=False)]))
        beside = next((own for own in edges[1 - axis] if own is not None), None)
        total = int(self._starts[-1])
        self.shape = (total, self.shape[1]) if axis == 0 else (self.shape[0], total)
        self.feature_edges, self.sample_edges = (along, beside) if axis == 0 else (beside, along)

    def fingerprint(self) -> str:
        return fingerprint_of(self._axis, [part.fingerprint() for part in self.parts])

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        wanted = [range(self.shape[0])[features], range(self.shape[1])[samples]]
        pieces = []
        for index, within, _ in overlaps(self._starts, wanted[self._axis]):
            part = self.parts[index]
            rows, columns = (within, samples) if self._axis == 0 else (features, within)
            values = (
                part.read_values(rows, columns)
                if part.packed > self.packed
                else part.read(rows, columns, verify=verify)
            )
            pieces.append(values.astype(self.dtype, copy=False))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, self._axis)


def joined(blocks: list[Block], origin: str) -> Block:
    """One block from files with the same samples, or else with the same features."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    notes = tuple(dict.fromkeys(note for block in blocks for note in block.notes))
    samples = [_order(first.sample_ids, block.sample_ids, first.shape[0], block.shape[0]) for block in blocks]
    if all(order is not None for order in samples):
        parts = [_reordered(block, samples=order) for block, order in zip(blocks, samples, strict=True)]
        unnamed = all(part.feature_ids is None for part in parts)
        features = None if unnamed else np.concatenate([part.feature_labels for part in parts])
        known = [part.alleles for part in parts if part.alleles is not None]
        alleles = np.concatenate(known) if len(known) == len(parts) else None
        whole = labelled(
            Joined([part.source for part in parts], 0), first.sample_ids, features, origin, alleles=alleles
        )
        return replace(whole, notes=notes + whole.notes)

    orders = [_order(first.feature_ids, block.feature_ids, first.shape[1], block.shape[1]) for block in blocks]
    if any(order is None for order in orders) or any(block.sample_ids is None for block in blocks):
        other = next(block for block, order in zip(blocks, samples, strict=True) if order is None)
        unshared = sorted(set(first.sample_labels.tolist()) ^ set(other.sample_labels.tolist()))
        raise ValueError(
            f"{first.origin} and {other.origin} cannot form one block: their samples differ ({examples(unshared)}). "
            "The files of a block need the same samples, or the same features and sample IDs of their own."
        )
    parts = [_reordered(block, features=order) for block, order in zip(blocks, orders, strict=True)]
    for part in parts:
        if not np.array_equal(part.alleles, first.alleles):  # type: ignore[arg-type]
            raise ValueError(
                f"{first.origin} and {part.origin} do not count the same alleles. Merge them with PLINK first."
            )
    ids = np.concatenate([part.sample_labels for part in parts])
    whole = labelled(Joined([part.source for part in parts], 1), ids, first.feature_ids, origin, alleles=first.alleles)
    return replace(whole, notes=notes)


def _order(wanted: np.ndarray | None, ids: np.ndarray | None, n_wanted: int, length: int) -> np.ndarray | None:
    """Positions that put `ids` in the order of `wanted`, or None if they are not the same set."""
    if n_wanted != length or (wanted is None) != (ids is None):
        return None
    order = np.arange(length) if wanted is None or ids is None else positions(wanted, ids)
    return None if (order < 0).any() else order


def _reordered(block: Block, **order: Any) -> Block:
    return block if all(map(is_run, order.values())) else subset(block, **order)
