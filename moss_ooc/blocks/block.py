"""One omics matrix: a source of values, and its labels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from moss_ooc.blocks.source import Source

TEXT = np.dtypes.StringDType()


def as_text(labels: Iterable[object]) -> np.ndarray:
    """Labels as one compact array of text, which is how IDs are always held."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "TUSiu":
        return labels.astype(TEXT, copy=False)
    return np.array([label.decode() if isinstance(label, bytes) else str(label) for label in labels], TEXT)


@dataclass(frozen=True, eq=False)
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
