"""Saved fits: the format as it was first written, and awkward contents."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import moss_ooc as mo
from moss_ooc.methods.fit import labelled
from tests.oracle import planted

FIXTURE = Path(__file__).parents[1] / "fixtures" / "fit-format-1.zip"


def fixture_data():
    """What the fixture was fitted on, as ``mo.pls(data, "y", 2, select_features=3)``."""
    ids = [f"s{i}" for i in range(12)]
    blocks = {
        name: pd.DataFrame(np.cos(np.outer(np.arange(12), np.arange(1, 6) * step)), ids, list("vwxyz"))
        for name, step in (("x", 0.4), ("y", 0.45))
    }
    return mo.Omics(blocks, covariates=pd.DataFrame({"site": list("ab") * 6}, ids))


def test_format_1_opens_and_predicts(tmp_path):
    with zipfile.ZipFile(FIXTURE) as archive:
        archive.extractall(tmp_path / "fit")
    data = fixture_data()
    design = pd.get_dummies(data.covariates("y")).to_numpy(float)

    fit = mo.load(tmp_path / "fit")

    design, y = np.hstack([design, fit.scores]), data.blocks["y"].to_xarray().values
    assert (fit.method, fit.response, fit.blocks, fit.n_components) == ("pls", "y", ["x", "y"], 2)
    assert np.count_nonzero(fit.loadings["x"], axis=0).tolist() == [3, 3]
    assert fit.dense.loadings["x"].all()
    assert_allclose(fit.transform(data), fit.scores, atol=1e-10)
    assert_allclose(fit.predict(data), design @ np.linalg.lstsq(design, y)[0], atol=1e-10)
    assert_array_equal(xr.open_zarr(tmp_path / "fit", consolidated=False)["scores"], fit.scores)


@pytest.fixture(params=["folder", "url"])
def reopened(request, tmp_path):
    def round_trip(fit):
        path = tmp_path / "fit" if request.param == "folder" else f"memory://{tmp_path.name}/fit"
        fit.save(path)
        return mo.load(path)

    return round_trip


def test_plain_details_keep_their_values(reopened):
    plain = {"count": 2**62 + 1, "gap": np.nan, "far": -np.inf, "none": None, "flag": True, "empty": [], "no": {}}
    numpy = {"scalar": np.int64(3), "list": [np.int32(1), np.float32(0.5)], "keys": {np.int64(1): np.bool_(True)}}
    arrays = {"matrix": np.arange(6).reshape(2, 3), "nothing": np.zeros((0, 3)), "words": np.array(["a", "é"], object)}

    details = reopened(replace(mo.pca(planted(), 1), details=plain | numpy | arrays)).details

    np.testing.assert_equal(details, plain | numpy | arrays)
    assert [type(details[name]) for name in plain] == [type(value) for value in plain.values()]
    assert (details["matrix"].dtype, details["nothing"].shape) == (np.int64, (0, 3))


def test_arrays_and_tables_keep_their_values(reopened):
    table = pd.DataFrame({"n": [0, 2], "x": [np.nan, 1], "ok": [False, True], "name": ["", None], "m": [1, None]})
    table = table.astype({"name": object, "m": "Int64"})
    details = {
        "integers": labelled(np.array([0, -1]), component=None),
        "flags": labelled(np.array([False, True]), block=["a", "b"]),
        "gaps": labelled(np.array([np.nan, 0]), component=None),
        "empty": labelled(np.zeros((0, 2)), feature=[], component=None),
        "table": table[["n", "x", "ok"]],
        "indexed": table[["n", "x"]].set_index("n"),
        "no rows": table[["n", "x"]][:0],
        "no columns": pd.DataFrame(),
        "gapped": table[["name", "m"]],
    }

    found = reopened(replace(mo.pca(planted(), 1), details=details)).details

    for name in ("integers", "flags", "gaps", "empty"):
        xr.testing.assert_identical(found[name], details[name])
        assert found[name].dtype == details[name].dtype
    for name in ("table", "indexed", "no rows"):
        pd.testing.assert_frame_equal(found[name], details[name], check_column_type=False)
    assert found["no columns"].empty
    assert found["gapped"].isna().to_numpy().tolist() == [[False, False], [True, True]]
    assert found["gapped"].iloc[0].tolist() == ["", 1]


def test_a_fit_without_components(reopened):
    blocks = planted()
    fit = mo.pca(blocks, 1)
    cut = {name: getattr(fit, name)[..., :0] for name in ("parts", "left", "values", "shares")}

    found = reopened(replace(fit, vectors={name: v[:, :0] for name, v in fit.vectors.items()}, **cut))

    assert found.scores.shape == found.transform(blocks).shape == (60, 0)
    assert found.selected().empty
    assert "0 components" in repr(found)


def test_a_reopened_regression_predicts_the_same(reopened):
    blocks = planted()
    fit = mo.lrr(blocks, "c", 2, select_features=10, per_block=True)

    found = reopened(fit)

    xr.testing.assert_allclose(found.predict(blocks), fit.predict(blocks))
    xr.testing.assert_allclose(found.dense.predict(blocks), fit.dense.predict(blocks))
    assert found.predictor_rank == fit.predictor_rank
