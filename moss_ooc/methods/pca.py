"""Dense and sparse principal components of several blocks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from moss_ooc.engine.operator import Operator
from moss_ooc.linalg.bases import orthonormal
from moss_ooc.linalg.gram_model import GramModel, ModelFails, gram_problem
from moss_ooc.linalg.krylov import block_width
from moss_ooc.linalg.penalty import ALL
from moss_ooc.linalg.screening import Features, Samples
from moss_ooc.linalg.sparse import Problem
from moss_ooc.linalg.spectrum import Watched
from moss_ooc.linalg.svd import DEFAULT_TOL, SVD, gram_cost, leading_signs, truncated_svd
from moss_ooc.linalg.tuning import suggested_components
from moss_ooc.methods import blockwise
from moss_ooc.methods.fit import Fit
from moss_ooc.methods.fitting import NOISE_ADVICE, Fitting, fitting
from moss_ooc.methods.selection import Selection, check_together, select
from moss_ooc.methods.sparsity import Request, parse_selection
from moss_ooc.prepare.prepared import Prepared

# What the Gram matrix of tall data saves, in products: an SVD and a model's passes; streaming a grid's candidates;
# and the hundreds of steps that components of noise take.
_MODELLED_PRODUCTS, _STREAMED_PRODUCTS, _NOISE_PRODUCTS = 12, 40, 150
# Fetching up to this share of the features takes fewer passes than a model does.
_FEW_FEATURES = 0.05


def pca(
    data: Any,
    n_components: int | None = None,
    *,
    select_features: Any = None,
    select_samples: Any = None,
    per_block: bool = False,
    tol: float = DEFAULT_TOL,
    rng: Any = 0,
) -> Fit:
    """The shared axes of variation: the SVD of the prepared blocks side by side, dense or sparse.

    Parameters
    ----------
    data
        `Omics`, or blocks by name.
    n_components
        Default: 5, or as many as the data allow.
    select_features, select_samples
        None for dense loadings, a count for each component, counts by block name, a sequence of counts to tune, or
        `Sparsity`. ``select_features="auto"`` keeps the features that pass at a false discovery rate of 5%.
    per_block
        Also decompose each block by itself, into ``fit.per_block``.
    tol
        Relative residual at which the iteration stops. Singular values are good to about its square.
    rng
        Seed or generator of the random start.
    """
    arguments = {"select_features": select_features, "select_samples": select_samples, "tol": tol, "rng": rng}
    with fitting("pca", data, n_components=n_components, per_block=per_block, **arguments) as run:
        n, sizes = run.data.n_samples, {name: block.shape[1] for name, block in run.data.blocks.items()}
        p = sum(sizes.values())
        k = run.component_count(n_components, min(n - 1, p), f"{n:,} samples and {p:,} features")
        features = parse_selection(select_features, "select_features", sizes, k)
        samples = parse_selection(select_samples, "select_samples", {"samples": n}, k)
        if samples.fdr is not None:
            raise ValueError('select_samples cannot be "auto", which tests features. Give a count, or counts to tune.')
        check_together(samples, features)
        z = run.prepare(k)
        model = _gram_model(z, samples, features, k)
        if model is None:
            run.budget(z, k, "screened pca")
        watched = None if features.fdr is None else Watched(z)
        svd = truncated_svd(cast(Operator, watched or model or z), k, tol=run.tol, rng=run.rng)
        run.check_rank(z, len(svd.d), k)
        run.record("SVD", svd.converged, svd.residual, NOISE_ADVICE)
        spectrum = watched.spectrum() if watched else None
        details: dict[str, Any] = {"suggested_components": suggested_components(svd.d)}
        if per_block:
            details["per_block"] = blockwise.per_block(run, z, len(svd.d))
        explained = z.block_squares(svd.v) * svd.d**2
        dense = run.result(z, svd.v, svd.d, parts=svd.parts, left=svd.u, explained=explained, details=details)
        if features.is_dense and samples.is_dense:
            return run.finish(z, dense)
        choose = partial(select, run, left=samples, right=features, z=z, values=svd.d, spectrum=spectrum)
        while model is not None:
            try:
                return run.finish(z, _sparse(run, z, gram_problem(z, model, svd.v * svd.d, run.tol), choose, dense))
            except ModelFails:
                if gram_cost(z, block_width(k)) < _NOISE_PRODUCTS:
                    model.gram()
                else:
                    model = None
                    run.budget(z, k, "screened pca")
        return run.finish(z, _sparse(run, z, _screened_problem(z, svd), choose, dense))


def _gram_model(z: Prepared, samples: Request, features: Request, k: int) -> GramModel | None:
    """For a sparse fit of tall data, unless screening is cheaper. Tests and sparse samples need the samples."""
    if features.is_dense or features.fdr is not None or not samples.is_dense or not z.is_tall:
        return None
    model, keep = GramModel(z), features.penalty.keep
    if gram_cost(z, block_width(k)) < (_MODELLED_PRODUCTS if features.grid is None else _STREAMED_PRODUCTS):
        model.gram()
        return model
    kept = int(keep[keep < ALL].sum())
    few = kept < _FEW_FEATURES * z.shape[1] and z.can_hold(4 * kept)
    return None if few or features.grid is not None or not GramModel.fits(z, k) else model


def _screened_problem(z: Prepared, svd: SVD) -> Problem:
    side = Features(z)
    if not z.is_tall:
        side.remember(svd.u, svd.v * svd.d, svd.parts * svd.d)
    return Problem(Samples(z.shape[0]), side, svd.u)


def _sparse(run: Fitting, z: Prepared, problem: Problem, choose: Callable[[Problem], Selection], dense: Fit) -> Fit:
    chosen = choose(problem)
    v = chosen.right
    v *= leading_signs(v)
    parts, explained = problem.right.summarise(v, run.tol)
    scores = parts.sum(axis=0)
    u = chosen.left if len(chosen.left) == len(scores) else orthonormal(scores) * v.any(axis=0)
    values = np.einsum("nk,nk->k", u, scores)
    u *= np.where(values < 0, -1, 1)
    fields = {"dense_start": dense, "q_values": z.by_name(chosen.right_q), "details": dense.details | chosen.details}
    return run.result(z, v, np.abs(values), parts=parts, left=u, explained=explained, **fields)
