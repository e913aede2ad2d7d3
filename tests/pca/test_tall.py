"""Sparse fits of tall data, whose steps are taken on a model of Z'Z."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import moss_ooc as mo
from moss_ooc.linalg import gram_model
from tests import oracle


@pytest.fixture
def outcomes(large_data_routes, monkeypatch):
    """For each check of the model, whether it made a pass."""
    seen, screen = [], gram_model._Scores.screen

    def watched(*arguments):
        seen.append(made_pass := screen(*arguments))
        return made_pass

    monkeypatch.setattr(gram_model._Scores, "screen", watched)
    return seen


def correlated(seed, k, dtype=np.float64):
    """Neighbouring features share noise and differ in scale, which the model's diagonal does not know."""
    blocks = oracle.planted(1500, (120, 80), k, seed, strength=1.2, support=0.2)
    rng = np.random.default_rng(seed)
    return {
        name: ((x + 0.5 * np.roll(x, 1, axis=1)) * rng.lognormal(0, 0.3, x.shape[1])).astype(dtype)
        for name, x in blocks.items()
    }


def assert_is_the_fixed_point(fit, z, keep, **penalty):
    u, d, v = oracle.sparse_svd(z, fit.n_components, keep, **penalty)
    assert fit.run.converged
    assert_array_equal(oracle.stacked(fit) != 0, v != 0)
    oracle.assert_same_columns(oracle.stacked(fit), v, 3e-4)
    oracle.assert_same_columns(fit.sample_loadings, u, 3e-4)
    assert_allclose(fit.singular_values, d, rtol=3e-5)
    added = np.square(z.T @ np.linalg.qr(z @ v)[0])
    shares = [added[own].sum(axis=0) / np.square(z[:, own]).sum() for own in (slice(120), slice(120, None))]
    assert_allclose(fit.explained_variance, shares, rtol=1e-3)


@pytest.mark.parametrize(("scale", "dtype", "l1_ratio"), [(True, "f4", 1), (False, "f8", 1), (True, "f8", 0.5)])
@pytest.mark.parametrize("seed", range(3))
def test_a_few_passes_reach_the_fixed_point(outcomes, seed, scale, dtype, l1_ratio):
    blocks = correlated(seed, 4, dtype)

    fit = mo.pca(mo.Omics(blocks, scale=scale), 3, select_features=mo.Sparsity(30, l1_ratio))

    assert outcomes[0] is True and outcomes[-1] is False
    assert fit.run.passes <= fit.dense.run.passes + 6
    assert_is_the_fixed_point(fit, oracle.prepared(blocks, scale=scale, equalise=True), 30, alpha=l1_ratio)


@pytest.mark.parametrize(("gram_cost", "last_check"), [(100, False), (np.inf, True)], ids=["gram", "screening"])
def test_a_model_that_fails_gives_way_to_the_same_fixed_point(outcomes, monkeypatch, gram_cost, last_check):
    monkeypatch.setattr(gram_model, "_MOST_PASSES", 1)
    monkeypatch.setattr("moss_ooc.methods.pca.gram_cost", lambda *_: gram_cost)
    blocks = oracle.planted(1500, (120, 80), 1, 3)

    # Two of these components are noise, and take all the steps that screening allows.
    fit = mo.pca(blocks, 3, select_features=12)

    assert outcomes[0] is True and outcomes[-1] is last_check
    assert_is_the_fixed_point(fit, oracle.prepared(blocks, equalise=True), 12)


def test_folds_share_the_passes_of_the_model(outcomes):
    data = mo.Omics(correlated(0, 4))
    alone = mo.pca(data, 3, select_features=30)

    result = mo.cross_validate(mo.pca, data, n_components=3, select_features=30)

    assert outcomes.count(False) == 1 + 6
    assert result.run.passes <= alone.run.passes + 8
    assert_allclose(oracle.stacked(result.fit), oracle.stacked(alone), atol=1e-6)
