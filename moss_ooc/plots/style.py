"""The look that all plots share. It is set on each Axes, so the user's rcParams are never touched."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colours, with Paul Tol's wine and indigo in place of yellow and black.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#882255", "#332288")
BLUE, ORANGE = PALETTE[:2]
INK, GREY, FAINT = "#222222", "#8C8C8C", "#DDDDDD"
SEQUENTIAL, DIVERGING = "Blues", "RdBu_r"
SMALL, NORMAL = 8, 9.5
_MARKERS = "os^DvP*"
_MOST_POINTS = 20_000
_MOST_VECTOR_POINTS = 2_000


def axes(ax: Axes | None = None, size: tuple[float, float] = (6.0, 4.0)) -> Axes:
    """The given Axes, or those of a new figure of `size` inches, in our style."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(labelsize=SMALL, color=GREY, length=3)
    ax.set_axisbelow(True)
    return ax


def panels(
    count: int, ax: Axes | Iterable[Axes] | None = None, columns: int = 3, size: tuple[float, float] = (3.2, 2.8)
) -> list[Axes]:
    """`count` styled Axes: the given ones, a grid in the place of a single given one, or a new figure's.

    `size` is that of one panel, in inches.
    """
    if ax is not None and not isinstance(ax, Axes):
        given = list(np.ravel(np.array(list(ax), dtype=object)))
        if len(given) < count:
            raise ValueError(f"This plot has {count} panels, but ax holds {len(given)}. Give {count} Axes, or one.")
        return [axes(each) for each in given[:count]]
    columns = max(1, min(columns, count))
    rows = ceil(count / columns)
    whole = axes(ax, (size[0] * columns, size[1] * rows))
    if count == 1:
        return [whole]
    place = whole.get_subplotspec()
    if place is None:
        raise ValueError(f"This plot has {count} panels, and ax is not part of a grid. Give {count} Axes.")
    grid, figure = place.subgridspec(rows, columns), whole.figure
    whole.set_subplotspec(grid[0])
    return [whole, *(axes(figure.add_subplot(grid[index])) for index in range(1, count))]


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def marker(index: int) -> str:
    """With `colour`, distinct for 56 classes. Neighbouring classes differ in both."""
    return _MARKERS[index % len(_MARKERS)]


def shorten(name: object, width: int = 28) -> str:
    """A name on one line, cut in the middle since IDs often differ only at one end."""
    line = " ".join("".join(c if c.isprintable() else " " for c in str(name)).split())
    if len(line) <= width:
        return line
    tail = (width - 1) // 3
    return f"{line[: width - 1 - tail]}…{line[len(line) - tail :]}"


def text(name: object, width: int = 28) -> str:
    """A user's name, shortened and safe from Matplotlib's reading of ``$...$`` as mathematics."""
    return shorten(name, width).replace("$", r"\$")


def texts(names: Iterable[object], width: int = 28) -> list[str]:
    """`text` of each name. Different names that would be cut to the same text get twice the room."""
    names = [str(name) for name in names]
    uses = Counter(shorten(name, width) for name in set(names))
    return [text(name, width if uses[shorten(name, width)] == 1 else 2 * width) for name in names]


def label(ax: Axes, x: str | None = None, y: str | None = None, title: str | None = None) -> None:
    """Name the axes. Users' names go through `text` first."""
    if x is not None:
        ax.set_xlabel(x, fontsize=NORMAL)
    if y is not None:
        ax.set_ylabel(y, fontsize=NORMAL)
    if title is not None:
        ax.set_title(title, fontsize=NORMAL, loc="left", fontweight="bold")


def legend(ax: Axes, handles: Sequence[Artist], names: Iterable[object], title: object = None, rows: int = 16) -> None:
    """A legend to the right of the Axes, where it hides no data. Names are raw: they are made safe here."""
    box = ax.legend(
        handles,
        ["name"] * len(handles),
        title=None if title is None else text(title, 24),
        loc="upper left",
        bbox_to_anchor=(1.0, 1.0),
        # Clear of a second axis on the right.
        borderaxespad=3.5 if ax.child_axes else 0.5,
        ncols=max(1, ceil(len(handles) / rows)),
        frameon=False,
        fontsize=SMALL,
        title_fontsize=SMALL,
        alignment="left",
        handlelength=1.2,
        handletextpad=0.4,
        columnspacing=0.8,
        labelspacing=0.35,
    )
    # Set afterwards, because Matplotlib leaves out entries that start with an underscore.
    for entry, name in zip(box.get_texts(), texts(names, 24 if len(handles) <= rows else 18), strict=True):
        entry.set_text(name)


