import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from moss_ooc.crossval.external import evaluate_contributions
from moss_ooc.crossval.resampling import bootstrap
from tests.oracle import planted

Figure = pytest.importorskip("matplotlib.figure").Figure
plots = pytest.importorskip("moss_ooc.plots.crossval")


def new_axes():
    return Figure((9, 9)).subplots()


@pytest.fixture(scope="module")
def result():
    return mo.cross_validate(mo.pca, planted(), n_components=2)


def test_contributions_show_full_beside_held_out_on_the_same_scale(result):
    grid = plots.contributions(result, 2, ax=new_axes())

    assert grid.shape == (3, 2) and grid[1, 0].get_xlim() == grid[1, 1].get_xlim()
    for ax, side in zip(grid[1], (result.full, result.cv), strict=True):
        assert_allclose(ax.collections[0].get_offsets(), side.sel(block=["a", "c"], component=2).T)


def test_comparison_shows_every_sample_and_the_consistency(result):
    given = Figure().subplots(1, 3)
    grid = plots.comparison(result, ax=given)

    assert list(grid) == list(given) and sum(len(points.get_offsets()) for points in grid[0].collections) == 60
    assert grid[2].get_title("left") == f"c: r = {result.consistency['correlation'][2]:.2f}"


def test_overfitting_joins_the_two_correlations(result):
    ax = plots.overfitting(result, ax=new_axes())

    assert_allclose([line.get_ydata() for line in ax.lines[:3]], result.correlations[["full", "cv"]][:3])
    assert [entry.get_text() for entry in ax.get_legend().get_texts()] == ["a and b", "a and c", "b and c"]


def test_stability_shows_the_top_of_the_table():
    draws = bootstrap(mo.pca, planted(), 10, n_components=1, select_features=20)
    ax = plots.stability(draws, top=7, ax=new_axes())
    assert_allclose(ax.collections[1].get_offsets()[:, 0], draws.table(1, 7)["loading"])


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("plot", ["contributions", "comparison", "overfitting"])
def test_any_number_of_oddly_named_blocks_is_drawn(plot, count):
    blocks = {f"_$\\x{{$ {name * 50}": block for name, block in planted(sizes=[20] * count).items()}
    ax, image = new_axes(), io.BytesIO()

    getattr(plots, plot)(mo.cross_validate(mo.pca, blocks, n_components=1), ax=ax)
    ax.figure.savefig(image, dpi=20)

    assert len(ax.figure.axes) == {"contributions": max(1, count * (count - 1)), "comparison": count}.get(plot, 1)


def test_many_samples_are_thinned_and_rasterised():
    x = np.random.default_rng(0).normal(size=(2, 100_000))
    parts = {"a": x[0], "b": x[1]}

    grid = plots.contributions(evaluate_contributions(parts, parts, np.arange(100_000) % 5), ax=new_axes())

    points = grid[0, 0].collections[0]
    assert points.get_rasterized() and len(points.get_offsets()) < 30_000


def test_unknown_components_and_blocks_are_refused(result):
    with pytest.raises(ValueError, match="Ask for 1 to 2"):
        plots.overfitting(result, 3)
    with pytest.raises(ValueError, match="Choose among 'a', 'b', 'c'"):
        plots.comparison(result, blocks=["z"])


@pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")
def test_a_fit_without_components_says_so():
    empty = mo.cross_validate(lambda _: {"a": np.zeros(40), "b": np.zeros(70)}, planted())
    for plot in (plots.contributions, plots.comparison):
        assert plot(empty, ax=new_axes()).flat[0].texts[0].get_text() == "No contributions"
