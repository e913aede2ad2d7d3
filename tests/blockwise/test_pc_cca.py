import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import moss_ooc as mo
from tests.oracle import assert_same_columns, planted, prepared, reference_blocks, reference_case


@pytest.mark.parametrize(
    ("folder", "n_pcs"), [("breast_tcga", 10), ("breast_tcga", 30), ("synthetic", 5), ("synthetic", 30)]
)
def test_reference(shared, folder, n_pcs):
    case = reference_case(shared, folder, f"pccca_{n_pcs}pc")
    expected = case["expected"]

    fit = mo.pc_cca(mo.Omics(reference_blocks(shared, folder, case["blocks"]), scale=False), n_pcs)

    assert_allclose(fit.canonical_correlations, expected["canonical_correlations"], atol=1e-8)
    weights = np.concatenate([fit.loadings[name][:, 0] for name in case["blocks"]])
    assert_same_columns(weights, np.concatenate(list(expected["weights"].values())), 1e-6)
    assert_same_columns(
        fit.block_scores[..., 0].values.ravel(), np.ravel(list(expected["contributions"].values())), 1e-6
    )


def test_correlations_are_the_cosines_between_the_principal_subspaces(large_data_routes):
    blocks = planted(100, (60, 150))
    a, b = (
        np.linalg.svd(prepared({name: x}))[0][:, :rank] for (name, x), rank in zip(blocks.items(), (4, 6), strict=True)
    )

    fit = mo.pc_cca(blocks, {"a": 4, "b": 6}, tol=1e-9)

    assert_allclose(fit.singular_values, np.cos(scipy.linalg.subspace_angles(a, b))[::-1], atol=1e-7)
    assert_allclose(
        np.cov(*fit.block_scores.values.mT),
        np.kron(np.eye(2), np.eye(4)) + np.kron([[0, 1], [1, 0]], np.diag(fit.values)),
        atol=1e-7,
    )
    assert_allclose(fit.transform(blocks), fit.scores, atol=1e-9)


def test_three_blocks_report_their_mean_correlation():
    fit = mo.pc_cca(planted(), 4, 2)

    pairs = np.corrcoef(fit.block_scores[..., 0])[np.triu_indices(3, 1)]
    assert pairs.min() > 0.9
    assert_allclose(fit.singular_values[0], pairs.mean())


@pytest.mark.parametrize("folder", ["breast_tcga", "synthetic"])
def test_per_block_reference(shared, folder):
    case = reference_case(shared, folder, "mbpca")

    own = mo.pca(reference_blocks(shared, folder, case["blocks"]), 5, per_block=True).per_block

    assert_allclose(own["singular_values"], list(case["expected"]["block_d"].values()), rtol=1e-8)
    assert_allclose(own["weights"], list(case["expected"]["block_weights"].values()), rtol=1e-8)


def test_per_block_pads_a_narrow_block_with_zeros():
    blocks = planted(sizes=(30, 2))

    own = mo.pca(blocks, 3, per_block=True).per_block

    assert_allclose(own["singular_values"].sel(block="b"), [*np.linalg.svd(prepared({"b": blocks["b"]}))[1], 0])
    assert_same_columns(own["loadings"]["a"], np.linalg.svd(prepared({"a": blocks["a"]}))[2][:3].T, 1e-8)
