"""Small data and plain mathematics for the supervised tests."""

import numpy as np
import pandas as pd

from tests.oracle import prepared


def sides(blocks, response="c", covariates=None):
    """X with equal block variances, and Y."""
    predictors = {name: block for name, block in blocks.items() if name != response}
    return prepared(predictors, covariates, equalise=True), prepared({response: blocks[response]}, covariates)


def coefficient_matrix(x, y, method, rank=None):
    u, d, vt = np.linalg.svd(x, full_matrices=False)
    return (vt[:rank].T * d[:rank] ** (1 if method == "pls" else -1)) @ u[:, :rank].T @ y


def rows(blocks, which):
    return {name: block.iloc[which] for name, block in blocks.items()}


def classes(n=120, p=60, effect=1.0, seed=0, names=("x", "y", "z")):
    """Blocks a and b whose first ten features differ between classes of unequal size, and the labels."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(len(names), n, p=np.arange(2, len(names) + 2) / np.arange(2, len(names) + 2).sum())
    ids, blocks = [f"s{i}" for i in range(n)], {}
    for name in "ab":
        values = rng.standard_normal((n, p))
        values[:, :10] += effect * rng.standard_normal((len(names), 10))[codes]
        blocks[name] = pd.DataFrame(values, ids, [f"{name}{j}" for j in range(p)])
    return blocks, pd.Series(np.array(names)[codes], ids, name="kind")
