"""Outputs that appear whole or not at all, on a disk or at a URL."""

from __future__ import annotations

import ctypes
import errno
import glob
import json
import os
import platform
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import psutil
from filelock import FileLock, Timeout

from moss_ooc.blocks.location import Location
from moss_ooc.blocks.scratch import check_disk
from moss_ooc.blocks.seal import MOVED, ROOT, VALUE_CHUNK, find_seal, noun, read_root, read_seal, write_seal
from moss_ooc.messages import examples

# This file lies in a draft from its first moment, so a draft without it has been tampered with or is out of reach.
CLAIM = ".writing"
_DESKTOP_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")
_WORKING_FOLDER, _RENAME_EXCHANGE = -100, 2


@contextmanager
def replacing(
    path: str | os.PathLike[str],
    kind: str,
    overwrite: bool = False,
    *,
    nbytes: float = 0,
    storage_options: Mapping[str, Any] | None = None,
) -> Iterator[Location]:
    """Yield a draft to write a Zarr v3 group into, then seal it and put it at `path`.

    Write to ``draft.zarr_store()`` with ``mode="a"``, and leave the root attribute ``moss_ooc`` alone. If the
    body raises or the process dies, what was at `path` stays. `nbytes` is the disk space to check for first.
    """
    target = Location(path, storage_options)
    draft = target.sibling(f".{target.name}.partial-{uuid4().hex}")
    with _on_disk(target.folder) if target.folder else _at_url(target, draft):
        check_replaceable(target, kind, overwrite)
        if target.folder:
            check_disk(target.folder.parent, nbytes, f"Writing {target}")
        try:
            draft.create(CLAIM)
            yield draft
            keys = list(draft.list_files())
            if CLAIM not in keys:
                raise OSError(f"The unfinished copy of {target} was removed while it was written. Write it again.")
            write_seal(draft, kind, [key for key in keys if key != CLAIM])
            # Again, because a long write leaves time for someone to put files there.
            old = check_replaceable(target, kind, overwrite)
            if target.folder and draft.folder:
                _move_into_place(draft.folder, target.folder, bool(old))
            else:
                _copy_into_place(draft, target, [key for key in old if not VALUE_CHUNK.fullmatch(key)])
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise OSError(
                error.errno, f"{target} was not written, for lack of disk space; what was there is unchanged. {error}"
            ) from error


def open_group(path: str | os.PathLike[str], kind: str, *, storage_options: Mapping[str, Any] | None = None) -> Any:
    """The read-only ``zarr.Group`` that `replacing` published, once its kind, version and every file are checked.

    Give its ``store`` to xarray, with ``consolidated=False``.
    """
    import zarr

    seal = read_seal(Location(path, storage_options), kind)
    seal.location.each(lambda key: len(seal.read(key)), seal.files)
    return zarr.open_group(seal.location.zarr_store(read_only=True), mode="r", use_consolidated=False)


def check_replaceable(target: Location, kind: str, overwrite: bool) -> list[str]:
    """The files that writing to `target` would replace. Raises unless all of them may go."""
    if not target.has("") and next(target.list_files(), None) is None:
        return []
    seal = find_seal(target)
    if seal is None or seal.kind != kind:
        raise FileExistsError(
            f"{target} already exists and is not a moss_ooc {noun(kind)}, so it is never overwritten. "
            "Choose another path, or remove it yourself."
        )
    if not overwrite:
        raise FileExistsError(f"{target} already exists. Choose another path, or pass overwrite=True (--overwrite).")
    keys = list(target.list_files())
    ours = {ROOT, *seal.files}
    others = [
        key
        for key in keys
        if key not in ours and not VALUE_CHUNK.fullmatch(key) and key.rpartition("/")[2] not in _DESKTOP_LITTER
    ]
    if others:
        raise FileExistsError(
            f"{target} also holds files that moss_ooc did not write ({examples(others)}), so it is not overwritten. "
            "Move them out, or choose another path."
        )
    return keys


