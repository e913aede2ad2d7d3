"""What went into a fit, and the code that repeats it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import pandas as pd

from moss_ooc.explore.features import block_names, kept
from moss_ooc.methods.fit import Fit
from moss_ooc.report.rendering import percent
from moss_ooc.report.summary import METHODS, Table

if TYPE_CHECKING:
    from moss_ooc.crossval.result import CrossValidation

# How a run records an argument that was a table or another object.
_UNRECORDED = re.compile(r"<\w+>")
_FILE = re.compile(r"(\.\w+|/|^\S*/\S*)$")
_LONGEST_LIST = 60


def input_table(fit: Fit) -> Table:
    rows = []
    for name in block_names(fit, None):
        model, used = fit.models[name], kept(fit, name)
        n, imputed = int(model.present.sum()), int(model.stats.n_missing[used].sum(dtype=int))
        rows.append(
            {
                "Block": f"{name} (response)" if name == fit.response else name,
                "From": model.origin,
                "Samples": n,
                "Features": model.n_features,
                "Dropped": int((~used).sum()),
                "Missing cells": f"{imputed:,} ({percent(imputed / (n * used.sum()))})" if imputed else "0",
                "Weight": float(model.weight),
            }
        )
    return Table.of(pd.DataFrame(rows), names=2, most=len(rows))


def repeating_code(fit: Fit, cv: CrossValidation | None) -> str:
    """Python that makes the result again. What was given as an object in memory appears as a name to fill in."""
    arguments = dict(fit.run.arguments)
    described = dict(arguments.pop("data", {}))
    origins, covariates = described.pop("blocks", {}), described.pop("covariates", [])
    blocks = [
        f"        {name!r}: {origin!r},"
        if _FILE.search(origin)
        else f"        {name!r}: ...,  # your {' '.join(origin.split())}"
        for name, origin in origins.items()
    ]
    lines = ["import moss_ooc as mo", "", "data = mo.Omics(", "    {", *blocks, "    },"]
    if covariates:
        lines.append(f"    covariates=...,  # your table of {', '.join(map(repr, covariates))}")
    if isinstance(scale := described.get("scale"), dict) and len(set(scale.values())) == 1:
        described["scale"] = next(iter(scale.values()))
    lines += [f"    {name}={value!r}," for name, value in described.items()]
    lines.append(")")
    labels = ["your_labels"] if fit.method == "lda" else []
    asked = any(value is not None for name, value in arguments.items() if name.startswith("select_"))
    start = ".dense" if asked and fit.dense_start is None else ""
    if fit.method in METHODS:
        lines.append(f"fit = mo.{fit.method}({', '.join(['data', *labels, *_keywords(arguments)])}){start}")
    if cv is not None and cv.run is not None:
        settings = {name: value for name, value in cv.run.arguments.items() if name not in ("data", "method", "fit")}
        given = settings.pop("keywords", {})
        given = given if isinstance(given, dict) else given[0]
        method = f"mo.{cv.method}" if cv.method in METHODS else "your_method"
        lines.append(f"cv = mo.cross_validate({', '.join([method, 'data', *_keywords(settings | given)])})")
    return "\n".join(lines)


def _keywords(arguments: dict[str, Any]) -> list[str]:
    return [f"{name}={_code(name, value)}" for name, value in arguments.items() if value is not None]


def _code(name: str, value: Any) -> str:
    if isinstance(value, dict) and {"keep", "l1_ratio", "exact"} <= set(value):
        return f"mo.Sparsity({', '.join(f'{key}={_code(name, own)}' for key, own in value.items())})"
    if isinstance(value, list) and len(value) > 3 and all(type(item) is int for item in value):
        step = value[1] - value[0]
        if step > 0 and value == list(range(value[0], value[-1] + 1, step)):
            return f"range({value[0]}, {value[-1] + 1}, {step})"
    # One value for each sample is data, which does not belong in the code.
    is_long = isinstance(value, list | dict) and len(value) > _LONGEST_LIST and not name.startswith("select")
    return (
        f"your_{name}"
        if is_long or name == "labels" or (isinstance(value, str) and _UNRECORDED.fullmatch(value))
        else repr(value)
    )
