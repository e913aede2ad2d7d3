"""All singular values of a matrix, exact or as far as the products of its SVD show them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from moss_ooc.engine.operator import Operator

# The count of a node that stands for one eigenvalue is a mean of 8 or more squared normals.
_MOST_FOR_ONE = 3.5
_CLEAR_GAP = 1.1


@dataclass(frozen=True)
class Spectrum:
    """Descending singular values and their ranks from 1: all of them, or a few estimates.

    ``nodes`` are descending eigenvalues that each stand for ``counts`` of them, and have the moments of the whole.
    """

    ranks: np.ndarray
    values: np.ndarray
    nodes: np.ndarray
    counts: np.ndarray
    is_exact: bool

    @classmethod
    def of_gram(cls, gram: np.ndarray) -> Spectrum:
        nodes = np.maximum(np.linalg.eigvalsh(gram)[::-1], 0)
        return cls(np.arange(1.0, len(gram) + 1), np.sqrt(nodes), nodes, np.ones(len(gram)), True)


class Watched:
    """Stands in for an operator during its SVD, and keeps what the products show of the whole spectrum."""

    def __init__(self, z: Operator) -> None:
        self._z = z
        self._gram: np.ndarray | None = None
        self._recent: list[np.ndarray] = []
        self._image: np.ndarray | None = None
        self._diagonal: list[np.ndarray] = []
        self._beside: list[np.ndarray] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._z, name)

    def gram(self) -> np.ndarray:
        self._gram = self._z.gram()
        return self._gram

    def normal(self, x: np.ndarray) -> np.ndarray:
        image = self._z.normal(x)
        # Blocks follow Lanczos's recurrence until a restart, after which they overlap the earlier ones.
        if not self._diagonal or (self._recent and all(np.abs(x.T @ old).max() < 1e-6 for old in self._recent)):
            if self._image is not None:
                self._beside.append(x.T @ self._image)
            self._diagonal.append(x.T @ image)
            self._recent, self._image = [*self._recent[-1:], x], image
        else:
            self._recent, self._image = [], None
        return image

    def spectrum(self) -> Spectrum:
        """Exact if the Gram matrix was built, and otherwise the Gauss quadrature that the Krylov run amounts to."""
        if self._gram is not None:
            gram, self._gram = self._gram, None
            return Spectrum.of_gram(gram)
        edges = np.cumsum([0, *(len(block) for block in self._diagonal)])
        jacobi = np.zeros((edges[-1], edges[-1]))
        for level, block in enumerate(self._diagonal):
            rows = slice(edges[level], edges[level + 1])
            jacobi[rows, rows] = block
            if level:
                jacobi[rows, edges[level - 1] : edges[level]] = self._beside[level - 1]
        size, width = self._z.shape[self._z.is_tall], edges[1]
        if len(jacobi) == size:
            return Spectrum.of_gram(jacobi)
        nodes, vectors = np.linalg.eigh(jacobi)
        counts = size * np.square(vectors[:width, ::-1]).mean(axis=0)
        # Nodes come in bunches of the block's width, and only a bunch's mean has a reliable rank. Those that stand
        # alone above a gap stay out of the means, or further components would pass for noise.
        roots = np.sqrt(np.maximum(nodes[::-1], 0))
        single = min(int(np.argmax(counts > _MOST_FOR_ONE)), len(counts) - width)
        alone = int(np.flatnonzero(roots[:single] > _CLEAR_GAP * roots[1 : single + 1]).max(initial=-1)) + 1
        ranks, values = (
            np.append(own[:alone], np.convolve(own[alone:], np.full(width, 1 / width), "valid"))
            for own in (np.cumsum(counts) - counts / 2 + 0.5, roots)
        )
        return Spectrum(ranks, values, nodes[::-1], counts, False)
