"""Drawings that several plots are made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from moss_ooc.explore.inputs import MOST_CLASSES, Classes
from moss_ooc.plots import style

NO_COMPONENTS, NO_FEATURES = "The fit has no components.", "No feature was selected."


def block_bars(ax: Axes, blocks: list[str], shown: Sequence[str], values: np.ndarray, *, stacked: bool) -> None:
    """Bars of ``values`` (shown blocks, k) over the components: piled up, or side by side."""
    x, base = np.arange(1, values.shape[1] + 1), np.zeros(values.shape[1])
    width = 0.7 if stacked else 0.8 / len(shown)
    for place, (name, own) in enumerate(zip(shown, values, strict=True)):
        shift = 0 if stacked else width * (place - (len(shown) - 1) / 2)
        ax.bar(x + shift, own, width, bottom=base * stacked, color=style.colour(blocks.index(name)), linewidth=0)
        base = base + own
    component_axis(ax, len(x))
    ax.grid(axis="y", color=style.FAINT, linewidth=0.6)
    style.block_legend(ax, blocks, shown)


def component_axis(ax: Axes, count: int) -> None:
    margin = 0.9 if count < 3 else 0.6
    ax.set_xlim(1 - margin, count + margin)
    ax.set_xticks(range(1, count + 1, -(-count // 16)))
    style.label(ax, "Component")


def grid(ax: Axes, shades: np.ndarray, words: Callable[[int, int], str], most_words: int = 12) -> Any:
    """Cells shaded from 0 to 1, with words in them if there are few enough columns."""
    image = ax.imshow(shades, cmap=style.SEQUENTIAL, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    if shades.shape[1] <= most_words:
        for (row, column), shade in np.ndenumerate(shades):
            ink = "white" if shade > 0.55 else style.INK
            ax.text(column, row, words(row, column), ha="center", va="center", fontsize=style.SMALL, color=ink)
        ax.hlines(np.arange(1, len(shades)) - 0.5, -0.5, shades.shape[1] - 0.5, color="white", linewidth=1.5)
        ax.vlines(np.arange(1, shades.shape[1]) - 0.5, -0.5, len(shades) - 0.5, color="white", linewidth=1.5)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return image


def few(classes: Classes) -> Classes:
    """The classes, with the smallest merged if there are more than can be told apart."""
    if len(classes.names) <= MOST_CLASSES:
        return classes
    largest = np.sort(np.argsort(-np.bincount(classes.codes + 1)[1:], kind="stable")[: MOST_CLASSES - 1])
    renumbered = np.append(np.full(len(classes.names), len(largest)), -1)
    renumbered[largest] = np.arange(len(largest))
    names = [*(classes.names[code] for code in largest), f"{len(classes.names) - len(largest):,} others"]
    return Classes(classes.title, renumbered[classes.codes], names)
