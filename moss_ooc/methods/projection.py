"""New samples under a fit's training statistics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from moss_ooc.engine.job import running
from moss_ooc.methods.model import BlockModel
from moss_ooc.prepare.alignment import positions
from moss_ooc.prepare.building import readable
from moss_ooc.prepare.omics import Omics, as_omics
from moss_ooc.prepare.prepared import Prepared
from moss_ooc.prepare.rows import RowMap
from moss_ooc.prepare.statistics import Rules
from moss_ooc.prepare.view import View

if TYPE_CHECKING:
    from moss_ooc.methods.fit import Fit


@dataclass(frozen=True)
class Projection:
    """``parts`` (blocks, n, k) of the fit's blocks that the new data have, and ``scores`` (n, k)."""

    sample_ids: np.ndarray
    blocks: list[str]
    parts: np.ndarray
    scores: np.ndarray


def project(fit: Fit, new: Any) -> Projection:
    data = as_omics(new)
    names = [name for name in fit.blocks if name in data.blocks]
    parts = block_parts(data, {name: fit.models[name] for name in names}, fit.vectors)
    return Projection(data.sample_ids, names, parts, parts[[name != fit.response for name in names]].sum(axis=0))


def block_parts(data: Omics, models: dict[str, BlockModel], vectors: dict[str, np.ndarray]) -> np.ndarray:
    """(blocks, n, k): the data, prepared by these models, times these loadings. One pass over the features in use."""
    with running("Projecting"):
        views, weights = zip(*(_view(data, name, model, vectors[name]) for name, model in models.items()), strict=True)
        parts = Prepared(views, data.sample_ids).block_matmul(np.concatenate(weights))
    for view, own, part in zip(views, weights, parts, strict=True):
        stats, present = view.stats, view.rows.present
        scaled = own * (stats.scale * view.weight)[:, None]
        # The kernels centre on the mean rounded to the block's own type.
        part[present] -= (stats.mean - stats.mean.astype(view.source.compute_dtype)) @ scaled
        if view.adjustment is not None and view.adjustment.terms:
            table = data.covariates(view.name)
            if table is None:
                raise ValueError(
                    "The fit was adjusted for covariates, so new samples need them: use Omics(covariates=)."
                )
            part[present] -= view.adjustment.basis(table.iloc[present]) @ (stats.effects.T @ scaled)
    return parts


def _view(data: Omics, name: str, model: BlockModel, vectors: np.ndarray) -> tuple[View, np.ndarray]:
    block, rows = data.blocks[name], data.rows(name)
    trained = positions(block.feature_labels, model.feature_labels)
    weights = vectors[trained] * (trained >= 0)[:, None]
    row_map = RowMap(rows, block.shape[0], np.zeros(((rows >= 0).sum(), 0)), centred=False)
    stats = model.stats[trained]
    view = View(name, block, readable(block), row_map, Rules(False, 1), model.adjustment, None, stats, model.weight)
    used = np.flatnonzero(weights.any(axis=1))
    return (view.features(used), weights[used]) if len(used) < len(weights) / 2 else (view, weights)
