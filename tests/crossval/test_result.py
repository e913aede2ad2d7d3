import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import moss_ooc as mo
from moss_ooc.crossval.external import evaluate_contributions
from moss_ooc.crossval.result import CrossValidation
from tests.crossval.helpers import FOLDS, LABELS, noise
from tests.oracle import planted, prepared


def test_pca_against_plain_numpy():
    blocks = planted()
    result = mo.cross_validate(mo.pca, mo.Omics(blocks, block_weights="none"), FOLDS, n_components=1)

    x, expected = np.hstack(list(blocks.values())), np.empty((3, 60))
    direction = np.vstack(list(result.fit.vectors.values()))[:, 0]
    for fold in range(1, 5):
        train, test = x[fold != FOLDS], x[fold == FOLDS]
        v = np.linalg.svd(prepared({"all": train}))[2][0]
        terms = (test - train.mean(axis=0)) / train.std(axis=0, ddof=1) * v * np.sign(v @ direction)
        own = np.add.reduceat(terms, [0, 40, 110], axis=1)
        expected[:, fold == FOLDS] = ((own - own.mean(axis=0)) / own.std(axis=0, ddof=1)).T
    assert_allclose(result.cv[:, :, 0], expected, atol=1e-8)
    assert list(result.correlations) == ["block_a", "block_b", "component", "full", "cv"]
    assert_allclose(result.correlations["cv"], np.corrcoef(expected)[np.triu_indices(3, 1)])
    assert_allclose(result.consistency["correlation"], np.corrcoef(expected, result.full[:, :, 0]).diagonal(3))


def reordering(order, signs):
    """PCA whose folds return their components in another order."""

    def method(data):
        fit = mo.pca(data, 3)
        if data.n_samples == 60:
            return fit
        return {name: vectors[:, order] * signs for name, vectors in fit.vectors.items()}

    return method


@pytest.mark.parametrize("names", ["abc", "b"])
def test_components_are_matched_across_folds(names):
    blocks = {name: block for name, block in planted().items() if name in names}
    plain = mo.cross_validate(mo.pca, blocks, n_components=3)

    result = mo.cross_validate(reordering([2, 0, 1], [1, -1, -1]), blocks)

    assert_allclose(result.cv, plain.cv, atol=1e-8)
    assert result.matching["fold_component"].tolist() == [2, 3, 1] * 5


def test_a_component_that_folds_lack_is_a_finding():
    result = mo.cross_validate(reordering([0, 2], 1), planted())

    assert result.matching["fold_component"].tolist() == [1, 0, 2] * 5
    assert (result.correlations.query("component == 2")["cv"] == 0).all()
    assert "5 of 5 folds did not find it" in result.summary()


@pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")
def test_a_full_fit_that_finds_nothing_is_a_finding():
    result = mo.cross_validate(mo.ajive, noise(), ranks=2)

    assert result.fit.n_components == 0 and "the full fit found none" in result.summary()
    assert (result.correlations["full"] == 0).all() and np.isfinite(result.cv).all()


def test_the_summary_tells_real_from_overfitted():
    real = mo.cross_validate(mo.pc_cca, planted(sizes=(40, 70)), n_pcs=3, n_components=1)
    null = mo.cross_validate(mo.pc_cca, planted(sizes=(40, 70)), permute=True, n_pcs=20, n_components=1)

    assert "a and b: holds up" in repr(real) and "is consistent" in repr(real)
    assert "a and b: overfitted" in repr(null) and "on permuted data" in repr(null)


def test_one_block_has_a_consistency_and_says_why_it_has_no_correlations():
    result = mo.cross_validate(mo.pca, {"b": planted()["b"]}, n_components=1)

    assert result.correlations.empty and result.swaps.empty and result.consistency["correlation"][0] > 0.9
    assert "only one block" in result.summary()


def test_what_is_constant_or_unknown_in_one_fold_is_no_error():
    blocks = planted()
    blocks["a"]["a0"] = np.arange(60.0) == 7
    covariates = pd.DataFrame({"site": ["rare"] + ["u", "v"] * 29 + ["u"]}, LABELS.index)

    result = mo.cross_validate(mo.pca, mo.Omics(blocks, covariates=covariates), n_components=1)

    assert result.correlations["cv"].min() > 0.8


