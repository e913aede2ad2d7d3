"""Our block store: a Zarr v3 group that is read straight from its chunk files."""

from __future__ import annotations

import hashlib
import json
import os
from functools import cached_property
from io import FileIO
from itertools import product
from typing import Any

import numpy as np
from crc32c import crc32c

from moss_ooc.blocks.block import Block
from moss_ooc.blocks.chunks import CHECKSUM_BYTES, ChunkGrid, read_labels, write_labels
from moss_ooc.blocks.location import Location
from moss_ooc.blocks.raw import read_exactly, read_runs
from moss_ooc.blocks.seal import DamagedStoreError, Seal, damaged
from moss_ooc.blocks.source import Source, aligned_empty, runs
from moss_ooc.blocks.spans import even_edges, overlaps, stored_columns

MATRIX, GENOTYPES = "matrix", "genotypes"
_TABLE = "checksums/c/0/0"


class StoreSource(Source):
    """The values of a block store.

    Every read compares the checksum at a chunk's end with the store's table of them as it was on opening. That
    costs four bytes, and catches a chunk in the wrong place and a store that has been replaced.
    """

    block_name: str | None = None

    def __init__(self, seal: Seal, keep_alive: object = None) -> None:
        self.packed = f"{GENOTYPES}/zarr.json" in seal.files
        name = GENOTYPES if self.packed else MATRIX
        description = seal.read(f"{name}/zarr.json")
        metadata = json.loads(description)
        self.location, self.keep_alive = seal.location, keep_alive
        self.grid, self.attributes = ChunkGrid.from_metadata(name, metadata), metadata["attributes"]
        self.shape, self.dtype = (self.grid.shape[0], self.attributes["n_samples"]), self.grid.dtype
        self.feature_edges = even_edges(self.shape[0], self.grid.chunk[0])
        self.sample_edges = even_edges(self.shape[1], self.grid.chunk[1] * (4 if self.packed else 1))
        self._direct = self.location.folder is not None and not self.grid.compressed
        self.read_copies = (1.0 if self.grid.counts[1] == 1 else 2.0) if self._direct else 3.0
        self._table_seal = Seal(seal.location, seal.kind, {_TABLE: seal.files.get(_TABLE, -1)})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("checksums", "attributes")}

    def __copy__(self) -> StoreSource:
        twin = object.__new__(StoreSource)
        vars(twin).update(vars(self))
        return twin

    @cached_property
    def checksums(self) -> np.ndarray:
        """The CRC-32C of each chunk. Workers read it for themselves, so that this source pickles small."""
        return np.frombuffer(self._table_seal.read(_TABLE)[:-CHECKSUM_BYTES], "<u4").reshape(self.grid.counts)

    def fingerprint(self) -> str:
        layout = self.shape, self.grid.chunk, self.dtype.name, self.packed
        return hashlib.sha256(repr(layout).encode() + self.checksums.tobytes()).hexdigest()

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        rows, columns = range(self.shape[0])[features], stored_columns(self, samples)
        height, width = self.grid.chunk
        is_chunk = rows.start % height == columns.start % width == 0 and len(rows) <= height and len(columns) <= width
        if is_chunk and self._direct and 2 * len(rows) > height:
            return self._read_chunk(rows.start // height, columns.start // width, verify)[: len(rows), : len(columns)]
        assert self.feature_edges is not None
        across = overlaps(even_edges(self.grid.shape[1], self.grid.chunk[1]), columns)
        down = overlaps(self.feature_edges, rows)
        if len(across) == 1 and down:
            column, within, _ = across[0]
            return self._read_column(down, column, len(rows), verify)[:, within]
        out = self._aligned_rows(len(rows), len(columns))

        def fill(pair: Any) -> None:
            (row, rows_within, rows_out), (column, within, columns_out) = pair
            part = self._read_column([(row, rows_within, rows_out)], column, rows_out.stop - rows_out.start, verify)
            out[rows_out, columns_out] = part[:, within]

        self.location.each(fill, product(down, across))
        return out

    def read_rows(self, features: np.ndarray, samples: slice, *, verify: bool = True) -> np.ndarray:
        (height, width), wanted = self.grid.chunk, stored_columns(self, samples)
        columns = range(wanted.start // width, -(-wanted.stop // width))
        out = aligned_empty((len(features), len(columns), width), self.dtype)
        rows, within = (part.tolist() for part in np.divmod(features, height))

        def fill(pair: tuple[slice, int]) -> None:
            run, column = pair
            if self._direct and not verify:
                with self._open(rows[run.start], column) as file:
                    read_runs(file, 0, within[run], out[run, column - columns.start])
            else:
                out[run, column - columns.start] = self._checked_chunk(rows[run.start], column)[within[run]]

        self.location.each(fill, product(runs(rows), columns))
        return out.reshape(len(out), -1)[:, wanted.start % width :][:, : len(wanted)]

    def checked_bytes(self, row: int, column: int) -> memoryview:
        """A chunk as stored, less its checksum. Raises if it is not what was written there."""
        try:
            data = memoryview(self.location.read(self.grid.key(row, column)))
        except FileNotFoundError:
            raise self._damaged(row, column, "is missing") from None
        self._check_frame(row, column, len(data), bytes(data[-CHECKSUM_BYTES:]))
        self._check_body(row, column, data[:-CHECKSUM_BYTES])
        return data[:-CHECKSUM_BYTES]

    def _read_chunk(self, row: int, column: int, verify: bool) -> np.ndarray:
        """What most tiles are. Threads queue for the interpreter at each call to the system, so it makes few."""
        size = self.grid.chunk_bytes
        data = aligned_empty((size + CHECKSUM_BYTES + 1,), np.uint8)
        try:
            with FileIO(f"{self.location.folder}/{self.grid.key(row, column)}") as file:
                count = file.readinto(data.data)
        except FileNotFoundError:
            count = 0
        if count != size + CHECKSUM_BYTES:
            return self._checked_chunk(row, column)
        self._check_frame(row, column, count, data[size:count].tobytes())
        if verify:
            self._check_body(row, column, data[:size].data)
        return np.ndarray(self.grid.chunk, self.dtype, data)

    def _checked_chunk(self, row: int, column: int) -> np.ndarray:
        """By the route that takes any location and encoding, and names any damage."""
        height = self.grid.chunk[0]
        return self._read_column([(row, slice(0, height), slice(0, height))], column, height, True)

    def _read_column(self, down: list[tuple[int, slice, slice]], column: int, n_rows: int, verify: bool) -> np.ndarray:
        """Consecutive rows of one column of chunks, each chunk read straight into its place in the result."""
        height, width = self.grid.chunk
        whole = verify or not self._direct
        lead, first = down[0][1].start, down[0][0]
        out = aligned_empty((len(down) * height if whole else n_rows, width), self.dtype)

        def fill(overlap: tuple[int, slice, slice]) -> None:
            row, within, _ = overlap
            top = (row - first) * height
            part = out[top : top + height] if whole else out[top + within.start - lead : top + within.stop - lead]
            if not self._direct:
                self.grid.decode(self.checked_bytes(row, column), part)
                return
            with self._open(row, column) as file:
                read_exactly(file, 0 if whole else within.start * width * self.dtype.itemsize, part)
            if verify:
                self._check_body(row, column, part.data)

        self.location.each(fill, down)
        return out[lead : lead + n_rows] if whole else out

    def _aligned_rows(self, n_rows: int, n_columns: int) -> np.ndarray:
        step = 64 // self.dtype.itemsize
        return aligned_empty((n_rows, -(-n_columns // step) * step), self.dtype)[:, :n_columns]

    def _open(self, row: int, column: int) -> FileIO:
        try:
            file = FileIO(f"{self.location.folder}/{self.grid.key(row, column)}")
        except FileNotFoundError:
            raise self._damaged(row, column, "is missing") from None
        try:
            file.seek(self.grid.chunk_bytes)
            trailer = file.read(CHECKSUM_BYTES + 1)
            size = (
                self.grid.chunk_bytes + CHECKSUM_BYTES if len(trailer) == CHECKSUM_BYTES else file.seek(0, os.SEEK_END)
            )
            self._check_frame(row, column, size, trailer)
        except OSError:
            file.close()
            raise
        return file

    def _check_frame(self, row: int, column: int, size: int, trailer: bytes) -> None:
        expected = self.grid.chunk_bytes + CHECKSUM_BYTES
        if size != expected and not self.grid.compressed:
            raise self._damaged(row, column, f"has {size:,} bytes instead of {expected:,}")
        if size <= CHECKSUM_BYTES or int.from_bytes(trailer, "little") != self.checksums[row, column]:
            raise self._damaged(row, column, "does not end in the checksum that was written there")

    def _check_body(self, row: int, column: int, body: memoryview) -> None:
        if crc32c(body) != self.checksums[row, column]:
            raise self._damaged(row, column, "fails its checksum")

    def _damaged(self, row: int, column: int, problem: str) -> DamagedStoreError:
        return damaged(self.location, self.grid.key(row, column), problem, self.block_name)


def open_store(seal: Seal, keep_alive: object = None) -> Block:
    source = StoreSource(seal, keep_alive)
    source.checksums  # noqa: B018 (Read now, so that a bad table stops a job before it starts.)
    samples, features, alleles = (read_labels(seal, name) for name in ("sample", "feature", "alleles"))
    return Block(source, samples, features, str(seal.location), alleles, tuple(source.attributes["notes"]))


def write_description(location: Location, grid: ChunkGrid, checksums: np.ndarray, block: Block) -> None:
    """Write all of a store but the chunks of its values, and the seal."""
    attributes: dict[str, Any] = {"n_samples": block.shape[0], "notes": block.notes}
    if grid.name == GENOTYPES:
        attributes["encoding"] = "4 samples a byte, lowest bits first; copies of allele 1: 00=2, 01=missing, 10=1, 11=0"
    grid.write_metadata(location, ["feature", "sample_byte" if grid.name == GENOTYPES else "sample"], attributes)
    table = ChunkGrid("checksums", grid.counts, grid.counts, np.dtype(np.uint32))
    table.write_metadata(location, ["feature_chunk", "sample_chunk"], {})
    table.write_chunk(location, 0, 0, checksums)
    for name, labels, dimensions in (
        ("sample", block.sample_ids, ["sample"]),
        ("feature", block.feature_ids, ["feature"]),
        ("alleles", block.alleles, ["feature", "allele"]),
    ):
        if labels is not None:
            write_labels(location, name, labels, dimensions)
