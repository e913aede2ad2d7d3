"""One card for each component: what it separates, and which features pull each way."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.explore import inputs
from moss_ooc.explore.features import selection_counts, top_features
from moss_ooc.methods.fit import Fit
from moss_ooc.plots import marks, style
from moss_ooc.report.findings import Findings
from moss_ooc.report.summary import MOST_COMPONENTS, judged_pairs

_FEATURES_A_SIDE, _CLASSES_A_SIDE = 9, 5
# A label is named only if it passes this level after Bonferroni's correction, and explains this share.
_LEVEL, _SMALLEST_EFFECT = 0.01, 0.02
_STRONG_EFFECT = 0.25


@dataclass
class Card:
    """``ends`` name the classes at the low and high end, and ``sides`` hold the features that pull towards them."""

    number: int
    selected: int
    headline: str = ""
    test: Any = None
    ends: tuple[str, str] = ("low scores", "high scores")
    boxes: list[dict[str, Any]] = field(default_factory=list)
    other_classes: int = 0
    sides: list[list[dict[str, Any]]] = field(default_factory=list)
    verdicts: dict[str, int] = field(default_factory=dict)
    consistency: float | None = None


def cards(fit: Fit, found: Findings) -> list[Card]:
    scores, counts = fit.score_matrix, selection_counts(fit).sum()
    pairs = judged_pairs(found.cv) if found.cv is not None and found.validates_fit else None
    made = []
    for k in range(min(fit.n_components, MOST_COMPONENTS)):
        card = Card(k + 1, int(counts[k + 1]))
        made.append(card)
        if "active" in fit.details and not fit.details["active"][k]:
            card.selected, card.headline = 0, "was switched off by the priors"
            continue
        if not card.selected:
            card.headline = "selects nothing"
            continue
        card.sides = _sides(fit, k + 1)
        if pairs is not None and found.cv is not None:
            # A correlation of exactly 0 stands for a block in which the component has no weight.
            card.verdicts = pairs.query(f"component == {k + 1} and full != 0")["verdict"].value_counts().to_dict()
            used = [name for name in fit.blocks if fit.vectors[name][:, k].any()]
            own = found.cv.consistency
            card.consistency = own["correlation"][(own["component"] == k + 1) & own["block"].isin(used)].min()
        _relate(card, found, scores[:, k])
    return made


def _sides(fit: Fit, number: int) -> list[list[dict[str, Any]]]:
    """The largest negative and positive loadings, taken in turn from each block, with the widths of their bars."""
    sides = [top_features(fit, _FEATURES_A_SIDE, number, sign=sign).head(_FEATURES_A_SIDE) for sign in (-1, 1)]
    largest = max(side["loading"].abs().max() for side in sides if len(side))
    return [side.assign(width=100 * side["loading"].abs() / largest).to_dict("records") for side in sides]


def _relate(card: Card, found: Findings, score: np.ndarray) -> None:
    """Name the label that the component goes with most. Clusters come from the scores, so they prove nothing."""
    if found.associations is None or found.labels.empty:
        return
    tests = found.associations
    tests = tests[tests["variable"].isin(found.labels.columns) & (tests["test"] != "chi-square")]
    own = tests[(tests["component"] == card.number) & (tests["p_value"] < _LEVEL / len(tests))]
    if own.empty or own["effect"].max() < _SMALLEST_EFFECT:
        card.headline = "has no clear relation to the labels"
        return
    card.test = test = own.loc[own["effect"].idxmax()].to_dict()
    name, strong = style.shorten(test["variable"], 60), test["effect"] >= _STRONG_EFFECT
    if test["test"] == "Spearman":
        card.headline = f"{'rises' if test['statistic'] > 0 else 'falls'}{'' if strong else ' slightly'} with {name}"
        card.ends = (f"low {name}", f"high {name}") if test["statistic"] > 0 else (f"high {name}", f"low {name}")
        return
    classes = inputs.classes_of(found.labels[test["variable"]])
    known = classes.codes >= 0
    by_class = pd.Series(score[known]).groupby(classes.codes[known])
    spread, sizes = by_class.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).unstack(), by_class.size()
    # A class of one or two samples at an end is an outlier, not what the axis is about.
    medians = spread[0.5][sizes >= min(3, sizes.nlargest(2).min())].sort_values(kind="stable")
    low, high = medians.index[[0, -1]]
    card.ends = style.shorten(classes.names[low], 60), style.shorten(classes.names[high], 60)
    apart = spread.loc[low, 0.75] < spread.loc[high, 0.25]
    card.headline = (
        f"separates {card.ends[0]} from {card.ends[1]}"
        if apart
        else f"is lower in {card.ends[0]} than in {card.ends[1]}"
    )
    shown = spread.sort_values(0.5)
    if len(shown) > 2 * _CLASSES_A_SIDE:
        shown = shown[shown.index.isin([*medians.index[:_CLASSES_A_SIDE], *medians.index[-_CLASSES_A_SIDE:]])]
    card.other_classes = len(spread) - len(shown)
    least, most = shown[0.05].min(), shown[0.95].max()
    for code, marks_at in (2 + 96 * (shown - least) / (most - least or 1)).iterrows():
        shade = style.colour(code) if len(classes.names) <= marks.MOST_CLASSES else style.GREY
        card.boxes.append({"name": classes.names[code], "n": sizes[code], "at": marks_at.tolist(), "colour": shade})
