"""The studies behind Figures 3 to 5 of the MOVIE paper, on simulated blocks or on your own.

python -m evaluation.movie --out movie/ [--block rna=rna.csv --block mirna=mirna.csv] [--quick]
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import moss_ooc as mo
from moss_ooc.crossval.result import CrossValidation
from moss_ooc.crossval.verdicts import verdicts
from moss_ooc.messages import muted
from moss_ooc.plots import crossval as plots

# Features in the paper, and the share of a block's variance that the simulation gives the shared factor.
LARGE = {"cnv": (216, 0.03), "rna": (12_434, 0.10), "mirna": (305, 0.08)}
SMALL = {"dnase": (699_906, 0.02), "rna": (13_967, 0.03), "protein": (4_375, 0.03)}
LARGE_SAMPLES, SMALL_SAMPLES = 558, 53
OWN_FACTOR_SHARES = 0.05 * 0.7 ** np.arange(5)
METHODS = ("pca", "pc_cca", "sparse_mcca", "ajive", "mofa")
# The paper's PC-CCA of null data keeps 100 components for 558 samples.
PCS_PER_SAMPLE = 100 / 558


@dataclass(frozen=True)
class Study:
    name: str
    data: Callable[[int], mo.Omics]
    repeats: int
    folds: int = 5
    permute: bool = False


def simulated(n: int, shapes: dict[str, tuple[int, float]], most_features: int, seed: int) -> mo.Omics:
    """Noise, five factors of each block's own, and a shared factor that is bimodal, like oestrogen-receptor status."""
    rng = np.random.default_rng([seed, n])
    shared = (rng.random(n) < 0.25) * 2.0 + 0.5 * rng.standard_normal(n)
    blocks = {}
    for name, (features, share) in shapes.items():
        p, shares = min(features, most_features), np.array([share, *OWN_FACTOR_SHARES])
        factors = np.column_stack([shared, rng.standard_normal((n, len(OWN_FACTOR_SHARES)))])
        loadings = rng.standard_normal((len(shares), p)) * (rng.random((len(shares), p)) < 0.25) * 2
        noise = rng.standard_normal((n, p), np.float32) * np.sqrt(1 - shares.sum())
        blocks[name] = (factors * np.sqrt(shares) @ loadings + noise).astype(np.float32)
    return mo.Omics(blocks)


def subsample(data: mo.Omics, seed: int) -> mo.Omics:
    return data.take(np.sort(np.random.default_rng(seed).permutation(data.n_samples)[:SMALL_SAMPLES]))


