"""Arrays, frames and views of them."""

import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import moss_ooc as mo
from moss_ooc.blocks import raw
from moss_ooc.blocks.labels import unique_feature_ids
from moss_ooc.blocks.opening import open_blocks
from tests.blocks.making import dosages, frame, values, write_plink

X = np.random.default_rng(0).poisson(1.0, (11, 7))
KINDS = {
    "int": lambda x: x,
    "float16": lambda x: x.astype("f2"),
    "big-endian": lambda x: x.astype(">f8"),
    "fortran": np.asfortranarray,
    "lists": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "nullable": lambda x: pd.DataFrame(x).astype("Int32"),
    "object": lambda x: pd.DataFrame(x).astype(object),
    "sparse frame": lambda x: pd.DataFrame(x).astype(pd.SparseDtype("f8", 0)),
    "xarray": xr.DataArray,
    "dask": lambda x: da.from_array(x, (3, 4)),
    "dask of sparse": lambda x: da.from_array(x, (3, 4)).map_blocks(sp.csr_matrix),
    "csr": sp.csr_matrix,
    "coo": sp.coo_array,
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("orientation", [None, "features_in_rows"])
def test_every_kind_of_array(tmp_path, kind, orientation):
    given = KINDS[kind](X.T if orientation else X)
    block = mo.open_block(given, orientation=orientation)
    assert block.sample_ids is None
    assert_array_equal(block.to_xarray(), X)
    assert_array_equal(values(mo.ingest(given, tmp_path / "x.zarr", orientation=orientation, chunks=(2, 5))), X)
    assert block.source.fingerprint() != mo.open_block(KINDS[kind](X[::-1])).source.fingerprint()


def test_masks_and_nulls_are_missing():
    masked = np.ma.masked_equal(X, 2)
    for kind in (masked, da.ma.masked_equal(da.from_array(X, 4), 2), pd.DataFrame(X).astype("Int8").mask(X == 2)):
        assert_array_equal(values(mo.open_block(kind)), np.where(X == 2, np.nan, X))
    assert_array_equal(values(mo.open_block(X > 0)), X > 0)


def test_arrays_and_frames_are_not_copied():
    table = frame()
    assert np.shares_memory(mo.open_block(table).source.values, table.to_numpy())


def test_sparse_input_is_never_dense_as_a_whole(tmp_path):
    x = sp.random_array((2000, 12_000), density=0.001, format="csr", rng=0)
    tracemalloc.start()
    block = mo.ingest(x, tmp_path / "x.zarr")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < block.source.nbytes / 3
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < block.source.nbytes / 20
    assert_array_equal(block.source.read(slice(100, 400), slice(0, 2000)), x[:, 100:400].toarray().T)


@pytest.mark.parametrize("order", "CF")
def test_memory_maps_are_read_from_their_files(tmp_path, order):
    x = np.asarray(frame(30, 2000), order=order)
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    part = np.s_[5:20] if order == "C" else np.s_[:, 5:900]
    for kind, expected in ((tmp_path / "x.npy", x), (mapped.T, x.T), (mapped[part], x[part])):
        source = mo.open_block(kind).source
        assert isinstance(source, raw.RawSource)
        assert_array_equal(source.read(slice(2, 9), slice(1, 8)), expected.T[2:9, 1:8])
        assert_array_equal(source.read_rows(np.array([0, 1, 3, 25]), slice(1, 8)), expected.T[[0, 1, 3, 25], 1:8])
    private = np.load(tmp_path / "x.npy", mmap_mode="c")
    private[15, 1000] = 99
    assert values(mo.open_block(private))[15, 1000] == 99
    np.save(tmp_path / "x.npy", x[:5])
    with pytest.raises(OSError, match=r"changed|cut short"):
        source.read(slice(0, 1), slice(0, 1))


def test_a_large_file_in_sample_order_is_copied_in_long_runs(tmp_path, monkeypatch):
    x = np.random.default_rng(0).random((1000, 6000), np.float32)
    np.save(tmp_path / "x.npy", x)
    block, read, sizes = mo.open_block(tmp_path / "x.npy"), raw.read_exactly, []
    monkeypatch.setattr(raw, "read_exactly", lambda file, at, out: (sizes.append(out.nbytes), read(file, at, out)))
    stored = mo.ingest(block, tmp_path / "x.zarr")
    assert block.source.needs_staging
    assert sum(sizes) <= 2 * x.nbytes
    assert np.mean(sizes) > 4096
    assert stored.source.feature_edges[1] % 48 == 0
    assert_array_equal(values(stored), x)


def test_xarray_dimension_names_settle_the_orientation():
    array = xr.DataArray(frame().T, dims=("gene", "sample"))
    for kind in (array, array.to_dataset(name="rna"), array.chunk(4)):
        block = mo.open_block(kind)
        assert block.sample_ids.tolist() == list(frame().index)
        assert_array_equal(values(block), frame())


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (frame().reset_index(), "column 'index' holds text.*set_index"),
        (frame().rename({"s2": "s1"}), "repeated.*'s1'"),
        (frame().rename({"s2": None}), "sample number 3 has an empty ID"),
        (np.ones((2, 2, 2)), "two-dimensional"),
        (np.ones((0, 2)), "empty"),
        (np.ones((2, 2), complex), "complex"),
        (np.broadcast_to(1.0, (2, 10**12)), "limit"),
        ({"a": 1}, "dict is not a block"),
    ],
)
def test_refusals_name_the_block(bad, message):
    with pytest.raises(ValueError, match=f"Block 'rna': .*{message}"):
        open_blocks({"rna": bad})


