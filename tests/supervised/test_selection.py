"""Grids and "auto" through every supervised method."""

import numpy as np
import pandas as pd
import pytest

import moss_ooc as mo

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")
METHODS = ["pls", "lrr", "pls-lda", "lrr-lda", "pca-lda"]


def fitted(method, effect, seed=0, **arguments):
    """The first 20 features of a and of y carry a factor, which the classes follow."""
    rng = np.random.default_rng(seed)
    labels = np.arange(150) % 2
    factor = 2 * labels - 1 + 0.5 * rng.standard_normal(150)
    blocks = {name: pd.DataFrame(rng.standard_normal((150, 200))).rename(index=str, columns=str) for name in "aby"}
    for name in "ay":
        blocks[name].iloc[:, :20] += effect * factor[:, None]
    if method in ("pls", "lrr"):
        return getattr(mo, method)(blocks, "y", 2, **arguments), blocks
    del blocks["y"]
    return mo.lda(blocks, labels, via=method[:3], **arguments), blocks


def assert_finds_the_signal(fit, block):
    found = set(np.flatnonzero(fit.loadings[block].values.any(axis=1)))
    assert len(found & set(range(20))) >= 18
    assert len(found) <= 26


def assert_predicts_numbers(fit, blocks):
    predicted = fit.predict(blocks)
    assert np.isfinite(predicted if fit.response else predicted[fit.classes].to_numpy()).all()
    assert np.isfinite(fit.explained_variance).all()


@pytest.fixture(params=["small", "large"])
def route(request):
    if request.param == "large":
        request.getfixturevalue("large_data_routes")


@pytest.mark.parametrize("method", METHODS)
def test_auto_finds_the_signal(route, tmp_path, method):
    both = {"select_responses": "auto"} if method in ("pls", "lrr") else {}
    fit, blocks = fitted(method, 1, select_features="auto", **both)
    fit.save(tmp_path / "fit")
    fit = mo.load(tmp_path / "fit")

    for block in "ay" if both else "a":
        assert_finds_the_signal(fit, block)
    assert fit.selected()["q_value"].max() <= 0.05
    assert_predicts_numbers(fit, blocks)


@pytest.mark.parametrize("method", METHODS)
def test_auto_on_noise_selects_nothing_and_predicts_the_average(route, method):
    fit, blocks = fitted(method, 0, select_features="auto")

    assert fit.selected().empty
    np.testing.assert_allclose(
        *(fit.predict(blocks)[0], blocks["y"].mean()) if fit.response else (fit.predict(blocks)[0], 0.5)
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_grid_is_tuned(route, method):
    grid = list(range(5, 60, 5))
    both = {"select_responses": grid} if method in ("pls", "lrr") else {}

    fit, blocks = fitted(method, 1, select_features=grid, **both)

    chosen = fit.path[fit.path["chosen"]].set_index("side")["keep"]
    assert sum(np.count_nonzero(fit.loadings[name][:, 0]) for name in "ab") == chosen["features"]
    assert not both or np.count_nonzero(fit.loadings["y"][:, 0]) == chosen["responses"]
    assert_predicts_numbers(fit, blocks)
