"""Dense and sparse principal components of several blocks."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from moss_ooc.engine.held import Held
from moss_ooc.engine.operator import Operator
from moss_ooc.linalg.krylov import block_width, orthonormal
from moss_ooc.linalg.screening import Features, Samples
from moss_ooc.linalg.sparse import Problem
from moss_ooc.linalg.spectrum import Spectrum, Watched
from moss_ooc.linalg.svd import DEFAULT_TOL, SVD, gram_cost, leading_signs, truncated_svd
from moss_ooc.methods import blockwise
from moss_ooc.methods.fit import Fit
from moss_ooc.methods.fitting import Fitting, fitting
from moss_ooc.methods.footprint import require_memory
from moss_ooc.methods.selection import Request, check_together, parse_selection, select, suggested_components
from moss_ooc.prepare.prepared import Prepared

# Tall candidates seldom fit in memory, and streaming them costs about this many products.
_STREAMED_PRODUCTS = 40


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
        # Tests, like sparse sample loadings, need the samples themselves.
        compress = not features.is_dense and features.fdr is None and samples.is_dense and n > p and z.is_tall
        operator = _square_root(z) if compress and gram_cost(z, block_width(k)) < _STREAMED_PRODUCTS else z
        if operator is z:
            require_memory("screened pca", arguments | {"per_block": per_block}, run.data, z, k)
        watched = None if features.fdr is None else Watched(z)
        svd = dense_svd(run, z, cast(Operator, watched or operator), k)
        spectrum = watched.spectrum() if watched else None
        details: dict[str, Any] = {"suggested_components": suggested_components(svd.d)}
        if per_block:
            details["per_block"] = blockwise.per_block(run, z, len(svd.d))
        explained = np.stack([np.square(svd.v[block]).sum(axis=0) for block in z.blocks]) * svd.d**2
        known = {"parts": svd.parts, "left": svd.u} if operator is z else {}
        fit = run.result(z, svd.v, svd.d, explained=explained, details=details, **known)
        if not (features.is_dense and samples.is_dense):
            fit = _sparse(run, z, operator, svd, samples, features, fit, spectrum)
        return run.finish(z, fit)


def dense_svd(run: Fitting, z: Prepared, operator: Operator, k: int) -> SVD:
    svd = truncated_svd(operator, k, tol=run.tol, rng=run.rng)
    run.check_rank(z, len(svd.d), k)
    advice = "Its last components are probably noise, whose singular values are nearly equal: ask for fewer."
    run.record("SVD", svd.converged, svd.residual, advice)
    return svd


def _square_root(z: Prepared) -> Held:
    """A (p, p) matrix with the Gram matrix of Z, and so with the same loadings, dense or sparse."""
    gram = z.gram()
    values, vectors = np.linalg.eigh(gram)
    values[values < len(values) * np.finfo(z.dtype).eps ** 1.5 * values[-1]] = 0
    return Held(vectors * np.sqrt(values) * (gram.diagonal() > 0)[:, None], z.edges)


def _sparse(
    run: Fitting,
    z: Prepared,
    operator: Operator,
    svd: SVD,
    samples: Request,
    features: Request,
    dense: Fit,
    spectrum: Spectrum | None,
) -> Fit:
    side = Features(operator)
    if not operator.is_tall:
        side.remember(svd.u, svd.v * svd.d, svd.parts * svd.d)
    problem = Problem(Samples(operator.shape[0]), side, svd.u)
    chosen = select(run, problem, samples, features, z, svd.d, spectrum)
    u, v = chosen.left, chosen.right
    v *= leading_signs(v)
    parts = side.block_scores(v)
    scores = parts.sum(axis=0)
    values = np.einsum("nk,nk->k", u, scores)
    explained = side.explained(scores, run.tol)
    u *= np.where(values < 0, -1, 1)
    if operator is not z:
        parts = z.block_matmul(v)
        u = orthonormal(parts.sum(axis=0)) * v.any(axis=0)
    q = chosen.right_q
    q_values = {} if q is None else {name: q[block] for name, block in zip(z.names, z.blocks, strict=True)}
    fields = {"dense_start": dense, "q_values": q_values, "details": dense.details | chosen.details}
    return run.result(z, v, np.abs(values), parts=parts, left=u, explained=explained, **fields)
