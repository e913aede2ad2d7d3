"""Arrays, tables and plain values as xarray groups in a Zarr store. Names that users chose are never paths."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from moss_ooc.blocks.atomic import CLAIM, open_group, replacing
from moss_ooc.blocks.block import as_text

if TYPE_CHECKING:
    import xarray as xr


Groups = dict[str, "xr.Dataset"]
Reader = Callable[[str], "xr.Dataset"]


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
