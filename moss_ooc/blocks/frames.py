"""Labelled objects: pandas and xarray."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.blocks.arrays import array_source
from moss_ooc.blocks.block import Block, as_text
from moss_ooc.blocks.labels import labelled
from moss_ooc.blocks.source import Source
from moss_ooc.blocks.spans import check_shape
from moss_ooc.messages import examples

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_SAMPLE_DIMENSIONS = {"sample", "samples", "sample_id", "obs", "cell", "cells", "individual", "subject", "patient"}
_FEATURE_DIMENSIONS = {"feature", "features", "feature_id", "var", "gene", "genes", "variant", "variants", "probe"}


def index_ids(index: pd.Index) -> np.ndarray | None:
    """An index as IDs. The default one, 0 to n - 1 without a name, says that there are none."""
    if isinstance(index, pd.RangeIndex) and index.name is None and (index.start, index.step) == (0, 1):
        return None
    if isinstance(index, pd.MultiIndex):
        return as_text("_".join(map(str, levels)) for levels in index)
    absent = index.isna()
    # One gap turns a column of whole numbers into floats, and they stay so once the gap is dropped.
    if index.dtype.kind == "f" and np.all(index[~absent] % 1 == 0):
        index = index.astype("Int64")
    ids = as_text(index)
    ids[absent] = ""
    return ids


def open_frame(frame: pd.DataFrame, samples_in_rows: bool, doubts: Sequence[str] = ()) -> Block:
    origin = "DataFrame"
    check_shape(frame.shape, origin)
    rows, columns = index_ids(frame.index), index_ids(frame.columns)
    samples, features = (rows, columns) if samples_in_rows else (columns, rows)
    return labelled(array_source(_numbers(frame), samples_in_rows, origin), samples, features, origin, doubts=doubts)


def _numbers(frame: pd.DataFrame) -> Any:
    dtypes = set(frame.dtypes)
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return frame.sparse.to_coo()
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return frame.to_numpy(np.result_type(*dtypes))
    text = [
        name
        for position, (name, dtype) in enumerate(frame.dtypes.items())
        if dtype.kind not in "biuf" and pd.api.types.infer_dtype(frame.iloc[:, position]) not in _NUMBERS
    ]
    if text:
        raise ValueError(
            f"DataFrame: column {examples(text)} holds text or other values that are not numbers. Move IDs to the "
            "index (frame.set_index), drop annotations, and convert numbers kept as text with pandas.to_numeric."
        )
    values = np.empty(frame.shape, order="F")
    for position, (_, column) in enumerate(frame.items()):
        values[:, position] = column.to_numpy(np.float64, na_value=np.nan)
    return values


def only_matrix(dataset: Any, layer: str | None, origin: str) -> Any:
    """The variable of an ``xarray.Dataset`` that `layer` names, or its only matrix."""
    if "sample_byte" in dataset.dims:
        raise ValueError(f"{origin} holds packed genotypes. Give the path of the store instead.")
    names = [name for name, variable in dataset.data_vars.items() if variable.ndim == 2 and name != "checksums"]
    return dataset[choose(names, layer, "layer", origin)]


def choose(names: Sequence[str], wanted: str | None, option: str, origin: str) -> str:
    """One of the matrices in a container: the one asked for, or the only one."""
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is None or wanted not in names:
        holds = f"it holds {examples(names, 10)}. Name one with {option}=" if names else "it holds none"
        problem = "does not hold exactly one matrix" if wanted is None else f"has no {option} {wanted!r}"
        raise ValueError(f"{origin} {problem}: {holds}.")
    return wanted


def rows_are_samples(dimensions: Sequence[object], orientation: str | None) -> bool:
    """What the user said, else what the names of two dimensions say, else true."""
    if orientation is not None:
        return orientation == "samples_in_rows"
    rows, columns = (str(name).lower() for name in dimensions)
    return rows in _SAMPLE_DIMENSIONS or not (columns in _SAMPLE_DIMENSIONS or rows in _FEATURE_DIMENSIONS)


def open_data_array(
    array: Any, orientation: str | None, origin: str, source: Source | None = None, doubts: Sequence[str] = ()
) -> Block:
    """A ``DataArray`` as a block. `source`, if given, reads the same values by a shorter way."""
    check_shape(array.shape, origin)
    samples_in_rows = rows_are_samples(array.dims, orientation)
    if source is None:
        if array.chunks is None and ("source" in array.encoding or "preferred_chunks" in array.encoding):
            # It comes from a file, and asking for its data would load all of it.
            array = array.chunk("auto")
        source = array_source(array.data, samples_in_rows, origin)
    samples, features = (
        index_ids(array.indexes[name]) if name in array.indexes else None
        for name in (array.dims if samples_in_rows else array.dims[::-1])
    )
    names = ("counted_allele", "other_allele")
    has_alleles = all(name in array.coords for name in names)
    alleles = np.stack([as_text(array[name].to_numpy()) for name in names], axis=1) if has_alleles else None
    return labelled(source, samples, features, origin, alleles=alleles, doubts=doubts)
