"""What a report says, worked out once for the page and for the tables."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from moss_ooc import explore
from moss_ooc.blocks.block import as_text
from moss_ooc.explore import inputs
from moss_ooc.explore.features import selection_counts, selects_features, top_features
from moss_ooc.messages import counted, examples
from moss_ooc.methods.fit import Fit
from moss_ooc.prepare.omics import Omics, as_omics
from moss_ooc.report.summary import judged_pairs

if TYPE_CHECKING:
    from moss_ooc.crossval.result import CrossValidation
    from moss_ooc.explore.clustering import Clusters
    from moss_ooc.explore.embedding import Embedding

# A dense fit has no selection to list, and all its loadings are in the saved fit.
MOST_LOADINGS, TOP_LOADINGS = 100_000, 1000
_SIGNATURE_FEATURES = 200
_DETAILS = {
    "component_tests": "Whether each component stands above noise",
    "picks": "The sparsity that was chosen",
    "tuning": "Penalties tried against permuted data",
}
_BY_BLOCK = {"penalties": "penalty", "individual_ranks": "individual_rank"}


@dataclass(eq=False)
class Findings:
    """``groups`` are the classes that figures and signatures use: the first labels that are, or else the clusters."""

    fit: Fit | None
    cv: CrossValidation | None
    data: Omics | None = None
    labels: pd.DataFrame = field(default_factory=pd.DataFrame)
    groups: pd.Series | None = None
    clusters: Clusters | None = None
    associations: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def embedding(self) -> Embedding | None:
        return None if self.clusters is None else self.clusters.embedding

    @property
    def has_many_classes(self) -> bool:
        """Whether legends need a second column, and so figures the page's width."""
        return self.groups is not None and self.groups.nunique() >= 16

    @property
    def validates_fit(self) -> bool:
        """Whether the cross-validation's verdicts are about this fit's components."""
        fit, validated = self.fit, None if self.cv is None else self.cv.fit
        if fit is None or validated is None or validated.parts.shape != fit.parts.shape:
            return False
        return np.allclose(validated.parts, fit.parts, rtol=0, atol=0.01 * np.abs(fit.parts).max(initial=0))


def gather(fit: Fit | None, cv: CrossValidation | None, data: Any, labels: Any, clusters: Any) -> Findings:
    found = Findings(fit, cv)
    if fit is None:
        return found
    found.data = None if data is None else as_omics(data)
    if labels is not None:
        if (
            found.data is not None
            and isinstance(labels, list | tuple | np.ndarray)
            and len(labels) != len(fit.sample_ids)
        ):
            # As `lda` takes them: one for each sample of the data, of which it leaves out those without a class.
            labels = inputs.label_table(found.data.sample_ids, labels)
        found.labels = _usable(inputs.label_table(fit.sample_ids, labels), found.notes)
    if not fit.score_matrix.any():
        if clusters is True:
            found.notes.append("No component selects anything, so there is nothing to cluster.")
        return found
    if clusters is True:
        found.clusters = explore.cluster(explore.embed(fit))
    elif clusters is not False and clusters is not None:
        found.clusters = clusters
    columns = [column for _, column in found.labels.items()]
    if found.clusters is not None and found.clusters.n_clusters > 1:
        name = "cluster found" if "cluster" in found.labels else "cluster"
        columns.append(inputs.one_annotation(fit.sample_ids, found.clusters).rename(name))
    if columns:
        found.associations = explore.associations(fit, pd.concat(columns, axis=1))
    found.groups = next((column for column in columns if not inputs.is_measurement(column)), None)
    return found


