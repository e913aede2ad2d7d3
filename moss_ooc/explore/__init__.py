"""From a fit to biology: maps, clusters, associations, signatures and gene sets."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that a plot or a report pays only for what it shows.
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
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
