"""Matplotlib plots of fits, clusters and cross-validation. Each takes ``ax`` and returns it."""
