"""The templates, in which all text is escaped."""

from __future__ import annotations

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from moss_ooc.messages import counted, size_text


def render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(**values)


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def probability(p: float) -> str:
    """What follows "p" or "q"."""
    return "< 1e-300" if p < 1e-300 else f"= {p:.2g}"


@cache
def environment() -> Environment:
    made = Environment(
        loader=PackageLoader("moss_ooc.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {
        "counted": counted,
        "size": size_text,
        "percent": percent,
        "probability": probability,
        "whole": "{:,}".format,
        "two": "{:.2f}".format,
    }
    return made
