"""Fits written into AnnData and MuData."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import moss_ooc as mo
from tests.oracle import planted

anndata = pytest.importorskip("anndata")


@pytest.fixture(scope="module")
def fitted():
    blocks = planted()
    return blocks, mo.pca(blocks, 2, select_features=20)


def test_anndata_gets_the_fit_by_name_and_can_be_written(fitted, tmp_path):
    blocks, fit = fitted
    adata = anndata.AnnData(blocks["b"].iloc[::-2, ::-1].assign(extra=0.0))

    fit.annotate(adata)
    adata.write_h5ad(tmp_path / "b.h5ad")

    adata = anndata.read_h5ad(tmp_path / "b.h5ad")
    assert_array_equal(adata.obsm["X_moss_pca"], fit.scores[::-2])
    assert_array_equal(adata.varm["moss_pca_loadings"], np.vstack([fit.loadings["b"][::-1], [0, 0]]))
    assert_allclose(adata.uns["moss_pca"]["variance_ratio"], fit.explained_variance.mean("block"))


def test_keys_are_replaced_only_on_request(fitted):
    blocks, fit = fitted
    adata = anndata.AnnData(blocks["a"], uns={"moss_pca": "mine"})

    with pytest.raises(ValueError, match=r'already has uns\["moss_pca"\]'):
        fit.annotate(adata)
    assert (dict(adata.uns), len(adata.obsm), len(adata.varm)) == ({"moss_pca": "mine"}, 0, 0)
    fit.annotate(adata, key="other")
    fit.annotate(adata, overwrite=True)
    assert sorted(adata.obsm) == ["X_moss_pca", "X_other"]


def test_mudata_gets_joint_and_modality_results(fitted, tmp_path):
    mudata = pytest.importorskip("mudata")
    blocks, fit = fitted
    mdata = mudata.MuData({name: anndata.AnnData(blocks[name][:: -1 if name == "a" else 1]) for name in "ba"})

    fit.annotate(mdata)
    mdata.write(tmp_path / "all.h5mu")

    mdata = mudata.read(tmp_path / "all.h5mu")
    assert_array_equal(mdata.obsm["X_moss_pca"], fit.scores.sel(sample=list(mdata.obs_names)))
    assert_array_equal(mdata.varm["moss_pca_loadings"], np.vstack([fit.loadings["b"], fit.loadings["a"]]))
    assert_array_equal(mdata["a"].obsm["X_moss_pca"], fit.block_scores.sel(block="a")[::-1])
    assert_array_equal(mdata["a"].varm["moss_pca_loadings"], fit.loadings["a"])


def test_objects_go_in_and_get_their_own_fit_back():
    mudata = pytest.importorskip("mudata")
    mdata = mudata.MuData({name: anndata.AnnData(block) for name, block in planted().items()})
    adata = mdata["a"].copy()
    adata.var_names = ["twin", "twin", *adata.var_names[2:]]
    joint, single = mo.pca(mdata, 2), mo.pca({"rna": adata}, 2)

    joint.annotate(mdata)
    single.annotate(adata)

    assert_allclose(mdata.obsm["X_moss_pca"], joint.transform(mdata), atol=1e-10)
    assert_array_equal(adata.varm["moss_pca_loadings"], single.loadings["rna"])


def test_samples_outside_the_fit_get_nan(fitted):
    blocks, fit = fitted
    adata = anndata.AnnData(blocks["a"].rename(index={"s0": "new"}))

    with pytest.warns(mo.MossWarning, match="lacks 1 sample"):
        fit.annotate(adata)

    assert np.isnan(adata.obsm["X_moss_pca"]).any(axis=1).tolist() == [True] + [False] * 59


def test_refusals(fitted):
    blocks, fit = fitted
    for target, message in [
        (blocks["a"], "this is a DataFrame"),
        (anndata.AnnData(blocks["a"])[:5], "is a view"),
        (anndata.AnnData(blocks["a"].rename(index=str.upper)), "no samples in common"),
        (anndata.AnnData(blocks["a"].join(blocks["b"])), "Give block="),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.annotate(target)
