"""Sources over the array types that Python users hold: NumPy, SciPy sparse and Dask."""

from __future__ import annotations

import mmap
import os
import sys
from functools import cached_property
from typing import Any

import numpy as np

from moss_ooc.blocks.casting import working_dtype
from moss_ooc.blocks.raw import RawSource
from moss_ooc.blocks.source import ArraySource, Source
from moss_ooc.blocks.spans import check_shape, content_fingerprint


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_sparse(value: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def array_source(values: Any, samples_in_rows: bool, origin: str) -> Source:
    """A source over a two-dimensional array. Nothing is copied, except sparse entries that are ordered by sample."""
    if is_instance(values, "dask.array", "Array"):
        if np.isnan(values.shape).any():
            raise ValueError(f"{origin} has chunks of unknown size. Call its compute_chunk_sizes() first.")
        check_shape(values.shape, origin)
        return DaskSource(values.T if samples_in_rows else values, origin)
    values = values if is_sparse(values) or isinstance(values, np.ma.MaskedArray | np.memmap) else np.asarray(values)
    check_shape(values.shape, origin)
    by_feature = values.T if samples_in_rows else values
    if is_sparse(values):
        return SparseSource(by_feature, origin)
    dtype = working_dtype(values.dtype, origin)
    if np.ma.is_masked(values):
        return ConvertedSource(by_feature, np.result_type(dtype, np.float32))
    if (mapped := _mapped_file(by_feature)) is not None:
        return mapped
    by_feature = np.asarray(by_feature)
    return ArraySource(by_feature) if dtype == values.dtype else ConvertedSource(by_feature, dtype)


def dense(values: Any, dtype: np.dtype) -> np.ndarray:
    """A piece of any of these array types as a plain array, with NaN where it is masked."""
    if is_sparse(values):
        values = values.toarray()
    elif hasattr(values, "todense"):
        values = values.todense()
    elif np.ma.is_masked(values):
        values = values.astype(dtype).filled(np.nan)
    return np.asarray(values, dtype)


class ConvertedSource(Source):
    """An array in memory, (features, samples), that is converted a rectangle at a time."""

    resident = True
    read_copies = 2.0

    def __init__(self, values: Any, dtype: np.dtype) -> None:
        self.values, self.shape, self.dtype = values, (int(values.shape[0]), int(values.shape[1])), dtype

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        return dense(self.values[features, samples], self.dtype)

    def fingerprint(self) -> str:
        return content_fingerprint(self)


class SparseSource(ConvertedSource):
    sparse = True

    def __init__(self, values: Any, origin: str) -> None:
        super().__init__(values.tocsr(), working_dtype(values.dtype, origin))


class DaskSource(Source):
    """Each read runs the user's graph, so passes go over a scratch copy."""

    needs_staging = True
    read_copies = 3.0

    def __init__(self, values: Any, origin: str) -> None:
        from dask.array.utils import meta_from_array

        self.values, self.shape, self.dtype = values, values.shape, working_dtype(values.dtype, origin)
        self.sparse = is_sparse(meta := meta_from_array(values))
        if isinstance(meta, np.ma.MaskedArray):
            self.dtype = self.compute_dtype
        self.feature_edges, self.sample_edges = (np.unique(np.cumsum([0, *sizes])) for sizes in values.chunks)

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        from dask.base import get_scheduler

        # Our own tasks already keep the threads busy. But an array may live on the user's cluster.
        scheduler = get_scheduler() or "synchronous"
        return dense(self.values[features, samples].compute(scheduler=scheduler), self.dtype)

    def fingerprint(self) -> str:
        return self._content

    @cached_property
    def _content(self) -> str:
        return content_fingerprint(self)


def _mapped_file(values: np.ndarray) -> RawSource | None:
    """The file behind a memory map (features, samples). Pages read through the map would all stay resident."""
    root: Any = values
    while isinstance(root.base, np.ndarray):
        root = root.base
    shared = isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap) and root.mode != "c"
    if not (shared and root.filename and os.path.isfile(root.filename) and values.flags.forc):
        return None
    offset = root.offset + values.ctypes.data - root.ctypes.data
    if os.path.getsize(root.filename) < offset + values.nbytes:
        return None
    samples_in_rows = not values.flags.c_contiguous
    shape = values.T.shape if samples_in_rows else values.shape
    source = RawSource(root.filename, values.dtype, (shape[0], shape[1]), samples_in_rows, offset)
    # The name may since have been given to another file, while the map still shows the old one.
    corners = (slice(0, 8), slice(0, 8)), (slice(-8, None), slice(-8, None))
    return source if all(np.array_equal(source.read(*at), values[at], equal_nan=True) for at in corners) else None
