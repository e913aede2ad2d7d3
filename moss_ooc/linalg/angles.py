"""How closely subspaces can agree by chance, and how far noise can turn them: AJIVE's two cutoffs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.special

_BATCH, _MOST_DRAWS, _PRECISION = 100, 1000, 0.005


@dataclass(frozen=True)
class Noise:
    """A block of ``shape`` keeps ``rank`` components, down to singular value ``smallest``.

    ``squares`` are the squared singular values that follow, one for each further direction of the short side.
    """

    shape: tuple[int, int]
    rank: int
    smallest: float
    squares: np.ndarray


def random_cutoff(n: int, ranks: Sequence[int], rng: np.random.Generator) -> float:
    """The 95th percentile of the largest squared singular value of random frames side by side."""
    edges = np.cumsum([0, *ranks])

    def draw() -> float:
        root = _wishart_root(n, edges[-1], rng)
        frames = np.hstack([np.linalg.qr(part)[0] for part in np.split(root, edges[1:-1], axis=1)])
        return _largest(frames @ frames.T)

    return _percentile(draw, 95)


def wedin_cutoff(blocks: Sequence[Noise], rng: np.random.Generator) -> float:
    """The 5th percentile of the least that a shared direction scores once noise has turned each block's subspace."""

    def draw() -> float:
        squared_sines = (min(_noise_square(block, rng) / block.smallest**2, 1) for block in blocks)
        return len(blocks) - sum(squared_sines)

    return _percentile(draw, 5)


def gamma_spectrum(count: int, mean: float, variance: float, largest: float) -> np.ndarray:
    """A stand-in for eigenvalues that are too many to compute. Random frames feel little but these two moments."""
    if count == 0 or mean <= 0:
        return np.zeros(count)
    shape = mean**2 / max(variance, 1e-6 * mean**2)
    values = np.minimum(scipy.special.gammaincinv(shape, (np.arange(count) + 0.5) / count) * mean / shape, largest)
    return values * mean / values.mean()


def _noise_square(block: Noise, rng: np.random.Generator) -> float:
    """The larger squared norm of the block times a random frame, on either side, outside its kept components.

    By rotation invariance the block may be taken as diagonal, so no draw needs the data.
    """
    largest = 0.0
    # On a much longer side the same energy is spread so thinly that the shorter side always wins.
    for side in (side for side in block.shape if side <= 8 * min(block.shape)):
        rank = min(block.rank, side - block.rank)
        gaussian = rng.standard_normal((len(block.squares), rank))
        beyond = _wishart_root(side - block.rank - len(block.squares), rank, rng)
        seen = gaussian * np.sqrt(block.squares)[:, None]
        largest = max(largest, _largest(seen.T @ seen, gaussian.T @ gaussian + beyond.T @ beyond))
    return largest


def _wishart_root(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    """The R of a Gaussian matrix's QR factorisation, drawn directly (Bartlett)."""
    size = min(rows, columns)
    root = np.triu(rng.standard_normal((size, columns)), 1)
    root[np.arange(size), np.arange(size)] = np.sqrt(rng.chisquare(rows - np.arange(size)))
    return root


def _largest(matrix: np.ndarray, metric: np.ndarray | None = None) -> float:
    return float(scipy.linalg.eigvalsh(matrix, metric, check_finite=False)[-1])


def _percentile(draw: Callable[[], float], percent: float) -> float:
    """From as many draws as its standard error needs, which for a 5% tail is 2.1 SD / sqrt(draws)."""
    draws: list[float] = []
    while len(draws) < _MOST_DRAWS and (not draws or 2.1 * np.std(draws) > _PRECISION * np.sqrt(len(draws))):
        draws += [draw() for _ in range(_BATCH)]
    return float(np.percentile(draws, percent))
