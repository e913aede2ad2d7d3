"""Contributions that were computed elsewhere, evaluated by the rule of the MOVIE paper."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.crossval.folds import given_folds, per_sample
from moss_ooc.crossval.result import CrossValidation
from moss_ooc.crossval.scaling import check_scaling, correlation, scaled
from moss_ooc.messages import counted, examples
from moss_ooc.prepare.omics import Omics


def evaluate_contributions(
    full: Any, cv: Any, folds: Any, *, scaling: str = "sd", pooled: bool = False, flip: bool = True
) -> CrossValidation:
    """Evaluate full and held-out contributions from any program.

    Parameters
    ----------
    full, cv
        By block name, each (samples,) or (samples, components); or a DataFrame with a column for each block; or a
        (block, sample, component) DataArray. Samples are matched by ID if they have any. NaN marks a lacking block.
    folds
        The fold in which each sample was held out: a sequence, or a Series by sample ID.
    scaling, pooled
        As for `cross_validate`.
    flip
        The paper's rule: negate a block in a fold if it correlates negatively with its full contributions. This can
        invent correlation, since the full fit saw those samples. Use False if the signs are aligned already.
    """
    sides = {"full": _frames(full), "cv": _frames(cv)}
    blocks = list(sides["full"])
    if set(blocks) != set(sides["cv"]):
        raise ValueError(
            f"The full contributions have the blocks {examples(blocks, 12)}, and the held-out ones "
            f"{examples(sides['cv'], 12)}. Give both the same names."
        )
    frames = {f"{name} ({side})": own[name] for side, own in sides.items() for name in blocks}
    widths = {name: frame.shape[1] for name, frame in frames.items()}
    if len(set(widths.values())) > 1:
        raise ValueError(f"The contributions have different numbers of components: {widths}. Make them equal.")
    data = Omics(frames, join="outer")
    parts = np.stack([_aligned(frame, data.rows(name), name) for name, frame in frames.items()])
    full_parts, cv_parts = np.split(parts, 2)
    absent = np.isnan(full_parts + cv_parts).any(axis=2)
    full_parts[absent] = cv_parts[absent] = np.nan
    labels = given_folds(per_sample(data, folds, "fold"))
    check_scaling(scaling, pooled, labels)
    notes = _flip(full_parts, cv_parts, labels, pooled) if flip else []
    placed = scaled(cv_parts, "sd")
    return CrossValidation(
        "given contributions", blocks, labels, full_parts, cv_parts, placed, scaling, pooled, notes=notes
    )


def _frames(given: Any) -> dict[str, pd.DataFrame]:
    if "block" in getattr(given, "dims", ()):
        given = {name: given.sel(block=name).transpose("sample", ...).to_pandas() for name in given["block"].values}
    if not isinstance(given, Mapping | pd.DataFrame) or not len(given):
        raise ValueError('Give contributions by block name, as in {"rna": values, "protein": values}.')
    return {str(name): pd.DataFrame(values) for name, values in given.items()}


def _aligned(frame: pd.DataFrame, rows: np.ndarray, name: str) -> np.ndarray:
    values = frame.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        raise ValueError(f"The contributions of {name!r} are not all finite. Mark such samples as missing.")
    return np.where((rows >= 0)[:, None], values[rows], np.nan)


def _flip(full: np.ndarray, cv: np.ndarray, folds: pd.Series, pooled: bool) -> list[str]:
    """Apply the paper's rule to ``cv`` in place. Returns a note if it changed a correlation between blocks."""
    groups = [*folds.groupby(folds.to_numpy()).indices.values(), *([slice(None)] if pooled else [])]
    uneven = 0
    for own in groups:
        negative = np.array([correlation(x[own], y[own]) < 0 for x, y in zip(full, cv, strict=True)])
        cv[:, own] *= np.where(negative, -1, 1)[:, None]
        uneven += bool((negative != negative[0]).any())
    if not uneven:
        return []
    return [
        f"In {counted(uneven, 'fold')} some blocks were negated and others not. That is right if the method leaves "
        "each block's sign arbitrary; otherwise it inflates the held-out correlation, and flip=False avoids it."
    ]
