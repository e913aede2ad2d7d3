"""Samples as points: their scores, and their t-SNE map."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from moss_ooc.blocks.block import as_text
from moss_ooc.explore import inputs
from moss_ooc.methods.fit import Fit
from moss_ooc.plots import marks, style

if TYPE_CHECKING:
    from moss_ooc.explore.clustering import Clusters
    from moss_ooc.explore.embedding import Embedding


def scores(fit: Fit, labels: Any = None, components: inputs.Components = None, *, ax: Axes | None = None) -> Axes:
    """Samples on two components, or along one with a row for each class.

    Parameters
    ----------
    labels
        `Clusters`, or one column of classes or measurements: a path or Series (by sample ID), or a sequence.
    components
        One or two numbers. Default: the first two that select something.
    """
    values = fit.score_matrix
    index = np.flatnonzero(values.any(axis=0))[:2] if components is None else inputs.component_index(fit, components)
    if len(index) > 2:
        raise ValueError(f"components={components!r} is too many for one plot. Give one or two, or use explore.embed.")
    column = None if labels is None else inputs.one_annotation(fit.sample_ids, labels)
    classes = None if column is None or inputs.is_measurement(column) else marks.few(inputs.classes_of(column))
    rows = len(classes.names) if classes and len(index) == 1 else 0
    ax = style.axes(ax, (6.0, max(3.0, 1 + 0.22 * rows)) if len(index) == 1 else _size(column))
    if not values[:, index].any():
        return style.nothing(ax, marks.NO_FEATURES if fit.n_components else marks.NO_COMPONENTS)
    x, names = values[:, index[0]], [f"Component {k + 1}" + ("" if values[:, k].any() else " (empty)") for k in index]
    if len(index) == 2:
        _coloured(ax, x, values[:, index[1]], column, "unassigned" if hasattr(labels, "n_clusters") else "no label")
        style.label(ax, *names)
    elif classes is not None:
        _rows(ax, x, classes)
        style.label(ax, names[0], style.text(classes.title))
    elif column is not None:
        known = column.notna().to_numpy()
        style.scatter(ax, x[known], column[known].to_numpy(float))
        style.label(ax, names[0], style.text(column.name))
    else:
        ax.hist(x, int(np.clip(np.sqrt(len(x)) * 2, 5, 100)), color=style.BLUE)
        style.label(ax, names[0], "Samples")
    return ax


def embedding(
    result: Embedding, clusters: Clusters | None = None, labels: Any = None, *, ax: Axes | None = None
) -> Axes:
    """A t-SNE map with its clusters marked. Points are coloured by ``labels`` or, without them, by cluster."""
    ids, (x, y) = as_text(result.coordinates.index), result.coordinates.to_numpy().T
    found = None if clusters is None else inputs.one_annotation(ids, clusters)
    column = found if labels is None else inputs.one_annotation(ids, labels)
    ax = style.axes(ax, _size(column))
    _coloured(ax, x, y, column, "unassigned" if labels is None else "no label")
    if found is not None:
        classes = inputs.classes_of(found)
        halo = [withStroke(linewidth=3, foreground="white")]
        for code, name in enumerate(classes.names[: 2 * marks.MOST_CLASSES]):
            own = result.coordinates.to_numpy()[classes.codes == code]
            if labels is not None:
                _outline(ax, own)
            # On a member, since the middle of a curved cluster may lie outside it.
            middle = own[np.square(own - np.median(own, axis=0)).sum(axis=1).argmin()]
            look: dict[str, Any] = {"fontsize": style.NORMAL, "fontweight": "bold", "path_effects": halo}
            ax.annotate(style.text(name, 12), middle, (0, 5), textcoords="offset points", ha="center", **look)
    ax.set(xticks=[], yticks=[])
    ax.set_aspect("equal", adjustable="datalim")
    style.label(ax, "t-SNE 1", "t-SNE 2")
    return ax


def _outline(ax: Axes, points: np.ndarray) -> None:
    """Shade the area between a cluster's outermost points in 48 directions."""
    angles = np.linspace(0, 2 * np.pi, 48)
    rim = points[[np.argmax(points @ direction) for direction in np.column_stack([np.cos(angles), np.sin(angles)])]]
    ax.fill(*rim.T, color=style.GREY, alpha=0.15, linewidth=6, joinstyle="round", zorder=0)


def _size(column: pd.Series | None) -> tuple[float, float]:
    crowded = column is not None and not inputs.is_measurement(column) and column.nunique() >= 16
    return 8.0 if crowded else 6.2, 4.4


def _coloured(ax: Axes, x: np.ndarray, y: np.ndarray, column: pd.Series | None, unassigned: str) -> None:
    if column is None:
        style.scatter(ax, x, y)
    elif inputs.is_measurement(column):
        values = column.to_numpy(float, na_value=np.nan)
        shown = style.thinned(x, y, np.zeros(len(x), int))
        known, unknown = shown[np.isfinite(values[shown])], shown[~np.isfinite(values[shown])]
        look = style.point_look(len(shown))
        ax.scatter(x[unknown], y[unknown], color=style.FAINT, **look)
        points = ax.scatter(x[known], y[known], c=values[known], cmap="viridis", **look)
        style.colour_bar(ax, points, style.text(column.name))
    else:
        classes = marks.few(inputs.classes_of(column))
        style.scatter(ax, x, y, classes.codes, classes.names, title=classes.title, unassigned=unassigned)


def _rows(ax: Axes, x: np.ndarray, classes: inputs.Classes) -> None:
    names = [*classes.names, *(["no label"] if (classes.codes < 0).any() else [])]
    jitter = 0.6 * style.chances(len(x), "jitter") - 0.3
    style.scatter(ax, x, classes.codes % len(names) + jitter, classes.codes, show_legend=False)
    rows = np.arange(len(classes.names))
    ax.vlines([np.median(x[classes.codes == row]) for row in rows], rows - 0.38, rows + 0.38, color=style.INK)
    ax.set_yticks(range(len(names)), style.texts(names))
    ax.set_ylim(len(names) - 0.4, -0.6)
