"""Check stores and saved results against their checksums."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from moss_ooc.blocks.location import Location
from moss_ooc.blocks.seal import DamagedStoreError, noun, read_seal
from moss_ooc.blocks.store import StoreSource
from moss_ooc.engine.reduction import Partial, reduce_pieces
from moss_ooc.messages import counted
from moss_ooc.progress import Progress

_CHUNKS_PER_TASK = 16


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
