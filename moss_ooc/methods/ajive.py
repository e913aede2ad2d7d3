"""Angle-based joint and individual variation (Feng et al. 2018)."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from moss_ooc.linalg.angles import Noise, gamma_spectrum, random_cutoff, wedin_cutoff
from moss_ooc.linalg.deflation import Deflated
from moss_ooc.linalg.svd import DEFAULT_TOL, SVD, leading_signs, thin_svd
from moss_ooc.methods.blockwise import block_svds, check_ranks, ranks_by_block, require_several_blocks
from moss_ooc.methods.fit import Fit, labelled
from moss_ooc.methods.fitting import Fitting, fitting
from moss_ooc.prepare.prepared import Prepared

_SPECTRUM_PROBES = 8


def ajive(
    data: Any, ranks: int | Mapping[str, int], *, joint_rank: int | None = None, tol: float = DEFAULT_TOL, rng: Any = 0
) -> Fit:
    """Split each block into variation that all blocks share, variation of its own, and noise.

    The components are the joint ones, and there may be none. ``sample_loadings`` are the joint scores J; a
    block's loadings are the right singular vectors of its joint part ``J J' Z``. Block weights play no part.

    Parameters
    ----------
    ranks
        The rank of each block's signal, also by block name. Read it off ``pca(per_block=True)``.
    joint_rank
        Default: the directions that pass the random and Wedin cutoffs, and stand above noise in every block.

    Returns
    -------
    Fit
        With the details ``joint`` and ``individual`` (by block: ``singular_values``, ``scores``, and for the
        latter ``loadings``), ``individual_ranks``, ``thresholds``, ``agreement`` and ``cutoffs``.
    """
    with fitting("ajive", data, ranks=ranks, joint_rank=joint_rank, tol=tol, rng=rng) as run:
        require_several_blocks(run)
        asked = ranks_by_block(run, ranks, "ranks", spare=1)
        if joint_rank is not None:
            run.component_count(joint_rank, min(asked), f"a block of rank {min(asked)}", "joint_rank")
        z = run.prepare(max(asked) + 1, run.data.unweighted())
        blocks = {name: Deflated(z.only([name])) for name in z.names}
        svds = block_svds(run, blocks, [rank + 1 for rank in asked])
        check_ranks(run, z, svds, asked)
        kept = [min(rank, len(svd.d)) for rank, svd in zip(asked, svds, strict=True)]
        thresholds = np.array([np.append(svd.d, 0)[r - 1 : r + 1].mean() for r, svd in zip(kept, svds, strict=True)])
        directions, lengths, _ = thin_svd(np.hstack([svd.u[:, :r] for r, svd in zip(kept, svds, strict=True)]))
        agreement = lengths[: min(kept)] ** 2
        cutoffs = _cutoffs(run, blocks, svds, kept) if joint_rank is None else {}
        del svds

        count = joint_rank or int((agreement > max(cutoffs.values()) - 1e-9).sum())
        j, g, images = _joint_scores(z, directions[:, : min(count, len(agreement))], None if joint_rank else thresholds)
        if not j.shape[1]:
            run.note("No direction is shared by all blocks beyond chance and noise, so the fit has no components.")
        individual = _individual_parts(run, z, blocks, j, g, kept, thresholds)
        v, parts, values, scores = _joint_parts(z, j, g, images)
        details = {
            "joint": {
                name: {
                    "singular_values": labelled(own_values, component=None),
                    "scores": labelled(own_scores, sample=z.sample_ids, component=None),
                }
                for name, own_values, own_scores in zip(z.names, values, scores, strict=True)
            },
            "individual": individual,
            "individual_ranks": {name: len(part["singular_values"]) for name, part in individual.items()},
            "thresholds": dict(zip(z.names, thresholds.tolist(), strict=True)),
            "agreement": labelled(agreement, direction=None),
            "cutoffs": cutoffs,
        }
        explained = z.block_squares(g)
        total = np.linalg.norm(values, axis=0)
        return run.finish(z, run.result(z, v, total, parts=parts, left=j, explained=explained, details=details))


def _cutoffs(run: Fitting, blocks: dict[str, Deflated], svds: list[SVD], ranks: list[int]) -> dict[str, float]:
    each = zip(blocks.values(), svds, ranks, run.rng.spawn(len(blocks)), strict=True)
    noises = run.job.together([partial(_noise, *arguments) for arguments in each])
    first, second = run.rng.spawn(2)
    cutoffs = [partial(random_cutoff, run.data.n_samples, ranks, first), partial(wedin_cutoff, noises, second)]
    return dict(zip(("random", "wedin"), run.job.together(cutoffs), strict=True))


def _noise(z: Deflated, svd: SVD, rank: int, rng: np.random.Generator) -> Noise:
    """What lies beyond the block's signal: exact if its Gram matrix is at hand, else from one more product."""
    count = min(z.shape) - rank
    if z.knows_gram:
        squares = np.maximum(np.linalg.eigvalsh(z.gram())[::-1][rank : rank + count], 0)
    else:
        signal = (svd.v if z.is_tall else svd.u)[:, :rank]
        probes = z.random_start(_SPECTRUM_PROBES, rng)
        probes -= signal @ (signal.T @ probes)
        images, size = z.normal(probes), len(probes) - rank
        mean = (z.sums_of_squares().sum() - np.square(svd.d[:rank]).sum()) / size
        spread = np.square(images - mean * probes).sum() / np.square(probes).sum()
        # The side that the probes were on may be the longer one, whose further eigenvalues are zero.
        mean, second_moment = mean * size / count, (spread + mean**2) * size / count
        squares = gamma_spectrum(count, mean, second_moment - mean**2, svd.d[-1] ** 2)
    return Noise(z.shape, rank, float(svd.d[rank - 1]), squares)


