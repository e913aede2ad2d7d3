"""Matplotlib plots of fits, clusters and cross-validation. Each takes ``ax`` and returns it."""

from moss_ooc.plots.components import block_weights, scree, sparsity_path, variance_explained
from moss_ooc.plots.crossval import comparison, contributions, overfitting, stability
from moss_ooc.plots.features import overlap, selected_by_block, top_loadings
from moss_ooc.plots.groups import associations, heatmap, signatures
from moss_ooc.plots.samples import embedding, scores

__all__ = [
    "associations",
    "block_weights",
    "comparison",
    "contributions",
    "embedding",
    "heatmap",
    "overfitting",
    "overlap",
    "scores",
    "scree",
    "selected_by_block",
    "signatures",
    "sparsity_path",
    "stability",
    "top_loadings",
    "variance_explained",
]
