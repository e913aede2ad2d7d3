"""How well pls, lrr and lda predict held-out samples, by number of components."""

from __future__ import annotations

import numpy as np
import pandas as pd

from moss_ooc.methods.fit import Fit
from moss_ooc.methods.prediction import class_probabilities, held_out_sums
from moss_ooc.prepare.omics import Omics


def squared_errors(fit: Fit, unseen: Omics, k: int) -> pd.DataFrame:
    """A fold's ``residual`` and ``total`` sums of squares with 1 to k components. One pass."""
    residuals, total = held_out_sums(fit, unseen)
    # A fold with fewer components predicts with all that it has.
    padded = np.append(total, residuals)[np.minimum(np.arange(1, k + 1), len(residuals))]
    return pd.DataFrame({"n_components": np.arange(1, k + 1), "residual": padded, "total": total})


def class_hits(fit: Fit, scores: np.ndarray, labels: pd.Series, k: int) -> pd.DataFrame:
    """For each class of a fold and 1 to k components: its ``size``, the ``hits``, and those of always ``guessing``."""
    classes, known = np.array(fit.details["classes"], object), labels.notna().to_numpy()
    truth, commonest = labels.to_numpy(object)[known], classes[np.argmax(fit.details["class_sizes"].values)]
    tables = []
    for count in range(1, k + 1):
        hits = classes[class_probabilities(fit, scores[known], count).argmax(axis=1)] == truth
        columns = {"class": truth.astype(str), "size": 1, "hits": hits, "guessing": truth == commonest}
        tables.append(pd.DataFrame(columns).groupby("class", as_index=False).sum().assign(n_components=count))
    return pd.concat(tables)


def prediction_table(by_fold: list[pd.DataFrame]) -> pd.DataFrame:
    """The folds' sums as ``q2``, or as ``accuracy``, ``balanced_accuracy`` and ``baseline``, by ``n_components``."""
    rows = pd.concat([table for table in by_fold if len(table)])
    sums = rows.groupby("n_components").sum(numeric_only=True)
    if "total" in sums:
        return (1 - sums["residual"] / sums["total"]).where(sums["total"] > 0, 0).rename("q2").reset_index()
    by_class = rows.groupby(["n_components", "class"]).sum()
    measures = {
        "accuracy": sums["hits"] / sums["size"],
        "balanced_accuracy": (by_class["hits"] / by_class["size"]).groupby("n_components").mean(),
        "baseline": sums["guessing"] / sums["size"],
    }
    return pd.DataFrame(measures).reset_index()
