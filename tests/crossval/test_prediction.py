import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from moss_ooc.crossval.comparison import compare_settings
from tests.crossval.helpers import FOLDS, noise
from tests.oracle import planted


def subset(blocks, rows):
    return {name: block[rows] for name, block in blocks.items()}


def classes(blocks):
    return pd.qcut(np.linalg.svd(blocks["b"])[0][:, 0], [0, 0.2, 0.5, 1], labels=["x", "y", "z"]).astype(str)


@pytest.mark.parametrize(("method", "keywords"), [(mo.pls, {}), (mo.lrr, {"predictor_rank": 6})])
def test_q2_is_that_of_separate_fits_with_so_many_components(method, keywords):
    blocks = planted()
    result = mo.cross_validate(method, blocks, FOLDS, response="c", n_components=3, **keywords)

    sums = np.zeros((3, 2))
    for fold in range(1, 5):
        train, test = subset(blocks, fold != FOLDS), subset(blocks, fold == FOLDS)
        for k in range(3):
            predicted = method(train, "c", k + 1, **keywords).predict(test).values
            errors = [(test["c"] - guess) / train["c"].std() for guess in (predicted, train["c"].mean())]
            sums[k] += [np.square(error.to_numpy()).sum() for error in errors]
    assert_allclose(result.prediction["q2"], 1 - sums[:, 0] / sums[:, 1], atol=1e-6)
    assert "Q2 is best with 3 components" in result.summary()


def test_noise_has_no_q2():
    assert (mo.cross_validate(mo.pls, noise(), response="c").prediction["q2"] < 0).all()


def test_accuracy_is_that_of_a_plain_loop_on_stratified_folds():
    blocks = planted()
    labels = np.asarray(classes(blocks))
    result = mo.cross_validate(mo.lda, blocks, 3, labels=list(labels))

    folds, hits = result.folds.to_numpy(), np.zeros(60)
    for fold in (1, 2, 3):
        fit = mo.lda(subset(blocks, folds != fold), labels[folds != fold])
        hits[folds == fold] = fit.predict(subset(blocks, folds == fold))["class"] == labels[folds == fold]
    assert pd.crosstab(folds, labels).to_numpy().tolist() == [[4, 6, 10]] * 3
    expected = [2, hits.mean(), pd.Series(hits).groupby(labels).mean().mean(), 0.5]
    assert_allclose(result.prediction.iloc[-1], expected)
    assert hits.mean() > 0.7


def test_labels_may_be_a_column_of_a_file_with_gaps(tmp_path):
    blocks = planted()
    table = pd.DataFrame({"age": range(60), "kind": classes(blocks)}, blocks["a"].index).rename_axis("id")
    table.iloc[:5:-1].to_csv(tmp_path / "labels.csv")

    with pytest.warns(mo.MossWarning, match="6 samples without a label"):
        result = mo.cross_validate(mo.lda, {"b": blocks["b"]}, labels=tmp_path / "labels.csv", column="kind")

    assert result.prediction["accuracy"].max() > 0.7 and "accuracy is best" in result.summary()


def test_settings_are_compared_in_the_same_passes():
    data, keywords = mo.Omics(planted()), {"response": "c", "n_components": 2}

    table = compare_settings(mo.pls, data, {"select_features": [3, 40, None]}, **keywords)

    assert table["select_features"].tolist() == [3, 3, 40, 40, None, None]
    for start, count in zip((0, 2, 4), (3, 40, None), strict=True):
        alone = mo.cross_validate(mo.pls, data, select_features=count, **keywords)
        assert_allclose(table["q2"][start : start + 2], alone.prediction["q2"], atol=1e-8)
        assert_allclose(table["cv"][start : start + 2], alone.correlations.groupby("component")["cv"].mean(), atol=1e-8)
    with pytest.raises(ValueError, match="lists by keyword"):
        compare_settings(mo.pca, data, {"select_features": 3})