def key(shade: str, shape: str = "s") -> Line2D:
    """A legend handle."""
    return Line2D([], [], linestyle="", marker=shape, color=shade, markersize=6, markeredgewidth=0)


def block_legend(ax: Axes, blocks: Sequence[str], shown: Iterable[str]) -> None:
    """A key to the blocks that are `shown`. A block's colour follows its place in `blocks`, in every plot."""
    shown = set(shown)
    names = [name for name in blocks if name in shown]
    legend(ax, [key(colour(blocks.index(name))) for name in names], names, "Block")


def class_legend(
    ax: Axes, present: np.ndarray, names: Sequence[object], title: object, unassigned: str = "no label"
) -> None:
    """A key to the classes whose codes are `present`, with -1 for samples that have none."""
    handles = [key(colour(code), marker(code)) for code in present[present >= 0]]
    entries = [names[code] for code in present[present >= 0]]
    if (present < 0).any():
        handles, entries = [*handles, key("#BBBBBB", "o")], [*entries, unassigned]
    legend(ax, handles, entries, title)


def colour_bar(ax: Axes, mapped: Any, title: str) -> None:
    bar = ax.figure.colorbar(mapped, ax=ax, fraction=0.04, pad=0.02, aspect=18, shrink=0.7)
    bar.set_label(title, fontsize=SMALL)
    bar.ax.tick_params(labelsize=SMALL, color=GREY)
    bar.outline.set_visible(False)  # type: ignore[operator]


def whole_ticks(ax: Axes) -> None:
    """Whole numbers on the x axis, as for components."""
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def nothing(ax: Axes, message: str) -> Axes:
    """Say why there is nothing to draw."""
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", fontsize=NORMAL, color=GREY)
    ax.set_axis_off()
    return ax


def scatter(
    ax: Axes,
    x: Any,
    y: Any,
    codes: np.ndarray | None = None,
    names: Sequence[object] = (),
    *,
    title: object = None,
    unassigned: str = "no label",
    show_legend: bool = True,
) -> None:
    """Samples as points, by class if `codes` (n,) index `names`; code -1 is grey, and called `unassigned`.

    Many points are thinned and rasterised. Small classes and the outermost points are always drawn.
    """
    x, y = np.asarray(x, float), np.asarray(y, float)
    classes = np.zeros(len(x), int) if codes is None else np.asarray(codes)
    shown = thinned(x, y, classes)
    look = point_look(len(shown))
    present, counts = np.unique(classes[shown], return_counts=True)
    # Unassigned samples lie lowest and the smallest classes on top.
    for code in present[np.lexsort((-counts, present >= 0))]:
        index = shown[classes[shown] == code]
        shade, shape = ("#BBBBBB", "o") if code < 0 else (colour(code), marker(code))
        ax.scatter(x[index], y[index], color=shade, marker=shape, **look)
    if codes is not None and show_legend:
        class_legend(ax, present, names, title, unassigned)


def point_look(count: int) -> dict[str, Any]:
    """Keywords of `Axes.scatter` that keep `count` points readable."""
    return {
        "s": float(np.clip(600 / np.sqrt(max(count, 1)), 3, 26)),
        "alpha": 0.85 if count <= _MOST_VECTOR_POINTS else 0.55,
        "linewidths": 0,
        "rasterized": count > _MOST_VECTOR_POINTS,
    }


def thinned(x: np.ndarray, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Positions of the points to draw: all, or a seeded sample with small classes and sparse regions kept whole."""
    if len(x) <= _MOST_POINTS:
        return np.arange(len(x))
    cells = np.zeros(len(x), int)
    for values in (x, y):
        cells = cells * 66 + np.digitize(values, np.linspace(np.nanmin(values), np.nanmax(values), 64))
    chance = np.maximum(_MOST_POINTS / len(x), 100 / np.bincount(classes + 1)[classes + 1])
    chance = np.maximum(chance, 1 / np.bincount(cells)[cells])
    return np.flatnonzero(chances(len(x), "thinning") < chance)


def chances(count: int, purpose: str) -> np.ndarray:
    """Fixed uniform numbers. Under a small seed they would repeat those that made a user's simulated data."""
    return np.random.default_rng(list(purpose.encode())).random(count)