@contextmanager
def _on_disk(folder: Path) -> Iterator[None]:
    """Be the only writer of a folder, and clear away drafts before and after."""
    if folder == Path.cwd() or os.path.ismount(folder):
        raise FileExistsError(f"{folder} is the working folder or a whole disk. Name a new folder inside it.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f".{folder.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise FileExistsError(f"Another job is writing {folder}. Wait for it, or choose another path.") from None
    try:
        _tidy(folder)
        yield
    finally:
        _tidy(folder)
        with suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()


def _tidy(folder: Path) -> None:
    retired = _retired(folder)
    if retired.exists() and not folder.exists():
        retired.rename(folder)
    for leftover in (retired, *folder.parent.glob(f".{glob.escape(folder.name)}.partial-" + "[0-9a-f]" * 32)):
        # These two go first, so that a half-removed folder can neither be published nor opened.
        for name in (CLAIM, ROOT):
            with suppress(OSError):
                (leftover / name).unlink()
        shutil.rmtree(leftover, ignore_errors=True)


def _retired(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.replaced")


def _move_into_place(draft: Path, folder: Path, occupied: bool) -> None:
    (draft / CLAIM).unlink()
    if not occupied:
        for parent, _, _ in os.walk(folder, topdown=False):
            os.rmdir(parent)
        draft.rename(folder)
        return
    # The old output is about to go, so the new one has to survive a power cut.
    for path in filter(Path.is_file, draft.rglob("*")):
        with open(path, "r+b") as file:
            os.fsync(file.fileno())
    if not _exchange(draft, folder):
        folder.rename(_retired(folder))
        draft.rename(folder)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return rename is not None and not rename(
        _WORKING_FOLDER, bytes(first), _WORKING_FOLDER, bytes(second), _RENAME_EXCHANGE
    )


@contextmanager
def _at_url(target: Location, draft: Location) -> Iterator[None]:
    """Be the only writer of a URL, by a lock object that names the job and its draft."""
    lock, key = target.sibling(f".{target.name}.lock"), "owner.json"
    me = {"host": platform.node(), "pid": os.getpid(), "draft": draft.name}
    if lock.has(key):
        owner = json.loads(lock.read(key))
        if owner["host"] == me["host"] and not psutil.pid_exists(owner["pid"]):
            _discard(target.sibling(owner["draft"]), target)
            lock.remove([key])
    try:
        lock.write(key, json.dumps(me).encode(), exclusive=True)
    except FileExistsError:
        # A request that was repeated may have met its own first success.
        if (owner := json.loads(lock.read(key))) != me:
            raise FileExistsError(
                f"Another job (process {owner['pid']} on {owner['host']}) is writing {target}. Wait for it. "
                f"If it has died, remove {lock}/{key}."
            ) from None
    try:
        if moved := read_root(target).get(MOVED):
            _copy_into_place(target.sibling(moved["name"]), target, moved["replaces"])
        yield
    finally:
        with suppress(OSError):
            _discard(draft, target)
        lock.remove([key])


def _discard(draft: Location, target: Location) -> None:
    """Remove a draft, unless readers of the target are being sent to it."""
    keys = list(draft.list_files())
    if keys and read_root(target).get(MOVED, {}).get("name") != draft.name:
        draft.remove(keys)


def _copy_into_place(draft: Location, target: Location, replaces: list[str]) -> None:
    """Object stores cannot rename. So one write points readers at the complete draft until it has been copied."""
    pointer = {"must_understand": True, "name": draft.name, "replaces": replaces}
    root = draft.read(ROOT)
    target.write(ROOT, json.dumps({"zarr_format": 3, "node_type": "group", MOVED: pointer}).encode())
    keys = set(draft.list_files()) - {CLAIM}
    stale = set(target.list_files()) - keys
    target.remove(key for key in stale if key in replaces or VALUE_CHUNK.fullmatch(key))
    target.each(lambda key: target.copy_from(draft, key), keys - {ROOT})
    target.write(ROOT, root)
    _discard(draft, target)
