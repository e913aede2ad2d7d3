"""Classes, their labels and their probabilities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import moss_ooc as mo
from moss_ooc.methods.prediction import class_probabilities
from tests.oracle import stacked
from tests.supervised.helpers import classes, rows

VIAS = ["pls", "pca", "lrr"]


@pytest.mark.parametrize("via", VIAS)
@pytest.mark.parametrize("selection", [None, 12])
def test_held_out_classes_are_found(via, selection):
    blocks, labels = classes(200, effect=1.5)
    fit = mo.lda(rows(blocks, slice(120)), labels, via=via, select_features=selection, per_block=True)

    table = fit.predict(rows(blocks, slice(120, None)))

    assert (fit.method, fit.dense.method, fit.run.arguments["via"]) == ("lda", "lda", via)
    assert list(table) == ["class", "x", "y", "z"]
    assert (table["class"] == labels[120:]).mean() > 0.9
    assert (fit.dense.predict(blocks)["class"] == labels).mean() > 0.9
    assert_allclose(table[fit.classes].sum(axis=1), 1)
    assert_allclose(fit.per_block["weights"].sum("block"), 1)


@pytest.mark.parametrize("j", [1, 3, 5])
def test_probabilities_are_those_of_gaussians_on_the_first_scores(j):
    blocks, labels = classes(effect=0.4)
    fit = mo.lda(blocks, labels, via="pca")
    scores = fit.scores.to_pandas().iloc[:, :j]
    within = scores - scores.groupby(labels).transform("mean")
    covariance = within.T @ within / (len(scores) - 3)
    densities = np.column_stack(
        [len(own) * multivariate_normal(own.mean(), covariance).pdf(scores) for _, own in scores.groupby(labels)]
    )

    assert_allclose(class_probabilities(fit, fit.scores, j), densities / densities.sum(axis=1)[:, None], atol=1e-5)


@pytest.mark.parametrize("selection", [None, 30])
def test_noise_that_separates_the_training_samples_gives_no_confidence(selection):
    blocks, labels = classes(260, 1500, effect=0)
    fit = mo.lda(rows(blocks, slice(60)), labels, select_features=selection)

    table = fit.predict(rows(blocks, slice(60, None)))

    loss = -np.mean([np.log(row[labels[sample]]) for sample, row in table.iterrows()])
    assert loss < np.log(3) + 0.4


def test_labels_in_any_form_give_the_same_fit(tmp_path):
    blocks, labels = classes()
    table = pd.DataFrame({"age": np.arange(120.0), "kind": labels})[::-1]
    table.to_csv(tmp_path / "all.csv")
    labels.to_csv(tmp_path / "one.csv")
    expected = mo.lda(blocks, labels).predict(blocks)
    forms = [tmp_path / "one.csv", labels[::-1], labels.tolist(), labels.to_numpy(), labels.astype("category")]
    forms += [labels.to_frame(), labels.to_dict(), pd.Categorical(labels), tuple(labels)]

    fits = [mo.lda(blocks, form) for form in forms]
    fits += [mo.lda(blocks, form, column="kind") for form in (table, str(tmp_path / "all.csv"))]

    for fit in fits:
        pd.testing.assert_frame_equal(fit.predict(blocks), expected)


@pytest.mark.parametrize("names", [(10, 2, 3), (True, False), (0.5, 1.5), ("1", "02"), ("None", "Mild", "NA")])
@pytest.mark.parametrize("form", [pd.Series, list])
def test_labels_come_back_as_they_were_given(tmp_path, names, form):
    blocks, labels = classes(names=names, effect=3)
    mo.lda(blocks, form(labels)).save(tmp_path / "fit")

    table = mo.load(tmp_path / "fit").predict(blocks)

    assert list(table)[1:] == sorted(names)
    assert [(type(own), own) for own in table["class"].tolist()] == [(type(own), own) for own in labels.tolist()]


@pytest.mark.parametrize("via", VIAS)
@pytest.mark.parametrize("form", ["absent", "nan", "none"])
def test_samples_without_a_label_are_left_out(via, form):
    blocks, labels = classes()
    given = {"absent": labels[:100], "nan": labels[:100].reindex(labels.index), "none": [*labels[:100], *[None] * 20]}

    with pytest.warns(mo.MossWarning, match="Left out 20 samples without a label"):
        fit = mo.lda(blocks, given[form], via=via)

    assert_allclose(stacked(fit), stacked(mo.lda(rows(blocks, slice(100)), labels, via=via)), atol=1e-9)
    assert any("without a label" in note for note in fit.notes)
    assert len(fit.predict(blocks)) == 120


@pytest.mark.parametrize("via", VIAS)
def test_a_class_of_one_is_kept_with_a_warning(via):
    blocks, labels = classes()
    labels.iloc[0] = "w"

    with pytest.warns(mo.MossWarning, match="1 class of only one sample"):
        table = mo.lda(blocks, labels, via=via).predict(blocks)

    assert np.isfinite(table[list("wxyz")]).all(axis=None)
    assert (table["class"] == labels).mean() > 0.9


@pytest.mark.parametrize("via", VIAS)
def test_classes_without_spread_are_told_apart(via):
    labels = [0, 1] * 10
    blocks = {"a": np.array(labels, float)[:, None]}

    assert mo.lda(blocks, labels, via=via).predict(blocks)["class"].tolist() == labels


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": ["x"] * 120}, "at least two classes, but all labels are 'x'"),
        ({"labels": [None] * 120}, "no sample has a label"),
        ({"labels": np.linspace(0, 1, 120)}, "not classes"),
        ({"labels": ["x", "y"]}, "2 label values for 120 samples"),
        ({"labels": ["x", "class"] * 60}, "Rename it"),
        ({"labels": pd.Series(["x", "y"], ["p", "q"])}, "no samples in common"),
        ({"labels": pd.DataFrame({"p": 1, "q": 2}, [f"s{i}" for i in range(120)])}, "Choose one with column="),
        ({"column": "grade"}, "no column 'grade'"),
        ({"via": "qda"}, "not known"),
        ({"n_components": 3}, "3 classes"),
    ],
)
def test_refusals(arguments, message):
    blocks, labels = classes()

    with pytest.raises(ValueError, match=message):
        mo.lda(blocks, **{"labels": labels} | arguments)


def test_pca_has_nothing_to_predict():
    blocks, _ = classes()

    with pytest.raises(ValueError, match="nothing to predict"):
        mo.pca(blocks).predict(blocks)
