import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from tests.oracle import assert_same_columns, planted, prepared, stacked


@pytest.fixture(params=["exact", "iterative"])
def route(request):
    if request.param == "iterative":
        request.getfixturevalue("large_data_routes")


@pytest.mark.parametrize("n", [80, 900])
def test_a_mean_of_1e4_keeps_its_digits_in_float32(route, n):
    blocks = {name: (x + 1e4).astype(np.float32) for name, x in planted(n, (200, 150)).items()}
    _, d, vt = np.linalg.svd(prepared(blocks, equalise=True), full_matrices=False)

    fit = mo.pca(blocks, 3, tol=1e-6)

    assert_allclose(fit.singular_values, d[:3], rtol=2e-6)
    assert_same_columns(stacked(fit), vt[:3].T, 1e-4)
    assert_allclose(fit.transform(blocks), fit.scores, atol=2e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_useless_features_are_dropped_and_change_nothing(route, dtype):
    good = planted(dtype=dtype)["a"]
    age = pd.DataFrame({"age": np.random.default_rng(0).normal(60, 9, len(good))}, good.index)
    bad = {"flat": 0.1, "empty": np.nan, "patchy": good["a0"].where(np.arange(60) > 20), "aged": 1e3 + 7 * age["age"]}

    with pytest.warns(mo.MossWarning, match="Dropped 4 features") as caught:
        fit = mo.pca(mo.Omics({"x": good.assign(**bad).astype(dtype)}, covariates=age), 2, select_features=9, tol=1e-7)

    assert len(caught) == 1
    assert dict(zip(fit.dropped["feature"], fit.dropped["reason"], strict=True)) == {
        "flat": "constant",
        "empty": "all values missing",
        "patchy": "too many missing values",
        "aged": "explained by covariates",
    }
    assert not fit.loadings["x"].sel(feature=list(bad)).any()
    clean = mo.pca(mo.Omics({"x": good}, covariates=age), 2, select_features=9, tol=1e-7)
    assert_allclose(fit.scores, clean.scores, atol=1e-3)


def test_a_feature_that_a_covariate_nearly_explains_keeps_its_residual():
    x = planted(200, (30,), dtype=np.float32)["a"]
    site = pd.DataFrame({"site": np.resize(["p", "q"], 200)}, x.index)
    x = x.add(300 * (site["site"] == "p"), axis=0).astype(np.float32)

    fit = mo.pca(mo.Omics({"x": x}, covariates=site), 2)

    assert_allclose(fit.singular_values, np.linalg.svd(prepared({"x": x}, site), compute_uv=False)[:2], rtol=2e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(50, 120), (120, 50)])
@pytest.mark.parametrize("keep", [None, 10])
def test_a_low_rank_gives_fewer_components(route, dtype, shape, keep):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((shape[0], 2)) @ rng.standard_normal((2, shape[1]))).astype(dtype)

    with pytest.warns(mo.MossWarning, match="rank 2"):
        fit = mo.pca({"x": x}, 5, select_features=keep)

    assert_allclose(fit.dense.singular_values, np.linalg.svd(prepared({"x": x}), compute_uv=False)[:2], rtol=1e-5)
    assert_allclose(fit.explained_variance.sum(), 1, rtol=1e-4)


@pytest.mark.parametrize("keep", [1, 2, 4, 7])
def test_ties_at_the_threshold_keep_the_count(route, keep):
    x = planted(sizes=(30,))["a"].to_numpy()

    fit = mo.pca({"x": np.hstack([x, x, -x])}, 1, select_features=keep)

    assert fit.run.converged
    assert len(fit.selected()) == keep
    assert_allclose(np.linalg.norm(stacked(fit)), 1)


def test_pure_noise_ends_in_bounded_passes_and_says_that_it_has_not_converged(large_data_routes):
    x = np.random.default_rng(0).standard_normal((1500, 3000))

    with pytest.warns(mo.ConvergenceWarning, match="not converged"):
        fit = mo.pca({"x": x}, 5, tol=1e-12)

    assert fit.run.passes <= 41
    assert not fit.run.converged
    assert "NOT CONVERGED" in repr(fit)


