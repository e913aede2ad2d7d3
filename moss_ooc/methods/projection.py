"""New samples under a fit's training statistics."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from moss_ooc.engine.job import running
from moss_ooc.messages import counted, examples, warn
from moss_ooc.methods.matching import Match, frequency_warning, match_features
from moss_ooc.methods.model import BlockModel
from moss_ooc.methods.outer_join import completed
from moss_ooc.prepare.building import readable
from moss_ooc.prepare.omics import Omics
from moss_ooc.prepare.prepared import Prepared
from moss_ooc.prepare.rows import RowMap
from moss_ooc.prepare.statistics import ALL_MISSING, KEPT, Rules
from moss_ooc.prepare.view import View

if TYPE_CHECKING:
    from moss_ooc.methods.fit import Fit

Coverage = dict[str, float]


@dataclass(frozen=True)
class Projection:
    """``parts`` (blocks, n, k) of every predictor block and of the response if it was read, and ``scores`` (n, k).

    A sample with none of the predictor blocks has the training average, and False in ``has_predictors``.
    """

    sample_ids: np.ndarray
    blocks: list[str]
    parts: np.ndarray
    scores: np.ndarray
    has_predictors: np.ndarray
    coverage: dict[str, Coverage]

    def informed(self) -> Projection:
        """Without the samples about which nothing is known."""
        kept = self.has_predictors
        if kept.all():
            return self
        lost = self.sample_ids[~kept]
        warn(f"Left out {counted(len(lost), 'sample')} with no values in the fit's blocks ({examples(lost)}).")
        ids, parts, scores = self.sample_ids[kept], self.parts[:, kept], self.scores[kept]
        return Projection(ids, self.blocks, parts, scores, kept[kept], self.coverage)


@dataclass(frozen=True)
class Reading:
    """One new block's ``part`` (n, k), zero where it lacks the sample, and what the pass showed of it.

    ``sum_of_squares`` is of the features in use, prepared but for covariates.
    """

    part: np.ndarray
    coverage: Coverage
    notes: list[str]
    sum_of_squares: float


def project(fit: Fit, new: Any, *, with_response: bool = True, seen: bool = False) -> Projection:
    """``seen`` says that a fit has checked these very blocks, so that they need not be measured again."""
    data = new_data(fit, new, fit.blocks)
    names = [name for name in (fit.blocks if with_response else fit.predictors) if name in data.blocks]
    models = {name: fit.models[name] for name in names}
    readings = dict(zip(names, read_blocks(data, models, fit.vectors, seen), strict=True))
    coverage = {name: {"features": 0.0, "loadings": 0.0} for name in fit.predictors}
    coverage |= {name: reading.coverage for name, reading in readings.items()}
    found = [name for name in fit.predictors if coverage[name]["loadings"] > 0]
    notes = [note for reading in readings.values() for note in reading.notes]
    if not any(fit.vectors[name].any() for name in found) and any(fit.vectors[name].any() for name in fit.predictors):
        selected = {name: np.flatnonzero(fit.vectors[name].any(axis=1)) for name in fit.predictors}
        needed = "; ".join(
            f"{examples(fit.models[name].feature_labels[index])} in block {name!r}"
            for name, index in selected.items()
            if len(index)
        )
        raise ValueError(f"The new data have no values for any feature that the fit uses: {needed}. Add some of them.")
    notes += [
        f"Block {name!r} is absent, so its part of the scores is predicted from {examples(found, 12)}."
        for name in fit.predictors
        if name not in found
    ]
    if notes:
        warn(" ".join(notes))

    n, trained = data.n_samples, dict(zip(fit.blocks, fit.parts, strict=True))
    present = np.stack([data.rows(name) >= 0 if name in found else np.zeros(n, bool) for name in fit.predictors])
    parts = {name: np.zeros((n, fit.n_components)) for name in fit.predictors}
    parts |= {name: reading.part + _recentring(fit.models[name], trained[name]) for name, reading in readings.items()}
    predictors = completed(
        [parts[name] for name in fit.predictors],
        present,
        [trained[name] for name in fit.predictors],
        np.stack([fit.models[name].present for name in fit.predictors]),
    )
    parts |= dict(zip(fit.predictors, predictors, strict=True))
    blocks = [name for name in fit.blocks if name in parts]
    stacked = np.stack([parts[name] for name in blocks])
    return Projection(data.sample_ids, blocks, stacked, np.sum(predictors, axis=0), present.max(axis=0), coverage)


def new_data(fit: Fit, new: Any, names: list[str]) -> Omics:
    """New samples as `Omics`. Of a bare mapping, only the named blocks are opened, and joined as in the fit."""
    if isinstance(new, Omics):
        given = new.blocks
    else:
        given = new.mod if type(new).__name__ == "MuData" else new
        if not isinstance(given, Mapping):
            if len(fit.predictors) > 1:
                raise ValueError(f"Give the new samples as blocks by name, from {examples(fit.predictors, 12)}.")
            given = {fit.predictors[0]: new}
    if not any(name in given for name in fit.predictors):
        raise ValueError(
            f"The new data have none of the fit's blocks ({examples(fit.predictors, 12)}); "
            f"theirs are {examples(given, 12) or 'none'}. Use the same names."
        )
    if isinstance(new, Omics):
        return new
    blocks = {name: _as_rows(given[name]) for name in names if name in given}
    return Omics(blocks, join=fit.run.arguments["data"]["join"])


def read_blocks(
    data: Omics, models: dict[str, BlockModel], vectors: dict[str, np.ndarray], seen: bool = False
) -> list[Reading]:
    """The data, prepared by these models, times these loadings. One pass over the features in use."""
    matches = {name: match_features(name, data.blocks[name], model) for name, model in models.items()}
    bases = {name: covariate_basis(data, name, model, data.rows(name) >= 0) for name, model in models.items()}
    with running("Projecting"):
        views, weights = zip(
            *(_view(data, name, models[name], vectors[name], matches[name]) for name in models), strict=True
        )
        parts = np.zeros((len(views), data.n_samples, weights[0].shape[1]))
        read = [number for number, own in enumerate(weights) if len(own)]
        for view in views if seen else ():
            view.measured = view.imposed
        if read:
            z = Prepared([views[number] for number in read], data.sample_ids)
            parts[read] = z.block_matmul(np.concatenate(weights))
    for view, own, part in zip(views, weights, parts, strict=True):
        stats = view.stats
        scaled = own * (stats.scale * view.weight)[:, None]
        # The kernels centre on the mean rounded to the block's own type.
        rounding = stats.mean - stats.mean.astype(view.source.compute_dtype)
        part[view.rows.present] -= rounding @ scaled + bases[view.name] @ (stats.effects.T @ scaled)
    return [
        _reading(view, part, models[view.name], vectors[view.name], matches[view.name])
        for view, part in zip(views, parts, strict=True)
    ]


def covariate_basis(data: Omics, name: str, model: BlockModel, samples: np.ndarray) -> np.ndarray:
    """(samples, q): the covariates of the samples under this mask, in the basis of the model's effects."""
    if model.adjustment is None or not model.adjustment.terms:
        return np.zeros((samples.sum(), 0))
    table = data.covariates(name)
    if table is None:
        raise ValueError(
            f"The fit was adjusted for covariates ({examples(dict(model.adjustment.terms), 12)}), "
            "so new samples need them: use Omics(blocks, covariates=...)."
        )
    return model.adjustment.basis(table[samples])


