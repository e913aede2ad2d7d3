"""One omics matrix: a source of values, and its labels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from moss_ooc.blocks.source import Source
from moss_ooc.blocks.spans import tile_edges
from moss_ooc.messages import counted, examples, size_text

if TYPE_CHECKING:
    import xarray as xr

TEXT: np.dtype = np.dtypes.StringDType()


def as_text(labels: Iterable[object]) -> np.ndarray:
    """Labels as one compact array of text, which is how IDs are always held."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "TUSiu":
        return labels.astype(TEXT, copy=False)
    return np.array([label.decode() if isinstance(label, bytes) else str(label) for label in labels], TEXT)


@dataclass(frozen=True, eq=False, repr=False)
class Block:
    """A matrix of samples x features that is read only when needed.

    Attributes
    ----------
    sample_ids, feature_ids
        Unique text labels, or None where the input has none.
    origin
        The path or kind of object that it came from, for messages. Holds no credentials.
    alleles
        For genotypes, (n_features, 2): the allele that is counted, then the other one.
    notes
        What the reader assumed or left out, as sentences.
    """

    source: Source
    sample_ids: np.ndarray | None = None
    feature_ids: np.ndarray | None = None
    origin: str = "array"
    alleles: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        """(n_samples, n_features)."""
        return self.source.shape[1], self.source.shape[0]

    @property
    def sample_labels(self) -> np.ndarray:
        """The IDs, or positions as text where there are none."""
        return as_text(np.arange(self.shape[0])) if self.sample_ids is None else self.sample_ids

    @property
    def feature_labels(self) -> np.ndarray:
        return as_text(np.arange(self.shape[1])) if self.feature_ids is None else self.feature_ids

    def to_xarray(self) -> xr.DataArray:
        """The values, read only when computed.

        Returns
        -------
        xarray.DataArray
            Dimensions (sample, feature), backed by Dask. Missing values are NaN, and genotypes are
            float32 counts of the first allele in `alleles`.
        """
        import dask.array as da
        import xarray as xr

        source = self.source
        dtype = np.dtype(np.float32) if source.packed else source.dtype

        def read(block_info: Any) -> np.ndarray:
            samples, features = (slice(*ends) for ends in block_info[None]["array-location"])
            # A copy, so that writing to the result cannot reach the user's own array.
            return source.read_values(features, samples).T.copy(order="K")

        chunks = tuple(tuple(np.diff(edges).tolist()) for edges in reversed(tile_edges(source)))
        values = da.map_blocks(read, chunks=chunks, meta=np.empty((0, 0), dtype), name=f"block-{uuid4().hex}")
        labels = {"sample": self.sample_ids, "feature": self.feature_ids}
        coords: dict[str, Any] = {name: ids.astype(object) for name, ids in labels.items() if ids is not None}
        if self.alleles is not None:
            counted_allele, other_allele = self.alleles.astype(object).T
            coords |= {"counted_allele": ("feature", counted_allele), "other_allele": ("feature", other_allele)}
        return xr.DataArray(values, coords, ("sample", "feature"), name="block")

    def describe(self) -> str:
        """A few lines on the shape, type, IDs and layout. No values are read."""
        facts = {
            "origin": self.origin,
            "shape": self._size(),
            "values": f"{self._kind()}, {size_text(self.source.nbytes)}",
            "samples": "no IDs" if self.sample_ids is None else examples(self.sample_ids),
            "features": "no IDs" if self.feature_ids is None else examples(self.feature_ids),
        }
        if self.source.feature_edges is not None and self.source.sample_edges is not None:
            down, across = np.diff(self.source.feature_edges), np.diff(self.source.sample_edges)
            facts["chunks"] = f"{len(down) * len(across):,} of up to {self._size((across.max(), down.max()))}"
        return "\n".join(f"{name:<9} {text}" for name, text in [*facts.items(), *(("note", n) for n in self.notes)])

    def __repr__(self) -> str:
        return f"<Block of {self._size()}, {self._kind()}, from {self.origin}>"

    def _size(self, shape: tuple[int, int] | None = None) -> str:
        n_samples, n_features = shape or self.shape
        return f"{counted(n_samples, 'sample')} x {counted(n_features, 'feature')}"

    def _kind(self) -> str:
        return "2-bit genotypes" if self.source.packed else str(self.source.dtype)


def all_sample_ids(blocks: Iterable[Block]) -> np.ndarray | None:
    """Those of the blocks that have any, end to end."""
    ids = [block.sample_ids for block in blocks if block.sample_ids is not None]
    return np.concatenate(ids) if ids else None
