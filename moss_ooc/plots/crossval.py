"""MOVIE's contribution, comparison and overfitting plots, and the stability of loadings."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from moss_ooc.blocks.block import as_text
from moss_ooc.crossval import verdicts
from moss_ooc.explore import inputs
from moss_ooc.messages import examples
from moss_ooc.plots import marks, style

if TYPE_CHECKING:
    from moss_ooc.crossval.resampling import Bootstrap
    from moss_ooc.crossval.result import CrossValidation

_ONE_BLOCK = "One block has no pair to correlate."
_VERDICT_COLOURS = {
    verdicts.HOLDS: style.BLUE,
    verdicts.WEAKER: style.colour(3),
    verdicts.OVERFITTED: style.ORANGE,
    verdicts.UNRELATED: style.GREY,
}


def contributions(
    result: CrossValidation,
    component: int = 1,
    *,
    blocks: Sequence[str] | None = None,
    labels: Any = None,
    ax: Any = None,
) -> np.ndarray:
    """One block's contributions against another's: from the full fit, and beside it held out.

    A line on the left that becomes a cloud on the right is overfitting. Samples in ``result.swaps`` are ringed
    in the pairs of the block that disagrees.

    Parameters
    ----------
    blocks
        Draw only the pairs among these.
    labels
        Classes to colour the samples by, such as subtypes or ``result.folds``.
    ax
        Two Axes for each pair, or one to divide.

    Returns
    -------
    ndarray of Axes
        (pairs, 2).
    """
    pairs = list(combinations(_chosen(result, component, blocks), 2))
    if not pairs:
        return np.array([[style.nothing(style.panels(1, ax)[0], _ONE_BLOCK)]])
    across = 1 if len(pairs) <= 3 else 2 if len(pairs) <= 10 else 4
    grid = np.array(style.panels(2 * len(pairs), ax, 2 * across, (3.0, 2.7) if across < 4 else (2.2, 2.1)))
    table = result.correlations.query("component == @component").set_index(["block_a", "block_b"])
    names = dict(zip(result.blocks, style.texts(result.blocks, 24 if across < 4 else 16), strict=True))
    classes = None if labels is None else marks.few(inputs.groups_of(as_text(result.sample_ids), labels))
    for (a, b), row in zip(pairs, grid.reshape(-1, 2), strict=True):
        # The blame may also be shared, as "a or b".
        elsewhere = result.swaps["block"].isin(set(result.blocks) - {a, b})
        suspects = result.folds.index.isin(result.swaps["sample"][~elsewhere])
        for own, side, title in zip(row, ("full", "cv"), ("Full", "Held out"), strict=True):
            x, y = getattr(result, side).sel(block=[a, b], component=component).values
            _points(own, x, y, None if classes is None else classes.codes)
            look = style.point_look(suspects.sum()) | {"s": 50, "linewidths": 0.9}
            own.scatter(x[suspects], y[suspects], facecolors="none", edgecolors=style.INK, **look)
            style.label(own, names[a], names[b], f"{title}: r = {table.loc[(a, b), side]:.2f}")
        row[1].sharex(row[0])
        row[1].sharey(row[0])
        row[0].update_datalim(row[1].dataLim)
        row[0].autoscale()
    if classes is not None:
        style.class_legend(grid[2 * across - 1], np.unique(classes.codes), classes.names, classes.title)
    return grid.reshape(-1, 2)


def comparison(
    result: CrossValidation, component: int = 1, *, blocks: Sequence[str] | None = None, ax: Any = None
) -> np.ndarray:
    """Each block's held-out contributions against its full ones, by fold. A consistent method lies on the diagonal.

    ``ax`` is one Axes for each block, or one to divide. Returns an array of them.
    """
    chosen = _chosen(result, component, blocks)
    columns = len(chosen) if len(chosen) <= 4 else 3 if len(chosen) in (5, 6, 9) else 4
    grid = style.panels(len(chosen), ax, columns)
    table = result.consistency.query("component == @component").set_index("block")["correlation"]
    codes, folds = pd.factorize(result.folds, sort=True)
    by_fold = len(folds) <= 12
    for name, title, own in zip(chosen, style.texts(chosen, 20), grid, strict=True):
        x, y = (side.sel(block=name, component=component).values for side in (result.full, result.cv))
        _points(own, x, y, codes if by_fold else None)
        if own.axison:
            own.axline((0, 0), slope=1, color=style.FAINT, linewidth=1, zorder=0)
        style.label(own, "Full", "Held out", f"{title}: r = {table[name]:.2f}")
    if by_fold:
        style.class_legend(grid[columns - 1], np.arange(len(folds)), list(folds), "Fold")
    return np.array(grid)


def overfitting(
    result: CrossValidation, component: int = 1, *, blocks: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """A line for each pair of blocks, from its full to its held-out correlation. One that drops to 0 is overfitting.

    Many pairs are coloured by their verdict instead of their names.
    """
    chosen = _chosen(result, component, blocks)
    ax = style.axes(ax, (5.5, 3.8))
    table = result.correlations.assign(verdict=verdicts.verdicts(result))
    table = table[(table["component"] == component) & table["block_a"].isin(chosen) & table["block_b"].isin(chosen)]
    if table.empty:
        return style.nothing(ax, _ONE_BLOCK)
    values = table[["full", "cv"]].to_numpy()
    by_pair = len(table) <= len(style.PALETTE)
    lines = [
        ax.plot(ends, color=style.colour(at) if by_pair else _VERDICT_COLOURS[verdict], marker="o", markersize=4)[0]
        for at, (ends, verdict) in enumerate(zip(values, table["verdict"], strict=True))
    ]
    if by_pair:
        style.legend(ax, lines, [""] * len(lines))
        names = dict(zip(result.blocks, style.texts(result.blocks, 14), strict=True))
        for entry, a, b in zip(ax.get_legend().get_texts(), table["block_a"], table["block_b"], strict=True):  # type: ignore[union-attr]
            entry.set_text(f"{names[a]} and {names[b]}")
    else:
        counts = table["verdict"].value_counts()
        keys = [style.key(_VERDICT_COLOURS[verdict], "o") for verdict in counts.index]
        style.legend(ax, keys, [f"{verdict} ({count})" for verdict, count in counts.items()], "Pairs of blocks")
    ax.axhline(0, color=style.FAINT, linewidth=1, zorder=0)
    ax.set_xticks([0, 1], ["Full", "Held out"], fontsize=style.NORMAL)
    ax.set(xlim=(-0.2, 1.2), ylim=(min(values.min(), 0) - 0.05, 1.05))
    style.label(ax, y="Correlation between blocks", title=f"Component {component}")
    return ax


def stability(result: Bootstrap, component: int = 1, *, top: int = 25, ax: Axes | None = None) -> Axes:
    """The ``top`` features of a bootstrap: loading, interval, and the share of draws that selected each."""
    table = result.table(component, top) if result.fit.n_components else pd.DataFrame()
    ax = style.axes(ax, (6.5, 1.2 + 0.19 * max(len(table), 8)))
    if table.empty:
        return style.nothing(ax, "No feature was selected.")
    rows, codes = np.arange(len(table)), pd.Index(result.fit.blocks).get_indexer(table["block"])
    shades = [style.colour(code) for code in codes]
    ax.axvline(0, color=style.FAINT, linewidth=1, zorder=0)
    ax.hlines(rows, table["lower"], table["upper"], colors=shades, linewidth=1.5)
    ax.scatter(table["loading"], rows, color=shades, s=20, zorder=3)
    shares = [f"  {share:4.0%}" if (table["frequency"] < 1).any() else "" for share in table["frequency"]]
    ax.set_yticks(rows, [name + share for name, share in zip(style.texts(table["feature"]), shares, strict=True)])
    ax.set_ylim(len(table) - 0.4, -0.6)
    present = np.unique(codes)
    keys = [style.key(style.colour(code), "o") for code in present]
    style.legend(ax, keys, [result.fit.blocks[code] for code in present], "Block")
    features = "Feature, and draws that selected it" if any(shares) else "Feature"
    style.label(ax, f"Loading, with {100 * result.level:g}% interval", features, f"Component {component}")
    return ax


def _chosen(result: CrossValidation, component: int, blocks: Sequence[str] | None) -> list[str]:
    if component not in range(1, result.n_components + 1):
        raise ValueError(f"component={component!r} is not in this result. Ask for 1 to {result.n_components}.")
    blocks = result.blocks if blocks is None else [blocks] if isinstance(blocks, str) else blocks
    if not len(blocks) or any(name not in result.blocks for name in blocks):
        raise ValueError(f"blocks={blocks!r} is not possible. Choose among {examples(result.blocks, 12)}.")
    return [name for name in result.blocks if name in blocks]


def _points(ax: Axes, x: np.ndarray, y: np.ndarray, codes: np.ndarray | None = None) -> None:
    both = ~np.isnan(x + y)
    if x[both].any() or y[both].any():
        style.scatter(ax, x[both], y[both], None if codes is None else codes[both], show_legend=False)
    else:
        style.nothing(ax, "No contributions")
