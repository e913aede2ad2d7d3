"""Temporary folders that go when their job does, and the check that a disk has room."""

from __future__ import annotations

import errno
import os
import platform
import shutil
import tempfile
import weakref
import zlib
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

from moss_ooc import settings
from moss_ooc.messages import size_text

# Some shared file systems show a lock only on the node that took it, so each host sweeps only its own folders.
_PREFIX = f"moss-ooc-scratch-{zlib.crc32(platform.node().encode()):08x}-"
_LOCK = ".lock"
_CLAIMED = ".claimed"


class ScratchFolder:
    """A private folder, at `path`, that is removed when this object is collected or its process ends.

    A pickled copy only knows the path. What a killed job left is removed when the next folder is made.
    """

    def __init__(self) -> None:
        parent = Path(settings.current().scratch or tempfile.gettempdir()).expanduser().absolute()
        parent.mkdir(parents=True, exist_ok=True)
        _sweep(parent)
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        lock = FileLock(self.path / _LOCK, thread_local=False)
        self._remove = weakref.finalize(self, _remove, self.path, lock, os.getpid())
        # On a file system without locks the folder stays unclaimed, and so is never swept.
        with suppress(OSError, NotImplementedError):
            lock.acquire(timeout=0)
            (self.path / _CLAIMED).touch()

    def __enter__(self) -> ScratchFolder:
        return self

    def __exit__(self, *_: object) -> None:
        self._remove()

    def __getstate__(self) -> dict[str, Path]:
        return {"path": self.path}

    def __deepcopy__(self, memo: object) -> ScratchFolder:
        return self


def check_disk(path: str | os.PathLike[str], nbytes: float, purpose: str) -> None:
    """Raise unless the disk under `path` has `nbytes` free. `purpose` starts the message: "Writing rna.zarr"."""
    wanted = Path(path).absolute()
    folder = next(place for place in (wanted, *wanted.parents) if place.is_dir())
    free = shutil.disk_usage(folder).free
    if nbytes > free:
        fix = "choose another folder with the scratch option" if _PREFIX in str(wanted) else "write to another disk"
        raise OSError(
            errno.ENOSPC,
            f"{purpose} needs {size_text(nbytes)} of disk space, but {folder} has {size_text(free)} free. "
            f"Free some space, or {fix}.",
        )


def _remove(path: Path, lock: BaseFileLock, owner: int) -> None:
    if os.getpid() == owner:
        lock.release()
        shutil.rmtree(path, ignore_errors=True)


def _sweep(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        # A living owner holds the lock, and another user's folder cannot be entered: both raise OSError.
        with suppress(OSError, NotImplementedError):
            if not folder.is_symlink() and (folder / _CLAIMED).exists():
                FileLock(folder / _LOCK).acquire(timeout=0).lock.release()
                shutil.rmtree(folder)
