"""Find a fit's features among those of a new block, and notice genotypes that count the other allele."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from moss_ooc.blocks.block import Block, as_text
from moss_ooc.blocks.labels import positions
from moss_ooc.messages import counted, examples
from moss_ooc.methods.model import BlockModel
from moss_ooc.prepare.statistics import FeatureStats

_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_UNKNOWN = ["0", ".", "", "N"]
# In copies of an allele: how far the means of two populations may well lie apart.
_DRIFT = 0.1


@dataclass(frozen=True)
class Match:
    """For each feature of the new block, its position in the fit or -1, and whether it counts the other allele."""

    trained: np.ndarray
    flipped: np.ndarray
    notes: tuple[str, ...] = ()
    is_same: bool = False  # the very features that the fit was made on


def match_features(name: str, block: Block, model: BlockModel) -> Match:
    p = block.shape[1]
    unflipped = np.zeros(p, bool)
    if block.feature_ids is None and model.feature_ids is None:
        if p != model.n_features:
            raise ValueError(
                f"Block {name!r} has {counted(p, 'feature')}, the fit has {model.n_features:,}, and neither has "
                "feature IDs to match them by. Give the same features in the same order, with samples in rows."
            )
        return Match(np.arange(p), unflipped)
    if block.feature_ids is None or model.feature_ids is None:
        raise ValueError(
            f"Block {name!r} has no feature IDs, and the fit has. Give it as a DataFrame with the IDs as its columns."
            if block.feature_ids is None
            else f"Block {name!r} has feature IDs, and the fit has none to match them with. "
            "Give it as a plain array in the training order, or fit again on labelled data."
        )
    if block.feature_ids is model.feature_ids and block.alleles is model.alleles:
        return Match(np.arange(p), unflipped, is_same=True)
    trained = positions(block.feature_ids, model.feature_ids)
    if (trained < 0).all():
        turned = (positions(block.sample_labels, model.feature_ids) >= 0).any()
        raise ValueError(
            f"Block {name!r} has no features in common with the fit. Its IDs are {examples(block.feature_ids)}; "
            f"the fit's are {examples(model.feature_ids)}. "
            + ("Its samples carry these IDs: use the other orientation." if turned else "Use the same kind of IDs.")
        )
    if block.alleles is None or model.alleles is None:
        return Match(trained, unflipped)
    return _by_alleles(name, block, model.alleles, trained)


def _by_alleles(name: str, block: Block, trained_alleles: np.ndarray, trained: np.ndarray) -> Match:
    assert block.alleles is not None
    found = np.flatnonzero(trained >= 0)
    new, old = block.alleles[found], trained_alleles[trained[found]]
    if (new == old).all():
        return Match(trained, np.zeros(len(trained), bool))
    (new, old), unknown, complement = _coded(new, old)

    def agree(alleles: np.ndarray) -> np.ndarray:
        # A variant that does not vary in a cohort has only one known allele there.
        equal, open_ = alleles == old, unknown[alleles] | unknown[old]
        return (equal | open_).all(axis=1) & (equal & ~open_).any(axis=1) | equal.all(axis=1)

    same, other_strand = agree(new), complement[new]
    swapped = agree(new[:, ::-1]) & ~same
    turned = ~same & ~swapped & (agree(other_strand) | agree(other_strand[:, ::-1]))
    swapped |= turned & ~agree(other_strand)
    mismatched = ~(same | swapped | turned)
    # A/T and C/G read the same on both strands, so their labels say nothing once the strands are known to differ.
    ambiguous = (other_strand[:, 0] == new[:, 1]) & ~unknown[new].any(axis=1) & ~mismatched & turned.any()
    swapped &= ~ambiguous
    findings = {
        "flipped {}, whose other allele is counted": swapped,
        "matched {} on the other strand": turned,
        "left out {} with different alleles": mismatched,
        "left out {} (A/T or C/G) whose strand cannot be told": ambiguous,
    }
    notes = tuple(
        f"Block {name!r}: {text.format(counted(int(mask.sum()), 'variant'))} "
        f"({examples(block.feature_labels[found[mask]])})."
        for text, mask in findings.items()
        if mask.any()
    )
    trained, flipped = trained.copy(), np.zeros(len(trained), bool)
    trained[found[mismatched | ambiguous]], flipped[found[swapped]] = -1, True
    if (trained < 0).all():
        raise ValueError(f"{' '.join(notes)} No variant is left to match the fit. Check the genome build.")
    return Match(trained, flipped, notes)


def _coded(new: np.ndarray, old: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both tables of alleles as numbers; and for each number, whether it is unknown, and its complement's or -1."""
    codes, distinct = pd.factorize(np.stack([new, old]).astype(object).ravel())
    merged, spellings = pd.factorize(np.array([allele.upper() for allele in distinct], object))
    mirrored = [allele.translate(_COMPLEMENT)[::-1] for allele in spellings]
    complement = positions(as_text(mirrored), as_text(spellings))
    return merged[codes].reshape(2, -1, 2), np.append(np.isin(spellings, _UNKNOWN), False), complement


def frequency_warning(
    name: str, labels: np.ndarray, model: BlockModel, old: FeatureStats, new: FeatureStats, n: int
) -> str:
    """A sentence on genotypes whose new mean is the mirror image of the training mean, or nothing."""
    if not _holds_genotypes(model):
        return ""
    counts = np.maximum(n - new.n_missing, 1)
    error = np.sqrt(np.abs(old.mean * (2 - old.mean)) / 2 * (1 / counts + 1 / model.present.sum()))
    far, near = np.abs(new.mean - old.mean), np.abs(new.mean - (2 - old.mean))
    suspect = (far > 2 * _DRIFT + 5 * error) & (near < np.minimum(_DRIFT + 3 * error, far / 3)) & (new.n_missing < n)
    suspect &= old.scale > 0
    if not suspect.any():
        return ""
    return (
        f"Block {name!r}: the frequencies of {counted(int(suspect.sum()), 'variant')} mirror those in the fit "
        f"({examples(labels[suspect])}), so their alleles are probably swapped. They were used as they are: "
        "recode them as 2 - x, or give both cohorts with their alleles, as PLINK files do."
    )


def _holds_genotypes(model: BlockModel) -> bool:
    """Whether the means lie in 0 to 2 and the variances are about those of Hardy-Weinberg proportions."""
    stats = model.stats
    kept = stats.scale > 0
    if model.alleles is not None:
        return True
    if not kept.any() or stats.mean.min() < 0 or stats.mean.max() > 2:
        return False
    variances = stats.sum_of_squares[kept] / stats.scale[kept] ** 2 / (model.present.sum() - 1)
    expected = stats.mean[kept] * (2 - stats.mean[kept]) / 2
    return bool(np.mean((variances > 0.6 * expected) & (variances < 2.1 * expected)) > 0.8)
