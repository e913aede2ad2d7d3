"""Refit a method without each fold, and project the samples that it did not see."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.crossval.folds import assign_folds, permuted
from moss_ooc.crossval.matching import match
from moss_ooc.crossval.refitting import Method, Refit, Subset, Waves, fit_bytes
from moss_ooc.crossval.result import CrossValidation
from moss_ooc.crossval.scaling import check_scaling
from moss_ooc.engine.job import running
from moss_ooc.messages import muted
from moss_ooc.methods.projection import block_parts
from moss_ooc.prepare.omics import Omics, as_omics


def cross_validate(
    method: Any,
    data: Any,
    folds: Any = 5,
    *,
    stratify: Any = None,
    groups: Any = None,
    scaling: str = "sd",
    pooled: bool = False,
    permute: bool = False,
    rng: Any = 0,
    **method_keywords: Any,
) -> CrossValidation:
    """Is a fit real, or overfitted? Compare each block's contributions with those of samples that were held out.

    Imputation, scaling, covariates and tuning are all refitted in each fold. The fits share their passes.

    Parameters
    ----------
    method
        One of ours, a wrapper of one, or a function from the prepared training blocks (DataFrames by name)
        to weights by block name, each (features,) or (features, components).
    data
        `Omics`, or blocks by name.
    folds
        Their number, or the fold of each sample: a sequence, or a Series or table by sample ID.
    stratify
        Classes or a measurement to spread evenly over the folds. Default: the method's ``labels``, if it has any.
    groups
        Samples with the same value, such as relatives, stay in one fold.
    scaling, pooled
        Contributions are divided by their ``"sd"`` or ``"mad"``: within each fold, or once if ``pooled``.
    permute
        Shuffle each block's samples first, to see what the method finds when the blocks share nothing.
    rng
        Seed or generator of the folds and the shuffle.
    **method_keywords
        Go to the method. ``labels`` follow the folds.
    """
    settings = {"stratify": stratify, "groups": groups, "scaling": scaling, "pooled": pooled, "permute": permute}
    return validate_together(method, data, [method_keywords], folds=folds, rng=rng, **settings)[0]


def validate_together(
    function: Any, data: Any, variants: Sequence[dict[str, Any]], **settings: Any
) -> list[CrossValidation]:
    """Cross-validate one method under several sets of keywords, on the same folds and in the same passes."""
    with running("Cross-validating") as job:
        waves, data = Waves(job, "cross_validate", settings | {"keywords": variants}), as_omics(data)
        folding, shuffling = np.random.default_rng(settings["rng"]).spawn(2)
        data = permuted(data, shuffling) if settings["permute"] else data
        methods = [Method(function, data, keywords) for keywords in variants]
        stratify = settings["stratify"]
        if stratify is None and isinstance(settings["folds"], Number):
            stratify = methods[0].labels
        folds = assign_folds(data, settings["folds"], stratify, settings["groups"], folding)
        check_scaling(settings["scaling"], settings["pooled"], folds)
        codes, names = pd.factorize(folds, sort=True)
        tallies = [_Tally(data, codes, names) for _ in methods]
        subsets = [Subset(method) for method in methods]
        places: list[tuple[_Tally, int | None]] = [(tally, None) for tally in tallies]
        for method, tally in zip(methods, tallies, strict=True):
            subsets += [Subset(method, f"fold {name}", partial(tally.training, at)) for at, name in enumerate(names)]
            places += [(tally, at) for at in range(len(names))]
        waiting = iter(places)
        for refits in waves.fit(subsets):
            projections, kept = [], 0
            for refit, (tally, code) in zip(refits, waiting, strict=False):
                if code is None:
                    kept += tally.start(refit)
                else:
                    projections.append(partial(tally.add, code, refit))
            job.together(projections)
            del projections, refit
            waves.hold(kept, "keeping the full fit and the contributions")
        return [tally.result(folds, waves, settings) for tally in tallies]


class _Tally:
    """Gathers the little that is kept of each fold."""

    def __init__(self, data: Omics, codes: np.ndarray, names: pd.Index) -> None:
        self._data, self._codes, self._names = data, codes, names
        self._matches: dict[int, pd.DataFrame] = {}

    def training(self, code: int) -> np.ndarray:
        return np.flatnonzero(self._codes != code)

    def start(self, full: Refit) -> int:
        """Take the full fit. Returns the bytes that stay in use."""
        self._full, self._parts = full, full.in_place(len(self._codes))
        self._held_out, self._placed = np.zeros(self._parts.shape), np.zeros(self._parts.shape)
        return fit_bytes(full.fit) + 3 * self._parts.nbytes

    def add(self, code: int, refit: Refit) -> None:
        blocks, fit, unseen = self._full.fit.blocks, refit.fit, np.flatnonzero(self._codes == code)
        trained, reference = refit.parts(blocks), self._parts[:, refit.samples]
        matched = match(reference, trained)
        parts = np.zeros((len(blocks), len(unseen), fit.n_components))
        used = [name for name in fit.blocks if name in blocks and fit.vectors[name].any()]
        used = [name for name in used if (self._data.rows(name)[unseen] >= 0).any()]
        if used:
            with muted():
                projected = block_parts(self._data.take(unseen), {name: fit.models[name] for name in used}, fit.vectors)
            parts[[blocks.index(name) for name in used]] = projected
            # Close components mix differently in each fold. Undoing that lets samples of different folds be compared.
            turn = np.linalg.lstsq(np.concatenate(trained), np.concatenate(reference), rcond=1e-8)[0]
            self._placed[:, unseen] = parts @ turn
        self._held_out[:, unseen] = matched.apply(parts)
        self._matches[code] = pd.DataFrame(
            {
                "fold": self._names[code],
                "component": np.arange(len(matched.index)) + 1,
                "fold_component": matched.index + 1,
                "sign": matched.sign,
                "similarity": matched.similarity,
            }
        )

    def result(self, folds: pd.Series, waves: Waves, settings: dict[str, Any]) -> CrossValidation:
        fit = self._full.fit
        absent = np.ones(self._parts.shape[:2], bool)
        absent[:, self._full.samples] = [~model.present for model in fit.models.values()]
        for values in (self._parts, self._held_out, self._placed):
            values[absent] = np.nan
        run, notes = waves.report(fit, self._data)
        return CrossValidation(
            method=fit.method,
            blocks=fit.blocks,
            folds=folds,
            full_parts=self._parts,
            cv_parts=self._held_out,
            placed=self._placed,
            scaling=settings["scaling"],
            pooled=bool(settings["pooled"]),
            permuted=bool(settings["permute"]),
            matching=pd.concat([self._matches[code] for code in sorted(self._matches)], ignore_index=True),
            fit=fit,
            run=run,
            notes=notes,
        )