def _usable(labels: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Without the columns that cannot tell groups apart, such as a second ID."""
    labels = labels.loc[:, ~labels.columns.duplicated()]
    useless = [
        name
        for name, column in labels.items()
        if column.nunique() < 2
        or (not inputs.is_measurement(column) and column.nunique() > max(inputs.MOST_CLASSES, column.count() / 2))
    ]
    if useless:
        notes.append(f"Labels with one value, or with one for nearly every sample, are not used: {examples(useless)}.")
    labels = labels.drop(columns=useless)
    for name, lacking in labels.isna().sum().head(10).items():
        if lacking:
            notes.append(f"Label {name!r} is missing for {counted(int(lacking), 'sample')}.")
    return labels


def result_tables(found: Findings) -> dict[str, tuple[str, pd.DataFrame]]:
    """What each table holds, and the table, by the name of its file."""
    tables: dict[str, tuple[str, pd.DataFrame | None]] = {}
    if (fit := found.fit) is not None:
        numbers = [f"component_{k + 1}" for k in range(fit.n_components)]
        scores = pd.DataFrame(fit.score_matrix, columns=numbers)
        scores.insert(0, "sample", fit.sample_ids.astype(object))
        variance = pd.DataFrame(fit.shares, pd.Index(fit.blocks, name="block"), numbers).reset_index()
        tables["scores"] = "each sample's scores", scores
        tables |= _loadings(fit)
        tables["variance"] = "the share of each block's variance that each component adds", variance
        tables["dropped"] = "the features that were left out, and why", fit.dropped if len(fit.dropped) else None
        tables["path"] = "the tuning curve", fit.path
        tables |= {name: (about[0].lower() + about[1:], table) for name, (about, table) in method_tables(fit).items()}
        tables["associations"] = "tests of each component against each label", found.associations
        tables["signatures"] = (
            f"means, standard errors and 95% intervals by group, of up to {_SIGNATURE_FEATURES} features "
            "from each block and component",
            _signatures(fit, found),
        )
    if found.clusters is not None:
        clusters = found.clusters.labels.to_frame()
        clusters = clusters if found.embedding is None else clusters.join(found.embedding.coordinates)
        tables["clusters"] = "each sample's cluster, or 0 if it has none", clusters.reset_index()
    if (cv := found.cv) is not None:
        tables["cv_correlations"] = "correlations between blocks, in the full fit and held out", judged_pairs(cv)
        tables["cv_consistency"] = "each block's correlation of full with held-out contributions", cv.consistency
        tables["cv_prediction"] = "held-out prediction by number of components", cv.prediction
        tables["cv_swaps"] = "samples whose blocks disagree", cv.swaps if len(cv.swaps) else None
    return {name: (about, table) for name, (about, table) in tables.items() if table is not None}


def method_tables(fit: Fit) -> dict[str, tuple[str, pd.DataFrame]]:
    """The results that only some methods have, with their headings."""
    tables = {name: (about, fit.details[name]) for name, about in _DETAILS.items() if name in fit.details}
    by_block = {column: fit.details[name] for name, column in _BY_BLOCK.items() if name in fit.details}
    if by_block:
        tables["blocks"] = "What was chosen for each block", pd.DataFrame(by_block).reset_index(names="block")
    return tables


def groups_in(found: Findings, other: Omics | CrossValidation | None) -> pd.Series | None:
    """The groups in the order of the data or the cross-validation, which may hold other samples than the fit."""
    if found.groups is None or other is None:
        return None
    return found.groups.reindex(pd.Index(as_text(other.sample_ids).astype(object), dtype=object))


def _loadings(fit: Fit) -> dict[str, tuple[str, pd.DataFrame | None]]:
    if selects_features(fit):
        return {"selected": ("every selected feature, with its loading", top_features(fit, None))}
    if selection_counts(fit).to_numpy().sum() <= MOST_LOADINGS:
        return {"loadings": ("every feature's loadings", top_features(fit, None))}
    about = f"the {TOP_LOADINGS:,} largest loadings of each block and component; the saved fit has them all"
    return {"top_loadings": (about, top_features(fit, TOP_LOADINGS))}


def _signatures(fit: Fit, found: Findings) -> pd.DataFrame | None:
    groups = groups_in(found, found.data)
    if groups is None:
        return None
    return explore.signatures(fit, found.data, groups, top=_SIGNATURE_FEATURES)
