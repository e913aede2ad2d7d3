"""Checkpoints: the answers of a job's finished passes, which are replayed when it is run again.

Solvers are deterministic, so a job that is given the same answers asks the same next question. An answer is
filed under a digest of its question, data included, and so can never be given to another.
"""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import numpy as np

from moss_ooc.blocks.location import is_url, local_path, redact
from moss_ooc.messages import warn

_PREFIX, _RECORD, _UNFINISHED = "moss-ooc-", "job.json", "unfinished"
# Answers that are a good part of what was read for them, as fetched candidates are, cost less to read again.
_ALWAYS_STORED_BYTES = 2**20
_STORED_SHARE = 0.5


class Journal:
    """One job's folder inside a checkpoint. ``key`` stands for its method, its data and any declared arguments.

    Attributes
    ----------
    recorded
        What the first run noted about itself, or None for a new job.
    resuming
        That run was interrupted.
    """

    def __init__(self, checkpoint: str, key: str, *, declared: bool) -> None:
        if is_url(checkpoint):
            raise ValueError(f"checkpoint={redact(checkpoint)!r} is a URL. Give a folder on a disk.")
        self._checkpoint = local_path(checkpoint).absolute()
        if self._checkpoint.exists() and not self._checkpoint.is_dir():
            raise NotADirectoryError(f"checkpoint={checkpoint!r} is a file. Give a folder.")
        self.folder, self._declared = self._checkpoint / f"{_PREFIX}{key}", declared
        self.recorded: dict[str, Any] | None = None
        try:
            self.recorded = json.loads((self.folder / _RECORD).read_text())
        except FileNotFoundError:
            pass
        except ValueError:
            raise OSError(f"The checkpoint {self.folder} is damaged. Delete that folder to start again.") from None
        self.resuming = (self.folder / _UNFINISHED).exists()
        self._step, self._drifting = 0, False

    def answer(self, question: str, serve: Callable[[], tuple[list[Any], int]], record: dict[str, Any]) -> list[Any]:
        """The stored answers to this question, or those of ``serve``, which also says how many bytes it read."""
        self._step += 1
        entry = self.folder / f"pass-{self._step}-{question}.npz"
        if entry.exists():
            answers = _load(entry)
            if answers is not None:
                return answers
            # Other workers or threads round a repeated pass differently, and with it all later questions.
            self._drifting = True
        else:
            self._check_new_question()
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        answers, bytes_read = serve()
        self.folder.mkdir(exist_ok=True)
        if self.recorded is None:
            _write(self.folder / _RECORD, lambda file: file.write(json.dumps(record).encode()))
            self.recorded = record
        # Marked only now, so that a job which fails in its first pass stands in nobody's way.
        (self.folder / _UNFINISHED).touch()
        _save(entry, answers, max(_ALWAYS_STORED_BYTES, _STORED_SHARE * bytes_read))
        return answers

    def finish(self) -> None:
        """The passes stay, so that a script which is stopped in a later job does not read for this one again."""
        if self._step:
            (self.folder / _UNFINISHED).unlink(missing_ok=True)

    def check_free(self) -> None:
        """Refuse to start a new job beside an interrupted one."""
        if self.recorded is None:
            for mark in self._checkpoint.glob(f"{_PREFIX}*/{_UNFINISHED}"):
                raise self._refusal(mark.parent)

    def _check_new_question(self) -> None:
        self.check_free()
        if self.resuming and not self._drifting and any(self.folder.glob(f"pass-{self._step}-*.npz")):
            if not self._declared or self._step == 1:
                raise self._refusal(self.folder)
            warn(f"Pass {self._step} is not the one that the interrupted job made, so the checkpoint ends there.")
        self.resuming = False

    def _refusal(self, interrupted: Path) -> ValueError:
        return ValueError(
            f"The checkpoint {self._checkpoint} holds an interrupted job that was made with other data or other "
            "arguments, or another version. Run that job again to finish it, choose another checkpoint folder, "
            f"or delete {interrupted} to start afresh."
        )


def _save(entry: Path, answers: list[Any], most_bytes: float) -> None:
    arrays: list[np.ndarray] = []
    layout = _flatten(answers, arrays)
    if sum(array.nbytes for array in arrays) > most_bytes:
        layout, arrays = None, []
    # A zip file carries a CRC-32 for each member, which NumPy checks on reading.
    _write(entry, lambda file: np.savez(file, *arrays, layout=json.dumps(layout)))


def _load(entry: Path) -> list[Any] | None:
    """None if the pass has to be repeated, because its answers were not stored or are damaged."""
    try:
        with entry.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return _rebuild(json.loads(stored["layout"].item()), stored)
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, OSError, NotImplementedError):
        warn(f"The checkpoint file {entry} is damaged, so its pass is repeated.")
        return None


def _flatten(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        arrays.append(np.asarray(value))
        return {"array": f"arr_{len(arrays) - 1}"}
    if isinstance(value, dict):
        return {"dict": [_flatten(item, arrays) for item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": _flatten(list(value), arrays)}
    return [_flatten(item, arrays) for item in value] if isinstance(value, list) else value


def _rebuild(layout: Any, stored: Any) -> Any:
    if isinstance(layout, dict):
        [(kind, content)] = layout.items()
        return stored[content] if kind == "array" else {"dict": dict, "tuple": tuple}[kind](_rebuild(content, stored))
    return [_rebuild(item, stored) for item in layout] if isinstance(layout, list) else layout


def _write(path: Path, fill: Callable[[IO[bytes]], object]) -> None:
    draft = path.with_name(f"{uuid4().hex}.partial")
    try:
        with draft.open("wb") as file:
            fill(file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
