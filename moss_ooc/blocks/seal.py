"""The record that marks a Zarr group as ours and complete: its kind, format version and file checksums."""

from __future__ import annotations

import json
import re
import zlib
from dataclasses import dataclass
from typing import Any

from moss_ooc.blocks.location import Location
from moss_ooc.version import __version__

FORMAT_VERSION = 1
ROOT = "zarr.json"
ATTRIBUTE = "moss_ooc"
MOVED = "moss_ooc_moved_to"
# A block's values have too many chunks to list in the seal. The array "checksums" lists them instead.
VALUE_CHUNK = re.compile(r"(matrix|genotypes)/c/\d+/\d+")
_NOUNS = {"block": "block store", "fit": "saved fit"}


class DamagedStoreError(OSError):
    """Part of a store is missing, or is not what was written. `finding` says which part, and how."""

    finding = ""


@dataclass(frozen=True)
class Seal:
    """A complete output. `files` maps keys to the CRC-32 of what was written there."""

    location: Location
    kind: str
    files: dict[str, int]

    def read(self, key: str) -> bytes:
        """A listed file, checked."""
        try:
            data = self.location.read(key)
        except FileNotFoundError:
            raise damaged(self.location, key, "is missing") from None
        if zlib.crc32(data) != self.files.get(key):
            raise damaged(self.location, key, "fails its checksum")
        return data


def damaged(location: Location, key: str, problem: str, block_name: str | None = None) -> DamagedStoreError:
    part = "chunk" if "c" in key.split("/") else "file"
    finding = f"{part} {key} {problem}"
    where = str(location) if block_name is None else f"Block {block_name!r}: {location}"
    if location.folder and not location.folder.exists():
        return DamagedStoreError(
            f"{where} has been removed, or cannot be seen from this process. On a cluster, stores and the scratch "
            "folder have to lie where every worker can read them."
        )
    error = DamagedStoreError(
        f"{where}: {finding}. The store is damaged, or was replaced after it was opened. "
        "If opening it again does not help, copy or write it again; `moss-ooc verify` lists every bad chunk."
    )
    error.finding = finding
    return error


def noun(kind: str) -> str:
    return _NOUNS.get(kind, f"saved {kind} result")


def read_root(location: Location) -> dict[str, Any]:
    """The metadata of the Zarr v3 node there, or {} if there is none."""
    try:
        root = json.loads(location.read(ROOT))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValueError:
        root = None
    if not isinstance(root, dict):
        raise damaged(location, ROOT, "is not valid metadata")
    return root


def find_seal(location: Location) -> Seal | None:
    """The seal of the output there, or None if it has none. Raises if its format is too new."""
    root = read_root(location)
    if MOVED in root:
        location = location.sibling(root[MOVED]["name"])
        root = read_root(location)
    record = root.get("attributes", {}).get(ATTRIBUTE)
    if not isinstance(record, dict) or not isinstance(version := record.get("format_version"), int):
        return None
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{location} has format version {version}, which is newer than this moss_ooc ({__version__}) "
            f"can read: it knows versions up to {FORMAT_VERSION}. Upgrade moss_ooc."
        )
    if record.get("complete") is not True or not isinstance(record.get("files"), dict):
        return None
    return Seal(location, record.get("kind", ""), record["files"])


def read_seal(location: Location, kind: str | None = None) -> Seal:
    """As `find_seal`, but raises unless a complete output of that kind is there."""
    seal = find_seal(location)
    wanted = noun(kind) if kind else "store"
    if seal is None:
        if not location.has("") and next(location.list_files(), None) is None:
            raise FileNotFoundError(f"There is no {wanted} at {location}. Check the path.")
        raise ValueError(
            f"{location} is not a complete moss_ooc {wanted}: another program made it, or writing or copying it "
            "did not finish. Check the path, or write it again."
        )
    if kind not in (None, seal.kind):
        raise ValueError(f"{location} is a {noun(seal.kind)}, not a {wanted}. Check the path.")
    return seal


def write_seal(location: Location, kind: str, keys: list[str]) -> None:
    """Mark the group there as complete, keeping its other attributes."""
    listed = sorted(key for key in keys if key != ROOT and not (kind == "block" and VALUE_CHUNK.fullmatch(key)))
    checksums = location.each(lambda key: zlib.crc32(location.read(key)), listed)
    root = read_root(location) or {"zarr_format": 3, "node_type": "group"}
    root.setdefault("attributes", {})[ATTRIBUTE] = {
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "complete": True,
        "files": dict(zip(listed, checksums, strict=True)),
    }
    location.write(ROOT, json.dumps(root, indent=1).encode())
