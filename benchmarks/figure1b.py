"""Figure 1B of the MOSS paper: time against n and p, for three blocks, 2 components and 479 features."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from functools import cache, partial
from itertools import product

import numpy as np

from benchmarks.measuring import Bench, Outcome
from benchmarks.table import Table
from benchmarks.workloads import ACTIVE, Spec, as_plink, study, thirds, with_raw

SAMPLES, FEATURES = (100, 1_000, 10_000, 100_000), (1_000, 10_000, 100_000, 1_000_000)
# The paper's methods, by the names of their R jobs.
BASELINES = {
    "R MOSS": "moss",
    "mixOmics sPCA": "mixomics",
    "NMF": "nmf",
    "SNF": "snf",
    "iCluster": "icluster",
    "OmicsPLS": "omicspls",
}
_R_PEERS = {"bigstatsr": "bigstatsr", "R MOSS, file-backed": "moss_file_backed"} | BASELINES
_PYTHON_PEERS = {"SciPy": "scipy_svds", "scikit-learn": "sklearn_svd", "Dask": "dask_svd"}
_COMPONENTS = 2
# The stores, the values as R reads them, and a file-backed peer's two copies in float64.
_DISK_BYTES_PER_CELL = 24


def figure1b(bench: Bench, table: Table) -> None:
    """Every method on the same data, as float32 where the disk has room for the peers' copies, and as genotypes."""
    failed: list[tuple[str, int, int]] = []
    for n, p in product(SAMPLES[:1], FEATURES[:1]) if bench.quick else product(SAMPLES, FEATURES):
        for kind, name in (("float32", "moss_ooc"), ("genotypes", "moss_ooc, genotypes")):
            job, cell = f"{n:,} x {p:,}", {"n": n, "p": p}
            needs = n * p * (_DISK_BYTES_PER_CELL if kind == "float32" else 0.3)
            if n * p > bench.most_cells or needs > shutil.disk_usage(bench.data).free:
                table.add(job, name, Outcome("not run" if n * p > bench.most_cells else "disk too small"), **cell)
                continue
            with study(bench.data, n, thirds(p), kinds=dict.fromkeys("abc", kind), strengths=[5.5, 4.4]) as spec:
                dense = {"n_components": _COMPONENTS}
                sparse = bench.ours("fit", **spec, arguments=dense | {"select_features": ACTIVE})
                table.add(job, name, sparse, **cell)
                if kind == "float32":
                    table.add(job, "moss_ooc, dense", bench.ours("fit", **spec, arguments=dense), **cell)
                for program, run in _peers(bench, spec, kind).items():
                    # One that has failed on a part of this cell would only fail again.
                    hopeless = any(own == program and a <= n and b <= p for own, a, b in failed)
                    outcome = Outcome("not run") if hopeless else run()
                    failed += [(program, n, p)] * (outcome.status == "timed out")
                    table.add_peer(job, program, outcome, sparse, exact=sparse, **cell)
    draw(table)


def _peers(bench: Bench, spec: Spec, kind: str) -> dict[str, Callable[[], Outcome]]:
    """Their copies of the data are made when the first of them needs them."""
    if kind == "genotypes":
        bed = cache(partial(as_plink, spec))
        return {"PCAone": lambda: bench.pcaone(bed(), _COMPONENTS), "plink2": lambda: bench.plink2(bed(), _COMPONENTS)}
    spec = spec | {"k": _COMPONENTS, "keep": ACTIVE}
    raw = cache(partial(with_raw, spec))

    def in_r(job: str) -> Outcome:
        return bench.r_peer(job, **raw())

    in_python = {name: partial(bench.python_peer, job, **spec) for name, job in _PYTHON_PEERS.items()}
    return {**in_python, **{name: partial(in_r, job) for name, job in _R_PEERS.items()}}


def draw(table: Table) -> None:
    from matplotlib.figure import Figure

    programs = list(dict.fromkeys(row["program"] for row in table.rows))
    samples, features = (sorted({row[axis] for row in table.rows}) for axis in "np")
    figure = Figure(figsize=(2.4 * len(samples) + 1.5, 2.3 * len(features) + 0.8), layout="constrained")
    axes = figure.subplots(len(features), len(samples), sharex=True, sharey=True, squeeze=False)
    longest = np.nanmax([row["seconds"] for row in table.rows])
    for row in table.rows:
        ax, place = axes[features.index(row["p"]), samples.index(row["n"])], programs.index(row["program"])
        if row["status"] == "ok":
            ax.barh(place, row["seconds"], color="#0072B2" if row.get("peer") else "#D55E00")
            ax.text(1.15 * row["seconds"], place, _two_digits(row["seconds"]), va="center", fontsize=6)
        else:
            ax.text(1.3e-3, place, row["status"], va="center", fontsize=6.5, color="0.45")
        ax.set_title(row["job"], fontsize=9)
    for ax in axes.flat:
        ax.axhline(programs.index("moss_ooc, genotypes") - 0.5, color="0.7", linewidth=0.6)
    axes[0, 0].set(xscale="log", xlim=(1e-3, 8 * longest), ylim=(len(programs) - 0.4, -0.6))
    for ax in axes[:, 0]:
        ax.set_yticks(range(len(programs)), programs, fontsize=7)
    figure.supxlabel("Seconds, by samples x features: float32 above the line, genotypes below it", fontsize=10)
    figure.savefig(table.folder / "figure1b.png", dpi=110)


def _two_digits(seconds: float) -> str:
    return np.format_float_positional(seconds, 2, fractional=False, trim="-")
