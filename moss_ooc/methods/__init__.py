"""One file a method, and the result type."""

METHODS = ("pca", "pls", "lrr", "lda", "pc_cca", "sparse_mcca", "ajive", "mofa")
