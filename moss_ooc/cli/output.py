"""The folder that a command writes, on a disk or at a URL.

A manifest in it lists each file that was written there, with its checksum. Only such files are ever replaced.
"""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from moss_ooc.blocks.atomic import check_replaceable
from moss_ooc.blocks.location import Location, is_url
from moss_ooc.blocks.scratch import ScratchFolder
from moss_ooc.blocks.seal import ROOT
from moss_ooc.cli.signals import uninterrupted
from moss_ooc.messages import examples

MANIFEST, REPORT = "moss-ooc.json", "report.html"
STORES = {"fit.zarr": "fit", "cv.zarr": "cross-validation"}
_PIECE_BYTES = 2**22


def inside(folder: str, name: str) -> str:
    """The path or URL of something in a folder. A URL's query stays at its end."""
    base, mark, query = folder.partition("?") if is_url(folder) else (folder, "", "")
    return f"{base.rstrip('/')}/{name}{mark}{query}"


def read_manifest(location: Location) -> dict[str, Any] | None:
    if not location.has(MANIFEST):
        return None
    with suppress(ValueError):
        manifest = json.loads(location.read(MANIFEST))
        if isinstance(manifest, dict) and isinstance(manifest.get("files"), dict) and "command" in manifest:
            return manifest
    raise FileExistsError(f"{location}/{MANIFEST} is damaged, or moss-ooc did not write it. Remove or rename it.")


class Output:
    """Refuses at once, before any long work, a place that could not be written or holds what must not be replaced.

    `names` are the files that may be written. With `adding`, they join the results that are there.
    Otherwise they are a new run, and replace all of an old one.
    """

    def __init__(
        self,
        path: str,
        command: str,
        names: Iterable[str],
        *,
        overwrite: bool = False,
        inputs: Iterable[str] = (),
        storage_options: Mapping[str, Any] | None = None,
        adding: bool = False,
    ) -> None:
        self.path, self.location = path, Location(path, storage_options)
        self._access, self._overwrite, self._inputs = storage_options, overwrite, list(map(Location, inputs))
        self._written: list[str] = []
        self._check_place()
        old = read_manifest(self.location) or {"command": command, "files": {}}
        self.command, self._files = old["command"] if adding else command, old["files"]
        self._stale_files = [] if adding else [key for key in self._files if self.location.has(key)]
        self._stale_stores = [] if adding else [name for name in STORES if self._check_store(name)]
        for key in dict.fromkeys([*names, *self._stale_files]):
            self._check_file(key)

    def save(self, results: Mapping[str, Any]) -> None:
        """Save results by the names of their stores, and clear away what an earlier run left."""
        with uninterrupted():
            for name, result in results.items():
                result.save(inside(self.path, name), overwrite=self._overwrite, storage_options=self._access)
                self._written.append(name)
            self._stale_stores = [name for name in self._stale_stores if name not in results]
            self._publish({})

    @contextmanager
    def files(self) -> Iterator[Path]:
        """A local folder to write files into. They reach the output together, once all are whole."""
        with ScratchFolder() as scratch:
            draft = scratch.path / "output"
            draft.mkdir()
            yield draft
            written = {file.name: file for file in sorted(draft.iterdir(), key=lambda file: file.name == REPORT)}
            for key in written:
                self._check_file(key)
            with uninterrupted():
                self._publish(written)

    def __str__(self) -> str:
        """What has been written."""
        tables = sorted(name for name in self._written if name.endswith(".csv"))
        others = [name for name in self._written if name not in tables]
        return f"Wrote into {self.location}: {', '.join(others + tables)}"

    def _publish(self, written: Mapping[str, Path]) -> None:
        try:
            for name in self._stale_stores:
                if keys := self._check_store(name):
                    self._remove([f"{name}/{key}" for key in sorted(keys, key=lambda key: key != ROOT)])
            for key in self._stale_files:
                if self._is_ours(key):
                    self._remove([key])
                del self._files[key]
            self._stale_stores, self._stale_files = [], []
            for key, file in written.items():
                checksum = _checksum(file)
                self._put(key, file)
                self._files[key] = checksum
                self._written.append(key)
        finally:
            with ScratchFolder() as scratch:
                record = scratch.path / MANIFEST
                record.write_text(json.dumps({"command": self.command, "files": self._files}, indent=1))
                self._put(MANIFEST, record)

    def _put(self, key: str, file: Path) -> None:
        if self.location.folder is None:
            self.location.write(key, file.read_bytes())
            return
        target = self.location.folder / key
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.partial-{uuid4().hex}")
        try:
            shutil.move(file, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def _remove(self, keys: list[str]) -> None:
        if (folder := self.location.folder) is None:
            self.location.remove(keys)
            return
        for key in keys:
            (folder / key).unlink()
            with suppress(OSError):
                for parent in Path(key).parents[:-1]:
                    (folder / parent).rmdir()

    def _check_place(self) -> None:
        if self.location.has("") or self.location.has(ROOT):
            raise FileExistsError(f"{self.location} is a file or a Zarr store. Give --out a folder for the results.")
        for source in self._inputs:
            if lies_in(self.location, source):
                raise ValueError(
                    f"{self.location} lies in the input {source}, which is never changed. Choose another --out."
                )
        if (folder := self.location.folder) is None:
            self.location.write(probe := f".probe-{uuid4().hex}", b"")
            self.location.remove([probe])
            return
        nearest = next(place for place in (folder, *folder.parents) if place.exists())
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise OSError(
                f"Cannot write to {self.location} ({nearest}: {error.strerror}). Choose another --out."
            ) from None

    def _check_store(self, name: str) -> list[str]:
        store = Location(inside(self.path, name), self._access)
        if keys := check_replaceable(store, STORES[name], self._overwrite):
            self._check_not_input(store)
        return keys

    def _check_file(self, key: str) -> None:
        if not self.location.has(key):
            if self.location.folder and os.path.lexists(self.location.folder / key):
                raise FileExistsError(f"{self.location}/{key} is in the way. Move it, or choose another --out.")
            return
        file = Location(inside(self.path, key))
        self._check_not_input(file)
        if not self._is_ours(key):
            cause = "was changed after moss-ooc wrote it" if key in self._files else "was not written by moss-ooc"
            raise FileExistsError(f"{file} {cause}, so it is never overwritten. Move it, or choose another --out.")
        if not self._overwrite:
            raise FileExistsError(f"{file} already exists. Choose another --out, or add --overwrite.")

    def _check_not_input(self, target: Location) -> None:
        if used := [source for source in self._inputs if lies_in(source, target)]:
            raise FileExistsError(f"{examples(used)} is an input, so it is never overwritten. Choose another --out.")

    def _is_ours(self, key: str) -> bool:
        if key not in self._files or key != os.path.basename(key) or not self.location.has(key):
            return False
        folder = self.location.folder
        return self._files[key] == (_checksum(folder / key) if folder else zlib.crc32(self.location.read(key)))


def lies_in(inner: Location, outer: Location) -> bool:
    if inner.folder and outer.folder:
        return inner.folder.is_relative_to(outer.folder)
    return not (inner.folder or outer.folder) and f"{inner}/".startswith(f"{outer}/")


def _checksum(path: Path) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while piece := file.read(_PIECE_BYTES):
            checksum = zlib.crc32(piece, checksum)
    return checksum
