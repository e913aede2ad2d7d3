from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import moss_ooc as mo
from moss_ooc.explore.embedding import Embedding
from moss_ooc.plots import style
from tests.explore.examples import grouped

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
# Not valid as mathematics, so drawing fails if Matplotlib ever reads it as such.
AWKWARD = r"_$\nonsense{$ and a name that goes on for much longer than any axis has room for "


def new_axes(size=(8, 5)):
    return Figure(size, layout="constrained").add_subplot()


def map_of(fit):
    frame = fit.scores.to_pandas().iloc[:, [0, -1]].set_axis(["x", "y"], axis=1)
    return Embedding(frame, np.ones(1), 30, np.arange(len(frame)), frame.to_numpy())


PLOTS = {
    "scree": lambda fit, data, labels: (fit,),
    "sparsity_path": lambda fit, data, labels: (fit,),
    "scores": lambda fit, data, labels: (fit, labels),
    "embedding": lambda fit, data, labels: (map_of(fit), mo.explore.cluster(fit, radius=1.0, min_size=2), labels),
    "top_loadings": lambda fit, data, labels: (fit, fit.n_components),
    "selected_by_block": lambda fit, data, labels: (fit,),
    "block_weights": lambda fit, data, labels: (fit,),
    "variance_explained": lambda fit, data, labels: (fit,),
    "heatmap": lambda fit, data, labels: (fit, data, labels),
    "overlap": lambda fit, data, labels: (fit,),
    "signatures": lambda fit, data, labels: (mo.explore.signatures(fit, data, labels),),
    "associations": lambda fit, data, labels: (mo.explore.associations(fit, labels),),
}


def emptied(fit, components):
    keep = ~np.isin(np.arange(fit.n_components), components)
    vectors = {name: own * keep for name, own in fit.vectors.items()}
    return replace(fit, vectors=vectors, parts=fit.parts * keep, values=fit.values * keep, shares=fit.shares * keep)


def example(kind):
    if kind == "crowded":
        names = [f"{AWKWARD}{number}" for number in range(30)]
        data, labels = grouped(300, names, names[:8], stem=AWKWARD)
        return mo.pca(data, 3, select_features=range(10, 200, 20)), data, labels.rename(AWKWARD)
    data, labels = grouped()
    fit = mo.pca(data, 1 if kind == "single" else 3, select_features=range(5, 50, 5))
    return (fit if kind == "single" else emptied(fit, [2])), data, labels


@pytest.fixture(scope="module", params=["crowded", "single", "one empty"])
def case(request):
    return example(request.param)


@pytest.mark.parametrize("name", PLOTS)
def test_plot_draws_inside_its_figure_on_the_given_axes(name, case):
    before, ax = matplotlib.rcParams.copy(), new_axes()

    assert getattr(mo.plots, name)(*PLOTS[name](*case), ax=ax) is ax

    ax.figure.draw_without_rendering()
    assert ax.figure.bbox_inches.padded(0.05).count_contains(ax.figure.get_tightbbox().corners()) == 4
    assert ax.get_position().width > 0.35
    assert matplotlib.rcParams.copy() == before


@pytest.mark.parametrize("name", ["scores", "top_loadings", "heatmap", "signatures"])
def test_a_fit_that_selects_nothing_says_so(name):
    fit, data, labels = example("single")
    ax = getattr(mo.plots, name)(*PLOTS[name](emptied(fit, [0]), data, labels), ax=new_axes())
    assert [text.get_text() for text in ax.texts] == ["No feature was selected."]


def test_without_axes_a_new_figure_is_made():
    import matplotlib.pyplot as plt

    fit = mo.pca(grouped()[0], 3)
    first, second = mo.plots.scree(fit), mo.plots.scree(fit)
    assert first.figure is not second.figure
    np.testing.assert_array_equal(first.lines[0].get_ydata(), fit.singular_values)
    plt.close("all")


def test_scores_follow_sample_ids():
    data, labels = grouped()
    fit = mo.pca(data, 2)
    ax = mo.plots.scores(fit, labels.iloc[::-1], ax=new_axes())
    for points, entry in zip(ax.collections, ax.get_legend().get_texts(), strict=True):
        np.testing.assert_allclose(points.get_offsets(), fit.scores.values[labels == entry.get_text()])


