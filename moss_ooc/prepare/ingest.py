"""Put blocks into stores."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from moss_ooc.blocks.atomic import replacing
from moss_ooc.blocks.block import Block
from moss_ooc.blocks.casting import working_dtype
from moss_ooc.blocks.location import Location, is_url
from moss_ooc.blocks.opening import open_block
from moss_ooc.blocks.scratch import ScratchFolder
from moss_ooc.blocks.seal import read_seal
from moss_ooc.blocks.store import open_store
from moss_ooc.prepare.copying import stage_values, write_store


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
