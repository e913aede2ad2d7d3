"""Copy a block into a store, a few chunks a task, on threads or on a cluster."""

from __future__ import annotations

import math
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral

import numpy as np

from moss_ooc import settings
from moss_ooc.blocks import layout
from moss_ooc.blocks.atomic import CLAIM
from moss_ooc.blocks.block import Block
from moss_ooc.blocks.casting import BadValue, checked_cast
from moss_ooc.blocks.chunks import ChunkGrid
from moss_ooc.blocks.location import CONCURRENT_REQUESTS, Location
from moss_ooc.blocks.scratch import ScratchFolder, check_disk
from moss_ooc.blocks.seal import read_seal, write_seal
from moss_ooc.blocks.source import Source
from moss_ooc.blocks.spans import even_edges, slices
from moss_ooc.blocks.store import GENOTYPES, MATRIX, StoreSource, write_description
from moss_ooc.blocks.views import leaves
from moss_ooc.engine.reduction import Partial, active_client, reduce_pieces
from moss_ooc.messages import size_text
from moss_ooc.progress import Progress

Piece = tuple[slice, slice]

# Going through a scratch copy costs a write and a read more, so it pays beyond this many reads of the source.
_MOST_REREADING = 3.0
_MOST_CHUNKS = 10_000_000
# However much memory is free, a task takes no more than this beyond what one chunk needs.
_TASK_BYTES = 2**28
# How well values compress is unknown beforehand. A disk with less than this share of their size is hopeless.
_BEST_COMPRESSION = 0.02
# The rest of the free memory is for what the allocator keeps between pieces.
_USABLE = 0.7


