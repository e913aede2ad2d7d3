"""Every kind of input, with its passes against the machine's limits."""

from __future__ import annotations

from typing import Any

from benchmarks.measuring import Bench, Outcome
from benchmarks.sweep import SHAPES, SIGNAL
from benchmarks.table import Table
from benchmarks.workloads import study, thirds


def inputs(bench: Bench, table: Table) -> None:
    """A dense fit on each type of input, clean and messy, warm and cold, with its passes against the limits."""
    most = bench.module("benchmarks.limits", "limits", quick=bench.quick, repeats=1)
    speeds = "disk {disk:.2g} B/s, file cache {cache:.2g} B/s, {flops:.2g} float32 operations/s"
    table.add("limits", "this machine", most, ratio=speeds.format(**most.facts) if most.facts else "")
    for name in ["small"] if bench.quick else ["wide", "tall"]:
        n, p = SHAPES[name]
        for kind in ("float32", "float64", "genotypes", "counts"):
            for messy in (False, True)[bench.quick :]:
                more = {"missing": 0.02, "covariates": True} if messy else {}
                with study(bench.data, n, thirds(p), kinds=dict.fromkeys("abc", kind), **SIGNAL, **more) as spec:
                    job = f"{name}, {kind}" + (", missing values and covariates" if messy else "")
                    routes: dict[str, dict[str, Any]] = {"warm": {}}
                    if not messy:
                        routes["cold"] = {"cold": True, "repeats": 1}
                    if not messy and kind == "float32":
                        routes["NumPy array"] = {"in_memory": "C"}
                    for route, how in routes.items():
                        outcome = bench.ours("fit", **spec, arguments={"n_components": 3}, **how)
                        table.add(
                            job, route, outcome, ratio=_against_limit(outcome, most, n * p, kind, route == "cold")
                        )


def _against_limit(outcome: Outcome, most: Outcome, cells: int, kind: str, cold: bool) -> str:
    """The least time is that of reading the bytes and of two products with 8 columns, one after the other."""
    if outcome.status != "ok" or most.status != "ok":
        return ""
    passes, nbytes = outcome.facts["passes"], outcome.facts["bytes_read"]
    arithmetic = passes * cells * 32 * (2 if kind == "float64" else 1) / most.facts["flops"]
    least = arithmetic + nbytes / most.facts["cache"] + cold * nbytes / passes / most.facts["disk"]
    return f"{outcome.seconds / passes / cells * 1e9:.2f} ns a cell and pass, {outcome.seconds / least:.1f}x the limit"
