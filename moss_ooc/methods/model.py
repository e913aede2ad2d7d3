"""What a fit keeps of each block's preparation, and of its own run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from moss_ooc.blocks.block import as_text
from moss_ooc.prepare.covariates import Adjustment
from moss_ooc.prepare.statistics import FeatureStats
from moss_ooc.prepare.view import View


@dataclass(frozen=True, eq=False)
class BlockModel:
    """The training statistics of one block: enough to prepare new samples in the same way."""

    origin: str
    feature_ids: np.ndarray | None
    alleles: np.ndarray | None
    stats: FeatureStats
    weight: float
    adjustment: Adjustment | None
    present: np.ndarray  # (n,) which training samples the block has

    @classmethod
    def of(cls, view: View) -> BlockModel:
        block, present = view.block, view.rows.rows >= 0
        return cls(block.origin, block.feature_ids, block.alleles, view.stats, view.weight, view.adjustment, present)

    @property
    def n_features(self) -> int:
        return len(self.stats.mean)

    @property
    def feature_labels(self) -> np.ndarray:
        return as_text(np.arange(self.n_features)) if self.feature_ids is None else self.feature_ids


@dataclass(frozen=True)
class Run:
    """How a result was made.

    Attributes
    ----------
    passes, bytes_read
        Reads of the block that was read most often, with a part of one rounded up; bytes of values in all.
    converged, residual
        Whether every iteration met its tolerance, and the largest relative residual among them.
    arguments
        Those of the method, with those of `Omics` under ``"data"``, as plain values.
    """

    passes: int
    bytes_read: int
    seconds: float
    converged: bool
    residual: float
    versions: dict[str, str]
    arguments: dict[str, Any]
