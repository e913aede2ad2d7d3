"""A fit's strongest features."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from moss_ooc.blocks.block import as_text
from moss_ooc.checks import checked_count
from moss_ooc.explore.inputs import Components, component_index
from moss_ooc.messages import examples
from moss_ooc.methods.fit import Fit
from moss_ooc.prepare.statistics import KEPT


def top_features(
    fit: Fit,
    top: int | None = 10,
    components: Components = None,
    blocks: str | Iterable[str] | None = None,
    *,
    sign: int = 0,
) -> pd.DataFrame:
    """The largest loadings of each block in each component. Unlike ``fit.selected()``, it is small for a dense fit.

    Parameters
    ----------
    top
        How many from each block and component. None gives all that are not zero.
    components, blocks
        Numbers from 1, and names. Default: all.
    sign
        1 or -1 for positive or negative loadings only.

    Returns
    -------
    DataFrame
        ``block``, ``feature``, ``component``, ``loading``, ``rank`` (from 1, within the block and component), and
        ``q_value`` if the fit has them. Sorted by component, then rank.
    """
    top = None if top is None else checked_count(top, "top")
    tables = []
    for name in block_names(fit, blocks):
        ids = fit.models[name].feature_ids
        for k in component_index(fit, components):
            loadings = fit.vectors[name][:, k]
            index = np.flatnonzero(sign * loadings > 0 if sign else loadings)
            if top is not None and top < len(index):
                index = np.sort(index[np.argpartition(-np.abs(loadings[index]), top)[:top]])
            index = index[np.argsort(-np.abs(loadings[index]), kind="stable")]
            table = {
                "block": name,
                "feature": (as_text(index) if ids is None else ids[index]).astype(object),
                "component": k + 1,
                "loading": loadings[index],
                "rank": np.arange(1, len(index) + 1),
            }
            if fit.q_values:
                table["q_value"] = fit.q_values[name][index, k] if name in fit.q_values else np.nan
            tables.append(pd.DataFrame(table))
    filled = [table for table in tables if len(table)]
    if not filled:
        return pd.DataFrame(columns=["block", "feature", "component", "loading", "rank"])
    found = pd.concat(filled, ignore_index=True)
    return found.iloc[np.lexsort((-found["loading"].abs(), found["rank"], found["component"]))].reset_index(drop=True)


def block_names(fit: Fit, blocks: str | Iterable[str] | None) -> list[str]:
    """The blocks asked for. By default all of measured features, which leaves out the classes of `lda`."""
    if blocks is None:
        return fit.predictors if fit.method == "lda" else fit.blocks
    names = [blocks] if isinstance(blocks, str) else list(blocks)
    if unknown := [name for name in names if name not in fit.models]:
        raise ValueError(f"The fit has no block {examples(unknown)}. Use one of {examples(fit.blocks, 12)}.")
    return names


def selection_counts(fit: Fit) -> pd.DataFrame:
    """Features with a loading that is not zero: blocks in rows, components in columns."""
    counts = {name: np.count_nonzero(fit.vectors[name], axis=0) for name in block_names(fit, None)}
    return pd.DataFrame(counts, index=pd.RangeIndex(1, fit.n_components + 1)).T


def kept(fit: Fit, block: str) -> np.ndarray:
    """Which of a block's features could have been selected."""
    return fit.models[block].stats.status == KEPT


def selects_features(fit: Fit) -> bool:
    """Whether the loadings were made sparse, as opposed to being zero for dropped features only."""
    asked = any(fit.run.arguments.get(name) is not None for name in ("select_features", "select_responses"))
    return (asked and fit.dense_start is not None) or fit.method == "sparse_mcca"


def selects_samples(fit: Fit) -> bool:
    # A dense start records the arguments of the sparse fit that it belongs to.
    return fit.run.arguments.get("select_samples") is not None and fit.dense_start is not None


def distinct(table: pd.DataFrame) -> pd.DataFrame:
    """Each feature of a `top_features` table once, under the component in which its loading is largest."""
    strongest_first = table.iloc[np.argsort(-table["loading"].abs().to_numpy(float), kind="stable")]
    return strongest_first.drop_duplicates(["block", "feature"]).sort_index().reset_index(drop=True)
