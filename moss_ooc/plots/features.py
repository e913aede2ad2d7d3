"""Which features the components select."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from moss_ooc.checks import checked_count
from moss_ooc.explore.features import block_names, selection_counts, top_features
from moss_ooc.methods.fit import Fit
from moss_ooc.plots import marks, style


def top_loadings(
    fit: Fit, component: int = 1, *, top: int = 24, blocks: str | Iterable[str] | None = None, ax: Axes | None = None
) -> Axes:
    """The ``top`` largest loadings of one component, taken in turn from each block so that none crowds out the rest."""
    if not fit.n_components:
        return style.nothing(style.axes(ax), marks.NO_COMPONENTS)
    table = top_features(fit, top, checked_count(component, "component"), blocks).head(top).sort_values("loading")
    ax = style.axes(ax, (6.2, 1.1 + 0.18 * max(len(table), 8)))
    style.label(ax, "Loading", title=f"Component {component}")
    if table.empty:
        return style.nothing(ax, marks.NO_FEATURES)
    rows = np.arange(len(table))
    ax.barh(rows, table["loading"], 0.75, color=[style.colour(fit.blocks.index(name)) for name in table["block"]])
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    ax.set_yticks(rows, style.texts(table["feature"]))
    ax.set_ylim(min(len(table) - 8, 0) - 0.7, len(table) - 0.3)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    style.block_legend(ax, fit.blocks, table["block"])
    return ax


def selected_by_block(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """How many features each component selects from each block."""
    ax = style.axes(ax, (6.0, 3.4))
    if not fit.n_components:
        return style.nothing(ax, marks.NO_COMPONENTS)
    counts = selection_counts(fit)
    marks.block_bars(ax, fit.blocks, list(counts.index), counts.to_numpy(), stacked=True)
    if fit.n_components <= 12:
        for component, total in counts.sum().items():
            look = {"textcoords": "offset points", "ha": "center", "fontsize": style.SMALL}
            ax.annotate(f"{total:,}" if total else "none", (component, total), (0, 3), **look)  # type: ignore[arg-type]
    ax.set_ylim(0, 1.1 * max(counts.sum().max(), 1))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    style.label(ax, y="Selected features")
    return ax


def overlap(fit: Fit, *, blocks: str | Iterable[str] | None = None, ax: Axes | None = None) -> Axes:
    """How many selected features each pair of components shares, shaded by their share of the smaller selection."""
    k = fit.n_components
    side = float(np.clip(1.6 + 0.5 * k, 2.6, 7))
    ax = style.axes(ax, (side + 1.2, side))
    if not k:
        return style.nothing(ax, marks.NO_COMPONENTS)
    shared = np.zeros((k, k), int)
    for name in block_names(fit, blocks):
        chosen = (fit.vectors[name] != 0).astype(np.float32)
        # In runs short enough for float32 to count exactly.
        for run in np.split(chosen, range(2**24, len(chosen), 2**24)):
            shared += (run.T @ run).astype(int)
    sizes = shared.diagonal()
    shades = np.where(np.tri(k, dtype=bool), shared / np.maximum(np.minimum.outer(sizes, sizes), 1), np.nan)
    image = marks.grid(ax, shades, lambda row, column: f"{shared[row, column]:,}" if column <= row else "")
    ticks = np.arange(0, k, -(-k // 20))
    ax.set_xticks(ticks, ticks + 1)
    ax.set_yticks(ticks, ticks + 1)
    style.colour_bar(ax, image, "Share of the smaller")
    style.label(ax, "Component", "Component", "Features in common")
    return ax
