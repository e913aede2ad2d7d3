"""Counts and grids against plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import moss_ooc as mo
from moss_ooc.linalg import screening
from moss_ooc.linalg.tuning import suggested_components
from tests.oracle import assert_same_columns, planted, prepared, sparse_svd, stacked, threshold

GRID = list(range(4, 64, 6))


def picks(curve, grid):
    """The liberal and the conservative rule."""
    steps = pd.Series(grid).diff()
    slope = (pd.Series(curve).diff() / steps).fillna(0)
    bend = (slope.diff() / steps).fillna(0) ** 2
    last = bend.index[bend >= bend.mean() + bend.std()][-1]
    return {"liberal": grid[slope.idxmax()], "conservative": grid[min(last + 2, len(grid) - 1)]}


def explained(z, v):
    return np.square(z @ v).sum() / np.square(v).sum()


def relative(values):
    return np.array(values) / np.max(values)


def counts(fit):
    return {name: np.count_nonzero(v.values, axis=0).tolist() for name, v in fit.loadings.items()}


def large():
    return planted(150, (1500, 2500), k=2, support=0.03, strength=1.2)


@pytest.mark.parametrize("rule", ["liberal", "conservative"])
@pytest.mark.parametrize("n", [60, 400])
def test_a_feature_grid_ends_in_the_fit_that_its_rule_picks(route, rule, n):
    blocks = planted(n)
    z = prepared(blocks, equalise=True)
    loadings = {keep: sparse_svd(z, 2, keep)[2] for keep in GRID}
    pev = relative([explained(z, v) for v in loadings.values()])

    fit = mo.pca(blocks, 2, select_features=mo.Sparsity(GRID, rule=rule), tol=1e-9)

    assert_allclose(fit.path["pev"], pev, atol=1e-6)
    assert fit.picks[["liberal", "conservative"]].iloc[0].to_dict() == picks(pev, GRID)
    assert_same_columns(stacked(fit), loadings[picks(pev, GRID)[rule]], 1e-6)


def test_samples_and_features_are_each_tuned_with_the_other_side_dense(route):
    blocks = planted(70)
    z = prepared(blocks, equalise=True)
    by_samples = relative([(d[0] / u.var(ddof=1)) ** 2 for u, d, _ in (sparse_svd(z, 1, left=m) for m in GRID)])
    by_features = relative([explained(z, sparse_svd(z, 1, m)[2]) for m in GRID])

    fit = mo.pca(blocks, 1, select_features=GRID, select_samples=GRID, tol=1e-9)

    errors = np.sort(np.abs(fit.path.query("side == 'samples'")["pev"] - by_samples))
    # Sparse samples on a model of the features can reach a neighbouring fixed point.
    assert errors[-2] < 1e-6
    assert errors[-1] < (1e-6 if screening.WHOLE_CELLS else 0.03)
    assert_allclose(fit.path.query("side == 'features'")["pev"], by_features, atol=1e-6)
    u, _, v = sparse_svd(z, 1, *(picks(pev, GRID)["conservative"] for pev in (by_features, by_samples)))
    assert_same_columns(fit.sample_loadings, u, 1e-6)
    assert_same_columns(stacked(fit), v, 1e-6)


@pytest.mark.parametrize("side", ["features", "responses"])
def test_a_pls_grid_follows_the_cross_product(route, side):
    blocks = planted(60, (90, 70))
    b = prepared({"a": blocks["a"]}).T @ prepared({"b": blocks["b"]})
    b = b.T if side == "features" else b

    fit = mo.pls(blocks, "b", 1, tol=1e-9, **{f"select_{side}": GRID})

    assert_allclose(fit.path["pev"], relative([explained(b, sparse_svd(b, 1, m)[2]) for m in GRID]), atol=1e-6)


def test_grids_by_block_advance_together(route):
    blocks, for_a = planted(60, (40, 70)), [3, 6, 9, 12, 15, 18]
    z = prepared(blocks, equalise=True)

    def solved(a, b):
        return sparse_svd(z, 1, lambda y: np.append(threshold(y[:40], a), threshold(y[40:], b)))[2]

    steps = [solved(for_a[min(step, 5)], keep) for step, keep in enumerate(GRID)]
    pev_a = relative([explained(z[:, :40], v[:40]) for v in steps[:6]])
    pev_b = relative([explained(z[:, 40:], v[40:]) for v in steps])

    fit = mo.pca(blocks, 1, select_features={"a": for_a, "b": GRID}, tol=1e-9)

    assert_allclose(fit.path["pev"], np.append(pev_a, pev_b), atol=1e-6)
    chosen = picks(pev_a, for_a)["conservative"], picks(pev_b, GRID)["conservative"]
    assert_same_columns(stacked(fit), solved(*chosen), 1e-6)


def test_each_component_gets_its_own_count_from_a_grid(route):
    rng, grid = np.random.default_rng(0), range(5, 100, 5)
    x = rng.standard_normal((200, 300))
    x[:, :60] += 1.5 * rng.standard_normal((200, 1))
    x[:, 60:80] += 1.5 * rng.standard_normal((200, 1))

    fit = mo.pca({"x": x}, 2, select_features={1: grid, 2: grid})

    first, second = counts(fit)["x"]
    assert len(fit.path) == 2 * len(grid)
    assert fit.picks["keep"].tolist() == [first, second]
    assert 60 <= first <= 80 and 20 <= second <= 40


@pytest.mark.parametrize(
    "keep",
    [{"a": {1: 5, 2: 0}, "b": {1: 7, 2: 9}, "c": 3}, {1: {"a": 5, "b": 7, "c": 3}, 2: {"a": 0, "b": 9, "c": 3}}],
)
def test_counts_by_block_and_component(route, keep):
    assert counts(mo.pca(planted(), 2, select_features=keep)) == {"a": [5, 0], "b": [7, 9], "c": [3, 3]}


@pytest.mark.parametrize("grid", [GRID, 16])
def test_l1_ratios_are_tuned_with_the_counts(route, grid):
    blocks, ratios, keeps = planted(), [0.3, 0.7, 1.0], np.atleast_1d(grid).tolist()
    z = prepared(blocks, equalise=True)
    pev = relative([[explained(z, sparse_svd(z, 1, m, alpha=ratio)[2]) for m in keeps] for ratio in ratios])
    best = int(pev.mean(axis=1).argmax())
    keep = picks(pev[best], keeps)["conservative"] if grid is GRID else grid

    fit = mo.pca(blocks, 1, select_features=mo.Sparsity(grid, ratios), tol=1e-9)

    assert_allclose(fit.path["pev"], pev.ravel(), atol=1e-6)
    assert fit.picks[["keep", "l1_ratio"]].values.tolist() == [[keep, ratios[best]]]
    assert_same_columns(stacked(fit), sparse_svd(z, 1, keep, alpha=ratios[best])[2], 1e-6)


@pytest.mark.parametrize("ratios", [1.0, [0.5, 1.0]])
def test_a_long_grid_shares_its_passes(large_data_routes, ratios):
    one = mo.pca(large(), 2, select_features=200)

    fit = mo.pca(large(), 2, select_features=mo.Sparsity(range(10, 501, 10), ratios))

    assert len(fit.path) == 50 * np.size(ratios)
    assert fit.run.passes <= one.run.passes + 4


def test_a_long_grid_of_samples_settles_in_about_the_passes_of_one_count(large_data_routes):
    one, fit = (mo.pca(large(), 1, select_samples=keep) for keep in (30, range(3, 151, 3)))

    assert fit.path["converged"].all()
    assert fit.run.passes <= one.run.passes + 4


def test_the_quick_curve_of_large_data_is_close_to_the_exact_one(large_data_routes):
    quick, exact = (mo.pca(large(), 2, select_features=range(10, 301, 10), tol=tol) for tol in (1e-3, 1e-8))

    # Counts far below the number of true features have many fixed points of nearly equal merit.
    assert_allclose(quick.path["pev"][:3], exact.path["pev"][:3], atol=0.03)
    assert_allclose(quick.path["pev"][3:], exact.path["pev"][3:], atol=3e-3)
    pd.testing.assert_frame_equal(quick.picks, exact.picks)


def test_a_grid_gives_the_same_when_its_candidates_do_not_fit(no_room_for_candidates):
    held = mo.pca(large(), 2, select_features=range(10, 301, 10))
    no_room_for_candidates()

    streamed = mo.pca(large(), 2, select_features=range(10, 301, 10))

    assert streamed.run.bytes_read > held.run.bytes_read
    assert_allclose(streamed.path["pev"], held.path["pev"], atol=1e-8)
    assert_allclose(stacked(streamed), stacked(held), atol=1e-8)


def test_suggested_components_read_the_singular_values():
    blocks, numbers = planted(), list(range(1, 11))
    d = np.linalg.svd(prepared(blocks, equalise=True), compute_uv=False)[:10]

    assert mo.pca(blocks, 10).suggested_components == picks(-d, numbers)
    assert suggested_components(d[:1]) == {"liberal": 1, "conservative": 1}


@pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")
@pytest.mark.parametrize("keep", [{2: {"a": 0, "flat": 2}}, {2: {"a": 0, "flat": [1, 2, 3]}}])
def test_a_penalty_that_empties_a_component_gives_zeros_and_says_so(route, keep):
    blocks = planted(sizes=(40,))
    blocks["flat"] = 0 * blocks["a"].iloc[:, :5]

    fit = mo.pca(blocks, 2, select_features=keep)

    assert any("leaves nothing in component 2" in note for note in fit.notes)
    assert_allclose(fit.singular_values, [np.linalg.norm(prepared({"a": blocks["a"]}), 2), 0], rtol=1e-5)
    for result in (stacked(fit), fit.scores.values, fit.sample_loadings.values, fit.explained_variance.values):
        assert np.isfinite(result).all()
        assert_array_equal(result[:, 1], 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"select_features": 0}, "count from 1 to 135"),
        ({"select_features": True}, "not possible"),
        ({"select_features": "Auto"}, 'or "auto"'),
        ({"select_features": []}, "empty grid"),
        ({"select_features": [5, 500]}, "grid value of select_features is 500"),
        ({"select_features": {"rna": 5}}, "not a block"),
        ({"select_features": {3: 5}}, "numbered from 1 to 2"),
        ({"select_features": {"a": "auto"}}, "whole argument"),
        ({"select_features": {"a": 5, 1: 5}}, "mixes counts"),
        ({"select_features": {2: dict.fromkeys("abc", 0)}}, "empties component 2"),
        ({"select_features": mo.Sparsity(5, l1_ratio=[0.5, 2])}, "l1_ratio"),
        ({"select_features": mo.Sparsity("auto", l1_ratio=0.5)}, "Leave out l1_ratio"),
        ({"select_features": mo.Sparsity("auto", fdr=5)}, "between 0 and 1"),
        ({"select_features": mo.Sparsity([5, 9], rule="best")}, "conservative"),
        ({"select_samples": "auto"}, "tests features"),
        ({"select_features": "auto", "select_samples": [5, 9]}, "Give it one count"),
    ],
)
def test_a_bad_selection_names_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        mo.pca(planted(), 2, **arguments)


@pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")
@given(st.integers(4, 30), st.integers(2, 30), st.integers(1, 2), st.integers(0, 99), st.data())
def test_any_grid_ends_in_one_of_its_counts(n, p, k, seed, data):
    grid = data.draw(st.lists(st.integers(1, p), min_size=1, max_size=5))

    fit = mo.pca(planted(n, (p,), seed=seed), k, select_features=grid)

    assert fit.path["keep"].tolist() == sorted(set(grid))
    assert fit.path["pev"].min() > 0 and fit.path["pev"].max() == 1
    assert counts(fit)["a"] == [fit.picks["keep"].item()] * k
    assert_allclose(np.linalg.norm(stacked(fit), axis=0), 1)
