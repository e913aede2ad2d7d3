"""Sparse multi-omic integration and its cross-validation, out of core."""

from importlib import import_module
from typing import Any

from moss_ooc.version import __version__ as __version__

# Public names load on first use, so that `import moss_ooc`, `--help` and workers start quickly.
_HOMES = {
    "options": "settings",
    "MossWarning": "messages",
    "ConvergenceWarning": "messages",
    "Block": "blocks.block",
    "open_block": "blocks.opening",
    "ingest": "prepare.ingest",
    "verify": "prepare.ingest",
    "Omics": "prepare.omics",
    "simulate": "simulation",
    "Sparsity": "methods.sparsity",
    "Fit": "methods.fit",
    "load": "methods.fit",
    "pca": "methods.pca",
    "pls": "methods.pls",
    "lrr": "methods.lrr",
    "lda": "methods.lda",
    "pc_cca": "methods.pc_cca",
    "sparse_mcca": "methods.sparse_mcca",
    "ajive": "methods.ajive",
    "mofa": "methods.mofa",
    "cross_validate": "crossval.validate",
}
_SUBPACKAGES = ("explore", "plots")
__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
