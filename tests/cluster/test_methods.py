"""Every method gives its threaded result on workers, and from a checkpoint."""

import numpy as np
import pandas as pd
import pytest

import moss_ooc as mo
from tests.cluster.sources import Watched, assert_same_fit

pytestmark = [
    pytest.mark.usefixtures("small_tiles", "large_data_routes"),
    pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning"),
]

CLASSES = np.repeat(list("xyz"), 40)
CALLS = {
    "sparse pca": lambda data: mo.pca(data, 2, select_features=40, select_samples=60),
    "tuned pca": lambda data: mo.pca(data, 2, select_features=[20, 100, 300]),
    "auto pca": lambda data: mo.pca(data, 2, select_features="auto"),
    "mfa pca": lambda data: mo.pca(mo.Omics(data, block_weights="mfa"), 2),
    "pls": lambda data: mo.pls(data, "c", 2, select_features=40, select_responses=10),
    "lrr": lambda data: mo.lrr(data, "c", 2, predictor_rank=3),
    "lda": lambda data: mo.lda(data, CLASSES),
    "sparse_mcca": lambda data: mo.sparse_mcca(data, n_permutations=2),
    "ajive": lambda data: mo.ajive(data, ranks=3),
    "pc_cca": lambda data: mo.pc_cca(data, n_pcs=3),
    "mofa": lambda data: mo.mofa(data, 3, tol=1e-3),
}


@pytest.mark.parametrize("name", CALLS)
def test_on_workers(on_workers, stores, name):
    expected = CALLS[name](stores)
    with on_workers():
        found = CALLS[name](stores)
    assert_same_fit(found, expected, tol=1e-6)
    assert found.run.passes == expected.run.passes


@pytest.mark.parametrize("name", CALLS)
def test_from_a_checkpoint(stores, tmp_path, name):
    expected = CALLS[name](stores)
    with mo.options(checkpoint=tmp_path / "checkpoint"):
        with pytest.raises(KeyboardInterrupt):
            CALLS[name](stores | {"a": Watched.block(stores["a"], tmp_path / "log", at=[2])})
        found = CALLS[name](stores)
    assert_same_fit(found, expected, tol=0)
    assert found.run.passes < expected.run.passes


def test_cross_validation_and_projection_on_workers(on_workers, stores):
    expected = mo.cross_validate(mo.pca, stores, folds=3, n_components=2, select_features=40)
    fit = mo.pca(stores, 2)
    with on_workers():
        found = mo.cross_validate(mo.pca, stores, folds=3, n_components=2, select_features=40)
        np.testing.assert_allclose(fit.transform(stores), fit.scores, atol=1e-8)
    pd.testing.assert_frame_equal(found.correlations, expected.correlations, atol=1e-6)
