"""Tables as CSV that a spreadsheet opens safely."""

from __future__ import annotations

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

# Also after a semicolon or tab, where spreadsheets of other locales start a new cell.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')
_NEGATIVE_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def write_csv(
    table: pd.DataFrame, path: str | os.PathLike[str], *, index: bool = False, overwrite: bool = False
) -> None:
    """Write a table whole or not at all, as UTF-8 with the mark by which Excel knows it.

    Text that a spreadsheet would run as a formula gets an apostrophe in front, in the header too. Numbers stay as
    they are. ``index`` writes the index as the first columns.
    """
    path = Path(path)
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} already exists. Choose another path, or pass overwrite=True (--overwrite).")
    table = table.reset_index(allow_duplicates=True) if index else table
    safe = pd.DataFrame({place: _column(column) for place, (_, column) in enumerate(table.items())})
    safe.columns = pd.Index([_inert(str(name)) for name in table.columns], dtype=object)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".table-", dir=path.parent) as drafts:
        draft = Path(drafts, "table")
        safe.to_csv(draft, index=False, encoding="utf-8-sig", lineterminator="\r\n")
        draft.replace(path)


def _column(column: pd.Series) -> Any:
    if pd.api.types.is_numeric_dtype(column):
        return column.array
    return pd.array([_inert(cell) if isinstance(cell, str) else cell for cell in column.tolist()], dtype=object)


def _inert(text: str) -> str:
    return _FORMULA.sub(r"\1'", text) if _FORMULA.search(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text
