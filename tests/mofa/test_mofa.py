"""MOFA against textbook coordinate ascent in plain NumPy, and on hard inputs."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import digamma, expit

import moss_ooc as mo
from moss_ooc.engine.job import running
from moss_ooc.linalg import factor_model
from tests.oracle import assert_same_columns, planted, prepared, stacked

pytestmark = pytest.mark.filterwarnings("ignore:Block .* lacks")


def coordinate_ascent(blocks, k, iterations=1500):
    """The published updates, one at a time, on standardised blocks with NaN. Gives the factors and the weights."""
    y = np.hstack(blocks)
    seen, y = ~np.isnan(y), np.nan_to_num(y)
    block = np.repeat(np.arange(len(blocks)), [own.shape[1] for own in blocks])
    sizes, (n, p) = np.bincount(block), y.shape
    f = np.linalg.svd(y, full_matrices=False)[0][:, :k] * np.sqrt(n)
    f2, w, w2, tau = f**2, np.zeros((p, k)), np.zeros((p, k)), np.ones(p)
    alpha, odds = np.ones((len(blocks), k)), np.zeros((len(blocks), k))
    for _ in range(iterations):
        for j in range(k):
            rest, a = seen * (y - f @ w.T + np.outer(f[:, j], w[:, j])), alpha[block, j]
            variance = 1 / (tau * (f2[:, j] @ seen) + a)
            mean = variance * tau * (f[:, j] @ rest)
            s = expit(odds[block, j] + np.log(a * variance) / 2 + mean**2 / variance / 2)
            w[:, j], w2[:, j] = s * mean, s * (mean**2 + variance)
            alpha[:, j] = sizes / np.bincount(block, w2[:, j] + (1 - s) / a)
            odds[:, j] = digamma(1 + np.bincount(block, s)) - digamma(1 + sizes - np.bincount(block, s))
        errors = seen * ((y - f @ w.T) ** 2 + f2 @ w2.T - f**2 @ (w**2).T)
        tau = (2e-3 + seen.sum(axis=0)) / (2e-3 + errors.sum(axis=0))
        for j in range(k):
            rest = seen * (y - f @ w.T + np.outer(f[:, j], w[:, j]))
            variance = 1 / (1 + seen @ (tau * w2[:, j]))
            f[:, j] = variance * (rest @ (tau * w[:, j]))
            f2[:, j] = f[:, j] ** 2 + variance
    order = np.argsort(-np.square(w).sum(axis=0))
    return f[:, order], w[:, order]


def observed_residuals(block, ids, covariates):
    """Each feature less its regression over its observed cells, in the units of the mean-filled prepared block."""
    x = block.to_numpy()
    design = np.ones((len(x), 1))
    if covariates is not None:
        design = np.column_stack([design, pd.get_dummies(covariates.loc[block.index]).to_numpy(float)])
    out = np.full(x.shape, np.nan)
    for j, seen in enumerate(~np.isnan(x.T)):
        out[seen, j] = x[seen, j] - design[seen] @ np.linalg.lstsq(design[seen], x[seen, j], rcond=None)[0]
    filled = prepared({"x": block}, None if covariates is None else covariates.loc[block.index], scale=False)
    return pd.DataFrame(out / filled.std(axis=0, ddof=1), block.index).reindex(ids).to_numpy()


def study(cells=0.0, absent=False, adjusted=False, **shape):
    rng = np.random.default_rng(1)
    blocks, covariates = planted(k=2, **shape), None
    if adjusted:
        n = len(blocks["a"])
        covariates = pd.DataFrame({"age": rng.normal(size=n), "site": rng.choice(list("xyz"), n)}, blocks["a"].index)
        blocks = {name: x + np.outer(covariates["age"], rng.normal(0, 3, x.shape[1])) for name, x in blocks.items()}
    blocks = {name: x.mask(rng.random(x.shape) < cells * (name != "c")) for name, x in blocks.items()}
    if absent:
        blocks |= {"b": blocks["b"].iloc[15:], "c": blocks["c"].iloc[:-20].iloc[::-1]}
    return blocks, covariates


def omics(blocks, covariates, **options):
    return mo.Omics(blocks, covariates=covariates, join="outer", max_missing=0.5, **options)


def assert_finite(fit):
    for values in (stacked(fit), fit.scores, fit.sample_loadings, fit.values, fit.shares, fit.factors, fit.elbo):
        assert np.isfinite(values).all()


@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize(("cells", "absent"), [(0, False), (0.1, False), (0, True), (0.1, True)])
def test_the_fit_is_the_optimum_of_plain_coordinate_ascent(cells, absent, adjusted):
    blocks, covariates = study(cells, absent, adjusted)
    data = omics(blocks, covariates)
    y = [observed_residuals(block, data.sample_ids, covariates) for block in blocks.values()]
    factors, weights = coordinate_ascent(y, 2)

    fit = mo.mofa(data, 2, tol=1e-10)

    assert_same_columns(fit.factors, factors, 1e-3)
    assert_same_columns(stacked(fit), weights, 1e-3)
    f = fit.factors.values
    for own, name, r2, total in zip(y, blocks, fit.explained_variance.values, fit.r2_total.values, strict=True):
        w = fit.loadings[name].values
        left = [np.nansum((own - f[:, j] @ w[:, j].T) ** 2) for j in ([0], [1], [0, 1])]
        assert_allclose([*r2, total], 1 - np.array(left) / np.nansum(own**2), atol=1e-6)
    assert_allclose(fit.transform(data), fit.scores, atol=1e-8)


def test_scores_are_the_weighted_blocks_times_loadings_that_ignore_the_weights():
    blocks = planted()
    fit = mo.mofa(blocks, 3)
    other = mo.mofa(mo.Omics(blocks, block_weights={"a": 9.0, "b": 1.0, "c": 0.1}), 3)

    assert_allclose(fit.scores, prepared(blocks, equalise=True) @ stacked(fit), atol=1e-9)
    assert_allclose(stacked(other), stacked(fit), atol=1e-9)
    assert_allclose(np.linalg.norm(fit.sample_loadings, axis=0), 1)
    assert (np.diff(fit.explained_variance.sum("block")) <= 0).all()


def test_units_of_an_unscaled_block_change_only_its_loadings():
    blocks = planted()
    fit = mo.mofa(mo.Omics(blocks, scale=False), 2)
    data = mo.Omics(blocks | {"b": blocks["b"] * 1e-6}, scale=False)
    tiny = mo.mofa(data, 2)

    assert_same_columns(tiny.factors, fit.factors, 1e-6)
    assert_same_columns(tiny.loadings["b"] * 1e6, fit.loadings["b"], 1e-6)
    assert_allclose(tiny.transform(data), tiny.scores, atol=1e-8)


def test_a_factor_of_one_block_and_its_features_are_found():
    rng = np.random.default_rng(5)
    blocks, own = planted(n=150, k=1), rng.standard_normal(150)
    blocks["b"].iloc[:, :12] += 1.2 * own[:, None]

    fit = mo.mofa(blocks, 2)

    assert abs(np.corrcoef(fit.factors[:, 1], own)[0, 1]) > 0.95
    assert fit.explained_variance.sel(component=2, block=["a", "c"]).max() < 0.01
    assert np.flatnonzero(fit.inclusion["b"][:, 1] > 0.9).tolist() == list(range(12))


def test_dense_factors_turn_into_place_in_tens_of_passes():
    fit = mo.mofa(planted(n=300, sizes=(100, 900, 80), k=5, support=0.7), 5)

    assert fit.run.converged
    assert fit.run.passes <= 45
    assert (np.diff(fit.elbo) > -1e-6).all()


@pytest.mark.parametrize("route", ["small_tiles", "large_data_routes", "cluster"])
def test_every_route_gives_the_same_fit(route, request):
    data = omics(*study(0.1, True, True, n=150, sizes=(60, 130, 25)))
    expected = mo.mofa(data, 2, tol=1e-8)
    request.getfixturevalue(route)
    assert_same_columns(mo.mofa(data, 2, tol=1e-8).factors, expected.factors, 5e-3)


def test_views_side_by_side_share_passes_and_equal_fits_to_copies():
    blocks, covariates = study(0.1, adjusted=True)
    rows = [np.arange(45), np.arange(10, 60), np.random.default_rng(0).integers(0, 60, 60)]
    with running("test") as job:
        spent = job.meter()
        fits = job.together([partial(mo.mofa, omics(blocks, covariates).take(own), 2) for own in rows])
        passes = spent()["passes"]

    def copy(table, own):
        return table.iloc[own].set_axis([f"t{i}" for i in range(len(own))])

    alone = [mo.mofa(omics({b: copy(x, own) for b, x in blocks.items()}, copy(covariates, own)), 2) for own in rows]
    for fit, expected in zip(fits, alone, strict=True):
        assert_allclose(stacked(fit), stacked(expected), atol=1e-6)
    assert passes <= max(fit.run.passes for fit in alone) + 1


def test_single_precision_dosages_with_missing_calls_give_the_same_factors():
    blocks, _ = study(0.05, n=101)
    dosages = {name: (x / 1.5).round().clip(-1, 1) + 1 for name, x in blocks.items()}
    single = mo.mofa({name: x.astype(np.float32) for name, x in dosages.items()}, 2)
    assert_same_columns(single.factors, mo.mofa(dosages, 2).factors, 1e-3)


@pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")
@given(
    st.integers(3, 30),
    st.lists(st.integers(1, 25), min_size=1, max_size=3),
    st.sampled_from([0, 1, 1e3]),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([0, 0.1]),
)
def test_any_small_study_gives_a_finite_fit(n, sizes, strength, dtype, cells):
    blocks, _ = study(cells, n=n, sizes=sizes, strength=strength, dtype=dtype)
    fit = mo.mofa(omics(blocks, None))
    assert_finite(fit)
    assert fit.elbo[-1] >= fit.elbo[0]


def test_factors_that_noise_does_not_support_are_marked_and_keep_a_direction():
    fit = mo.mofa(planted(n=40, sizes=(30, 30), strength=0), 10)

    assert_finite(fit)
    assert not fit.active[-1]
    assert fit.scores.std("sample").min() > 0
    assert "switched off" in fit.notes[-1]


def test_dropped_features_and_an_empty_block_change_nothing():
    blocks = planted()
    gappy = blocks["a"]["a0"].mask(np.arange(60) < 30)
    padded = blocks | {"a": blocks["a"].assign(flat=3.0, gappy=gappy), "d": blocks["c"] * 0}
    with pytest.warns(mo.MossWarning, match="Dropped 27 features"):
        fit = mo.mofa(padded, 2)

    assert_finite(fit)
    assert not fit.loadings["a"][-2:].any()
    assert_allclose(fit.factors, mo.mofa(blocks, 2).factors, atol=1e-6)


def test_running_out_of_iterations_is_reported(monkeypatch):
    monkeypatch.setattr(factor_model, "_ITERATIONS", (5, 5))
    with pytest.warns(mo.ConvergenceWarning, match="variational iteration has not converged"):
        assert not mo.mofa(planted(), 3).run.converged


def test_impossible_requests_name_the_cause():
    with pytest.raises(ValueError, match="n_components=60 is not possible with 60 samples"):
        mo.mofa(planted(), 60)
    with pytest.raises(ValueError, match="No variation is left"):
        mo.mofa({"a": np.ones((10, 4))})


def test_memory_follows_the_features_and_factors_not_the_cells():
    blocks = {name: x.to_numpy(copy=True) for name, x in planted(400, (20_000, 3000), dtype=np.float32).items()}
    blocks["a"][::50, ::3] = np.nan
    mo.mofa({name: x[:, :200] for name, x in blocks.items()}, 3)
    tracemalloc.start()
    with warnings.catch_warnings(action="error"):
        mo.mofa(blocks, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * blocks["a"].nbytes


def test_missing_cells_that_need_too_much_memory_are_refused_after_one_pass():
    x = np.random.default_rng(0).standard_normal((10_000, 200), np.float32)
    x[::20, 0] = np.nan
    with mo.options(memory="4GB"), running("test") as job:
        spent = job.meter()
        with pytest.raises(ValueError, match=r"too small: a fit of 150 factors .* with missing cells"):
            mo.mofa({"a": x}, 150)
        assert spent()["passes"] == 1


def test_a_saved_fit_keeps_its_details(tmp_path):
    fit = mo.mofa(planted(), 2)
    fit.save(tmp_path / "fit.zarr")
    loaded = mo.load(tmp_path / "fit.zarr")

    assert loaded.factors.equals(fit.factors)
    assert loaded.inclusion["b"].equals(fit.inclusion["b"])
    assert (loaded.elbo, loaded.active) == (fit.elbo, fit.active)
