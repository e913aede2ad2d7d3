"""The small languages of option values: numbers, lists, values by block name, and files with columns."""

from __future__ import annotations

import csv
import json
import math
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Value = TypeVar("Value")
_ANSWERS = {"yes": True, "true": True, "no": False, "false": False}


def whole(text: str) -> int:
    """Also written as 1e5."""
    if re.fullmatch(r"\s*-?\d+\s*", text):
        return int(text)
    if not re.fullmatch(r"\d+(\.\d+)?[eE]\d{1,2}", text) or not float(text).is_integer():
        raise ValueError(f"{text!r} is not a whole number")
    return int(float(text))


def at_least(lowest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if (value := whole(text)) < lowest:
            raise ValueError(f"{text} is too small. Give {lowest} or more")
        return value

    return parse


count = at_least(1)


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{text!r} is not a number, such as 0.5")
    return value


def positive(text: str) -> float:
    if (value := number(text)) <= 0:
        raise ValueError(f"{text} is too small. Give a number above 0")
    return value


def share(text: str) -> float:
    if not 0 <= (value := number(text)) <= 1:
        raise ValueError(f"{text} is not a share. Give a number from 0 to 1")
    return value


def yes_or_no(text: str) -> bool:
    if text.lower() not in _ANSWERS:
        raise ValueError(f"{text!r} is neither yes nor no")
    return _ANSWERS[text.lower()]


def one_of(*choices: str) -> Callable[[str], str]:
    """Dashes may stand for underscores."""

    def parse(text: str) -> str:
        if (word := text.lower().replace("-", "_")) not in choices:
            raise ValueError(f"{text!r} is not known. Use {', '.join(choices[:-1])} or {choices[-1]}")
        return word

    return parse


def items(text: str) -> list[str]:
    """Split at commas. As in a CSV file, double quotes protect a comma."""
    return next(csv.reader([text.replace("\n", " ")], skipinitialspace=True))


def listed(parse: Callable[[str], Value]) -> Callable[[str], list[Value]]:
    return lambda text: [parse(item) for item in items(text)]


def one_or_more(parse: Callable[[str], Value]) -> Callable[[str], Value | list[Value]]:
    return lambda text: listed(parse)(text) if "," in text else parse(text)


def by_block(parse: Callable[[str], Any], for_all: Callable[[str], Any] | None = None) -> Callable[[str], Any]:
    """One value for all blocks, or ``rna=1,snp=2``, in which a value may itself hold commas."""

    def parsed(text: str) -> Any:
        if "=" not in text:
            return (for_all or parse)(text)
        pairs = [part.partition("=") for part in re.split(r",\s*(?=[^,=]+=)", text)]
        values = {name: parse(value) for name, _, value in pairs}
        if len(values) < len(pairs):
            raise ValueError(f"{text!r} names a block twice")
        return values

    return parsed


def named(text: str) -> tuple[str | None, str]:
    """``NAME=VALUE``, or a bare value. A path or URL may hold an equals sign of its own."""
    name, sign, value = text.partition("=")
    if not (name and sign) or re.search(r"[/\\]", name) or os.path.exists(text):
        return None, text
    if not value:
        raise ValueError(f"nothing follows {text}")
    return name, value


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise ValueError("this is not a JSON object. Write it like '{\"anon\": true}'")
    return value


class Table(NamedTuple):
    path: str
    columns: list[str] | None


def table(text: str) -> Table:
    """``FILE``, or ``FILE:COLUMN,COLUMN``. Either part may hold colons of its own."""
    for end in [len(text), *(colon.start() for colon in re.finditer(":", text))]:
        if os.path.isfile(path := os.path.expanduser(text[:end])):
            return Table(path, items(text[end + 1 :]) or None)
    raise ValueError(f"there is no file {text}. Give FILE or FILE:COLUMN; the working folder is {os.getcwd()}")


def file(text: str) -> str:
    if not os.path.isfile(path := os.path.expanduser(text)):
        raise ValueError(f"there is no file {text}; the working folder is {os.getcwd()}")
    return path
