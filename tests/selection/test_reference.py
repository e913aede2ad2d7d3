"""R MOSS's tuning curves, and the simulation of Figure 1A in its paper."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from evaluation.calibration import breast_blocks, figure_1a, measure
from tests.oracle import reference_blocks, reference_case

FEATURE_PATHS = ["k1_features_lasso", "k1_features_enet", "k2_features_lasso"]
# On the route of large data, sparse samples may settle in another local fixed point than R's.
PATHS = [*product(FEATURE_PATHS, ["small", "large"]), ("k1_samples_lasso", "small")]


@pytest.mark.parametrize("folder", ["breast_tcga", "synthetic"])
@pytest.mark.parametrize(("name", "route"), PATHS, indirect=["route"])
def test_path(shared, route, folder, name):
    case = reference_case(shared, folder, f"path_{name}")
    settings, expected = case["settings"], case["expected"]
    data = mo.Omics(reference_blocks(shared, folder, case["blocks"]), block_weights="none")
    sparsity = mo.Sparsity(settings["grid"], settings["alpha"], settings["exact.dg"])

    fit = mo.pca(data, settings["n.PC"], tol=1e-9, **{f"select_{settings['side']}": sparsity})

    for column in ("pev", "first_derivative", "second_derivative"):
        assert_allclose(fit.path[column], expected[column], rtol=0, atol=1e-7)
    assert fit.path["converged"].all()
    for rule in ("liberal", "conservative"):
        assert fit.picks[rule].item() == expected[rule]


@pytest.mark.parametrize(("k", "share", "target"), [(1, 0.1, 0.7), (1, 0.8, 0.8), (2, 0.1, 0.8), (2, 0.8, 0.92)])
def test_auto_in_figure_1a(shared, k, share, target):
    blocks, runs = breast_blocks(shared / "data" / "breast_tcga"), 20

    found = measure(partial(figure_1a, blocks=blocks, share=share, k=k), runs)

    # F1 varies from run to run with an SD of up to 0.07 at 10% signal, and 0.02 at 80%.
    assert found["f1"] >= target - 2 * (0.07 if share < 0.5 else 0.02) / np.sqrt(runs)
    assert found["false"] <= 0.1
