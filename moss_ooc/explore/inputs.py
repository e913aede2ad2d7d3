"""Arguments that the exploring functions and the plots share: components, points and labels."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.blocks.block import as_text
from moss_ooc.blocks.sample_table import read_sample_table
from moss_ooc.messages import counted, examples, warn
from moss_ooc.methods.fit import Fit
from moss_ooc.prepare.alignment import Alignment, align_table

Components = int | Iterable[int] | None
MOST_CLASSES = 32
_MOST_NUMBERED_CLASSES = 30


@dataclass(frozen=True, eq=False)
class Classes:
    """``codes`` (n,) are positions in ``names``, or -1 for a sample without a class."""

    title: str
    codes: np.ndarray
    names: list[str]


def component_index(fit: Fit, components: Components) -> np.ndarray:
    """Positions of the components with these numbers, which count from 1. None means all."""
    if components is None:
        return np.arange(fit.n_components)
    numbers = list(components) if isinstance(components, Iterable) else [components]
    if not numbers or not all(isinstance(c, Integral) and 1 <= int(c) <= fit.n_components for c in numbers):
        raise ValueError(
            f"components={components!r} is not possible: the fit has {counted(fit.n_components, 'component')}, "
            "numbered from 1."
        )
    return np.array(list(dict.fromkeys(numbers))) - 1


def points_of(source: Any, components: Components) -> tuple[np.ndarray, np.ndarray]:
    """Sample IDs and (n, d) coordinates of a fit, an embedding, or a table of samples in rows."""
    if isinstance(source, Fit):
        ids, points = source.sample_ids, source.score_matrix[:, component_index(source, components)]
    elif components is not None:
        raise ValueError("components= chooses among a fit's scores. Give the fit, or leave it out.")
    else:
        source = getattr(source, "coordinates", source)
        frame = pd.DataFrame(source.to_pandas() if hasattr(source, "to_pandas") else source)
        ids, points = as_text(frame.index), frame.to_numpy(float)
    if not (finite := np.isfinite(points).all(axis=1)).all():
        raise ValueError(f"Samples {examples(ids[~finite])} have missing or infinite coordinates. Leave them out.")
    varies = (points != points[:1]).any(axis=0)
    if not varies.any():
        raise ValueError("All samples lie on one point, as when no component selects anything. Choose others.")
    return ids, np.ascontiguousarray(points[:, varies], float)


def label_table(sample_ids: np.ndarray, labels: Any) -> pd.DataFrame:
    """One row for each sample, NaN where there is none, from `Clusters`, a table (by ID) or a sequence (in order)."""
    labels = labels.to_pandas() if hasattr(labels, "to_pandas") else labels
    labels = pd.Series(labels) if isinstance(labels, Mapping) else labels
    if isinstance(labels, pd.Series) and labels.name is None:
        labels = labels.rename("label")
    index = pd.Index(sample_ids.astype(object), dtype=object, name="sample")
    if isinstance(labels, pd.Series | pd.DataFrame) and labels.index.equals(index):
        return pd.DataFrame(labels).rename(columns=str)
    if not isinstance(labels, str | os.PathLike | pd.DataFrame | pd.Series):
        if len(labels) != len(index):
            raise ValueError(
                f"There are {len(labels):,} labels for {len(index):,} samples. "
                "Give one for each sample, or a Series indexed by sample ID."
            )
        table = pd.DataFrame(labels).set_axis(index)
        return table.set_axis(["label"], axis=1) if table.shape[1] == 1 else table.rename(columns=str)
    by_position = np.array_equal(sample_ids, as_text(np.arange(len(index))))
    given = read_sample_table(labels, known_samples=None if by_position else sample_ids)
    # A table that names every position is matched by those names, whatever its order.
    by_position = by_position and not index.isin(given.index).all()
    table, notes = align_table(given, Alignment(sample_ids, {}, by_position), "label")
    if notes:
        warn(" ".join(notes))
    return table.set_axis(index)


def one_annotation(sample_ids: np.ndarray, labels: Any) -> pd.Series:
    table = label_table(sample_ids, labels)
    if table.shape[1] != 1:
        raise ValueError(
            f"The label table has {counted(table.shape[1], 'column')} ({examples(table.columns, 8)}). "
            "Give just the one to use, as a Series indexed by sample ID."
        )
    return table.iloc[:, 0]


def is_measurement(column: pd.Series) -> bool:
    """Numbers are classes only if they are whole, few and repeated, like 0 and 1 or the numbers of batches."""
    if not pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column):
        return False
    values = column.dropna().to_numpy(float)
    distinct = np.unique(values)
    return bool((distinct % 1).any() or len(distinct) > min(_MOST_NUMBERED_CLASSES, max(3, len(values) / 3)))


def classes_of(column: pd.Series) -> Classes:
    """Classes in natural order (2 before 10), or in that of a Categorical."""
    codes, values = pd.factorize(column, sort=isinstance(column.dtype, pd.CategoricalDtype))
    names = [str(int(value)) if isinstance(value, float) and value % 1 == 0 else str(value) for value in values]
    order = list(range(len(names)))
    if pd.api.types.is_numeric_dtype(column):
        order.sort(key=lambda code: values[code])
    elif not isinstance(column.dtype, pd.CategoricalDtype):
        order.sort(key=lambda code: re.sub(r"\d+", lambda digits: digits[0].zfill(20), names[code].casefold()))
    return Classes(str(column.name), np.append(np.argsort(order), -1)[codes].astype(int), [names[c] for c in order])


def groups_of(sample_ids: np.ndarray, groups: Any) -> Classes:
    """The classes of one column of labels. None puts all samples in one."""
    if groups is None:
        return Classes("group", np.zeros(len(sample_ids), int), ["all samples"])
    column = one_annotation(sample_ids, groups)
    if is_measurement(column):
        raise ValueError(
            f"{str(column.name)!r} holds {column.nunique():,} different numbers, so it is read as a measurement, "
            "not as groups. Cut it into classes with pandas.cut, or give it as text."
        )
    if column.isna().all():
        raise ValueError(f"No sample has a value for {str(column.name)!r}. Check the labels.")
    return classes_of(column)
