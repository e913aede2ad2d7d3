import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from moss_ooc import settings
from moss_ooc.crossval.resampling import bootstrap
from moss_ooc.crossval.validate import validate_together
from tests.crossval.helpers import FOLDS, METHODS
from tests.oracle import planted


def free_memory(monkeypatch, nbytes):
    monkeypatch.setattr(settings, "free_memory", lambda: nbytes)


def wide(p):
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((60, 3), np.float32) * np.float32([3, 2, 1])
    return {name: factors @ rng.standard_normal((3, p), np.float32) + rng.random((60, p), np.float32) for name in "ab"}


def peak_of(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["pca", "pls", "lda", "pc_cca", "ajive"])
def test_all_folds_cost_one_pass_more_than_the_slowest_fit(name, large_data_routes):
    (method, keywords), data = METHODS[name], mo.Omics(planted())
    slowest = max(method(data.take(fold != FOLDS), **keywords).run.passes for fold in range(5))

    # pls reads predictors and response in turn, so a fold that iterates longer falls out of step with the others.
    assert mo.cross_validate(method, data, FOLDS, **keywords).run.passes <= slowest + 1 + (name == "pls")


def test_several_settings_cost_the_passes_of_one():
    settings = {"folds": 5, "stratify": None, "groups": None, "scaling": "sd", "pooled": False, "permute": False}
    results = validate_together(mo.pca, planted(), [{"n_components": k} for k in (1, 2, 3)], rng=0, **settings)

    assert results[-1].run.passes == mo.cross_validate(mo.pca, planted()).run.passes == 3


def test_tall_data_need_no_matrix_of_samples_by_samples():
    data = mo.Omics({name: block.to_numpy() for name, block in planted(20_000, (8, 8, 8), support=1).items()})
    alone = mo.pca(data, 2)

    result, peak = peak_of(lambda: mo.cross_validate(mo.pca, data, n_components=2))
    swaps, swap_peak = peak_of(lambda: result.swaps)

    assert result.run.passes <= alone.run.passes + 2
    assert max(peak, swap_peak) < 100e6 and len(swaps) < 3


def test_fits_that_do_not_fit_together_run_in_waves(monkeypatch):
    data = mo.Omics(wide(60_000))
    together = mo.cross_validate(mo.pca, data, n_components=3)
    free_memory(monkeypatch, 80e6)

    waves, peak = peak_of(lambda: mo.cross_validate(mo.pca, data, n_components=3))

    assert together.run.passes < waves.run.passes <= 6 * together.run.passes
    assert_allclose(waves.cv, together.cv, atol=1e-3)
    assert peak < 80e6


def test_a_budget_too_small_for_one_fit_or_one_array_is_refused(monkeypatch):
    data = mo.Omics(wide(60_000))
    free_memory(monkeypatch, 80e6)
    with pytest.raises(ValueError, match=r"too small: giving block 'a' to your method"):
        mo.cross_validate(lambda blocks: {"a": blocks["a"].iloc[0]}, data)
    with pytest.raises(ValueError, match="too small: a fit of 40 components"):
        mo.cross_validate(mo.pca, data, n_components=40)


def test_bootstrap_memory_does_not_grow_with_the_draws(monkeypatch):
    data = mo.Omics(wide(50_000))
    mo.pca(data, 3)
    free_memory(monkeypatch, 100e6)

    result, peak = peak_of(lambda: bootstrap(mo.pca, data, 90, n_components=3))

    # The draws' loadings alone take 108 MB.
    assert peak < 100e6 and result.run.passes < 2 * 90


def test_stores_on_a_cluster_give_the_same(tmp_path, request):
    data = {name: mo.ingest(block, tmp_path / f"{name}.zarr") for name, block in planted().items()}
    local = mo.cross_validate(mo.pls, data, response="c", n_components=2)
    request.getfixturevalue("cluster")

    remote = mo.cross_validate(lambda d: mo.pls(d, "c", 2), data)

    assert_allclose(remote.cv, local.cv, atol=1e-5)
    assert_allclose(remote.prediction, local.prediction, atol=1e-5)
