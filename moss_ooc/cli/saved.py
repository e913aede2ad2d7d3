"""Find and load saved results, given a store or the folder of a run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from moss_ooc.blocks.location import Location
from moss_ooc.blocks.seal import find_seal, read_seal
from moss_ooc.cli.output import STORES, inside, read_manifest

if TYPE_CHECKING:
    from moss_ooc.crossval.result import CrossValidation
    from moss_ooc.methods.fit import Fit


@dataclass
class Saved:
    """Results, the stores that they came from, and the command that made them, if it is known."""

    fit: Fit | None = None
    cv: CrossValidation | None = None
    stores: list[str] = field(default_factory=list)
    command: str | None = None


def result_stores(path: str, access: Mapping[str, Any] | None) -> list[str]:
    """The path itself if it is a saved result, else those in it. Empty for anything else."""
    location = Location(path, access)
    if location.has(""):
        return []
    if (seal := find_seal(location)) is not None:
        return [path] if seal.kind in STORES.values() else []
    return [inside(path, name) for name in STORES if next(Location(inside(path, name), access).list_files(), None)]


def load_saved(paths: Iterable[str], access: Mapping[str, Any] | None, *, fit_only: bool = False) -> Saved:
    from moss_ooc.methods.fit import load

    saved = Saved()
    found: dict[str, str] = {}
    for path in paths:
        if not (stores := result_stores(path, access)):
            raise FileNotFoundError(
                f"There is no saved result at {Location(path)}. Give the --out folder of fit or cv."
            )
        for store in stores:
            if (kind := read_seal(Location(store, access)).kind) in found:
                raise ValueError(f"{Location(found[kind])} and {Location(store)} are both a saved {kind}. Give one.")
            found[kind] = store
        if stores != [path] and (manifest := read_manifest(Location(path, access))):
            saved.command = manifest["command"]
    saved.stores = list(found.values())
    if "fit" in found:
        saved.fit = load(found["fit"], storage_options=access)
    if "cross-validation" in found and not (fit_only and saved.fit):
        from moss_ooc.crossval.result import CrossValidation

        saved.cv = CrossValidation.load(found["cross-validation"], storage_options=access)
        saved.fit = saved.fit or saved.cv.fit
    return saved
