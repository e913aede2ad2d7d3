"""Class labels, and the Gaussian classifier that lda puts on its scores."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.blocks.sample_table import read_sample_table
from moss_ooc.messages import counted, examples
from moss_ooc.methods.fit import labelled
from moss_ooc.methods.fitting import Fitting
from moss_ooc.methods.supervised import Solution
from moss_ooc.prepare.omics import Omics
from moss_ooc.prepare.prepared import Prepared

# Of a score's total variance. Classes without any spread would otherwise be infinitely far apart.
_LEAST_SPREAD = 1e-6


def class_labels(data: Omics, labels: Any, column: str | None = None) -> pd.Series:
    """Each sample's label, as text, a whole number or a truth value; missing where it has none."""
    if labels is None:
        raise ValueError("lda needs labels: a path, a Series indexed by sample ID, or one value for each sample.")
    if column is not None and isinstance(labels, str | os.PathLike | pd.DataFrame):
        # The table's other columns may hold anything.
        has_ids = all(block.sample_ids is not None for block in data.blocks.values())
        labels = read_sample_table(labels, known_samples=data.sample_ids if has_ids else None, columns=[str(column)])
    table = data.annotations(labels, "label")
    names = [str(name) for name in table.columns]
    if column is None and len(names) != 1:
        raise ValueError(f"The label table has the columns {examples(names, 12)}. Choose one with column=.")
    if column is not None and str(column) not in names:
        raise ValueError(f"The label table has no column {column!r}. Use one of {examples(names, 12)}.")
    values = table.iloc[:, 0 if column is None else names.index(str(column))].astype(object)
    distinct = values.dropna().unique()
    if all(str(value) in ("True", "False") for value in distinct):
        plain: dict[Any, Any] = {value: str(value) == "True" for value in distinct}
    elif all(isinstance(value, int | float | np.number) for value in distinct):
        plain = {value: int(value) if float(value).is_integer() else float(value) for value in distinct}
    else:
        plain = {value: str(value).strip() or None for value in distinct}
    return pd.Series([plain.get(value) for value in values.where(values.notna(), None)], values.index, object)


def class_codes(run: Fitting, labels: pd.Series) -> tuple[list[Any], np.ndarray]:
    """The sorted classes, and each sample's position among them."""
    classes = sorted(set(labels))
    codes = pd.Index(classes, dtype=object).get_indexer(labels)
    counts = np.bincount(codes, minlength=len(classes))
    if len(classes) < 2:
        found = f"all labels are {classes[0]!r}" if classes else "no sample has a label"
        raise ValueError(f"lda needs at least two classes, but {found}. Check the labels and their sample IDs.")
    single = [name for name, count in zip(classes, counts, strict=True) if count == 1]
    if 2 * len(single) > len(labels):
        raise ValueError(
            f"Most labels belong to one sample only ({examples(single)}), so they are not classes. "
            "Choose another column, or make a measurement the response block of pls."
        )
    if "class" in classes:
        raise ValueError("A class is called 'class', which is the name of the predictions' first column. Rename it.")
    if single:
        run.note(f"{counted(len(single), 'class')} of only one sample ({examples(single)}) cannot be learned well.")
    return classes, codes


def class_model(classes: list[Any], codes: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    """A fit's details: the classes with their sizes and mean scores, and the covariance within them."""
    counts = np.bincount(codes, minlength=len(classes))
    means = np.stack([scores[codes == code].mean(axis=0) for code in range(len(classes))])
    within = scores - means[codes]
    covariance = within.T @ within / (len(codes) - len(classes)) + np.diag(_LEAST_SPREAD * scores.var(axis=0))
    names = {"class": [str(name) for name in classes]}
    return {
        "classes": classes,
        "class_sizes": labelled(counts, **names),
        "class_means": labelled(means, **names, component=None),
        "class_covariance": labelled(covariance, component=None, other_component=None),
    }


def self_influence(x: Prepared, solution: Solution, *, dense: bool) -> np.ndarray:
    """(n, k): the part of each PLS score that is there only because the sample helped to make the loadings.

    A loading that is not zero is x'a less a threshold, so sample i adds a_i times its squared values to its own
    score. With many features that alone separates the classes, and new samples do not have it.
    """
    u, targets = solution.loadings[0], solution.parts[1][0]
    duals = targets / solution.values if dense else targets @ _slopes(x, u, targets)
    squares, influence = x.sums_of_squares(), np.zeros(duals.shape)
    for view, block in zip(x.views, x.blocks, strict=True):
        present, basis = view.rows.present, view.rows.basis
        own = duals[present] - duals[present].mean(axis=0)
        filled = len(duals) if view.rows.fill is not None else len(present)
        mean_squares = squares[block] @ (u[block] != 0) / (filled - 1 - basis.shape[1])
        influence[present] += (own - basis @ (basis.T @ own)) * mean_squares
    return influence


def _slopes(x: Prepared, u: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(k, k): how the sparse loadings rise with X' targets, each block having its own threshold."""
    k, used = u.shape[1], np.flatnonzero(u.any(axis=1))
    slopes = np.zeros((k, k))
    if len(used):
        g = x.streamed_columns(used).rmatmul(targets)
        in_block = np.searchsorted(x.edges, used, side="right")[:, None] == np.arange(1, len(x.edges))
        for component, loading in enumerate(u[used].T):
            design = np.hstack([g[:, : component + 1], np.sign(loading)[:, None] * in_block])[loading != 0]
            slopes[: component + 1, component] = np.linalg.lstsq(design, loading[loading != 0])[0][: component + 1]
    return slopes
