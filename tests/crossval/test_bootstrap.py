import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from moss_ooc.crossval import resampling
from moss_ooc.crossval.resampling import bootstrap
from tests.crossval.helpers import LABELS, METHODS
from tests.oracle import planted, prepared, sparse_svd

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")


def drawing(draws, **keywords):
    def method(data, **_):
        draws.append(data.sample_ids.tolist())
        return mo.pca(data, 1, **keywords)

    return method


def test_repeated_samples_do_not_pass_for_components_of_wide_data():
    study = mo.simulate(None, 200, {"a": 8_000}, strengths=[3], n_active=200)

    draws = mo.bootstrap(mo.pca, study.blocks, 6, n_components=1, select_features=200)

    assert draws.similarity.min() > 0.9
    assert (draws.frequency["a"] > 0.8).sum() > 180


def test_statistics_are_those_of_a_plain_loop_over_the_same_draws(monkeypatch):
    monkeypatch.setattr(resampling, "_CHUNK_CELLS", 500)
    blocks, draws = planted(), []

    result = bootstrap(drawing(draws, select_features=25, tol=1e-10), blocks, 30, level=0.8)

    full = np.vstack(list(result.fit.vectors.values()))[:, 0]
    copies = [{name: block.loc[ids] for name, block in blocks.items()} for ids in draws[1:]]
    loadings = np.array([sparse_svd(prepared(copy, equalise=True), 1, 25)[2][:, 0] for copy in copies])
    loadings *= np.sign(loadings @ full)[:, None]
    expected = [(loadings != 0).mean(axis=0), *np.quantile(loadings, [0.1, 0.9], axis=0), loadings.std(axis=0, ddof=1)]
    for found, own in zip((result.frequency, result.lower, result.upper, result.se), expected, strict=True):
        assert_allclose(np.vstack(list(found.values()))[:, 0], own, atol=1e-6)
    table = result.table()
    assert len(table) == (loadings.any(axis=0) | (full != 0)).sum() and table["frequency"].is_monotonic_decreasing
    assert (table["feature"].str[0] == table["block"]).all()


def test_draws_share_passes_and_leave_no_scratch(tmp_path):
    with mo.options(scratch=tmp_path):
        result = bootstrap(mo.pca, planted(), 48, n_components=2)

    assert result.run.passes == 3 * result.fit.run.passes and not list(tmp_path.iterdir())


def test_intervals_exclude_zero_for_planted_features_and_seldom_for_others():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 120))
    x[:, :20] += rng.standard_normal((200, 1))

    result = bootstrap(mo.pca, {"x": x}, n_components=1)

    excludes = ((result.lower["x"] > 0) | (result.upper["x"] < 0)).values[:, 0]
    assert excludes[:20].all() and excludes[20:].mean() < 0.12


def test_auto_selection_does_not_take_repeated_samples_for_signal():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 400))
    x[:, :20] += rng.standard_normal((200, 1))

    frequency = bootstrap(mo.pca, {"x": x}, 20, n_components=1, select_features="auto").frequency["x"].values

    assert frequency[:20].min() > 0.9 and frequency[20:].mean() < 0.02


def test_draws_keep_groups_whole_and_classes_in_proportion():
    grouped, stratified, halves = [], [], []
    families = pd.Series(np.arange(60) // 4, LABELS.index)

    bootstrap(drawing(grouped), planted(), 5, groups=families, replace=True)
    bootstrap(drawing(stratified), planted(), 5, labels=LABELS, replace=True)
    bootstrap(drawing(halves), planted(), 5, replace=False)

    for ids in grouped:
        assert pd.Series(ids).value_counts().reindex(families.index, fill_value=0).groupby(families).std().max() == 0
    assert all(LABELS[ids].value_counts().tolist() == [20] * 3 for ids in stratified)
    assert all(len(ids) == len(set(ids)) == 30 for ids in halves[1:])


def test_the_order_of_the_rows_changes_nothing():
    turned = {name: block.iloc[::-1] for name, block in planted().items()}
    first, second = (bootstrap(mo.pca, blocks, 10, n_components=2) for blocks in (planted(), turned))
    assert_allclose(first.statistics, second.statistics, atol=1e-6)


@pytest.mark.parametrize(("method", "keywords"), METHODS.values(), ids=METHODS)
def test_every_method_can_be_bootstrapped(method, keywords):
    result = bootstrap(method, planted(), 4, **keywords)

    assert np.isfinite(result.statistics).all() and (result.statistics[1] <= result.statistics[2]).all()
    assert result.table(top=3)["frequency"].min() > 0 and "4 draws" in repr(result)


def test_a_fit_without_components_has_an_empty_table():
    result = bootstrap(mo.ajive, planted(strength=0), 3, ranks=2)
    assert result.table().empty and "no component" in repr(result)


@pytest.mark.parametrize("options", [{"draws": 1}, {"level": 95}, {"stratify": LABELS.index.tolist()}])
def test_impossible_requests_are_refused(options):
    with pytest.raises(ValueError, match=r"not possible|all draws would be the same"):
        bootstrap(mo.pca, planted(), **options)
