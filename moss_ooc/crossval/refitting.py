"""One method on many subsets of the samples, in waves that share each pass and fit the memory budget."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from moss_ooc.blocks.labels import positions
from moss_ooc.crossval.method import Method
from moss_ooc.crossval.training import TrainingBlocks
from moss_ooc.engine.job import Job
from moss_ooc.engine.lockstep import sharers
from moss_ooc.messages import ConvergenceWarning, MossWarning, counted, examples, muted, warn
from moss_ooc.methods.fit import Fit
from moss_ooc.methods.fitting import plain
from moss_ooc.methods.model import Run
from moss_ooc.prepare.omics import Omics

# Past this many fits the reading is a small part of a pass, and smaller shares of memory only slow each fit.
_WIDEST_WAVE = 24
# The plan leaves about this share of the fits' memory unassigned.
_SLACK = 0.08
_REFUSAL = "The memory budget is too small"


@dataclass(frozen=True)
class Subset:
    """One fit to make. ``name`` is None for the fit to all samples, whose errors need no context."""

    method: Method
    name: str | None = None
    samples: Callable[[], np.ndarray] | None = None


@dataclass(frozen=True)
class Refit:
    """A fit, and the positions of its samples in the whole data."""

    fit: Fit
    samples: np.ndarray

    def parts(self, blocks: Sequence[str]) -> np.ndarray:
        """(blocks, its samples, k) training contributions, with 0 for a block that a sample or the fit lacks."""
        out = np.zeros((len(blocks), *self.fit.parts.shape[1:]))
        for name, part in zip(self.fit.blocks, self.fit.parts, strict=True):
            if name in blocks:
                present = self.fit.models[name].present
                out[blocks.index(name), present] = part[present]
        return out

    def in_place(self, n_samples: int) -> np.ndarray:
        """`parts` among all samples, with one component of zeros if the fit found none."""
        out = np.zeros((len(self.fit.blocks), n_samples, max(self.fit.n_components, 1)))
        out[:, self.samples, : self.fit.n_components] = self.parts(self.fit.blocks)
        return out


class Waves:
    """Runs fits side by side, and fewer at a time whenever the memory plan refuses."""

    def __init__(self, job: Job, call: str, data: Omics, arguments: dict[str, Any]) -> None:
        self._arguments = plain(arguments)
        job.declare(call, self._arguments | {"data": data.identity})
        self._job, self._spent, self._width = job, job.meter(), _WIDEST_WAVE
        self._unconverged: list[str] = []
        self._residual = self._held = 0.0

    def hold(self, nbytes: float, what: str) -> None:
        """Take memory that stays in use out of what the later waves may share."""
        self._held += nbytes
        self._job.require(self._held, what)

    def fit(self, subsets: Sequence[Subset]) -> Iterator[list[Refit]]:
        """The fits in order, a wave at a time. Each list is emptied when the next is asked for."""
        done = 0
        while done < len(subsets):
            wave = subsets[done : done + self._width]
            try:
                refits = self._wave(wave)
            except ValueError as error:
                if len(wave) == 1 or _REFUSAL not in str(error) or sharers() > 1:
                    raise
                self._width = -(-len(wave) // 2)
                continue
            done += len(refits)
            yield refits
            refits.clear()

    def report(self, fit: Fit, data: Omics) -> tuple[Run, list[str]]:
        """The record of the whole call, and notes on its refits. Gives the warnings that the fits held back."""
        if own := [note for note in fit.notes if note not in data.notes]:
            warn(" ".join(own), MossWarning if fit.run.converged else ConvergenceWarning)
        notes = []
        if self._unconverged:
            notes.append(
                f"{counted(len(self._unconverged), 'refit')} did not converge ({examples(self._unconverged)}; residual "
                f"up to {self._residual:.1e}). The last components are probably noise: ask for fewer."
            )
            warn(notes[0], ConvergenceWarning)
        run = replace(
            fit.run,
            **self._spent(),
            converged=fit.run.converged and not self._unconverged,
            residual=max(fit.run.residual, self._residual),
            arguments=self._arguments | {"fit": fit.run.arguments},
        )
        return run, notes

    def _wave(self, wave: Sequence[Subset]) -> list[Refit]:
        opened: list[TrainingBlocks] = []
        seats: list[Callable[[], Refit | ValueError | None]]
        seats = [partial(self._seat, subset, opened, first=not seat) for seat, subset in enumerate(wave)]
        if self._held:
            # Memory is shared out by seat, so empty seats stand for what is held.
            free = min(1 + _SLACK - self._held / self._job.workspace, 1)
            seats += [_empty_seat] * math.ceil(len(wave) * (1 / free - 1))
        refits = []
        for subset, outcome in zip(wave, self._job.together(seats), strict=False):
            if outcome is None:
                self._width = 1
                break
            if isinstance(outcome, ValueError):
                raise ValueError(f"The fit for {subset.name} failed. {outcome}") from outcome
            if subset.name is not None:
                self._residual = max(self._residual, outcome.fit.run.residual)
                self._unconverged += [] if outcome.fit.run.converged else [subset.name]
                outcome.fit.dense_start = None
            refits.append(outcome)
        return refits

    def _seat(self, subset: Subset, opened: list[TrainingBlocks], first: bool) -> Refit | ValueError | None:
        """None if the method has to run alone."""
        method = subset.method
        samples = np.arange(method.data.n_samples) if subset.samples is None else subset.samples()
        data = method.data if subset.samples is None else method.data.take(samples)
        try:
            with muted():
                if method.is_ours:
                    fit = method.function(data, **method.keywords_for(samples))
                else:
                    # Code that takes arrays may share state, such as one estimator, and must not run beside
                    # itself. The first seat shows which kind this is, while the others wait for it.
                    meet = cache(partial(self._job.request, _no_pass, None))
                    training = TrainingBlocks(data, meet)
                    if first:
                        opened.append(training)
                    else:
                        meet()
                        if opened[0].was_opened or opened[0].is_answered:
                            return None
                    fit = training.as_fit(method.function(training, **method.keywords_for(samples)), method.name)
        except ValueError as error:
            if subset.name is None or _REFUSAL in str(error):
                raise
            return error
        return Refit(fit, _fitted_samples(fit, data, samples, method.data))


def fit_bytes(fit: Fit) -> int:
    arrays = [fit.parts, fit.left, *fit.vectors.values(), *fit.q_values.values()]
    statistics = [array for model in fit.models.values() for array in model.stats.arrays().values()]
    return sum(array.nbytes for array in arrays) * (2 if fit.dense_start else 1) + sum(a.nbytes for a in statistics)


def _empty_seat() -> None:
    """Takes a share of memory, and leaves it unused."""


def _no_pass(job: Job, requests: list[None]) -> list[None]:
    return requests


def _fitted_samples(fit: Fit, training: Omics, samples: np.ndarray, whole: Omics) -> np.ndarray:
    """Positions of the fit's samples, which are fewer than it was given if some had no label."""
    if np.array_equal(fit.sample_ids, training.sample_ids):
        return samples
    found = positions(fit.sample_ids, whole.sample_ids)
    if not np.isin(found, samples).all():
        raise ValueError(
            f"The method fitted samples that it was not given ({examples(fit.sample_ids[~np.isin(found, samples)])}), "
            "so nothing would be held out. Fit the argument that it gets, as in lambda training: mo.pca(training)."
        )
    return found
