"""Sparse mCCA against bisection and plain sweeps in NumPy, and on hard inputs."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import moss_ooc as mo
from moss_ooc.engine.job import Job, running
from moss_ooc.linalg import multiset
from moss_ooc.linalg.l1_bound import shrink_to_bounds, soft_threshold, tallied_levels, tally
from moss_ooc.methods import sparse_mcca
from tests.oracle import assert_same_columns, planted, prepared, stacked


def bisected(a, bound):
    low, high = 0, np.abs(a).max()
    for _ in range(55):
        w = np.maximum(np.abs(a) - (low + high) / 2, 0)
        low, high = ((low + high) / 2, high) if w.sum() > bound * np.linalg.norm(w) else (low, (low + high) / 2)
    w = np.sign(a) * np.maximum(np.abs(a) - low, 0)
    return w / np.linalg.norm(w)


def plain_sweeps(z, bounds, sweeps=150):
    w = [np.linalg.svd(own, full_matrices=False)[2][0] for own in z]
    w = [v * np.sign((own @ v) @ (z[0] @ w[0])) for own, v in zip(z, w, strict=True)]
    for _ in range(sweeps):
        for b, own in enumerate(z):
            w[b] = bisected(own.T @ sum(z[c] @ w[c] for c in range(len(z)) if c != b), bounds[b])
    return w


def shrunk(a, bounds):
    w = np.array(a, float)
    shrink_to_bounds(w, np.array(bounds, float))
    return w


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(sparse_mcca, "HELD_SHARE", 0)


@given(st.integers(1, 300), st.sampled_from([0, 50]), st.sampled_from([1, 5]), st.sampled_from([1e-9, 1, 1e9]))
def test_the_exact_threshold_is_that_of_bisection(p, offset, power, unit):
    a = (offset + np.random.default_rng(p).standard_normal((p, 6)) ** power) * unit
    bounds = [1, 1.1, 2, 3.5, 10, np.inf]
    expected = [bisected(column, bound) for column, bound in zip(a.T, bounds, strict=True)]
    assert_allclose(shrunk(a, bounds).T, expected, atol=1e-7)


@given(st.integers(2, 3000), st.sampled_from([0, 50]), st.sampled_from([1, 5]))
def test_two_tallies_find_the_same_threshold(p, offset, power):
    a = offset + np.random.default_rng(p).standard_normal((p, 4)) ** power
    bounds = np.maximum(np.sqrt(p) * np.array([0.1, 0.4, 0.8, 1]), 1.1)
    expected = shrunk(a, bounds)

    soft_threshold(a, tallied_levels(partial(tally, a), 2 * np.abs(a).max(axis=0), bounds), np.ones(4))

    assert_allclose(a / np.linalg.norm(a, axis=0), expected, atol=1e-4)


def test_tied_features_share_the_bound_and_zeros_stay_zeros():
    w = shrunk([[3, 0], [-3, 0], [3, 0], [1, 0]], [1.2, 1.2])
    assert_allclose(w, [[0.4, 0], [-0.4, 0], [0.4, 0], [0, 0]])


@pytest.mark.parametrize("strength", [1.5, 0])
@pytest.mark.parametrize("n", [40, 120])
def test_the_fit_is_the_limit_of_plain_sweeps(n, strength):
    blocks = planted(n, strength=strength)
    covariates = pd.DataFrame({"age": np.arange(n) % 7}, blocks["a"].index)
    data = mo.Omics(blocks, covariates=covariates)
    z = [prepared({name: x}, covariates) for name, x in blocks.items()]

    fit = mo.sparse_mcca(data, penalties={"c": 2, "a": 3, "b": 4}, tol=1e-9)

    assert_same_columns(stacked(fit), np.concatenate(plain_sweeps(z, [3, 4, 2]))[:, None], 1e-5)
    assert_allclose(fit.scores, prepared(blocks, covariates, equalise=True) @ stacked(fit), atol=1e-9)
    assert_allclose(fit.transform(data), fit.scores, atol=1e-9)


def test_a_later_component_is_the_first_of_the_blocks_less_their_earlier_scores():
    blocks = planted(n=100)
    fit = mo.sparse_mcca(blocks, 2, penalties=2.5, tol=1e-9)
    z = [prepared({name: x}) for name, x in blocks.items()]
    first = [part[:, :1] / np.linalg.norm(part[:, 0]) for part in fit.parts]
    deflated = [own - u @ (u.T @ own) for own, u in zip(z, first, strict=True)]

    assert_same_columns(stacked(fit)[:, 1:], np.concatenate(plain_sweeps(deflated, [2.5] * 3))[:, None], 1e-5)
    assert_allclose(stacked(fit)[:, :1], stacked(mo.sparse_mcca(blocks, penalties=2.5, tol=1e-9)), atol=1e-7)


def test_svd_signs_row_order_and_block_weights_change_nothing(monkeypatch):
    blocks = planted(strength=0.3)
    expected = mo.sparse_mcca(blocks)
    principal = multiset.principal_scores
    monkeypatch.setattr(multiset, "principal_scores", lambda z, *rest: principal(z, *rest) * (-1) ** z.shape[1])

    fit = mo.sparse_mcca(mo.Omics({name: x.iloc[::-1] for name, x in blocks.items()}, block_weights="mfa"))

    assert_allclose(fit.tuning["z"], expected.tuning["z"], atol=1e-8)
    assert_allclose(stacked(fit), stacked(expected), atol=1e-8)


def test_tuning_tells_shared_signal_from_noise():
    assert mo.sparse_mcca(planted(n=100)).tuning["z"].max() > 5
    assert mo.sparse_mcca(planted(n=100, strength=0)).tuning["z"].max() < 3


@pytest.mark.parametrize("route", ["small_tiles", "large_data_routes", "cluster"])
def test_every_route_gives_the_same_fit(route, request):
    blocks = planted(n=100)
    expected = mo.sparse_mcca(blocks, 2)
    request.getfixturevalue("streamed")
    request.getfixturevalue(route)
    fit = mo.sparse_mcca(blocks, 2)

    assert_allclose(fit.tuning["z"], expected.tuning["z"], rtol=1e-2)
    assert_allclose(stacked(fit), stacked(expected), atol=1e-4)


def test_held_data_are_read_three_times():
    assert mo.sparse_mcca(planted(), 2).run.passes == 3


def test_all_candidates_and_permutations_share_six_passes(streamed):
    tuned = mo.sparse_mcca(planted())
    assert tuned.run.passes <= mo.sparse_mcca(planted(), penalties=tuned.penalties).run.passes + 6


@pytest.mark.parametrize("route", ["small_tiles", "cluster"])
def test_weights_that_do_not_fit_stay_in_the_tasks_for_three_more_passes(route, streamed, monkeypatch, request):
    blocks = planted(n=100)
    expected = mo.sparse_mcca(blocks)
    request.getfixturevalue(route)
    monkeypatch.setattr(sparse_mcca, "_WEIGHTS_SHARE", 0)
    fit = mo.sparse_mcca(blocks)

    assert_allclose(fit.tuning["z"], expected.tuning["z"], rtol=1e-5)
    assert fit.run.passes <= expected.run.passes + 4


def test_columns_in_batches_give_the_same_tuning(monkeypatch):
    expected = mo.sparse_mcca(planted())
    monkeypatch.setattr(sparse_mcca, "_SCORES_SHARE", 0)
    assert_allclose(mo.sparse_mcca(planted()).tuning["z"], expected.tuning["z"], rtol=1e-9)


def test_a_small_workspace_is_kept_and_changes_no_result(monkeypatch):
    blocks = {name: x.to_numpy() for name, x in planted(40, (60_000, 500), dtype=np.float32).items()}
    expected = mo.sparse_mcca(blocks)
    monkeypatch.setattr(Job, "workspace", 20e6)
    monkeypatch.setattr("moss_ooc.engine.tiling.TILE_BYTES", 2**17)  # Tasks have a share of their own.
    mo.sparse_mcca(blocks)  # or compiling this route's kernels would count
    tracemalloc.start()
    fit = mo.sparse_mcca(blocks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 25e6 < 110 * 60_000 * 8
    assert_allclose(fit.tuning["correlation"], expected.tuning["correlation"], atol=1e-4)


def test_folds_side_by_side_share_passes_and_equal_fits_to_copies(streamed):
    blocks, rows = planted(), [np.arange(45), np.arange(10, 60), np.r_[:20, 35:60]]
    with running("test") as job:
        spent = job.meter()
        fits = job.together([partial(mo.sparse_mcca, mo.Omics(blocks).take(own)) for own in rows])
        passes = spent()["passes"]

    alone = [mo.sparse_mcca({name: x.iloc[own] for name, x in blocks.items()}) for own in rows]
    for fit, expected in zip(fits, alone, strict=True):
        assert_allclose(stacked(fit), stacked(expected), atol=1e-8)
    assert passes < 0.7 * sum(fit.run.passes for fit in alone)


def test_constant_features_change_nothing():
    blocks = planted()
    with pytest.warns(mo.MossWarning, match="Dropped 1 feature"):
        fit = mo.sparse_mcca(blocks | {"c": blocks["c"].assign(flat=1.0)})
    assert_allclose(stacked(fit), np.vstack([stacked(mo.sparse_mcca(blocks)), [0]]), atol=1e-9)


@pytest.mark.filterwarnings("ignore:Block .* lacks")
def test_absent_samples_count_as_zeros_and_project_back():
    blocks = planted()
    blocks["b"] = blocks["b"].iloc[15:]
    data = mo.Omics(blocks, join="outer")
    z = [np.pad(prepared({name: x}), ((60 - len(x), 0), (0, 0))) for name, x in blocks.items()]

    fit = mo.sparse_mcca(data, penalties=3)

    assert_same_columns(stacked(fit), np.concatenate(plain_sweeps(z, [3] * 3))[:, None], 1e-5)
    assert_allclose(fit.transform(data), fit.scores, atol=1e-9)


def test_a_block_of_low_rank_ends_the_components():
    blocks = planted()
    blocks["c"] = blocks["c"].iloc[:, :2] @ np.random.default_rng(0).standard_normal((2, 6))
    with pytest.warns(mo.MossWarning, match="2 components instead of 4"):
        assert mo.sparse_mcca(blocks, 4, penalties=2).n_components == 2


@pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")
@given(
    st.integers(3, 30),
    st.lists(st.integers(1, 25), min_size=2, max_size=4),
    st.sampled_from([0, 1, 1e3]),
    st.sampled_from([np.float32, np.float64]),
)
def test_any_small_study_gives_unit_loadings_within_their_bounds(n, sizes, strength, dtype):
    fit = mo.sparse_mcca(planted(n, sizes, strength=strength, dtype=dtype), min(2, *sizes))

    assert np.isfinite(fit.tuning.astype(float)).all(axis=None)
    assert np.isfinite(fit.scores).all()
    for name, w in fit.vectors.items():
        assert (np.abs(w).sum(axis=0) <= fit.penalties[name] + 1e-9).all()
        assert (np.linalg.norm(w, axis=0) <= 1 + 1e-9).all()
        assert w.any(axis=0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"penalties": 0.3}, "Block 'a': the penalty 0.3 is not possible"),
        ({"penalties": float("nan")}, "the penalty nan"),
        ({"penalties": [2, 2, 2]}, "give one number"),
        ({"penalties": {"a": 2, "B": 2}}, "penalties names 'a', 'B', but the blocks are 'a', 'b', 'c'"),
        ({"n_permutations": 1}, "at least 2"),
        ({"n_permutations": np.zeros((2, 3, 60), int)}, "orders of 0 to 59"),
        ({"n_permutations": 10**12}, "memory budget is too small"),
        ({"n_components": 26}, "25 features in block 'c'"),
    ],
)
def test_impossible_arguments_name_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        mo.sparse_mcca(planted(), **arguments)


def test_blocks_that_cannot_be_related_name_the_cause():
    blocks = planted()
    with pytest.raises(ValueError, match="there is only 'a'"):
        mo.sparse_mcca({"a": blocks["a"]})
    with pytest.raises(ValueError, match="No variation is left in block 'b'"):
        mo.sparse_mcca(blocks | {"b": blocks["b"] * 0})


def test_a_saved_fit_keeps_its_tuning(tmp_path):
    fit = mo.sparse_mcca(planted())
    fit.save(tmp_path / "fit.zarr")
    loaded = mo.load(tmp_path / "fit.zarr")

    pd.testing.assert_frame_equal(loaded.tuning, fit.tuning)
    assert loaded.penalties == fit.penalties
