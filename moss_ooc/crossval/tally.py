"""The little that is kept of each fold, and the result that it adds up to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.crossval.accuracy import class_hits, prediction_table, squared_errors
from moss_ooc.crossval.matching import Match, cosines, match_fold
from moss_ooc.crossval.method import Method
from moss_ooc.crossval.refitting import Refit, Waves, fit_bytes
from moss_ooc.crossval.result import CrossValidation
from moss_ooc.crossval.scaling import chance_correlation, correlation
from moss_ooc.engine.job import current_job
from moss_ooc.messages import counted, examples, muted
from moss_ooc.methods.projection import project

# The chance that unrelated blocks let a component be reordered, and so let any bias in.
_SHARED_LEVEL = 0.005


@dataclass(frozen=True)
class _Fold:
    """``parts`` (blocks, held out, its k) are in its own order; ``turn`` maps them to the axes of the full fit."""

    parts: np.ndarray
    cosines: np.ndarray
    turn: np.ndarray
    prediction_sums: list[pd.DataFrame]


class Tally:
    def __init__(self, method: Method, folds: pd.Series) -> None:
        self._method, self._data, self._labels = method, method.data, folds
        self._codes, self.names = pd.factorize(folds, sort=True)
        self._folds: dict[int, _Fold] = {}
        self._one_at_a_time = Lock()

    def training(self, code: int) -> np.ndarray:
        return np.flatnonzero(self._codes != code)

    def start(self, full: Refit) -> int:
        """Take the full fit. Returns the bytes that stay in use."""
        self._fit, self._parts = full.fit, full.in_place(len(self._codes))
        self._absent = np.ones(self._parts.shape[:2], bool)
        self._absent[:, full.samples] = [~model.present for model in full.fit.models.values()]
        return fit_bytes(full.fit) + 4 * self._parts.nbytes

    def add(self, code: int, refit: Refit) -> None:
        """Project a fold's held-out samples, in one pass."""
        blocks, fit, k = self._fit.blocks, refit.fit, self._parts.shape[2]
        held_out = self._codes == code
        unseen, labels = self._data.take(held_out), self._method.labels
        reads: list[Callable[[], Any]] = [partial(project, fit, unseen, seen=True)]
        reads += [] if fit.response is None else [partial(squared_errors, fit, unseen, k)]
        with muted():
            projected, *sums = current_job().together(reads)
        if "classes" in fit.details and labels is not None:
            sums = [class_hits(fit, projected.scores, labels[held_out], k)]
        parts = np.zeros((len(blocks), unseen.n_samples, fit.n_components))
        for name, part in zip(projected.blocks, projected.parts, strict=True):
            if name in blocks:
                parts[blocks.index(name)] = part
        with self._one_at_a_time:  # These are copies over all samples.
            self._folds[code] = _Fold(parts, *self._against_full(refit), sums)

    def _against_full(self, refit: Refit) -> tuple[np.ndarray, np.ndarray]:
        trained, reference = refit.parts(self._fit.blocks), self._parts[:, refit.samples]
        gram, across = ((trained.mT @ other).sum(axis=0) for other in (trained, reference))
        return cosines(reference, trained), np.linalg.lstsq(gram, across, rcond=1e-13)[0]

    def result(self, waves: Waves, settings: dict[str, Any]) -> CrossValidation:
        folds, shared = [self._folds[code] for code in range(len(self.names))], self._shared()
        matches = [match_fold(fold.cosines, shared) for fold in folds]
        run, notes = waves.report(self._fit, self._data)
        sums = [table for fold in folds for table in fold.prediction_sums]
        if "classes" in self._fit.details and not sums:
            notes.append("There is no held-out accuracy, since the labels are inside the method: give them as labels=.")
        return CrossValidation(
            method=self._fit.method,
            blocks=self._fit.blocks,
            folds=self._labels,
            full_parts=np.where(self._absent[:, :, None], np.nan, self._parts),
            cv_parts=self._joined([match.apply(fold.parts) for match, fold in zip(matches, folds, strict=True)]),
            # Close components mix differently in each fold. Undoing that lets samples of different folds be compared.
            placed=self._joined([fold.parts @ fold.turn for fold in folds]),
            scaling=settings["scaling"],
            pooled=bool(settings["pooled"]),
            permuted=bool(settings["permute"]),
            matching=self._table(matches),
            prediction=prediction_table(sums) if sums else None,
            fit=self._fit,
            run=run,
            notes=notes + self._notes_on_signs(matches),
        )

    def _joined(self, by_fold: list[np.ndarray], width: int | None = None) -> np.ndarray:
        """(blocks, n, k) from each fold's held-out part, with NaN for absent blocks."""
        out = np.zeros((*self._absent.shape, width or self._parts.shape[2]))
        for code, parts in enumerate(by_fold):
            out[:, self._codes == code, : parts.shape[2]] = parts
        out[self._absent] = np.nan
        return out

    def _shared(self) -> np.ndarray:
        """Whether some blocks correlate beyond chance in each fold's own first, second... component."""
        by_fold = [self._folds[code].parts for code in range(len(self.names))]
        width = max(parts.shape[2] for parts in [self._parts, *by_fold])
        parts, pairs = self._joined(by_fold, width), list(combinations(range(len(self._absent)), 2))
        shared = np.zeros(width, bool)
        for a, b in pairs:
            count = (~self._absent[a] & ~self._absent[b]).sum()
            shared |= np.abs(correlation(parts[a], parts[b])) > chance_correlation(count, _SHARED_LEVEL / len(pairs))
        return shared

    def _table(self, matches: list[Match]) -> pd.DataFrame:
        k = self._parts.shape[2]
        return pd.DataFrame(
            {
                "fold": self.names.repeat(k),
                "component": np.tile(np.arange(1, k + 1), len(matches)),
                "fold_component": np.concatenate([match.index + 1 for match in matches]),
                "sign": np.concatenate([match.sign for match in matches]),
                "similarity": np.concatenate([match.similarity for match in matches]),
            }
        )

    def _notes_on_signs(self, matches: list[Match]) -> list[str]:
        """A user's method may leave each block's sign to chance, which would pass for overfitting."""
        split = [
            self.names[code]
            for code, match in enumerate(matches)
            if match.similarity[0] > 0.9 and abs(self._folds[code].cosines[:, 0, match.index[0]].sum()) < 0.8
        ]
        if self._method.is_ours or not split:
            return []
        return [
            f"In {counted(len(split), 'fold')} ({examples(split)}) the first component is that of the full fit with "
            "some blocks negated. If your method leaves each block's sign to chance, have it orient them to each other."
        ]
