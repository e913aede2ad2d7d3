"""Features matched by ID and allele, and absent blocks."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import moss_ooc as mo
from moss_ooc.methods import matching
from tests.oracle import planted
from tests.supervised.helpers import rows

pytestmark = pytest.mark.filterwarnings("error::moss_ooc.MossWarning")


@pytest.fixture(scope="module")
def cohorts():
    blocks = planted(300, (80, 70, 60), k=2)
    return mo.pca(rows(blocks, slice(200)), 2), rows(blocks, slice(200, None))


@pytest.mark.parametrize("method", ["pca", "pls", "lrr", "lda"])
@pytest.mark.parametrize("selection", [None, 9, {"a": 0, "b": 5}])
def test_the_training_data_give_the_scores_back(small_tiles, method, selection):
    blocks = planted(70)
    blocks["a"].iloc[3, 4] = np.nan
    table = pd.DataFrame({"age": np.cos(np.arange(70))}, blocks["a"].index)
    target = {"pca": [], "lda": [["x", "y"] * 35]}.get(method, ["c"])
    data = mo.Omics(blocks, covariates=table)
    fit = getattr(mo, method)(data, *target, 1, select_features=selection)

    for new in (data, mo.Omics(blocks, covariates=table)):
        assert_allclose(fit.transform(new), fit.scores, atol=1e-9)
        assert_allclose(fit.transform(new, by_block=True), fit.block_scores, atol=1e-9)
    with pytest.raises(ValueError, match="new samples need them"):
        fit.transform(blocks)


@given(st.permutations(range(80)), st.integers(0, 99))
def test_order_and_extras_change_nothing(cohorts, order, sample):
    fit, new = cohorts
    other = new | {"a": new["a"].iloc[:, order].assign(extra=1.0), "unrelated": new["a"][:3], "broken": "nowhere.csv"}

    scores = fit.transform(other)

    assert_allclose(scores, fit.transform(new), atol=1e-10)
    assert scores.attrs["coverage"]["a"] == {"features": 1, "loadings": 1}
    single = fit.transform({name: block.iloc[sample] for name, block in new.items()})
    assert_allclose(single, scores.sel(sample=[f"s{200 + sample}"]), atol=1e-10)


@pytest.mark.parametrize("form", ["absent", "empty"])
def test_lacking_features_are_reported_and_taken_at_the_mean(cohorts, form):
    fit, new = cohorts
    lacking, means, loadings = new["a"].copy(), new["a"].copy(), fit.loadings["a"].values
    lacking.iloc[:, :20], means.iloc[:, :20] = np.nan, fit.models["a"].stats.mean[:20]

    with pytest.warns(mo.MossWarning, match="'a' lacks 20 of the fit's 80 features"):
        scores = fit.transform(new | {"a": lacking.iloc[:, 20:] if form == "absent" else lacking})

    assert_allclose(scores, fit.transform(new | {"a": means}), atol=1e-10)
    share = (loadings[20:] ** 2).sum() / (loadings**2).sum()
    assert scores.attrs["coverage"]["a"] == pytest.approx({"features": 0.75, "loadings": share})


def test_an_absent_block_does_not_shrink_the_scores(cohorts):
    fit, new = cohorts
    whole = fit.transform(new).values

    with pytest.warns(mo.MossWarning, match="'a' is absent"):
        scores, parts = (fit.transform({"c": new["c"]}, by_block=by_block) for by_block in (False, True))

    assert_allclose((scores.values * whole).sum(axis=0) / (whole**2).sum(axis=0), 1, atol=0.1)
    assert_allclose(parts.sum("block"), scores)
    assert scores.attrs["coverage"]["a"] == {"features": 0, "loadings": 0}


def test_a_partial_response_costs_no_predictions():
    blocks = planted()
    fit = mo.pls(blocks, "c", 2)

    assert_allclose(fit.predict(blocks | {"c": blocks["c"][:5]}), fit.predict(blocks))


def test_views_of_the_training_blocks_match_no_labels(monkeypatch):
    data = mo.Omics(planted())
    fit = mo.pca(data.take(np.arange(40)), 2)
    monkeypatch.setattr(matching, "positions", None)

    assert_allclose(fit.transform(data.take(np.arange(40))), fit.scores, atol=1e-10)


def test_arrays_match_by_position_only_among_themselves(cohorts):
    labelled_fit, new = cohorts
    x = new["a"].to_numpy()
    fit = mo.pca({"a": x}, 2)

    assert_allclose(fit.transform(x), fit.scores, atol=1e-10)
    assert_allclose(fit.transform({"a": x[5]})[0], fit.scores[5], atol=1e-10)
    for model, block, message in [
        (fit, x[:, 1:], "79 features, the fit has 80"),
        (fit, new["a"], "the fit has none"),
        (labelled_fit, x, "has no feature IDs"),
        (labelled_fit, new["b"], "no features in common"),
        (labelled_fit, new["a"].T, "other orientation"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.transform({"a": block})
    with pytest.raises(ValueError, match="none of the fit's blocks"):
        fit.transform({"b": x})


def test_a_cohort_without_the_selected_features_is_refused():
    blocks = {"a": planted()["a"]}
    fit = mo.pca(blocks, 1, select_features=5)

    with pytest.raises(ValueError, match="no values for any feature that the fit uses"):
        fit.transform({"a": blocks["a"].drop(columns=fit.selected()["feature"])})


def genotypes(seed):
    frequencies = np.linspace(0.1, 0.45, 40)
    values = np.random.default_rng(seed).binomial(2, frequencies, (300, 40)).astype(float)
    return pd.DataFrame(values, [f"s{i}" for i in range(300)], [f"rs{j}" for j in range(40)])


def with_alleles(frame, changes=()):
    block = mo.open_block(frame)
    pairs = ["AG"] * 38 + ["AT"] * 2
    for position, pair in dict(changes).items():
        pairs[position] = pair
    alleles = np.array([list(pair) for pair in pairs], np.dtypes.StringDType())
    return mo.Block(block.source, block.sample_ids, block.feature_ids, alleles=alleles)


@pytest.mark.parametrize(
    ("changes", "recoded", "left_out", "message"),
    [
        ({0: "GA", 38: "TA", 2: "ag"}, [0, 38], [], "flipped 2 variants"),
        ({0: "0A", 1: "0G"}, [0], [], "flipped 1 variant"),
        ({0: "TC", 1: "CT"}, [1], [38, 39], "matched 2 variants on the other strand"),
        ({0: "AC", 38: "CG"}, [], [0, 38], "left out 2 variants with different alleles"),
    ],
)
def test_alleles_are_reconciled(changes, recoded, left_out, message):
    table = pd.DataFrame({"age": np.cos(np.arange(300))}, genotypes(0).index)
    fit = mo.pca(mo.Omics({"snp": with_alleles(genotypes(0))}, covariates=table), 2)
    new, same = genotypes(1), genotypes(1)
    new.iloc[:, recoded] = 2 - new.iloc[:, recoded]
    with pytest.warns(mo.MossWarning) if left_out else np.errstate():
        expected = fit.transform(mo.Omics({"snp": same.drop(columns=same.columns[left_out])}, covariates=table))

    with pytest.warns(mo.MossWarning, match=message):
        scores = fit.transform(mo.Omics({"snp": with_alleles(new, changes)}, covariates=table))

    assert_allclose(scores, expected, atol=1e-10)


def test_mirrored_frequencies_are_noticed_without_allele_labels():
    fit, new = mo.pca({"snp": genotypes(0)}, 2), genotypes(1)
    fit.transform({"snp": new})
    new[["rs1", "rs9"]] = 2 - new[["rs1", "rs9"]]

    with pytest.warns(mo.MossWarning, match=r"2 variants mirror those in the fit \('rs1', 'rs9'\)"):
        fit.transform({"snp": new})
