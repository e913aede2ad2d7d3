"""One sheet of an .xlsx workbook as tab-separated text, so that it meets the same logic as any table."""

from __future__ import annotations

import warnings
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any
from zipfile import BadZipFile

from moss_ooc.blocks.text.reporting import TableError
from moss_ooc.messages import examples, require, warn

_ROWS_LOOKED_AT = 100


def sheet_text(file: IO[bytes], name: str | None, size: int) -> Iterator[str]:
    """Blocks of about `size` characters. Line numbers are the sheet's row numbers."""
    lines: list[str] = []
    length = width = 0
    try:
        for cells in _rows(file, name):
            # A sheet does not store the empty cells that end a row.
            width = max(width, len(cells))
            lines.append("\t".join(cells + [""] * (width - len(cells))) + "\n")
            length += len(lines[-1])
            if length >= size:
                yield "".join(lines)
                lines, length = [], 0
    except (BadZipFile, KeyError, SyntaxError, EOFError, zlib.error):
        raise TableError(
            "this is a zip archive or a damaged or incomplete .xlsx workbook. Unpack it, or save it again."
        ) from None
    yield "".join(lines)


def _rows(file: IO[bytes], name: str | None) -> Iterator[list[str]]:
    results = None
    for number, row in enumerate(_open_sheet(file, name, results=False).rows):
        # A sheet is read either for formulas or for their results. Only both tell a lost result from an empty cell.
        if results is None and any(cell.data_type == "f" for cell in row):
            results = islice(_open_sheet(file, name, results=True).rows, number, None)
        cells = row if results is None else next(results)
        for written, cell in zip(row, cells, strict=True):
            if written.data_type == "f" and cell.value is None and cell.data_type != "str":
                raise TableError(
                    f"cell {written.coordinate} holds a formula without its result. "
                    "Open the workbook in a spreadsheet program and save it."
                )
        texts = [_text(cell) for cell in cells]
        while texts and not texts[-1]:
            texts.pop()
        yield texts


def _open_sheet(file: IO[bytes], name: str | None, *, results: bool) -> Any:
    openpyxl = require("openpyxl", "excel", "Reading .xlsx")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles, which are not read
        book = openpyxl.load_workbook(file, read_only=True, data_only=results)
    sheets = {sheet.title: sheet for sheet in book.worksheets if name or sheet.sheet_state == "visible"}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # some programs declare a wrong size
    if name is None:
        filled = [title for title, sheet in sheets.items() if _holds_table(sheet)]
        if not filled:
            raise TableError("no sheet holds a table with a header and data rows. Name one with the sheet option.")
        name = filled[0]
        if len(filled) > 1:
            warn(f"{file.name}: read sheet {name!r}, not {examples(filled[1:])}. Choose with the sheet option.")
    if name not in sheets:
        raise TableError(f"there is no sheet {name!r}. The sheets are {examples(sheets, 10)}.")
    return sheets[name]


def _holds_table(sheet: Any) -> bool:
    return sum(len(row) - row.count(None) > 1 for row in islice(sheet.values, _ROWS_LOOKED_AT)) > 1


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        text = " ".join(value.replace("\t", " ").splitlines())
        return '"' + text.replace('"', '""') + '"' if '"' in text else text
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))  # an ID that is shown as 007
    return str(value).removesuffix(" 00:00:00")
