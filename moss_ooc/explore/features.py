"""A fit's strongest features, and one pass over just their values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.blocks.block import as_text
from moss_ooc.engine.job import running
from moss_ooc.explore.inputs import Components, check_count, component_index
from moss_ooc.messages import counted, examples
from moss_ooc.methods.fit import Fit
from moss_ooc.prepare.alignment import positions
from moss_ooc.prepare.building import prepare
from moss_ooc.prepare.omics import Omics
from moss_ooc.prepare.prepared import Prepared
from moss_ooc.prepare.statistics import KEPT, Rules
from moss_ooc.prepare.strip import Strip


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
    top = None if top is None else check_count(top, "top")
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


def sweep_features(
    data: Omics, features: pd.DataFrame, visitor: Callable[[Strip], None], width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Visit only these features, centred and adjusted but in their own units, in one pass.

    The visitor emits ``width`` numbers for each feature as "out". Returns them (features, width) in the table's
    order, with each feature's mean and standard deviation over its observed cells.
    """
    names = list(dict.fromkeys(features["block"]))
    if absent := [name for name in names if name not in data.blocks]:
        raise ValueError(f"The data lack the fit's block {examples(absent)}. Give the data that were fitted.")
    with running("Reading selected features") as job:
        job.require(3 * 8 * width * len(features), f"reading {counted(len(features), 'feature')} (see top=)")
        views, rows = [], []
        for view in prepare(data.only(names))[0].views:
            own = np.flatnonzero(features["block"] == view.name)
            index = _find(view.block, view.name, as_text(features["feature"].iloc[own]))
            rows.append(own[np.argsort(index)])
            views.append(replace(view, rules=Rules(scale=False, max_missing=1), weight=1.0).features(np.sort(index)))
        swept = Prepared(views, data.sample_ids).sweep(visitor, feature_bytes=8 * width)
    observed = np.concatenate([len(view.rows.present) - view.stats.n_missing for view in views])
    squares = np.concatenate([view.stats.sum_of_squares for view in views])
    means, back = np.concatenate([view.stats.mean for view in views]), np.argsort(np.concatenate(rows))
    spreads = np.sqrt(squares / np.maximum(observed - 1, 1))
    return np.concatenate(swept.features["out"])[back], means[back], spreads[back]


def standardised_values(data: Omics, features: pd.DataFrame) -> np.ndarray:
    """(features, n) in standard deviations from each feature's mean, with NaN for missing cells."""
    values, _, spreads = sweep_features(data, features, _emit_values, data.n_samples)
    values /= np.where(spreads > 0, spreads, 1)[:, None]
    return values


def _emit_values(strip: Strip) -> None:
    for part, values in strip.dense():
        strip.emit("out", np.where(strip.missing(part), np.nan, values).astype(np.float32))


def _find(block: Any, name: str, wanted: np.ndarray) -> np.ndarray:
    index = positions(wanted, block.feature_labels)
    if (index < 0).any():
        raise ValueError(
            f"Block {name!r} lacks {counted(int((index < 0).sum()), 'feature')} of the fit "
            f"({examples(wanted[index < 0])}). Give the data that were fitted."
        )
    return index
