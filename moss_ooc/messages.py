"""Warning classes, and the phrases that messages share."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from itertools import islice
from pathlib import Path
from sys import _getframe
from types import FrameType, ModuleType

_PACKAGE = str(Path(__file__).parent)
_MUTED = ContextVar("moss_ooc_muted", default=False)


class MossWarning(UserWarning):
    """Something was dropped, imputed or assumed."""


class ConvergenceWarning(MossWarning):
    """An iteration stopped before it met its tolerance."""


def warn(message: str, category: type[Warning] = MossWarning) -> None:
    """Warn at the user's line, however deep in the package the cause lies."""
    if _MUTED.get():
        return
    frame: FrameType | None = _getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def muted() -> Iterator[None]:
    """Silence `warn` in this thread, for inner fits whose caller reports on them."""
    token = _MUTED.set(True)
    try:
        yield
    finally:
        _MUTED.reset(token)


def examples(items: Iterable[object], limit: int = 3) -> str:
    """The first few items, quoted: ``'a', 'b', 'c' and 7 more``."""
    items = items if isinstance(items, Sized) else list(items)
    shown = ", ".join(repr(str(item)) for item in islice(items, limit))
    rest = len(items) - limit  # type: ignore[arg-type]
    return f"{shown} and {rest:,} more" if rest > 0 else shown


def counted(count: int, noun: str) -> str:
    """``1 feature``, ``1,200 features``."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def size_text(nbytes: float) -> str:
    """A size in the decimal units that ``memory=`` takes."""
    for unit, factor in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(nbytes) >= 0.9995 * factor:
            return f"{nbytes / factor:.3g} {unit}"
    return f"{nbytes:.0f} bytes"


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the package {module.partition('.')[0]}. Install moss_ooc with its {extra!r} extra: "
            f'pip install ".[{extra}]" in its folder.'
        ) from error
