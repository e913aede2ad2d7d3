"""A fit as a Zarr store of xarray groups. Names that users chose are data here, never paths."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from moss_ooc.blocks.atomic import CLAIM, open_group, replacing
from moss_ooc.blocks.block import as_text
from moss_ooc.methods.model import BlockModel, Run
from moss_ooc.prepare.covariates import Adjustment
from moss_ooc.prepare.statistics import FeatureStats

if TYPE_CHECKING:
    import xarray as xr

    from moss_ooc.methods.fit import Fit

Groups = dict[str, "xr.Dataset"]
Reader = Callable[[str], "xr.Dataset"]


def save(fit: Fit, path: str | os.PathLike[str], overwrite: bool, storage_options: Any) -> None:
    write_groups(fit_groups(fit), path, "fit", overwrite, storage_options)


def load(fit_type: type[Fit], path: str | os.PathLike[str], storage_options: Any) -> Fit:
    return read_fit(fit_type, group_reader(path, "fit", storage_options))


def write_groups(
    groups: Groups, path: str | os.PathLike[str], kind: str, overwrite: bool, storage_options: Any
) -> None:
    nbytes = sum(group.nbytes for group in groups.values())
    with (
        replacing(path, kind, overwrite, nbytes=nbytes, storage_options=storage_options) as draft,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", f"Object at {CLAIM} is not recognized")
        for name, group in groups.items():
            # Gaps are NaN already, so readers have nothing to mask.
            encoding = {key: {"_FillValue": None} for key, array in group.variables.items() if array.dtype.kind == "f"}
            store = draft.zarr_store()
            group.to_zarr(store, group=name or None, mode="a", consolidated=False, zarr_format=3, encoding=encoding)


def group_reader(path: str | os.PathLike[str], kind: str, storage_options: Any) -> Reader:
    import xarray as xr

    store = open_group(path, kind, storage_options=storage_options).store
    return lambda name: xr.open_zarr(store, group=name or None, consolidated=False, chunks=None, decode_cf=False).load()


def fit_groups(fit: Fit, prefix: str = "", *, with_models: bool = True) -> Groups:
    """The groups of a fit by their paths. Its dense start shares its block models."""
    import xarray as xr

    details, detail_groups = encode_values(fit.details, f"{prefix}details/")
    description = {
        "method": fit.method,
        "response": fit.response,
        "notes": fit.notes,
        "run": asdict(fit.run),
        "details": details,
        "has_dense": fit.dense_start is not None,
    }
    arrays = ("scores", "block_scores", "sample_loadings", "singular_values", "explained_variance")
    root = xr.Dataset(
        {name: getattr(fit, name) for name in arrays}, attrs={"fit": json.dumps(description, default=_listed)}
    )
    groups = {prefix.rstrip("/"): root}
    for number, (name, model) in enumerate(fit.models.items()):
        group = xr.Dataset({"loadings": (("feature", "component"), fit.vectors[name])}, attrs={"block": name})
        if name in fit.q_values:
            group["q_values"] = ("feature", "component"), fit.q_values[name]
        groups[f"{prefix}blocks/{number}"] = _with_model(group, model) if with_models else group
    dense = fit_groups(fit.dense_start, f"{prefix}dense/", with_models=False) if fit.dense_start else {}
    return groups | detail_groups | dense


def read_fit(fit_type: type[Fit], read: Reader, prefix: str = "", models: dict[str, BlockModel] | None = None) -> Fit:
    root = read(prefix.rstrip("/"))
    description = json.loads(root.attrs["fit"])
    groups = {str(name): read(f"{prefix}blocks/{number}") for number, name in enumerate(root["block"].values)}
    models = models or {name: _read_model(group) for name, group in groups.items()}
    return fit_type(
        method=description["method"],
        sample_ids=as_text(root["sample"].values),
        models=models,
        vectors={name: group["loadings"].values for name, group in groups.items()},
        parts=root["block_scores"].values,
        left=root["sample_loadings"].values,
        values=root["singular_values"].values,
        shares=root["explained_variance"].values,
        run=Run(**description["run"]),
        notes=description["notes"],
        response=description["response"],
        q_values={name: group["q_values"].values for name, group in groups.items() if "q_values" in group},
        details=decode_values(description["details"], read, f"{prefix}details/"),
        dense_start=read_fit(fit_type, read, f"{prefix}dense/", models) if description["has_dense"] else None,
    )


def encode_values(values: Mapping[str, Any], prefix: str) -> tuple[list[Any], Groups]:
    """Arrays and DataFrames become groups, mappings nest, and the rest goes into the description as JSON."""
    import xarray as xr

    described: list[Any] = []
    groups: Groups = {}
    for number, (key, value) in enumerate(values.items()):
        name = key.item() if isinstance(key, np.generic) else key
        if isinstance(value, xr.DataArray):
            groups[f"{prefix}{number}"] = value.to_dataset(name="values").assign_attrs(name=name)
            described.append([name, "array", None])
        elif isinstance(value, pd.DataFrame):
            numbered = value.index.name is None and value.index.equals(pd.RangeIndex(len(value)))
            index = [] if numbered else [level or "index" for level in value.index.names]
            flat = value.rename_axis(index).reset_index() if index else value
            columns = {}
            for i, (_, column) in enumerate(flat.items()):
                stored = _storable(column)
                columns[f"column{i}"] = "row", stored
                if stored.dtype.kind == "T" and column.hasnans:
                    columns[f"missing{i}"] = "row", column.isna().to_numpy()
            groups[f"{prefix}{number}"] = xr.Dataset(columns, attrs={"name": name})
            described.append([name, "table", {"columns": flat.columns.tolist(), "index": index}])
        elif isinstance(value, np.ndarray):
            groups[f"{prefix}{number}"] = xr.DataArray(value).to_dataset(name="values").assign_attrs(name=name)
            described.append([name, "numpy", None])
        elif isinstance(value, Mapping):
            inner, inner_groups = encode_values(value, f"{prefix}{number}/")
            described.append([name, "mapping", inner])
            groups |= inner_groups
        else:
            described.append([name, "plain", value.tolist() if isinstance(value, np.generic) else value])
    return described, groups


def decode_values(described: list[Any], read: Reader, prefix: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for number, (name, kind, content) in enumerate(described):
        if kind == "array":
            array = _typed(read(f"{prefix}{number}")["values"]).rename(None)
            values[name] = array.assign_coords({key: (c.dims, _restored(c.values)) for key, c in array.coords.items()})
        elif kind == "numpy":
            values[name] = _typed(read(f"{prefix}{number}")["values"]).values
        elif kind == "table":
            group = read(f"{prefix}{number}")
            table = pd.DataFrame({i: _column(group, i) for i in range(len(content["columns"]))})
            table = table.set_axis(content["columns"], axis=1)
            values[name] = table.set_index(content["index"]) if content["index"] else table
        else:
            values[name] = decode_values(content, read, f"{prefix}{number}/") if kind == "mapping" else content
    return values


def _listed(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} in a fit's details cannot be saved. Use arrays, tables or plain values.")


def _typed(array: xr.DataArray) -> xr.DataArray:
    """xarray stores truth values as bytes, with a note that only its decoding reads."""
    is_bool = array.attrs.pop("dtype", None) == "bool"
    return array.copy(data=array.values.astype(bool) if is_bool else _restored(array.values))


def _column(group: xr.Dataset, number: int) -> np.ndarray:
    values = _typed(group[f"column{number}"]).values
    if f"missing{number}" in group:
        values[group[f"missing{number}"].values.astype(bool)] = None
    return values


def _storable(column: pd.Series) -> np.ndarray:
    values = column.infer_objects().to_numpy()
    return values if values.dtype.kind in "biuf" else as_text(column.astype(object).where(column.notna(), ""))


def _restored(values: np.ndarray) -> np.ndarray:
    return values.astype(object) if values.dtype.kind == "T" else values


def _with_model(group: xr.Dataset, model: BlockModel) -> xr.Dataset:
    for name, values in model.stats.arrays().items():
        group[name] = ("feature", "covariate")[: values.ndim], values
    group["present"] = "sample", model.present.astype(np.int8)
    group.attrs |= {"origin": model.origin, "weight": model.weight}
    if model.feature_ids is not None:
        group.coords["feature"] = model.feature_ids.astype(object)
    if model.alleles is not None:
        group["alleles"] = ("feature", "allele"), model.alleles.astype(object)
    if model.adjustment is not None:
        group["term_means"] = "term", model.adjustment.means
        group["to_basis"] = ("term", "covariate"), model.adjustment.to_basis
        group.attrs["terms"] = json.dumps(model.adjustment.terms)
    return group


def _read_model(group: xr.Dataset) -> BlockModel:
    adjustment = None
    if "terms" in group.attrs:
        terms = [tuple(term) for term in json.loads(group.attrs["terms"])]
        adjustment = Adjustment(terms, group["term_means"].values, group["to_basis"].values)
    return BlockModel(
        origin=group.attrs["origin"],
        feature_ids=as_text(group["feature"].values) if "feature" in group.coords else None,
        alleles=as_text(group["alleles"].values.ravel()).reshape(-1, 2) if "alleles" in group else None,
        stats=FeatureStats(*(group[field.name].values for field in fields(FeatureStats))),
        weight=group.attrs["weight"],
        adjustment=adjustment,
        present=group["present"].values.astype(bool),
    )
