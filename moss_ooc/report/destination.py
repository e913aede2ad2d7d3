"""Where a report's files go, and how they appear there all together or not at all."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from moss_ooc.report.tables import write_csv

TABLES = (
    "scores",
    "selected",
    "loadings",
    "top_loadings",
    "variance",
    "dropped",
    "path",
    "picks",
    "tuning",
    "component_tests",
    "blocks",
    "associations",
    "signatures",
    "clusters",
    "cv_correlations",
    "cv_consistency",
    "cv_prediction",
    "cv_swaps",
)
# A page lists its tables near its top, so that a later report knows which files are its own to replace.
_LISTED = re.compile(rb'<meta name="moss_ooc-tables" content="([a-z_ ]*)">')


@dataclass(frozen=True)
class Destination:
    page: Path
    prefix: str
    replaced: list[Path]

    def table(self, name: str) -> Path:
        return self.page.with_name(f"{self.prefix}{name}.csv")

    def publish(self, html: str, tables: Mapping[str, pd.DataFrame]) -> None:
        folder = self.page.parent
        made = [parent for parent in (folder, *folder.parents) if not parent.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with TemporaryDirectory(prefix=".report-", dir=folder) as drafts:
                moves = [(path, Path(drafts, f"old-{path.name}")) for path in self.replaced]
                for name, table in tables.items():
                    write_csv(table, Path(drafts, name))
                    moves.append((Path(drafts, name), self.table(name)))
                Path(drafts, "page").write_text(html, encoding="utf-8")
                # The old page goes first and the new one comes last, so a page never lacks its tables.
                _move_all([*moves, (Path(drafts, "page"), self.page)])
        except BaseException:
            for parent in made:
                with suppress(OSError):
                    parent.rmdir()
            raise


def check_destination(path: str | os.PathLike[str], overwrite: bool = False) -> Destination:
    """Raise FileExistsError if `write_report` would refuse this path. Nothing is written, so it can precede a fit."""
    if "://" in os.fspath(path):
        raise ValueError("A report is written to a disk, not to a URL. Give a local path, and upload it afterwards.")
    path = Path(path).expanduser()
    is_page = path.suffix.lower() in (".html", ".htm") and not path.is_dir()
    page, prefix = (path, f"{path.stem}_") if is_page else (path / "report.html", "")
    if blocked := [parent for parent in page.parents if parent.exists() and not parent.is_dir()]:
        raise FileExistsError(f"{blocked[0]} is a file, not a folder. Give a folder, or a name that ends in .html.")
    destination = Destination(page, prefix, [])
    listed: list[str] = []
    if os.path.lexists(page):
        if not overwrite or not page.is_file():
            raise FileExistsError(f"{page} already exists. Choose another path, or pass overwrite=True (--overwrite).")
        with page.open("rb") as file:
            found = _LISTED.search(file.read(4096))
        listed = found[1].decode().split() if found else []
        destination.replaced.append(page)
    for name in TABLES:
        if os.path.lexists(table := destination.table(name)):
            if name not in listed or not table.is_file():
                raise FileExistsError(
                    f"{table} already exists and is not part of an earlier report, so it is never overwritten. "
                    "Move it, or choose another path."
                )
            destination.replaced.append(table)
    return destination


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    begun = []
    try:
        for source, target in moves:
            if os.path.lexists(target):
                raise FileExistsError(f"{target} appeared while the report was being made. Choose another path.")
            begun.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                with suppress(FileNotFoundError):
                    target.rename(source)
        raise
