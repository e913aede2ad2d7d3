"""How groups of samples differ: in their features' values, their signatures, and their scores."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from moss_ooc.blocks.labels import positions
from moss_ooc.checks import checked_count
from moss_ooc.explore import inputs
from moss_ooc.explore.feature_values import standardised_values
from moss_ooc.explore.features import distinct, top_features
from moss_ooc.methods.fit import Fit
from moss_ooc.plots import marks, style
from moss_ooc.prepare.omics import as_omics

_MOST_COLUMNS, _NARROWEST_CLASS = 600, 20
_MOST_INTERVALS = 6
_COLOUR_RANGE = 2.5


def heatmap(
    fit: Fit,
    data: Any,
    labels: Any = None,
    components: inputs.Components = None,
    *,
    top: int = 36,
    blocks: str | Iterable[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Standardised values of the ``top`` selected features, read in one pass. Missing cells are grey.

    Samples are ordered by class, then by their first score. Over 600 of them are averaged in runs within a class.
    """
    data = as_omics(data)
    features = _leading(distinct(top_features(fit, top, components, blocks)), top)
    ax = style.axes(ax, (8.0, 1.8 + 0.14 * max(len(features), 12)))
    if features.empty:
        return style.nothing(ax, marks.NO_FEATURES)
    classes = marks.few(inputs.groups_of(data.sample_ids, labels))
    names = [*classes.names, *(["no label"] if (classes.codes < 0).any() else [])]
    codes, fitted = classes.codes % len(names), positions(data.sample_ids, fit.sample_ids)
    score = np.where(fitted >= 0, fit.score_matrix[fitted, features["component"].min() - 1], 0)
    sizes = np.bincount(codes)
    widths = np.minimum(sizes, np.maximum(np.ceil(sizes * _MOST_COLUMNS / len(codes)), _NARROWEST_CLASS)).astype(int)
    runs = zip(np.cumsum(sizes) - sizes, sizes, widths, strict=True)
    starts = np.concatenate([first + np.arange(width) * size // width for first, size, width in runs])
    values = standardised_values(data, features)[:, np.lexsort((score, codes))]
    seen = np.add.reduceat(~np.isnan(values), starts, axis=1, dtype=int)
    _values(ax, features, np.add.reduceat(np.nan_to_num(values), starts, 1) / np.where(seen, seen, np.nan))
    ax.set_xticks([])
    if labels is not None:
        ends = np.cumsum(widths) - 0.5
        for end in ends[:-1]:
            ax.axvline(end, color=style.INK, linewidth=0.7)
        upright = all(len(name) <= 70 * width / widths.sum() for name, width in zip(names, widths, strict=True))
        ax.set_xticks(ends - widths / 2, style.texts(names, 20), rotation=0 if upright else 90)
    grouped = "" if labels is None else f" by {style.text(classes.title)}"
    style.label(ax, f"{len(codes):,} samples{grouped}{', averaged in runs' if len(starts) < len(codes) else ''}")
    return ax


def signatures(table: pd.DataFrame, *, top: int = 24, ax: Axes | None = None) -> Axes:
    """The ``top`` features of `explore.signatures`, in standard deviations from their overall means.

    Up to six groups are drawn as points with intervals, and more as a grid of colours.
    """
    features = _leading(table.drop_duplicates(["block", "feature"]), checked_count(top, "top"))
    groups = list(table["group"].unique())
    as_grid = len(groups) > _MOST_INTERVALS
    height = 2.2 + 0.16 * len(features) if as_grid else 1.2 + (0.1 + 0.04 * len(groups)) * len(features)
    ax = style.axes(ax, (8.0 if as_grid else 6.8, max(height, 3)))
    if features.empty:
        return style.nothing(ax, marks.NO_FEATURES)
    keys = ["block", "feature", "group"]
    cells = features[keys[:2]].merge(pd.DataFrame({"group": groups}), how="cross").merge(table, "left", keys)
    spread = cells["overall_sd"].where(cells["overall_sd"] > 0, 1)
    mean, low, high = (
        ((cells[name] - cells["overall_mean"]) / spread).to_numpy(float).reshape(len(features), -1)
        for name in ("mean", "low", "high")
    )
    if as_grid:
        _values(ax, features, mean)
        step = -(-len(groups) // 40)
        ax.set_xticks(range(0, len(groups), step), style.texts(groups[::step], 20), rotation=90)
        return ax
    rows = np.arange(len(features))
    for row in rows[::2]:
        ax.axhspan(row - 0.5, row + 0.5, color="#F4F4F4", linewidth=0, zorder=0)
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    for code in range(len(groups)):
        y = rows + 0.7 * ((code + 0.5) / len(groups) - 0.5)
        ax.hlines(y, low[:, code], high[:, code], color=style.colour(code), linewidth=1.2)
        ax.scatter(mean[:, code], y, s=16, color=style.colour(code), marker=style.marker(code), zorder=3)
    _name_rows(ax, features)
    ax.set_ylim(len(features) - 0.5, -0.5)
    style.class_legend(ax, np.arange(len(groups)), groups, "Group")
    style.label(ax, "Group mean and interval (SD from the overall mean)")
    return ax


def associations(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The effects of `explore.associations`, with p-values in the cells if there are at most ten components."""
    rows, components = table[["variable", "test"]].drop_duplicates(), table["component"].unique()
    ax = style.axes(ax, (3.6 + 0.65 * min(len(components), 10), max(2.2, 1.2 + 0.45 * len(rows))))
    if table.empty:
        return style.nothing(ax, marks.NO_COMPONENTS)
    cells = rows.merge(pd.DataFrame({"component": components}), how="cross")
    cells = cells.merge(table.drop_duplicates(list(cells)), "left")
    effect, p = (cells[name].to_numpy(float).reshape(len(rows), -1) for name in ("effect", "p_value"))

    def words(row: int, column: int) -> str:
        value = p[row, column]
        return f"{effect[row, column]:.2f}\n" + ("p<1e-99" if value < 1e-99 else f"p={value:.{1 + (value > 1e-3)}g}")

    style.colour_bar(ax, marks.grid(ax, effect, words, 10), "Effect")
    step = -(-len(components) // 20)
    ax.set_xticks(range(0, len(components), step), components[::step])
    names = zip(style.texts(rows["variable"], 24), rows["test"], strict=True)
    ax.set_yticks(range(len(rows)), [f"{name}\n({test})" for name, test in names])
    style.label(ax, "Component")
    return ax


def _leading(features: pd.DataFrame, top: int) -> pd.DataFrame:
    """The strongest features, taken in turn from each block and component, and laid out by component and sign."""
    if features.empty:
        return features
    strongest = features.iloc[np.argsort(-features["loading"].abs().to_numpy(), kind="stable")]
    turns = strongest.groupby(["block", "component"]).cumcount().to_numpy()
    chosen = strongest.iloc[np.lexsort((strongest["component"], turns))[:top]]
    return chosen.sort_values(["component", "loading"], ascending=[True, False], ignore_index=True)


def _name_rows(ax: Axes, features: pd.DataFrame) -> None:
    """Features on the left. If they come from several components, lines divide them, numbered on the right."""
    names = style.texts(features["feature"], 24)
    if features["block"].nunique() > 1:
        names = [f"{name} · {block}" for name, block in zip(names, style.texts(features["block"], 12), strict=True)]
    ax.set_yticks(range(len(features)), names)
    if features["component"].nunique() > 1:
        for row in np.flatnonzero(np.diff(features["component"])):
            ax.axhline(row + 0.5, color=style.INK, linewidth=0.7)
        middles = pd.Series(range(len(features))).groupby(features["component"].to_numpy()).mean()
        right = ax.secondary_yaxis("right")
        right.set_ticks(middles.to_numpy(), middles.index)
        right.tick_params(length=0, labelsize=style.SMALL)
        right.set_ylabel("Component", fontsize=style.SMALL)
        right.spines[:].set_visible(False)


def _values(ax: Axes, features: pd.DataFrame, values: np.ndarray) -> None:
    colours = colormaps[style.DIVERGING].with_extremes(bad="#BBBBBB")
    image = ax.imshow(values, colours, aspect="auto", interpolation="nearest", vmin=-_COLOUR_RANGE, vmax=_COLOUR_RANGE)
    _name_rows(ax, features)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    style.colour_bar(ax, image, "SD from the feature's mean")
