"""Folds, held-out contributions and resampling: is a fit real, or overfitted?"""
