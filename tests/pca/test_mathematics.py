"""PCA against plain NumPy, on every route that data can take."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import moss_ooc as mo
from tests.oracle import assert_same_columns, planted, prepared, sparse_svd, stacked, threshold

SHAPES = {"wide": (90, (200, 310, 150)), "tall": (700, (40, 70, 25))}


@pytest.fixture(params=["exact", "iterative", "iterative in small tiles", "exact in small tiles"])
def route(request):
    if "iterative" in request.param:
        request.getfixturevalue("large_data_routes")
    if "tiles" in request.param:
        request.getfixturevalue("small_tiles")


def messy(shape, dtype=np.float64):
    n, sizes = SHAPES[shape]
    rng = np.random.default_rng(1)
    blocks = planted(n, sizes, dtype=dtype)
    covariates = pd.DataFrame({"age": rng.normal(60, 9, n), "site": rng.choice(list("xyz"), n)}, blocks["a"].index)
    blocks["a"] = (blocks["a"].add(covariates["age"] / 10, axis=0)).astype(dtype)
    return {name: x.mask(rng.random(x.shape) < 0.03) for name, x in blocks.items()}, covariates


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-8), (np.float32, 2e-5)])
def test_dense_fit_is_the_svd(route, shape, shuffle, dtype, tol):
    blocks, covariates = messy(shape, dtype)
    z = prepared(blocks, covariates, equalise=True)
    u, d, vt = np.linalg.svd(z, full_matrices=False)
    if shuffle:
        blocks["b"] = blocks["b"].sample(frac=1, random_state=0)
    data = mo.Omics(blocks, covariates=covariates)

    fit = mo.pca(data, 3, tol=1e-9)

    assert_allclose(fit.singular_values, d[:3], rtol=tol)
    assert_same_columns(stacked(fit), vt[:3].T, tol)
    assert_same_columns(fit.sample_loadings, u[:, :3], tol)
    assert_allclose(fit.scores, z @ stacked(fit), atol=tol * d[0])
    assert_allclose(fit.transform(data), fit.scores, atol=tol * d[0])
    first = z[:, : blocks["a"].shape[1]]
    assert_allclose(fit.block_scores.sel(block="a"), first @ fit.loadings["a"].values, atol=tol * d[0])
    assert_allclose(fit.explained_variance[0], ((u[:, :3].T @ first) ** 2).sum(1) / (first**2).sum(), rtol=10 * tol)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("features", "samples", "alpha", "exact"),
    [(20, None, 1, True), (20, 45, 1, True), (None, 45, 1, True), (15, None, 0.5, True), (15, None, 0.6, False)],
)
def test_sparse_fit_is_the_fixed_point(route, shape, features, samples, alpha, exact):
    blocks, covariates = messy(shape)
    z = prepared(blocks, covariates, equalise=True)
    u, d, v = sparse_svd(z, 2, features, samples, alpha, exact)

    fit = mo.pca(
        mo.Omics(blocks, covariates=covariates),
        2,
        select_features=features and mo.Sparsity(features, alpha, exact),
        select_samples=samples and mo.Sparsity(samples, alpha, exact),
        tol=1e-9,
    )

    assert fit.run.converged
    assert_array_equal(stacked(fit) != 0, v != 0)
    assert_same_columns(stacked(fit), v, 1e-6)
    assert_same_columns(fit.sample_loadings, u, 1e-6)
    assert_allclose(fit.singular_values, d, rtol=1e-6)
    assert_allclose(fit.scores, z @ stacked(fit), atol=1e-8)
    first = z[:, : blocks["a"].shape[1]]
    residual = first - fit.scores.values @ np.linalg.lstsq(fit.scores.values, first, rcond=None)[0]
    assert_allclose(fit.explained_variance[0].sum(), 1 - (residual**2).sum() / (first**2).sum(), rtol=1e-6)


def test_counts_by_block_leave_unnamed_blocks_dense(route):
    blocks = planted(*SHAPES["wide"])

    def by_block(y):
        return np.concatenate([threshold(y[:200], 12), y[200:510], 0 * y[510:]])

    v = sparse_svd(prepared(blocks, equalise=True), 2, by_block)[2]
    fit = mo.pca(blocks, 2, select_features={"a": 12, "c": 0}, tol=1e-9)

    assert_same_columns(stacked(fit), v, 1e-6)
    assert fit.selected().groupby("block").size().to_dict() == {"a": 24, "b": 620}


@pytest.mark.parametrize("shape", SHAPES)
def test_row_order_and_threads_change_nothing_at_the_default_tolerance(route, shape):
    blocks = planted(*SHAPES[shape])
    with mo.options(threads=1):
        plain = mo.pca(blocks, 3, select_features=25)
    with mo.options(threads=3):
        turned = mo.pca({name: x.iloc[::-1] for name, x in blocks.items()}, 3, select_features=25)

    assert_allclose(stacked(turned), stacked(plain), atol=1e-7)
    assert_allclose(turned.scores.sel(sample=plain.scores["sample"]), plain.scores, atol=1e-6)


@pytest.mark.parametrize("rule", ["mfa", {"a": 2.0, "c": 0.5}])
def test_block_weights(rule):
    blocks = planted()
    parts = {name: prepared({name: x}) for name, x in blocks.items()}
    weights = {name: 1 / np.linalg.norm(z, 2) if rule == "mfa" else rule.get(name, 1) for name, z in parts.items()}

    fit = mo.pca(mo.Omics(blocks, block_weights=rule), 3)

    expected = np.linalg.svd(np.hstack([z * weights[name] for name, z in parts.items()]), compute_uv=False)
    assert_allclose(fit.singular_values, expected[:3], rtol=1e-9)


@given(
    n=st.integers(3, 70),
    p=st.integers(1, 70),
    scale=st.booleans(),
    seed=st.integers(0, 99),
    order=st.sampled_from("CF"),
)
def test_any_shape_gives_the_leading_singular_value(n, p, scale, seed, order):
    x = np.asarray(np.random.default_rng(seed).standard_normal((n, p)) * np.arange(1, p + 1) + 50, order=order)
    before = x.copy()

    fit = mo.pca(mo.Omics({"x": x}, scale=scale), 1)

    assert_allclose(fit.singular_values, np.linalg.norm(prepared({"x": x}, scale=scale), 2), rtol=1e-9)
    assert_array_equal(x, before)
