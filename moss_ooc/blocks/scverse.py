"""AnnData and MuData, in memory or in their files, and Cell Ranger's outputs."""

from __future__ import annotations

import gzip
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from moss_ooc import settings
from moss_ooc.blocks.arrays import SparseSource, array_source
from moss_ooc.blocks.block import Block, as_text
from moss_ooc.blocks.containers import Container, Hdf5File, StoredSparse, node, stored_array
from moss_ooc.blocks.frames import choose
from moss_ooc.blocks.labels import labelled
from moss_ooc.blocks.source import Source
from moss_ooc.blocks.spans import check_shape
from moss_ooc.messages import require, size_text

# Row, column and value as they are parsed, and again once they are sorted by feature.
_BYTES_PER_ENTRY = 32


def open_anndata(data: Any, samples_in_rows: bool, layer: str | None) -> Block:
    origin = "AnnData"
    if data.isbacked and not data.is_view and layer is None:
        source, _ = _matrix(Hdf5File(data.filename), "X", samples_in_rows)
        columns = data.var_names
    else:
        layers = {name: data for name in data.layers if name} | ({} if data.raw is None else {"raw": data.raw})
        holder = data if layer is None else layers[choose(list(layers), layer, "layer", origin)]
        values, columns = (data.layers[layer] if layer and holder is data else holder.X), holder.var_names
        if values is None:
            raise ValueError(f"{origin} has no X. Name one of its layers with layer=.")
        source = array_source(values.to_memory() if hasattr(values, "to_memory") else values, samples_in_rows, origin)
    samples, features = (data.obs_names, columns) if samples_in_rows else (columns, data.obs_names)
    return labelled(source, samples, features, origin)


def modalities(container: Container) -> list[str]:
    """The names of the modalities in a MuData file, in their order. Empty for any other file."""

    def names(root: Any) -> list[str]:
        present = list(root["mod"]) if "mod" in root else []
        order = [str(name) for name in root["mod"].attrs.get("mod-order", [])] if present else []
        return order if sorted(order) == sorted(present) else present

    return container.use(names)


def open_stored_anndata(
    container: Container, samples_in_rows: bool, layer: str | None = None, modality: str | None = None
) -> Block:
    read_elem = require("anndata.io", "scverse", f"Reading {container.origin}").read_elem
    names, prefix, origin = modalities(container), "", container.origin
    if names or modality is not None:
        modality = choose(names, modality, "modality", origin)
        prefix, origin = f"mod/{modality}/", f"{origin} ({modality})"

    def matrices(root: Any) -> dict[str | None, str]:
        group = node(root, prefix.rstrip("/"))
        layers = {name: f"layers/{name}" for name in (group["layers"] if "layers" in group else ())}  # noqa: SIM401
        return {name: key for name, key in {None: "X", "raw": "raw/X", **layers}.items() if key in group}

    def index(key: str) -> np.ndarray:
        return container.use(lambda root: as_text(read_elem(root[key][root[key].attrs["_index"]])))

    keys = container.use(matrices)
    if layer is not None or None not in keys:
        layer = choose([name for name in keys if name], layer, "layer", origin)
    source, doubts = _matrix(container, prefix + keys[layer], samples_in_rows)
    rows, columns = index(f"{prefix}obs"), index(prefix + ("raw/var" if keys[layer] == "raw/X" else "var"))
    samples, features = (rows, columns) if samples_in_rows else (columns, rows)
    return labelled(source, samples, features, origin, doubts=doubts)


def _matrix(container: Container, key: str, samples_in_rows: bool) -> tuple[Source, list[str]]:
    attributes = container.use(lambda root: dict(root[key].attrs))
    encoding = attributes.get("encoding-type")
    if encoding not in ("csr_matrix", "csc_matrix"):
        return stored_array(container, key, samples_in_rows), container.gaps(key)
    n_rows, n_columns = attributes["shape"]
    shape = (n_columns, n_rows) if samples_in_rows else (n_rows, n_columns)
    source = StoredSparse(container, key, shape, lines_are_samples=(encoding == "csr_matrix") == samples_in_rows)
    return source, [gap for part in ("data", "indices") for gap in container.gaps(f"{key}/{part}")]


def open_tenx_h5(file: Hdf5File) -> Block:
    shape, barcodes, features = file.use(
        lambda root: [root[f"matrix/{key}"][:] for key in ("shape", "barcodes", "features/id")]
    )
    return labelled(StoredSparse(file, "matrix", tuple(shape), True), barcodes, features, file.origin)


def open_tenx(path: Path) -> Block:
    """A Matrix Market file, or its folder, with barcodes and features. They may share a prefix, as on GEO."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    matrix = _find(path, "matrix.mtx") or path
    prefix = matrix.name.partition("matrix.mtx")[0]
    barcodes = _find(matrix.parent, f"{prefix}barcodes.tsv")
    features = _find(matrix.parent, f"{prefix}features.tsv") or _find(matrix.parent, f"{prefix}genes.tsv")
    if barcodes is None or features is None:
        raise FileNotFoundError(
            f"{matrix} needs barcodes.tsv and features.tsv (or genes.tsv) beside it, gzipped or not."
        )
    origin = str(matrix if prefix else matrix.parent)
    n_features, n_samples, n_entries = _parsed(matrix, mminfo)[:3]
    check_shape((n_features, n_samples), origin)
    if _BYTES_PER_ENTRY * n_entries > (free := settings.free_memory()):
        raise ValueError(
            f"{origin} declares {n_entries:,} entries, which take {size_text(_BYTES_PER_ENTRY * n_entries)} to sort, "
            f"but only {size_text(free)} is left. Raise the memory option, or give the .h5 file, which is streamed."
        )
    source = SparseSource(coo_array(_parsed(matrix, mmread)), origin)
    # Counts are parsed as int64, which would have every pass work in float64.
    if source.dtype.kind == "i" and source.values.data.min(initial=0) >= 0:
        source.dtype = np.min_scalar_type(source.values.data.max(initial=0))
    return labelled(source, _parsed(barcodes, _first_column), _parsed(features, _first_column), origin)


def _find(folder: Path, name: str) -> Path | None:
    return next(filter(Path.is_file, (folder / name, folder / f"{name}.gz")), None)


def _first_column(path: Path) -> list[str]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
        return [line.partition("\t")[0].strip() for line in lines if line.strip()]


def _parsed(path: Path, parse: Any) -> Any:
    try:
        return parse(path)
    except (ValueError, EOFError, OverflowError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged or cut short ({error}). Download or copy it again.") from error
