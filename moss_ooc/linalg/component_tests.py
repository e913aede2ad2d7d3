"""Whether a principal component stands above the noise, judged by the singular values below it."""

from __future__ import annotations

import numpy as np

from moss_ooc.linalg.spectrum import Spectrum

# How many places below a component the noise is taken to begin. The deeper tries look past further components.
_DEPTHS = (1, 2, 4, 8, 16, 32)
# The tries are correlated, and count as about this many independent ones.
_TRIES = 2.5
# Relative errors of a ratio of gaps: from noise of another shape, by share of the spectrum used, and from quadrature.
_SHAPE_ERROR, _QUADRATURE_ERROR = 0.25, 0.15
_SHORTEST_LADDER = 12
_NULL_DRAWS = 400
# Samples of unequal variance, and components that a short run has not told apart, also spread the eigenvalues.
_LARGEST_ESTIMATED_EXCESS = 4.0


def component_p_values(values: np.ndarray, spectrum: Spectrum, shape: tuple[int, int]) -> np.ndarray:
    """For each singular value, the chance that the largest one of noise lies as far above those that follow.

    ``shape`` holds the degrees of freedom of the samples, and the number of features that vary.
    """
    size = min(shape)
    kept = spectrum.ranks <= size
    ranks, below = spectrum.ranks[kept], spectrum.values[kept]
    p = np.ones(len(values))
    for before, value in enumerate(values):
        if spectrum.is_exact and size - before < _SHORTEST_LADDER:
            p[before] = _against_white_noise(below[before:], max(shape) - before)
        else:
            p[before] = _against_edge(
                value, ranks - before, below, (size - before, max(shape) - before), spectrum.is_exact
            )
    return p


def cluster_p_values(strongest: np.ndarray, excess: float, count: int, dof: int) -> np.ndarray:
    """A few closely tied features need not lift a singular value out of the noise, and are found this way instead.

    A component's strongest deviate must beat that of any pair of features by chance, after taking off what the
    correlation of a typical feature with all others allows, which is ``excess``. ``count`` features vary.
    """
    from scipy.special import ndtr

    return np.minimum(count**2 * ndtr(np.sqrt(dof * excess) - strongest), 1)


def excess_correlation(spectrum: Spectrum, squares: np.ndarray, dof: int, k: int) -> float:
    """A typical feature's summed squared correlation with the others, beyond chance and the first k components.

    ``squares`` are the features' sums of squares. Correlation shows as spread among the other eigenvalues.
    """
    rank, effective = min(dof, int(np.count_nonzero(squares))), squares.sum() ** 2 / np.square(squares).sum() - k
    totals = np.cumsum(spectrum.counts)
    # Centring, covariates and constant features leave zeros. An estimate of their number may be twice too large.
    zeros = totals[-1] - rank if spectrum.is_exact else 2 * (totals[-1] - rank) + 2
    bulk = (np.arange(len(totals)) >= k) & (totals - spectrum.counts < totals[-1] - zeros)
    nodes, counts = spectrum.nodes[bulk], spectrum.counts[bulk]
    if min(effective, rank - k) < 2 or not nodes.any():
        return 0.0
    spread = counts @ nodes**2 * counts.sum() / (counts @ nodes) ** 2
    excess = max(effective * (spread / (rank - k) - 1 / (dof - k)) - 1, 0.0)
    return excess if spectrum.is_exact else min(excess, _LARGEST_ESTIMATED_EXCESS)


def _against_edge(value: float, ranks: np.ndarray, below: np.ndarray, shape: tuple[int, int], is_exact: bool) -> float:
    """At the upper edge of any broad noise spectrum, the value of rank j lies c j^(2/3) below the edge.

    So the gap from a component down to one rank, over the gap from there to a deeper one, has a known law
    whatever the noise's scale and correlation (compare Onatski 2009). An F distribution approximates it.
    """
    from scipy.special import fdtrc

    best, size = 1.0, shape[0]
    for depth in _DEPTHS if is_exact else _DEPTHS[-1:]:
        near = min(int(np.searchsorted(ranks, 1 + min(depth, size // 4))), len(ranks) - 2)
        if near < 0 or ranks[near] < 2:
            continue
        far = int(np.clip(np.searchsorted(ranks, min(3 * ranks[near] + 3, 0.6 * size)), near + 1, len(ranks) - 1))
        rungs = np.array([1, ranks[near], ranks[far]])
        expected, spans = -np.diff(np.log(_white_values(rungs, shape))), np.maximum(np.diff(rungs), 1)
        # On a log scale, the long tail of a correlated spectrum is not mistaken for a sharp edge.
        gaps = -np.diff(np.log(np.maximum([value, below[near], below[far]], 1e-7 * value))) / expected
        # Eigenvalues repel each other, so a sum of m gaps has a variance that grows only as log m.
        variances = (0.3 + 0.5 * np.log(spans)) / spans**2
        variances[0] += (_SHAPE_ERROR * ranks[far] / size) ** 2 + (not is_exact) * _QUADRATURE_ERROR**2
        best = min(best, float(fdtrc(*(2 / variances), max(gaps[0], 0) / max(gaps[1], 1e-7))))
    return min(_TRIES * best, 1.0) if is_exact else best


def _white_values(ranks: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Where the singular values of these ranks lie for independent noise (Marchenko and Pastur), up to a factor."""
    root, angles = np.sqrt(shape[0] / shape[1]), np.pi * np.linspace(0, 0.999, 500) ** 2
    squares = 1 + root**2 + 2 * root * np.cos(angles)
    density = np.sin(angles) ** 2 / squares
    shares = np.append(0, np.cumsum((density[1:] + density[:-1]) * np.diff(angles)))
    # With this offset the first few ranks land on the means of their Tracy-Widom laws.
    return np.sqrt(np.interp((ranks - 0.72) / shape[0], shares / shares[-1], squares))


def _against_white_noise(values: np.ndarray, length: int) -> float:
    """Too few values to show an edge: the first one's share of their squares, against simulated independent noise."""
    size = len(values)
    if size < 2:
        return 1.0
    rng, steps = np.random.default_rng(0), np.arange(size)
    # A Gaussian matrix has the singular values of this bidiagonal one (Silverstein 1985).
    draws = np.zeros((_NULL_DRAWS, size, size))
    draws[:, steps, steps] = np.sqrt(rng.chisquare(length - steps, (_NULL_DRAWS, size)))
    draws[:, steps[1:], steps[:-1]] = np.sqrt(rng.chisquare(size - steps[1:], (_NULL_DRAWS, size - 1)))
    squares = np.linalg.eigvalsh(draws @ draws.mT)
    return upper_tail(values[0] ** 2 / np.square(values).sum(), squares[:, -1] / squares.sum(axis=1))


def upper_tail(value: float, draws: np.ndarray) -> float:
    """The chance that a further draw exceeds the value, from a t distribution fitted to the draws."""
    from scipy.special import stdtr

    spread = max(draws.std(ddof=1) * np.sqrt(1 + 1 / len(draws)), 1e-6 * abs(value), np.finfo(float).tiny)
    # Largest singular values are skewed to the right, which few degrees of freedom allow for.
    return float(stdtr(min(len(draws) - 1, 10), (draws.mean() - value) / spread))