def test_the_full_fit_warns_once_at_the_users_line():
    blocks = planted()
    blocks["a"]["a0"] = 1.0
    with pytest.warns(mo.MossWarning, match="Dropped 1 feature") as caught:
        mo.cross_validate(mo.pca, blocks)
    assert [warning.filename for warning in caught] == [__file__]


def test_an_unconverged_fold_is_reported():
    def method(data):
        fit = mo.pca(data, 1)
        fit.run = replace(fit.run, converged="s1" in data.sample_ids)
        return fit

    with pytest.warns(mo.ConvergenceWarning, match="1 refit did not converge .'fold 2'"):
        result = mo.cross_validate(method, planted(), FOLDS)
    assert not result.run.converged and "fold 2" in result.summary()


@pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")
def test_a_fold_with_too_few_samples_of_a_block_is_named():
    blocks = planted()
    blocks["c"] = blocks["c"][(FOLDS != 1) | (np.arange(60) < 8)]

    result = mo.cross_validate(mo.pca, mo.Omics(blocks, join="outer"), FOLDS, n_components=1)

    assert "too few samples of 'c'" in result.summary() and result.correlations["cv"].min() > 0.8


@pytest.mark.parametrize("given", [False, True])
def test_it_saves_and_loads(tmp_path, given):
    result = mo.cross_validate(mo.lda, planted(), [f"site {fold}" for fold in FOLDS], labels=LABELS, scaling="mad")
    if given:
        result = evaluate_contributions(result.raw_full, result.raw_cv, FOLDS)
    result.save(tmp_path / "cv")

    loaded = CrossValidation.load(tmp_path / "cv")

    assert loaded.summary() == result.summary() and loaded.folds.to_dict() == result.folds.to_dict()
    xr.testing.assert_equal(loaded.cv, result.cv)
    assert_allclose(xr.open_zarr(tmp_path / "cv", consolidated=False)["cv"], result.cv)
    if not given:
        assert_allclose(loaded.prediction, result.prediction)
        assert_allclose(loaded.fit.scores, result.fit.scores)
    with pytest.raises(FileExistsError):
        result.save(tmp_path / "cv")


def test_notebooks_get_the_reports_html(monkeypatch):
    monkeypatch.setitem(sys.modules, "moss_ooc.report.summary", SimpleNamespace(cv_html=lambda cv: cv.method))
    assert mo.cross_validate(mo.pca, planted())._repr_html_() == "pca"


@pytest.mark.parametrize("scaling", ["sd", "mad"])
def test_given_contributions_follow_the_papers_rule(scaling):
    rng = np.random.default_rng(0)
    full = pd.DataFrame(rng.normal(3, 2, (60, 2)), LABELS.index, ["a", "b"])
    cv = full + rng.normal(size=(60, 2))
    negated = cv.assign(a=cv["a"] * np.where(FOLDS == 3, -1, 1))
    untouched = negated.copy()

    result = evaluate_contributions(full, negated.iloc[::-1], FOLDS, scaling=scaling)

    def spread(x):
        return x.std() if scaling == "sd" else 1.4826 * (x - x.median()).abs().median()

    assert_allclose(result.cv[:, :, 0].T, cv.groupby(FOLDS).transform(lambda x: (x - x.mean()) / spread(x)))
    assert "In 1 fold some blocks were negated" in result.summary() and negated.equals(untouched)
    assert_allclose(evaluate_contributions(full, negated, FOLDS, flip=False).raw_cv[:, :, 0].T, negated)


def test_given_contributions_may_be_plain_arrays_and_must_agree():
    x = np.random.default_rng(0).normal(size=(60, 2))

    assert_allclose(evaluate_contributions({"a": x, "b": -x}, {"a": x, "b": -x}, FOLDS).correlations["cv"], -1)
    with pytest.raises(ValueError, match="same names"):
        evaluate_contributions({"a": x}, {"b": x}, FOLDS)
    with pytest.raises(ValueError, match="different numbers of components"):
        evaluate_contributions({"a": x}, {"a": x[:, 0]}, FOLDS)
