"""Partial least squares."""

from __future__ import annotations

from typing import Any

from moss_ooc.linalg.svd import DEFAULT_TOL
from moss_ooc.methods.fit import Fit
from moss_ooc.methods.regression import fit_response
from moss_ooc.methods.supervised import PLS


def pls(
    data: Any,
    response: str,
    n_components: int | None = None,
    *,
    select_features: Any = None,
    select_responses: Any = None,
    predictor_rank: int | None = None,
    per_block: bool = False,
    tol: float = DEFAULT_TOL,
    rng: Any = 0,
) -> Fit:
    """The directions in which predictors and responses covary most: the SVD of X'Y, dense or sparse.

    Parameters
    ----------
    data
        `Omics`, or blocks by name.
    response
        The name of the block Y. The others are the predictors X.
    n_components
        Default: 5, or as many as the data allow.
    select_features, select_responses
        None for dense loadings, a count, counts by block name, a grid to tune, ``"auto"``, or `Sparsity`.
    predictor_rank
        Replace X by this many of its principal components. Default: X as it is.
    per_block
        Also decompose each predictor block on its own, as ``fit.per_block``.
    tol, rng
        Relative residual at which the iteration stops, and the seed or generator of its start.
    """
    return fit_response(
        "pls",
        PLS,
        data,
        response=response,
        n_components=n_components,
        select_features=select_features,
        select_responses=select_responses,
        predictor_rank=predictor_rank,
        per_block=per_block,
        tol=tol,
        rng=rng,
    )
