import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import moss_ooc as mo
from moss_ooc.crossval.folds import assign_folds
from tests.crossval.helpers import FOLDS, LABELS
from tests.oracle import planted

DATA = mo.Omics(planted())
FAMILIES = pd.Series(np.arange(60) // 4, LABELS.index)


def assign(folds=5, stratify=None, groups=None, seed=0):
    return assign_folds(DATA, folds, stratify, groups, np.random.default_rng(seed))


@given(st.lists(st.sampled_from(["x", "y", "z", None]), min_size=60, max_size=60), st.integers(2, 10))
def test_stratified_folds_are_even_in_size_and_in_every_class(classes, count):
    table = pd.crosstab(assign(count, classes).to_numpy(), np.array(classes, str))

    assert len(table) == count and np.ptp(table.sum(axis=1)) <= 1
    assert (table.max() - table.min()).max() <= 1


@given(st.lists(st.integers(0, 25), min_size=60, max_size=60).filter(lambda g: len(set(g)) > 4), st.booleans())
def test_groups_stay_together_and_no_fold_is_empty(groups, stratified):
    folds = assign(5, LABELS if stratified else None, groups)

    assert folds.groupby(np.array(groups)).nunique().max() == 1 and folds.nunique() == 5


def test_grouped_folds_are_stratified_too():
    cases = FAMILIES < 5
    assert pd.crosstab(assign(5, cases, FAMILIES), cases).to_numpy().tolist() == [[8, 4]] * 5


def test_samples_without_a_group_stand_alone():
    assert assign(5, groups=FAMILIES.iloc[:8]).value_counts().tolist() == [12] * 5


def test_a_measurement_is_spread_over_the_folds():
    age = np.arange(60.0)
    assert (pd.crosstab(assign(4, age).to_numpy(), age // 12) == 3).all(axis=None)


def test_the_seed_changes_the_folds():
    assert assign().equals(assign()) and not assign().equals(assign(seed=1))


@pytest.mark.parametrize("options", [{}, {"stratify": LABELS}, {"groups": FAMILIES}, {"permute": True}])
def test_the_order_of_the_rows_changes_nothing(options):
    shuffled = {name: block.sample(frac=1, random_state=len(block.T)) for name, block in planted().items()}

    first, second = (mo.cross_validate(mo.pca, data, n_components=2, **options) for data in (DATA, shuffled))

    assert first.folds.to_dict() == second.folds.to_dict()
    assert_allclose(second.cv.sel(sample=first.sample_ids), first.cv, atol=1e-7)


def test_folds_may_be_a_sequence_a_series_or_a_file(tmp_path):
    series = pd.Series([f"site {fold}" for fold in FOLDS], LABELS.index, name="site").rename_axis("id")
    series.iloc[::-1].to_csv(tmp_path / "folds.csv")

    for folds in (
        list(series),
        series.iloc[::-1],
        series.to_dict(),
        tmp_path / "folds.csv",
        str(tmp_path / "folds.csv"),
    ):
        assert assign(folds).tolist() == series.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2 folds"),
        ({"folds": 2.5}, "folds=2.5 is not possible"),
        ({"folds": 61}, "with 60 samples"),
        ({"folds": 16, "groups": FAMILIES}, "with 15 groups"),
        ({"folds": 30}, "2 samples, which is too small to scale.*pooled=True"),
        ({"folds": [1] * 60}, "same fold"),
        ({"folds": [1, 2, 3]}, "3 fold values for 60 samples"),
        ({"folds": pd.Series(FOLDS, LABELS.index).iloc[1:]}, "No fold is given for 1 sample .'s0'"),
        ({"folds": FOLDS, "groups": FAMILIES}, "folds are given"),
        ({"stratify": True}, "one value for each sample"),
        ({"scaling": "iqr"}, '"sd" or "mad"'),
        ({"n_components": 55}, "The fit for fold 1 failed. n_components=55 is not possible with 48 samples"),
        ({"n_components": 0}, "^n_components=0"),
    ],
)
def test_impossible_requests_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        mo.cross_validate(mo.pca, DATA, **options)


def test_leave_one_out_works_pooled():
    result = mo.cross_validate(mo.pca, DATA, 60, pooled=True, n_components=1)
    assert result.consistency["correlation"].min() > 0.99
