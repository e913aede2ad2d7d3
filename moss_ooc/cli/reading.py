"""The options that say how an input is read."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import fields, replace
from functools import cache
from typing import Any

from moss_ooc.cli import values
from moss_ooc.cli.parsing import Group, Option

# These apply to a block that is open already.
VIEWS = ("samples", "features", "transform")
NOT_OF_TABLES = ("value_prefix", "drop_flagged", "sample_column", "feature_column", "value_column", "dtype")


class IdFile(list[str]):
    """The IDs on the lines of a file, or the ID column of a table whose header names one."""

    def __init__(self, path: str) -> None:
        from moss_ooc.blocks.sample_table import read_ids

        super().__init__(read_ids(path))
        self.path = path


def _ids(text: str) -> list[str]:
    is_file = os.path.isfile(os.path.expanduser(text)) or text.lower().endswith((".txt", ".csv", ".tsv", ".xlsx"))
    return IdFile(values.file(text)) if is_file else values.items(text)


def _choice(flag: str, help: str, *choices: str) -> Option:
    return Option(flag, "KIND", help, values.one_of(*choices))


_OF_MATRICES = (
    _choice(
        "--orientation",
        "samples_in_rows, features_in_rows or long. Default: what the file or the other blocks show.",
        *("samples_in_rows", "features_in_rows", "long"),
    ),
    _choice("--transform", "log1p or log_cpm, for counts.", "log1p", "log_cpm"),
    Option("--samples", "IDS", "Keep only these: a list, or a file with one ID on each line.", _ids),
    Option("--features", "IDS", "As --samples.", _ids),
    Option("--layer", "LAYER", 'Which matrix of an AnnData (a layer, or "raw") or of a Zarr group.'),
    Option("--modality", "MODALITY", "Which modality of a MuData file."),
)
CATEGORICAL = Option("--categorical", "LIST", "Columns of a table whose numbers are categories.", values.items)


@cache
def text_options() -> tuple[Option, ...]:
    """One flag for each field of `TextFormat`."""
    from moss_ooc.blocks.text.format import TextFormat

    kinds: dict[type, tuple[str, Callable[[str], Any]]] = {
        str: ("TEXT", str),
        int: ("N", values.whole),
        bool: ("yes|no", values.yes_or_no),
    }
    options = []
    for field in fields(TextFormat):
        metavar, parse = kinds[field.metadata["type"]]
        if field.metadata["many"]:
            metavar, parse = "LIST", values.listed(parse)
        options.append(Option("--" + field.name.replace("_", "-"), metavar, field.metadata["help"], parse))
    return tuple(options)


def reader_group(*own: Option, about: str | None = None) -> Group:
    """For a command with one input. Its `own` options replace those of the same flag."""
    options = {option.flag: option for option in (*_OF_MATRICES, *text_options(), *own)}
    return Group("reading the input", *options.values(), about=about)


def table_reader_group() -> Group:
    """For a command whose one input is a table of samples."""
    return Group("reading the table", *(option for option in text_options() if option.name not in NOT_OF_TABLES))


def named_reader_group() -> Group:
    """For a command with several inputs: each value may start with an input's name."""
    options = (*_OF_MATRICES, *text_options(), CATEGORICAL)
    about = (
        "Most files need none of these. Start a value with the name of a block or table to say which input it is "
        "for, as in --orientation rna=features_in_rows or --sep labels=tab, and repeat the option for others. "
        "Without a name it is for every block that can take it; --categorical is then for every table."
    )
    named = [replace(option, parse=_after_name(option.parse), repeated=True) for option in options]
    return Group("reading the inputs", *named, about=about)


def _after_name(parse: Callable[[str], Any]) -> Callable[[str], tuple[str | None, Any]]:
    def parsed(text: str) -> tuple[str | None, Any]:
        name, value = values.named(text)
        return name, parse(value)

    return parsed