def _joint_scores(z: Prepared, candidates: np.ndarray, thresholds: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """The candidates J that reach every block's threshold, with Z'J and each block's Z Z'J."""
    if not candidates.shape[1]:
        return candidates, np.zeros((z.shape[1], 0)), np.zeros((len(z.blocks), z.shape[0], 0))
    g, images = z.products(candidates)
    strengths = np.sqrt(z.block_squares(g))
    passed = (strengths >= (0 if thresholds is None else thresholds[:, None])).all(axis=0)
    signs = leading_signs(g[:, passed])
    return candidates[:, passed] * signs, g[:, passed] * signs, images[..., passed] * signs


def _joint_parts(z: Prepared, j: np.ndarray, g: np.ndarray, images: np.ndarray) -> tuple[np.ndarray, ...]:
    """The SVD of each J J' Z: stacked loadings V, Z V by block, singular values, and scaled left vectors."""
    k = j.shape[1]
    v, parts, values, scores = np.zeros(g.shape), np.zeros(images.shape), np.zeros((len(images), k)), []
    agreed = np.eye(k)
    for index, block in enumerate(z.blocks):
        right, d, turn = np.linalg.svd(g[block], full_matrices=False)
        # Each block's left vector takes the side of those before it, so that their parts add up.
        signs = np.where((turn.T * agreed).sum(axis=0) < 0, -1, 1)
        turn = turn.T * signs
        agreed = turn if index == 0 else agreed + turn
        v[block], values[index] = right * signs, d
        parts[index] = images[index] @ np.divide(turn, d, out=np.zeros((k, k)), where=d > 0)
        scores.append(j @ turn * d)
    return v, parts, values, np.stack(scores)


def _individual_parts(
    run: Fitting,
    z: Prepared,
    blocks: dict[str, Deflated],
    j: np.ndarray,
    g: np.ndarray,
    ranks: list[int],
    thresholds: np.ndarray,
) -> dict[str, Any]:
    rests = {name: Deflated(own, j, g[block]) for (name, own), block in zip(blocks.items(), z.blocks, strict=True)}
    # Only values above the threshold matter, and those below it are noise, which converges slowly.
    svds = block_svds(run, rests, ranks, floors=thresholds)
    parts = {}
    for view, svd, threshold in zip(z.views, svds, thresholds, strict=True):
        above = svd.d > threshold
        parts[view.name] = {
            "singular_values": labelled(svd.d[above], component=None),
            "scores": labelled(svd.parts[0][:, above], sample=z.sample_ids, component=None),
            "loadings": labelled(svd.v[:, above], feature=view.block.feature_labels, component=None),
        }
    return parts
