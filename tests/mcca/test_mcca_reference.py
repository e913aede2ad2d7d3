"""The outputs of the R package PMA, from a bare mapping at default settings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from tests.oracle import assert_same_columns, reference_blocks, reference_case, stacked

FOLDERS = ["synthetic", "breast_tcga"]


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize("name", ["multicca_loose", "multicca_tight"])
def test_given_bounds(shared, folder, name):
    case = reference_case(shared, folder, name)
    names, expected = case["blocks"], case["expected"]
    penalties = dict(zip(names, case["settings"]["penalty"], strict=True))

    fit = mo.sparse_mcca(reference_blocks(shared, folder, names), penalties=penalties)

    assert_same_columns(stacked(fit), np.vstack([expected["weights"][block] for block in names]), 1e-5)
    assert [np.count_nonzero(fit.loadings[block]) for block in names] == expected["nonzero"]
    assert_allclose(fit.correlations["correlation"].sum(), expected["sum_of_correlations"], rtol=1e-5)
    assert_allclose(fit.objective, [expected["objective"]], rtol=1e-5)


@pytest.mark.parametrize("folder", FOLDERS)
def test_tuning_with_the_stored_permutations(shared, folder):
    case = reference_case(shared, folder, "multicca_permute")
    names, expected = case["blocks"], case["expected"]

    fit = mo.sparse_mcca(reference_blocks(shared, folder, names), n_permutations=case["settings"]["permutations"])

    assert_allclose(fit.tuning[[f"penalty_{block}" for block in names]].T, expected["penalty_grid"], rtol=1e-8)
    assert_allclose(fit.tuning["correlation"], expected["sum_of_correlations"], rtol=1e-5)
    assert_allclose(fit.tuning["z"], expected["z"], rtol=1e-4)
    assert_allclose(fit.tuning["p"], expected["p"])
    assert fit.tuning["chosen"].argmax() == expected["best_index"]
    assert_allclose(list(fit.penalties.values()), expected["best_penalty"], rtol=1e-8)
