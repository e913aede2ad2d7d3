"""Refit a method without each fold, and project the samples that it did not see."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from moss_ooc.crossval.folds import assign_folds, permuted
from moss_ooc.crossval.method import Method
from moss_ooc.crossval.refitting import Subset, Waves
from moss_ooc.crossval.result import CrossValidation
from moss_ooc.crossval.scaling import check_scaling
from moss_ooc.crossval.tally import Tally
from moss_ooc.engine.job import running
from moss_ooc.prepare.omics import as_omics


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
        data = as_omics(data)
        waves = Waves(job, "cross_validate", data, settings | {"keywords": variants})
        folding, shuffling = np.random.default_rng(settings["rng"]).spawn(2)
        data = permuted(data, shuffling) if settings["permute"] else data
        methods = [Method(function, data, keywords) for keywords in variants]
        stratify = settings["stratify"]
        if stratify is None and isinstance(settings["folds"], Number):
            stratify = methods[0].strata
        folds = assign_folds(data, settings["folds"], stratify, settings["groups"], folding)
        check_scaling(settings["scaling"], settings["pooled"], folds)
        tallies = [Tally(method, folds) for method in methods]
        subsets = [Subset(method) for method in methods]
        places: list[tuple[Tally, int | None]] = [(tally, None) for tally in tallies]
        for method, tally in zip(methods, tallies, strict=True):
            subsets += [
                Subset(method, f"fold {name}", partial(tally.training, at)) for at, name in enumerate(tally.names)
            ]
            places += [(tally, at) for at in range(len(tally.names))]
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
        return [tally.result(waves, settings) for tally in tallies]
