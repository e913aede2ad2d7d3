"""What a fit's results and working copies take, so that one that cannot keep to the budget is refused in time."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from moss_ooc.engine.job import current_job
from moss_ooc.linalg.krylov import block_width
from moss_ooc.messages import counted
from moss_ooc.prepare.omics import Omics
from moss_ooc.prepare.prepared import Prepared

# Arrays of k columns at a fit's peak: over the features, and over the samples for each block and one more.
# Dense, then sparse. `python -m benchmarks budgets` holds them against real peaks.
_COPIES = {
    "pca": ((2.5, 2), (4.5, 3)),
    "screened pca": ((2.5, 2), (4.5, 11)),
    "pls": ((6, 10), (13, 16)),
    "lrr": ((7, 10), (13, 16)),
    "lda": ((6, 6), (12, 16)),
    "pc_cca": ((6.5, 6.5),) * 2,
    "ajive": ((7.5, 7),) * 2,
    "sparse_mcca": ((8, 11),) * 2,
}
_PER_BLOCK_COPIES, _AUTO_COPIES, _GRID_COPIES = (5, 3), (5, 2), (0.5, 0)
# Working copies peak between passes, when they can use what tasks do not.
_SOLVER_SHARE = 0.65


def selects(arguments: Mapping[str, Any]) -> bool:
    return any(value is not None for name, value in arguments.items() if name.startswith("select_"))


def tests_features(arguments: Mapping[str, Any]) -> bool:
    """Whether a ``select_*`` argument is "auto"."""
    return any(isinstance(keep, str) and keep == "auto" for keep in _keeps(arguments))


def _keeps(arguments: Mapping[str, Any]) -> list[Any]:
    return [getattr(value, "keep", value) for name, value in arguments.items() if name.startswith("select_")]


def peak_bytes(method: str, arguments: Mapping[str, Any], data: Omics, z: Prepared, k: int) -> float:
    """Of a fit's results and working copies, without its candidates and its tasks."""
    n, p = data.n_samples, sum(block.shape[1] for block in data.blocks.values())
    copies = [_COPIES.get(method, _COPIES["pca"])[selects(arguments)]]
    copies += [_PER_BLOCK_COPIES] * bool(arguments.get("per_block")) + [_AUTO_COPIES] * tests_features(arguments)
    copies += [_GRID_COPIES] * any(not isinstance(keep, Integral | None) for keep in _keeps(arguments))
    by_feature, by_sample = map(sum, zip(*copies, strict=True))
    covariates = max(view.rows.basis.shape[1] for view in z.views)
    return 8 * k * (by_feature * p + by_sample * (len(data.blocks) + 1) * n) + p * (29 + 4 * covariates)


def share_left(peak: float, data: Omics, k: int) -> float:
    """The share of the workspace that a fit with this peak leaves for candidates. Raises if it does not fit at all."""
    n, p = data.n_samples, sum(block.shape[1] for block in data.blocks.values())
    job, needed = current_job(), _SOLVER_SHARE * peak + 64 * block_width(k) * min(n, p)
    job.require(needed, f"a fit of {counted(k, 'component')} to {n:,} x {p:,} values")
    return 1 - needed / job.workspace
