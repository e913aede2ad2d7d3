"""A simulated study: its factors, the features that carry them, its covariates and its blocks."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.blocks.block import Block, as_text
from moss_ooc.messages import examples
from moss_ooc.prepare.ingest import ingest
from moss_ooc.simulation.sources import Continuous, Genotypes, Recipe

_DTYPES = {"float32": np.float32, "float64": np.float64, "counts": np.uint16}
KINDS = (*_DTYPES, "genotypes")
STRENGTHS = tuple(1.5 + 4 * 0.72**k for k in range(8))
_FST = (0.03, 0.002)
_NO_DRIFT = 1e-9


@dataclass(frozen=True, eq=False)
class Simulation:
    """Blocks by name, factors (sample, factor), and ``truth``: each planted block, feature, factor and loading."""

    blocks: dict[str, Block]
    factors: pd.DataFrame
    truth: pd.DataFrame
    covariates: pd.DataFrame | None

    def recovery(self, fit: Any) -> pd.DataFrame:
        """For each component: the factor that it follows best, their correlation, and how well it selects."""
        scores = fit.scores.values
        factors = self.factors.loc[fit.scores["sample"].values]
        centred = [x - x.mean(axis=0) for x in (scores, factors.to_numpy())]
        unit = [x / np.maximum(np.linalg.norm(x, axis=0), np.finfo(float).tiny) for x in centred]
        rows = []
        for index, correlations in enumerate(np.abs(unit[0].T @ unit[1])):
            factor = factors.columns[correlations.argmax()]
            planted = self.truth[self.truth["factor"] == factor]
            selected = sum(np.count_nonzero(vectors[:, index]) for vectors in fit.vectors.values())
            found = sum(
                np.isin(fit.models[name].feature_labels[vectors[:, index] != 0].tolist(), own["feature"].tolist()).sum()
                for name, own in planted.groupby("block")
                if (vectors := fit.vectors.get(name)) is not None
            )
            f1 = 2 * found / (selected + len(planted))
            rows.append((index + 1, factor, correlations.max(), len(planted), selected, found, f1))
        columns = ["component", "factor", "correlation", "planted", "selected", "found", "f1"]
        return pd.DataFrame(rows, columns=columns).set_index("component")


def simulate(
    folder: str | os.PathLike[str] | None,
    n_samples: int,
    n_features: Mapping[str, int],
    *,
    kinds: Mapping[str, str] | None = None,
    strengths: Sequence[float] = STRENGTHS,
    n_active: int = 479,
    missing: float = 0.0,
    covariates: bool = False,
    n_populations: int = 1,
    seed: int = 0,
    overwrite: bool = False,
) -> Simulation:
    """Unit noise plus sparse factors, streamed into one store for each block. Memory does not grow with n x p.

    Parameters
    ----------
    folder
        Gets ``NAME.zarr`` for each block. With None nothing is written, and values are made when read.
    n_features, kinds
        By block name. A kind is ``"float32"`` (the default), ``"float64"``, ``"counts"`` or ``"genotypes"``.
    strengths
        Each factor's singular value in units of ``(n p) ** 0.25``, which is where it becomes detectable.
    n_active
        Features of each factor, with random signs, spread evenly over the blocks as far as these have room.
    missing
        Share of missing cells. Counts have none.
    covariates
        Let age, sex and site act on every continuous feature. The table then has them, and the population.
    n_populations
        Genotypes come from this many populations, with Fst from 0.03 down to 0.002.
    """
    kinds = {name: (kinds or {}).get(name, "float32") for name in n_features}
    sizes = np.array(list(n_features.values()), int)
    if not set(kinds.values()) <= set(KINDS):
        raise ValueError(f"kinds={kinds!r} is not known. Use {examples(KINDS, 4)}.")
    if n_samples < 2 or not len(sizes) or sizes.min() < 1 or not 1 <= n_active <= sizes.sum():
        raise ValueError(
            f"Cannot simulate {n_samples:,} samples of {dict(n_features)} features with n_active={n_active}. "
            "Give at least 2 samples, 1 feature in each block, and no more active features than there are."
        )
    rng = np.random.default_rng(seed)
    sample_ids = _numbered("s", n_samples)
    index = pd.Index(sample_ids.astype(object), name="sample")
    factors = rng.standard_normal((len(strengths), n_samples), np.float32)
    amplitudes = np.multiply(strengths, (n_samples * float(sizes.sum())) ** 0.25 / np.sqrt(n_samples * n_active))
    populations = rng.integers(n_populations, size=n_samples, dtype=np.uint32)
    fst = np.geomspace(*_FST, n_populations) if n_populations > 1 else np.array([_NO_DRIFT])
    table, confounders = _covariates(rng, index, populations) if covariates else (None, np.zeros((0, n_samples)))
    blocks, truth = {}, []
    for number, (name, size, count) in enumerate(zip(n_features, sizes, _shared_out(n_active, sizes), strict=True)):
        features = np.array([rng.choice(size, count, replace=False) for _ in strengths], int).ravel()
        factor = np.repeat(np.arange(len(strengths)), count)
        planted, row = np.unique(features, return_inverse=True)
        loadings = np.zeros((len(planted), len(strengths)), np.float32)
        loadings[row, factor] = rng.choice([-1, 1], len(features)) * amplitudes[factor]
        gaps = 0.0 if kinds[name] == "counts" else float(missing)
        recipe = Recipe((seed, number), int(size), factors, planted, loadings, gaps, confounders, populations, fst)
        source = Genotypes(recipe) if kinds[name] == "genotypes" else Continuous(recipe, _DTYPES[kinds[name]])
        ids = _numbered(f"{name}_", size)
        block = Block(source, sample_ids, ids, "simulation")
        blocks[name] = (
            block if folder is None else ingest(block, f"{os.fspath(folder)}/{name}.zarr", overwrite=overwrite)
        )
        columns = {"feature": ids[features].astype(object), "factor": factor + 1, "loading": loadings[row, factor]}
        truth.append(pd.DataFrame({"block": name, **columns}))
    named = pd.DataFrame(factors.T, index, pd.RangeIndex(1, len(strengths) + 1, name="factor"))
    return Simulation(blocks, named, pd.concat(truth, ignore_index=True), table)


def _numbered(prefix: str, count: int) -> np.ndarray:
    return np.strings.add(prefix, as_text(np.arange(1, count + 1)))


def _shared_out(total: int, sizes: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(sizes), int)
    for done, block in enumerate(np.argsort(sizes, kind="stable")):
        counts[block] = min(sizes[block], (total - counts.sum()) // (len(sizes) - done))
    return counts


def _covariates(rng: np.random.Generator, index: pd.Index, populations: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    age, sex, site = (
        rng.normal(57, 8, len(index)).round(1),
        rng.integers(2, size=len(index)),
        rng.integers(3, size=len(index)),
    )
    table = pd.DataFrame({"age": age, "sex": np.array(["F", "M"])[sex], "site": np.array(list("ABC"))[site]}, index)
    if populations.any():
        table["population"] = _numbered("pop", populations.max() + 1)[populations].astype(object)
    return table, np.array([(age - 57) / 8, sex, site == 1, site == 2], np.float32)
