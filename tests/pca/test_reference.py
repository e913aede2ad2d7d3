"""R MOSS's own outputs."""

from itertools import product

import numpy as np
import pytest

import moss_ooc as mo
from tests.oracle import assert_same_columns, reference_blocks, reference_case, stacked

FOLDERS = ["breast_tcga", "synthetic"]
DENSE = ["pca_dense", "pca_dense_na", "pca_dense_covariates", "pca_dense_na_covariates"]
SPARSE = ["ssvd_k1_features_ridge"] + [
    f"ssvd_k{k}_{side}_{penalty}"
    for k, side, penalty in product((1, 3), ("features", "samples", "both"), ("lasso", "enet", "enet_exact"))
]


@pytest.fixture(params=["in memory", "small chunks", "cluster"])
def stored(request, tmp_path):
    if request.param == "in memory":
        return lambda blocks: blocks
    request.getfixturevalue("small_tiles" if request.param == "small chunks" else "cluster")
    return lambda blocks: {name: mo.ingest(x, tmp_path / name, chunks=(16, 48)) for name, x in blocks.items()}


@pytest.mark.parametrize(("folder", "name"), list(product(FOLDERS, DENSE)))
def test_dense(shared, stored, folder, name):
    case = reference_case(shared, folder, name)
    blocks = reference_blocks(shared, folder, case["blocks"], "_na" if "_na" in name else "")
    if "_na" in name and folder == "breast_tcga":
        blocks = {
            b: x.mask(np.fromfunction(lambda i, j: (11 * i + 17 * j) % 20 == 0, x.shape)) for b, x in blocks.items()
        }
    covariates = shared / "reference" / folder / "covariates.csv" if "covariates" in name else None

    fit = mo.pca(mo.Omics(stored(blocks), covariates=covariates, block_weights="none"), 5)

    np.testing.assert_allclose(fit.singular_values, case["expected"]["d"], rtol=1e-8)
    assert_same_columns(fit.sample_loadings, case["expected"]["u"], 1e-6)
    assert_same_columns(stacked(fit), case["expected"]["v"], 1e-6)


@pytest.mark.parametrize(("folder", "name"), list(product(FOLDERS, SPARSE)))
def test_sparse(shared, stored, folder, name):
    case = reference_case(shared, folder, name)
    settings, expected = case["settings"], case["expected"]

    def sparsity(count, alpha):
        return settings[count] and mo.Sparsity(settings[count], settings[alpha], settings["exact.dg"])

    fit = mo.pca(
        mo.Omics(stored(reference_blocks(shared, folder, case["blocks"])), block_weights="none"),
        settings["n.PC"],
        select_features=sparsity("dg.spar.features", "alpha.f"),
        select_samples=sparsity("dg.spar.subjects", "alpha.s"),
    )

    u = np.array(expected["u"])
    assert fit.run.converged
    np.testing.assert_array_equal(stacked(fit) != 0, np.array(expected["v"]) != 0)
    np.testing.assert_array_equal(fit.sample_loadings != 0, u != 0)
    assert_same_columns(stacked(fit), expected["v"], 1e-6)
    assert_same_columns(fit.sample_loadings, u / np.linalg.norm(u, axis=0), 1e-6)
    np.testing.assert_allclose(fit.singular_values, expected["d_unit"], rtol=1e-6)
