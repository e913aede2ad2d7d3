"""From a fit to biology: maps, clusters, associations, signatures and gene sets."""

from moss_ooc.lazy import exports

_HOMES = {
    "embed": "embedding",
    "Embedding": "embedding",
    "cluster": "clustering",
    "Clusters": "clustering",
    "associations": "association",
    "signatures": "signature",
    "enrichment": "gene_sets",
    "read_gmt": "gmt",
    "top_features": "features",
}
__all__, __getattr__, __dir__ = exports(__name__, _HOMES)
