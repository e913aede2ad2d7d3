import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import moss_ooc as mo


def values(block, features=None, samples=None):
    return block.source.read_values(features or slice(0, block.shape[1]), samples or slice(0, block.shape[0]))


@pytest.mark.parametrize("kind", ["float32", "float64", "counts", "genotypes"])
def test_values_do_not_depend_on_how_they_are_read(kind, tmp_path):
    arguments = {"kinds": {"x": kind}, "n_active": 20, "missing": 0.02, "covariates": True, "n_populations": 3}
    made = mo.simulate(None, 2500, {"x": 130}, **arguments).blocks["x"]
    stored = mo.simulate(tmp_path, 2500, {"x": 130}, **arguments).blocks["x"]

    assert_allclose(values(made), values(stored), atol=1e-5)
    assert_allclose(values(made, slice(41, 103), slice(1901, 2207)), values(made)[41:103, 1901:2207], atol=1e-5)


def test_continuous_blocks_are_unit_noise_plus_the_stated_factors():
    study = mo.simulate(None, 400, {"a": 300, "b": 500}, strengths=[4, 2], n_active=50)
    x = np.vstack([values(block) for block in study.blocks.values()])
    ids = np.concatenate([block.feature_ids for block in study.blocks.values()]).tolist()
    loadings = study.truth.pivot(index="feature", columns="factor", values="loading").reindex(ids).fillna(0).to_numpy()

    assert_array_equal(np.count_nonzero(loadings, axis=0), [50, 50])
    assert_allclose(np.linalg.norm(loadings, axis=0) * 20, np.array([4, 2]) * (400 * 800) ** 0.25, rtol=1e-6)
    noise = x - loadings @ study.factors.to_numpy().T
    assert_allclose(np.linalg.norm(noise, 2), np.sqrt(400) + np.sqrt(800), rtol=0.02)


def test_genotypes_are_independent_binomials():
    study = mo.simulate(None, 1500, {"g": 1500}, kinds={"g": "genotypes"}, strengths=[], missing=0.01)
    x = values(study.blocks["g"])
    frequency = np.nanmean(x, axis=1) / 2
    z = np.nan_to_num((x.T - 2 * frequency) / np.sqrt(2 * frequency * (1 - frequency)))

    assert_allclose(np.isnan(x).mean(), 0.01, rtol=0.05)
    assert_allclose(z.var(), 0.99, rtol=0.005)
    assert_allclose(np.linalg.norm(z, 2), 2 * np.sqrt(1500), rtol=0.015)


def test_a_fit_recovers_the_truth_in_every_kind_of_block(tmp_path):
    kinds = {"snp": "genotypes", "rna": "counts", "protein": "float32"}
    study = mo.simulate(
        tmp_path,
        2000,
        dict.fromkeys(kinds, 600),
        kinds=kinds,
        strengths=[5, 3.5],
        n_active=90,
        covariates=True,
        n_populations=4,
    )

    found = study.recovery(mo.pca(mo.Omics(study.blocks, covariates=study.covariates), 2, select_features=90))

    assert list(found["factor"]) == [1, 2]
    assert found["correlation"].min() > 0.95
    assert found["f1"].min() > 0.97
