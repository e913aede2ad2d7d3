"""A folder on disk or at an fsspec URL. Remote calls are retried, and their errors hold no credentials."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from moss_ooc.blocks.raw import file_stamp
from moss_ooc.messages import require

Item = TypeVar("Item")
Result = TypeVar("Result")

CONCURRENT_REQUESTS = 8
_WAITS = (0.2, 0.8, 3.0)
_LASTING = (FileNotFoundError, FileExistsError, PermissionError)
_USER = re.compile(r"(?<=://)([^/@]*:.*|[^/]*)@")
_QUERY = re.compile(r"\?(\S*)")
_SECRET_NAME = re.compile("key|secret|token|pass|credential|auth|connection", re.IGNORECASE)


def is_url(path: object) -> bool:
    return isinstance(path, str) and "://" in path and not path.startswith("file://")


def redact(url: str | os.PathLike[str]) -> str:
    """A URL without its user, password and query, fit for messages and saved results. Paths are unchanged."""
    url = os.fspath(url)
    return _QUERY.sub("", _USER.sub("", url)) if "://" in url else url


def local_path(path: str | os.PathLike[str]) -> Path:
    name = os.fspath(path).removeprefix("file://")
    if re.match(r"[a-z][a-z0-9]+:/", name):
        raise ValueError(
            f"{redact(name.replace(':/', '://', 1))} is a URL that lost a slash. Give it as text, not a Path."
        )
    return Path(name).expanduser()


class Location:
    """Files by key (``"matrix/c/0/0"``) under one root. It prints without credentials.

    Attributes
    ----------
    folder
        The absolute path, or None for a URL.
    """

    def __init__(self, path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> None:
        self.folder = None if is_url(path) else local_path(path).resolve()
        self._url, self._options = os.fspath(path).rstrip("/"), dict(storage_options or {})

    def __repr__(self) -> str:
        return redact(self._url)

    @property
    def name(self) -> str:
        return self.folder.name if self.folder else redact(self._url).rpartition("/")[2]

    def sibling(self, name: str) -> Location:
        if self.folder:
            return Location(self.folder.with_name(name))
        parent = self._url.rpartition("/")[0]
        if parent.endswith(":/"):
            raise ValueError(f"{self} is a whole bucket. Name a folder inside it, such as {self}/rna.zarr.")
        return Location(f"{parent}/{name}", self._options)

    def read(self, key: str) -> bytes:
        if self.folder:
            return (self.folder / key).read_bytes()
        return self._call("read", key, lambda fs, root: fs.cat_file(f"{root}/{key}"))

    def create(self, key: str) -> None:
        """Make the root, with one empty file in it."""
        if self.folder:
            self.folder.mkdir()
        self.write(key, b"")

    def write(self, key: str, *parts: Any, exclusive: bool = False) -> None:
        """Write buffers as one file. With `exclusive`, raise FileExistsError rather than replace it."""
        if self.folder:
            # A late task must not bring a removed draft back.
            if self.folder.is_dir():
                (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
            with open(self.folder / key, "xb" if exclusive else "wb") as file:
                file.writelines(parts)
        else:
            data, mode = b"".join(parts), "create" if exclusive else "overwrite"
            self._call("write", key, lambda fs, root: fs.pipe_file(f"{root}/{key}", data, mode=mode))

    def has(self, key: str) -> bool:
        """Whether a file of that name exists. The key "" asks whether the root itself is a file."""
        if self.folder:
            return (self.folder / key).is_file()
        try:
            return self._call("read", key, lambda fs, root: fs.info(f"{root}/{key}".rstrip("/")))["type"] == "file"
        except FileNotFoundError:
            return False

    def list_files(self) -> Iterator[str]:
        """The keys of everything but folders, at any depth."""
        if self.folder:
            for parent, folders, files in os.walk(self.folder):
                prefix = Path(parent).relative_to(self.folder)
                links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
                yield from ((prefix / name).as_posix() for name in files + links)
        else:
            found = self._call("list", "", lambda fs, root: [name[len(root) + 1 :] for name in fs.find(root)])
            yield from (key for key in found if key and not key.endswith("/"))

    def stamps(self) -> list[tuple[str, object]]:
        """For every file, something that changes when the file does."""
        if self.folder:
            return [(key, file_stamp(f"{self.folder}/{key}")) for key in sorted(self.list_files())]
        found = self._call("list", "", lambda fs, root: fs.find(root, detail=True))
        marks = ("size", "ETag", "etag", "mtime", "LastModified")
        return [(name, [str(found[name].get(mark)) for mark in marks]) for name in sorted(found)]

    def remove(self, keys: Iterable[str]) -> None:
        keys = list(keys)
        if self.folder:
            for key in keys:
                (self.folder / key).unlink()
        elif keys:
            self._call("remove", keys[0], lambda fs, root: fs.rm([f"{root}/{key}" for key in keys]))

    def copy_from(self, other: Location, key: str) -> None:
        """Copy a file within one remote file system, on the server."""
        self._call("write", key, lambda fs, root: fs.cp_file(f"{other._remote[1]}/{key}", f"{root}/{key}"))

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Map a function that makes requests: one by one on a disk, several at a time at a URL."""
        if self.folder:
            return [function(item) for item in items]
        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            return list(pool.map(function, items))

    def zarr_store(self, read_only: bool = False) -> Any:
        """What Zarr and xarray take as ``store``."""
        from zarr.storage import FsspecStore, LocalStore

        if self.folder:
            return LocalStore(self.folder, read_only=read_only)
        fs, root = self._remote
        return FsspecStore.from_mapper(fs.get_mapper(root), read_only=read_only)

    def attempt(self, verb: str, key: str, request: Callable[[], Result]) -> Result:
        """Make a remote request, again after a wait if it fails in a way that may pass."""
        for wait in (*_WAITS, None):
            try:
                return request()
            except Exception as error:  # Each storage library has error classes of its own.
                kind = next((kind for kind in _LASTING if isinstance(error, kind)), OSError)
                cause = f"{type(error).__name__}: {self._without_secrets(str(error))}"
            if kind is not OSError or wait is None:
                break
            time.sleep(wait)
        # Raised out here so that the original error, which may quote a credential, is not attached.
        raise kind(f"Could not {verb} {f'{self}/{key}'.rstrip('/')} ({cause}). Check the address and your access.")

    @cached_property
    def _remote(self) -> tuple[Any, str]:
        from fsspec.core import url_to_fs

        if self._url.startswith(("s3://", "s3a://")):
            require("s3fs", "s3", f"Opening {self}")
        return url_to_fs(self._url, **self._options)

    def _call(self, verb: str, key: str, request: Callable[[Any, str], Result]) -> Result:
        fs, root = self._remote
        fs.invalidate_cache()
        return self.attempt(verb, key, lambda: request(fs, root))

    def _without_secrets(self, text: str) -> str:
        secrets = [*_secrets(self._options), *_secrets(os.environ)]
        for found in (*_USER.findall(self._url), *_QUERY.findall(self._url)):
            secrets += re.split("[:&/]", found) + re.split("[:&]", unquote(found))
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***") if len(secret) > 3 else text
        return redact(text)


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and _SECRET_NAME.search(name):
            yield value
