"""Dense and sparse arrays inside other people's HDF5 files and Zarr stores, read in place."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from moss_ooc.blocks.casting import working_dtype
from moss_ooc.blocks.location import Location
from moss_ooc.blocks.raw import SMALL_BYTES, RawSource, check_unchanged, file_stamp
from moss_ooc.blocks.source import Source
from moss_ooc.blocks.spans import check_shape, even_edges, fingerprint_of, grouped_edges
from moss_ooc.messages import require, size_text

Result = TypeVar("Result")

_LARGEST_CHUNK = 8 * 2**30
_MOST_CHUNKS = 100_000_000
# A pass holds all samples of one chunk of features. Where that is larger than this, a scratch copy serves better.
_LARGEST_STRIP = 2**28
_BAND_ENTRIES = 2**20


class Container(ABC):
    """A tree of arrays. It pickles as its address."""

    origin: str

    @abstractmethod
    def use(self, request: Callable[[Any], Result]) -> Result:
        """Call `request` with the root group. Failures to read become errors that name the container."""

    @abstractmethod
    def stamp(self) -> object:
        """Something that changes when the contents do."""

    def gaps(self, key: str) -> list[str]:
        """A sentence on chunks of that array that are not stored, if any."""
        return []

    def _unreadable(self, error: Exception) -> OSError:
        return OSError(
            f"{self.origin} cannot be read ({type(error).__name__}: {error}). It is damaged, cut short, or not of "
            "the kind that its name says: copy or write it again."
        )


class Hdf5File(Container):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.origin, self.path = os.fspath(path), os.path.abspath(path)
        self._stamp = file_stamp(self.path)

    def use(self, request: Callable[[Any], Result]) -> Result:
        h5py = require("h5py", "scverse", f"Reading {self.origin}")
        check_unchanged(self.path, self._stamp)
        try:
            with h5py.File(self.path, "r") as root:
                return request(root)
        except (OSError, KeyError, RuntimeError) as error:
            raise self._unreadable(error) from error

    def stamp(self) -> object:
        return self.path, file_stamp(self.path)


class ZarrStore(Container):
    def __init__(self, location: Location) -> None:
        self.location, self.origin = location, str(location)

    def __getstate__(self) -> dict[str, Any]:
        return {"location": self.location, "origin": self.origin}

    @cached_property
    def _root(self) -> Any:
        import zarr

        return zarr.open(self.location.zarr_store(read_only=True), mode="r")

    def use(self, request: Callable[[Any], Result]) -> Result:
        if self.location.folder is None:
            return self.location.attempt("read", "", lambda: request(self._root))
        try:
            return request(self._root)
        except MemoryError:
            raise
        except Exception as error:  # Each codec has error classes of its own.
            raise self._unreadable(error) from error

    def stamp(self) -> object:
        return self.location.stamps()

    def gaps(self, key: str) -> list[str]:
        def count(root: Any) -> tuple[int, int, object]:
            array = node(root, key)
            return array.nchunks - array.nchunks_initialized, array.nchunks, array.fill_value or 0

        absent, total, fill = self.use(count)
        if absent <= 0:
            return []
        return [
            f"{absent:,} of the {total:,} chunks of {key or 'the array'} are absent, and are read as {fill}. Zarr "
            "leaves out chunks that hold nothing else, but an unfinished copy looks the same: check that it is whole."
        ]


def node(root: Any, key: str) -> Any:
    return root[key] if key else root


class StoredArray(Source):
    """A dense array whose first two axes are samples and features, in either order."""

    read_copies = 3.0

    def __init__(self, container: Container, key: str, samples_in_rows: bool, ndim: int = 2) -> None:
        self.container, self.key, self.samples_in_rows = container, key, samples_in_rows
        shape, chunk, dtype = container.use(lambda root: attrgetter("shape", "chunks", "dtype")(node(root, key)))
        check_shape(shape[:2] if len(shape) == ndim else shape, container.origin)
        self.dtype = working_dtype(dtype, container.origin)
        order = slice(1, None, -1) if samples_in_rows else slice(0, 2)
        self.shape, chunk = shape[order], tuple(chunk or (1, shape[1]))[order]
        counts = [-(-length // step) for length, step in zip(self.shape, chunk, strict=True)]
        if chunk[0] * chunk[1] * dtype.itemsize > _LARGEST_CHUNK or counts[0] * counts[1] > _MOST_CHUNKS:
            raise ValueError(
                f"{container.origin} has shape {shape} in chunks of {chunk}, past the limits of {_MOST_CHUNKS:,} "
                f"chunks and {size_text(_LARGEST_CHUNK)} a chunk. Save it in chunks of a few MB."
            )
        self.feature_edges, self.sample_edges = map(even_edges, self.shape, chunk)
        strip = min(chunk[0], self.shape[0]) * self.shape[1] * self.dtype.itemsize
        # h5py lets one thread read at a time.
        self.needs_staging = strip > _LARGEST_STRIP or (isinstance(container, Hdf5File) and self.nbytes > SMALL_BYTES)

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        where = (samples, features) if self.samples_in_rows else (features, samples)
        values = np.asarray(self.container.use(lambda root: node(root, self.key)[where]), self.dtype)
        return values.T if self.samples_in_rows else values

    def fingerprint(self) -> str:
        return fingerprint_of(self.key, self.samples_in_rows, self.container.stamp())


def stored_array(container: Container, key: str, samples_in_rows: bool) -> Source:
    if isinstance(container, Hdf5File):
        offset, shape, dtype = container.use(lambda root: (root[key].id.get_offset(), root[key].shape, root[key].dtype))
        if offset is not None:
            check_shape(shape, container.origin)
            return RawSource(container.path, dtype, shape, samples_in_rows, offset)
    return StoredArray(container, key, samples_in_rows)


class StoredSparse(Source):
    """A group with ``data``, ``indices`` and ``indptr``. A line is what ``indptr`` counts: a sample or a feature."""

    sparse = True
    read_copies = 2.0

    def __init__(self, container: Container, key: str, shape: tuple[int, int], lines_are_samples: bool) -> None:
        check_shape(shape, container.origin)
        self.container, self.key, self.lines_are_samples = container, key, lines_are_samples
        self.shape = int(shape[0]), int(shape[1])
        n_lines = self.shape[lines_are_samples]
        starts, n_entries, dtype = container.use(
            lambda root: (root[key]["indptr"][: n_lines + 2], root[key]["data"].shape[0], root[key]["data"].dtype)
        )
        starts = starts.astype(np.int64)
        if len(starts) != n_lines + 1 or starts[0] != 0 or starts[-1] > n_entries or (np.diff(starts) < 0).any():
            raise self._damaged()
        self.dtype = working_dtype(dtype, container.origin)
        whole_lines = np.array([0, self.shape[not lines_are_samples]])
        self.feature_edges, self.sample_edges = (whole_lines, None) if lines_are_samples else (None, whole_lines)
        self.needs_staging = lines_are_samples and self.nbytes > SMALL_BYTES

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        wanted = range(self.shape[0])[features], range(self.shape[1])[samples]
        lines, within = wanted[::-1] if self.lines_are_samples else wanted
        out = self.container.use(lambda root: self._fill(root[self.key], lines, within))
        if out is None:
            raise self._damaged()
        return out.T if self.lines_are_samples else out

    def fingerprint(self) -> str:
        return fingerprint_of(self.key, self.lines_are_samples, self.container.stamp())

    def _fill(self, group: Any, lines: range, within: range) -> np.ndarray | None:
        from scipy.sparse import csr_array

        out, length = np.zeros((len(lines), len(within)), self.dtype), self.shape[not self.lines_are_samples]
        starts = group["indptr"][lines.start : lines.stop + 1].astype(np.int64)
        bands = grouped_edges(starts - starts[0], int(starts[-1] - starts[0]), _BAND_ENTRIES) + starts[0]
        for first, last in pairwise(starts.searchsorted(bands).tolist()):
            entries = slice(int(starts[first]), int(starts[last]))
            data, indices = np.asarray(group["data"][entries], self.dtype), group["indices"][entries]
            # SciPy trusts the indices, and would write outside the array.
            if len(indices) != len(data) or indices.min() < 0 or indices.max() >= length:
                return None
            band = csr_array((data, indices, starts[first : last + 1] - starts[first]), shape=(last - first, length))
            (band if len(within) == length else band[:, within.start : within.stop]).toarray(out=out[first:last])
        return out

    def _damaged(self) -> OSError:
        return OSError(f"{self.container.origin} is damaged: the indices of {self.key} do not fit its shape.")
