"""Alignment, moments, covariates and weights: the prepared matrix Z as an operator."""