@dataclass(frozen=True)
class _Job:
    source: Source
    grid: ChunkGrid
    draft: Location

    @property
    def per_column(self) -> int:
        """Samples in one stored column."""
        return 4 if self.grid.name == GENOTYPES else 1

    @property
    def chunk(self) -> layout.Extent:
        return self.grid.chunk[0], self.grid.chunk[1] * self.per_column

    @property
    def cell_bytes(self) -> float:
        return self.grid.dtype.itemsize / self.per_column

    @property
    def chunk_memory(self) -> int:
        """A cast, a padded copy and an encoding, for each chunk that is being written."""
        widest = 1 if self.per_column == 4 else max(1, self.source.dtype.itemsize // self.grid.dtype.itemsize)
        return 3 * widest * self.grid.chunk_bytes * (1 if self.draft.folder else CONCURRENT_REQUESTS)


def write_store(
    block: Block,
    draft: Location,
    *,
    dtype: np.dtype | None = None,
    chunks: layout.Extent | None = None,
    labelled: bool = True,
) -> None:
    """Write a block's values and labels into a claimed draft, for the caller to seal."""
    source = block.source
    grid = _grid(source, dtype, chunks)
    if draft.folder:
        nbytes = math.prod(grid.counts) * grid.chunk_bytes * (_BEST_COMPRESSION if grid.compressed else 1)
        check_disk(draft.folder, nbytes, f"Storing {block.origin}")
    job = _Job(source, grid, draft)
    local = source.resident or source.needs_staging or any(getattr(part, "keep_alive", None) for part in leaves(source))
    threads, memory = _share_memory(job, block.origin, local)
    memory = min(memory, _TASK_BYTES + 2 * layout.piece_memory(source, job.chunk, job.cell_bytes))
    piece = layout.choose_piece(source, job.chunk, job.cell_bytes, memory)
    with ExitStack() as stack:
        if chunks is None and math.prod(layout.rereading(source, piece)) > _MOST_REREADING:
            halfway = layout.halfway_chunk(source, piece, job.cell_bytes, memory)
            job = replace(job, source=stage_values(block, stack.enter_context(ScratchFolder()), dtype, halfway))
            piece, local = layout.choose_piece(job.source, job.chunk, job.cell_bytes, memory), True
        try:
            checksums = _copy(job, piece, threads, local, f"Storing {block.origin}")
        except BadValue as bad:
            raise bad.labelled(block) from None
    write_description(draft, grid, checksums, block if labelled else Block(source))


def stage_values(
    block: Block, folder: ScratchFolder, dtype: np.dtype | None = None, chunks: layout.Extent | None = None
) -> StoreSource:
    """A copy of a block's values in a scratch folder, which stays as long as the copy is referenced."""
    draft = Location(folder.path / "block.zarr")
    draft.create(CLAIM)
    write_store(block, draft, dtype=dtype, chunks=chunks, labelled=False)
    write_seal(draft, "block", list(draft.list_files()))
    return StoreSource(read_seal(draft), keep_alive=folder)


def _grid(source: Source, dtype: np.dtype | None, chunks: layout.Extent | None) -> ChunkGrid:
    packed = source.packed and dtype is None
    dtype = source.dtype if dtype is None else dtype
    if chunks is None:
        chunks = layout.choose_chunk(source, 0.25 if packed else dtype.itemsize)
    elif np.shape(chunks) != (2,) or not all(isinstance(size, Integral) and size > 0 for size in chunks):
        raise ValueError(f"chunks={chunks!r} is not possible. Give two positive whole numbers: (features, samples).")
    n_features, n_samples = source.shape
    height, width = min(int(chunks[0]), n_features), min(int(chunks[1]), -(-n_samples // 64) * 64)
    if packed:
        grid = ChunkGrid(GENOTYPES, (n_features, -(-n_samples // 4)), (height, -(-width // 4)), dtype)
    else:
        compressed = dtype.kind != "f" or any(getattr(part, "sparse", False) for part in leaves(source))
        grid = ChunkGrid(MATRIX, source.shape, (height, width), dtype, compressed)
    if math.prod(grid.counts) > _MOST_CHUNKS:
        raise ValueError(f"chunks={chunks!r} makes more than {_MOST_CHUNKS:,} files. Choose larger chunks.")
    return grid


def _share_memory(job: _Job, origin: str, local: bool) -> tuple[int, float]:
    """How many tasks run at once, and the bytes that each may spend on what it reads."""
    free, threads = float(settings.free_memory()), settings.current().threads
    least = job.chunk_memory + layout.piece_memory(job.source, job.chunk, job.cell_bytes)
    client = None if local else active_client()
    if client is not None:
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        shares = [0.4 * worker["memory_limit"] / worker["nthreads"] for worker in workers if worker["memory_limit"]]
        return threads, min(shares, default=free / threads) - job.chunk_memory
    if least > free:
        raise ValueError(
            f"{origin}: copying one chunk takes {size_text(least)} of memory, but only {size_text(free)} is left. "
            "Raise the memory option, or save the input in smaller chunks."
        )
    # Fewer threads that each hold a whole stored piece beat more that read it again and again.
    uncut = job.chunk_memory + layout.piece_memory(job.source, layout.stored_extent(job.source), job.cell_bytes)
    threads = max(1, min(threads, int(_USABLE * free // max(least, uncut))))
    return threads, _USABLE * free / threads - job.chunk_memory


def _copy(job: _Job, piece: layout.Extent, threads: int, local: bool, label: str) -> np.ndarray:
    """Write every chunk, and return their checksums."""
    down, across = map(slices, map(even_edges, job.source.shape, piece))
    pieces = list(product(down, across))
    with Progress(label, len(pieces)) as progress:
        written = reduce_pieces(
            _copy_piece, job, pieces, threads=threads, local=local, on_done=lambda _: progress.advance(1)
        )
    if "faults" in written:
        raise written["faults"][0]
    if "skipped" in written:
        raise OSError(f"{job.draft} was removed while it was written, or some workers cannot see it.")
    rows, columns, values = np.array(written["checksums"]).T
    checksums = np.zeros(job.grid.counts, np.uint32)
    checksums[rows, columns] = values
    return checksums


def _copy_piece(job: _Job, piece: Piece) -> Partial:
    """A fault withdraws the draft's claim, which stops the other tasks.

    It is returned, not raised, so that no task is still writing when the draft is cleared away.
    """
    if job.draft.folder and not job.draft.folder.is_dir():
        raise FileNotFoundError(
            f"The folder being written, {job.draft}, cannot be seen from this process. "
            "On a cluster, write to a place that every worker shares."
        )
    if not job.draft.has(CLAIM):
        return {"skipped": 1}
    try:
        return {"checksums": _write_chunks(job, piece)}
    except (ValueError, OSError) as fault:
        with suppress(OSError):
            job.draft.remove([CLAIM])
        return {"faults": [fault]}


def _write_chunks(job: _Job, piece: Piece) -> list[tuple[int, int, int]]:
    """The row, column and checksum of each chunk written."""
    features, samples = piece
    values = job.source.read(features, samples) if job.per_column == 4 else job.source.read_values(features, samples)
    height, width = job.grid.chunk

    def write(corner: tuple[int, int]) -> tuple[int, int, int]:
        top, left = corner
        feature, sample = features.start + top, samples.start + left * job.per_column
        row, column = feature // height, sample // job.chunk[1]
        part = checked_cast(values[top : top + height, left : left + width], job.grid.dtype, (feature, sample))
        return row, column, job.grid.write_chunk(job.draft, row, column, part)

    corners = product(range(0, values.shape[0], height), range(0, values.shape[1], width))
    return job.draft.each(write, corners)