def _as_rows(source: Any) -> Any:
    """A single sample, given as a vector, as a block of one row."""
    if isinstance(source, pd.Series):
        return source.to_frame("sample" if source.name is None else source.name).T
    return source[None] if isinstance(source, np.ndarray) and source.ndim == 1 else source


def _recentring(model: BlockModel, trained: np.ndarray) -> np.ndarray | float:
    """Under an outer join a block is centred on all samples, which moves those that it has off zero."""
    return 0.0 if model.present.all() else trained[model.present].mean(axis=0)


def _view(data: Omics, name: str, model: BlockModel, vectors: np.ndarray, match: Match) -> tuple[View, np.ndarray]:
    block, rows, stats, weights = data.blocks[name], data.rows(name), model.stats, vectors
    if not match.is_same:
        stats, signs = stats[match.trained], np.where(match.flipped, -1, 1)[:, None]
        weights = vectors[match.trained] * signs * (match.trained >= 0)[:, None]
        mean = np.where(match.flipped, 2 - stats.mean, stats.mean)
        stats = replace(stats, mean=mean, scale=stats.scale * (match.trained >= 0), effects=stats.effects * signs)
    row_map = RowMap(rows, block.shape[0], np.zeros(((rows >= 0).sum(), 0)), centred=False)
    view = View(name, block, readable(block), row_map, Rules(False, 1), model.adjustment, None, stats, model.weight)
    used = np.flatnonzero(weights.any(axis=1) & (rows >= 0).any())
    return (view.features(used), weights[used]) if len(used) < len(weights) / 2 else (view, weights)


def _reading(view: View, part: np.ndarray, model: BlockModel, vectors: np.ndarray, match: Match) -> Reading:
    old, new, n = view.stats, view.measured, len(view.rows.present)
    trained, notes, squares = match.trained.copy(), list(match.notes), 0.0
    if new is not None:
        about_training_mean = new.sum_of_squares + (n - new.n_missing) * (new.mean - old.mean) ** 2
        squares = float(about_training_mean @ (old.scale * view.weight) ** 2)
    if match.is_same:
        return Reading(part, {"features": 1.0, "loadings": 1.0}, [], squares)
    if new is not None:
        trained[view.positions()[new.status == ALL_MISSING]] = -1
        if view.block.alleles is None or model.alleles is None:
            notes.append(frequency_warning(view.name, view.block.feature_labels[view.positions()], model, old, new, n))
    lost = model.stats.status == KEPT
    usable, lost[trained[trained >= 0]] = max(int(lost.sum()), 1), False
    weights = np.square(vectors).sum(axis=1)
    coverage = {
        "features": 1 - int(lost.sum()) / usable,
        "loadings": float(weights[~lost].sum() / weights.sum()) if weights.any() else 1.0,
    }
    if lost.any():
        notes.append(
            f"Block {view.name!r} lacks {int(lost.sum()):,} of the fit's {counted(usable, 'feature')} "
            f"({examples(model.feature_labels[lost])}), with {1 - coverage['loadings']:.1%} of its squared loadings. "
            "They are taken at their training means."
        )
    return Reading(part, coverage, [note for note in notes if note], squares)
