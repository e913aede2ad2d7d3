"""Peak memory under the smallest budget that each method accepts, where results are most of it."""

from __future__ import annotations

import re
from typing import Any

from dask.utils import parse_bytes

from benchmarks.measuring import Bench, Outcome
from benchmarks.sweep import FEATURES, SIGNAL, arguments_of
from benchmarks.table import Table
from benchmarks.workloads import study, thirds, with_labels
from moss_ooc.messages import size_text

SHAPES = {"150 x 1e6": (150, 1_000_000), "1e6 x 300": (1_000_000, 300)}
_FIRST_BUDGET, _MOST_TRIES = 500e6, 8


def budgets(bench: Bench, table: Table) -> None:
    """Every method with a million features or samples, under the smallest budget that it accepts."""
    for name, (n, p) in {"150 x 900": (150, 900)}.items() if bench.quick else SHAPES.items():
        with study(bench.data, n, thirds(p), **SIGNAL) as plain:
            spec = with_labels(plain) | {"repeats": 1}
            for feature in list(FEATURES)[: 1 if bench.quick else None]:
                method, arguments, _ = arguments_of(spec, feature)
                budget, outcome = _under_smallest_budget(bench, spec | {"method": method, "arguments": arguments})
                share = f"{outcome.peak_bytes / budget:.0%} of {size_text(budget)}"
                table.add(f"{name}, {feature}", "moss_ooc", outcome, ratio=share)


def _under_smallest_budget(bench: Bench, spec: dict[str, Any]) -> tuple[float, Outcome]:
    budget = _FIRST_BUDGET
    for _ in range(_MOST_TRIES):
        outcome = bench.ours("fit", **spec, memory=budget)
        advice = re.search(r"(Raise memory by|Set memory to) ([\d.]+ \w+)", outcome.facts.get("error", ""))
        if advice is None:
            break
        budget = 1.01 * parse_bytes(advice[2]) + 5e6 + budget * advice[1].startswith("Raise")
    return budget, outcome
