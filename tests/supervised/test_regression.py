"""pls and lrr against the SVD of B, formed in plain NumPy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import moss_ooc as mo
from moss_ooc.linalg import sample_kernel
from moss_ooc.methods import supervised
from moss_ooc.methods.prediction import held_out_sums
from tests.oracle import assert_same_columns, planted, sparse_svd, stacked
from tests.supervised.helpers import coefficient_matrix, rows, sides

SHAPES = {
    "wide": (60, (90, 70, 80)),
    "tall": (300, (20, 30, 35)),
    "thin response": (60, (90, 70, 4)),
    "thin predictors": (60, (3, 4, 90)),
    "tall predictors": (100, (20, 20, 150)),
}


@pytest.fixture(params=["small", "large"])
def route(request):
    if request.param == "large":
        request.getfixturevalue("large_data_routes")
        request.getfixturevalue("small_tiles")


def assert_svd_of(fit, b, tol):
    u, d, vt = np.linalg.svd(b, full_matrices=False)
    k = fit.n_components
    assert fit.run.converged
    assert_allclose(fit.singular_values, d[:k], rtol=tol)
    assert_same_columns(
        np.vstack([stacked(fit, fit.predictors), fit.loadings["c"]]), np.vstack([u, vt.T])[:, :k], 10 * tol
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("method", "rank"), [("pls", None), ("pls", 6), ("lrr", 6)])
def test_dense_fit_is_the_svd_of_b(route, shape, method, rank):
    blocks = planted(*SHAPES[shape])
    x, y = sides(blocks)

    fit = getattr(mo, method)(blocks, "c", 3, predictor_rank=rank, tol=1e-9)

    assert_svd_of(fit, coefficient_matrix(x, y, method, rank), 1e-7)
    assert_allclose(fit.scores, x @ stacked(fit, "ab"), atol=1e-7)
    assert_allclose(fit.block_scores.sel(block="c"), y @ fit.loadings["c"].values, atol=1e-7)
    q = np.linalg.qr(fit.scores.values)[0]
    assert_allclose(fit.explained_variance.sel(block="c"), ((y.T @ q) ** 2).sum(axis=0) / (y**2).sum(), atol=1e-9)


@given(st.integers(4, 50), st.integers(1, 60), st.integers(1, 60), st.integers(0, 99))
def test_any_shape_gives_the_svd_of_b(large_data_routes, n, p, q, seed):
    blocks = planted(n, (p, 1, q), seed=seed)
    x, y = sides(blocks)

    assert_svd_of(mo.pls(blocks, "c", min(3, p + 1, q), tol=1e-10), x.T @ y, 1e-6)


@pytest.mark.parametrize("shape", ["wide", "tall"])
@pytest.mark.parametrize(("method", "rank"), [("pls", None), ("lrr", 6)])
@pytest.mark.parametrize(("features", "responses"), [(15, 8), (15, None), (None, 8)])
def test_sparse_fit_is_the_fixed_point(route, shape, method, rank, features, responses):
    blocks = planted(*SHAPES[shape])
    u, d, v = sparse_svd(coefficient_matrix(*sides(blocks), method, rank), 2, responses, features)

    fit = getattr(mo, method)(
        blocks, "c", 2, predictor_rank=rank, select_features=features, select_responses=responses, tol=1e-9
    )

    assert_same_columns(stacked(fit, "ab"), u, 1e-5)
    assert_same_columns(fit.loadings["c"], v, 1e-5)
    assert_allclose(fit.singular_values, d, rtol=1e-5)
    assert fit.dense.loadings["c"].all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("count", [8, 12])
def test_sparse_least_squares_on_tall_predictors_is_the_fixed_point(route, seed, count):
    blocks = planted(400, (12, 12, 30), seed=seed)
    u, d, _ = sparse_svd(coefficient_matrix(*sides(blocks), "lrr", 24), 2, None, count)

    fit = mo.lrr(blocks, "c", 2, select_features=count, tol=1e-9)

    assert_same_columns(stacked(fit, "ab"), u, 1e-5)
    assert_allclose(fit.singular_values, d, rtol=1e-5)


@pytest.mark.parametrize("method", ["pls", "lrr"])
@pytest.mark.parametrize(("features", "responses"), [(None, None), (15, 8)])
def test_all_components_of_tall_predictors_give_the_same_fit_unformed(route, monkeypatch, method, features, responses):
    blocks = planted(*SHAPES["tall"])
    arguments = {"predictor_rank": 50, "select_features": features, "select_responses": responses, "tol": 1e-9}
    held = getattr(mo, method)(blocks, "c", 2, **arguments)
    monkeypatch.setattr(supervised, "_MOST_SCORES", 0)
    monkeypatch.delattr(supervised, "truncated_svd")

    fit = getattr(mo, method)(blocks, "c", 2, **arguments)

    assert_svd_of(fit.dense or fit, coefficient_matrix(*sides(blocks), method, 50), 1e-7)
    assert_allclose(stacked(fit), stacked(held), atol=1e-6)
    assert_allclose(fit.predict(blocks), held.predict(blocks), atol=1e-6)


@pytest.mark.parametrize("selection", [None, 10, [5, 10, 20]])
def test_unformed_components_leave_out_collinear_predictors(route, monkeypatch, selection):
    blocks = planted(400, (12, 12, 30))
    blocks["b"]["copy"] = blocks["b"]["b0"] + 1e-4 * np.random.default_rng(0).standard_normal(400)
    held = mo.lrr(blocks, "c", 2, select_features=selection, tol=1e-8)
    monkeypatch.setattr(supervised, "_MOST_SCORES", 0)

    fit = mo.lrr(blocks, "c", 2, select_features=selection, tol=1e-8)

    assert fit.predictor_rank == 24
    assert_allclose(fit.predict(blocks), held.predict(blocks), atol=1e-5)


def test_restarts_reach_the_same_components_of_noise(large_data_routes, monkeypatch):
    monkeypatch.setattr(sample_kernel, "BLOCKS_KEPT", 3)
    blocks = planted(150, (200, 100, 200), strength=0)
    x, y = sides(blocks)

    assert_svd_of(mo.pls(blocks, "c", 2, tol=1e-6), x.T @ y, 1e-4)


def test_wide_sides_take_few_passes_and_never_hold_b(large_data_routes):
    blocks = planted(500, (3000, 3000, 6000), strength=0.5, dtype=np.float32)
    mo.pls(rows(blocks, slice(50)), "c", 1)
    x, y = sides(blocks)
    exact = np.sqrt(np.sort(np.linalg.eigvals((x @ x.T) @ (y @ y.T)).real)[::-1][:3])

    tracemalloc.start()
    fit = mo.pls(blocks, "c", 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert_allclose(fit.singular_values, exact, rtol=1e-5)
    assert fit.run.passes <= 6
    assert peak < 4 * 6000 * 6000 / 5


def test_a_thin_response_costs_the_predictors_two_passes(large_data_routes):
    blocks = planted(200, (500, 500, 3))

    assert mo.pls(blocks, "c").run.bytes_read <= 2.02 * 8 * 200 * 1000


def test_workers_give_the_same_fit(large_data_routes, request):
    blocks = planted()
    local = mo.pls(blocks, "c", 2, select_features=10)
    request.getfixturevalue("cluster")

    fit = mo.pls(blocks, "c", 2, select_features=10)

    assert_allclose(stacked(fit), stacked(local), atol=1e-9)
    assert_allclose(fit.predict(blocks), local.predict(blocks), atol=1e-9)


@pytest.mark.parametrize("weights", ["variance", "mfa"])
def test_the_response_takes_no_part_in_the_weights(weights):
    blocks = planted()
    alone = mo.pca(mo.Omics({name: blocks[name] for name in "ab"}, block_weights=weights), 1)

    fit = mo.pls(mo.Omics({name: blocks[name] for name in "cab"}, block_weights=weights), "c", 2)

    assert fit.blocks == ["c", "a", "b"]
    assert_allclose([model.weight for model in fit.models.values()], [1, *(m.weight for m in alone.models.values())])


def test_default_rank_keeps_the_factors_and_no_noise(route):
    fit = mo.lrr(planted(200, (150, 150, 30), k=4), "c", 2)

    assert fit.predictor_rank == 4


def test_default_rank_of_few_predictors_is_least_squares_without_their_collinearity():
    blocks = planted(200, (4, 4, 12))
    blocks["b"]["copy"] = blocks["b"]["b0"] + 1e-4 * np.random.default_rng(0).standard_normal(200)
    design = np.column_stack([np.ones(200), blocks["a"], blocks["b"].iloc[:, :4]])

    fit = mo.lrr(blocks, "c", 8)

    assert fit.predictor_rank == 8
    assert_allclose(fit.predict(blocks), design @ np.linalg.lstsq(design, blocks["c"])[0], atol=1e-3)


@pytest.fixture
def adjusted():
    blocks = planted(90)
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"age": rng.normal(50, 9, 90), "site": rng.choice(list("uvw"), 90)}, blocks["a"].index)
    blocks["c"] = (blocks["c"] * np.arange(1, 26)).add(1000 + 3 * table["age"] + 9 * (table["site"] == "v"), axis=0)
    return blocks, table


@pytest.mark.parametrize("selection", [None, 12])
def test_predictions_are_the_regression_on_scores_and_covariates(route, adjusted, selection):
    blocks, table = adjusted
    data = mo.Omics(blocks, covariates=table)
    fit = mo.pls(data.take(np.arange(60)), "c", 3, select_features=selection, select_responses=selection)
    design = np.column_stack([fit.transform(data), pd.get_dummies(table).to_numpy(float)])
    expected = design[60:] @ np.linalg.lstsq(design[:60], blocks["c"][:60])[0]

    predicted = fit.predict(mo.Omics({name: blocks[name][60:] for name in "ab"}, covariates=table))

    assert predicted.dims == ("sample", "feature")
    assert predicted["feature"].values.tolist() == list(blocks["c"])
    assert_allclose(predicted, expected, rtol=1e-9)


def test_held_out_sums_are_those_of_the_residuals(route, adjusted):
    blocks, table = adjusted
    blocks["c"].iloc[70, 3] = np.nan
    data = mo.Omics(blocks, covariates=table)
    fit = mo.pls(data.take(np.arange(60)), "c", 3)
    y, design = blocks["c"].fillna(blocks["c"][:60].mean()).to_numpy(), pd.get_dummies(table).to_numpy(float)
    y = y - design @ np.linalg.lstsq(design[:60], y[:60])[0]
    y, t = y / y[:60].std(axis=0, ddof=1), fit.transform(data).values
    expected = [((y[60:] - t[60:, :j] @ np.linalg.lstsq(t[:60, :j], y[:60])[0]) ** 2).sum() for j in (1, 2, 3)]

    residuals, total = held_out_sums(fit, data.take(np.arange(60, 90)))

    assert_allclose([*residuals, total], [*expected, (y[60:] ** 2).sum()], rtol=1e-8)


def test_a_constant_response_is_predicted_as_that_constant():
    blocks = planted()
    blocks["c"]["c0"] = 7.0

    with pytest.warns(mo.MossWarning, match="Dropped 1 feature"):
        fit = mo.pls(blocks, "c", 2)

    assert_allclose(fit.predict(blocks).sel(feature="c0"), 7)


def test_samples_without_the_response_are_left_out_and_can_be_predicted():
    blocks = planted()
    with pytest.warns(mo.MossWarning):
        data = mo.Omics(blocks | {"c": blocks["c"][:50]}, join="outer")

    with pytest.warns(mo.MossWarning, match="Left out 10 samples without the response"):
        fit = mo.pls(data, "c", 2)

    assert_allclose(fit.predict(data), mo.pls(rows(blocks, slice(50)), "c", 2).predict(blocks), atol=1e-9)


@pytest.mark.parametrize("method", [mo.pls, mo.lrr])
def test_a_response_of_low_rank_gives_fewer_components(route, method):
    blocks = planted()
    blocks["c"] = pd.DataFrame(
        blocks["c"].iloc[:, :2].to_numpy() @ np.cos(np.outer([1, 2], range(40))), blocks["c"].index
    )

    with pytest.warns(mo.MossWarning, match="rank 2"):
        fit = method(blocks, "c", 4, select_features=10)

    assert fit.n_components == 2
    assert np.isfinite(fit.predict(blocks)).all()


@pytest.mark.parametrize("method", [mo.pls, mo.lrr])
@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({}, {"response": "d"}, "'d', which is not a block"),
        ({}, {"response": pd.DataFrame(np.ones((60, 2)))}, "has to be the name of a block"),
        ({}, {"response": "c", "n_components": 26}, "25 responses"),
        ({}, {"response": "c", "predictor_rank": 60}, "predictor_rank=60"),
        ({}, {"response": "c", "n_components": 3, "predictor_rank": 2}, "of rank 2"),
        ({}, {"response": "c", "select_features": {"c": 3}}, "not a block"),
        ({"c": 0}, {"response": "c"}, "No variation is left in the response 'c'"),
        ({"a": 0, "b": 0}, {"response": "c"}, "No variation is left in 'a', 'b'"),
    ],
)
def test_refusals(route, method, change, arguments, message):
    blocks = {name: block * change.get(name, 1) for name, block in planted().items()}

    with pytest.raises(ValueError, match=message):
        method(blocks, **arguments)


def test_per_block_decomposes_the_predictors():
    blocks = planted()

    values = mo.lrr(blocks, "c", 2, per_block=True).per_block["singular_values"]

    assert values["block"].values.tolist() == ["a", "b"]
    assert_allclose(values[0], np.linalg.svd(sides(blocks, "a")[1])[1][:2])
