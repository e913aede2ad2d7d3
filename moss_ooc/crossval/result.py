"""The result of a cross-validation."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib import import_module
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from moss_ooc.crossval.scaling import correlation, scaled, scaled_by_fold
from moss_ooc.crossval.swaps import find_swaps
from moss_ooc.crossval.verdicts import summarise
from moss_ooc.methods import saving
from moss_ooc.methods.fit import Fit, labelled
from moss_ooc.methods.groups import decode_values, encode_values, group_reader, write_groups
from moss_ooc.methods.model import Run

if TYPE_CHECKING:
    import xarray as xr

KIND = "cross-validation"


@dataclass(eq=False, repr=False)
class CrossValidation:
    """Each block's contributions from the full fit, and from fits that did not see the sample.

    Contributions are NaN only where a sample lacks the block. A component that a fit did not find has
    contributions of 0, and correlations with it are 0.

    Attributes
    ----------
    fit, run
        The fit to all samples, and the cost of the whole call. None for contributions computed elsewhere.
    folds
        The fold of each sample, by ID.
    matching
        For each ``fold`` and ``component``: the ``fold_component`` that stands for it (0 if the fold found none),
        its ``sign``, and its ``similarity`` to the full fit on the training samples, from 0 to 1.
    prediction
        For pls, lrr and lda: held-out ``q2`` or ``accuracy`` by ``n_components``. Otherwise None.
    full_parts, cv_parts, placed
        Plain (blocks, n, k) arrays: the raw contributions, and the held-out ones on the axes of the full fit.
    """

    method: str
    blocks: list[str]
    folds: pd.Series
    full_parts: np.ndarray
    cv_parts: np.ndarray
    placed: np.ndarray
    scaling: str
    pooled: bool
    permuted: bool = False
    matching: pd.DataFrame | None = None
    prediction: pd.DataFrame | None = None
    fit: Fit | None = None
    run: Run | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def sample_ids(self) -> np.ndarray:
        return self.folds.index.to_numpy(object)

    @property
    def n_components(self) -> int:
        return self.full_parts.shape[2]

    @cached_property
    def full(self) -> xr.DataArray:
        """(block, sample, component): contributions from the fit to all samples, scaled."""
        return self._labelled(self._scaled_full)

    @cached_property
    def cv(self) -> xr.DataArray:
        """(block, sample, component): held-out contributions, aligned and scaled."""
        return self._labelled(self._scaled_cv)

    @cached_property
    def raw_full(self) -> xr.DataArray:
        """`full` before scaling."""
        return self._labelled(self.full_parts)

    @cached_property
    def raw_cv(self) -> xr.DataArray:
        """`cv` before scaling."""
        return self._labelled(self.cv_parts)

    @cached_property
    def correlations(self) -> pd.DataFrame:
        """``full`` and ``cv`` correlation of the contributions of ``block_a`` and ``block_b``, by ``component``."""
        rows = [
            (self.blocks[a], self.blocks[b], component, *values)
            for a, b in combinations(range(len(self.blocks)), 2)
            for component, values in enumerate(
                zip(*(correlation(x[a], x[b]) for x in (self._scaled_full, self._scaled_cv)), strict=True), 1
            )
        ]
        table = pd.DataFrame(rows, columns=["block_a", "block_b", "component", "full", "cv"])
        table = table.astype({"component": int, "full": float, "cv": float})
        return table.sort_values("component", kind="stable", ignore_index=True)

    @cached_property
    def consistency(self) -> pd.DataFrame:
        """The ``correlation`` of full with held-out contributions, by ``block`` and ``component``."""
        rows = [
            (name, component, value)
            for name, full, cv in zip(self.blocks, self._scaled_full, self._scaled_cv, strict=True)
            for component, value in enumerate(correlation(full, cv), 1)
        ]
        table = pd.DataFrame(rows, columns=["block", "component", "correlation"])
        return table.sort_values("component", kind="stable", ignore_index=True)

    @cached_property
    def swaps(self) -> pd.DataFrame:
        """Samples whose blocks disagree, worst first: ``sample``, ``block``, ``distance``, ``p_value``, ``partner``."""
        return find_swaps(self.placed, self.blocks, self.sample_ids)

    def summary(self) -> str:
        """The findings in plain words."""
        return summarise(self)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False, storage_options: Any = None) -> None:
        """Write a Zarr store that `load` and xarray open. ``overwrite`` only ever replaces a saved cross-validation."""
        import xarray as xr

        values = {name: getattr(self, name) for name in _SAVED_VALUES}
        values |= {"folds": self.folds.to_frame("fold"), "run": self.run and asdict(self.run)}
        described, groups = encode_values(values, "tables/")
        arrays = {name: getattr(self, name) for name in ("full", "cv", "raw_full", "raw_cv")}
        attributes = {"values": json.dumps(described), "has_fit": int(self.fit is not None)}
        root = xr.Dataset(arrays | {"placed": self._labelled(self.placed)}, attrs=attributes)
        groups = {"": root} | groups | (saving.fit_groups(self.fit, "fit/") if self.fit else {})
        write_groups(groups, path, KIND, overwrite, storage_options)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, storage_options: Any = None) -> CrossValidation:
        """Open what `save` wrote."""
        read = group_reader(path, KIND, storage_options)
        root = read("")
        values = decode_values(json.loads(root.attrs["values"]), read, "tables/")
        values |= {"folds": values["folds"]["fold"], "run": values["run"] and Run(**values["run"])}
        return cls(
            **values,
            full_parts=root["raw_full"].values,
            cv_parts=root["raw_cv"].values,
            placed=root["placed"].values,
            fit=saving.read_fit(Fit, read, "fit/") if root.attrs["has_fit"] else None,
        )

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return import_module("moss_ooc.report.summary").cv_html(self)

    @cached_property
    def _scaled_full(self) -> np.ndarray:
        return scaled(self.full_parts, self.scaling)

    @cached_property
    def _scaled_cv(self) -> np.ndarray:
        if self.pooled:
            return scaled(self.cv_parts, self.scaling)
        return scaled_by_fold(self.cv_parts, pd.factorize(self.folds)[0], self.scaling)

    def _labelled(self, values: np.ndarray) -> xr.DataArray:
        return labelled(values, block=self.blocks, sample=self.sample_ids, component=None)


_SAVED_VALUES = ("method", "blocks", "scaling", "pooled", "permuted", "matching", "prediction", "notes")
