"""How often "auto" is wrong, on simulated data with known truth.

    python -m evaluation.calibration [--runs 40] [--only TEXT] [--breast FOLDER]

``--breast`` is a folder with train_protein.csv and train_mrna.csv of the breast TCGA data, for the simulation of
Figure 1A in the MOSS paper. ``--only`` keeps the rows whose names contain the text.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import moss_ooc as mo
from evaluation.moss import shuffled

Generator = np.random.Generator
NOISES = ("gaussian", "ar1", "ld_blocks", "t3", "lognormal", "noisy_samples", "genotypes")


@dataclass
class Case:
    """Blocks, which of their features carry signal, and the keywords of `Omics` and of the method."""

    blocks: dict[str, np.ndarray]
    truth: dict[str, np.ndarray]
    omics: dict[str, Any] = field(default_factory=dict)
    method: Callable[..., Any] = mo.pca
    arguments: dict[str, Any] = field(default_factory=lambda: {"n_components": 3})

    def fit(self) -> Any:
        with warnings.catch_warnings(), mo.options(progress=False):
            warnings.simplefilter("ignore")
            return self.method(mo.Omics(self.blocks, **self.omics), select_features="auto", **self.arguments)


def noise(kind: str, n: int, p: int, rng: Generator) -> np.ndarray:
    """Columns of about unit variance."""
    x = rng.standard_normal((n, p))
    if kind == "ar1":
        for column in range(1, p):
            x[:, column] = 0.7 * x[:, column - 1] + np.sqrt(0.51) * x[:, column]
    elif kind == "ld_blocks":
        x = np.sqrt(0.3) * x + np.sqrt(0.7) * rng.standard_normal((n, p))[:, np.arange(p) // 10]
    elif kind == "t3":
        x = rng.standard_t(3, (n, p)) / np.sqrt(3)
    elif kind == "lognormal":
        x = (np.exp(x) - 1.65) / 2.16
    elif kind == "noisy_samples":
        x *= np.sqrt(3 / rng.chisquare(5, (n, 1)))
    elif kind == "genotypes":
        frequency = rng.uniform(0.01, 0.5, p)
        x = (rng.binomial(2, frequency, (n, p)) - 2 * frequency) / np.sqrt(2 * frequency * (1 - frequency))
    return x


def planted(
    rng: Generator, *, signal: bool, kind: str = "gaussian", n: int = 200, p: int = 1000, twist: str = ""
) -> Case:
    """Two factors with p / 20 features each, at correlations of 0.4 to 0.6, over two blocks."""
    x, truth = noise(kind, n, p, rng), np.zeros(p, bool)
    if signal:
        for index, size in zip(rng.permutation(p)[: p // 20 * 2].reshape(2, -1), (0.7, 0.5), strict=True):
            x[:, index] += size * np.outer(rng.standard_normal(n), rng.choice([-1, 1], len(index)))
            truth[index] = True
    omics: dict[str, Any] = {}
    if twist == "covariates":
        covariates = rng.standard_normal((n, n // 4))
        x += covariates @ rng.standard_normal((n // 4, p))
        omics["covariates"] = pd.DataFrame(covariates).add_prefix("c")
    elif twist == "unscaled":
        x, omics["scale"] = x * rng.lognormal(0, 0.3, p), False
    cut = p // 20 if twist == "unequal blocks" else p // 2
    return Case({"a": x[:, :cut], "b": x[:, cut:]}, {"a": truth[:cut], "b": truth[cut:]}, omics)


def associated(rng: Generator, *, signal: bool, method: str, kind: str = "gaussian", q: int = 200) -> Case:
    """Predictors and responses that each have a factor of their own, and share another only with ``signal``."""
    n, shared = 150, rng.standard_normal(150)
    blocks, truth = {"x": noise(kind, n, 600, rng), "y": noise(kind, n, q, rng)}, {}
    for name, x in blocks.items():
        count = max(x.shape[1] // 12, 2)
        order = rng.permutation(x.shape[1])
        x[:, order[-count:]] += 0.7 * rng.standard_normal((n, 1))
        x[:, order[:count]] += 0.8 * np.outer(shared if signal else rng.standard_normal(n), rng.choice([-1, 1], count))
        truth[name] = np.isin(np.arange(x.shape[1]), order[:count]) & signal
    if method == "lda":
        labels = np.digitize(shared, [-0.5, 0.5])
        return Case({"x": blocks["x"]}, {"x": truth["x"]}, method=mo.lda, arguments={"labels": labels})
    arguments = {"response": "y", "n_components": 2, "select_responses": "auto"}
    return Case(blocks, truth, method=getattr(mo, method), arguments=arguments)


def moss_example(rng: Generator) -> Case:
    """The simulated blocks that come with MOSS."""
    first, second, third = 0.5 * rng.standard_normal((3, 500, 1000))
    position = np.arange(1000)
    a, b = position < 150, (position >= 70) & (position < 200)
    first[:20, a] += 1
    second[20:40, b] += 1
    blocks = {"a": first, "b": second, "c": 3 * first - 5 * second + third}
    return Case(blocks, {"a": a, "b": b, "c": a | b}, arguments={"n_components": 2})


def figure_1a(rng: Generator, *, blocks: dict[str, np.ndarray], share: float, k: int) -> Case:
    return Case(*shuffled(blocks, share, rng), arguments={"n_components": k})


def breast_blocks(folder: Path) -> dict[str, np.ndarray]:
    return {name: pd.read_csv(folder / f"train_{name}.csv", index_col=0).to_numpy() for name in ("protein", "mrna")}


def measure(make: Callable[[Generator], Case], runs: int) -> pd.Series:
    """Means over seeded runs. A feature counts as selected if any component selects it."""
    rows = []
    for seed in range(runs):
        case = make(np.random.default_rng([seed, 1]))
        fit = case.fit()
        chosen = np.concatenate([fit.vectors[name].any(axis=1) for name in case.truth])
        truth = np.concatenate(list(case.truth.values()))
        rows.append(
            {
                "any": chosen.any(),
                "false": (chosen & ~truth).sum() / max(chosen.sum(), 1),
                "f1": 2 * (chosen & truth).sum() / max(chosen.sum() + truth.sum(), 1),
                "converged": fit.run.converged,
            }
        )
    return pd.DataFrame(rows).astype(float).mean()


def designs() -> Iterator[tuple[str, Callable[..., Case]]]:
    for kind in NOISES:
        yield f"pca, {kind}", partial(planted, kind=kind)
    for twist in ("covariates", "unscaled", "unequal blocks"):
        yield f"pca, {twist}", partial(planted, twist=twist)
    for kind in ("gaussian", "ar1"):
        yield f"pca, tall, {kind}", partial(planted, kind=kind, n=1000, p=200)
    yield "pca, 30 samples", partial(planted, n=30)
    # Too large for the Gram matrix, so the noise is judged from an estimated spectrum.
    for kind in ("gaussian", "ld_blocks", "genotypes"):
        yield f"pca, large, {kind}", partial(planted, kind=kind, n=1000, p=3000)
    for method in ("pls", "lrr", "lda"):
        for kind in ("gaussian", "ld_blocks", "t3"):
            yield f"{method}, {kind}", partial(associated, method=method, kind=kind)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--only", default="")
    parser.add_argument("--breast", type=Path)
    options = parser.parse_args()
    rows = [(name, partial(make, signal=False), partial(make, signal=True)) for name, make in designs()]
    published: list[tuple[str, Callable[..., Case]]] = [("MOSS's example", moss_example)]
    for k in (1, 2) if options.breast else ():
        for share in (0.1, 0.8):
            make = partial(figure_1a, blocks=breast_blocks(options.breast), share=share, k=k)
            published.append((f"Figure 1A, {share:.0%} signal, k = {k}", make))
    print("| Data | Noise alone selects | False share | F1 | Converged |\n|---|---|---|---|---|")
    for name, without, with_signal in [*rows, *((name, None, make) for name, make in published)]:
        if options.only in name:
            alarms = f"{measure(without, options.runs)['any']:.0%}" if without else ""
            found = measure(with_signal, options.runs)
            cells = f"{alarms} | {found['false']:.1%} | {found['f1']:.3f} | {found['converged']:.0%}"
            print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