def test_bars_and_cells_show_the_fits_numbers():
    fit = mo.pca({"rna": grouped()[0]["rna"]}, 2, select_features=20)
    ax = mo.plots.top_loadings(fit, 2, top=5, ax=new_axes())
    shown = {name.get_text(): bar.get_width() for name, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)}
    by_component = dict(list(fit.selected().groupby("component")))
    assert shown == dict(by_component[2].head(5)[["feature", "loading"]].values)

    common = set(by_component[1]["feature"]) & set(by_component[2]["feature"])
    assert [text.get_text() for text in mo.plots.overlap(fit, ax=new_axes()).texts] == [
        "20",
        "",
        str(len(common)),
        "20",
    ]


def test_heatmap_shows_standardised_values_and_gaps():
    rna = grouped()[0]["rna"]
    rna.iloc[:5] = rna.iloc[:5].mask(np.eye(5, 30, dtype=bool))
    fit = mo.pca({"rna": rna}, 1)
    ax = mo.plots.heatmap(fit, {"rna": rna}, top=30, ax=new_axes())

    expected = ((rna - rna.mean()) / rna.std())[[name.get_text() for name in ax.get_yticklabels()]]
    expected = expected.iloc[fit.scores.values[:, 0].argsort()].T
    np.testing.assert_allclose(ax.images[0].get_array().filled(np.nan), expected, atol=1e-5)


def test_many_points_are_thinned_but_a_rare_class_and_an_outlier_are_kept():
    x, y = np.random.default_rng(0).standard_normal((2, 100_000))
    x[77] = 40
    ax = new_axes()
    style.scatter(ax, x, y, (np.arange(len(x)) < 30).astype(int), ["common", "rare"])

    common, rare = (points.get_offsets() for points in ax.collections)
    assert len(common) < 22_000
    assert len(rare) == 30
    assert common[:, 0].max() == 40
    assert all(points.get_rasterized() for points in ax.collections)


def test_thinning_is_independent_of_data_from_a_common_seed():
    x = np.random.default_rng(0).random(100_000)
    assert x[style.thinned(x, x, np.zeros(len(x), int))].mean() == pytest.approx(0.5, abs=0.01)


def test_thirty_classes_and_similar_names_stay_distinct():
    assert len({(style.colour(code), style.marker(code)) for code in range(30)}) == 30
    assert len(set(style.texts([f"{'a' * 20}{middle}{'z' * 20}" for middle in "12"]))) == 2


def test_a_component_that_the_fit_lacks_is_refused():
    with pytest.raises(ValueError, match="has 2 components, numbered from 1"):
        mo.plots.scores(mo.pca(grouped()[0], 2), components=(0, 1), ax=new_axes())


def test_heatmap_numbers_the_rows_of_each_component():
    data, labels = grouped()
    fit = mo.pca(data, 2, select_features=8)
    strongest = fit.selected().sort_values("loading", key=abs).groupby("feature")["component"].last()

    ax = mo.plots.heatmap(fit, data, labels, ax=new_axes())

    of_row = np.array([strongest[tick.get_text().split(" · ")[0]] for tick in ax.get_yticklabels()])
    marks = {tick.get_text(): tick.get_position()[1] for tick in ax.child_axes[0].get_yticklabels()}
    assert marks == {str(number): np.flatnonzero(of_row == number).mean() for number in (1, 2)}


def test_contributions_are_coloured_by_id_and_ring_only_the_block_that_disagrees():
    data, labels = grouped(blocks=("a", "b", "c"), p=150)
    data["c"].iloc[[0, 1]] = data["c"].iloc[[1, 0]].to_numpy()
    cv = mo.cross_validate(mo.pca, data, 3, n_components=2)

    grid = mo.plots.contributions(cv, labels=labels[::-1], ax=new_axes())

    full = cv.full.sel(block=["a", "b"], component=1).to_pandas().T
    for points, name in zip(grid[0, 0].collections, ("Basal", "Her2", "LumA"), strict=False):
        np.testing.assert_allclose(points.get_offsets(), full[labels == name])
    assert [len(ax.collections[-1].get_offsets()) for ax in grid[:, 0]] == [0, 2, 2]
    of_two = mo.cross_validate(mo.pca, {"a": data["a"], "c": data["c"]}, 3, n_components=2)
    assert len(mo.plots.contributions(of_two, ax=new_axes())[0, 0].collections[-1].get_offsets()) == 2
