"""Tell what kind of input a path is, and open it with the fitting reader. Readers are imported on use."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from moss_ooc.blocks.arrays import array_source
from moss_ooc.blocks.block import Block
from moss_ooc.blocks.location import Location, is_url, local_path, redact
from moss_ooc.blocks.plink import open_plink
from moss_ooc.blocks.seal import ATTRIBUTE, MOVED, read_root, read_seal
from moss_ooc.blocks.store import open_store
from moss_ooc.messages import examples

_KIND_OF_SUFFIX = {
    **dict.fromkeys((".bed", ".bim", ".fam"), "plink"),
    **dict.fromkeys((".h5ad", ".h5mu", ".h5"), "hdf5"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    ".npy": "npy",
}
_OPTIONS = {
    "zarr": ("layer", "modality", "storage_options"),
    "hdf5": ("layer", "modality"),
    "parquet": ("id_column", "drop_columns"),
}
_TO_CONVERT = {
    r"\.(vcf(\.b?gz)?|bcf)": "Convert it with plink2 --vcf (or --bcf) and --make-bed, or to VCF Zarr with bio2zarr",
    r"\.(pgen|bgen|ped)": "Convert it with PLINK's --make-bed",
    r"\.(rds|rda|rdata)": "Save the matrix from R with write.csv or arrow::write_parquet",
    r"\.(npz|pkl|pickle|loom|feather)": "Load it in Python and pass the array or DataFrame",
}


def expand(path: str | os.PathLike[str]) -> list[str]:
    """The path itself if it exists, or else the files that it matches, chr2 before chr10."""
    if is_url(path):
        return [os.fspath(path)]
    name = str(local_path(path))
    for candidate in (name, f"{name}.bed"):
        if os.path.exists(candidate):
            return [candidate]
    # A pattern such as chr* also matches the companions of each .bed.
    matches = {re.sub(r"\.(bim|fam)$", ".bed", match) for match in glob.glob(name)}
    if not matches:
        raise FileNotFoundError(f"{name} does not exist. Check the path; the working folder is {os.getcwd()}.")
    return sorted(
        matches, key=lambda match: [int(run) if run.isdecimal() else run for run in re.split(r"(\d+)", match)]
    )


def kind_of(path: str) -> str:
    if is_url(path):
        return "zarr"
    if os.path.isdir(path):
        return "tenx" if glob.glob(os.path.join(glob.escape(path), "matrix.mtx*")) else "zarr"
    if path.endswith(("matrix.mtx", "matrix.mtx.gz")):
        return "tenx"
    return _KIND_OF_SUFFIX.get(Path(path).suffix.lower(), "text")


def check_options(options: Mapping[str, Any], allowed: Iterable[str], origin: str) -> None:
    if unknown := [name for name in options if name not in allowed]:
        raise ValueError(f"The option {examples(unknown)} does not apply to {origin}. Leave it out.")


def check_readable(path: str) -> None:
    for pattern, advice in _TO_CONVERT.items():
        if re.search(f"{pattern}$", path, re.IGNORECASE):
            raise ValueError(f"{path} is of a kind that is not read directly. {advice}.")


def open_file(path: str, orientation: str | None, known_samples: np.ndarray | None, options: dict[str, Any]) -> Block:
    kind = kind_of(path)
    if kind == "text":
        check_readable(path)
        from moss_ooc.blocks.text import open_text

        return open_text(path, orientation=orientation, known_samples=known_samples, **options)
    check_options(options, _OPTIONS.get(kind, ()), redact(path))
    if orientation == "long":
        raise ValueError(f"{redact(path)}: the long form is read only from text tables.")
    if kind == "zarr":
        return open_zarr_location(Location(path, options.pop("storage_options", None)), orientation, options)
    if kind == "plink":
        return open_plink(Path(path) if path.lower().endswith(".bed") else Path(path).with_suffix(".bed"))
    if kind == "npy":
        return _open_npy(path, orientation != "features_in_rows")
    if kind == "parquet":
        from moss_ooc.blocks.parquet import open_parquet

        return open_parquet(path, orientation, known_samples, **options)

    from moss_ooc.blocks import scverse
    from moss_ooc.blocks.containers import Hdf5File

    if kind == "tenx":
        return scverse.open_tenx(Path(path))
    file = Hdf5File(path)
    if file.use(lambda root: "matrix/barcodes" in root):
        check_options(options, (), path)
        return scverse.open_tenx_h5(file)
    return scverse.open_stored_anndata(file, orientation != "features_in_rows", **options)


def open_zarr_location(location: Location, orientation: str | None, options: dict[str, Any]) -> Block:
    root = read_root(location)
    ours = MOVED in root or ATTRIBUTE in root.get("attributes", {})
    if not ours and (root or location.has(".zgroup") or location.has(".zarray")):
        from moss_ooc.blocks.containers import ZarrStore
        from moss_ooc.blocks.foreign import open_zarr

        return open_zarr(ZarrStore(location), orientation, options.get("layer"), options.get("modality"))
    if location.folder is None and location.has(""):
        raise ValueError(f"{location} is a single file, and only Zarr stores are read at URLs. Download it first.")
    seal = read_seal(location, "block")
    check_options(options, (), str(location))
    return open_store(seal)


def _open_npy(path: str, samples_in_rows: bool) -> Block:
    try:
        mapped = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError) as error:
        raise ValueError(f"{path} is cut short, or is not a .npy file of numbers ({error}). Save it again.") from error
    return Block(array_source(mapped, samples_in_rows, path), origin=path)
