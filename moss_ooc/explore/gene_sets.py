"""Over-representation of the selected features in known sets."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.stats import false_discovery_control, hypergeom

from moss_ooc.checks import checked_count
from moss_ooc.explore.features import block_names, kept, selects_features, top_features
from moss_ooc.explore.gmt import read_gmt
from moss_ooc.explore.inputs import Components
from moss_ooc.messages import examples, warn
from moss_ooc.methods.fit import Fit

_COLUMNS = "block component set size selected background overlap fold p_value q_value members"


def enrichment(
    fit: Fit,
    sets: str | os.PathLike[str] | Mapping[str, Iterable[str]],
    *,
    components: Components = None,
    blocks: str | Iterable[str] | None = None,
    top: int | None = None,
    genes: Mapping[str, str] | pd.Series | None = None,
    min_size: int = 5,
) -> pd.DataFrame:
    """Test whether each block's selected features fall in each set more often than its other measured features do.

    The test is hypergeometric and one-sided. Names are matched whatever their case.

    Parameters
    ----------
    sets
        A GMT file, or members by the name of their set.
    components, blocks, top
        As in `top_features`. A dense fit needs ``top``.
    genes
        The gene of each feature ID, for probes or variants. A gene counts once; features without one are left out.
    min_size
        Sets with fewer measured members are not tested.

    Returns
    -------
    DataFrame
        ``block``, ``component``, ``set``, its measured ``size``, the numbers ``selected`` and in the ``background``,
        their ``overlap``, ``fold`` (overlap over its expectation), ``p_value``, ``q_value`` (Benjamini-Hochberg
        over the sets of one block and component) and the selected ``members``.
    """
    min_size = checked_count(min_size, "min_size")
    if top is None and not selects_features(fit):
        raise ValueError("A dense fit selects every feature. Give top=, such as 100, or fit with select_features=.")
    known = read_gmt(sets) if isinstance(sets, str | os.PathLike) else {name: list(own) for name, own in sets.items()}
    pairs = pd.DataFrame([(row, str(m).casefold()) for row, own in enumerate(known.values()) for m in own])
    if pairs.empty:
        raise ValueError("The sets have no members. Give a GMT file, or lists of features by name.")
    pairs, set_names = pairs.drop_duplicates(), np.array(list(known), object)
    gene_of = None if genes is None else {str(key): str(gene) for key, gene in genes.items() if pd.notna(gene)}
    names, tables, unmatched = block_names(fit, blocks), [], {}
    for name in names:
        measured = fit.models[name].feature_labels[kept(fit, name)].tolist()
        background = _by_key(measured, gene_of)
        columns = background.index.get_indexer(pairs[1])
        cells = pairs[0].to_numpy()[columns >= 0], columns[columns >= 0]
        members = csr_array((np.ones(len(cells[0]), int), cells), shape=(len(known), len(background)))
        tested = np.flatnonzero(members.sum(axis=1) >= min_size)
        if not len(tested):
            unmatched[name] = measured
            continue
        for component, chosen in top_features(fit, top, components, name).groupby("component"):
            index = background.index.get_indexer(_by_key(chosen["feature"], gene_of).index)
            found = _tested(members[tested], index, background.to_numpy())
            tables.append(found.assign(block=name, component=component, set=set_names[tested]).sort_values("p_value"))
    if unmatched:
        name, measured = next(iter(unmatched.items()))
        message = (
            f"No set has {min_size} members among the features of {examples(unmatched, 12)}. Those of {name!r} are "
            f"{examples(measured)}; the sets hold {examples([m for own in known.values() for m in own])}. "
            "Use genes= to translate the IDs, or blocks= to choose others."
        )
        if len(unmatched) == len(names):
            raise ValueError(message)
        warn(message)
    return pd.concat(tables, ignore_index=True)[_COLUMNS.split()] if tables else pd.DataFrame(columns=_COLUMNS.split())


def _by_key(features: Iterable[str], gene_of: dict[str, str] | None) -> pd.Series:
    """The distinct genes of these features, indexed by their names without case."""
    names = features if gene_of is None else (gene_of[feature] for feature in features if feature in gene_of)
    return pd.Series({name.casefold(): name for name in names}, dtype=object)


def _tested(members: Any, chosen: np.ndarray, names: np.ndarray) -> pd.DataFrame:
    """One row for each row of `members` (sets, genes), against the genes at the `chosen` positions."""
    hits = members[:, chosen].sorted_indices()
    sizes, overlap = members.sum(axis=1), np.diff(hits.indptr)
    p_values = hypergeom.sf(overlap - 1, len(names), sizes, len(chosen)) if len(chosen) else np.ones(len(sizes))
    return pd.DataFrame(
        {
            "size": sizes,
            "selected": len(chosen),
            "background": len(names),
            "overlap": overlap,
            "fold": overlap * len(names) / (sizes * max(len(chosen), 1)),
            "p_value": p_values,
            "q_value": false_discovery_control(np.clip(p_values, 0, 1)),
            "members": [", ".join(own) for own in np.split(names[chosen[hits.indices]], hits.indptr[1:-1])],
        }
    )