@given(st.lists(st.sampled_from(["a", "b", "a#2", "a#3", "", " ", "feature#1", "a#2#2"]), max_size=12))
def test_feature_ids_become_unique_and_first_ones_stay(ids):
    labels, note = unique_feature_ids(ids)
    assert len(set(labels.tolist())) == len(ids)
    assert all(label.startswith(name.strip()) for label, name in zip(labels, ids, strict=True))
    assert {name for name in ids if name.strip()} <= set(labels.tolist())
    assert (note is None) == (labels.tolist() == ids)


def choices(length):
    some = st.lists(st.integers(0, length - 1), min_size=1, unique=True)
    return st.none() | some | some.map(sorted)


@given(st.sampled_from(["array", "store", "bed", "packed store"]), choices(19), choices(11))
def test_subsets_equal_numpy_indexing(tmp_path_factory, kind, samples, features):
    folder, x = tmp_path_factory.mktemp("subset"), dosages(19, 11)
    whole = x if kind in ("array", "store") else write_plink(folder / "g", x)
    whole = mo.ingest(whole, folder / "x.zarr", chunks=(3, 8)) if "store" in kind else whole
    expected = x[samples or slice(None)][:, features or slice(None)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("moss_ooc.blocks.spans._TILE_CELLS", 16)
        block = mo.open_block(whole, samples=samples, features=features)
        assert_array_equal(block.to_xarray(), expected)
    assert block.source.packed == (kind in ("bed", "packed store"))
    assert_array_equal(values(mo.ingest(block, folder / "y.zarr", chunks=(2, 4))), expected)


def test_subsets_by_id_and_by_labelled_mask():
    table = frame()
    block = mo.open_block(table, samples=(table["g0"] > 0).iloc[::-1], features=["g5", "g2"])
    assert block.feature_ids.tolist() == ["g5", "g2"]
    assert set(block.sample_ids.tolist()) == set(table.index[table["g0"] > 0])
    assert_array_equal(values(block), table.loc[block.sample_ids.tolist(), ["g5", "g2"]])
    for bad, message in ((["s1", "x"], "no sample 'x'"), ([12], "positions"), ([1, 1], "twice"), ([True], "mask")):
        with pytest.raises(ValueError, match=message):
            mo.open_block(table, samples=bad)


def test_log_transforms():
    assert_allclose(values(mo.open_block(X.astype("u1"), transform="log1p")), np.log(1 + X), rtol=1e-6)
    block = mo.open_block(sp.csr_array(X), transform="log_cpm", samples=slice(2, 9), features=[1, 4, 5])
    assert_allclose(values(block), np.log(1 + 1e6 * X / X.sum(1, keepdims=True))[2:9, [1, 4, 5]], rtol=1e-12)
    with pytest.raises(ValueError, match=r"feature 'g0' in sample 's1' is -.*counts"):
        mo.open_block(frame(), transform="log_cpm")
    with pytest.raises(ValueError, match=r"feature 'g0' in sample 's1' is -.*counts of 0 or more"):
        values(mo.open_block(frame(), transform="log1p"))
    with pytest.raises(ValueError, match="sample '1' has no counts"):
        mo.open_block(np.array([[1, 2], [0, 0]]), transform="log_cpm")
