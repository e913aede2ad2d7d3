import numpy as np
import pandas as pd
import pytest
import xarray as xr

import moss_ooc as mo
from tests.oracle import planted


@pytest.fixture
def fitted():
    a, b = planted(sizes=(20, 30)).values()
    table = pd.DataFrame({"age": np.arange(60.0), "site": np.resize(["p", "q"], 60)}, a.index)
    data = mo.Omics({"../a/β": a, "b": b}, covariates=table)
    return data, mo.pca(data, 2, select_features=7)


@pytest.mark.filterwarnings("error")
def test_a_saved_fit_comes_back_whole(fitted, tmp_path):
    data, fit = fitted
    fit.details = {"table": pd.DataFrame({"x": [1.5, np.nan], "name": ["p", "=q"]}), "by": {"a": fit.scores, "n": 3}}
    fit.save(tmp_path / "fit.zarr")

    loaded = mo.load(tmp_path / "fit.zarr")

    assert repr(loaded) == repr(fit)
    assert loaded.run == fit.run
    pd.testing.assert_frame_equal(loaded.selected(), fit.selected())
    pd.testing.assert_frame_equal(loaded.table, fit.table)
    xr.testing.assert_equal(loaded.by["a"], fit.scores)
    xr.testing.assert_equal(loaded.dense.loadings["b"], fit.dense.loadings["b"])
    xr.testing.assert_allclose(loaded.transform(data), fit.scores)
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "fit.zarr", consolidated=False)["scores"], fit.scores)


def test_nothing_is_overwritten_unasked(fitted, tmp_path):
    _, fit = fitted
    fit.save(tmp_path / "fit.zarr")
    with pytest.raises(FileExistsError):
        fit.dense.save(tmp_path / "fit.zarr")
    assert len(mo.load(tmp_path / "fit.zarr").selected()) == 14

    fit.dense.save(tmp_path / "fit.zarr", overwrite=True)
    assert len(mo.load(tmp_path / "fit.zarr").selected()) == 100
