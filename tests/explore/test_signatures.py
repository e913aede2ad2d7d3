import numpy as np
import pandas as pd
import pytest
from scipy import stats

import moss_ooc as mo
from moss_ooc.engine.job import running
from tests.explore.examples import grouped

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.messages.MossWarning")


def assert_matches(table, data, classes, rtol=1e-9):
    assert len(table)
    for row in table.itertuples():
        column = data[row.block][row.feature].astype(float)
        values = column[classes.reindex(column.index) == row.group].dropna()
        interval = stats.t.interval(0.95, len(values) - 1, values.mean(), stats.sem(values))
        expected = [len(values), values.mean(), stats.sem(values), *interval, column.mean(), column.std()]
        found = [row.n, row.mean, row.se, row.low, row.high, row.overall_mean, row.overall_sd]
        np.testing.assert_allclose(found, expected, rtol=rtol)


@pytest.mark.parametrize("route", [None, "small_tiles", "cluster"])
def test_missing_cells_and_absent_samples_are_left_out(route, request):
    if route:
        request.getfixturevalue(route)
    data, classes = grouped(n=150)
    data["rna"] = data["rna"].mask(np.random.default_rng(0).random((150, 30)) < 0.1)
    data["protein"] = data["protein"].iloc[:9:-1]
    omics = mo.Omics(data, join="outer")
    fit = mo.pca(omics, 2, select_features=8)

    table = mo.explore.signatures(fit, omics, classes.iloc[5:])

    assert_matches(table, data, classes.iloc[5:])
    assert len(table) == 3 * len(fit.selected().drop_duplicates(["block", "feature"]))


def test_single_precision_with_a_large_mean_keeps_its_standard_errors():
    data, classes = grouped()
    data = {name: (block + 1e5).astype(np.float32) for name, block in data.items()}
    assert_matches(mo.explore.signatures(mo.pca(data, 1), data, classes, top=3), data, classes, rtol=1e-6)


def test_covariates_are_removed_and_units_kept():
    data, classes = grouped()
    age = pd.DataFrame({"age": np.random.default_rng(1).normal(size=90)}, classes.index)
    data = {name: block + 3 * age.to_numpy() for name, block in data.items()}
    centred = (age - age.mean()).to_numpy()
    adjusted = {name: block - centred @ np.linalg.lstsq(centred, block)[0] for name, block in data.items()}
    omics = mo.Omics(data, covariates=age)

    assert_matches(mo.explore.signatures(mo.pca(omics, 2), omics, classes, top=2), adjusted, classes)


def test_only_the_selected_features_are_read_once():
    data, classes = grouped(p=400)
    fit = mo.pca(data, 1, select_features=10)
    with running("test") as job:
        mo.explore.signatures(fit, data, classes)
    assert job.bytes_read == 10 * 90 * 8


def test_features_are_found_by_id():
    data, classes = grouped()
    fit = mo.pca(data, 1, select_features=10)
    reversed_data = {name: block.iloc[::-1, ::-1] for name, block in data.items()}
    assert_matches(mo.explore.signatures(fit, reversed_data, classes), data, classes)
    with pytest.raises(ValueError, match=r"lacks \d+ features? of the fit"):
        mo.explore.signatures(fit, {name: block.iloc[:, 12:] for name, block in data.items()}, classes)


def test_a_group_of_one_has_a_mean_but_no_interval():
    data, classes = grouped()
    classes.iloc[0] = "alone"
    row = mo.explore.signatures(mo.pca(data, 1), data, classes, top=1).query("group == 'alone'").iloc[0]
    assert row["mean"] == pytest.approx(data[row["block"]][row["feature"]].iloc[0])
    assert row[["se", "low", "high"]].isna().all()


def test_top_features_are_the_head_of_the_selection():
    fit = mo.pca(grouped()[0], 2)
    expected = fit.selected().groupby(["block", "component"]).head(4)
    found = mo.explore.top_features(fit, 4)
    assert sorted(found[list(expected)].values.tolist()) == sorted(expected.values.tolist())
