"""Samples that lack a block."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from tests.oracle import planted

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")


def one_factor(n, p):
    rng = np.random.default_rng(0)
    factor, ids = rng.standard_normal(n), [f"s{i}" for i in range(n)]
    blocks = {
        name: pd.DataFrame(np.outer(factor, rng.choice([-1, 1], p)) + rng.standard_normal((n, p)), ids) for name in "ab"
    }
    return blocks, factor


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(("n", "p"), [(200, 300), (600, 60)])
@pytest.mark.parametrize("lacking", ["at random", "by the factor"])
def test_the_gap_is_no_component(request, large, n, p, lacking):
    if large:
        request.getfixturevalue("large_data_routes")
    blocks, factor = one_factor(n, p)
    has = np.arange(n) % 2 == 0 if lacking == "at random" else factor > -0.3
    complete = mo.pca(blocks, 2)

    fit = mo.pca(mo.Omics(blocks | {"b": blocks["b"][has]}, join="outer"), 2)

    zero_filled = np.hstack([blocks["a"], blocks["b"].sub(blocks["b"][has].mean()).mul(has, axis=0)]) / np.sqrt(2)
    assert np.linalg.svd(zero_filled, compute_uv=False)[1] > 1.5 * complete.singular_values[1]
    assert fit.singular_values[1] < 1.25 * complete.singular_values[1]
    assert abs(np.corrcoef(fit.scores[:, 0], factor)[0, 1]) > 0.99
    assert_allclose(fit.block_weights[:, 0], 0.5, atol=0.15)
    assert (fit.explained_variance.sum("component") < 1).all()


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("pca", {}),
        ("pca", {"select_features": 20}),
        ("pls", {"response": "d"}),
        ("lda", {"labels": list("xyz") * 50}),
        ("sparse_mcca", {"penalties": 3.0}),
        ("mofa", {}),
    ],
)
def test_scores_block_scores_and_transform_agree(tmp_path, method, arguments):
    blocks = planted(150, (40, 70, 25, 30))
    blocks |= {"a": blocks["a"][20:], "b": blocks["b"][:110], "c": blocks["c"][::2]}
    data = mo.Omics(blocks, join="outer", covariates=pd.DataFrame({"age": np.cos(range(150))}, blocks["d"].index))
    getattr(mo, method)(data, n_components=2, **arguments).save(tmp_path / "fit")
    fit = mo.load(tmp_path / "fit")

    assert_allclose(fit.block_scores.sel(block=fit.predictors).sum("block"), fit.scores, atol=1e-9)
    assert_allclose(fit.transform(data), fit.scores, atol=1e-7)
    assert_allclose(fit.transform(data, by_block=True), fit.block_scores, atol=1e-7)
    assert_allclose(fit.transform(data.take(np.array([140]))), fit.scores[[140]], atol=1e-7)


@pytest.mark.parametrize("method", ["pca", "pls", "lda"])
@pytest.mark.parametrize("selection", ["auto", mo.Sparsity("auto")])
def test_absent_samples_are_no_evidence(method, selection):
    rng = np.random.default_rng(0)
    factor = rng.standard_normal(200)
    signal = 0.7 * np.outer(factor, np.arange(500) < 50)
    blocks = {name: pd.DataFrame(signal + rng.standard_normal((200, 500))).rename(index=str) for name in "aby"}
    data = mo.Omics(blocks | {"b": blocks["b"][:100]}, join="outer")
    target = {"pca": [], "pls": ["y"], "lda": [factor > 0]}[method]

    found = getattr(mo, method)(data, *target, 1, select_features=selection).loadings["b"].values != 0

    assert found[:50].sum() >= 45
    assert found[50:].sum() <= 8


def test_predictions_are_the_regression_on_the_completed_scores():
    blocks = planted(120)
    data = mo.Omics(blocks | {"b": blocks["b"][:70]}, join="outer")
    fit = mo.pls(data, "c", 2)
    y = blocks["c"] - blocks["c"].mean()

    assert_allclose(
        fit.predict(data), fit.scores.values @ np.linalg.lstsq(fit.scores, y)[0] + blocks["c"].mean().values
    )


def test_unrelated_blocks_gain_no_shared_component():
    blocks = planted(200, (50, 50), strength=0)

    fit = mo.pca(mo.Omics(blocks | {"b": blocks["b"][:120]}, join="outer"), 2)

    assert fit.singular_values[0] < 1.05 * mo.pca(blocks, 2).singular_values[0]


def test_a_sample_with_none_of_the_fit_s_blocks_gets_no_score():
    blocks = planted()
    fit = mo.pca({"a": blocks["a"]}, 2)
    data = mo.Omics({"b": blocks["b"], "a": blocks["a"][10:]}, join="outer")

    with pytest.warns(mo.MossWarning, match="Left out 10 samples"):
        assert_allclose(fit.transform(data), fit.scores[10:], atol=1e-10)
