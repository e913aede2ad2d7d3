"""The rules for IDs: repeated features are relabelled, repeated samples are refused."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from moss_ooc.blocks.block import Block, as_text
from moss_ooc.blocks.source import Source
from moss_ooc.messages import counted, examples, warn


def labelled(
    source: Source,
    samples: Iterable[object] | None,
    features: Iterable[object] | None,
    origin: str,
    *,
    alleles: np.ndarray | None = None,
    doubts: Sequence[str] = (),
) -> Block:
    """A block whose IDs have been checked. `doubts` become its notes, and one warning."""
    sample_ids = None if samples is None else check_sample_ids(samples, origin)
    feature_ids, note = (None, None) if features is None else unique_feature_ids(features)
    for ids, length, axis in ((feature_ids, source.shape[0], "feature"), (sample_ids, source.shape[1], "sample")):
        if ids is not None and len(ids) != length:
            raise ValueError(
                f"{origin} has {counted(len(ids), f'{axis} ID')} but values for {counted(length, axis)}. "
                "Its parts do not belong together, or one was cut short: copy or write it again."
            )
    notes = (*doubts, note) if note else tuple(doubts)
    if notes:
        warn(f"{origin}: {' '.join(notes)}")
    return Block(source, sample_ids, feature_ids, origin, alleles, notes)


def positions(wanted: np.ndarray, available: np.ndarray) -> np.ndarray:
    """Where each wanted label is among the available (unique) ones, or -1."""
    if wanted is available or np.array_equal(wanted, available):
        return np.arange(len(wanted))
    # Only the wanted ones become Python strings together, since the others can be millions.
    found = dict.fromkeys(wanted.tolist(), -1)
    for position, label in enumerate(available):
        if label in found:
            found[label] = position
    return np.fromiter((found[label] for label in wanted), np.intp, len(wanted))


def unique_feature_ids(ids: Iterable[object]) -> tuple[np.ndarray, str | None]:
    """The IDs made unique, and a sentence that says how, if any changed.

    The second ``EGFR`` becomes ``EGFR#2``. A blank ID in seventh place becomes ``feature#7``.
    """
    given = as_text(ids)
    blanks = _blanks(given)
    labels = given.copy() if len(blanks) else given
    if len(blanks):
        labels[blanks] = [f"feature#{position + 1}" for position in blanks]
    repeats = repeated_positions(labels)
    said = [f"{counted(len(blanks), 'feature')} had no ID, now {examples(labels[blanks])}"] if len(blanks) else []
    if len(repeats):
        labels = labels.copy()
        taken = set(labels[np.strings.find(labels, "#") >= 0].tolist())
        copies: dict[str, int] = {}
        for position in repeats:
            label = labels[position]
            copies[label] = copies.get(label, 1) + 1
            while f"{label}#{copies[label]}" in taken:
                copies[label] += 1
            labels[position] = f"{label}#{copies[label]}"
        said.append(f"{counted(len(repeats), 'feature')} repeated an earlier ID, now {examples(labels[repeats])}")
    return labels, "; ".join(said) + ". All are kept." if said else None


def check_sample_ids(ids: Iterable[object], origin: str) -> np.ndarray:
    """The IDs as text. Raises if one is blank or repeated, since samples are paired by them."""
    labels = as_text(ids)
    blanks = _blanks(labels)
    if len(blanks):
        raise ValueError(
            f"{origin}: sample number {blanks[0] + 1:,} has an empty ID ({counted(len(blanks), 'sample')} in all). "
            "Give every sample an ID, or remove those that have none."
        )
    repeats = repeated_positions(labels)
    if len(repeats):
        raise ValueError(
            f"{origin}: sample IDs are repeated (duplicates): "
            f"{examples(dict.fromkeys(labels[repeats].tolist()))}. "
            "Keep one record of each sample, or give replicates IDs of their own."
        )
    return labels


def repeated_positions(labels: np.ndarray) -> np.ndarray:
    """Positions, increasing, of the labels that also occur earlier."""
    # Sorting hashes takes a fraction of the memory of a set of a million strings.
    hashes = np.fromiter(map(hash, labels), np.int64, len(labels))
    ordered = np.sort(hashes)
    suspects = np.flatnonzero(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
    first: dict[str, int] = {}
    return np.array([at for at in suspects.tolist() if first.setdefault(labels[at], at) != at], np.intp)


def _blanks(labels: np.ndarray) -> np.ndarray:
    return np.flatnonzero((labels == "") | np.strings.isspace(labels))
