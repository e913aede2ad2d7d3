"""Collect rows of values: in memory while they are few, in a scratch file after that."""

from __future__ import annotations

import numpy as np

from moss_ooc import settings
from moss_ooc.blocks.raw import RawSource
from moss_ooc.blocks.scratch import ScratchFolder, check_disk
from moss_ooc.blocks.source import ArraySource, Source

MAX_RESIDENT_BYTES = 64_000_000


class Spool:
    """`purpose` starts the message if the disk is too small."""

    def __init__(self, n_columns: int, dtype: str, purpose: str) -> None:
        self.n_rows, self.n_columns, self.dtype, self.purpose = 0, n_columns, np.dtype(dtype), purpose
        self._limit = min(MAX_RESIDENT_BYTES, settings.free_memory() // 8)
        self._held = [np.empty((0, n_columns), dtype)]
        self._folder: ScratchFolder | None = None

    def reserve(self, n_rows: float) -> None:
        """Go to disk if this many rows in all would not stay in memory, after checking that they fit there."""
        nbytes = n_rows * self.n_columns * self.dtype.itemsize
        if self._folder is None and nbytes > self._limit:
            self._folder = ScratchFolder()
            check_disk(self._folder.path, nbytes, self.purpose)

    def append(self, values: np.ndarray) -> None:
        self.n_rows += len(values)
        self._held.append(values)
        self.reserve(self.n_rows)
        if self._folder is not None:
            with open(self._folder.path / "values", "ab") as file:
                file.writelines(np.ascontiguousarray(held).data for held in self._held if held.size)
            self._held = []

    def source(self, samples_in_rows: bool, n_rows: int | None = None) -> Source:
        """The rows so far, or the first `n_rows` of them."""
        n_rows = self.n_rows if n_rows is None else n_rows
        if self._folder is not None:
            shape = (n_rows, self.n_columns)
            return RawSource(self._folder.path / "values", self.dtype, shape, samples_in_rows, keep_alive=self._folder)
        values = np.concatenate(self._held)[:n_rows]
        return ArraySource(values.T if samples_in_rows else values)
