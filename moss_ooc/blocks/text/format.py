"""What a user can say about a text table. Whatever is left out is read from the table itself."""

from __future__ import annotations

import codecs
from dataclasses import dataclass, field, fields
from typing import Any

from moss_ooc.messages import examples

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " ", "\\s+": " "}


def _option(kind: type, help: str, default: Any = None, *, many: bool = False) -> Any:
    return field(default=default, metadata={"type": kind, "many": many, "help": help})


@dataclass(frozen=True)
class TextFormat:
    """Options of the table readers.

    Each field's ``metadata`` holds its ``help`` text, the ``type`` of one value (str, int or bool) and
    whether it takes ``many`` values. Column names are matched exactly, or else ignoring case.
    """

    sep: str | None = _option(str, 'Separator: one character, "tab", or "space" for any run of blanks.')
    decimal: str | None = _option(str, 'Decimal mark: "." or ",".')
    thousands: str | None = _option(str, "Mark between groups of three digits: a comma, dot, space or apostrophe.")
    encoding: str | None = _option(str, 'Text encoding, such as "cp1252". Default: UTF-8, UTF-16 or UTF-32.')
    sheet: str | None = _option(str, "Sheet of an .xlsx workbook. Default: the first that holds a table.")
    missing: tuple[str, ...] = _option(str, "Further spellings or codes of a missing value.", (), many=True)
    zero_is_missing: bool | None = _option(bool, "Read 0 as missing. Default: only in MaxQuant tables.")
    skip_lines: tuple[int, ...] = _option(int, "Numbers of lines to leave out, counted from 1.", (), many=True)
    header: bool | None = _option(bool, "Whether the table has a line of column names.")
    row_ids: bool | None = _option(bool, "Whether the table has a column of IDs.")
    id_column: str | None = _option(str, "Column that holds the IDs of the rows.")
    drop_columns: tuple[str, ...] = _option(str, "Columns that are not data.", (), many=True)
    value_prefix: str | None = _option(str, 'Read only columns that start with this, such as "LFQ intensity ".')
    drop_flagged: tuple[str, ...] | None = _option(
        str, "Leave out rows marked in these columns. Default: MaxQuant's decoys and contaminants.", many=True
    )
    sample_column: str | None = _option(str, "In a long table, the column of sample IDs.")
    feature_column: str | None = _option(str, "In a long table, the column of feature IDs.")
    value_column: str | None = _option(str, "In a long table, the column of values.")
    dtype: str = _option(str, 'Type of the values: "float64", or "float32" for half the size.', "float64")

    def __post_init__(self) -> None:
        for option in fields(self):
            value, kind = getattr(self, option.name), option.metadata["type"]
            if option.metadata["many"] and value is not None:
                values = [value] if isinstance(value, str | int | float) else value
                object.__setattr__(self, option.name, tuple(map(kind, values)))
        object.__setattr__(self, "sep", _SEPARATOR_NAMES.get(self.sep or "", self.sep))
        object.__setattr__(self, "dtype", getattr(self.dtype, "__name__", str(self.dtype)))
        if self.sep is not None and (
            len(self.sep) != 1 or not self.sep.isascii() or self.sep.isalnum() or self.sep in '"\r\n.+-'
        ):
            raise ValueError(f'sep={self.sep!r} is not possible. Give a character such as ";", or "tab" or "space".')
        for name, allowed in (("decimal", ".,"), ("thousands", ",. '"), ("dtype", ("float64", "float32"))):
            if getattr(self, name) not in (None, *allowed):
                raise ValueError(f"{name}={getattr(self, name)!r} is not possible. Give one of {examples(allowed, 4)}.")
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError(f"decimal and thousands are both {self.decimal!r}. They have to differ.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f'encoding={self.encoding!r} is not known. Give a name such as "cp1252".') from None

    @classmethod
    def of(cls, options: dict[str, Any]) -> TextFormat:
        """From keywords, where None stands for the default."""
        names = [option.name for option in fields(cls)]
        if unknown := [name for name in options if name not in names]:
            raise ValueError(f"Text tables have no option {examples(unknown)}. Their options: {', '.join(names)}.")
        return cls(**{name: value for name, value in options.items() if value is not None})
