"""The result of every method."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from moss_ooc.messages import counted, size_text
from moss_ooc.methods import projection, saving
from moss_ooc.methods.model import BlockModel, Run
from moss_ooc.prepare.statistics import KEPT, REASONS

if TYPE_CHECKING:
    import xarray as xr


def labelled(values: np.ndarray, **coordinates: Any) -> xr.DataArray:
    """A DataArray whose dimensions are the keywords, in their order. None numbers a dimension from 1."""
    import xarray as xr

    indexes = {
        name: np.arange(1, size + 1) if labels is None else np.asarray(labels, dtype=object)
        for (name, labels), size in zip(coordinates.items(), values.shape, strict=True)
    }
    return xr.DataArray(values, coords=indexes, dims=list(indexes))


@dataclass(eq=False, repr=False)
class Fit:
    """Components of several blocks, numbered from 1. The labelled results are the properties.

    Attributes
    ----------
    method, response
        The function that made it, and the block that it predicts, if any.
    run, notes
        How it was made, and what was left out, imputed or assumed.
    details
        Results that only some methods have: DataArrays, DataFrames or plain values. Each is also an attribute.
    models, vectors, parts, left, values, shares, q_values
        The plain arrays: each block's preparation and (p, k) loadings, then (blocks, n, k) block scores, (n, k)
        sample loadings, (k,) singular values, (blocks, k) explained variance, and each block's (p, k) q-values.
    """

    method: str
    sample_ids: np.ndarray
    models: dict[str, BlockModel]
    vectors: dict[str, np.ndarray]
    parts: np.ndarray
    left: np.ndarray
    values: np.ndarray
    shares: np.ndarray
    run: Run
    notes: list[str] = field(default_factory=list)
    response: str | None = None
    q_values: dict[str, np.ndarray] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    dense_start: Fit | None = None

    @property
    def blocks(self) -> list[str]:
        return list(self.models)

    @property
    def predictors(self) -> list[str]:
        """The blocks whose parts add up to the scores: all but the response."""
        return [name for name in self.models if name != self.response]

    @property
    def score_matrix(self) -> np.ndarray:
        """`scores` as a plain (n, k) array."""
        return self.parts[[name != self.response for name in self.blocks]].sum(axis=0)

    @property
    def n_components(self) -> int:
        return len(self.values)

    @property
    def dense(self) -> Fit:
        """The fit before any selection."""
        return self.dense_start or self

    @property
    def path(self) -> pd.DataFrame | None:
        """The tuning curve, if a grid was given."""
        return self.details.get("path")

    @cached_property
    def loadings(self) -> dict[str, xr.DataArray]:
        """(feature, component) for each block, with 0 for features that were dropped or not selected."""
        return {
            name: labelled(self.vectors[name], feature=model.feature_labels, component=None)
            for name, model in self.models.items()
        }

    @cached_property
    def block_scores(self) -> xr.DataArray:
        """(block, sample, component): each prepared block times its loadings."""
        return labelled(self.parts, block=self.blocks, sample=self.sample_ids, component=None)

    @cached_property
    def scores(self) -> xr.DataArray:
        """(sample, component): the prepared predictors times their loadings."""
        return labelled(self.score_matrix, sample=self.sample_ids, component=None)

    @cached_property
    def sample_loadings(self) -> xr.DataArray:
        """(sample, component), of unit length."""
        return labelled(self.left, sample=self.sample_ids, component=None)

    @cached_property
    def singular_values(self) -> xr.DataArray:
        return labelled(self.values, component=None)

    @cached_property
    def explained_variance(self) -> xr.DataArray:
        """(block, component): the share of a block's variance that each score adds to those before it."""
        return labelled(self.shares, block=self.blocks, component=None)

    @cached_property
    def block_weights(self) -> xr.DataArray:
        """(block, component): each predictor block's share of the squared loadings."""
        squares = np.stack([np.square(self.vectors[name]).sum(axis=0) for name in self.predictors])
        total = np.maximum(squares.sum(axis=0), np.finfo(float).tiny)
        return labelled(squares / total, block=self.predictors, component=None)

    @cached_property
    def dropped(self) -> pd.DataFrame:
        """Features that got weight zero, with ``block``, ``feature`` and ``reason``."""
        tables = []
        for name, model in self.models.items():
            index = np.flatnonzero(model.stats.status != KEPT)
            features, reasons = model.feature_labels[index], np.array(REASONS, object)[model.stats.status[index]]
            tables.append(pd.DataFrame({"block": name, "feature": features.astype(object), "reason": reasons}))
        return _stacked(tables)

    def selected(self) -> pd.DataFrame:
        """The loadings that are not zero, largest first within each component."""
        tables = []
        for name, model in self.models.items():
            index = np.nonzero(self.vectors[name])
            table: dict[str, Any] = {
                "block": name,
                "feature": model.feature_labels[index[0]].astype(object),
                "component": index[1] + 1,
                "loading": self.vectors[name][index],
            }
            if self.q_values:
                table["q_value"] = self.q_values[name][index] if name in self.q_values else np.nan
            tables.append(pd.DataFrame(table))
        found = _stacked(tables)
        return found.iloc[np.lexsort((-found["loading"].abs(), found["component"]))].reset_index(drop=True)

    def transform(self, new: Any, *, by_block: bool = False) -> xr.DataArray:
        """Scores of new samples under the training statistics; with ``by_block``, each block's part of them.

        Features are matched by ID, and the part of an absent block is predicted from the others.
        ``attrs["coverage"]`` gives each block's shares of ``features`` and of squared ``loadings`` that were found.
        """
        projected = projection.project(self, new, with_response=by_block).informed()
        if by_block:
            out = labelled(projected.parts, block=projected.blocks, sample=projected.sample_ids, component=None)
        else:
            out = labelled(projected.scores, sample=projected.sample_ids, component=None)
        return out.assign_attrs(coverage=projected.coverage)

    def predict(self, new: Any) -> xr.DataArray | pd.DataFrame:
        """For `pls` and `lrr`, the responses (sample, feature) in their own units.

        For `lda`, a table by sample with the column ``class`` and each class's probability.
        New samples are treated as in `transform`.
        """
        from moss_ooc.methods.prediction import predict

        return predict(self, new)

    def annotate(self, data: Any, *, key: str | None = None, block: str | None = None, overwrite: bool = False) -> None:
        """Write the fit into an AnnData or MuData object, matching samples and features by name.

        Parameters
        ----------
        key
            Default ``"moss_<method>"``. Scores go to ``obsm["X_<key>"]``, loadings to ``varm["<key>_loadings"]``,
            and singular values, explained variance and settings to ``uns["<key>"]``.
        block
            Which block an AnnData holds, where its feature names do not settle that.
        overwrite
            Replace keys that exist already.
        """
        from moss_ooc.methods.scverse import annotate

        annotate(self, data, key or f"moss_{self.method}", block, overwrite)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False, storage_options: Any = None) -> None:
        """Write a Zarr store that `load` and xarray open. ``overwrite`` only ever replaces a saved fit."""
        saving.save(self, path, overwrite, storage_options)

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["details"][name]
        except KeyError:
            raise AttributeError(f"This fit has no {name!r}.") from None

    def _repr_html_(self) -> str:
        from moss_ooc.report.summary import fit_html

        return fit_html(self)

    def __repr__(self) -> str:
        kind = f"{'sparse ' if self.dense_start else ''}{self.method}"
        lines = [f"Fit: {kind}, {counted(self.n_components, 'component')}, {counted(len(self.sample_ids), 'sample')}"]
        rows = {"singular value": [f"{value:.5g}" for value in self.values]}
        for (name, model), shares in zip(self.models.items(), self.shares, strict=True):
            role = "response, " if name == self.response else ""
            rows[f"{name} ({role}{counted(model.n_features, 'feature')}): explained"] = [f"{s:.2%}" for s in shares]
            if self.dense_start:
                rows[f"{name}: selected"] = [f"{count:,}" for count in np.count_nonzero(self.vectors[name], axis=0)]
        if self.n_components:
            table = pd.DataFrame(rows, index=pd.RangeIndex(1, self.n_components + 1, name="component")).T
            lines += table.to_string(max_cols=10).splitlines()
        state = "converged" if self.run.converged else "NOT CONVERGED"
        lines.append(
            f"{state} (residual {self.run.residual:.1e}); {counted(self.run.passes, 'pass')}, "
            f"{size_text(self.run.bytes_read)} read, {self.run.seconds:.2f} s"
        )
        return "\n  ".join(lines + self.notes)


def load(path: str | os.PathLike[str], *, storage_options: Any = None) -> Fit:
    """Open a fit that `Fit.save` wrote."""
    return saving.load(Fit, path, storage_options)


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
