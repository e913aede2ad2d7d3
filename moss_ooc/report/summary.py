"""Results as small HTML tables, for Jupyter and for the report. Nothing here imports Matplotlib."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from moss_ooc.crossval import verdicts
from moss_ooc.explore.features import block_names, selection_counts, selects_features, selects_samples
from moss_ooc.methods.fit import Fit
from moss_ooc.report.rendering import percent, render

if TYPE_CHECKING:
    from moss_ooc.crossval.result import CrossValidation

MOST_COMPONENTS = 10
_MOST_ROWS = 30
METHODS = {
    "pca": "principal components",
    "pls": "partial least squares",
    "lrr": "low-rank regression",
    "lda": "discriminant analysis",
    "pc_cca": "canonical correlation of principal components",
    "sparse_mcca": "multiple canonical correlation",
    "ajive": "joint and individual variation (AJIVE)",
    "mofa": "multi-omics factor analysis (MOFA)",
}


@dataclass(frozen=True)
class Table:
    """Cells as text. The first ``names`` columns hold names, and the others numbers."""

    header: list[str]
    rows: list[list[str]]
    names: int = 1
    left_out: int = 0

    @classmethod
    def of(cls, frame: pd.DataFrame, names: int = 1, most: int = _MOST_ROWS) -> Table:
        rows = [[_cell(value) for value in row] for row in frame.head(most).itertuples(index=False)]
        return cls([str(name) for name in frame.columns], rows, names, max(len(frame) - most, 0))


def fit_html(fit: Fit) -> str:
    """What ``repr(fit)`` says, as HTML."""
    return render("fit_summary.html", fit=fit, title=method_title(fit), table=component_table(fit))


def cv_html(cv: CrossValidation) -> str:
    """What ``cv.summary()`` says, as HTML with the correlations as a table."""
    heading, findings = cv_findings(cv)
    return render("cv_summary.html", heading=heading, findings=findings, table=verdict_table(cv))


def method_title(fit: Fit) -> str:
    title = METHODS.get(fit.method, fit.method)
    title = f"sparse {title}" if selects_features(fit) or fit.dense_start else title
    return title[:1].upper() + title[1:]


def component_table(fit: Fit) -> Table:
    k = min(fit.n_components, MOST_COMPONENTS)
    value = "Canonical correlation" if fit.method == "pc_cca" else "Singular value"
    rows = [[value, "", *(f"{each:.4g}" for each in fit.values[:k])]]
    for place, (name, shares) in enumerate(zip(fit.blocks, fit.shares, strict=True)):
        block = f"{name} (response)" if name == fit.response else name
        rows.append(["" if place else "Variance explained", block, *map(percent, shares[:k])])
    if selects_features(fit) and k:
        for place, (name, counts) in enumerate(zip(block_names(fit, None), selection_counts(fit).values, strict=True)):
            rows.append(["" if place else "Features selected", name, *(f"{count:,}" for count in counts[:k])])
    if selects_samples(fit):
        rows.append(["Samples selected", "", *(f"{count:,}" for count in (fit.left[:, :k] != 0).sum(axis=0))])
    return Table(["Component", "", *(str(number + 1) for number in range(k))], rows, names=2)


def judged_pairs(cv: CrossValidation) -> pd.DataFrame:
    return cv.correlations.assign(verdict=verdicts.verdicts(cv) if len(cv.correlations) else "")


def verdict_table(cv: CrossValidation) -> Table:
    table = judged_pairs(cv)[["component", "block_a", "block_b", "verdict", "full", "cv"]]
    table = table.assign(full=table["full"].map("{:.2f}".format), cv=table["cv"].map("{:.2f}".format))
    return Table.of(table.set_axis(["Component", "Block", "with", "Verdict", "r, full fit", "r, held out"], axis=1), 4)


def cv_findings(cv: CrossValidation) -> tuple[str, list[tuple[str, list[str]]]]:
    """The summary's heading, and each of its sentences with those that are indented under it."""
    heading, *lines = cv.summary().split("\n  ")
    findings: list[tuple[str, list[str]]] = []
    for line in lines:
        if line.startswith(" ") and findings:
            findings[-1][1].append(line.strip())
        else:
            findings.append((line, []))
    return heading, findings


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:.3g}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
