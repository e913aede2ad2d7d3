import tracemalloc
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.metrics import adjusted_rand_score, silhouette_samples

import moss_ooc as mo
from moss_ooc.explore.criteria import Homogeneity, Silhouette
from moss_ooc.explore.density import DensityTree
from tests.explore.examples import blobs, moss_example


def tied_points(seed, n, d, ties):
    points = blobs([n // 2, n - n // 2], d, seed, gap=4)[0]
    return points.round() if ties else points


CLOUDS = st.builds(tied_points, st.integers(0, 999), st.integers(8, 400), st.integers(1, 6), st.booleans())


@given(CLOUDS, st.integers(1, 7))
def test_tree_is_as_light_as_that_of_the_full_matrix(points, min_samples):
    distances = cdist(points, points)
    core = np.sort(distances)[:, min_samples - 1]
    # SciPy reads a zero as no edge.
    expected = minimum_spanning_tree(1 + np.maximum(distances, np.maximum.outer(core, core))).data - 1

    np.testing.assert_allclose(DensityTree(points, min_samples).weights, np.sort(expected), atol=1e-12)


@given(CLOUDS, st.integers(1, 7), st.sampled_from([0.13, 0.37, 0.81, 1.23, 2.1]))
def test_dbscan_equals_scikit_learn_on_core_points_and_noise(points, min_samples, radius):
    theirs = DBSCAN(radius, min_samples=min_samples).fit(points)
    core = theirs.core_sample_indices_

    ours = mo.explore.cluster(points, radius=radius, min_samples=min_samples, min_size=1).labels.to_numpy()

    np.testing.assert_array_equal(pd.factorize(ours[core])[0], pd.factorize(theirs.labels_[core])[0])
    np.testing.assert_array_equal(ours == 0, theirs.labels_ < 0)
    for border in np.setdiff1d(np.flatnonzero(ours), core):
        assert cdist(points[[border]], points[core[ours[core] == ours[border]]]).min() <= radius


def test_hdbscan_agrees_with_scikit_learn():
    points = blobs([150, 80, 40], gap=4.5)[0]
    theirs = HDBSCAN(min_cluster_size=10, min_samples=5, copy=True).fit_predict(points)

    ours = mo.explore.cluster(points, method="hdbscan")

    assert (theirs < 0).any()
    # Equal weights may be cut in either order.
    assert adjusted_rand_score(theirs, ours.labels) > 0.97


@pytest.mark.parametrize(("sizes", "tolerance"), [([200, 90, 30], 1e-5), ([3000, 900, 12], 0.02)])
def test_silhouette_counts_unassigned_samples_as_zero(sizes, tolerance):
    points, codes = blobs(sizes, d=3, gap=5)
    points += 1e7
    codes[::13] = -1
    expected = silhouette_samples(points[codes >= 0] - 1e7, codes[codes >= 0]).sum() / len(codes)

    assert Silhouette(points, np.random.default_rng(0))(codes) == pytest.approx(expected, abs=tolerance)


def test_homogeneity_is_the_share_of_pairs_with_a_set_in_common():
    rng = np.random.default_rng(0)
    member, codes = rng.random((60, 4)) < 0.3, rng.integers(-1, 3, 60)
    shares = [
        np.mean([(a & b).any() for a, b in permutations(member[(codes == code) & member.any(axis=1)], 2)])
        for code in range(3)
    ]

    assert Homogeneity(pd.DataFrame(member), rng)(codes) == pytest.approx(np.mean(shares) * np.mean(codes >= 0))


def test_annotations_choose_a_finer_radius_than_the_silhouette():
    points, truth = blobs([80, 80, 80], gap=9)
    points[truth == 2] += 200

    assert mo.explore.cluster(points).n_clusters == 2
    assert adjusted_rand_score(truth, mo.explore.cluster(points, annotations=truth).labels) > 0.97


@pytest.mark.parametrize(("seed", "select"), [(0, None), (1, None), (2, None), (3, "auto"), (4, 400), (5, 50)])
def test_moss_example_is_recovered_by_default(seed, select):
    pytest.importorskip("openTSNE")
    data, truth = moss_example(seed)
    fit = mo.pca(data, select_features=select)

    for points in (fit, mo.explore.embed(fit)):
        assert adjusted_rand_score(truth, mo.explore.cluster(points).labels) >= 0.9


@pytest.mark.parametrize("method", ["dbscan", "hdbscan"])
def test_many_samples_need_memory_in_proportion(method):
    points, truth = blobs([20_000, 9_900, 100], gap=12)
    mo.explore.cluster(points[::100], method=method)
    tracemalloc.start()
    found = mo.explore.cluster(points, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 1000 * len(points)
    assert found.n_clusters == 3
    assert adjusted_rand_score(truth, found.labels) > 0.99


def test_a_small_island_is_kept_though_the_silhouette_prefers_to_absorb_it():
    points, truth = blobs([460, 20, 20], d=3, gap=0)
    points[truth == 1, 0] += 8
    points[truth == 2, 1] += 12
    assert silhouette_samples(points, truth == 2).mean() > silhouette_samples(points, truth).mean()

    assert adjusted_rand_score(truth, mo.explore.cluster(points).labels) > 0.97


def test_units_do_not_change_the_partition():
    points = blobs([100, 60, 30])[0]
    small, large = (mo.explore.cluster(points * factor) for factor in (1e-25, 1e25))

    assert list(small.labels.value_counts(sort=False).items()) == [(1, 100), (2, 60), (3, 30)]
    assert small.labels.equals(large.labels)
    assert small.tuning["score"][small.tuning["chosen"]].item() == small.tuning["score"].max() == small.score


def test_one_cloud_is_one_cluster():
    with pytest.warns(mo.MossWarning, match="one cluster"):
        found = mo.explore.cluster(blobs([600], d=3)[0])
    assert (found.labels == 1).all()
    assert found.radius is None


def test_repeated_points_are_clusters():
    found = mo.explore.cluster(np.repeat([[0.0], [1.0], [2.0]], 20, axis=0))
    assert found.labels.tolist() == [1] * 20 + [2] * 20 + [3] * 20


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"method": "kmeans"}, "not known"),
        ({"radius": -1}, "radius"),
        ({"radius": "big"}, "radius"),
        ({"method": "hdbscan", "radius": 1}, "no radius"),
        ({"min_samples": 500}, "more than the 40 samples"),
        ({"annotations": ["a"] * 3}, "3 labels for 40 samples"),
        ({"annotations": np.linspace(0, 1, 40)}, "measurements"),
        ({"components": 1}, "Give the fit"),
    ],
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        mo.explore.cluster(blobs([20, 20])[0], **keywords)
