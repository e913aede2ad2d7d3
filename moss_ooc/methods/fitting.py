"""What every method does before and after its own mathematics."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from moss_ooc.blocks.location import redact
from moss_ooc.checks import checked_share
from moss_ooc.engine.job import Job, running
from moss_ooc.linalg.bases import orthonormal, unit_columns
from moss_ooc.linalg.svd import DEFAULT_TOL, leading_vectors
from moss_ooc.messages import ConvergenceWarning, counted, examples, warn
from moss_ooc.methods.fit import Fit
from moss_ooc.methods.footprint import peak_bytes, share_left, tests_features
from moss_ooc.methods.model import BlockModel, Run
from moss_ooc.methods.outer_join import as_projected, fill_absent
from moss_ooc.prepare.building import prepare
from moss_ooc.prepare.omics import Omics, as_omics
from moss_ooc.prepare.prepared import Prepared
from moss_ooc.prepare.statistics import KEPT, REASONS
from moss_ooc.version import __version__

DEFAULT_COMPONENTS = 5
NOISE_ADVICE = "Its last components are probably noise, whose singular values are nearly equal: ask for fewer."
_LONGEST_RECORDED_LIST = 1000


@contextmanager
def fitting(method: str, data: Any, **arguments: Any) -> Iterator[Fitting]:
    """Run a method inside a job. ``arguments`` are recorded; ``tol`` and ``rng`` among them are checked and used."""
    with running(method) as job:
        yield Fitting(method, job, data, arguments)


class Fitting:
    def __init__(self, method: str, job: Job, data: Any, arguments: dict[str, Any]) -> None:
        self.method, self.job, self._spent = method, job, job.meter()
        self.tol = checked_share(arguments.get("tol", DEFAULT_TOL), "tol", DEFAULT_TOL)
        self.rng = np.random.default_rng(arguments.get("rng", 0))
        self.data: Omics = as_omics(data)
        self._arguments = arguments
        job.declare(method, arguments | {"data": self.data.identity})
        self._notes: list[str] = []
        self._unconverged: list[str] = []
        self._residual = 0.0

    def component_count(self, asked: int | None, most: int, why: str, argument: str = "n_components") -> int:
        """The number asked for, checked against ``most``, which ``why`` explains. None gives the default."""
        if asked is None:
            return max(1, min(DEFAULT_COMPONENTS, most))
        if isinstance(asked, bool) or not isinstance(asked, Integral) or not 1 <= asked <= most:
            raise ValueError(f"{argument}={asked!r} is not possible with {why}. Ask for 1 to {most:,}.")
        return int(asked)

    def prepare(self, k: int, data: Omics | None = None, *, fill: bool = True) -> Prepared:
        """Z with its weights, once it is clear that k components of it fit in memory.

        Under an outer join, a block's absent samples are predicted from the other blocks; without ``fill`` they are 0.
        """
        data = data or self.data
        z, notes = prepare(data)
        self._notes += notes
        self.budget(z, k, self.method)
        # A filled row only repeats the evidence of the observed ones, and a test would count it again.
        if fill and not tests_features(self._arguments):
            fill_absent(z, k, equalise=data.block_weights == "variance", rng=self.rng)
        elif fill and self.method == "pca" and any((view.rows.rows < 0).any() for view in z.views):
            self.note(
                'Under "auto", absent samples are not filled in, so a later component may repeat an earlier one '
                "with opposite signs between blocks. Compare with the dense fit."
            )
        if data.block_weights == "mfa":
            generators = self.rng.spawn(len(z.views))
            blocks = zip(z.names, generators, strict=True)
            firsts = self.job.together([partial(leading_vectors, z.only([name]), 1, rng=rng) for name, rng in blocks])
            for view, first in zip(z.views, firsts, strict=True):
                view.weight = float(first.values[0] ** -0.5) if first.values[0] > 0 else 1.0
        return z

    def budget(self, z: Prepared, k: int, route: str) -> None:
        """Tell z how much of it may be held on this route of `footprint`, or refuse the fit."""
        share = share_left(peak_bytes(route, self._arguments, self.data, z, k), self.data, k)
        # Predictors and responses both hold candidates.
        z.holdable = share / (2 if "response" in self._arguments else 1)

    def note(self, sentence: str) -> None:
        """Keep a sentence with the result, and warn of it at the end."""
        self._notes.append(sentence)

    def record(self, what: str, converged: bool, residual: float, advice: str = "") -> None:
        """The outcome of an iteration, which a fit that has not converged reports."""
        self._residual = max(self._residual, residual)
        if not converged:
            self._unconverged.append(f"The {what} has not converged (residual {residual:.1e}). {advice}".strip())

    def check_rank(self, z: Prepared, found: int, asked: int) -> None:
        if not found:
            raise ValueError(
                f"No variation is left in {examples(z.names, 12)} to fit. {_dropped(z)} "
                "Check the values, max_missing and the covariates."
            )
        if found < asked:
            self.note(f"The data have rank {found}, so the fit has {counted(found, 'component')} instead of {asked}.")

    def result(
        self,
        z: Prepared,
        v: np.ndarray,
        values: np.ndarray,
        *,
        parts: np.ndarray | None = None,
        left: np.ndarray | None = None,
        explained: np.ndarray | None = None,
        **fields: Any,
    ) -> Fit:
        """A fit with loadings v (p, k) over all blocks of z. What is not given costs a pass.

        ``parts`` are the block scores, ``left`` the sample loadings (default: the scores at unit length), and
        ``explained`` (blocks, k) the sums of squares that each score adds. ``fields`` go to `Fit`.
        """
        parts = z.block_matmul(v) if parts is None else parts
        parts = as_projected(z, parts, fields.get("response"))
        if left is None or explained is None:
            scores = sum(part for name, part in zip(z.names, parts, strict=True) if name != fields.get("response"))
            left = unit_columns(np.asarray(scores)) if left is None else left
            explained = explained_by(z, np.asarray(scores)) if explained is None else explained
        totals = z.block_sums(z.sums_of_squares())[:, None]
        shares = np.divide(explained, totals, out=np.zeros(explained.shape), where=totals > 0)
        run = Run(
            **self._spent(),
            converged=not self._unconverged,
            residual=self._residual,
            versions=_versions(),
            arguments=plain(self._arguments) | {"data": _described(self.data)},
        )
        models = {view.name: BlockModel.of(view) for view in z.views}
        notes = [*self.data.notes, *self._own_notes(z), *self._unconverged]
        return Fit(self.method, z.sample_ids, models, z.by_name(v), parts, left, values, shares, run, notes, **fields)

    def adopt(self, fit: Fit) -> Fit:
        """Another method's finished fit as this method's, with this one's arguments and notes."""
        run = replace(fit.run, arguments=fit.run.arguments | plain(self._arguments))
        return replace(fit, method=self.method, run=run, notes=[*fit.notes, *self._notes])

    def warn_of_notes(self) -> None:
        """In place of `finish`, for a fit that was adopted."""
        if self._notes:
            warn(" ".join(self._notes))

    def finish(self, z: Prepared, fit: Fit) -> Fit:
        """Warn, once, of what the fit left out and of what did not converge."""
        if self._own_notes(z):
            warn(" ".join(self._own_notes(z)))
        if self._unconverged:
            warn(" ".join(self._unconverged), ConvergenceWarning)
        return fit

    def _own_notes(self, z: Prepared) -> list[str]:
        return [note for note in dict.fromkeys([_dropped(z), *self._notes]) if note]


