import numpy as np
import pandas as pd

import moss_ooc as mo
from tests.oracle import planted

LABELS = pd.Series(np.array(["x", "y", "z"])[np.arange(60) % 3], [f"s{i}" for i in range(60)])
# Every method, with each way of tuning, for blocks a, b and c of 60 samples.
METHODS = {
    "pca": (mo.pca, {"n_components": 2}),
    "sparse pca": (mo.pca, {"n_components": 2, "select_features": 30}),
    "grid pca": (mo.pca, {"n_components": 1, "select_features": [10, 20, 40, 80]}),
    "auto pca": (mo.pca, {"n_components": 2, "select_features": "auto"}),
    "pls": (mo.pls, {"response": "c", "n_components": 2}),
    "sparse pls": (mo.pls, {"response": "c", "n_components": 2, "select_features": 20, "select_responses": 8}),
    "auto pls": (mo.pls, {"response": "c", "n_components": 1, "select_features": "auto"}),
    "lrr": (mo.lrr, {"response": "c", "n_components": 2, "predictor_rank": 8}),
    "lda": (mo.lda, {"labels": LABELS}),
    "lda via pca": (mo.lda, {"labels": LABELS, "via": "pca", "n_components": 2}),
    "pc_cca": (mo.pc_cca, {"n_pcs": 5, "n_components": 2}),
    "sparse_mcca": (mo.sparse_mcca, {"n_permutations": 3}),
    "ajive": (mo.ajive, {"ranks": 3}),
    "ajive of rank 1": (mo.ajive, {"ranks": 3, "joint_rank": 1}),
    "mofa": (mo.mofa, {"n_components": 2}),
}
FOLDS = np.arange(60) % 4 + 1


def noise(seed=0):
    return planted(strength=0, seed=seed)


def recorded(method, fits):
    """The method, keeping each fit under the IDs that it was given."""

    def wrapper(data, **keywords):
        fits[frozenset(data.sample_ids.tolist())] = fit = method(data, **keywords)
        return fit

    return wrapper
