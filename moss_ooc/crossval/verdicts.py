"""A cross-validation in plain words."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from moss_ooc.crossval.scaling import SMALLEST_FOLD, chance_correlation
from moss_ooc.messages import counted, examples, size_text

if TYPE_CHECKING:
    from moss_ooc.crossval.result import CrossValidation

HOLDS, WEAKER, OVERFITTED, UNRELATED = "holds up", "real but overstated", "overfitted", "no clear relation"
_LEVEL = 0.01
_NOTABLE_DROP = 0.15
_CONSISTENT = 0.8
_MOST_LISTED = 6


def verdicts(result: CrossValidation) -> pd.Series:
    """One of the four verdicts for each row of ``result.correlations``."""
    table = result.correlations
    present = dict(zip(result.blocks, ~np.isnan(result.full_parts[:, :, 0]), strict=True))
    counts = np.array(
        [(present[a] & present[b]).sum() for a, b in zip(table["block_a"], table["block_b"], strict=True)]
    )
    chance = chance_correlation(counts, _LEVEL)
    full, cv = table["full"].abs(), table["cv"] * np.where(table["full"] < 0, -1, 1)
    real, drops = cv > chance, full - cv > _NOTABLE_DROP
    choices = np.select([real & ~drops, real, drops & (full > chance)], [HOLDS, WEAKER, OVERFITTED], UNRELATED)
    return pd.Series(choices, table.index, name="verdict")


def summarise(result: CrossValidation) -> str:
    heading = (
        f"Cross-validation of {result.method}{' on permuted data' if result.permuted else ''}: "
        f"{counted(len(result.folds), 'sample')}, {counted(result.folds.nunique(), 'fold')}, "
        f"{result.scaling.upper()} scaling {'pooled' if result.pooled else 'per fold'}"
    )
    lines = []
    if len(result.blocks) == 1:
        lines.append("There is only one block, so there are no correlations between blocks: those need at least two.")
    table = result.correlations.assign(verdict=verdicts(result))
    for component in range(1, result.n_components + 1):
        lines += _component(result, component, table[table["component"] == component])
    lines += [*_prediction(result), *_small_folds(result), *result.notes]
    if len(swaps := result.swaps):
        lines.append(f"Blocks disagree on {counted(len(swaps), 'sample')} ({examples(swaps['sample'])}): see .swaps.")
    if run := result.run:
        lines.append(f"{counted(run.passes, 'pass')}, {size_text(run.bytes_read)} read, {run.seconds:.2f} s")
    return "\n  ".join([heading, *lines])


def _component(result: CrossValidation, component: int, pairs: pd.DataFrame) -> list[str]:
    used = np.nan_to_num(result.full_parts[:, :, component - 1]).any(axis=1)
    lacking, n_folds = [], result.folds.nunique()
    if result.matching is not None:
        lacking = result.matching.query("component == @component and fold_component == 0")["fold"].tolist()
    if not used.any():
        return [
            f"Component {component}: the full fit found none; {n_folds - len(lacking)} of {n_folds} folds found one."
        ]
    lines, pairs = [], pairs[pairs["full"] != 0]
    if len(pairs) > _MOST_LISTED:
        for verdict, own in pairs.groupby("verdict"):
            lines.append(
                f"{counted(len(own), 'pair')}: {verdict} (r = {_span(own['full'])}, held out {_span(own['cv'])})"
            )
    else:
        for a, b, _, full, cv, verdict in pairs.itertuples(index=False):
            lines.append(f"{a} and {b}: {verdict} (r = {full:.2f}, held out {cv:.2f})")
    own = result.consistency.query("component == @component")[used]
    weak = own[own["correlation"] < _CONSISTENT]
    state = f"changes from fold to fold in {examples(weak['block'], 8)}" if len(weak) else "is consistent across folds"
    if not used.all():
        lines.append(f"It has no weight in {examples(np.array(result.blocks)[~used], 8)}.")
    if lacking:
        lines.append(f"{len(lacking)} of {n_folds} folds did not find it, and their samples contribute 0.")
    agreement = _span((weak if len(weak) else own)["correlation"])
    return [f"Component {component} {state} (full against held-out r = {agreement})", *(f"  {line}" for line in lines)]


def _prediction(result: CrossValidation) -> list[str]:
    table = result.prediction
    if table is None or table.empty:
        return []
    measure = "accuracy" if "accuracy" in table else "q2"
    best = table.loc[table[measure].idxmax()]
    size = counted(int(best["n_components"]), "component")
    if measure == "accuracy":
        return [
            f"Held-out accuracy is best with {size}: {best[measure]:.1%}, against {best['baseline']:.1%} by guessing."
        ]
    meaning = "" if best[measure] > 0 else ", so the fit predicts no better than the mean"
    return [f"Held-out Q2 is best with {size}: {best[measure]:.3f}{meaning}."]


def _small_folds(result: CrossValidation) -> list[str]:
    counts = pd.DataFrame(~np.isnan(result.cv_parts[:, :, 0].T)).groupby(result.folds.to_numpy()).sum()
    small = np.array(result.blocks)[((counts > 0) & (counts < SMALLEST_FOLD)).any().to_numpy()]
    if result.pooled or not len(small):
        return []
    return [
        f"Some folds have too few samples of {examples(small)} to scale; those are left out. pooled=True keeps them."
    ]


def _span(values: pd.Series) -> str:
    return " to ".join(dict.fromkeys([f"{values.min():.2f}", f"{values.max():.2f}"]))
