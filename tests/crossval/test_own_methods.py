from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from tests.crossval.helpers import FOLDS, LABELS
from tests.oracle import planted, prepared


def test_one_scikit_learn_estimator_serves_all_folds():
    estimator = pytest.importorskip("sklearn.cross_decomposition").PLSSVD(2, scale=False)

    def weights(blocks):
        estimator.fit(blocks["a"], blocks["b"])
        return {"a": estimator.x_weights_, "b": estimator.y_weights_}

    data = mo.Omics(planted(), block_weights="none")
    theirs = mo.cross_validate(weights, data)
    ours = mo.cross_validate(mo.pls, data.only(["a", "b"]), response="b", n_components=2)

    assert theirs.blocks == ["a", "b"] and theirs.method == "weights"
    assert_allclose(theirs.correlations[["full", "cv"]], ours.correlations[["full", "cv"]], atol=1e-6)


def test_it_gets_each_prepared_training_set_once_with_its_labels():
    blocks, seen = planted(), []
    blocks["a"].iloc[3, 4] = np.nan

    def weights(training, y):
        seen.append((training["a"], y))
        return {name: block.T @ y for name, block in training.items()}

    mo.cross_validate(weights, blocks, FOLDS, y=np.arange(60.0))

    assert len(seen) == 5
    for fold, (frame, y) in enumerate(seen):
        kept = {name: block[fold != FOLDS] for name, block in blocks.items()}
        assert_allclose(frame, prepared(kept, equalise=True)[:, :40], atol=1e-10)
        assert list(frame.index) == list(kept["a"].index) and list(frame) == list(kept["a"])
        assert_allclose(y, np.flatnonzero(fold != FOLDS))


def test_labelled_weights_are_matched_by_feature():
    blocks = planted()
    result = mo.cross_validate(lambda _: {"a": pd.Series({"a7": 1.0}), "b": pd.Series({"b9": 0.0, "b2": 2.0})}, blocks)

    assert result.correlations["full"][0] == pytest.approx(blocks["a"]["a7"].corr(blocks["b"]["b2"]))


@pytest.mark.parametrize(
    "wrapper", [partial(mo.pca, n_components=2), lambda d: mo.pca(d, 2), lambda d: mo.pca(d.only(list(d)), 2)]
)
def test_wrappers_share_passes(wrapper):
    plain, wrapped = mo.cross_validate(mo.pca, planted(), n_components=2), mo.cross_validate(wrapper, planted())

    assert_allclose(wrapped.cv, plain.cv, atol=1e-10)
    assert (wrapped.run.passes, wrapped.run.bytes_read) == (plain.run.passes, plain.run.bytes_read)


def test_a_wrapper_may_make_its_own_subsets():
    blocks = planted()
    result = mo.cross_validate(
        lambda d: mo.pca({k: v.loc[d.sample_ids.tolist()] for k, v in blocks.items()}, 1), blocks
    )

    assert_allclose(result.cv, mo.cross_validate(mo.pca, blocks, n_components=1).cv, atol=1e-8)


def test_signs_left_to_chance_are_pointed_out():
    def weights(training):
        fit = mo.pca(training, 1)
        return fit.vectors | {"a": fit.vectors["a"] * (1 if "s0" in training.sample_ids else -1)}

    assert "some blocks negated" in mo.cross_validate(weights, planted()).summary()


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("pca", "must be a function"),
        (lambda d: None, "returned NoneType"),
        (lambda d: {"z": np.ones(40)}, "'z', which is not a block"),
        (lambda d: {"a": np.ones((2, 40))}, r"40 features, but .* shape \(2, 40\)"),
        (lambda d: {"a": np.ones(40), "b": np.ones((70, 2))}, "different numbers of components"),
        (lambda d: {"a": np.full(40, np.nan)}, "not all finite"),
        (lambda d: {"a": pd.Series({"EGFR": 1.0})}, "unknown or repeated features: 'EGFR'"),
        (lambda d: mo.pca(planted()), "samples that it was not given"),
        (lambda d: mo.pca({"a": d["a"]}), "prepared already"),
    ],
)
def test_wrong_methods_get_a_clear_message(method, message):
    with pytest.raises(ValueError, match=message):
        mo.cross_validate(method, planted())


def test_labels_inside_a_wrapper_cost_the_accuracy_and_it_says_so():
    result = mo.cross_validate(lambda d: mo.lda(d, LABELS), planted())
    assert result.prediction is None and "labels=" in result.summary()
