"""Match samples across blocks and tables by ID."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from moss_ooc.blocks.block import Block, as_text
from moss_ooc.blocks.labels import positions
from moss_ooc.messages import counted, examples

_PUNCTUATION = re.compile(r"[^\w]")


@dataclass(frozen=True)
class Alignment:
    """``rows[block][i]`` is the position of sample i in that block, or -1 where the block lacks it."""

    sample_ids: np.ndarray
    rows: dict[str, np.ndarray]
    by_position: bool = False
    notes: tuple[str, ...] = ()


def match_samples(wanted: np.ndarray, available: np.ndarray) -> tuple[np.ndarray, str | None]:
    """As `positions`, but IDs that R has respelled (dots for dashes, X before a digit) match too, with a note."""
    found = positions(wanted, available)
    lost, spare = np.flatnonzero(found < 0), _unmatched(len(available), found)
    if not len(lost) or not len(spare):
        return found, None
    left, right = wanted[lost].tolist(), available[spare].tolist()
    for respell_left in (False, True):
        keys = [[_as_r_spells(label) for label in side] for side in (left, right)]
        # One side has to be R's spelling of the other, and no two IDs may share a spelling.
        ours, theirs = (keys[0], right) if respell_left else (left, keys[1])
        if len(set(keys[0])) < len(left) or len(set(keys[1])) < len(right):
            break
        again = positions(as_text(ours), as_text(theirs))
        if (hit := again >= 0).any():
            found[lost[hit]] = spare[again[hit]]
            first = lost[hit][0]
            pair = f"{str(available[found[first]])!r} as {str(wanted[first])!r}"
            return found, f"{counted(int(hit.sum()), 'sample ID')} matched with dots read as dashes, such as {pair}"
    return found, None


def _unmatched(count: int, found: np.ndarray) -> np.ndarray:
    return np.delete(np.arange(count), found[found >= 0])


def _as_r_spells(label: str) -> str:
    return ("X" if label[:1].isdigit() else "") + _PUNCTUATION.sub(".", label)


def align(blocks: Mapping[str, Block], join: str) -> Alignment:
    """Samples in the first block's order; under an outer join, those that it lacks follow."""
    unlabelled = [name for name, block in blocks.items() if block.sample_ids is None]
    if unlabelled:
        return _by_position(blocks, unlabelled)
    first, *others = blocks
    ids = blocks[first].sample_labels
    rows, notes = {first: np.arange(len(ids))}, []
    for name in others:
        own = blocks[name].sample_labels
        found, note = match_samples(ids, own)
        notes += [f"Block {name!r}: {note}."] if note else []
        if (found < 0).all():
            raise ValueError(_no_shared_samples(blocks[name], name, list(rows), ids))
        if len(found) == len(own) and (found >= 0).all():
            rows[name] = rows[first] if np.array_equal(found, rows[first]) else found
            continue
        rows[name] = found
        if join == "inner":
            ids, rows = ids[found >= 0], {block: own_rows[found >= 0] for block, own_rows in rows.items()}
        else:
            new = _unmatched(len(own), found)
            ids = np.concatenate([ids, own[new]])
            rows = {
                block: np.append(old, new if block == name else np.full(len(new), -1)) for block, old in rows.items()
            }
    return Alignment(ids, rows, notes=tuple(notes))


def _by_position(blocks: Mapping[str, Block], unlabelled: list[str]) -> Alignment:
    if len(unlabelled) < len(blocks):
        labelled = next(name for name in blocks if name not in unlabelled)
        raise ValueError(
            f"Block {unlabelled[0]!r} has no sample IDs, so it cannot be matched with block {labelled!r}, which has. "
            "Give it as a DataFrame or DataArray with the sample IDs as its index."
        )
    counts = {name: block.shape[0] for name, block in blocks.items()}
    if len(set(counts.values())) > 1:
        sizes = ", ".join(f"{name!r} has {count:,}" for name, count in counts.items())
        raise ValueError(
            f"The blocks have no sample IDs and different numbers of samples: {sizes}. "
            "Give them sample IDs, or check that samples are in rows."
        )
    order = np.arange(counts[unlabelled[0]])
    return Alignment(as_text(order), dict.fromkeys(blocks, order), by_position=True)


def _no_shared_samples(block: Block, name: str, earlier: list[str], ids: np.ndarray) -> str:
    turned = block.feature_ids is not None and (positions(ids, block.feature_ids) >= 0).any()
    fix = (
        f"The features of {name!r} carry these IDs: open it with the other orientation."
        if turned
        else "Samples are matched by ID, never by position: give the blocks the same sample IDs."
    )
    return (
        f"Block {name!r} has no samples in common with {examples(earlier)}: no shared sample IDs. "
        f"Its IDs are {examples(block.sample_labels)}; theirs are {examples(ids)}. {fix}"
    )


def align_table(table: pd.DataFrame, samples: Alignment, what: str) -> tuple[pd.DataFrame, list[str]]:
    """The table's rows in the order of the samples, empty for those that it lacks, and notes on the match."""
    ids = samples.sample_ids
    unlabelled = table.index.equals(pd.RangeIndex(len(table))) and isinstance(table.index, pd.RangeIndex)
    if samples.by_position and len(table) == len(ids):
        return table.reset_index(drop=True), []
    if samples.by_position or unlabelled:
        lacking = "the blocks have" if samples.by_position else "it has"
        raise ValueError(
            f"The {what} table ({counted(len(table), 'row')}) cannot be matched with the {len(ids):,} samples, "
            f"because {lacking} no sample IDs. Give both the sample IDs as their index."
        )
    own = as_text(table.index)
    if table.index.has_duplicates:
        repeated = examples(table.index[table.index.duplicated()].unique())
        raise ValueError(f"The {what} table has repeated sample IDs: {repeated}. Keep one row for each sample.")
    found, note = match_samples(ids, own)
    if (found < 0).all():
        raise ValueError(
            f"The {what} table has no samples in common with the blocks. Its IDs are {examples(own)}; "
            f"theirs are {examples(ids)}. Use the same sample IDs in both."
        )
    notes = [f"The {what} table: {note}."] if note else []
    if (found < 0).any():
        notes.append(f"The {what} table lacks {counted(int((found < 0).sum()), 'sample')}: {examples(ids[found < 0])}.")
    return table.reset_index(drop=True).reindex(found).reset_index(drop=True), notes
