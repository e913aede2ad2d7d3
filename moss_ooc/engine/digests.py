"""Digests of requests and arguments that are the same in every process."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from numbers import Number
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from moss_ooc.blocks.block import Block
from moss_ooc.blocks.source import Source


def digest(value: Any, fingerprint: Callable[[Source], str]) -> str:
    """Sources count by their fingerprints, so neither their paths nor their credentials matter."""
    # Folds and blocks share most of their operands. Holding each one keeps its id from being used again.
    met: dict[int, Any] = {}
    places: dict[int, bytes] = {}

    def of(item: Any) -> bytes:
        if item is None or isinstance(item, str | bytes | Number | np.generic | np.dtype | slice | range | type):
            return repr(item.item() if isinstance(item, np.generic) else item).encode() + b"\0"
        if id(item) not in met:
            met[id(item)], places[id(item)] = item, b"cycle"
            own = hashlib.sha256()
            if isinstance(item, np.ndarray) and item.dtype.kind in "biufc":
                own.update(f"{item.dtype.str}{item.shape}".encode())
                own.update(np.ascontiguousarray(item).data)
            else:
                for part in _parts(item, fingerprint):
                    own.update(of(part))
            places[id(item)] = own.digest()
        return places[id(item)]

    return hashlib.sha256(of(value)).hexdigest()[:32]


def _parts(item: Any, fingerprint: Callable[[Source], str]) -> list[Any]:
    if isinstance(item, Source):
        whole = getattr(item, "whole", None)
        return [fingerprint(item)] if whole is None else [whole, getattr(item, "index", None)]
    if isinstance(item, Block):
        return [item.source]
    if isinstance(item, Mapping):
        return list(item.items())
    if isinstance(item, list | tuple):
        return list(item)
    if isinstance(item, set | frozenset):
        return sorted(map(repr, item))
    if isinstance(item, os.PathLike):
        return [os.fspath(item)]
    if isinstance(item, partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, FunctionType):
        return [item.__module__, item.__qualname__, *(cell.cell_contents for cell in item.__closure__ or ())]
    if isinstance(item, np.random.Generator):
        return [item.bit_generator.state]
    if is_dataclass(item):
        return [type(item), *(getattr(item, field.name) for field in fields(item) if field.compare)]
    if hasattr(item, "__array__"):
        values = np.asarray(item)
        return [values if values.dtype.kind in "biufc" else repr(values.tolist()), getattr(item, "axes", [])[:]]
    return [type(item), getattr(item, "__dict__", None)]
