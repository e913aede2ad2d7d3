"""One block as the response of the others, for pls and lrr."""

from __future__ import annotations

from typing import Any

import numpy as np

from moss_ooc.messages import examples
from moss_ooc.methods import blockwise
from moss_ooc.methods.fit import Fit, labelled
from moss_ooc.methods.fitting import fitting
from moss_ooc.methods.selection import check_together
from moss_ooc.methods.sparsity import parse_selection
from moss_ooc.methods.supervised import Solution, as_fits, checked_rank, keep_samples, regress
from moss_ooc.prepare.omics import Omics
from moss_ooc.prepare.prepared import Prepared


def fit_response(method: str, power: int, data: Any, **arguments: Any) -> Fit:
    """``arguments`` are those of `pls`, by name."""
    with fitting(method, data, **arguments) as run:
        response = arguments["response"]
        sizes = _predictor_sizes(run.data, response)
        has_predictors = np.any([run.data.rows(name) >= 0 for name in sizes], axis=0)
        keep_samples(run, (run.data.rows(response) >= 0) & has_predictors, "without the response or any predictor")
        n, p, q = run.data.n_samples, sum(sizes.values()), run.data.blocks[response].shape[1]
        rank = checked_rank(run, arguments["predictor_rank"], p)
        why = f"{n:,} samples, {p:,} predictors{f' of rank {rank}' if rank else ''} and {q:,} responses"
        k = run.component_count(arguments["n_components"], min(n - 1, rank or p, q), why)
        features = parse_selection(arguments["select_features"], "select_features", sizes, k)
        responses = parse_selection(arguments["select_responses"], "select_responses", {response: q}, k)
        check_together(features, responses)

        x, y = run.prepare(k, run.data.only(sizes)), run.prepare(k, run.data.only([response]).unweighted())
        regression = regress(run, x, y, k, power, rank, f"the response {response!r}")
        views = {view.name: view for view in [*x.views, *y.views]}
        z = Prepared([views[name] for name in run.data.blocks], x.sample_ids)
        solutions = [regression.dense]
        if not (features.is_dense and responses.is_dense):
            solutions.append(regression.sparse(run, features, responses, z))
        extra = {"per_block": blockwise.per_block(run, x, k)} if arguments["per_block"] else {}

        def build(solution: Solution, products: np.ndarray) -> dict[str, Any]:
            loadings = x.by_name(solution.loadings[0]) | y.by_name(solution.loadings[1])
            parts = dict(zip(views, [*solution.parts[0], *solution.parts[1]], strict=True))
            labels = views[response].block.feature_labels
            coefficients = labelled(z.by_name(products)[response].copy(), feature=labels, component=None)
            return {
                "v": np.concatenate([loadings[name] for name in z.names]),
                "parts": np.stack([parts[name] for name in z.names]),
                "response": response,
                "q_values": x.by_name(solution.q_values[0]) | y.by_name(solution.q_values[1]),
                "details": {"coefficients": coefficients} | solution.details | extra,
            }

        return run.finish(z, as_fits(run, z, solutions, build))


def _predictor_sizes(data: Omics, response: Any) -> dict[str, int]:
    if not isinstance(response, str):
        raise ValueError(
            f"response is a {type(response).__name__}, and has to be the name of a block: one of "
            f"{examples(data.blocks, 12)}. Add the responses to the data as a block, or use lda for classes."
        )
    data.check_names([response], "response")
    if len(data.blocks) == 1:
        raise ValueError(f"The response {response!r} is the only block. Add at least one block of predictors.")
    return {name: block.shape[1] for name, block in data.blocks.items() if name != response}
