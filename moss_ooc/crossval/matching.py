"""Which component of a refit is which component of the full fit, and with which sign."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# The full fit saw the held-out samples. Among components that are noise, the one that resembles it most is
# therefore the one that does best on them, and picking it would invent correlation. So a refit keeps its own
# order, unless another component is this similar, and more similar than its own by this margin.
_UNMISTAKABLE, _MARGIN = 0.85, 0.25


@dataclass(frozen=True)
class Match:
    """For each component of the full fit: the refit's (-1 if it has none), its sign (0 then), and their similarity."""

    index: np.ndarray
    sign: np.ndarray
    similarity: np.ndarray

    def apply(self, values: np.ndarray) -> np.ndarray:
        """The refit's (..., components) in the order and signs of the full fit, with 0 for those that it lacks."""
        out, found = np.zeros((*values.shape[:-1], len(self.index))), self.index >= 0
        out[..., found] = values[..., self.index[found]] * self.sign[found]
        return out


def match(full: np.ndarray, refit: np.ndarray, *, cautious: bool = True) -> Match:
    """Match by the contributions (blocks, samples, components) of the refit's training samples, with 0 for gaps.

    One order and one sign serve all blocks. Similarity ignores the signs of single blocks, because the full fit
    chose those to suit the held-out samples too. Where no sample is held out, there is no need to be ``cautious``.
    """
    lengths = [np.sqrt(np.square(parts).sum(axis=(0, 1))) for parts in (full, refit)]
    cosines = full.transpose(0, 2, 1) @ refit / np.maximum(np.outer(*lengths), np.finfo(float).tiny)
    similarity = np.abs(cosines).sum(axis=0) if cautious else np.abs(cosines.sum(axis=0))
    index = _paired(
        similarity, np.flatnonzero(lengths[1]).tolist(), *((_UNMISTAKABLE, _MARGIN) if cautious else (0, 0))
    )
    sign, matched, found = np.zeros(len(index), int), np.zeros(len(index)), np.flatnonzero(index >= 0)
    sign[found] = np.where(cosines.sum(axis=0)[found, index[found]] < 0, -1, 1)
    matched[found] = similarity[found, index[found]]
    return Match(index, sign, matched)


def _paired(similarity: np.ndarray, spare: list[int], least: float, margin: float) -> np.ndarray:
    """The most similar pairs first; what is left, in its own order."""
    index = np.full(len(similarity), -1)
    merit = similarity + margin * np.eye(*similarity.shape)
    for ours, theirs in sorted(np.argwhere(similarity > least).tolist(), key=lambda at: -merit[*at]):
        staying = merit[ours, ours] if ours in spare else 0
        if index[ours] < 0 and theirs in spare and merit[ours, theirs] >= staying:
            index[ours] = theirs
            spare.remove(theirs)
    rest = np.flatnonzero(index < 0)[: len(spare)]
    index[rest] = spare[: len(rest)]
    return index
