"""What the engine needs of any matrix: rectangles of its values, features first."""

from __future__ import annotations

import ctypes
import hashlib
import math
from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np

# PLINK's two-bit codes, lowest bits first, count allele 1: 00 is two copies, 01 missing, 10 one, 11 none.
DOSAGE_OF_CODE = (2.0, float("nan"), 1.0, 0.0)
_DOSAGES_OF_BYTE = np.array(DOSAGE_OF_CODE, np.float32)[(np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3]
# Chosen features of a source without stored pieces are fetched in runs that span at most this many bytes.
_RUN_BYTES = 2**22


class Source(ABC):
    """Read-only values without labels. Unless it is resident or staged, it pickles small, for workers.

    Attributes
    ----------
    shape
        (n_features, n_samples).
    dtype
        Type of what `read` returns. Missing cells are NaN, so a source with gaps returns floats.
    packed
        `read` returns uint8 with four genotypes a byte, and sample ranges start at multiples of 4.
    feature_edges, sample_edges
        Boundaries, from 0 to the length, between the pieces that are stored together. None where any
        range is as cheap as another.
    resident
        The values live in this process's memory.
    needs_staging
        Repeated passes should read a scratch copy, because ranges of features are costly or
        because workers cannot reach the values.
    read_copies
        Peak memory of one read, as a multiple of what it returns.
    """

    shape: tuple[int, int]
    dtype: np.dtype
    packed: bool = False
    feature_edges: np.ndarray | None = None
    sample_edges: np.ndarray | None = None
    resident: bool = False
    needs_staging: bool = False
    read_copies: float = 1.0

    @abstractmethod
    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        """Any rectangle, of shape (features, samples) with any strides. Callers never write to it.

        ``verify=False`` allows checksums to be skipped for pieces that this job has already checked.
        """

    @abstractmethod
    def fingerprint(self) -> str:
        """Text that changes when the values do."""

    def read_rows(self, features: np.ndarray, samples: slice, *, verify: bool = True) -> np.ndarray:
        """As `read`, for increasing feature positions. Those that lie close together share a read."""
        if self.feature_edges is None:
            pieces = features // max(1, int(_RUN_BYTES / (len(range(self.shape[1])[samples]) * self.cell_bytes)))
        else:
            pieces = np.searchsorted(self.feature_edges, features, side="right")
        parts = [features[run] for run in runs(pieces)]
        return np.concatenate(
            [self.read(slice(int(own[0]), int(own[-1]) + 1), samples, verify=verify)[own - own[0]] for own in parts]
        )

    def read_values(self, features: slice, samples: slice) -> np.ndarray:
        """As `read`, for any sample range, with genotypes as float32 dosages."""
        if not self.packed:
            return self.read(features, samples)
        lead = samples.start % 4
        codes = self.read(features, slice(samples.start - lead, samples.stop))
        return unpack(codes, samples.stop - samples.start + lead)[:, lead:]

    @property
    def compute_dtype(self) -> np.dtype:
        """float64 for the types that float32 would round, float32 otherwise."""
        return np.promote_types(self.dtype, np.float32)

    @property
    def cell_bytes(self) -> float:
        return 0.25 if self.packed else self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return int(self.shape[0] * self.shape[1] * self.cell_bytes)


class ArraySource(Source):
    """A view of an array in memory, of shape (n_features, n_samples)."""

    resident = True
    read_copies = 0.0

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.shape, self.dtype = values, (values.shape[0], values.shape[1]), values.dtype

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        return self.values[features, samples]

    def read_rows(self, features: np.ndarray, samples: slice, *, verify: bool = True) -> np.ndarray:
        return self.values[features, samples]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.shape, self.dtype.str)).encode())
        step = max(1, 2**20 // max(self.shape[1], 1))
        for start in range(0, self.shape[0], step):
            digest.update(np.ascontiguousarray(self.values[start : start + step]).data)
        return digest.hexdigest()


def runs(labels: np.typing.ArrayLike) -> list[slice]:
    """The stretches of equal neighbours among labels that are not negative."""
    return [slice(*ends) for ends in pairwise(np.flatnonzero(np.diff(labels, prepend=-1, append=-1)).tolist())]


def unpack(codes: np.ndarray, n_samples: int) -> np.ndarray:
    """Packed genotypes (features, bytes) as float32 dosages (features, n_samples)."""
    return _DOSAGES_OF_BYTE.take(codes, axis=0).reshape(len(codes), 4 * codes.shape[1])[:, :n_samples]


def aligned_empty(shape: tuple[int, ...], dtype: np.typing.DTypeLike) -> np.ndarray:
    """An array that starts on a cache line: vector loads that straddle two lines cost double."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % 64)
