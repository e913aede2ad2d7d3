"""Every feature by every route, and every kind of input against the machine's limits, on shapes of their own."""

from __future__ import annotations

from typing import Any

from benchmarks.measuring import Bench, Outcome
from benchmarks.table import Table
from benchmarks.workloads import Spec, study, thirds, with_labels

SHAPES = {"small": (230, 1_100), "wide": (2_300, 47_000), "tall": (61_000, 1_700)}
# Other factors and another seed than the targets use.
SIGNAL: dict[str, Any] = {"strengths": [6, 4.5, 3.8, 2.4, 2.2], "n_active": 150, "seed": 7}
# Method, arguments for the API, and the same for the command line.
FEATURES: dict[str, tuple[str, dict[str, Any], list[Any]]] = {
    "pca": ("pca", {}, []),
    "pca, lasso": ("pca", {"select_features": 150}, ["--select-features", 150]),
    "pca, both sides": (
        "pca",
        {"select_features": 150, "select_samples": 100},
        ["--select-features", 150, "--select-samples", 100],
    ),
    "pca, grid": (
        "pca",
        {"select_features": list(range(25, 301, 25))},
        ["--select-features", ",".join(map(str, range(25, 301, 25)))],
    ),
    "pca, auto": ("pca", {"select_features": "auto"}, ["--select-features", "auto"]),
    "pls": ("pls", {"response": "c"}, ["--response", "c"]),
    "pls, auto": (
        "pls",
        {"response": "c", "select_features": "auto"},
        ["--response", "c", "--select-features", "auto"],
    ),
    "lrr": ("lrr", {"response": "c"}, ["--response", "c"]),
    "lda": ("lda", {}, []),
    "pc_cca": ("pc_cca", {"n_pcs": 4}, ["--pcs", 4]),
    "sparse_mcca": ("sparse_mcca", {}, []),
    "ajive": ("ajive", {"ranks": 4}, ["--ranks", 4]),
    "mofa": ("mofa", {}, []),
}
_COMPONENTS = {"lda": 2, "sparse_mcca": 1, "ajive": None}


def arguments_of(spec: Spec, feature: str) -> tuple[str, dict[str, Any], list[Any]]:
    method, arguments, words = FEATURES[feature]
    if k := _COMPONENTS.get(method, 3):
        arguments, words = arguments | {"n_components": k}, [*words, "--components", k]
    if method == "lda":
        arguments, words = arguments | {"labels": spec["labels"]}, [*words, "--labels", spec["labels"]]
    return method, arguments, words


def features(bench: Bench, table: Table) -> None:
    """Every method on small, wide and tall data; on wide data also by the command line and on two workers."""
    for name, (n, p) in SHAPES.items():
        with study(bench.data, n, thirds(p), **SIGNAL) as plain:
            spec = with_labels(plain) | {"memory": "1GB", "repeats": 1}
            blocks = [word for block, path in spec["blocks"].items() for word in ("--block", f"{block}={path}")]
            common = [*blocks, "--memory", "1GB", "--out", spec["folder"] / "out", "--overwrite"]
            for feature in list(FEATURES)[:: 4 if bench.quick else 1]:
                method, arguments, words = arguments_of(spec, feature)
                job, call = f"{name}, {feature}", spec | {"method": method, "arguments": arguments}
                table.add(job, "API", bench.ours("fit", **call))
                if name == "wide" or (bench.quick and feature == "pca"):
                    table.add(job, "command line", bench.command_line("fit", "--method", method, *words, *common))
                    table.add(job, "2 workers", bench.ours("fit", **call, workers=2))
            sparse = {"n_components": 3, "select_features": 150}
            table.add(
                f"{name}, cross_validate", "API", bench.ours("fit", **spec, arguments=sparse, wrapper="cross_validate")
            )
            draws = sparse | {"draws": 20}
            table.add(
                f"{name}, bootstrap of 20", "API", bench.ours("fit", **spec, arguments=draws, wrapper="bootstrap")
            )
            for job in ("transform", "save_and_load", "verify"):
                table.add(f"{name}, {job}", "API", bench.ours(job, **spec, arguments=sparse))
        if bench.quick:
            break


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
