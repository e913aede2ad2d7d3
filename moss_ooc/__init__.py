"""Sparse multi-omic integration and its cross-validation, out of core."""

from moss_ooc.lazy import exports
from moss_ooc.version import __version__ as __version__

_HOMES = {
    "options": "settings",
    "MossWarning": "messages",
    "ConvergenceWarning": "messages",
    "Block": "blocks.block",
    "open_block": "blocks.opening",
    "ingest": "prepare.ingest",
    "verify": "prepare.verification",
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
    "plan": "methods.planning",
    "cross_validate": "crossval.validate",
    "CrossValidation": "crossval.result",
    "evaluate_contributions": "crossval.external",
    "compare_settings": "crossval.comparison",
    "bootstrap": "crossval.resampling",
    "Bootstrap": "crossval.resampling",
    "write_report": "report.writing",
}
__all__, __getattr__, __dir__ = exports(__name__, _HOMES, ("explore", "plots"))
