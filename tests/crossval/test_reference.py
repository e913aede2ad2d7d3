import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from moss_ooc.crossval.external import evaluate_contributions
from tests.oracle import assert_same_columns, reference_blocks, reference_case


@pytest.mark.parametrize("negated", [False, True])
@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("scaling", ["sd", "mad"])
def test_movie_on_the_papers_tumours(shared, scaling, pooled, negated):
    case = reference_case(shared, "movie_tcga", f"movie_{scaling}_{'pooled' if pooled else 'per_fold'}")
    table = pd.read_csv(shared / "data/movie_tcga/mcca_contributions.csv", index_col=0)
    if negated:
        table.loc[table["fold"].isin([2, 5]), "cv_rna"] *= -1
        table.loc[table["fold"] == 3, "cv_cnv"] *= -1
    full, cv = ({name: table[f"{side}_{name}"] for name in case["blocks"]} for side in ("full", "cv"))

    result = evaluate_contributions(full, cv, table["fold"], scaling=scaling, pooled=pooled)

    expected = case["expected"]
    for side in ("full", "cv"):
        assert_allclose(getattr(result, side)[:, :, 0], list(expected[side].values()), atol=1e-8)
        assert_allclose(result.correlations[side], list(expected[f"{side}_correlation"].values()), atol=1e-8)
    assert_allclose(result.consistency["correlation"], list(expected["full_vs_cv_correlation"].values()), atol=1e-8)


@pytest.mark.parametrize(
    ("folder", "name"),
    [("synthetic", "5pc"), ("synthetic", "30pc"), ("breast_tcga", "10pc"), ("breast_tcga", "30pc")],
)
def test_pc_cca_refits_everything_in_each_fold(shared, folder, name):
    case = reference_case(shared, folder, f"pccca_{name}")
    data = mo.Omics(reference_blocks(shared, folder, case["blocks"]), scale=False)
    folds = np.arange(data.n_samples) % 5 + 1

    result = mo.cross_validate(mo.pc_cca, data, folds, n_pcs=case["settings"]["n_pcs"], n_components=1)

    expected = np.array([case["expected"]["cv_contributions"][block] for block in case["blocks"]])
    for fold in range(1, 6):
        found = result.raw_cv.values[:, folds == fold].reshape(-1, 1)
        assert_same_columns(found, expected[:, folds == fold].reshape(-1, 1), 1e-6)
