"""How strong the components are, which blocks make them, and how their sparsity was chosen."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from moss_ooc.messages import examples
from moss_ooc.methods.fit import Fit
from moss_ooc.plots import marks, style


def scree(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Singular values by component; for a sparse fit, beside those of its dense start."""
    ax = style.axes(ax, (5.0, 3.4))
    if not fit.n_components:
        return style.nothing(ax, marks.NO_COMPONENTS)
    curves = {"dense": (fit.dense, style.GREY), "sparse": (fit, style.BLUE)}
    lines = [
        ax.plot(np.arange(1, own.n_components + 1), own.values, color=shade, marker="o", markersize=5, clip_on=False)[0]
        for own, shade in (curves.values() if fit.dense_start else [curves["sparse"]])
    ]
    if fit.dense_start:
        style.legend(ax, lines, curves)
    marks.component_axis(ax, max(fit.n_components, fit.dense.n_components))
    ax.set_ylim(0, 1.08 * max(fit.values.max(), fit.dense.values.max()) or 1)
    style.label(ax, y="Canonical correlation" if fit.method == "pc_cca" else "Singular value")
    return ax


def variance_explained(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The share of each block's variance that each component adds to those before it."""
    ax = style.axes(ax, (6.0, 3.4))
    if not fit.n_components:
        return style.nothing(ax, marks.NO_COMPONENTS)
    marks.block_bars(ax, fit.blocks, fit.blocks, fit.shares, stacked=False)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(bottom=0)
    style.label(ax, y="Variance explained")
    return ax


def block_weights(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Each block's share of each component's squared loadings."""
    ax = style.axes(ax, (6.0, 3.4))
    if not fit.n_components:
        return style.nothing(ax, marks.NO_COMPONENTS)
    marks.block_bars(ax, fit.blocks, fit.predictors, fit.block_weights.values, stacked=True)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(0, 1)
    style.label(ax, y="Share of squared loadings")
    return ax


def sparsity_path(fit: Fit, side: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Explained variance along the tuning grid, with the chosen point ringed and a line for each ``l1_ratio``.

    ``side`` is a value of ``fit.path["side"]``. Default: all that were tuned.
    """
    path = fit.path
    if path is None:
        raise ValueError("This fit has no sparsity path. Fit with a grid, such as select_features=range(10, 200, 10).")
    sides = list(path["side"].unique())
    if side is not None and side not in sides:
        raise ValueError(f"side={side!r} was not tuned. Use one of {examples(sides)}.")
    path, sides = (path, sides) if side is None else (path[path["side"] == side], [side])
    ax = style.axes(ax, (5.6, 3.4))
    keys = [name for name in ("side", "block", "component", "l1_ratio") if path[name].nunique() > 1] or ["side"]
    lines, names = [], []
    for number, (values, own) in enumerate(path.groupby(keys, sort=False)):
        own = own.sort_values("keep")
        lines += ax.plot(own["keep"], own["pev"], color=style.colour(number), marker=style.marker(number), markersize=3)
        parts = zip(keys, values, strict=True)
        names.append(", ".join(f"{key} {value}" if key in ("component", "l1_ratio") else value for key, value in parts))
    chosen = path[path["chosen"].astype(bool)]
    ax.scatter(chosen["keep"], chosen["pev"], s=110, facecolors="none", edgecolors=style.INK, zorder=3)
    for keep, pev in zip(chosen["keep"], chosen["pev"], strict=True):
        ax.annotate(f"{keep:,.0f}", (keep, pev), (6, -14), textcoords="offset points", fontsize=style.SMALL)
    if len(lines) > 1:
        style.legend(ax, lines, names)
    if 0 < 100 * path["keep"].min() < path["keep"].max() > 4 * path["keep"].median():
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator())
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        style.whole_ticks(ax)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.margins(0.08)
    style.label(
        ax, f"{' or '.join(sides).capitalize()} kept in each component", "Explained variance, % of the best (PEV)"
    )
    return ax
