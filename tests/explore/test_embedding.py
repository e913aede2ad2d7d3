import numpy as np
import pytest
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score

import moss_ooc as mo
from tests.explore.examples import blobs, grouped

pytest.importorskip("openTSNE")


def test_map_keeps_neighbours_whatever_the_threads():
    fit = mo.pca(grouped()[0], 3)
    with mo.options(threads=1):
        one = mo.explore.embed(fit, starts=2)
    with mo.options(threads=2):
        two = mo.explore.embed(fit, starts=2)

    assert one.coordinates.equals(two.coordinates)
    assert list(one.coordinates.index) == list(fit.sample_ids)
    assert trustworthiness(fit.scores.values, one.coordinates) > 0.95
    assert one.perplexity == 89 / 3


def test_lowest_divergence_wins():
    winners = set()
    for seed in range(3):
        points = blobs([30], d=8, seed=seed)[0]
        first, best = (mo.explore.embed(points, perplexity=5, starts=starts) for starts in (1, 3))
        winners.add(winner := best.divergences.argmin())

        assert best.divergences[0] == first.divergences[0]
        assert best.coordinates.equals(first.coordinates) == (winner == 0)
    assert winners != {0}


def test_placed_samples_keep_a_rare_group_apart():
    points, truth = blobs([6000, 3960, 40], d=4)
    result = mo.explore.embed(points, starts=1, landmarks=600)
    found = mo.explore.cluster(result)

    assert len(result.landmarks) == 600
    assert found.n_clusters == 3
    assert adjusted_rand_score(truth, found.labels) > 0.99
    assert (found.labels[truth == 2] == 3).all()


def test_one_component_with_repeated_values_can_be_mapped():
    result = mo.explore.embed(np.repeat([0.0, 1.0, 5.0], 50), starts=1, landmarks=100)
    assert np.isfinite(result.coordinates.to_numpy()).all()


@pytest.mark.parametrize(
    ("points", "keywords", "message"),
    [
        (np.eye(4), {}, "needs 7 samples"),
        (np.ones((20, 2)), {}, "one point"),
        (np.array([[0, np.nan]] + [[1, 2]] * 9), {}, "'0' have missing"),
        (np.eye(9), {"starts": 0}, "starts=0"),
        (np.eye(9), {"perplexity": np.nan}, "perplexity"),
    ],
)
def test_bad_input_is_named(points, keywords, message):
    with pytest.raises(ValueError, match=message):
        mo.explore.embed(points, **keywords)
