"""Our own jobs. Each opens its inputs inside the timed part, after a run on tiny data has loaded the code."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import moss_ooc as mo
from benchmarks.timing import serve
from benchmarks.workloads import Spec, three_groups, write_table
from moss_ooc.messages import muted

Work = Callable[[], Any]


def _enter(spec: Spec, stack: ExitStack) -> None:
    stack.enter_context(muted())
    stack.enter_context(
        mo.options(memory=spec.get("memory"), threads=spec["threads"], scratch=spec["scratch"], progress=False)
    )
    if spec.get("workers"):
        from distributed import Client, LocalCluster

        addresses = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
        workers = stack.enter_context(LocalCluster(n_workers=spec["workers"], threads_per_worker=1, **addresses))
        stack.enter_context(Client(workers))


def _inputs(spec: Spec) -> dict[str, Any]:
    """The stores' paths, or their values in memory in the order that ``spec["in_memory"]`` names."""
    if not spec.get("in_memory"):
        return spec["blocks"]
    arrays = {name: mo.open_block(path).to_xarray() for name, path in spec["blocks"].items()}
    return {name: array.copy(data=np.asarray(array, order=spec["in_memory"])) for name, array in arrays.items()}


def _forget_cached_files(spec: Spec) -> None:
    os.sync()
    for path in filter(Path.is_file, Path(spec["folder"]).rglob("*")):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def fit(spec: Spec, stack: ExitStack) -> Work:
    """``spec["method"]`` with ``spec["arguments"]``, alone or inside ``spec["wrapper"]``."""
    _enter(spec, stack)
    method, arguments = getattr(mo, spec.get("method", "pca")), spec.get("arguments", {})
    inputs = _inputs(spec)

    def work() -> Any:
        data = mo.Omics(inputs, covariates=spec.get("covariates"))
        if "wrapper" in spec:
            return getattr(mo, spec["wrapper"])(method, data, **arguments)
        return method(data, **arguments)

    _load_code(spec, stack)
    if spec.get("cold"):
        _forget_cached_files(spec)
    return work


def _load_code(spec: Spec, stack: ExitStack) -> None:
    folder = stack.enter_context(tempfile.TemporaryDirectory(dir=spec["scratch"]))
    kinds = spec.get("simulation", {}).get("kinds")
    tiny = mo.simulate(folder, 60, dict.fromkeys(spec["blocks"], 60), kinds=kinds, n_active=20)
    for _ in range(1 + spec.get("workers", 0)):
        mo.pca(tiny.blocks, 2, select_features="auto")
        repr(mo.pca(tiny.blocks, 2, select_features=5).scores)


def afterwards(spec: Spec, stack: ExitStack) -> Work:
    """``spec["step"]`` with a finished fit or cross-validation, which is saved for the command line to use."""
    result, path = fit(spec, stack)(), Path(spec["folder"], "saved.zarr")
    fitted = getattr(result, "fit", result)
    fitted.save(path, overwrite=True)
    features, rng = fitted.models["a"].feature_labels, np.random.default_rng(0)
    sets = {f"set {number}": rng.choice(features, 50).tolist() for number in range(5000)}
    steps: dict[str, Work] = {
        "transform": lambda: fitted.transform(spec["blocks"]),
        "predict": lambda: fitted.predict(spec["blocks"]),
        "save and load": lambda: (fitted.save(path, overwrite=True), mo.load(path)),
        "enrichment": lambda: mo.explore.enrichment(fitted, sets),
        "evaluate_contributions": lambda: mo.evaluate_contributions(result.full, result.cv, result.folds).summary(),
    }
    return steps[spec["step"]]


def copy(spec: Spec, stack: ExitStack) -> Work:
    _enter(spec, stack)
    _load_code(spec, stack)
    return lambda: mo.ingest(list(spec["blocks"].values()), Path(spec["folder"], "copy.zarr"), overwrite=True)


def ingest(spec: Spec, stack: ExitStack) -> Work:
    _enter(spec, stack)
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=spec["scratch"])))
    write_table(folder / "small.csv", 1000, 500)
    mo.ingest(folder / "small.csv", folder / "small.zarr", orientation="samples_in_rows")

    def work() -> None:
        with tempfile.TemporaryDirectory(dir=folder) as target:
            mo.ingest(spec["table"], Path(target, "table.zarr"), orientation="samples_in_rows")

    return work


def verify(spec: Spec, stack: ExitStack) -> Work:
    _enter(spec, stack)
    _load_code(spec, stack)
    return lambda: [mo.verify(path) for path in spec["blocks"].values()]


def radius(spec: Spec, stack: ExitStack) -> Work:
    _enter(spec, stack)
    points = np.loadtxt(spec["points"], delimiter=",")
    mo.explore.cluster(three_groups(300))
    return lambda: mo.explore.cluster(points, radius=np.linspace(0, 4, 100))


def explore(spec: Spec, stack: ExitStack) -> Work:
    """``spec["step"]`` of a look at a sparse fit."""
    import matplotlib.pyplot as plt

    from moss_ooc.report import write_report

    plt.switch_backend("agg")
    fitted, data = fit(spec, stack)(), mo.Omics(spec["blocks"])
    labels = data.annotations(spec["labels"]).iloc[:, 0]

    def draw(name: str, *arguments: Any, **keywords: Any) -> None:
        figure = np.ravel(getattr(mo.plots, name)(*arguments, **keywords))[0].figure
        figure.savefig(Path(spec["folder"], "plot.png"))
        plt.close(figure)

    steps: dict[str, Work] = {
        "embed": lambda: mo.explore.embed(fitted),
        "cluster": lambda: mo.explore.cluster(fitted.scores[:, :2]),
        "associations": lambda: mo.explore.associations(fitted, labels),
        "signatures": lambda: mo.explore.signatures(fitted, data, labels),
        "plots": lambda: [
            draw("scores", fitted, labels=labels),
            draw("heatmap", fitted, data, labels=labels),
            *(draw(name, fitted) for name in spec["plots"]),
        ],
        "report": lambda: write_report(
            Path(spec["folder"], "report"), fitted, data=data, labels=labels, overwrite=True
        ),
    }
    return steps[spec["step"]]


def _describe(result: Any, spec: Spec) -> dict[str, Any]:
    from benchmarks.measuring import peak_resident

    facts: dict[str, Any] = {"peak_bytes": peak_resident(os.getpid())}
    if (run := getattr(result, "run", None)) is not None:
        facts |= {"passes": run.passes, "bytes_read": run.bytes_read, "converged": run.converged}
    if isinstance(result, mo.Fit) and result.method == "pca":
        facts["values"] = result.dense.values.tolist()
        if result.dense is not result and "simulation" in spec:
            found = mo.simulate(None, **spec["simulation"]).recovery(result)
            facts |= {"f1": float(found["f1"].min()), "correlation": float(found["correlation"].min())}
    return facts


if __name__ == "__main__":
    serve({job.__name__: job for job in (fit, afterwards, copy, ingest, verify, radius, explore)}, _describe)
