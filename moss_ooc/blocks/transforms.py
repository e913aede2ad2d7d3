"""Log transforms of counts, applied to each rectangle as it is read."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from moss_ooc.blocks.block import Block
from moss_ooc.blocks.casting import BadValue, checked_cast, refuse
from moss_ooc.blocks.spans import fingerprint_of, tiles
from moss_ooc.blocks.views import View
from moss_ooc.messages import examples
from moss_ooc.progress import Progress

TRANSFORMS = ("log1p", "log_cpm")
_NEGATIVE = "is {}, but a log transform needs counts of 0 or more. If the values are logs already, leave transform out"


class _Labels:
    """A block's labels, for errors. They do not travel to workers, whose errors give positions."""

    def __init__(self, block: Block) -> None:
        self.block: Block | None = block
        self.origin = block.origin

    def __getstate__(self) -> dict[str, object]:
        return {"block": None, "origin": self.origin}

    def error(self, bad: BadValue) -> ValueError:
        return ValueError(f"{self.origin}: {bad}") if self.block is None else bad.labelled(self.block)


class Logged(View):
    """log(1 + count x factor), with one factor a sample, or none."""

    def __init__(self, counts: Block, factors: np.ndarray | None = None) -> None:
        super().__init__(counts.source)
        self.dtype, self._labels = counts.source.compute_dtype, _Labels(counts)
        self._factors = None if factors is None else factors.astype(self.dtype)

    def fingerprint(self) -> str:
        return fingerprint_of(self.parts[0].fingerprint(), TRANSFORMS[self._factors is not None])

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        counts = self.parts[0].read(features, samples, verify=verify)
        return self._log(counts, range(self.shape[0])[features], samples)

    def read_rows(self, features: np.ndarray, samples: slice, *, verify: bool = True) -> np.ndarray:
        return self._log(self.parts[0].read_rows(features, samples, verify=verify), features, samples)

    def _log(self, counts: np.ndarray, features: range | np.ndarray, samples: slice) -> np.ndarray:
        if counts.dtype.kind != "u" and (counts < 0).any():
            row, column = np.argwhere(counts < 0)[0]
            sample = range(self.shape[1])[samples][column]
            raise self._labels.error(BadValue(features[row], sample, _NEGATIVE.format(counts[row, column])))
        if self._factors is None:
            return np.log1p(counts, dtype=self.dtype)
        scaled = counts * self._factors[samples]
        return np.log1p(scaled, out=scaled)


def transformed(block: Block, transform: str | None) -> Block:
    if transform is None:
        return block
    if block.source.packed:
        raise ValueError(f"{block.origin} holds genotypes, and transform={transform!r} is for counts. Leave it out.")
    factors = 1e6 / _library_sizes(block) if transform == "log_cpm" else None
    note = "Values are log(1 + count)." if factors is None else "Values are log(1 + counts per million)."
    return replace(block, source=Logged(block, factors), notes=(*block.notes, note))


def _library_sizes(block: Block) -> np.ndarray:
    """Each sample's total count, which takes one read of the block."""
    totals, rectangles = np.zeros(block.shape[0]), list(tiles(block.source))
    with Progress(f"Counting {block.origin}", len(rectangles)) as progress:
        for features, samples in rectangles:
            counts, corner = block.source.read(features, samples), (features.start, samples.start)
            try:
                refuse(checked_cast(counts, counts.dtype, corner) < 0, counts, corner, _NEGATIVE)
            except BadValue as bad:
                raise bad.labelled(block) from None
            totals[samples] += np.nansum(counts, axis=0, dtype=np.float64)
            progress.advance(1)
    if not totals.all():
        raise ValueError(
            f"{block.origin}: sample {examples(block.sample_labels[totals == 0])} has no counts, so it has no counts "
            "per million. Leave such samples out with samples=."
        )
    return totals
