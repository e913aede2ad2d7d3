"""Operands on their way to workers, and the tasks that open them there."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
from cloudpickle import Pickler

from moss_ooc.engine.reduction import Partial, add, is_rows
from moss_ooc.engine.worker_limits import tuned_for_tiles

# Smaller arrays are not worth a name of their own.
_NAMED_BYTES = 2**10


@dataclass(repr=False)
class Parcel:
    """A pickle, the names of its arrays in order, and some or all of those arrays by name.

    An array is named by its content, so that it travels once however many operands hold it. Dask sees only
    bytes, and so cannot print a source's credentials when it logs a failed task.
    """

    header: bytes
    names: list[bytes]
    arrays: dict[bytes, np.ndarray]

    def __sizeof__(self) -> int:
        return len(self.header) + sum(array.nbytes for array in self.arrays.values())

    def open(self, rest: Parcel | None = None) -> Any:
        arrays = self.arrays | (rest.arrays if rest else {})
        return pickle.loads(self.header, buffers=[arrays[name].data for name in self.names])


def pack(value: Any, on_object: Callable[[object], None] = lambda value: None) -> Parcel:
    """The value as a parcel whose arrays are views of its own. ``on_object`` sees each instance inside it."""
    names, arrays, file = [], {}, BytesIO()

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        raw = buffer.raw()
        if raw.nbytes >= _NAMED_BYTES:
            names.append(hashlib.sha256(raw).digest()[:16])
            arrays[names[-1]] = np.frombuffer(raw, np.uint8)
        return raw.nbytes < _NAMED_BYTES

    class Watching(Pickler):
        def reducer_override(self, inner: object) -> Any:
            on_object(inner)
            return super().reducer_override(inner)

    Watching(file, protocol=5, buffer_callback=stays_inside).dump(value)
    return Parcel(file.getvalue(), names, arrays)


def run_batch(shared: Parcel, shared_rest: Parcel | None, pieces: Parcel, pieces_rest: Parcel | None) -> Partial:
    """Work through neighbouring pieces on a worker, and add them up there."""
    work, operands = shared.open(shared_rest)
    total: Partial = {}
    with tuned_for_tiles():
        for piece in pieces.open(pieces_rest):
            total = add(total, work(operands, piece))
    return total


def rows_of(partial: Partial) -> Partial:
    return {key: value for key, value in partial.items() if is_rows(key)}


def add_sums(*partials: Partial) -> Partial:
    return add(*({key: value for key, value in partial.items() if not is_rows(key)} for partial in partials))
