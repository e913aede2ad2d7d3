import numpy as np
import pandas as pd
import pytest
from scipy import stats

import moss_ooc as mo
from tests.explore.examples import grouped


def test_tests_equal_scipy_with_ties_and_missing_labels():
    data, classes = grouped()
    data = {"snp": (data["rna"].iloc[:, :3] > 10).astype(float)}
    fit = mo.pca(data, 2)
    labels = pd.DataFrame({"subtype": classes, "age": np.random.default_rng(0).integers(20, 90, 90).astype(float)})
    labels.iloc[:7] = np.nan
    known = labels.iloc[7:]

    table = mo.explore.associations(fit, labels.iloc[::-1]).set_index(["variable", "component"])

    for k in (1, 2):
        score = fit.scores.values[7:, k - 1]
        by_class = stats.kruskal(*(score[known["subtype"] == name] for name in classes.unique()))
        for name, expected in (("subtype", by_class), ("age", stats.spearmanr(score, known["age"]))):
            row = table.loc[name, k]
            np.testing.assert_allclose([row["statistic"], row["p_value"]], expected, rtol=1e-9)
            assert row["n"] == 83


def test_selected_samples_get_pearsons_chi_square():
    data, classes = grouped()
    fit = mo.pca(data, 2, select_samples=35)

    table = mo.explore.associations(fit, classes).query("test == 'chi-square'")

    for k, row in enumerate(table.itertuples()):
        expected = stats.chi2_contingency(pd.crosstab(fit.left[:, k] != 0, classes.to_numpy()), correction=False)
        np.testing.assert_allclose([row.statistic, row.p_value, row.df], expected[:3], rtol=1e-9)
    assert len(table) == 2


def test_every_form_of_labels_gives_the_same_table(tmp_path):
    data, classes = grouped()
    fit = mo.pca(data, 2)
    classes.sample(frac=1, random_state=0).rename_axis("sample").to_csv(tmp_path / "labels.csv")
    expected = mo.explore.associations(fit, classes)["statistic"]

    for form in (tmp_path / "labels.csv", classes.tolist(), classes.to_dict(), pd.factorize(classes)[0]):
        np.testing.assert_allclose(mo.explore.associations(fit, form)["statistic"], expected)
    np.testing.assert_allclose(mo.explore.associations(fit, clusters=mo.explore.cluster(fit))["statistic"], expected)


@pytest.mark.parametrize("labels", [["a"] * 90, [None] * 90])
def test_labels_without_variation_are_no_evidence(labels):
    table = mo.explore.associations(mo.pca(grouped()[0], 1), labels)
    assert table[["p_value", "effect"]].values.tolist() == [[1, 0]]


def test_labels_of_other_samples_are_refused():
    data, classes = grouped()
    with pytest.raises(ValueError, match="no samples in common"):
        mo.explore.associations(mo.pca(data, 1), classes.rename("x{}".format))
