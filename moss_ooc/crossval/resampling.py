"""The bootstrap: how often each feature is selected, and how much its loading varies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pandas as pd

from moss_ooc.blocks.scratch import ScratchFolder, check_disk
from moss_ooc.checks import checked_count, checked_share
from moss_ooc.crossval.folds import sampling_units, stratum_codes
from moss_ooc.crossval.matching import cosines, match_draw
from moss_ooc.crossval.method import Method
from moss_ooc.crossval.refitting import Refit, Subset, Waves, fit_bytes
from moss_ooc.engine.job import running
from moss_ooc.messages import counted
from moss_ooc.methods.fit import Fit, labelled
from moss_ooc.methods.footprint import tests_features
from moss_ooc.methods.model import Run
from moss_ooc.prepare.omics import Omics, as_omics

if TYPE_CHECKING:
    import xarray as xr

_STATISTICS = ("frequency", "lower", "upper", "se")
_COLUMNS = ["block", "feature", "component", "loading", *_STATISTICS]
_CHUNK_CELLS = 2**20
_OFTEN = 0.8


@dataclass(eq=False, repr=False)
class Bootstrap:
    """Loadings over the draws, each matched to the full fit. A draw that lacks a component counts as loadings of 0.

    Attributes
    ----------
    fit, run
        The fit to all samples, and the cost of the whole call.
    similarity
        (draws, k): the cosine between a draw's contributions and the full fit's. Low values mean that the
        component itself is unstable, and so that its intervals say little.
    statistics
        The plain (4, p, k) array behind `frequency`, `lower`, `upper` and `se`.
    """

    fit: Fit
    level: float
    statistics: np.ndarray
    similarity: np.ndarray
    run: Run
    notes: list[str]

    @cached_property
    def frequency(self) -> dict[str, xr.DataArray]:
        """(feature, component) for each block: the share of draws with a loading that is not zero."""
        return self._by_block("frequency")

    @cached_property
    def lower(self) -> dict[str, xr.DataArray]:
        """(feature, component) for each block: the lower end of the percentile interval."""
        return self._by_block("lower")

    @cached_property
    def upper(self) -> dict[str, xr.DataArray]:
        """(feature, component) for each block: the upper end of the percentile interval."""
        return self._by_block("upper")

    @cached_property
    def se(self) -> dict[str, xr.DataArray]:
        """(feature, component) for each block: the standard deviation over the draws."""
        return self._by_block("se")

    def table(self, component: int | None = None, top: int | None = None) -> pd.DataFrame:
        """Features that the fit or a draw selected, most often selected first; ``top`` of each component at most.

        The columns are ``block``, ``feature``, ``component``, ``loading``, ``frequency``, ``lower``, ``upper``, ``se``.
        """
        fit, numbers = self.fit, range(1, self.fit.n_components + 1)
        if component is not None and component not in numbers:
            raise ValueError(f"component={component!r} is not in this fit, which has {len(numbers)}.")
        features = np.concatenate([model.feature_labels for model in fit.models.values()])
        tables = []
        for number in numbers if component is None else [component]:
            loadings = np.concatenate([vectors[:, number - 1] for vectors in fit.vectors.values()])
            statistics = self.statistics[:, :, number - 1]
            order = np.lexsort((-np.abs(loadings), -statistics[0]))
            order = order[(loadings[order] != 0) | (statistics[0, order] > 0)][:top]
            blocks = np.array(fit.blocks, object)[np.searchsorted(self._edges, order, side="right") - 1]
            columns = [blocks, features[order].astype(object), number, loadings[order], *statistics[:, order]]
            tables.append(pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True))))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=_COLUMNS)

    def __repr__(self) -> str:
        lines = [f"Bootstrap of {self.fit.method}: {counted(len(self.similarity), 'draw')}"]
        for index in range(self.fit.n_components):
            frequency, lower, upper, _ = self.statistics[:, :, index]
            often = f"{counted(int((frequency >= _OFTEN).sum()), 'feature')} in {_OFTEN:.0%} of draws or more; "
            is_sparse = ((frequency > 0) & (frequency < 1)).any()
            lines.append(
                f"Component {index + 1}: median similarity {np.median(self.similarity[:, index]):.2f}; "
                f"{often if is_sparse else ''}{counted(int(((lower > 0) | (upper < 0)).sum()), 'loading')} "
                f"with a {100 * self.level:g}% interval that excludes 0"
            )
        return "\n  ".join(lines + ([] if self.fit.n_components else ["The fit found no component."]) + self.notes)

    @property
    def _edges(self) -> np.ndarray:
        return np.cumsum([0, *(model.n_features for model in self.fit.models.values())])

    def _by_block(self, statistic: str) -> dict[str, xr.DataArray]:
        parts = np.split(self.statistics[_STATISTICS.index(statistic)], self._edges[1:-1])
        return {
            name: labelled(part, feature=model.feature_labels, component=None)
            for (name, model), part in zip(self.fit.models.items(), parts, strict=True)
        }


def bootstrap(
    method: Any,
    data: Any,
    draws: int = 100,
    *,
    level: float = 0.95,
    stratify: Any = None,
    groups: Any = None,
    replace: bool | None = None,
    rng: Any = 0,
    **method_keywords: Any,
) -> Bootstrap:
    """Refit a method to random draws of the samples, for selection frequencies and intervals of the loadings.

    Draws share their passes. Their loadings wait on scratch disk, 4 bytes each, so memory does not grow with ``draws``.

    Parameters
    ----------
    method, data, **method_keywords
        As for `cross_validate`.
    level
        Coverage of the percentile intervals.
    stratify, groups
        Draw within classes (default: the method's ``labels``), and draw whole groups.
    replace
        True draws all samples with replacement; False draws half of them without, which varies about as much.
        Default: False with more features than samples, where a repeated sample makes a component of its own, and
        under ``"auto"``, whose tests assume distinct samples; otherwise True.
    """
    draws, level = checked_count(draws, "draws", 2), checked_share(level, "level", 0.95)
    with running("Bootstrapping") as job, ScratchFolder() as folder, open(folder.path / "loadings", "w+b") as file:
        arguments = {"draws": draws, "level": level, "stratify": stratify, "groups": groups, "replace": replace}
        data = as_omics(data)
        waves = Waves(job, "bootstrap", data, arguments | {"rng": rng, "keywords": method_keywords})
        own = Method(method, data, method_keywords)
        if replace is None:
            is_wide = sum(block.shape[1] for block in data.blocks.values()) > data.n_samples
            replace = not (is_wide or tests_features(own.keywords))
        draw = _sampler(data, own.strata if stratify is None else stratify, groups, replace)
        seeds = np.random.default_rng(rng).integers(2**63, size=draws)
        subsets = [Subset(own, f"draw {number}", partial(draw, seed)) for number, seed in enumerate(seeds, 1)]
        # The full fit goes alone, so that a lack of memory or disk shows before the long part.
        [full] = next(waves.fit([Subset(own)]))
        shape = (sum(map(len, full.fit.vectors.values())), full.fit.n_components)
        cells = shape[0] * shape[1]
        check_disk(folder.path, 4 * draws * cells, f"Keeping the loadings of {draws:,} draws")
        reference = full.in_place(data.n_samples)[:, :, : shape[1]]
        similarity = []
        job.require(fit_bytes(full.fit) + 16 * cells + 16 * min(_CHUNK_CELLS, draws * cells), "keeping the intervals")
        waves.hold(fit_bytes(full.fit) + reference.nbytes, "keeping the full fit")
        for refits in waves.fit(subsets):
            similarity += [_write_matched(refit, full.fit, reference, file) for refit in refits]
        statistics = _summarised(file, draws, cells, level).reshape(len(_STATISTICS), *shape)
        run, notes = waves.report(full.fit, data)
        return Bootstrap(full.fit, level, statistics, np.array(similarity), run, notes)


def _sampler(data: Omics, stratify: Any, groups: Any, replace: bool) -> Callable[[int], np.ndarray]:
    """A function from a seed to the positions of one draw."""
    units = sampling_units(data, groups)
    strata = np.zeros(units.max() + 1, int)
    np.maximum.at(strata, units, stratum_codes(data, stratify))
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    if len(members) == len(strata):
        raise ValueError("Every stratum holds a single sample or group, so all draws would be the same. Use fewer.")

    def draw(seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        drawn = [rng.choice(own, len(own) if replace else -(-len(own) // 2), replace) for own in members]
        return np.repeat(np.arange(len(units)), np.bincount(np.concatenate(drawn), minlength=len(strata))[units])

    return draw


def _write_matched(refit: Refit, full: Fit, reference: np.ndarray, file: BinaryIO) -> np.ndarray:
    """Append a draw's loadings, in the order and signs of the full fit. Returns their similarity to it."""
    matched = match_draw(cosines(reference[:, refit.samples], refit.parts(full.blocks)))
    for name, vectors in full.vectors.items():
        own = matched.apply(refit.fit.vectors[name]) if name in refit.fit.vectors else np.zeros(vectors.shape)
        file.write(own.astype(np.float32).tobytes())
    return matched.similarity


def _summarised(file: BinaryIO, draws: int, cells: int, level: float) -> np.ndarray:
    """(4, cells) statistics of the (draws, cells) values in the file, a few columns at a time."""
    out, step = np.empty((len(_STATISTICS), cells), np.float32), max(1, _CHUNK_CELLS // draws)
    for start in range(0, cells, step):
        values = np.empty((draws, min(step, cells - start)), np.float32)
        for number, row in enumerate(values):
            file.seek(4 * (number * cells + start))
            row[:] = np.frombuffer(file.read(row.nbytes), np.float32)
        ends = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
        out[:, start : start + step] = (values != 0).mean(axis=0), *ends, values.std(axis=0, ddof=1)
    return out
