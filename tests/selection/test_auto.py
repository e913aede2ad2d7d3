"""What "auto" selects where the truth is known."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import moss_ooc as mo
from evaluation.calibration import NOISES, associated, measure, moss_example, planted
from moss_ooc.linalg import auto
from tests.oracle import stacked

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")


def blocks(seed=0, **design):
    return planted(np.random.default_rng(seed), signal=True, **design).blocks


def q_values(fit):
    return np.vstack(list(fit.q_values.values()))


@pytest.mark.parametrize("share", [0.3, 0], ids=["held", "by passes"])
def test_strong_factors_stay_apart_beside_further_ones_and_unequal_blocks(monkeypatch, share):
    monkeypatch.setattr("moss_ooc.linalg.auto._WORKSPACE_SHARE", share)
    study = mo.simulate(None, 6_000, {"wide": 12_000, "a": 600, "b": 600}, n_active=300)

    found = study.recovery(mo.pca(study.blocks, 5, select_features="auto"))

    assert found["factor"].tolist() == [1, 2, 3, 4, 5]
    assert found["f1"].min() > 0.9


def test_the_example_of_moss(route):
    found = measure(moss_example, 2)

    assert found["f1"] >= 0.95
    assert found["false"] <= 0.1


@pytest.mark.parametrize(
    "design",
    [{"kind": kind} for kind in ("gaussian", "t3", "lognormal", "genotypes")]
    + [{"twist": "covariates"}, {"twist": "unscaled"}, {"n": 1000, "p": 600}]
    + [{"kind": kind, "n": 300, "p": 2400} for kind in ("ar1", "ld_blocks")],
    ids=str,
)
def test_the_signal_is_found_with_few_false_features(route, design):
    found = measure(partial(planted, signal=True, **design), 4)

    assert found["false"] <= 0.1
    assert found["f1"] >= 0.9


@pytest.mark.parametrize("design", [*({"kind": kind} for kind in NOISES), {"twist": "covariates"}], ids=str)
def test_noise_seldom_selects_anything(route, design):
    assert measure(partial(planted, signal=False, n=100, p=600, **design), 20)["any"] <= 0.1


@pytest.mark.parametrize("method", ["pls", "lrr", "lda"])
def test_a_factor_of_one_side_alone_is_no_association(method):
    assert measure(partial(associated, signal=False, method=method), 10)["any"] <= 0.1


def test_a_component_of_noise_selects_nothing_and_says_so(route):
    with pytest.warns(mo.MossWarning, match="Component 3 is not above noise"):
        fit = mo.pca(blocks(), 3, select_features="auto")

    assert fit.component_tests["passed"].tolist() == [True, True, False]
    assert set(fit.selected()["component"]) == {1, 2}
    assert_allclose(np.linalg.norm(stacked(fit), axis=0), [1, 1, 0])
    for result in (fit.scores, fit.sample_loadings, fit.explained_variance, fit.singular_values):
        assert_array_equal(result.sel(component=3), 0)


def test_one_wild_sample_is_no_component():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100, 500))
    x[0] *= 8

    fit = mo.pca({"x": x}, 1, select_features="auto")

    assert fit.selected().empty
    assert fit.component_tests["verdict"].item() == "carried by one or two samples"


def test_a_covariate_that_is_adjusted_for_selects_nothing():
    rng = np.random.default_rng(0)
    x, age = rng.standard_normal((100, 400)), rng.standard_normal((100, 1))
    x[:, :40] += age

    plain, adjusted = (
        mo.pca(mo.Omics({"x": x}, covariates=table), 1, select_features="auto")
        for table in (None, pd.DataFrame(age, columns=["age"]))
    )

    assert stacked(plain)[:40].all()
    assert adjusted.selected().empty


def test_the_rate_is_the_cut_on_the_q_values(route):
    fits = {fdr: mo.pca(blocks(), 2, select_features=mo.Sparsity("auto", fdr=fdr)) for fdr in (0.001, 0.05, 0.3)}

    for fdr, fit in fits.items():
        assert_array_equal(stacked(fit) != 0, q_values(fit) <= fdr)
    assert (np.diff([len(fit.selected()) for fit in fits.values()]) > 0).all()


def test_candidates_that_are_streamed_give_the_same(no_room_for_candidates):
    held = mo.pca(blocks(), 2, select_features="auto")
    no_room_for_candidates()

    streamed = mo.pca(blocks(), 2, select_features="auto")

    assert streamed.run.bytes_read > held.run.bytes_read
    assert_allclose(stacked(streamed), stacked(held), atol=1e-8)
    assert_allclose(q_values(streamed), q_values(held), atol=1e-8)


@pytest.mark.parametrize("method", ["pca", "pls"])
def test_without_room_for_candidates_whole_passes_select_nearly_the_same(large_data_routes, monkeypatch, method):
    make = planted if method == "pca" else partial(associated, method=method)
    case = make(np.random.default_rng(0), signal=True)
    held = case.fit()
    monkeypatch.setattr(auto, "_WORKSPACE_SHARE", 0)

    streamed = case.fit()

    a, b = (stacked(fit).any(axis=1) for fit in (held, streamed))
    assert streamed.run.converged
    assert streamed.run.bytes_read > held.run.bytes_read
    assert (a & b).sum() >= 0.95 * (a | b).sum()


def test_stores_in_small_chunks_give_the_same(small_tiles, tmp_path):
    stores = {name: mo.ingest(x, tmp_path / name, chunks=(64, 128)) for name, x in blocks().items()}

    stored, plain = (mo.pca(data, 2, select_features="auto") for data in (stores, blocks()))

    assert_allclose(stacked(stored), stacked(plain), atol=1e-8)


def test_auto_costs_few_passes_beyond_the_dense_fit(large_data_routes):
    fit = mo.pca(blocks(p=4000), 2, select_features="auto")

    assert fit.run.passes <= 2 * fit.dense.run.passes


@given(
    st.integers(3, 40),
    st.integers(1, 40),
    st.integers(1, 3),
    st.sampled_from(["plain", "copy", "flat", "gaps"]),
    st.integers(0, 99),
)
def test_any_small_input_gives_numbers_and_selects_by_its_q_values(n, p, k, flaw, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p + 1)) + seed % 3 * rng.standard_normal((n, 1))
    if flaw == "gaps":
        x[0, ::2] = np.nan
    elif flaw != "plain":
        x[:, -1] = x[:, 0] if flaw == "copy" else 1

    fit = mo.pca({"x": x}, min(k, n - 1, p), select_features="auto")

    assert_array_equal(stacked(fit) != 0, q_values(fit) <= 0.05)
    assert_array_equal(stacked(fit).any(axis=0), fit.component_tests["passed"])
    assert fit.component_tests["p_value"].between(0, 1).all()
    for result in (stacked(fit), q_values(fit), fit.scores, fit.sample_loadings, fit.explained_variance):
        assert np.isfinite(result).all()
