"""Multi-omics factor analysis: sparse Bayesian factors, each of which may act in some of the blocks only."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from moss_ooc.linalg.bases import unit_columns
from moss_ooc.linalg.factor_model import FactorModel, Solution
from moss_ooc.linalg.svd import leading_signs, leading_vectors
from moss_ooc.messages import counted
from moss_ooc.methods.fit import Fit, labelled
from moss_ooc.methods.fitting import Fitting, fitting
from moss_ooc.methods.model import BlockModel
from moss_ooc.methods.mofa_passes import FactorPasses, Summary
from moss_ooc.methods.outer_join import completed
from moss_ooc.prepare.prepared import Prepared

if TYPE_CHECKING:
    import xarray as xr

DEFAULT_FACTORS = 10
# The start only has to lie in the right basin, and its noise components would take many passes to settle.
_START_TOL = 0.1
# A factor whose posterior mean carries less of its unit variance than this has gone back to its prior.
_ACTIVE_SHARE = 0.01


def mofa(data: Any, n_components: int | None = None, *, tol: float = 1e-5, rng: Any = 0) -> Fit:
    """Factors with Gaussian noise, and with ARD and spike-and-slab priors on the weights, by variational Bayes.

    Missing cells, and blocks that a sample lacks under ``join="outer"``, are left out of the likelihood.

    Parameters
    ----------
    data
        `Omics`, or blocks by name. ``block_weights`` scale the scores, and never change the factors or loadings.
    n_components
        Default: 10, or as many as the data allow. The priors switch off those that the data do not support.
    tol
        The iteration stops when a pass raises the evidence lower bound by less than this for each estimated
        weight and factor value.
    rng
        Seed or generator of the PCA that it starts from.

    Returns
    -------
    Fit
        ``loadings`` are the posterior mean weights, and ``explained_variance`` is each factor's own R2. Also
        ``factors``, ``active``, ``inclusion``, ``r2_total`` and the trace ``elbo``.
    """
    with fitting("mofa", data, n_components=n_components, tol=tol, rng=rng) as run:
        n, p = run.data.n_samples, sum(block.shape[1] for block in run.data.blocks.values())
        most = min(n - 1, p)
        asked = min(DEFAULT_FACTORS, max(most, 1)) if n_components is None else n_components
        k = run.component_count(asked, max(most, 1), f"{n:,} samples and {p:,} features")
        z = run.prepare(k, fill=False)
        _require_memory(run, z, k, gaps=False)
        scaled = _at_unit_variance(z)
        if any(view.stats.n_missing[view.stats.scale > 0].any() for view in z.views):
            _require_memory(run, z, k, gaps=True)
        directions = _principal_directions(run, scaled, k)
        passes = FactorPasses(scaled)
        model = FactorModel(passes.respond, passes.present, passes.counts)
        state = passes.start(directions.shape[1])
        solution = model.solve(directions, state, run.tol)
        advice = "The bound is still rising: ask for fewer components, or accept a larger tol."
        run.record("variational iteration", solution.gain <= run.tol, solution.gain, advice)
        summary = passes.summarise(solution.guess, state)
        return run.finish(z, _result(run, z, scaled, solution, summary))


class _ByFeature(Mapping[str, "xr.DataArray"]):
    """(feature, component) for each block, labelled on use: the labels can take more memory than the values."""

    def __init__(self, models: dict[str, BlockModel], arrays: list[np.ndarray]) -> None:
        self._models, self._arrays = models, dict(zip(models, arrays, strict=True))

    def __getitem__(self, name: str) -> xr.DataArray:
        return labelled(self._arrays[name], feature=self._models[name].feature_labels, component=None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return repr(dict(self))


def _require_memory(run: Fitting, z: Prepared, k: int, *, gaps: bool) -> None:
    n, p = z.shape
    stored, covariates = max(view.rows.n_stored for view in z.views), max(view.rows.basis.shape[1] for view in z.views)
    by_feature = 3 * k + 8 + gaps * 3 * covariates
    by_sample = (20 + 2 * len(z.views)) * k + gaps * (len(z.views) + 1) * (k * (k + 1) + covariates**2 // 2)
    what = f"a fit of {counted(k, 'factor')} to {n:,} x {p:,} values{' with missing cells' if gaps else ''}"
    run.job.require(8 * (p * by_feature + max(n, stored) * by_sample), what)


def _at_unit_variance(z: Prepared) -> Prepared:
    """The blocks with a mean variance of 1, as standardised ones have, so that the priors are vague in any units."""
    z.measure()
    views = []
    for view in z.views:
        squares = view.stats.sum_of_squares
        variance = squares[squares > 0].mean() / (len(view.rows.stored) - 1) if squares.any() else 1.0
        views.append(replace(view, weight=float(variance**-0.5)))
    return Prepared(views, z.sample_ids)


def _principal_directions(run: Fitting, z: Prepared, k: int) -> np.ndarray:
    eigen = leading_vectors(z, k, tol=_START_TOL, rng=run.rng)
    rank = int(np.sum(eigen.values > 100 * np.finfo(z.dtype).eps * max(eigen.values[0], 0)))
    run.check_rank(z, rank, k)
    return unit_columns(z.matmul(eigen.vectors[:, :rank])) if z.is_tall else eigen.vectors[:, :rank]


def _result(run: Fitting, z: Prepared, scaled: Prepared, solution: Solution, summary: Summary) -> Fit:
    order = np.argsort(-summary.r2[:, :-1].sum(axis=0), kind="stable")
    weights, parts = summary.weights[:, order], summary.parts
    for view, own, block, part in zip(z.views, scaled.views, z.blocks, parts, strict=True):
        weights[block] /= own.weight
        part *= view.weight / own.weight**2
    signs = leading_signs(weights)
    weights *= signs
    factors = solution.guess.mean[:, order] * signs
    active = np.square(factors).mean(axis=0) > _ACTIVE_SHARE
    values = np.linalg.norm(factors, axis=0) * np.sqrt(np.einsum("fk,fk->k", weights, weights))
    explained = summary.r2[:, order] * z.block_sums(z.sums_of_squares())[:, None]
    observed, present = list(parts[..., order] * signs), np.stack([view.rows.rows >= 0 for view in z.views])
    parts = np.stack(completed(observed, present, observed, present))
    fit = run.result(z, weights, values, parts=parts, left=unit_columns(factors), explained=explained)
    fit.details |= {
        "factors": labelled(factors, sample=z.sample_ids, component=None),
        "active": active.tolist(),
        "inclusion": _ByFeature(fit.models, [own[:, order] for own in summary.inclusion]),
        "r2_total": labelled(summary.r2[:, -1], block=z.names),
        "elbo": solution.elbo,
    }
    if not active.all():
        fit.notes.append(
            f"The priors switched off {(~active).sum()} of {counted(len(active), 'factor')}; see fit.active."
        )
    return fit
