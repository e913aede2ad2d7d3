"""Sparse multiple canonical correlation analysis, with its L1 bounds tuned by permutation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.engine.job import Job
from moss_ooc.engine.lockstep import sharers
from moss_ooc.engine.operator import Operator
from moss_ooc.linalg import multiset
from moss_ooc.linalg.bases import unit_columns
from moss_ooc.linalg.svd import DEFAULT_TOL, leading_signs
from moss_ooc.messages import counted, examples
from moss_ooc.methods.fit import Fit
from moss_ooc.methods.fitting import Fitting, fitting
from moss_ooc.methods.mcca_passes import TALLY_BYTES, streamed_scores
from moss_ooc.methods.outer_join import completed
from moss_ooc.prepare.prepared import Prepared

# Blocks are held up to this share of the workspace: holding one copies it, and the tuning needs room too.
HELD_SHARE = 0.4
# The tuning's shares: for vectors over the samples, and for one block's weights.
_SCORES_SHARE = _WEIGHTS_SHARE = 0.25
# Keeps a candidate whose permuted fits happen to agree from winning on that alone.
_SD_FLOOR = 0.05


def sparse_mcca(
    data: Any,
    n_components: int = 1,
    *,
    penalties: Any = None,
    n_permutations: Any = 10,
    tol: float = DEFAULT_TOL,
    rng: Any = 0,
) -> Fit:
    """Sparse weights for each block whose scores have the largest summed covariance.

    Parameters
    ----------
    data
        `Omics`, or two or more blocks by name. ``block_weights`` scale the scores, and never change the loadings.
    n_components
        Each later one is fitted to the blocks less their own earlier scores, under the same bounds.
    penalties
        Bounds on the L1 norm of a block's unit-length loadings: numbers by block name, or one for all. 1 keeps one
        feature, and the square root of the number of features keeps all. Default: the best of ten candidates.
    n_permutations
        How many permutations choose among the candidates; or the row orders themselves, (repeats, blocks, samples).
    tol
        Change in the loadings at which the iteration stops.
    rng
        Seed or generator of the permutations and of the start.

    Returns
    -------
    Fit
        With ``penalties``, ``correlations``, ``objective`` and, after tuning, the table ``tuning``.
    """
    arguments = {"penalties": penalties, "n_permutations": n_permutations, "tol": tol, "rng": rng}
    with fitting("sparse_mcca", data, n_components=n_components, **arguments) as run:
        n, sizes = run.data.n_samples, {name: block.shape[1] for name, block in run.data.blocks.items()}
        if len(sizes) < 2:
            raise ValueError(
                f"Sparse mCCA relates blocks to each other, and there is only {examples(sizes)}. "
                "Add a block, or use pca with select_features."
            )
        smallest = min(sizes, key=sizes.__getitem__)
        why = f"{n:,} samples and {counted(sizes[smallest], 'feature')} in block {smallest!r}"
        k = run.component_count(n_components, min(n - 1, sizes[smallest]), why)
        given = None if penalties is None else _checked_bounds(penalties, list(sizes))
        orders = _orders(n_permutations, run) if given is None else None
        z = run.prepare(k, fill=False)
        blocks, kept = _unweighted_blocks(z)
        starts = zip(blocks, run.rng.spawn(len(blocks)), strict=True)
        principal = run.job.together([partial(multiset.principal_scores, b, k, run.tol, own) for b, own in starts])
        details: dict[str, Any] = {}
        if orders is not None:
            grid = multiset.default_bounds(kept)
            updates, width = _tuning_plan(run.job, z, blocks, (1 + len(orders)) * grid.shape[1])
            found = multiset.permuted_correlations(updates, principal, grid, orders, width)
            del updates
            details["tuning"] = _tuning_table(z.names, grid, found)
            given = grid[:, details["tuning"]["chosen"].argmax()]
        bounds = np.asarray(given)
        components = list(multiset.components(blocks, principal, bounds, k, run.tol))
        del blocks, starts
        details["penalties"] = dict(zip(z.names, bounds.tolist(), strict=True))
        return run.finish(z, _result(run, z, components, k, details))


def _checked_bounds(penalties: Any, names: list[str]) -> np.ndarray:
    by_name = dict(penalties) if isinstance(penalties, Mapping | pd.Series) else dict.fromkeys(names, penalties)
    if set(by_name) != set(names):
        raise ValueError(
            f"penalties names {examples(by_name, 12) or 'no block'}, but the blocks are {examples(names, 12)}. "
            "Give one bound for each block, or one number for all."
        )
    for name, bound in by_name.items():
        if isinstance(bound, bool) or not isinstance(bound, Real) or not float(bound) >= 1:
            raise ValueError(
                f"Block {name!r}: the penalty {bound!r} is not possible. It bounds the L1 norm of unit-length "
                "loadings, so give one number, from 1 (one feature) to the square root of the number of features (all)."
            )
    return np.array([by_name[name] for name in names], float)


def _orders(n_permutations: Any, run: Fitting) -> np.ndarray:
    """(repeats, blocks, n): the rows of each block in each permutation."""
    n, count = run.data.n_samples, len(run.data.blocks)
    if isinstance(n_permutations, Integral) and int(n_permutations) >= 2:
        run.job.require(24 * int(n_permutations) * count * n, f"tuning on {n_permutations:,} permutations")
        # Tied to the IDs, so that the order of the rows changes nothing.
        by_id = np.argsort(run.data.sample_ids, kind="stable")
        orders = np.empty((int(n_permutations), count, n), np.intp)
        orders[..., by_id] = run.rng.permuted(np.broadcast_to(by_id, orders.shape), axis=2)
        return orders
    orders = np.asarray(n_permutations)
    if orders.shape[1:] != (count, n) or len(orders) < 2 or (np.sort(orders) != np.arange(n)).any():
        raise ValueError(
            f"n_permutations must be a whole number of at least 2, or that many orders of 0 to {n - 1:,} "
            f"for each of the {count} blocks. To skip the tuning, give penalties."
        )
    return orders.astype(np.intp)


def _unweighted_blocks(z: Prepared) -> tuple[list[Operator], np.ndarray]:
    """Each block without its weight, held in memory if there is room, and the numbers of features that vary."""
    kept = z.block_sums(z.sums_of_squares() > 0)
    if not kept.all():
        raise ValueError(
            f"No variation is left in block {z.names[kept.argmin()]!r} to relate to the others. "
            "Check its values, max_missing and the covariates, or leave it out."
        )
    streamed = [Prepared([replace(view, weight=1.0)], z.sample_ids) for view in z.views]
    blocks: list[Operator] = list(streamed)
    held_bytes = 0
    for b in np.argsort(np.diff(z.edges), kind="stable"):
        nbytes = z.shape[0] * streamed[b].shape[1] * streamed[b].dtype.itemsize
        if held_bytes + nbytes <= HELD_SHARE * z.workspace:
            blocks[b], held_bytes = streamed[b].held(), held_bytes + nbytes
    return blocks, kept


def _tuning_plan(job: Job, z: Prepared, blocks: list[Operator], columns: int) -> tuple[list[multiset.Update], int]:
    """How each block is updated, and how many of the columns can run side by side in the solver and in a task."""
    stored, room = max(view.rows.n_stored for view in z.views), _WEIGHTS_SHARE * job.workspace
    in_solver = _SCORES_SHARE * job.workspace / (8 * (4 * len(blocks) + 4) * z.shape[0])
    in_task = 0.4 * job.plan.per_task / sharers() / (40 * stored + 4 * TALLY_BYTES)
    held = [room / (16 * block.shape[1]) for block in blocks if not isinstance(block, Prepared)]
    width = max(1, int(min(in_solver, in_task, *held)))
    # The kernels take eight columns at a time.
    width = min(columns, width // 8 * 8 or width)
    return [
        partial(streamed_scores, block)
        if isinstance(block, Prepared) and 16 * width * block.shape[1] > room
        else partial(multiset.best_scores, block)
        for block in blocks
    ], width


def _tuning_table(names: list[str], grid: np.ndarray, found: np.ndarray) -> pd.DataFrame:
    observed, permuted = found[0], found[1:]
    mean, sd = permuted.mean(axis=0), permuted.std(axis=0, ddof=1)
    z = (observed - mean) / (sd + _SD_FLOOR)
    table = {f"penalty_{name}": bounds for name, bounds in zip(names, grid, strict=True)}
    table |= {"correlation": observed, "permuted_mean": mean, "permuted_sd": sd, "z": z}
    # Loose bounds that do not bind give the same fit, and rounding must not choose among them.
    chosen = np.arange(len(z)) == np.argmax(z >= z.max() - 1e-9)
    return pd.DataFrame(table | {"p": (permuted >= observed).mean(axis=0), "chosen": chosen})


def _result(run: Fitting, z: Prepared, components: list[multiset.Component], k: int, details: dict[str, Any]) -> Fit:
    if not components:
        raise ValueError(
            f"The blocks {examples(z.names, 12)} have no covariance to fit. Check that they have samples in common."
        )
    run.check_rank(z, len(components), k)
    for number, component in enumerate(components, 1):
        advice = "Several directions fit about equally well, as in noise: try smaller penalties or fewer components."
        run.record(f"iteration for component {number}", component.change <= run.tol, component.change, advice)
    v = np.column_stack([np.concatenate(component.weights) for component in components])
    signs = leading_signs(v)
    v *= signs
    scores = np.dstack([component.scores for component in components]) * signs
    units = [unit_columns(own) for own in scores]
    pairs = [
        (z.names[a], z.names[b], index + 1, float(units[a][:, index] @ units[b][:, index]))
        for index in range(len(components))
        for a, b in combinations(range(len(units)), 2)
    ]
    details["correlations"] = pd.DataFrame(pairs, columns=["block_a", "block_b", "component", "correlation"])
    details["objective"] = multiset.summed_products(scores).tolist()
    weighted = [own * view.weight for own, view in zip(scores, z.views, strict=True)]
    present = np.stack([view.rows.rows >= 0 for view in z.views])
    parts = np.stack(completed(weighted, present, weighted, present))
    return run.result(z, v, np.linalg.norm(parts.sum(axis=0), axis=0), parts=parts, details=details)