def explained_by(z: Prepared, scores: np.ndarray) -> np.ndarray:
    """(blocks, k): the sum of squares of each block that each score adds to those before it. One pass."""
    explained = np.zeros((len(z.blocks), scores.shape[1]))
    used = scores.any(axis=0)
    if used.any():
        explained[:, used] = z.block_squares(z.rmatmul(orthonormal(scores[:, used])))
    return explained


def plain(value: Any) -> Any:
    """An argument as JSON values. Tables and long sequences are named, not copied."""
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        return plain(value.item())
    if isinstance(value, list | tuple | range | np.ndarray) and len(value) <= _LONGEST_RECORDED_LIST:
        return [plain(item) for item in value]
    if isinstance(value, str | os.PathLike):
        return redact(value)
    return value if value is None or isinstance(value, bool | int | float) else f"<{type(value).__name__}>"


def _described(data: Omics) -> dict[str, Any]:
    return {
        "blocks": {name: block.origin for name, block in data.blocks.items()},
        "covariates": data.covariate_names,
        **{name: plain(getattr(data, name)) for name in ("scale", "block_weights", "join", "max_missing")},
    }


def _dropped(z: Prepared) -> str:
    counts = [(view.name, np.bincount(view.stats.status, minlength=len(REASONS))) for view in z.views]
    causes = [
        f"{count:,} in {name!r} ({REASONS[status]})"
        for name, own in counts
        for status, count in enumerate(own)
        if count and status != KEPT
    ]
    total = sum(int(own.sum() - own[KEPT]) for _, own in counts)
    return f"Dropped {counted(total, 'feature')}, listed in fit.dropped: {', '.join(causes)}." if total else ""


def _versions() -> dict[str, str]:
    libraries = {name: sys.modules[name].__version__ for name in ("numpy", "scipy", "pandas", "numba", "dask")}
    return {"moss_ooc": __version__, "python": platform.python_version(), **libraries}
