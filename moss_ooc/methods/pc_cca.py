"""Canonical correlation analysis on each block's leading principal components."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from moss_ooc.linalg.bases import unit_columns
from moss_ooc.linalg.svd import DEFAULT_TOL, leading_signs
from moss_ooc.methods.blockwise import block_svds, check_ranks, ranks_by_block, require_several_blocks
from moss_ooc.methods.fit import Fit, labelled
from moss_ooc.methods.fitting import fitting


def pc_cca(
    data: Any,
    n_pcs: int | Mapping[str, int] = 10,
    n_components: int | None = None,
    *,
    tol: float = DEFAULT_TOL,
    rng: Any = 0,
) -> Fit:
    """The combinations of each block's principal components that correlate best across blocks.

    Each block's part of the scores has variance 1, and the singular values are the canonical correlations.
    With more than two blocks they are mean correlations over the pairs. Block weights play no part.

    Parameters
    ----------
    n_pcs
        Principal components of each block, also by block name. Many of them overfit: cross-validate.
    n_components
        Default: 5, or the smallest ``n_pcs``. ``fit.canonical_correlations`` holds them all.
    """
    with fitting("pc_cca", data, n_pcs=n_pcs, n_components=n_components, tol=tol, rng=rng) as run:
        require_several_blocks(run)
        ranks = ranks_by_block(run, n_pcs, "n_pcs")
        k = run.component_count(n_components, min(ranks), f"{min(ranks)} principal components of a block")
        z = run.prepare(max(ranks), run.data.unweighted())
        svds = block_svds(run, {name: z.only([name]) for name in z.names}, ranks)
        check_ranks(run, z, svds, ranks)
        mixes = _canonical_mixes([svd.u for svd in svds])
        unit = np.stack([svd.u @ mix for svd, mix in zip(svds, mixes, strict=True)])
        pairs = len(svds) * (len(svds) - 1)
        correlations = np.clip((np.square(unit.sum(axis=0)).sum(axis=0) - len(svds)) / pairs, 0, 1)
        mixes = [mix[:, :k] * np.sqrt(z.shape[0] - 1) / svd.d[:, None] for svd, mix in zip(svds, mixes, strict=True)]
        v = np.vstack([svd.v @ mix for svd, mix in zip(svds, mixes, strict=True)])
        parts = np.stack([svd.parts[0] @ mix for svd, mix in zip(svds, mixes, strict=True)])
        signs = leading_signs(v)
        details = {"canonical_correlations": labelled(correlations, component=None)}
        return run.finish(z, run.result(z, v * signs, correlations[:k], parts=parts * signs, details=details))


def _canonical_mixes(bases: list[np.ndarray]) -> list[np.ndarray]:
    """Unit combinations of each orthonormal basis. For two bases, the singular vectors of their product."""
    stacked = np.hstack(bases)
    count = min(basis.shape[1] for basis in bases)
    directions = np.linalg.eigh(stacked.T @ stacked)[1][:, ::-1][:, :count]
    return [unit_columns(part) for part in np.split(directions, np.cumsum([basis.shape[1] for basis in bases])[:-1])]
