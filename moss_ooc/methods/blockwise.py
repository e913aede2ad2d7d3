"""Each block's own SVD, for the methods that start from them and for ``per_block=True``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from moss_ooc.engine.operator import Operator
from moss_ooc.linalg.svd import SVD, truncated_svd
from moss_ooc.messages import counted
from moss_ooc.methods.fit import labelled
from moss_ooc.methods.fitting import NOISE_ADVICE, Fitting
from moss_ooc.prepare.prepared import Prepared


def require_several_blocks(run: Fitting) -> None:
    if len(run.data.blocks) < 2:
        raise ValueError(
            f"{run.method} looks for what blocks share, and there is only one block, {next(iter(run.data.blocks))!r}. "
            "Add another, or use pca."
        )


def ranks_by_block(run: Fitting, ranks: int | Mapping[str, int], argument: str, *, spare: int = 0) -> list[int]:
    """One rank for each block, which leaves ``spare`` further singular values."""
    data = run.data
    given = ranks if isinstance(ranks, Mapping) else dict.fromkeys(data.blocks, ranks)
    data.check_names(given, argument)
    checked = []
    for name, block in data.blocks.items():
        if given.get(name) is None:
            raise ValueError(f"{argument} has no number for block {name!r}. Give one for every block.")
        n, p = int((data.rows(name) >= 0).sum()), block.shape[1]
        why = f"{n:,} samples and {p:,} features in block {name!r}"
        checked.append(run.component_count(given[name], min(n - 1, p) - spare, why, argument))
    return checked


def block_svds(
    run: Fitting, blocks: Mapping[str, Operator], ranks: Sequence[int], floors: np.ndarray | None = None
) -> list[SVD]:
    """Side by side: blocks that took turns would put the folds of a cross-validation out of step."""
    floors = np.zeros(len(blocks)) if floors is None else floors
    each = zip(blocks.values(), ranks, run.rng.spawn(len(blocks)), floors, strict=True)
    results = run.job.together(
        [partial(truncated_svd, z, k, tol=run.tol, rng=rng, floor=floor) for z, k, rng, floor in each]
    )
    for name, svd in zip(blocks, results, strict=True):
        run.record(f"SVD of block {name!r}", svd.converged, svd.residual, NOISE_ADVICE)
    return results


def check_ranks(run: Fitting, z: Prepared, svds: Sequence[SVD], ranks: Sequence[int]) -> None:
    for name, svd, rank in zip(z.names, svds, ranks, strict=True):
        if not len(svd.d):
            run.check_rank(z.only([name]), 0, rank)
        if len(svd.d) < rank:
            run.note(
                f"Block {name!r} has rank {len(svd.d)}, so it gives {counted(len(svd.d), 'component')}, not {rank}."
            )


def per_block(run: Fitting, z: Prepared, k: int) -> dict[str, Any]:
    """The k leading components of each unweighted block, with zeros past a block's rank.

    ``weights`` are each block's share of the summed singular values, which R MOSS calls block weights.
    """
    z.measure()
    alone = {view.name: Prepared([replace(view, weight=1.0)], z.sample_ids) for view in z.views}
    svds = block_svds(run, alone, [min(k, *own.shape) for own in alone.values()])

    def padded(values: np.ndarray) -> np.ndarray:
        return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, k - values.shape[-1])])

    values = np.stack([padded(svd.d) for svd in svds])
    total = np.maximum(values.sum(axis=0), np.finfo(float).tiny)
    left = np.stack([padded(svd.u) for svd in svds])
    return {
        "singular_values": labelled(values, block=z.names, component=None),
        "weights": labelled(values / total, block=z.names, component=None),
        "sample_loadings": labelled(left, block=z.names, sample=z.sample_ids, component=None),
        "loadings": {
            view.name: labelled(padded(svd.v), feature=view.block.feature_labels, component=None)
            for view, svd in zip(z.views, svds, strict=True)
        },
    }
