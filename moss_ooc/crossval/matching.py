"""Which component of a refit is which component of the full fit, and with which sign."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# A fold leaves its own order only for a component that is this similar, and more so than its own by this margin.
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


def cosines(full: np.ndarray, refit: np.ndarray) -> np.ndarray:
    """(blocks, k full, k refit): each block's part of the cosines between the components of two fits.

    Both are contributions (blocks, samples, k) of the refit's training samples, with 0 for gaps.
    """
    lengths = [np.sqrt(np.square(parts).sum(axis=(0, 1))) for parts in (full, refit)]
    # A component of zeros resembles nothing, and NaN tells it from one that is merely unlike the others.
    scale = np.outer(np.where(lengths[0] > 0, lengths[0], 1), np.where(lengths[1] > 0, lengths[1], np.nan))
    return full.transpose(0, 2, 1) @ refit / scale


def match_draw(cosines: np.ndarray) -> Match:
    """Pair the most similar components first. For refits that are not judged on other samples."""
    similarity = np.abs(cosines.sum(axis=0))
    return _match(cosines, similarity, similarity > 0, 0)


def match_fold(cosines: np.ndarray, shared: np.ndarray) -> Match:
    """One order and one sign for all blocks of a fold. ``shared`` marks positions where the blocks truly correlate.

    The full fit saw the held-out samples. Among components that are noise, the one that resembles it most is the
    one that happens to do best on them, so picking it would invent correlation. A fold therefore reorders only
    components that are shared anyway, or that lie within one block. For the same reason, similarity ignores the
    signs of single blocks.
    """
    similarity = np.abs(cosines).sum(axis=0)
    movable = np.logical_or.outer(*(shared[:count] for count in similarity.shape))
    allowed = np.where(movable, similarity, np.abs(cosines).max(axis=0)) > _UNMISTAKABLE
    return _match(cosines, similarity, allowed | (np.eye(*allowed.shape) * similarity > _UNMISTAKABLE), _MARGIN)


def _match(cosines: np.ndarray, similarity: np.ndarray, allowed: np.ndarray, margin: float) -> Match:
    """The allowed pairs, most similar first; then what is left, in its own order."""
    index, spare = np.full(len(similarity), -1), np.flatnonzero(~np.isnan(similarity).any(axis=0)).tolist()
    merit = similarity + margin * np.eye(*similarity.shape)
    for ours, theirs in sorted(np.argwhere(allowed).tolist(), key=lambda at: -merit[*at]):
        staying = merit[ours, ours] if ours in spare else 0
        if index[ours] < 0 and theirs in spare and merit[ours, theirs] >= staying:
            index[ours] = theirs
            spare.remove(theirs)
    rest = np.flatnonzero(index < 0)[: len(spare)]
    index[rest] = spare[: len(rest)]
    sign, matched, found = np.zeros(len(index), int), np.zeros(len(index)), np.flatnonzero(index >= 0)
    sign[found] = np.where(cosines.sum(axis=0)[found, index[found]] < 0, -1, 1)
    matched[found] = similarity[found, index[found]]
    return Match(index, sign, matched)
