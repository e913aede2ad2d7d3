"""Sources made of other sources, and subsets of a block without a copy."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from moss_ooc.blocks import labels
from moss_ooc.blocks.block import Block, as_text
from moss_ooc.blocks.source import Source
from moss_ooc.blocks.spans import fingerprint_of, stored_columns, tile_edges
from moss_ooc.blocks.store import StoreSource
from moss_ooc.messages import counted, examples


class View(Source):
    """A source that reads from `parts`. It starts out like the first of them."""

    def __init__(self, *parts: Source) -> None:
        self.parts, first = parts, parts[0]
        self.shape, self.dtype, self.packed = first.shape, first.dtype, first.packed
        self.feature_edges, self.sample_edges = first.feature_edges, first.sample_edges
        self.resident = any(part.resident for part in parts)
        self.needs_staging = any(part.needs_staging for part in parts)
        self.read_copies = 1 + max(part.read_copies for part in parts)


def leaves(source: Source) -> list[Source]:
    """The sources that hold the values."""
    return [leaf for part in source.parts for leaf in leaves(part)] if isinstance(source, View) else [source]


def named(source: Source, block_name: str) -> Source:
    """The same source, with the block's name in its errors about damaged chunks."""
    if all(leaf.block_name == block_name for leaf in leaves(source) if isinstance(leaf, StoreSource)):
        return source
    renamed: Any = copy.copy(source)
    if isinstance(source, View):
        renamed.parts = tuple(named(part, block_name) for part in source.parts)
    else:
        renamed.block_name = block_name
    return renamed


class Subset(View):
    """The features and samples at some positions, in that order. None stands for all."""

    def __init__(self, whole: Source, features: np.ndarray | None, samples: np.ndarray | None) -> None:
        super().__init__(whole)
        self._positions, self._tiles = (features, samples), tile_edges(whole)
        shape, edges = list(whole.shape), [whole.feature_edges, whole.sample_edges]
        for axis, positions in enumerate(self._positions):
            if positions is None:
                continue
            shape[axis], stored = len(positions), edges[axis]
            if np.all(np.diff(positions) > 0):
                edges[axis] = None if stored is None else np.unique(positions.searchsorted(stored))
            else:
                # In shuffled order, every read crosses every stored piece.
                edges[axis] = None
                self.needs_staging |= not whole.resident and len(self._tiles[axis]) > 2
        if whole.packed and samples is not None:
            edges[1] = None if edges[1] is None else np.unique(np.append(edges[1][:-1] // 4 * 4, len(samples)))
        self.shape, (self.feature_edges, self.sample_edges) = (shape[0], shape[1]), edges
        self.read_copies += 1
        self._digest = [None if at is None else hashlib.sha256(at.tobytes()).hexdigest() for at in self._positions]

    def fingerprint(self) -> str:
        return fingerprint_of(self.parts[0].fingerprint(), self._digest)

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        return self.read_rows(np.arange(*features.indices(self.shape[0])), samples, verify=verify)

    def read_rows(self, features: np.ndarray, samples: slice, *, verify: bool = True) -> np.ndarray:
        (whole,), (kept_features, kept_samples) = self.parts, self._positions
        rows = features if kept_features is None else kept_features[features]
        out = np.zeros((len(rows), len(stored_columns(self, samples))), self.dtype)
        if kept_samples is None:
            for placed, taken in _by_piece(rows, self._tiles[0]):
                out[placed] = _rows(whole, taken, samples, verify)
            return out
        across = list(_by_piece(kept_samples[samples], self._tiles[1]))
        for rows_placed, rows_taken in _by_piece(rows, self._tiles[0]):
            for placed, taken in across:
                first = int(taken[0]) // 4 * 4 if self.packed else int(taken[0])
                part = _rows(whole, rows_taken, slice(first, int(taken[-1]) + 1), verify)
                if self.packed:
                    from moss_ooc.blocks.packing import move_codes

                    move_codes(part, taken - first, out, rows_placed, placed)
                elif is_run(placed):
                    out[rows_placed, placed[0] : placed[-1] + 1] = part.take(taken - first, axis=1)
                else:
                    out[np.ix_(rows_placed, placed)] = part.take(taken - first, axis=1)
        return out


def _by_piece(positions: np.ndarray, edges: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each piece that holds some of the positions: their places in the list, and themselves, increasing."""
    order = positions.argsort(kind="stable")
    cuts = np.unique(positions[order].searchsorted(edges))
    return ((placed, positions[placed]) for placed in np.split(order, cuts[1:-1]) if len(placed))


def is_run(positions: np.ndarray) -> bool:
    return bool(np.all(np.diff(positions) == 1))


def _rows(source: Source, rows: np.ndarray, samples: slice, verify: bool) -> np.ndarray:
    if is_run(rows):
        return source.read(slice(int(rows[0]), int(rows[-1]) + 1), samples, verify=verify)
    return source.read_rows(rows, samples, verify=verify)


def subset(block: Block, samples: Any = None, features: Any = None) -> Block:
    """Part of a block. Each axis is chosen by IDs, positions, a slice or a mask."""
    if samples is None and features is None:
        return block
    columns = _chosen(samples, block.sample_ids, block.shape[0], "sample", block.origin)
    rows = _chosen(features, block.feature_ids, block.shape[1], "feature", block.origin)
    if columns is not None and block.sample_ids is not None:
        block = replace(block, sample_ids=block.sample_ids[columns])
    if rows is not None:
        alleles = None if block.alleles is None else block.alleles[rows]
        block = replace(block, feature_ids=block.feature_labels[rows], alleles=alleles)
    return replace(block, source=Subset(block.source, rows, columns))


def _chosen(choice: Any, ids: np.ndarray | None, length: int, axis: str, origin: str) -> np.ndarray | None:
    if choice is None:
        return None
    if isinstance(choice, slice):
        given = np.arange(length)[choice]
    else:
        given = np.atleast_1d(sorted(choice) if isinstance(choice, set | frozenset) else np.asarray(choice))
    if given.dtype.kind == "b":
        if given.shape != (length,):
            raise ValueError(f"{origin}: the mask has {given.size:,} entries, but there are {counted(length, axis)}.")
        positions = np.flatnonzero(given)
        # A pandas mask is labelled, and may be in another order than the block.
        if ids is not None and hasattr(choice, "iloc") and choice.index.dtype.kind not in "iu":
            return _chosen(choice.index[positions], ids, length, axis, origin)
    elif given.dtype.kind in "iu":
        if given.size and not -length <= given.min() <= given.max() < length:
            raise ValueError(
                f"{origin} has {counted(length, axis)}, but positions {given.min()} to {given.max()} were asked for. "
                "Whole numbers are positions; give IDs as text."
            )
        positions = given.astype(np.intp) % length
    else:
        positions = labels.positions(as_text(given), as_text(np.arange(length)) if ids is None else ids)
        if (positions < 0).any():
            has = "It has no IDs: choose by position" if ids is None else f"Its IDs look like {examples(ids)}"
            raise ValueError(f"{origin} has no {axis} {examples(given[positions < 0])}. {has}.")
    if not len(positions) or len(np.unique(positions)) < len(positions):
        raise ValueError(f"{origin}: choose at least one {axis}, and none of them twice.")
    return positions