def studies(arguments: argparse.Namespace) -> Iterator[Study]:
    large: Callable[[int], mo.Omics]
    if arguments.block:
        given = mo.Omics(dict(block.split("=", 1) for block in arguments.block))
        large, small = lambda _: given, partial(subsample, given)
    else:
        large = partial(simulated, arguments.samples, LARGE, arguments.features)
        small = partial(simulated, SMALL_SAMPLES, SMALL, arguments.features)
    yield Study("large", large, 1)
    for folds in (3, 5, 10):
        yield Study("small", small, arguments.repeats, folds)
    yield Study("permuted", large, -(-arguments.repeats // 2), permute=True)


def settings(method: str, data: mo.Omics, ajive_rank: int) -> dict[str, Any]:
    """One component, as in the paper."""
    narrowest = min(block.shape[1] for block in data.blocks.values())
    if method == "ajive":
        return {"ranks": min(ajive_rank, narrowest - 1)}
    pcs = {"n_pcs": min(round(PCS_PER_SAMPLE * data.n_samples), narrowest)} if method == "pc_cca" else {}
    return {"n_components": 1, **pcs}


def rows(result: CrossValidation) -> pd.DataFrame:
    """The first component's pairs, with the mean consistency of the blocks and how many fits found it."""
    assert result.fit is not None and result.matching is not None and result.run is not None
    table = result.correlations.assign(verdict=verdicts(result)).query("component == 1").drop(columns="component")
    return table.assign(
        consistency=result.consistency.query("component == 1")["correlation"].mean(),
        found_in_full=float(result.fit.n_components > 0),
        found_in_folds=(result.matching.query("component == 1")["fold_component"] > 0).mean(),
        converged=result.run.converged,
    )


def side_by_side(results: dict[str, CrossValidation], path: Path) -> None:
    """A row for each result: the full and held-out contributions of its last two blocks."""
    figure = Figure((6.4, 2.9 * len(results)), layout="constrained")
    for part, (title, result) in zip(figure.subfigures(len(results)), results.items(), strict=True):
        plots.contributions(result, blocks=result.blocks[-2:], ax=part.subplots(1, 2))
        part.suptitle(title)
    figure.savefig(path)


def overfitting_grid(columns: dict[str, dict[str, CrossValidation]], path: Path) -> None:
    figure = Figure((4.2 * len(columns), 2.5 * len(METHODS)), layout="constrained")
    grid = figure.subplots(len(METHODS), len(columns))
    for axes, (title, results) in zip(grid.T, columns.items(), strict=True):
        for ax, (method, result) in zip(axes, results.items(), strict=True):
            plots.overfitting(result, ax=ax).set_title(f"{method}, {title}", loc="left", fontsize=10)
    figure.savefig(path)


def draw(first: dict[tuple[str, int], dict[str, CrossValidation]], out: Path) -> None:
    """The figures, from the first repeat of each study."""
    large, null = first["large", 5], first["permuted", 5]
    scenarios = {
        "A. Related, and it holds up (pca)": large["pca"],
        "B. Unrelated, and found so (pca, permuted)": null["pca"],
        "C. Unrelated, and overfitted (pc_cca, permuted)": null["pc_cca"],
    }
    side_by_side(scenarios, out / "figure3_scenarios.png")
    overfitting_grid({"large sample": large, "small sample": first["small", 5]}, out / "figure4_overfitting.png")
    overfitting_grid({f"{k} folds": first["small", k] for k in (3, 5, 10)}, out / "figure4_folds.png")
    side_by_side({f"{method}, permuted": result for method, result in null.items()}, out / "figure5_null.png")


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="folder for the figures and tables")
    parser.add_argument("--block", action="append", metavar="NAME=PATH", help="your blocks, instead of simulated ones")
    parser.add_argument("--samples", type=int, default=LARGE_SAMPLES, help="samples of the large simulated study")
    parser.add_argument("--features", type=int, default=2000, help="most features in a simulated block")
    parser.add_argument("--repeats", type=int, default=6, help="of each small study; the null gets half as many")
    parser.add_argument("--ajive-rank", type=int, default=6, help="signal rank of each block for AJIVE")
    parser.add_argument("--quick", action="store_true", help="a size that only shows that the study runs")
    arguments = parser.parse_args(argv)
    if arguments.block and (len(arguments.block) < 2 or any("=" not in block for block in arguments.block)):
        parser.error("give two or more blocks, each as --block NAME=PATH")
    if arguments.repeats < 1:
        parser.error("--repeats must be 1 or more")
    if arguments.quick:
        arguments.samples, arguments.features, arguments.repeats = 120, 60, 1
    return arguments


def main(argv: list[str] | None = None) -> None:
    arguments = parse(argv)
    arguments.out.mkdir(parents=True, exist_ok=True)
    tables, first = [], {}  # type: ignore[var-annotated]
    for study in studies(arguments):
        for repeat in range(study.repeats):
            data = study.data(repeat)
            for method in METHODS:
                keywords = settings(method, data, arguments.ajive_rank)
                # The table says which fits did not converge.
                with muted():
                    result = mo.cross_validate(
                        getattr(mo, method), data, study.folds, permute=study.permute, rng=repeat, **keywords
                    )
                first.setdefault((study.name, study.folds), {}).setdefault(method, result)
                keys = {"study": study.name, "samples": data.n_samples, "folds": study.folds, "method": method}
                tables.append(pd.DataFrame(keys | {"repeat": repeat}, [0]).merge(rows(result), how="cross"))
    pairs = pd.concat(tables, ignore_index=True)
    summary = pairs.drop(columns="repeat").groupby(["study", "samples", "folds", "method"], sort=False)
    means = summary.mean(numeric_only=True).round(3)
    pairs.to_csv(arguments.out / "pairs.csv", index=False)
    means.to_csv(arguments.out / "summary.csv")
    draw(first, arguments.out)
    print(means.to_string())


if __name__ == "__main__":
    main()