def test_collinear_and_missing_covariates_are_handled_and_reported():
    blocks = planted()
    age = np.random.default_rng(0).normal(60, 9, 60)
    age[3] = np.nan
    table = pd.DataFrame({"age": age, "months": 12 * age, "site": np.resize(["p", "q", None], 60)}, blocks["a"].index)

    with pytest.warns(mo.MossWarning):
        fit = mo.pca(mo.Omics(blocks, covariates=table.iloc[::-1], block_weights="none"), 2)

    filled = table[["age", "site"]].fillna({"age": np.nanmean(age), "site": "none"})
    assert_allclose(fit.singular_values, np.linalg.svd(prepared(blocks, filled), compute_uv=False)[:2], rtol=1e-9)
    assert "'age' has 1 missing value" in repr(fit)
    assert "collinear covariate terms were left out, from 'months'" in repr(fit)


def test_samples_are_matched_by_id_in_the_first_blocks_order():
    blocks = planted()
    shared = blocks["a"].index[5:50]
    with pytest.warns(mo.MossWarning, match="left out"):
        fit = mo.pca({"a": blocks["a"].iloc[:50], "b": blocks["b"].iloc[:4:-1]}, 2)

    assert list(fit.scores["sample"]) == list(shared)
    assert_allclose(fit.scores, mo.pca({name: blocks[name].loc[shared] for name in "ab"}, 2).scores, atol=1e-10)


def test_ids_that_r_respelled_are_matched():
    a, b = (x.rename(index=lambda name: f"7-{name}") for x in planted(sizes=(9, 9)).values())
    with pytest.warns(mo.MossWarning, match="dots read as dashes"):
        data = mo.Omics({"a": a, "b": b.rename(index=lambda name: "X" + name.replace("-", ".")).iloc[::-1]})

    assert list(data.rows("b")) == list(range(59, -1, -1))


def infinite(blocks):
    blocks["b"].loc["s7", "b3"] = -np.inf
    return mo.pca(blocks)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (infinite, "'b'.*'b3' is -inf in sample 's7'.*pseudocount"),
        (lambda b: mo.pca(b | {"b": b["b"].rename(index={"s1": "s0"})}), "'b'.*'s0'"),
        (lambda b: mo.pca(b | {"b": b["b"].rename(index=str.upper)}), "'b' has no samples in common.*'S0'.*'s0'"),
        (lambda b: mo.pca(b | {"b": b["b"].T}), "other orientation"),
        (lambda b: mo.pca(b | {"b": b["b"].to_numpy()}), "'b' has no sample IDs"),
        (lambda b: mo.pca({"a": np.ones((5, 3)), "b": np.ones((6, 3))}), "different numbers of samples"),
        (lambda b: mo.pca({"a": np.ones((5, 3))}), "No variation is left in 'a'"),
        (lambda b: mo.pca(b, 60), "1 to 59"),
        (lambda b: mo.pca(b, select_features=0), "1 to 135"),
        (lambda b: mo.pca(b, select_features={"c": 26}), "'c'.*0 to 25"),
        (lambda b: mo.pca(b, select_features={"z": 2}), "'z', which is not a block"),
        (lambda b: mo.Omics(b, scale={"z": False}), "'z', which is not a block"),
        (lambda b: mo.Omics(b, block_weights={"a": -1}), "'a'.*positive"),
        (lambda b: mo.Omics(b, covariates=pd.DataFrame({"id": "P" + b["a"].index}, b["a"].index)), "'id'.*ID"),
    ],
)
def test_bad_input_names_the_cause_and_the_fix(call, message):
    with pytest.raises(ValueError, match=message):
        call(planted())


def test_an_impossible_budget_is_refused():
    with mo.options(memory="50MB"), pytest.raises(ValueError, match=r"budget of 50 MB is too small.*Set memory to"):
        mo.pca(planted())
