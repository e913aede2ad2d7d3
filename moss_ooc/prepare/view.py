"""One block as one fit sees it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from moss_ooc.blocks.block import Block
from moss_ooc.blocks.source import Source
from moss_ooc.prepare.covariates import Adjustment
from moss_ooc.prepare.rows import RowMap
from moss_ooc.prepare.statistics import FeatureStats, Rules


@dataclass(eq=False)
class View:
    """A block's part of Z is ``weight * L (X - mean) diag(scale)``, with L the row map.

    Attributes
    ----------
    source
        What passes read: the block's own source, a scratch copy, or chosen features of either.
    measured
        Statistics of these samples, filled in by the first pass.
    imposed
        Training statistics, which take the place of the measured ones for new samples.
    """

    name: str
    block: Block
    source: Source
    rows: RowMap
    rules: Rules
    adjustment: Adjustment | None = None
    measured: FeatureStats | None = None
    imposed: FeatureStats | None = None
    weight: float = 1.0

    @property
    def stats(self) -> FeatureStats:
        stats = self.imposed or self.measured
        if stats is None:
            raise RuntimeError("Statistics are known after the first pass.")
        return stats

    @property
    def whole(self) -> Source:
        return self.source.whole if isinstance(self.source, ChosenFeatures) else self.source

    def features(self, index: np.ndarray) -> View:
        """The view of the features at these increasing positions."""
        if len(index) == self.source.shape[0]:
            return replace(self)
        return replace(
            self,
            source=ChosenFeatures(self.whole, self.positions()[index]),
            measured=self.measured and self.measured[index],
            imposed=self.imposed and self.imposed[index],
        )

    def positions(self) -> np.ndarray:
        """Where the source's features lie in the block."""
        return self.source.index if isinstance(self.source, ChosenFeatures) else np.arange(self.source.shape[0])


class ChosenFeatures(Source):
    """Some features of a source, read without the others wherever the source allows it."""

    def __init__(self, whole: Source, index: np.ndarray) -> None:
        self.whole, self.index = whole, index
        self.shape, self.dtype, self.packed = (len(index), whole.shape[1]), whole.dtype, whole.packed
        self.sample_edges, self.resident = whole.sample_edges, whole.resident
        self.read_copies = 2 + whole.read_copies

    def read(self, features: slice, samples: slice, *, verify: bool = True) -> np.ndarray:
        return self.whole.read_rows(self.index[features], samples, verify=verify)

    def fingerprint(self) -> str:
        return self.whole.fingerprint()
