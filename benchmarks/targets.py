"""One suite for each of our speed targets. ``--quick`` shrinks the data, which checks the suites and not the ratios."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import Bench, Outcome
from benchmarks.table import Table, relative
from benchmarks.workloads import ACTIVE, Spec, as_plink, study, thirds, three_groups, with_labels, with_raw, write_table

SHAPES = {"wide": (1_000, 100_000), "square": (10_000, 10_000), "large": (10_000, 100_000)}
DENSE = {"n_components": 5}
SPARSE = DENSE | {"select_features": ACTIVE}
GRID = DENSE | {"select_features": list(range(20, 1001, 20))}
AUTO = DENSE | {"select_features": "auto"}
MOVIE_SIZES = {"cnv": 216, "rna": 12_434, "mirna": 305}
MOVIE_RANKS = {"cnv": 25, "rna": 50, "mirna": 50}


def sized(bench: Bench, n: int, p: int) -> tuple[int, dict[str, int]]:
    return (min(n, 200), thirds(min(p, 1200))) if bench.quick else (n, thirds(p))


def fit(bench: Bench, spec: Spec, arguments: dict[str, Any], **more: Any) -> Outcome:
    return bench.ours("fit", **spec | {"arguments": arguments, "memory": "1GB"} | more)


def continuous(bench: Bench, table: Table) -> None:
    """Standardise, 5 components and a lasso from Zarr, beside R MOSS, Dask, SciPy, scikit-learn and bigstatsr."""
    for name, shape in SHAPES.items():
        with study(bench.data, *sized(bench, *shape)) as spec:
            exact, peer = fit(bench, spec, DENSE | {"tol": 1e-7}, repeats=1), spec | {"k": 5, "keep": ACTIVE}
            sparse = table.add(f"{name}, lasso", "moss_ooc", fit(bench, spec, SPARSE), exact=exact)
            dense = table.add(f"{name}, dense", "moss_ooc", fit(bench, spec, DENSE), exact=exact)
            job = f"{name}, dense"
            table.add_peer(job, "Dask svd_compressed", bench.python_peer("dask_svd", **peer), dense, 5, exact=exact)
            table.add_peer(job, "scikit-learn, in RAM", bench.python_peer("sklearn_svd", **peer), dense, exact=exact)
            svds = bench.python_peer("scipy_svds", **peer)
            table.add_peer(job, "SciPy svds, in RAM, against our lasso", svds, sparse, 2, exact=exact)
            peer = with_raw(peer)
            if name != "large":
                table.add_peer(job, "bigstatsr", bench.r_peer("bigstatsr", **peer), dense, exact=exact)
            moss = bench.r_peer("moss_file_backed", **peer)
            table.add_peer(f"{name}, lasso", "R MOSS, file-backed", moss, sparse, 20, exact=exact)
        if bench.quick:
            break


def tuning(bench: Bench, table: Table) -> None:
    """A 50-point grid, "auto" and 5-fold cross-validation, against our own dense fit."""
    for name, shape in SHAPES.items():
        with study(bench.data, *sized(bench, *shape)) as spec:
            dense = table.add(f"{name}, dense", "moss_ooc", fit(bench, spec, DENSE))
            for job, outcome, most in (
                ("50-point grid", fit(bench, spec, GRID), 2),
                ("auto", fit(bench, spec, AUTO), 2),
                ("5 folds and the full fit", fit(bench, spec, DENSE, wrapper="cross_validate"), 3),
            ):
                table.add(f"{name}, {job}", "moss_ooc", outcome, ratio=relative(outcome, dense, "dense", most))
        if bench.quick:
            break


def shapes(bench: Bench, table: Table) -> None:
    """Tall against wide data, and peak memory as p grows tenfold under a budget of 600 MB."""
    with study(bench.data, *sized(bench, 1_000, 100_000)) as spec:
        table.add("1e3 x 1e5, lasso, 600 MB", "moss_ooc", fit(bench, spec, SPARSE, memory="600MB", repeats=1))
    with study(bench.data, *sized(bench, 1_000, 1_000_000)) as spec:
        table.add("1e3 x 1e6, lasso, 600 MB", "moss_ooc", fit(bench, spec, SPARSE, memory="600MB", repeats=1))
        wide = {job: fit(bench, spec, arguments) for job, arguments in (("dense", DENSE), ("lasso", SPARSE))}
    with study(bench.data, *sized(bench, 10_000, 100_000)) as spec:
        table.add("1e4 x 1e5, lasso, 600 MB", "moss_ooc", fit(bench, spec, SPARSE, memory="600MB", repeats=1))
    with study(bench.data, *sized(bench, 1_000_000, 1_000)) as spec:
        for job, arguments in (("dense", DENSE), ("lasso", SPARSE)):
            table.add(f"1e3 x 1e6, {job}", "moss_ooc", wide[job])
            tall = fit(bench, spec, arguments)
            table.add(f"1e6 x 1e3, {job}", "moss_ooc", tall, ratio=relative(tall, wide[job], "wide", 2))


def movie(bench: Bench, table: Table) -> None:
    """One fit at the size of the MOVIE paper, beside PMA, mvlearn and mofapy2."""
    n, sizes = (120, dict.fromkeys(MOVIE_SIZES, 90)) if bench.quick else (558, MOVIE_SIZES)
    with study(bench.data, n, sizes, kinds=dict.fromkeys(sizes, "float64"), strengths=[9, 7, 5, 4, 3, 2]) as spec:
        peer = with_raw(spec) | {"ranks": MOVIE_RANKS, "k": 10}
        for method, arguments, program, run_peer, job, target in (
            ("sparse_mcca", {}, "PMA", bench.r_peer, "pma", 50),
            ("ajive", {"ranks": MOVIE_RANKS}, "mvlearn", bench.python_peer, "mvlearn_ajive", 30),
            ("mofa", {"n_components": 10}, "mofapy2", bench.python_peer, "mofapy2", 10),
        ):
            ours = table.add(method, "moss_ooc", fit(bench, spec, arguments, method=method))
            table.add_peer(method, program, run_peer(job, **peer), ours, target)


def bounded(bench: Bench, table: Table) -> None:
    """The multi-block methods and PLS on very wide and on large data, under 1 GB."""
    methods = {"pc_cca": {"n_pcs": 5}, "sparse_mcca": {}, "ajive": {"ranks": 5}, "mofa": {"n_components": 5}}
    few = sized(bench, 53, 0)[0], (thirds(900) if bench.quick else {"a": 699_906, "b": 13_967, "c": 4_375})
    for name, shape in (("53 x 718,248", few), ("1e4 x 1e5", sized(bench, 10_000, 100_000))):
        with study(bench.data, *shape) as spec:
            for method, arguments in methods.items():
                table.add(f"{name}, {method}", "moss_ooc", fit(bench, spec, arguments, method=method, repeats=1))
    n, p = (200, 600) if bench.quick else (10_000, 100_000)
    with study(bench.data, n, {"x": p, "y": p}) as spec:
        for job, more in (("dense", {}), ("lasso", {"select_features": 240, "select_responses": 240})):
            outcome = fit(bench, spec, DENSE | {"response": "y"} | more, method="pls", repeats=1)
            table.add(f"1e4 x (1e5 + 1e5), pls, {job}", "moss_ooc", outcome)


def text(bench: Bench, table: Table) -> None:
    """A CSV of 1 GB into a store, beside pandas and a Zarr write; and a tenth of it, for how time and memory grow."""
    tables = {"long": (145_000, 1_000, 1), "wide": (1_450, 100_000, 2)}
    with tempfile.TemporaryDirectory(dir=bench.data) as folder:
        for name, (rows, columns, target) in tables.items():
            for size, share in (("100 MB", 10), ("1 GB", 1)):
                path = Path(folder, "table.csv")
                write_table(path, *((30, 40) if bench.quick else (rows // share, columns)))
                ours = table.add(f"{name}, {size}", "moss_ooc", bench.ours("ingest", table=path, memory="1GB"))
            table.add_peer(
                f"{name}, {size}", "pandas + Zarr", bench.python_peer("pandas_ingest", table=path), ours, target
            )


def cluster(bench: Bench, table: Table) -> None:
    """Two one-thread workers against two threads, and against one worker."""
    with study(bench.data, *sized(bench, *SHAPES["large"])) as spec:
        for job, arguments in (("large, dense", DENSE), ("large, lasso", SPARSE)):
            threads = table.add(job, "2 threads", fit(bench, spec, arguments, threads=2))
            two, one = (fit(bench, spec, arguments, workers=count) for count in (2, 1))
            table.add(job, "2 workers", two, ratio=relative(two, threads, "2 threads", 1.3))
            table.add(job, "1 worker", one, ratio=relative(one, two, "2 workers (target 1.7x)"))


def scaling(bench: Bench, table: Table) -> None:
    """The large fit on 1, 2, 4... threads and workers, up to ``--threads``."""
    with study(bench.data, *sized(bench, *SHAPES["large"])) as spec:
        counts = [2**power for power in range(bench.threads.bit_length())]
        for kind in ("threads", "workers"):
            outcomes = [fit(bench, spec, DENSE, memory=None, **{kind: count}) for count in counts]
            for count, outcome in zip(counts, outcomes, strict=True):
                table.add(
                    "large, dense", f"{count} {kind}", outcome, ratio=relative(outcomes[0], outcome, "as fast as 1")
                )


def genotypes(bench: Bench, table: Table) -> None:
    """10 components of a PLINK file, whole process, beside PCAone and plink2."""
    n, p = (300, 2_000) if bench.quick else (10_000, 100_000)
    with study(
        bench.data, n, {"snp": p}, kinds={"snp": "genotypes"}, strengths=[], n_populations=12, missing=0.005
    ) as spec:
        bed, out, job = as_plink(spec), spec["folder"] / "out", "1e4 x 1e5 genotypes"
        spec = spec | {"blocks": {"snp": f"{bed}.bed"}}
        exact = fit(bench, spec, {"n_components": 10, "tol": 1e-7}, repeats=1)
        table.add(job, "moss_ooc, the fit alone", fit(bench, spec, {"n_components": 10}), exact=exact)
        command = ["fit", "--block", f"snp={bed}.bed", "--components", 10, "--out", out, "--overwrite"]
        ours = table.add(job, "moss-ooc fit --no-report", bench.command_line(*command, "--no-report", repeats=3))
        table.add(job, "moss-ooc fit", bench.command_line(*command, repeats=3))
        table.add_peer(job, "PCAone", bench.pcaone(bed, 10), ours, 4)
        table.add_peer(job, "plink2 --pca approx", bench.plink2(bed, 10), ours)


def flagship(bench: Bench, table: Table) -> None:
    """1e5 samples x 1e6 features with missing values, covariates and automatic sparsity. Needs 30 GB of disk."""
    n, sizes = (1_500, (3_000, 300, 300)) if bench.quick else (100_000, (1_000_000, 5_000, 5_000))
    named = dict(zip(("snp", "rna", "methylation"), sizes, strict=True))
    messy = {"kinds": {"snp": "genotypes"}, "missing": 0.005, "covariates": True, "n_populations": 12, "seed": 1}
    with study(bench.data, n, named, **messy) as spec:
        outcome = fit(bench, spec, AUTO, memory="4GB", repeats=1)
        per_pass = outcome.seconds / outcome.facts.get("passes", np.nan)
        speed = f"{per_pass / (n * sum(sizes)) * 1e9:.2f} ns a cell and pass"
        table.add("1e5 x 1.01e6, covariates, auto", "moss_ooc", outcome, ratio=speed)


def small(bench: Bench, table: Table) -> None:
    """A fit of 150 x 526 beside R MOSS, and start-up beside ``import xarray``."""
    sizes = {"mrna": 200, "mirna": 184, "protein": 142}
    with study(bench.data, 150, sizes, kinds=dict.fromkeys(sizes, "float64"), n_active=40) as spec:
        for job, keep in (("dense", None), ("lasso", 40)):
            ours = table.add(job, "moss_ooc", fit(bench, spec, DENSE | {"select_features": keep}, in_memory="C"))
            table.add_peer(job, "R MOSS", bench.r_peer("moss", **with_raw(spec), k=5, keep=keep), ours, 1)
    repeats = 1 if bench.quick else 5
    xarray = table.add("start-up", "import xarray", bench.python("-c", "import xarray", repeats=repeats))
    for program, words in (("import moss_ooc", ["-c", "import moss_ooc"]), ("--help", ["-m", "moss_ooc", "--help"])):
        outcome = bench.python(*words, repeats=repeats)
        table.add("start-up", program, outcome, ratio=relative(outcome, xarray, "xarray", 1))


def exploring(bench: Bench, table: Table) -> None:
    """Radius tuning beside R MOSS at 5,000 samples; maps, clusters, plots and the report at 1e5 under 2 GB."""
    plots = ["scree", "top_loadings", "selected_by_block", "block_weights", "variance_explained", "overlap"]
    with study(bench.data, *sized(bench, 100_000, 3_000)) as spec:
        points = spec["folder"] / "points.csv"
        np.savetxt(points, three_groups(300 if bench.quick else 5_000), delimiter=",")
        ours = table.add("100 radii, 5,000 samples", "moss_ooc", bench.ours("radius", points=points))
        table.add_peer("100 radii, 5,000 samples", "R MOSS", bench.r_peer("moss_radius", points=points), ours, 10)
        spec = with_labels(spec) | {"arguments": SPARSE, "memory": "2GB", "plots": plots, "repeats": 1}
        for step in ("embed", "cluster", "associations", "signatures", "plots", "report"):
            table.add(f"{step}, 1e5 samples", "moss_ooc", bench.ours("explore", **spec, step=step))
