"""Several settings of one method, cross-validated on the same folds and in the same passes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.crossval.result import CrossValidation
from moss_ooc.crossval.validate import validate_together


def compare_settings(
    method: Any,
    data: Any,
    candidates: Mapping[str, Sequence[Any]],
    folds: Any = 5,
    *,
    stratify: Any = None,
    groups: Any = None,
    scaling: str = "sd",
    pooled: bool = False,
    permute: bool = False,
    rng: Any = 0,
    **method_keywords: Any,
) -> pd.DataFrame:
    """Cross-validate every combination of the candidates, such as ``{"select_features": [10, 50, None]}``.

    The other arguments are those of `cross_validate`. The best row is a little optimistic, having been picked.

    Returns
    -------
    DataFrame
        A row for each combination and ``component``: the candidates' columns; ``full`` and ``cv``, the mean
        correlations between blocks; the mean ``consistency``; and for
        pls, lrr and lda the held-out ``q2`` or ``accuracy`` of the components up to that one.
    """
    listed = isinstance(candidates, Mapping) and candidates
    if not listed or not all(
        isinstance(own, list | tuple | range | np.ndarray) and len(own) for own in listed.values()
    ):
        raise ValueError('Give the candidates as lists by keyword, as in {"select_features": [10, 50, 200]}.')
    combinations = [dict(zip(candidates, values, strict=True)) for values in product(*candidates.values())]
    settings = {"stratify": stratify, "groups": groups, "scaling": scaling, "pooled": pooled, "permute": permute}
    variants = [method_keywords | combination for combination in combinations]
    results = validate_together(method, data, variants, folds=folds, rng=rng, **settings)
    tables = []
    for combination, result in zip(combinations, results, strict=True):
        scores = _scores(result)
        chosen = pd.DataFrame([combination] * len(scores), dtype=object)
        tables.append(pd.concat([chosen, scores], axis=1))
    return pd.concat(tables, ignore_index=True)


def _scores(result: CrossValidation) -> pd.DataFrame:
    pairs = result.correlations
    columns = [pairs.groupby("component")[["full", "cv"]].mean()] if len(pairs) else []
    columns.append(result.consistency.groupby("component")["correlation"].mean().rename("consistency"))
    if result.prediction is not None:
        columns.append(result.prediction.set_index("n_components"))
    return pd.concat(columns, axis=1).rename_axis("component").reset_index()
