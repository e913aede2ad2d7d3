"""Figure 1B of the MOSS paper: time against n and p, for three blocks, 2 components and 479 features."""

from __future__ import annotations

import shutil
from itertools import product

import numpy as np
import psutil

from benchmarks.measuring import Bench, Outcome
from benchmarks.table import Table
from benchmarks.workloads import ACTIVE, study, thirds, with_raw

SAMPLES, FEATURES = (100, 1_000, 10_000, 100_000), (1_000, 10_000, 100_000, 1_000_000)
R_PEERS = {
    "R MOSS": "moss",
    "R MOSS, file-backed": "moss_file_backed",
    "bigstatsr": "bigstatsr",
    "mixOmics sPCA": "mixomics",
    "NMF": "nmf",
    "SNF": "snf",
    "iCluster": "icluster",
    "OmicsPLS": "omicspls",
}
PYTHON_PEERS = {"Dask": "dask_svd", "scikit-learn": "sklearn_svd", "SciPy": "scipy_svds"}


def figure1b(bench: Bench, table: Table) -> None:
    """Every method on the same data. One that fails on a cell is not run on the cells that contain it."""
    cells = list(product(SAMPLES[:1], FEATURES[:1]) if bench.quick else product(SAMPLES, FEATURES))
    failed: dict[str, list[tuple[int, int]]] = {program: [] for program in R_PEERS | PYTHON_PEERS}
    for n, p in cells:
        # Peers need a copy of the values, and file-backed ones up to four more.
        packed = 4 * n * p > min(shutil.disk_usage(bench.data).free / 6, psutil.virtual_memory().total)
        kinds = dict.fromkeys("abc", "genotypes" if packed else "float32")
        job = f"{n:,} x {p:,}" + (", as genotypes" if packed else "")
        if n * p > bench.most_cells:
            table.add(job, "moss_ooc", Outcome("not run"), n=n, p=p)
            continue
        with study(bench.data, n, thirds(p), kinds=kinds, strengths=[5.5, 4.4]) as spec:
            arguments = {"n_components": 2, "select_features": ACTIVE}
            ours = table.add(job, "moss_ooc", bench.ours("fit", **spec, arguments=arguments), n=n, p=p)
            wanted = [
                name for name, cells in failed.items() if not packed and not any(a <= n and b <= p for a, b in cells)
            ]
            spec = (with_raw(spec) if set(wanted) & set(R_PEERS) else spec) | {"k": 2, "keep": ACTIVE, "repeats": 1}
            for program, name in (R_PEERS | PYTHON_PEERS).items():
                run = bench.r_peer if program in R_PEERS else bench.python_peer
                outcome = run(name, **spec) if program in wanted else Outcome("not run")
                if outcome.status in ("timed out", "crashed"):
                    failed[program].append((n, p))
                table.add_peer(job, program, outcome, ours, exact=ours, n=n, p=p)
    draw(table)


def draw(table: Table) -> None:
    from matplotlib.figure import Figure

    programs = list(dict.fromkeys(row["program"] for row in table.rows))
    samples, features = (sorted({row[axis] for row in table.rows}) for axis in "np")
    figure = Figure(figsize=(2.4 * len(samples) + 1.5, 2.1 * len(features) + 0.8), layout="constrained")
    axes = figure.subplots(len(features), len(samples), sharex=True, sharey=True, squeeze=False)
    longest = np.nanmax([row["seconds"] for row in table.rows])
    for row in table.rows:
        ax, place = axes[features.index(row["p"]), samples.index(row["n"])], programs.index(row["program"])
        if row["status"] == "ok":
            ax.barh(place, row["seconds"], color="#D55E00" if place == 0 else "#0072B2")
        else:
            ax.text(1.3e-3, place, row["status"], va="center", fontsize=6.5, color="0.45")
        ax.set_title(row["job"], fontsize=9)
    axes[0, 0].set(xscale="log", xlim=(1e-3, 2 * longest), ylim=(len(programs) - 0.4, -0.6))
    for ax in axes[:, 0]:
        ax.set_yticks(range(len(programs)), programs, fontsize=7)
    figure.supxlabel("Seconds, by samples x features", fontsize=10)
    figure.savefig(table.folder / "figure1b.png", dpi=110)
