"""Zarr stores that other programs wrote: bare arrays, xarray groups, AnnData and VCF Zarr."""

from __future__ import annotations

from typing import Any

import numpy as np

from moss_ooc.blocks.block import TEXT, Block, as_text
from moss_ooc.blocks.containers import StoredArray, ZarrStore, node
from moss_ooc.blocks.frames import choose, only_matrix, open_data_array, rows_are_samples
from moss_ooc.blocks.labels import labelled
from moss_ooc.blocks.scverse import open_stored_anndata
from moss_ooc.blocks.spans import even_edges, slices

_ENCODINGS = ("_FillValue", "missing_value", "scale_factor", "add_offset")


def open_zarr(store: ZarrStore, orientation: str | None, layer: str | None, modality: str | None) -> Block:
    members = store.use(lambda root: list(root) if hasattr(root, "members") else None)
    if members is None:
        return _bare_array(store, "", orientation)
    if "call_genotype" in members:
        return _genotypes(store, members)
    if "obs" in members and "var" in members and store.use(lambda root: hasattr(root["obs"], "members")):
        return open_stored_anndata(store, orientation != "features_in_rows", layer, modality)
    arrays = store.use(lambda root: {name: (array.ndim, _dimensions(array)) for name, array in root.arrays()})
    if not all(dimensions for ndim, dimensions in arrays.values() if ndim):
        names = sorted(name for name, (ndim, _) in arrays.items() if ndim == 2)
        return _bare_array(store, choose(names, layer, "layer", store.origin), orientation)

    import xarray as xr

    array = only_matrix(store.use(lambda root: xr.open_zarr(root.store, consolidated=False)), layer, store.origin)
    # Where stored numbers stand for other values, xarray has to decode them.
    plain = not _is_encoded(array.encoding)
    source = StoredArray(store, array.name, rows_are_samples(array.dims, orientation)) if plain else None
    return open_data_array(array, orientation, store.origin, source, store.gaps(array.name))


def _dimensions(array: Any) -> Any:
    return getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")


def _is_encoded(attributes: Any) -> bool:
    # In Zarr v3, xarray writes a fill value of NaN as this text.
    return any(str(attributes.get(name)) not in ("None", "nan", "AAAAAAAA+H8=") for name in _ENCODINGS)


def _bare_array(store: ZarrStore, key: str, orientation: str | None) -> Block:
    dimensions, attributes = store.use(lambda root: (_dimensions(node(root, key)), dict(node(root, key).attrs)))
    if _is_encoded(attributes):
        raise ValueError(
            f"{store.origin} has a fill value or a scale that xarray has to apply. Give the path of the group that "
            "holds it, and its name as layer=."
        )
    samples_in_rows = rows_are_samples(dimensions if dimensions and len(dimensions) == 2 else ("", ""), orientation)
    return labelled(StoredArray(store, key, samples_in_rows), None, None, store.origin, doubts=store.gaps(key))


class CallSource(StoredArray):
    """Counts of non-reference alleles in a VCF Zarr store, packed unless the ploidy is above 2."""

    def __init__(self, store: ZarrStore) -> None:
        super().__init__(store, "call_genotype", samples_in_rows=False, ndim=3)
        calls = store.use(lambda root: root[self.key])
        self.packed = calls.shape[2] <= 2
        self.dtype = np.dtype(np.uint8 if self.packed else np.float32)
        self.read_copies = 1 + 2 * calls.shape[2] * calls.dtype.itemsize / self.cell_bytes
        self.sample_edges = even_edges(self.shape[1], int(np.lcm(calls.chunks[1], 4)))
        # Decoding the calls costs many times more than a pass over the packed codes.
        self.needs_staging = True

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        from moss_ooc.blocks.packing import pack_calls

        calls = self.container.use(lambda root: root[self.key][features, samples])
        if self.packed:
            return pack_calls(calls)
        counts = (calls > 0).sum(axis=2, dtype=np.float32)
        counts[(calls == -1).any(axis=2) | (calls[:, :, 0] < 0)] = np.nan
        return counts


def _genotypes(store: ZarrStore, members: list[str]) -> Block:
    source = CallSource(store)

    def column(key: str, part: Any = slice(None)) -> np.ndarray:
        return store.use(lambda root: root[key][part])

    ids, alleles = np.full(source.shape[0], ".", TEXT), np.empty((source.shape[0], 2), TEXT)
    assert source.feature_edges is not None
    for part in slices(source.feature_edges):
        reference, *alternatives = (as_text(allele) for allele in column("variant_allele", part).T)
        counted = alternatives[0] if alternatives else np.full(len(reference), "", TEXT)
        for further in alternatives[1:]:
            counted = np.where(further == "", counted, counted + "," + further)
        alleles[part, 0], alleles[part, 1] = counted, reference
    if "variant_id" in members:
        ids = as_text(column("variant_id"))
    if (unnamed := (ids == ".") | (ids == "")).any():
        contigs = as_text(column("contig_id"))[column("variant_contig")[unnamed]]
        positions = as_text(column("variant_position")[unnamed])
        ids[unnamed] = contigs + ":" + positions + ":" + alleles[unnamed, 1] + ":" + alleles[unnamed, 0]
    return labelled(source, column("sample_id"), ids, store.origin, alleles=alleles, doubts=store.gaps(source.key))
