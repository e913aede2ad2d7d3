"""Feature selection as in Figures 1A and 1C of the MOSS paper (González-Reymúndez et al. 2022).

1A: ``python -m evaluation.moss 1a --block protein=protein.csv --block mrna=mrna.csv``
1C: ``python -m evaluation.moss 1c``
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import f1_score, roc_auc_score, roc_curve

import moss_ooc as mo
from benchmarks.figure1b import BASELINES
from benchmarks.measuring import Bench
from moss_ooc.messages import muted

FALSE_RATES = np.linspace(0, 1, 101)
Row = dict[str, Any]


def shuffled(
    blocks: dict[str, np.ndarray], share: float, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """A share of each block's features stays intact, and every other one is shuffled by itself."""
    intact = {name: rng.permutation(x.shape[1]) < round(share * x.shape[1]) for name, x in blocks.items()}
    return {name: np.where(intact[name], x, rng.permuted(x, axis=0)) for name, x in blocks.items()}, intact


def ranking(method: str, weights: np.ndarray, truth: np.ndarray) -> Row:
    size = np.abs(np.nan_to_num(weights))
    best = size >= np.sort(size)[-truth.sum()]
    curve = np.interp(FALSE_RATES, *roc_curve(truth, size)[:2])
    return {
        "method": method,
        "auc": roc_auc_score(truth, size),
        "f1 at the true count": f1_score(truth, best),
        "curve": curve,
    }


def selection(method: str, selected: np.ndarray, truth: np.ndarray) -> Row:
    false = (selected & ~truth).sum() / max(selected.sum(), 1)
    return {"method": method, "f1": f1_score(truth, selected), "false share": false, "selected": selected.sum()}


def loadings(fit: Any) -> np.ndarray:
    return np.vstack(list(fit.vectors.values()))


def ours(blocks: dict[str, np.ndarray], truth: np.ndarray) -> Iterator[Row]:
    data = mo.Omics(blocks, block_weights="none")
    for k in (1, 2):
        fit = mo.pca(data, k, select_features="auto")
        if k == 1:
            yield ranking("moss_ooc, dense", loadings(fit.dense)[:, 0], truth)
        yield selection(f"moss_ooc, auto, k = {k}", loadings(fit).any(axis=1), truth)
    for rule in ("liberal", "conservative"):
        fit = mo.pca(data, 1, select_features=mo.Sparsity(range(5, len(truth), 5), rule=rule))
        yield selection(f"moss_ooc, grid, {rule}", loadings(fit).any(axis=1), truth)


def figure_1a(given: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    data = mo.Omics(dict(block.split("=", 1) for block in given.block))
    blocks = {name: block.to_xarray().values[data.rows(name)] for name, block in data.blocks.items()}
    bench = Bench(scratch, 1, given.limit, False, sys.executable, 0)
    for share in (0.1, 0.8):
        made = (shuffled(blocks, share, np.random.default_rng(seed)) for seed in range(given.simulations))
        draws = [(draw, np.concatenate(list(intact.values()))) for draw, intact in made]
        for draw, truth in draws:
            yield from ({"signal": share} | row for row in ours(draw, truth))
        draws = draws[: given.baseline_simulations]
        for number, (draw, _) in enumerate(draws):
            for position, values in enumerate(draw.values(), 1):
                np.ascontiguousarray(values.T, np.float32).tofile(scratch / f"{number}_{position}")
        sizes = {name: values.shape[1] for name, values in blocks.items()}
        spec = {
            "n": data.n_samples,
            "sizes": sizes,
            "k": 1,
            "draws": [str(scratch / str(i)) for i in range(len(draws))],
        }
        for method, job in BASELINES.items() if draws else ():
            outcome = bench.peer("Rscript", Path(__file__).with_name("baselines.R"), job, json.dumps(spec))
            if outcome.status != "ok":
                yield {"signal": share, "method": f"{method}: {outcome.status}"}
            for weights, (_, truth) in zip(outcome.facts.get("weights", []), draws, strict=False):
                yield {"signal": share} | ranking(method, np.array(weights, float), truth)


def figure_1c(given: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    """Three factors whose features lie 5, 3.5 and 2.5 standard errors from zero, so that no ranking is perfect."""
    n, p = given.samples, given.features // 3 * 3
    for share in (0.1, 0.5, 0.8):
        active, z_scores = int(share * p), (5, 3.5, 2.5)
        strengths = np.multiply(z_scores, np.sqrt(active) / (n * p) ** 0.25).tolist()
        sizes = dict.fromkeys(("rna", "methylation", "cnv"), p // 3)
        study = mo.simulate(scratch, n, sizes, strengths=strengths, n_active=active, overwrite=True)
        fit = mo.pca(study.blocks, 3, select_features="auto")
        ids = pd.Index(np.concatenate([block.feature_labels for block in study.blocks.values()]).tolist())
        for component, z in enumerate(z_scores):
            truth = ids.isin(study.truth.query(f"factor == {component + 1}")["feature"])
            row = ranking(f"z = {z}", loadings(fit.dense)[:, component], truth)
            yield {"signal": share} | row | selection(f"z = {z}", loadings(fit)[:, component] != 0, truth)


def draw_curves(rows: pd.DataFrame, path: Path) -> None:
    shares = rows.dropna(subset="curve").groupby("signal")
    figure = Figure(figsize=(4.2 * len(shares), 4), layout="constrained")
    for ax, (share, own) in zip(figure.subplots(1, len(shares), sharey=True), shares, strict=True):
        # The same draws for every method, or chance would set ours apart.
        shared = own.groupby("method").size().min()
        for method, draws in own.groupby("method", sort=False):
            curves, is_ours = np.stack(draws["curve"][:shared]), method.startswith("moss_ooc")
            [line] = ax.plot(FALSE_RATES, curves.mean(axis=0), label=method, lw=3.5 if is_ours else 1.2)
            ax.fill_between(
                FALSE_RATES, *np.percentile(curves, [25, 75], axis=0), color=line.get_color(), alpha=0.12, lw=0
            )
        ax.set(title=f"{share:.0%} of the features carry signal", xlabel="1 - specificity", ylabel="Sensitivity")
    ax.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


def main(words: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser("python -m evaluation.moss", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/moss"))
    figures = parser.add_subparsers(dest="figure", required=True)
    real = figures.add_parser("1a", help="on blocks that you name, beside the baselines that are installed")
    real.add_argument("--block", action="append", required=True, metavar="NAME=PATH")
    real.add_argument("--simulations", type=int, default=200)
    real.add_argument("--baseline-simulations", type=int, default=20)
    real.add_argument("--limit", type=float, default=300, help="seconds for one baseline's simulations")
    simulated = figures.add_parser("1c", help="on simulated blocks of the paper's shape")
    simulated.add_argument("--samples", type=int, default=5_000)
    simulated.add_argument("--features", type=int, default=60_000)
    given = parser.parse_args(words)
    if any("=" not in block for block in getattr(given, "block", ())):
        parser.error("give each block as --block NAME=PATH")
    with tempfile.TemporaryDirectory() as scratch, muted():
        rows = pd.DataFrame({"1a": figure_1a, "1c": figure_1c}[given.figure](given, Path(scratch)))
    groups = rows.drop(columns="curve").groupby(["signal", "method"], sort=False)
    table = groups.mean().round(3).assign(simulations=groups.size())
    given.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(given.out / f"figure{given.figure}.csv")
    draw_curves(rows, given.out / f"figure{given.figure}.png")
    print(table.to_string(na_rep=""))
    return table


if __name__ == "__main__":
    main()
