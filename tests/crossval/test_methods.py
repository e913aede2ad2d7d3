"""What has to hold for every method."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from tests.crossval.helpers import FOLDS, METHODS, noise, recorded
from tests.oracle import planted

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")
every_method = pytest.mark.parametrize(("method", "keywords"), METHODS.values(), ids=METHODS)


def with_gaps_and_covariates(blocks):
    rng = np.random.default_rng(1)
    blocks = {name: block.mask(rng.random(block.shape) < 0.03) for name, block in blocks.items()}
    return blocks, pd.DataFrame({"age": rng.normal(50, 9, 60), "site": rng.choice(list("uvw"), 60)}, blocks["a"].index)


def assert_equals_plain_loop(method, keywords, blocks, covariates, tol):
    result = mo.cross_validate(method, mo.Omics(blocks, covariates=covariates), FOLDS, **keywords)

    def copy(rows):
        return mo.Omics({name: block[rows] for name, block in blocks.items()}, covariates=covariates[rows])

    full = method(copy(FOLDS > 0), **keywords)
    assert_allclose(
        result.raw_full[:, :, : full.n_components], full.block_scores, atol=tol * result.raw_full.max().item()
    )
    for fold, matching in result.matching.groupby("fold"):
        parts = method(copy(fold != FOLDS), **keywords).transform(copy(fold == FOLDS), by_block=True)
        for row in matching.itertuples():
            expected = row.sign * parts.sel(component=row.fold_component).values if row.fold_component else 0
            found = result.raw_cv.sel(component=row.component)[:, fold == FOLDS]
            assert_allclose(found, expected, atol=tol * np.abs(expected).max())


@every_method
def test_shared_passes_equal_a_plain_loop_over_copies(method, keywords):
    assert_equals_plain_loop(method, keywords, *with_gaps_and_covariates(planted()), 1e-5)


@pytest.mark.parametrize("name", ["pca", "sparse pca", "pls", "pc_cca"])
def test_they_do_on_the_routes_of_large_data(name, small_tiles, large_data_routes):
    method, keywords = METHODS[name]
    assert_equals_plain_loop(method, keywords | {"tol": 1e-8}, *with_gaps_and_covariates(planted()), 1e-5)


@every_method
@pytest.mark.parametrize("make", [planted, noise])
def test_held_out_rows_do_not_reach_their_folds_weights(method, keywords, make):
    blocks, covariates = with_gaps_and_covariates(make())
    changed, other = {name: block.copy() for name, block in blocks.items()}, covariates.copy()
    for name, block in planted(seed=5, strength=4).items():
        changed[name][FOLDS == 2] = block[FOLDS == 2] + 3
    other.loc[FOLDS == 2, "age"] = 99.0
    before, after = {}, {}

    mo.cross_validate(recorded(method, before), mo.Omics(blocks, covariates=covariates), FOLDS, **keywords)
    mo.cross_validate(recorded(method, after), mo.Omics(changed, covariates=other), FOLDS, **keywords)

    training, everyone = frozenset(covariates.index[FOLDS != 2]), frozenset(covariates.index)
    for name in blocks:
        assert_allclose(after[training].vectors[name], before[training].vectors[name], atol=1e-7)
        assert not np.allclose(after[everyone].models[name].stats.mean, before[everyone].models[name].stats.mean)


# AJIVE finds nothing in permuted data unless it is told to.
@pytest.mark.parametrize("name", [name for name in METHODS if name != "ajive"])
def test_permuted_data_have_no_held_out_correlation(name):
    (method, keywords), data = METHODS[name], mo.Omics(planted())
    results = [mo.cross_validate(method, data, 3, permute=True, rng=seed, **keywords) for seed in range(8)]

    first = np.array([result.correlations.query("component == 1")["cv"] for result in results])
    # 24 correlations, each with an SD of about 0.16.
    assert abs(first.mean()) < 0.1
    assert all(np.isfinite(result.cv).all() and "nan" not in result.summary() for result in results)


@every_method
def test_samples_that_lack_a_block_are_left_out_of_its_correlations(method, keywords):
    blocks = planted()
    blocks["b"], blocks["c"] = blocks["b"].iloc[8:], blocks["c"].iloc[:-4]

    result = mo.cross_validate(method, mo.Omics(blocks, join="outer"), FOLDS, **keywords)

    held_out = result.cv.sel(component=1).to_pandas().T
    assert held_out["b"].iloc[:8].isna().all() and held_out.iloc[8:-4].notna().all(axis=None)
    row = result.correlations.iloc[0]
    assert row["cv"] == pytest.approx(np.nan_to_num(held_out["a"].corr(held_out["b"])))


@pytest.mark.parametrize("n_pcs", [4, 20])
def test_neither_matching_nor_signs_invent_correlation(n_pcs):
    data = mo.Omics(planted(sizes=(40, 70)))
    tables = [
        mo.cross_validate(mo.pc_cca, data, permute=True, rng=seed, n_pcs=n_pcs, n_components=3).correlations
        for seed in range(100)
    ]

    means = pd.concat(tables).groupby("component")[["full", "cv"]].mean()
    # Matching each fold to its most similar component gives 0.07 and -0.08; the standard error is 0.016.
    assert means["cv"].abs().max() < 0.04
    assert means["full"][1] > (0.9 if n_pcs == 20 else 0.3)
