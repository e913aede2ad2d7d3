from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import moss_ooc as mo
from moss_ooc.engine.job import running
from tests.oracle import planted, prepared


@pytest.mark.parametrize(("n", "sizes"), [(90, (200, 150)), (600, (40, 30))])
def test_fits_side_by_side_share_their_passes_and_equal_plain_fits(large_data_routes, small_tiles, n, sizes):
    blocks = planted(n, sizes)
    data = mo.Omics(blocks, block_weights="none")
    draws = [np.random.default_rng(seed).integers(n, size=n) for seed in range(4)]
    alone = [mo.pca(data.take(draw), 2, tol=1e-8) for draw in draws]

    with running("draws") as job:
        spent = job.meter()
        shared = job.together([partial(mo.pca, data.take(draw), 2, tol=1e-8) for draw in draws])
        assert spent()["passes"] <= max(fit.run.passes for fit in alone)

    for draw, one, other in zip(draws, alone, shared, strict=True):
        z = prepared({name: x.iloc[draw] for name, x in blocks.items()})
        assert_allclose(one.singular_values, np.linalg.svd(z, compute_uv=False)[:2], rtol=1e-9)
        assert_allclose(other.scores, one.scores, atol=1e-10)


def echo(job, requests):
    return [(request, len(requests)) for request in requests]


def test_nested_groups_meet_in_the_same_pass():
    with running("nested") as job:

        def outer(i):
            return [*job.together([partial(job.request, echo, (i, j)) for j in range(3)]), job.request(echo, i)]

        answers = job.together([partial(outer, i) for i in range(2)])

    assert answers == [[((i, 0), 6), ((i, 1), 6), ((i, 2), 6), (i, 2)] for i in range(2)]


def test_one_failure_stops_all_and_reaches_the_caller():
    with running("failing") as job:

        def endless():
            while True:
                job.request(echo, 0)

        def failing():
            job.request(echo, 0)
            raise KeyError("fold 2")

        with pytest.raises(KeyError, match="fold 2"):
            job.together([endless, failing, endless])
        assert_array_equal(job.together([lambda: 1, lambda: 2]), [1, 2])
