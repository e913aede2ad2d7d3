"""Checks of the kinds of argument that many functions take."""

from numbers import Integral, Real
from typing import Any


def checked_count(value: Any, argument: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"{argument}={value!r} is not possible. Give a whole number of at least {least}.")
    return int(value)


def checked_share(value: Any, argument: str, example: float) -> float:
    """Above 0 and below 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{argument}={value!r} is not possible. Give a number between 0 and 1, such as {example}.")
    return float(value)
