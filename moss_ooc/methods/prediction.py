"""Responses and classes from scores."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from moss_ooc.engine.job import current_job, running
from moss_ooc.linalg.bases import ordered_whitener
from moss_ooc.methods import projection
from moss_ooc.methods.fit import Fit, labelled
from moss_ooc.prepare.statistics import ALL_MISSING

if TYPE_CHECKING:
    import xarray as xr


def predict(fit: Fit, new: Any) -> xr.DataArray | pd.DataFrame:
    if fit.response is None and "classes" not in fit.details:
        raise ValueError(
            f"A {fit.method} fit has nothing to predict. Use transform for scores, or fit pls, lrr or lda."
        )
    with running("Predicting"):
        data = projection.new_data(fit, new, fit.predictors)
        projected = projection.project(fit, data, with_response=False)
        kept = projected.informed()
        if fit.response is not None:
            model, informed = fit.models[fit.response], projected.has_predictors
            values = _responses(fit, kept.scores, projection.covariate_basis(data, fit.response, model, informed))
            out = labelled(values, sample=kept.sample_ids, feature=model.feature_labels)
            return out.assign_attrs(coverage=kept.coverage)
    probabilities = class_probabilities(fit, kept.scores)
    classes = fit.details["classes"]
    table = pd.DataFrame(probabilities, pd.Index(kept.sample_ids.astype(object), name="sample"), classes)
    table.insert(0, "class", [classes[best] for best in probabilities.argmax(axis=1)])
    table.attrs["coverage"] = kept.coverage
    return table


def class_probabilities(fit: Fit, scores: Any, n_components: int | None = None) -> np.ndarray:
    """(n, classes) in the order of ``fit.classes``, from the first ``n_components`` of the scores (n, k). No pass."""
    if "classes" not in fit.details:
        raise ValueError(f"A {fit.method} fit has no classes. Fit lda.")
    covariance = fit.details["class_covariance"].values
    used = np.flatnonzero(covariance.diagonal()[:n_components] > 0)
    spread = np.sqrt(covariance.diagonal()[used])
    means = fit.details["class_means"].values[:, used] / spread
    slopes = np.linalg.solve(covariance[np.ix_(used, used)] / np.outer(spread, spread), means.T)
    logits = (np.asarray(scores)[:, used] / spread) @ slopes - np.einsum("ck,kc->c", means, slopes) / 2
    logits += np.log(fit.details["class_sizes"].values)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def held_out_sums(fit: Fit, data: Any) -> tuple[np.ndarray, float]:
    """Residual sums of squares (k,) with the first 1 to k components, and the total sum of squares. One pass.

    Both are of the response as the fit prepares it, about its training mean, so Q2 is ``1 - residual / total``.
    They add up over folds. Samples without the response count in neither, and missing cells are at the mean.
    """
    if fit.response is None:
        raise ValueError(f"A {fit.method} fit has no response. Fit pls or lrr.")
    data, name, k = projection.new_data(fit, data, fit.blocks), fit.response, fit.n_components
    if name not in data.blocks:
        raise ValueError(f"The data lack the response {name!r}, so predictions cannot be checked. Add it.")
    model, coefficients = fit.models[name], fit.details["coefficients"].values
    factors = model.stats.scale * model.weight
    effects = model.stats.effects * factors[:, None]
    with running("Checking predictions") as job:
        # The last column has every feature read, also where nothing is predicted.
        operand = np.column_stack([coefficients, effects, factors])
        steps: list[Callable[[], Any]] = [
            lambda: projection.project(fit, data, with_response=False),
            lambda: projection.read_blocks(data, {name: model}, {name: operand})[0],
        ]
        projected, response = job.together(steps)
    present = data.rows(name) >= 0
    basis, products = projection.covariate_basis(data, name, model, present), response.part[present]
    # The pass measured the response before covariates were taken out.
    adjusted = 2 * np.vdot(basis, products[:, k:-1]) + np.vdot(basis.T @ basis, effects.T @ effects)
    total = float(response.sum_of_squares - adjusted)
    q = _standard_scores(fit, projected.scores[present])
    fitted = ((q.T @ q) * (coefficients.T @ coefficients)).cumsum(axis=0).cumsum(axis=1).diagonal()
    return np.maximum(total - 2 * np.einsum("nk,nk->k", q, products[:, :k]).cumsum() + fitted, 0), total


def _standard_scores(fit: Fit, scores: np.ndarray) -> np.ndarray:
    """Scores in the basis that is orthonormal on the training samples, to which ``fit.coefficients`` apply."""
    return scores @ ordered_whitener(fit.score_matrix)


def _responses(fit: Fit, scores: np.ndarray, basis: np.ndarray) -> np.ndarray:
    model = fit.models[str(fit.response)]
    stats, factors = model.stats, model.stats.scale * model.weight
    current_job().require(
        8 * len(scores) * model.n_features, f"a prediction of {len(scores):,} x {model.n_features:,} values"
    )
    slopes = fit.details["coefficients"].values / np.where(factors > 0, factors, np.inf)[:, None]
    values = np.hstack([_standard_scores(fit, scores), basis]) @ np.hstack([slopes, stats.effects]).T
    values += np.where(stats.status == ALL_MISSING, np.nan, stats.mean)
    return values
