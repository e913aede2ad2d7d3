"""What a fit will cost, from the shapes of the data alone."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import psutil

import moss_ooc
from moss_ooc.blocks.block import Block
from moss_ooc.blocks.source import Source
from moss_ooc.engine import kernels
from moss_ooc.engine.job import Job, current_job, running
from moss_ooc.engine.tiling import Tiling
from moss_ooc.linalg.krylov import BLOCKS_KEPT, MAX_PRODUCTS, block_width
from moss_ooc.linalg.svd import gram_cost
from moss_ooc.messages import counted, examples, size_text
from moss_ooc.methods import METHODS
from moss_ooc.methods.fitting import DEFAULT_COMPONENTS
from moss_ooc.methods.footprint import peak_bytes, selects, share_left
from moss_ooc.methods.sparse_mcca import HELD_SHARE
from moss_ooc.prepare import slabs
from moss_ooc.prepare.building import needs_copy, prepare
from moss_ooc.prepare.omics import Omics, as_omics
from moss_ooc.prepare.prepared import Prepared
from moss_ooc.prepare.sweep import keeps_strips

# Products, as (usual, most). The usual ones are those of data whose components stand clear of the noise.
_KRYLOV = np.array([7, MAX_PRODUCTS])
_SELECTION = np.array([3, 10])
_MOFA_ITERATIONS = np.array([12, 200])
_MCCA_ITERATIONS = np.array([20, 200])


@dataclass(frozen=True)
class Forecast:
    """The expected cost of a call.

    Attributes
    ----------
    passes, most_passes
        Reads of the data: if the components stand clear of the noise, and if iterations converge slowly.
    bytes_read
        In the expected passes.
    memory, worker_memory
        Peak bytes of this process, and of a task on a worker (0 without a cluster).
    scratch
        Bytes of the copies that inputs in an unsuitable layout need, before any compression.
    """

    method: str
    shape: tuple[int, int]
    data_bytes: int
    passes: int
    most_passes: int
    bytes_read: int
    memory: int
    worker_memory: int
    scratch: int
    where: str

    def __repr__(self) -> str:
        workers = f", and {size_text(self.worker_memory)} for each worker thread" if self.worker_memory else ""
        slowly = f" (up to {self.most_passes:,} if convergence is slow)" if self.most_passes > self.passes else ""
        return (
            f"Plan for {self.method} on {counted(self.shape[0], 'sample')} x {counted(self.shape[1], 'feature')} "
            f"({size_text(self.data_bytes)}), {self.where}\n"
            f"  passes:       about {self.passes:,}{slowly}\n"
            f"  read:         about {size_text(self.bytes_read)}\n"
            f"  peak memory:  about {size_text(self.memory)}{workers}\n"
            f"  scratch disk: {size_text(self.scratch) if self.scratch else 'none'}"
        )


def plan(method: Any, data: Any, *positional: Any, folds: Any = None, **arguments: Any) -> Forecast:
    """Expected passes, bytes, peak memory and scratch disk of a call, without reading values or copying anything.

    It follows the present `options` and cluster. Text tables are an exception: opening one reads it.

    Parameters
    ----------
    method
        One of our methods, such as ``mo.pca``, or its name.
    data, *positional, **arguments
        As for the method.
    folds
        Plan `cross_validate` with these folds.
    """
    name = method if isinstance(method, str) else getattr(method, "__name__", repr(method))
    if name not in METHODS or (callable(method) and method is not getattr(moss_ooc, name)):
        raise ValueError(f"There is no plan for the method {name!r}. Use one of {examples(METHODS, len(METHODS))}.")
    call = inspect.signature(getattr(moss_ooc, name)).bind(data, *positional, **arguments)
    call.apply_defaults()
    data, given = as_omics(data), call.arguments
    n_fits = 1 + (0 if folds is None else _fold_count(data, folds))
    copied: list[Source] = []

    with running("Planning") as job:
        job.checkpoint = None  # Naming a job in a checkpoint reads the values of blocks in memory.

        def stand_in(block: Block, _: str) -> Source:
            kernels.load(block.source)
            if not needs_copy(block.source):
                job.admit(block.source)
                return block.source
            copied.append(block.source)
            return _Copy(block.source)

        z = prepare(data, stand_in)[0]
        k, rank = _sizes(name, given, z)
        # Seats that do nothing give this one its share of the memory, which decides the route.
        seats: list[Any] = [lambda: _passes(name, given, data, z, k, rank), *[lambda: None] * (n_fits - 1)]
        usual, most = job.together(seats)[0] + (n_fits > 1) * (1 + z.is_tall)
        held, task = _memory(name, given, job, data, z, k, rank, n_fits)
        routes, nbytes = job.plan, sum(view.source.nbytes for view in z.views)
        tasks = 0 if routes.on_cluster else min(task * routes.slots, routes.task_memory)
        return Forecast(
            name if folds is None else f"{n_fits - 1}-fold cross-validation of {name}",
            z.shape,
            nbytes,
            int(usual),
            int(most),
            int(usual * nbytes),
            int(psutil.Process().memory_info().rss + held + tasks),
            int(task * routes.on_cluster),
            sum(source.nbytes for source in copied),
            f"on {counted(routes.slots, 'worker thread' if routes.on_cluster else 'thread')}",
        )


class _Copy(Source):
    """The shape of a scratch copy that has not been made."""

    def __init__(self, original: Source) -> None:
        self.shape, self.dtype, self.packed = original.shape, original.dtype, original.packed

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        raise RuntimeError("A plan reads no values.")

    def fingerprint(self) -> str:
        return repr(self.shape)


def _fold_count(data: Omics, folds: Any) -> int:
    count = int(folds) if isinstance(folds, Integral) else int(data.annotations(folds, "fold").iloc[:, 0].nunique())
    if not 2 <= count <= data.n_samples:
        raise ValueError(f"{counted(count, 'fold')} are not possible. Ask for 2 to {data.n_samples:,}.")
    return count


def _sizes(name: str, given: Mapping[str, Any], z: Prepared) -> tuple[int, int]:
    """The number of components, and the largest rank that is decomposed on the way to them."""
    n, p = z.shape
    k = given.get("n_components")
    if k is not None and (not isinstance(k, Integral) or not 1 <= int(k) <= min(n - 1, p)):
        raise ValueError(
            f"n_components={k!r} is not possible with {n:,} x {p:,} values. Ask for 1 to {min(n - 1, p):,}."
        )
    k = int(k or (10 if name == "mofa" else DEFAULT_COMPONENTS))
    rank = given.get("ranks") or given.get("n_pcs") or given.get("predictor_rank") or k
    return k, int(max(rank.values()) if isinstance(rank, Mapping) else rank)


def _eigen_passes(z: Prepared, k: int) -> np.ndarray:
    """Of `leading_vectors`: one for a Gram matrix, or the products of an iteration, which may end in one."""
    exact = gram_cost(z, min(block_width(k), z.shape[z.is_tall]))
    products = np.array([1, 1]) if exact <= 8 else _KRYLOV
    if z.is_tall:
        return 1 + products * (1 if slabs.in_step(z.views, current_job().plan) else 2)
    return products * (1 if all(keeps_strips(Tiling.of(view.source), current_job().plan) for view in z.views) else 2)


def _passes(name: str, given: Mapping[str, Any], data: Omics, z: Prepared, k: int, rank: int) -> np.ndarray:
    """(usual, most) for one fit. Fits that run side by side share theirs."""
    whole = Prepared(z.views, z.sample_ids)
    each = np.max([_eigen_passes(Prepared([view], z.sample_ids), rank) for view in z.views], axis=0)
    extra = _SELECTION * selects(given) + (each + 1) * bool(given.get("per_block"))
    extra += each * (data.block_weights == "mfa" and name not in ("pc_cca", "ajive"))
    if any(len(view.rows.present) < z.shape[0] for view in z.views):
        extra += _eigen_passes(whole, k) + 1
    route = given.get("via", name)
    if route == "pca":
        return _eigen_passes(whole, k) + 1 + extra
    if route == "pc_cca":
        return each + 2 + extra
    if route == "ajive":
        return np.where(each <= 1 + z.is_tall, each + 3, 2 * each + 5) + extra
    if route == "mofa":
        return _eigen_passes(whole, k) + 2 + _MOFA_ITERATIONS + extra
    if route == "sparse_mcca":
        if z.shape[0] * z.shape[1] * z.dtype.itemsize <= HELD_SHARE * z.workspace:
            return 3 + extra
        return each + 2 + _MCCA_ITERATIONS * (k + (given["penalties"] is None)) + extra
    if route == "pls" and given["predictor_rank"] is None:
        return (0 if name == "lda" else _eigen_passes(whole, k)) + 2 + extra
    predictors = Prepared([view for view in z.views if view.name != given.get("response")], z.sample_ids)
    return _eigen_passes(predictors, rank) + (2 if given["predictor_rank"] else 3) + extra


def _memory(
    name: str, given: Mapping[str, Any], job: Job, data: Omics, z: Prepared, k: int, rank: int, n_fits: int
) -> tuple[float, float]:
    """Bytes that the solvers hold at their peak, and those of one task."""
    (n, p), width, covariates = z.shape, block_width(rank), max(view.rows.basis.shape[1] for view in z.views)
    short = z.shape[z.is_tall]
    results = peak_bytes(name, given, data, z, max(k, rank))
    share_left(results, data, max(k, rank))
    exact = gram_cost(z, width) <= 8
    solver = 8 * short * ((3 + len(z.views)) * short if exact else (BLOCKS_KEPT + 5) * width)
    candidates = n * p if name == "sparse_mcca" else n * min(p, _candidates(given, k))
    held = min(n_fits * (results + solver + 2 * candidates * z.dtype.itemsize), job.plan.driver_memory)
    tilings = [Tiling.of(view.source) for view in z.views]
    kept = max(tiling.strip_bytes * keeps_strips(tiling, job.plan) * (len(tiling.samples) > 2) for tiling in tilings)
    kept = (
        slabs.slab_bytes([view.source for view in z.views]) if z.is_tall and slabs.in_step(z.views, job.plan) else kept
    )
    sums = 8 * short * (short if exact else width)
    task = max(tiling.read_bytes for tiling in tilings) + kept + n_fits * (4 * sums + 8 * n * (width + covariates))
    return held, min(task, job.plan.largest_task)


def _candidates(given: Mapping[str, Any], k: int) -> int:
    """Features that a sparse fit holds. Where the data decide the count, a few hundred a component stand in."""

    def largest(keep: Any) -> int:
        keep = getattr(keep, "keep", keep)
        if isinstance(keep, Mapping):
            return sum(map(largest, keep.values()))
        if keep is None or isinstance(keep, str):
            return 0 if keep is None else 500
        return int(keep) if np.ndim(keep) == 0 else max(map(largest, keep), default=0)

    return math.ceil(1.6 * k * (largest(given.get("select_features")) + largest(given.get("select_responses"))))
