"""A matrix in a row-major binary file. It is read, never mapped, so that resident memory stays bounded."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from io import FileIO

import numpy as np
from crc32c import crc32c

from moss_ooc.blocks.casting import working_dtype
from moss_ooc.blocks.source import Source, aligned_empty
from moss_ooc.blocks.spans import even_edges, fingerprint_of

# Reading this many unwanted bytes costs about as much as one more call to the system.
_CHEAP_GAP = 8192
# A run of one row that is worth a call, and that a store's chunks of 48, 96, 144, ... features divide.
_RUN_BYTES = 48 * 192
_BAND_BYTES = 2**20
# Below this size, any layout is read quickly enough in place.
SMALL_BYTES = 16 * 2**20


class RawSource(Source):
    """Values of one type, row after row, from `offset` bytes into a file.

    `keep_alive` is the scratch folder that holds the file, if any: it stays as long as this source does.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        dtype: np.typing.DTypeLike,
        shape_on_disk: tuple[int, int],
        samples_in_rows: bool,
        offset: int = 0,
        keep_alive: object = None,
    ) -> None:
        self.path, self.offset, self.keep_alive = os.path.abspath(path), offset, keep_alive
        self.samples_in_rows = samples_in_rows
        self.dtype, self._stored = working_dtype(dtype, self.path), np.dtype(dtype)
        n_rows, n_columns = map(int, shape_on_disk)
        self.shape = (n_columns, n_rows) if samples_in_rows else (n_rows, n_columns)
        self._row_bytes = n_columns * self._stored.itemsize
        self._stamp = file_stamp(self.path)
        self.read_copies = 1.0 if self.dtype == self._stored else 2.0
        needed = offset + n_rows * self._row_bytes
        if self._stamp[0] < needed:
            raise ValueError(
                f"{path} is cut short: it has {self._stamp[0]:,} bytes, but {n_rows:,} x {n_columns:,} values "
                f"need {needed:,}. Copy or write the file again."
            )
        if samples_in_rows and needed > SMALL_BYTES:
            self.needs_staging = True
            self.feature_edges = even_edges(n_columns, _RUN_BYTES // self._stored.itemsize)

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        wanted = range(self.shape[0])[features], range(self.shape[1])[samples]
        return self._rectangle(*wanted[::-1]).T if self.samples_in_rows else self._rectangle(*wanted)

    def read_rows(self, features: np.ndarray, samples: slice, *, verify: bool = True) -> np.ndarray:
        if self.samples_in_rows:
            return super().read_rows(features, samples)
        columns = range(self.shape[1])[samples]
        if (self.shape[1] - len(columns)) * self._stored.itemsize > _CHEAP_GAP:
            return self._rectangle(features.tolist(), columns)
        rows = aligned_empty((len(features), self.shape[1]), self._stored)
        with self._open() as file:
            read_runs(file, self.offset, features.tolist(), rows)
        return rows[:, samples].astype(self.dtype, copy=False)

    def fingerprint(self) -> str:
        content = self._content if self.keep_alive else (self.path, file_stamp(self.path))
        return fingerprint_of(self.shape, self._stored.str, self.samples_in_rows, self.offset, content)

    @cached_property
    def _content(self) -> list[int]:
        """A scratch file is made anew by each job, so only its content can identify it."""
        with self._open() as file:
            return [crc32c(band) for band in iter(lambda: file.read(_BAND_BYTES), b"")]

    def _rectangle(self, rows: range | list[int], columns: range) -> np.ndarray:
        size = self._stored.itemsize
        out = aligned_empty((len(rows), len(columns)), self._stored)
        gap = self._row_bytes - len(columns) * size
        with self._open() as file:
            if isinstance(rows, list) or gap > _CHEAP_GAP:
                for row, line in zip(rows, out, strict=True):
                    read_exactly(file, self.offset + row * self._row_bytes + columns.start * size, line)
            elif gap == 0:
                read_exactly(file, self.offset + rows.start * self._row_bytes, out)
            else:
                step = max(1, _BAND_BYTES // self._row_bytes)
                buffer = np.empty((min(step, len(rows)), self._row_bytes // size), self._stored)
                for start in range(0, len(rows), step):
                    band = buffer[: len(rows) - start]
                    read_exactly(file, self.offset + rows[start] * self._row_bytes, band)
                    out[start : start + step] = band[:, columns.start : columns.stop]
        return out.astype(self.dtype, copy=False)

    @contextmanager
    def _open(self) -> Iterator[FileIO]:
        with FileIO(self.path) as file:
            yield file
        check_unchanged(self.path, self._stamp)


def read_exactly(file: FileIO, position: int, out: np.ndarray) -> None:
    """Fill a contiguous array from a position in a file."""
    file.seek(position)
    done = file.readinto(out.data) or 0
    while done < out.nbytes:
        count = file.readinto(out.reshape(-1).view(np.uint8)[done:].data)
        if not count:
            raise OSError(f"{file.name!s} is cut short: it ends at byte {position + done:,}. Copy or write it again.")
        done += count


def read_runs(file: FileIO, offset: int, rows: list[int], out: np.ndarray) -> None:
    """Fill ``out`` with whole rows, in increasing order, by one read for each run of near neighbours."""
    row_bytes, start = out.shape[1] * out.itemsize, 0
    near, longest = 1 + _CHEAP_GAP // row_bytes, _BAND_BYTES // row_bytes
    for stop in range(1, len(rows) + 1):
        if stop < len(rows) and rows[stop] - rows[stop - 1] <= near and rows[stop] - rows[start] < longest:
            continue
        first, span, target = rows[start], rows[stop - 1] - rows[start] + 1, out[start:stop]
        run = target if span == len(target) and target.flags.c_contiguous else np.empty((span, out.shape[1]), out.dtype)
        read_exactly(file, offset + first * row_bytes, run)
        if run is not target:
            target[...] = run[np.subtract(rows[start:stop], first)]
        start = stop


def file_stamp(path: str) -> tuple[int, int]:
    """Size and time of last change."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def check_unchanged(path: str, stamp: tuple[int, int]) -> None:
    if file_stamp(path) != stamp:
        raise OSError(f"{path} changed after it was opened. Open it again once nothing writes to it.")
