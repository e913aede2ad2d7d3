"""A fit written into AnnData or MuData, where scanpy and muon look for components."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from moss_ooc.blocks.block import as_text
from moss_ooc.blocks.labels import positions
from moss_ooc.messages import counted, examples, warn
from moss_ooc.methods.fit import Fit
from moss_ooc.prepare.alignment import match_samples

# The object, its attribute, the key there, and the value.
_Entry = tuple[Any, str, str, Any]


def annotate(fit: Fit, data: Any, key: str, block: str | None, overwrite: bool) -> None:
    """Everything is checked before anything is written."""
    if not all(hasattr(data, name) for name in ("obs_names", "var_names", "obsm", "varm", "uns")):
        raise ValueError(f"annotate writes into an AnnData or MuData object, and this is a {type(data).__name__}.")
    if data.is_view:
        raise ValueError("This is a view of another object, which would not get the results. Annotate its .copy().")
    samples = _sample_positions(fit, data)
    if (samples < 0).all():
        raise ValueError(
            f"The object has no samples in common with the fit. Its obs_names are {examples(data.obs_names)}; "
            f"the fit's are {examples(fit.sample_ids)}. For new samples, use transform."
        )
    entries: list[_Entry] = [
        (data, "obsm", f"X_{key}", _rows(fit.scores.values, samples, np.nan)),
        (data, "uns", key, _summary(fit)),
    ]
    if hasattr(data, "mod"):
        entries += _modalities(fit, data, key)
    else:
        entries += _feature_entries(fit, data, _block_of(fit, data, block), key)
    taken = list(dict.fromkeys(f'{slot}["{name}"]' for owner, slot, name, _ in entries if name in getattr(owner, slot)))
    if taken and not overwrite:
        raise ValueError(f"The object already has {', '.join(taken)}. Choose another key=, or pass overwrite=True.")
    for owner, slot, name, value in entries:
        if value is None:
            getattr(owner, slot).pop(name, None)
        else:
            getattr(owner, slot)[name] = value
    if (samples < 0).any():
        lacking = data.obs_names[samples < 0]
        warn(
            f"The fit lacks {counted(len(lacking), 'sample')} of the object ({examples(lacking)}): the scores are NaN."
        )


def _modalities(fit: Fit, data: Any, key: str) -> list[_Entry]:
    shared = [name for name in data.mod if name in fit.models]
    if not shared:
        raise ValueError(
            f"None of the modalities ({examples(data.mod, 12)}) is a block of the fit ({examples(fit.blocks, 12)}). "
            "Use the same names, or annotate each modality with block=."
        )
    entries: list[_Entry] = []
    joint = np.zeros((data.n_vars, fit.n_components))
    for name in shared:
        modality = data.mod[name]
        own = _feature_entries(fit, modality, name, key)
        part = _rows(fit.parts[fit.blocks.index(name)], _sample_positions(fit, modality), np.nan)
        entries += [*own, (modality, "obsm", f"X_{key}", part)]
        # MuData numbers each modality's features from 1, with 0 for those of the others.
        joint += _rows(own[0][3], np.ravel(data.varmap[name]).astype(int) - 1, 0)
    return [*entries, (data, "varm", f"{key}_loadings", joint)]


def _feature_entries(fit: Fit, data: Any, block: str, key: str) -> list[_Entry]:
    features = _feature_positions(fit, data, block)
    if (features < 0).all():
        raise ValueError(
            f"The object has no features in common with block {block!r}. Its var_names are "
            f"{examples(data.var_names)}; the block's are {examples(fit.models[block].feature_labels)}."
        )
    # None clears the q-values of an earlier fit under this key.
    q_values = _rows(fit.q_values[block], features, np.nan) if block in fit.q_values else None
    return [
        (data, "varm", f"{key}_loadings", _rows(fit.vectors[block], features, 0)),
        (data, "varm", f"{key}_q_values", q_values),
    ]


def _block_of(fit: Fit, data: Any, block: str | None) -> str:
    if block is not None:
        if block not in fit.models:
            raise ValueError(f"block={block!r} is not a block of the fit. Use one of {examples(fit.blocks, 12)}.")
        return block
    found = {name: np.count_nonzero(_feature_positions(fit, data, name) >= 0) for name in fit.blocks}
    likely = [name for name, count in found.items() if 2 * count >= max(found.values())]
    if len(likely) > 1:
        raise ValueError(f"The var_names do not show which block this is. Give block=, from {examples(likely, 12)}.")
    return likely[0]


def _sample_positions(fit: Fit, data: Any) -> np.ndarray:
    return match_samples(as_text(data.obs_names), fit.sample_ids)[0]


def _feature_positions(fit: Fit, data: Any, block: str) -> np.ndarray:
    names, labels = as_text(data.var_names), fit.models[block].feature_labels
    if data.var_names.has_duplicates:
        # Repeated names were made unique when the block was read, so only the original order tells them apart.
        first = ~data.var_names.duplicated(keep=False)
        if len(names) == len(labels) and np.array_equal(names[first], labels[first]):
            return np.arange(len(names))
        return np.where(first, positions(names, labels), -1)
    return positions(names, labels)


def _rows(values: np.ndarray, index: np.ndarray, absent: float) -> np.ndarray:
    return np.where(index[:, None] >= 0, values[index], absent)


def _summary(fit: Fit) -> Mapping[str, Any]:
    """Only types that h5ad can store; block names are values, since they need not be valid HDF5 keys."""
    totals = np.array([model.stats.sum_of_squares.sum() * model.weight**2 for model in fit.models.values()])
    totals *= [name != fit.response for name in fit.blocks]
    return {
        "params": {"method": fit.method, "arguments": json.dumps(fit.run.arguments), **fit.run.versions},
        "blocks": np.array(fit.blocks, object),
        "singular_values": fit.values.copy(),
        "explained_variance": fit.shares.copy(),
        "variance": fit.scores.values.var(axis=0, ddof=1),
        "variance_ratio": totals @ fit.shares / totals.sum(),
    }
