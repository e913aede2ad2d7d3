"""Turn whatever a user gives into a Block."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from moss_ooc.blocks.arrays import array_source, is_instance, is_sparse
from moss_ooc.blocks.block import Block, all_sample_ids
from moss_ooc.blocks.files import check_options, expand, kind_of, open_file, open_zarr_location
from moss_ooc.blocks.joining import joined
from moss_ooc.blocks.location import Location, redact
from moss_ooc.blocks.text.orientation import ORIENTATIONS
from moss_ooc.blocks.transforms import TRANSFORMS, transformed
from moss_ooc.blocks.views import named, subset
from moss_ooc.messages import counted, examples


def open_block(
    source: Any,
    *,
    orientation: str | None = None,
    samples: Any = None,
    features: Any = None,
    transform: str | None = None,
    layer: str | None = None,
    **reader_options: Any,
) -> Block:
    """Open a matrix of samples x features. Binary files are read in place, and no input is ever changed.

    Parameters
    ----------
    source
        A path: a block store or other Zarr (also at an fsspec URL), a text table, .xlsx, PLINK .bed, .npy,
        Parquet, .h5ad, .h5mu, VCF Zarr, or a 10x folder or .h5. A list of paths, or a pattern such as
        ``"chr*.bed"``, forms one block. Or an object: NumPy, pandas, xarray, Dask, SciPy sparse, Zarr,
        AnnData, MuData or a `Block`.
    orientation
        ``"samples_in_rows"``, ``"features_in_rows"`` or, for text, ``"long"``. Default: what the input shows;
        arrays and DataFrames have samples in rows. Formats with a fixed layout, such as PLINK, ignore it.
    samples, features
        Keep only these, in this order: IDs as text, positions, a slice or a mask. Nothing is copied.
    transform
        ``"log1p"`` for log(1 + count), or ``"log_cpm"`` for log(1 + counts per million), applied as values are
        read. Totals are taken over all features, before `features` applies, at the cost of one read.
    layer
        Which matrix of an AnnData (a layer, or ``"raw"``), an ``xarray.Dataset`` or a Zarr group.
    **reader_options
        ``modality`` for MuData; ``storage_options`` for a URL; ``id_column`` and ``drop_columns`` for Parquet;
        the fields of `TextFormat` for text.

    Returns
    -------
    Block
        Its ``notes`` say what was assumed.
    """
    for name, value, allowed in (("orientation", orientation, ORIENTATIONS), ("transform", transform, TRANSFORMS)):
        if value not in (None, *allowed):
            raise ValueError(f"{name}={value!r} is not possible. Give one of {examples(allowed)}.")
    options = {name: value for name, value in {"layer": layer, **reader_options}.items() if value is not None}
    block = _open(source, orientation, options.pop("known_samples", None), options)
    if transform is None:
        return subset(block, samples, features)
    return subset(transformed(subset(block, samples), transform), features=features)


def open_blocks(sources: Any) -> dict[str, Block]:
    """Open a mapping of names to inputs, a MuData or the path of one. Errors name the block.

    A table that does not show its orientation is settled by the sample IDs of the other blocks.
    """
    if not isinstance(sources, Mapping) or is_instance(sources, "mudata", "MuData"):
        return _open_modalities(sources)
    blocks: dict[str, Block] = {}
    unsettled: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    frames = [name for name, source in sources.items() if is_instance(source, "pandas", "DataFrame")]
    for name, source in sources.items():
        with _naming(name):
            if len(sources) > 1 and (sides := _unsettled_sides(source)) is not None:
                unsettled[name] = sides
            elif name not in frames:
                blocks[name] = open_block(source)
    # Two frames never turn each other round: the labels that they share may well be genes.
    known = all_sample_ids(blocks.values())
    for name in frames:
        with _naming(name):
            blocks[name] = _open_frame(sources[name], known)
    while unsettled:
        from moss_ooc.blocks.settling import next_to_settle

        name, known = next_to_settle(unsettled, all_sample_ids(blocks.values()))
        del unsettled[name]
        with _naming(name):
            blocks[name] = open_block(sources[name], known_samples=known)
    return {name: _named(blocks[name], name) for name in sources}


def _open(source: Any, orientation: str | None, known: np.ndarray | None, options: dict[str, Any]) -> Block:
    if (paths := _paths(source)) is not None:
        blocks: list[Block] = []
        for path in paths:
            blocks.append(open_file(path, orientation, blocks[0].sample_ids if blocks else known, dict(options)))
        return joined(blocks, f"{blocks[0].origin} and {counted(len(blocks) - 1, 'more file')}")
    if orientation == "long":
        raise ValueError("The long form is read only from text tables. Reshape a DataFrame with its pivot method.")
    kind, samples_in_rows = type(source).__name__, orientation != "features_in_rows"
    if is_instance(source, "mudata", "MuData"):
        from moss_ooc.blocks.frames import choose

        source = source.mod[choose(list(source.mod), options.pop("modality", None), "modality", kind)]
    if is_instance(source, "anndata", "AnnData"):
        from moss_ooc.blocks.scverse import open_anndata

        check_options(options, ["layer"], kind)
        return open_anndata(source, samples_in_rows, options.get("layer"))
    if is_instance(source, "zarr", "Array") or is_instance(source, "zarr", "Group"):
        return _open_zarr_object(source, orientation, options)
    if is_instance(source, "xarray", "Dataset"):
        from moss_ooc.blocks.frames import only_matrix

        source = only_matrix(source, options.pop("layer", None), kind)
    check_options(options, (), f"this {kind}")
    if isinstance(source, Block):
        return source
    if is_instance(source, "xarray", "DataArray"):
        from moss_ooc.blocks.frames import open_data_array

        return open_data_array(source, orientation, kind)
    if is_instance(source, "pandas", "DataFrame") or is_instance(source, "pandas", "Series"):
        from moss_ooc.blocks.frames import open_frame

        return open_frame(source.to_frame() if source.ndim == 1 else source, samples_in_rows)
    if not (hasattr(source, "__array__") or is_sparse(source) or isinstance(source, list | tuple)):
        raise ValueError(f"A {kind} is not a block. Give a path, an array, a DataFrame, a DataArray or an AnnData.")
    return Block(array_source(source, samples_in_rows, "array"))


def _paths(source: Any) -> list[str] | None:
    given = source if isinstance(source, list | tuple) and source else [source]
    if not all(isinstance(item, str | os.PathLike) for item in given):
        return None
    paths = [path for item in given for path in expand(item)]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise ValueError(f"A file is given twice among {examples(map(redact, paths), 10)}. Give each once.")
    return paths


def _open_zarr_object(node: Any, orientation: str | None, options: dict[str, Any]) -> Block:
    from zarr.storage import FsspecStore, LocalStore

    store = node.store
    if isinstance(store, LocalStore):
        return open_zarr_location(Location(store.root / node.path), orientation, options)
    if isinstance(store, FsspecStore) and getattr(store.fs, "sync_fs", None) is None:
        access = {name: value for name, value in store.fs.storage_options.items() if name != "asynchronous"}
        url = store.fs.unstrip_protocol(f"{store.path}/{node.path}")
        return open_zarr_location(Location(url, access), orientation, options)
    if not hasattr(node, "shape"):
        raise ValueError("This Zarr group has no path or URL. Give one of its arrays instead.")
    import dask.array as da

    return _open(da.from_zarr(node), orientation, None, options)


def _open_modalities(source: Any) -> dict[str, Block]:
    names = []
    if is_instance(source, "mudata", "MuData"):
        names = list(source.mod)
    elif isinstance(source, str | os.PathLike) and kind_of(path := expand(source)[0]) in ("hdf5", "zarr"):
        from moss_ooc.blocks.containers import Hdf5File, ZarrStore
        from moss_ooc.blocks.scverse import modalities

        names = modalities(Hdf5File(path) if kind_of(path) == "hdf5" else ZarrStore(Location(path)))
    if not names:
        raise ValueError('Give the blocks by name, as in {"rna": "rna.zarr"}, or give a MuData or an .h5mu file.')
    blocks = {}
    for name in names:
        with _naming(name):
            blocks[name] = open_block(source, modality=name)
    return blocks


def _unsettled_sides(source: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The column and row labels of a table whose format does not say which are the samples."""
    paths = _paths(source)
    if paths is None or kind_of(paths[0]) not in ("text", "parquet"):
        return None
    from moss_ooc.blocks.settling import unsettled_sides

    return unsettled_sides(paths[0])


def _open_frame(frame: Any, known: np.ndarray | None) -> Block:
    from moss_ooc.blocks.frames import index_ids, open_frame

    if known is not None:
        among = set(known.tolist())
        sides = map(index_ids, (frame.index, frame.columns))
        in_rows, in_columns = (0 if ids is None else len(among.intersection(ids.tolist())) for ids in sides)
        if not in_rows and in_columns > 1:
            return open_frame(frame, False, ["Its columns were taken as samples, as they match the other blocks' IDs."])
    return open_frame(frame, True)


def _named(block: Block, name: str) -> Block:
    source = named(block.source, name)
    return block if source is block.source else replace(block, source=source)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, ImportError) as error:
        kinds = (FileNotFoundError, PermissionError, OSError, ImportError, ValueError)
        raise next(kind for kind in kinds if isinstance(error, kind))(f"Block {name!r}: {error}") from error.__cause__
