"""Every feature by every route, on shapes and factors that the targets do not use."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks.measuring import Bench
from benchmarks.table import Table
from benchmarks.workloads import Spec, block_words, study, thirds, with_labels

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
    """Every feature on small, wide and tall data: by the API, by the command line, and on two workers."""
    for name, (n, p) in list(SHAPES.items())[: 1 if bench.quick else None]:
        with study(bench.data, n, thirds(p), **SIGNAL) as plain:
            spec = with_labels(plain) | {"memory": "1GB", "repeats": 1}
            for feature, use in list(_uses(spec))[:: 8 if bench.quick else 1]:
                job = f"{name}, {feature}"
                table.add(job, "API", bench.ours(use.job, **spec | use.spec))
                if use.words:
                    table.add(job, "command line", bench.command_line(*use.words, "--memory", "1GB"))
                if use.reads_data:
                    table.add(job, "2 workers", bench.ours(use.job, **spec | use.spec, workers=2))


class _Use(NamedTuple):
    """A job of `benchmarks.jobs` with what it adds to the study, and the command that does the same, if one does."""

    job: str
    spec: Spec
    words: list[Any]
    reads_data: bool = True


def _uses(spec: Spec) -> Iterator[tuple[str, _Use]]:
    folder, stores = spec["folder"], list(spec["blocks"].values())
    common = [*block_words(spec), "--out", folder / "out", "--overwrite"]
    calls = {}
    for feature in FEATURES:
        method, arguments, words = arguments_of(spec, feature)
        calls[feature] = {"method": method, "arguments": arguments}, ["--method", method, *words, *common]
        yield feature, _Use("fit", calls[feature][0], ["fit", *calls[feature][1]])

    lasso, words = calls["pca, lasso"]
    folded = lasso | {"wrapper": "cross_validate"}
    draws = {"wrapper": "bootstrap", "arguments": lasso["arguments"] | {"draws": 20}}
    candidates = {"n_components": 3, "candidates": {"select_features": [75, 150]}}
    yield "cross_validate", _Use("fit", folded, ["cv", *words])
    yield "bootstrap of 20", _Use("fit", draws, ["fit", *words, "--bootstrap", 20])
    yield "compare_settings of 2", _Use("fit", {"wrapper": "compare_settings", "arguments": candidates}, [])
    for step, fitted in (("transform", lasso), ("predict", calls["lda"][0])):
        yield step, _Use("afterwards", fitted | {"step": step}, ["project", folder / "saved.zarr", *common])
    for step, fitted in (("save and load", lasso), ("enrichment", lasso), ("evaluate_contributions", folded)):
        yield step, _Use("afterwards", fitted | {"step": step}, [], reads_data=False)
    yield "ingest", _Use("copy", {}, ["ingest", *stores, folder / "copy.zarr", "--overwrite"])
    yield "verify", _Use("verify", {}, ["verify", *stores])
