"""The few Zarr v3 array encodings that a block store uses, without Zarr's import time and copies."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from crc32c import crc32c

from moss_ooc.blocks.block import TEXT
from moss_ooc.blocks.location import Location
from moss_ooc.blocks.seal import Seal

CHECKSUM_BYTES = 4
_LABELS_PER_CHUNK = 2**17
# Blocks often have the same samples, whose IDs are then decoded and held once.
_OPEN_LABELS: WeakValueDictionary[bytes, np.ndarray] = WeakValueDictionary()
# LZ4 on bit planes packs counts as tightly as Zstd on bytes, and decodes two to four times as fast.
_BLOSC_NAME, _BLOSC_LEVEL = "lz4", 5


@dataclass(frozen=True)
class ChunkGrid:
    """A two-dimensional array of numbers in equal chunks, each followed by its CRC-32C."""

    name: str
    shape: tuple[int, int]
    chunk: tuple[int, int]
    dtype: np.dtype
    compressed: bool = False

    @classmethod
    def from_metadata(cls, name: str, metadata: dict[str, Any]) -> ChunkGrid:
        chunk = tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"])
        compressed = any(codec["name"] == "blosc" for codec in metadata["codecs"])
        return cls(name, tuple(metadata["shape"]), chunk, np.dtype(metadata["data_type"]), compressed)

    @property
    def counts(self) -> tuple[int, int]:
        return -(-self.shape[0] // self.chunk[0]), -(-self.shape[1] // self.chunk[1])

    @property
    def chunk_bytes(self) -> int:
        return self.chunk[0] * self.chunk[1] * self.dtype.itemsize

    def key(self, row: int, column: int) -> str:
        return f"{self.name}/c/{row}/{column}"

    def write_metadata(self, location: Location, dimensions: list[str], attributes: dict[str, Any]) -> None:
        codecs: list[dict[str, Any]] = [{"name": "bytes", "configuration": {"endian": "little"}}]
        if self.compressed:
            blosc = {"cname": _BLOSC_NAME, "clevel": _BLOSC_LEVEL, "shuffle": "bitshuffle", "blocksize": 0}
            codecs.append({"name": "blosc", "configuration": {**blosc, "typesize": self.dtype.itemsize}})
        _write_metadata(location, self.name, self.shape, self.chunk, self.dtype.name, codecs, dimensions, attributes)

    def write_chunk(self, location: Location, row: int, column: int, values: np.ndarray) -> int:
        """Store one chunk, padded with zeros to the full shape, and return its checksum."""
        if values.shape != self.chunk or not values.flags.c_contiguous:
            whole = np.zeros(self.chunk, self.dtype)
            copy_in_cache(values, whole[: values.shape[0], : values.shape[1]])
            values = whole
        body: Any = values.data
        if self.compressed:
            from numcodecs import Blosc

            body = Blosc(_BLOSC_NAME, _BLOSC_LEVEL, Blosc.BITSHUFFLE).encode(values)
        return _write_checksummed(location, self.key(row, column), body)

    def decode(self, body: memoryview, out: np.ndarray) -> None:
        """Fill a whole chunk from its stored bytes, less the checksum."""
        if self.compressed:
            from numcodecs import Blosc

            Blosc().decode(body, out)
        else:
            out[...] = np.frombuffer(body, self.dtype).reshape(self.chunk)


def copy_in_cache(values: np.ndarray, out: np.ndarray) -> None:
    """``out[...] = values``, in strips when that transposes, so that each cache line is fetched once."""
    step = max(values.shape[1], 1) if values.strides[1] == values.itemsize else 256
    for start in range(0, values.shape[1], step):
        out[:, start : start + step] = values[:, start : start + step]


def write_labels(location: Location, name: str, labels: np.ndarray, dimensions: list[str]) -> None:
    from numcodecs import VLenUTF8, Zstd

    count = -(-len(labels) // _LABELS_PER_CHUNK)
    chunk = (-(-len(labels) // count), *labels.shape[1:])
    codecs = [
        {"name": "vlen-utf8", "configuration": {}},
        {"name": "zstd", "configuration": {"level": 1, "checksum": False}},
    ]
    _write_metadata(location, name, labels.shape, chunk, "string", codecs, dimensions, {})
    for index in range(count):
        part = labels[index * chunk[0] : (index + 1) * chunk[0]]
        whole = np.full(chunk, "", object)
        whole[: len(part)] = part
        body = Zstd(1).encode(VLenUTF8().encode(whole.ravel()))
        _write_checksummed(location, _label_key(name, index, labels.ndim), body)


def read_labels(seal: Seal, name: str) -> np.ndarray | None:
    """The text array of that name, or None if the store has none."""
    if f"{name}/zarr.json" not in seal.files:
        return None
    from numcodecs import VLenUTF8, Zstd

    metadata = json.loads(seal.read(f"{name}/zarr.json"))
    shape, chunk = metadata["shape"], metadata["chunk_grid"]["configuration"]["chunk_shape"]
    starts = range(0, shape[0], chunk[0])
    bodies = [seal.read(_label_key(name, index, len(shape)))[:-CHECKSUM_BYTES] for index in range(len(starts))]
    content = hashlib.sha256(b"".join([repr(shape).encode(), *bodies])).digest()
    if (labels := _OPEN_LABELS.get(content)) is None:
        labels = np.empty(shape, TEXT)
        for start, body in zip(starts, bodies, strict=True):
            labels[start : start + chunk[0]] = VLenUTF8().decode(Zstd().decode(body)).reshape(chunk)[: shape[0] - start]
        labels.flags.writeable = False
        _OPEN_LABELS[content] = labels
    return labels


def _label_key(name: str, index: int, ndim: int) -> str:
    return f"{name}/c/{index}" + "/0" * (ndim - 1)


def _write_checksummed(location: Location, key: str, body: Any) -> int:
    checksum = crc32c(body)
    location.write(key, body, checksum.to_bytes(CHECKSUM_BYTES, "little"))
    return checksum


def _write_metadata(
    location: Location,
    name: str,
    shape: tuple[int, ...],
    chunk: tuple[int, ...],
    data_type: str,
    codecs: list[Any],
    dimensions: list[str],
    attributes: dict[str, Any],
) -> None:
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": data_type,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": "" if data_type == "string" else 0,
        "codecs": [*codecs, {"name": "crc32c"}],
        "dimension_names": dimensions,
        "attributes": attributes,
    }
    location.write(f"{name}/zarr.json", json.dumps(metadata, indent=1, default=int).encode())
