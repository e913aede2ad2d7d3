"""Covariates as an orthonormal basis, learned on training samples and replayed on new ones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from moss_ooc.messages import counted, examples

_COLLINEAR = 1e-7
_MOST_LEVELS = 2000
MISSING_LEVEL = "(missing)"


@dataclass(frozen=True, eq=False)
class Adjustment:
    """``terms`` are (column, level) pairs, with level None for a number.

    The terms' values less ``means``, times ``to_basis`` (terms, q), are orthonormal on the training samples.
    """

    terms: list[tuple[str, str | None]]
    means: np.ndarray
    to_basis: np.ndarray

    def basis(self, table: pd.DataFrame) -> np.ndarray:
        """(samples, q). A missing number or a level unseen in training counts as the training average."""
        absent = [column for column in dict(self.terms) if column not in table]
        if absent:
            raise ValueError(f"The fit was adjusted for {examples(absent)}, which the covariates lack. Add them.")
        return np.nan_to_num(_design(table, self.terms) - self.means) @ self.to_basis


def clean(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Columns as floats or as text, and notes on what is missing."""
    if table.columns.astype(str).has_duplicates:
        raise ValueError(f"Covariate names are repeated: {examples(table.columns)}. Give each column its own name.")
    columns, notes = {}, []
    for label, values in table.infer_objects().items():
        name, missing = str(label), values.isna().to_numpy()
        if pd.api.types.is_datetime64_any_dtype(values):
            values = (values - pd.Timestamp(0, tz=values.dt.tz)) / pd.Timedelta(days=1)
        if pd.api.types.is_numeric_dtype(values):
            columns[name], treated = values.to_numpy(float, na_value=np.nan), "set to the mean"
            if np.isinf(columns[name]).any():
                raise ValueError(f"Covariate {name!r} holds infinite values. Correct them, or mark them as missing.")
        else:
            columns[name] = np.where(missing, MISSING_LEVEL, values.astype(object).map(str).to_numpy(object))
            treated = "treated as a level of their own"
            levels = len(set(columns[name][~missing]))
            if levels > _MOST_LEVELS or (levels > 2 and levels == (~missing).sum()):
                raise ValueError(
                    f"Covariate {name!r} is text with {levels:,} different values, such as "
                    f"{examples(columns[name][~missing])}, so it would explain the data away. "
                    "Leave it out if it is an ID; make it numeric if it is a measurement."
                )
        if missing.any():
            notes.append(f"Covariate {name!r} has {counted(int(missing.sum()), 'missing value')}, {treated}.")
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table))), notes


def learn(table: pd.DataFrame) -> tuple[Adjustment, list[str]]:
    """The adjustment for these samples, and the covariates that add nothing to those before them."""
    terms: list[tuple[str, str | None]] = []
    for name, values in table.items():
        terms += [(name, None)] if values.dtype == float else [(name, level) for level in sorted(set(values))]
    design = _design(table, terms)
    means = np.nansum(design, axis=0) / np.maximum((~np.isnan(design)).sum(axis=0), 1)
    centred = np.nan_to_num(design - means)
    rounding = 1e-13 * np.abs(means) * np.sqrt(len(table))
    triangle = _triangle(centred)
    kept: list[int] = []
    for term in range(len(terms)):
        own = np.abs(_triangle(triangle[:, [*kept, term]]).diagonal()[len(kept) :]).sum()
        if own > max(_COLLINEAR * np.linalg.norm(triangle[:, term]), rounding[term]):
            kept.append(term)
    if len(kept) >= len(table) - 1:
        raise ValueError(
            f"The covariates ({examples(table.columns)}) have {len(kept)} independent terms, which explain all "
            f"variation among {counted(len(table), 'sample')}. Use fewer covariates or fewer levels."
        )
    to_basis = np.zeros((len(terms), len(kept)))
    to_basis[kept] = np.linalg.inv(_triangle(triangle[:, kept]))
    # A factor's last level always follows from its others, which is no news.
    needed = {name: max(sum(column == name for column, _ in terms) - 1, 1) for name in table}
    redundant = [name for name in table if sum(terms[term][0] == name for term in kept) < needed[name]]
    return Adjustment(terms, means, to_basis), redundant


def _triangle(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(x, mode="r"))


def _design(table: pd.DataFrame, terms: list[tuple[str, str | None]]) -> np.ndarray:
    design = np.empty((len(table), len(terms)), order="F")
    for name in dict(terms):
        own = [index for index, (column, _) in enumerate(terms) if column == name]
        levels = [terms[index][1] for index in own]
        numeric = table[name].dtype == float
        if levels == [None]:
            if not numeric:
                raise ValueError(f"Covariate {name!r} was numeric in the fit and is text here. Make it numeric.")
            design[:, own[0]] = table[name]
            continue
        # A factor coded 1, 2, 3 comes back from a file as numbers.
        text = (
            table[name].map(lambda value: MISSING_LEVEL if value != value else f"{value:.15g}")
            if numeric
            else table[name]
        )
        codes = pd.Index(levels).get_indexer(text)[:, None]
        design[:, own] = np.where(codes < 0, np.nan, codes == np.arange(len(own)))
    return design
