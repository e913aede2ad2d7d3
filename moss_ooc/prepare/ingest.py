"""Put blocks into stores, and check stores."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from moss_ooc.blocks.atomic import replacing
from moss_ooc.blocks.block import Block
from moss_ooc.blocks.casting import working_dtype
from moss_ooc.blocks.location import Location, is_url
from moss_ooc.blocks.opening import open_block
from moss_ooc.blocks.scratch import ScratchFolder
from moss_ooc.blocks.seal import DamagedStoreError, noun, read_seal
from moss_ooc.blocks.store import StoreSource, open_store
from moss_ooc.engine.reduction import Partial, reduce_pieces
from moss_ooc.messages import counted
from moss_ooc.prepare.copying import stage_values, write_store
from moss_ooc.progress import Progress

_CHUNKS_PER_TASK = 16


def ingest(
    source: Any,
    path: str | os.PathLike[str],
    *,
    orientation: str | None = None,
    overwrite: bool = False,
    dtype: np.typing.DTypeLike | None = None,
    chunks: tuple[int, int] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **reader_options: Any,
) -> Block:
    """Stream any input into a checksummed Zarr store that is laid out for fast passes.

    The store appears only once it is complete. If the job fails or is killed, what was at `path` stays.

    Parameters
    ----------
    source, orientation, **reader_options
        As for `open_block`.
    path
        A folder, or an fsspec URL such as ``"s3://bucket/rna.zarr"``.
    overwrite
        Replace a block store at `path`. Nothing else is ever replaced.
    dtype
        Type to store. Default: the input's own, and two bits for genotypes. ``"float32"`` rounds longer
        floats to about 7 digits; any other change of a value is refused.
    chunks
        (features, samples) in a chunk. Default: up to 4 MB, with all samples unless there are very many.
    storage_options
        For fsspec, where `source` or `path` is a URL.

    Returns
    -------
    Block
        The new store, opened.
    """
    stored = None if dtype is None else working_dtype(dtype, "The dtype asked for")
    if any(map(is_url, source if isinstance(source, list | tuple) else [source])):
        reader_options["storage_options"] = storage_options
    with replacing(path, "block", overwrite, storage_options=storage_options) as draft:
        block = open_block(source, orientation=orientation, **reader_options)
        if stored == np.float32 and block.source.dtype == np.float64:
            block = replace(block, notes=(*block.notes, "Values were rounded from float64 to float32, as asked."))
        write_store(block, draft, dtype=stored, chunks=chunks)
    return open_store(read_seal(Location(path, storage_options), "block"))


def stage(block: Block) -> Block:
    """The same block, read from a scratch store that is removed once nothing refers to it."""
    return replace(block, source=stage_values(block, ScratchFolder()))


@dataclass(frozen=True)
class Verified:
    """A store in which every chunk is as it was written."""

    path: str
    kind: str
    n_files: int

    def __str__(self) -> str:
        return f"{self.path} is an intact {noun(self.kind)}: {counted(self.n_files, 'file')} checked."


def verify(path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None) -> Verified:
    """Read every chunk of a block store or a saved result, and check it against its checksum.

    Parameters
    ----------
    path
        A folder, or an fsspec URL.
    storage_options
        For fsspec.

    Returns
    -------
    Verified
        What was checked.

    Raises
    ------
    OSError
        If anything is missing, cut short, changed or misplaced. The message names every bad chunk.
    """
    seal = read_seal(Location(path, storage_options))
    problems = _problems(seal.location, [partial(seal.read, key) for key in seal.files])
    n_files = len(seal.files)
    # Without their description and their checksums, the chunks of values cannot be judged.
    if seal.kind == "block" and not _problems(seal.location, [lambda: StoreSource(seal).checksums]):
        source = StoreSource(seal)
        chunks = list(product(*map(range, source.grid.counts)))
        pieces = [chunks[start : start + _CHUNKS_PER_TASK] for start in range(0, len(chunks), _CHUNKS_PER_TASK)]
        with Progress(f"Checking {seal.location}", len(pieces)) as progress:
            problems += reduce_pieces(_check_chunks, source, pieces, on_done=lambda _: progress.advance(1))["problems"]
        n_files += len(chunks)
    if problems:
        heading = f"{seal.location} is damaged in {counted(len(problems), 'file')}. Copy or write it again."
        raise DamagedStoreError("\n  ".join([heading, *problems]))
    return Verified(str(seal.location), seal.kind, n_files)


def _check_chunks(source: StoreSource, chunks: list[tuple[int, ...]]) -> Partial:
    return {"problems": _problems(source.location, [partial(source.checked_bytes, *chunk) for chunk in chunks])}


def _problems(location: Location, reads: list[Callable[[], object]]) -> list[str]:
    def problem(read: Callable[[], object]) -> str:
        try:
            read()
        except DamagedStoreError as error:
            if not error.finding:
                raise
            return error.finding
        return ""

    return list(filter(None, location.each(problem, reads)))
