"""What a user's own method is given, and how its weights become a fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.blocks.block import as_text
from moss_ooc.blocks.labels import positions
from moss_ooc.messages import counted, examples
from moss_ooc.methods.fit import Fit
from moss_ooc.methods.fitting import Fitting, fitting
from moss_ooc.prepare.omics import Omics
from moss_ooc.prepare.prepared import Prepared

# A block as it is read, as float64, and the working copy that most estimators make.
_BYTES_PER_CELL = 24


class TrainingBlocks(Omics, Mapping[str, pd.DataFrame]):
    """The training samples: `Omics` to our methods, and prepared DataFrames by block name to any other.

    A block is read when it is first looked up, and refused if it does not fit the memory budget.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, data: Omics, before_reading: Callable[[], None]) -> None:
        self.__dict__.update(data.__dict__)
        self._data, self._before_reading = data, before_reading
        self._frames: dict[str, pd.DataFrame] = {}
        self._preparation: tuple[Fitting, Prepared] | None = None
        self.was_opened = self.is_answered = False

    def __copy__(self) -> Omics:
        """Views of these samples are plain `Omics`, and inherit no prepared block."""
        self._before_reading()
        return self._data.only(self._data.blocks)

    def rows(self, name: str) -> np.ndarray:
        self._before_reading()
        return super().rows(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.blocks)

    def __len__(self) -> int:
        return len(self.blocks)

    def __contains__(self, name: object) -> bool:
        return name in self.blocks

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self.blocks:
            raise KeyError(f"{name!r} is not a block. Use one of {examples(self.blocks, 12)}.")
        if name not in self._frames:
            self.was_opened = True
            run, z = self._prepared()
            cells = self.n_samples * sum(self.blocks[own].shape[1] for own in [*self._frames, name])
            run.job.require(_BYTES_PER_CELL * cells, f"giving block {name!r} to your method as an array")
            values = z.only([name]).held().rows.T.astype(np.float64, copy=False)
            samples, features = self.sample_ids.astype(object), self.blocks[name].feature_labels.astype(object)
            self._frames[name] = pd.DataFrame(values, samples, features, copy=False)
        return self._frames[name]

    def as_fit(self, answer: Any, method: str) -> Fit:
        """The method's answer as a fit to the blocks as they are stored."""
        self._frames.clear()
        self.is_answered = True
        if isinstance(answer, Fit):
            self._check_not_prepared_twice(answer)
            return answer
        if not isinstance(answer, Mapping) or not answer:
            raise ValueError(
                f"The method returned {'an empty mapping' if isinstance(answer, Mapping) else type(answer).__name__}. "
                'Return a fit, or weights by block name, as in {"rna": array of (features, components)}.'
            )
        self.check_names(answer, "The method's answer")
        weights = {name: self._checked_weights_of(name, answer[name]) for name in self.blocks if name in answer}
        counts = {name: own.shape[1] for name, own in weights.items()}
        if len(set(counts.values())) > 1:
            raise ValueError(f"The method's weights have different numbers of components: {counts}. Make them equal.")
        run, z = self._prepared()
        run.method, z, v = method, z.only(list(weights)), np.concatenate(list(weights.values()))
        parts = z.block_matmul(v) if v.size else np.zeros((len(weights), self.n_samples, 0))
        return run.result(z, v, np.linalg.norm(parts.sum(axis=0), axis=0), parts=parts)

    def _prepared(self) -> tuple[Fitting, Prepared]:
        if self._preparation is None:
            with fitting("custom", self._data) as run:
                self._preparation = run, run.prepare(1)
        return self._preparation

    def _checked_weights_of(self, name: str, given: Any) -> np.ndarray:
        features = self.blocks[name].feature_labels
        given = given.to_pandas() if hasattr(given, "to_pandas") else given
        values = np.asarray(given, float)
        values = values[:, None] if values.ndim == 1 else values
        if isinstance(given, pd.Series | pd.DataFrame) and not given.index.equals(pd.RangeIndex(len(features))):
            at = positions(as_text(given.index), features)
            if (at < 0).any() or given.index.has_duplicates:
                wrong = examples(given.index[(at < 0) | given.index.duplicated()])
                raise ValueError(f"Block {name!r}: the method's weights name unknown or repeated features: {wrong}.")
            listed, values = values, np.zeros((len(features), values.shape[1]))
            values[at] = listed
        if values.ndim != 2 or len(values) != len(features):
            raise ValueError(
                f"Block {name!r} has {counted(len(features), 'feature')}, but the method's weights have shape "
                f"{np.shape(given)}. Return (features,) or (features, components)."
            )
        if not np.isfinite(values).all():
            raise ValueError(f"Block {name!r}: the method's weights are not all finite. Give unused features weight 0.")
        return values

    def _check_not_prepared_twice(self, fit: Fit) -> None:
        """A fit to the prepared frames has their means, and would misread the stored held-out samples."""
        if self._preparation is None:
            return
        for view in self._preparation[1].views:
            if view.measured and view.name in fit.models:
                means = fit.models[view.name].stats.mean
                if means.shape != view.stats.mean.shape or not np.allclose(means, view.stats.mean, 1e-4, 1e-7):
                    raise ValueError(
                        f"The method returned a fit to a copy of block {view.name!r}, which was prepared already. Fit "
                        "the training data themselves, as in mo.pca(training.only([...])), or return weights by block."
                    )
