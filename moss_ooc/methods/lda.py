"""Linear discriminant analysis on a few components."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from moss_ooc.engine.held import Held
from moss_ooc.linalg.svd import DEFAULT_TOL
from moss_ooc.methods import blockwise
from moss_ooc.methods.classes import class_codes, class_labels, class_model, self_influence
from moss_ooc.methods.fit import Fit, labelled
from moss_ooc.methods.fitting import DEFAULT_COMPONENTS, Fitting, fitting
from moss_ooc.methods.pca import pca
from moss_ooc.methods.sparsity import parse_selection
from moss_ooc.methods.supervised import LRR, PLS, Solution, as_fits, checked_rank, keep_samples, regress


def lda(
    data: Any,
    labels: Any,
    n_components: int | None = None,
    *,
    via: str = "pls",
    column: str | None = None,
    select_features: Any = None,
    predictor_rank: int | None = None,
    per_block: bool = False,
    tol: float = DEFAULT_TOL,
    rng: Any = 0,
) -> Fit:
    """Components that separate classes, and a Gaussian classifier on their scores for ``fit.predict``.

    Parameters
    ----------
    data
        `Omics`, or blocks by name.
    labels, column
        A path, Series or DataFrame by sample ID, or one value for each sample; and the column of a table that has
        several. Samples without a label are left out.
    n_components
        Default: one fewer than the classes, and at least 5 via ``"pca"``.
    via
        ``"pls"`` or ``"lrr"``, with the class indicators as the response, or ``"pca"``.
    select_features, predictor_rank, per_block, tol, rng
        As in `pls` and `lrr`.
    """
    if via not in ("pls", "pca", "lrr"):
        raise ValueError(f'via={via!r} is not known. Use "pls", "pca" or "lrr".')
    if via == "pca" and predictor_rank is not None:
        raise ValueError('predictor_rank does not apply with via="pca". Set n_components.')
    shared = {"select_features": select_features, "per_block": per_block, "tol": tol, "rng": rng}
    own = {"via": via, "column": column, "n_components": n_components, "predictor_rank": predictor_rank}
    with fitting("lda", data, **own, **shared) as run:
        known = class_labels(run.data, labels, column)
        keep_samples(run, known.notna().to_numpy(), "without a label")
        classes, codes = class_codes(run, known.dropna())
        if via == "pca":
            return _via_pca(run, classes, codes, n_components, shared)
        sizes = {name: block.shape[1] for name, block in run.data.blocks.items()}
        p = sum(sizes.values())
        rank = checked_rank(run, predictor_rank, p)
        most = min(len(classes) - 1, rank or p)
        why = f"{len(classes):,} classes and {p:,} features{f' of rank {rank}' if rank else ''} via {via}"
        k = run.component_count(most if n_components is None else n_components, most, why)
        features = parse_selection(select_features, "select_features", sizes, k)

        x = run.prepare(k)
        indicators = (codes == np.arange(len(classes))[:, None]).astype(float)
        y = Held(indicators - indicators.mean(axis=1, keepdims=True))
        regression = regress(run, x, y, k, PLS if via == "pls" else LRR, rank, "the classes")
        solutions = [regression.dense]
        if not features.is_dense:
            every_class = parse_selection(None, "classes", {"classes": len(classes)}, k)
            solutions.append(regression.sparse(run, features, every_class, x))
        extra = {"per_block": blockwise.per_block(run, x, k)} if per_block else {}

        def build(solution: Solution, _: np.ndarray) -> dict[str, Any]:
            names = {"class": [str(name) for name in classes]}
            details = {"class_loadings": labelled(solution.loadings[1], **names, component=None)}
            scores = solution.scores
            if regression.rank is None:
                scores = scores - self_influence(x, solution, dense=solution is solutions[0])
            return {
                "v": solution.loadings[0],
                "parts": solution.parts[0],
                "q_values": x.by_name(solution.q_values[0]),
                "details": class_model(classes, codes, scores) | details | solution.details | extra,
            }

        return run.finish(x, as_fits(run, x, solutions, build))


def _via_pca(run: Fitting, classes: list[Any], codes: np.ndarray, k: int | None, shared: dict[str, Any]) -> Fit:
    most = min(run.data.n_samples - 1, sum(block.shape[1] for block in run.data.blocks.values()))
    fit = pca(run.data, min(max(DEFAULT_COMPONENTS, len(classes) - 1), most) if k is None else k, **shared)

    def classifying(fit: Fit, dense_start: Fit | None) -> Fit:
        details = fit.details | class_model(classes, codes, fit.parts.sum(axis=0))
        return replace(run.adopt(fit), details=details, dense_start=dense_start)

    run.warn_of_notes()
    return classifying(fit, fit.dense_start and classifying(fit.dense_start, None))
