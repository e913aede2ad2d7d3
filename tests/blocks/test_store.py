import gc
import json
import pickle
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import moss_ooc as mo
from moss_ooc import settings
from moss_ooc.blocks.block import Block
from moss_ooc.blocks.layout import choose_chunk
from moss_ooc.blocks.opening import open_blocks
from moss_ooc.blocks.source import ArraySource, Source
from moss_ooc.prepare.ingest import stage
from tests.blocks.making import dosages, frame, start, values, write_plink

FIXTURES = Path(__file__).parents[1] / "fixtures"
sizes = st.integers(1, 23)


@given(sizes, sizes, sizes, sizes, st.sampled_from(["f4", "f8", "i1", "u2", "i8", "bed"]), st.data())
def test_any_rectangle_of_any_layout_comes_back(tmp_path_factory, n, p, height, width, dtype, data):
    folder = tmp_path_factory.mktemp("store")
    x = dosages(n, p) if dtype == "bed" else np.random.default_rng(0).uniform(0, 100, (n, p)).astype(dtype)
    given = write_plink(folder / "g", x) if dtype == "bed" else x
    source = mo.ingest(given, folder / "x.zarr", chunks=(height, width)).source
    features, samples = (slice(*sorted(data.draw(st.sets(st.integers(0, k), min_size=2, max_size=2)))) for k in (p, n))
    rows = np.array(sorted(data.draw(st.sets(st.integers(0, p - 1), min_size=1))))

    assert_array_equal(source.read_values(features, samples), x.T[features, samples])
    by_zarr = zarr.open_group(folder / "x.zarr", mode="r")["genotypes" if source.packed else "matrix"][:]
    columns = samples
    if source.packed:
        samples, columns = slice(samples.start // 4 * 4, samples.stop), slice(samples.start // 4, -(-samples.stop // 4))
    for verify in (True, False):
        assert_array_equal(source.read(features, samples, verify=verify), by_zarr[features, columns])
        assert_array_equal(source.read_rows(rows, samples, verify=verify), by_zarr[rows, columns])


@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=9, unique=True))
def test_any_ids_come_back(tmp_path_factory, ids):
    table = pd.DataFrame(np.eye(len(ids)), pd.Index(ids, object), pd.Index(ids[::-1], object))
    block = mo.ingest(table, tmp_path_factory.mktemp("ids") / "x.zarr")
    assert (block.sample_ids.tolist(), block.feature_ids.tolist()) == (ids, ids[::-1])


@pytest.mark.filterwarnings("error")
def test_plain_xarray_opens_a_store(tmp_path, monkeypatch):
    monkeypatch.setattr("moss_ooc.blocks.chunks._LABELS_PER_CHUNK", 4)
    table = frame(13, 9)
    block = mo.ingest(table, tmp_path / "x.zarr", chunks=(4, 5))
    matrix = xr.open_zarr(tmp_path / "x.zarr", consolidated=False)["matrix"]
    assert_array_equal(matrix.transpose("sample", "feature"), table)
    assert matrix["sample"].values.tolist() == block.sample_ids.tolist() == list(table.index)
    assert matrix["feature"].values.tolist() == list(table.columns)
    pd.testing.assert_frame_equal(
        block.to_xarray().to_pandas(), table, check_names=False, check_index_type=False, check_column_type=False
    )
    assert "13 samples x 9 features" in repr(block)
    assert "9 of up to 5 samples x 4 features" in block.describe()


def test_genotypes_take_two_bits_and_keep_their_alleles(tmp_path):
    x = dosages(2000, 50)
    block = mo.ingest(write_plink(tmp_path / "g", x), tmp_path / "g.zarr")
    assert sum(path.stat().st_size for path in (tmp_path / "g.zarr/genotypes/c").glob("*/*")) < x.size / 4 * 1.04
    assert block.alleles.tolist() == xr.open_zarr(tmp_path / "g.zarr", consolidated=False)["alleles"].values.tolist()
    assert block.alleles[0].tolist() == ["A", "G"]
    assert_array_equal(block.to_xarray(), x)
    assert_array_equal(values(mo.ingest(block, tmp_path / "f.zarr", dtype="float32", chunks=(7, 333))), x)


def test_stores_of_format_version_1_still_open():
    counts, genotypes = (mo.open_block(FIXTURES / f"{name}_v1.zarr") for name in ("counts", "genotypes"))
    assert_array_equal(values(counts), [[0, 1, 2], [3, 4, 5]])
    assert (counts.sample_ids.tolist(), counts.feature_ids.tolist()) == (["007", "é"], ["a", "b", "c"])
    assert_array_equal(values(genotypes).T, [[0, 1, 2, np.nan, 1]])
    assert_array_equal(values(mo.open_block(FIXTURES / "floats_v1.zarr")), [[0.5, np.nan]])


@pytest.mark.parametrize("shape", [(100_000, 1000), (10_000, 10_000), (1000, 1_000_000), (10**6, 32_768), (526, 150)])
@pytest.mark.parametrize("cell_bytes", [0.25, 4, 8])
def test_default_chunks(shape, cell_bytes):
    height, width = choose_chunk(ArraySource(np.broadcast_to(0.0, shape)), cell_bytes)
    across = -(-shape[1] // width)
    assert width * cell_bytes <= (2**17 if across == 1 else 2**15 + 64)
    assert across == 1 or shape[1] * cell_bytes > 2**16
    assert across * width <= 1.04 * shape[1]
    assert height in (32, shape[0]) or (
        height % 48 == 0 and (1.9e6 if across == 1 else 1e6) < height * width * cell_bytes < 4.2e6
    )


def test_a_chunk_is_read_aligned_and_without_a_second_copy(tmp_path):
    source = mo.ingest(np.ones((1000, 2000), np.float32), tmp_path / "x.zarr").source
    tracemalloc.start()
    tile = source.read(slice(0, source.feature_edges[1]), slice(0, 1000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.05 * tile.nbytes
    assert tile.ctypes.data % 64 == tile.strides[0] % 64 == 0
    assert len(pickle.dumps(source)) < 2000


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "missing": Path.unlink,
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "misplaced": lambda path: shutil.copy(path.with_name("0"), path),
    "flipped": flip,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_damaged_chunks_are_named(tmp_path, damage, dtype):
    path = tmp_path / "x.zarr"
    mo.ingest((100 * frame()).astype(dtype), path, chunks=(3, 4))
    assert "intact" in str(mo.verify(path))
    for key in ("matrix/c/1/2", "matrix/c/2/1"):
        DAMAGE[damage](path / key)
    source = open_blocks({"rna": mo.open_block(path, features=slice(1, None))})["rna"].source
    for verify in (True,) if damage == "flipped" else (True, False):
        with pytest.raises(OSError, match=r"Block 'rna'.*x\.zarr: chunk matrix/c/1/2 "):
            source.read(slice(0, 8), slice(0, 12), verify=verify)
        with pytest.raises(OSError, match="chunk matrix/c/2/1 "):
            source.read_rows(np.array([5, 7]), slice(0, 12), verify=verify)
    with pytest.raises(OSError, match=r"(?s)2 files.*matrix/c/1/2.*matrix/c/2/1"):
        mo.verify(path)


@pytest.mark.parametrize("key", ["sample/c/0", "feature/zarr.json", "matrix/zarr.json", "checksums/c/0/0"])
@pytest.mark.parametrize("damage", ["missing", "flipped"])
def test_damaged_labels_and_metadata_are_named(tmp_path, key, damage):
    mo.ingest(frame(), tmp_path / "x.zarr")
    DAMAGE[damage](tmp_path / "x.zarr" / key)
    for use in (mo.open_block, mo.verify):
        with pytest.raises(OSError, match=key):
            use(tmp_path / "x.zarr")


def test_a_damaged_chunk_stops_a_fit(tmp_path):
    mo.ingest(frame(30, 20), tmp_path / "x.zarr", chunks=(8, 30))
    flip(tmp_path / "x.zarr/matrix/c/1/0")
    with pytest.raises(OSError, match=r"Block 'rna'.*chunk matrix/c/1/0"):
        mo.pca({"rna": tmp_path / "x.zarr"}, n_components=2)


def test_a_replaced_store_is_noticed(tmp_path):
    old = mo.ingest(frame(), tmp_path / "x.zarr")
    travelling = pickle.dumps(old.source)
    new = mo.ingest(frame(seed=1), tmp_path / "x.zarr", overwrite=True)
    for source in (old.source, pickle.loads(travelling)):
        with pytest.raises(OSError, match="replaced"):
            source.read(slice(0, 2), slice(0, 2), verify=False)
    assert new.source.fingerprint() != old.source.fingerprint() == stage(mo.open_block(frame())).source.fingerprint()


def test_a_newer_format_is_refused(tmp_path):
    mo.ingest(frame(), tmp_path / "x.zarr")
    root = json.loads((tmp_path / "x.zarr/zarr.json").read_text())
    root["attributes"]["moss_ooc"]["format_version"] = 2
    (tmp_path / "x.zarr/zarr.json").write_text(json.dumps(root))
    with pytest.raises(ValueError, match=r"version 2.*newer.*Upgrade"):
        mo.open_block(tmp_path / "x.zarr")


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (np.inf, None),
        (300.0, "i1"),
        (1.7, "i4"),
        (np.nan, "i2"),
        (-1, "u8"),
        (1e300, "f4"),
        (1e-60, "f4"),
        (2**24 + 1, "f4"),
        (2**53 + 1, "f8"),
    ],
)
def test_no_value_is_lost_in_silence(tmp_path, value, dtype):
    table = (0 * frame()).astype(type(value))
    table.loc["s7", "g5"] = value
    with pytest.raises(ValueError, match="feature 'g5' in sample 's7' is"):
        mo.ingest(table, tmp_path / "x.zarr", dtype=dtype, chunks=(2, 3))
    assert list(tmp_path.iterdir()) == []


def test_rounding_that_was_asked_for_is_recorded(tmp_path):
    block = mo.ingest(frame(), tmp_path / "x.zarr", dtype="float32")
    assert_array_equal(values(block), frame().astype("f4"))
    assert "rounded" in block.notes[0]


class Banded(Source):
    """Costs whole bands of samples, or of features, to read."""

    def __init__(self, shape, by_sample):
        self.shape, self.dtype, self.cells_read = shape, np.dtype("f4"), []
        bands = [np.append(np.arange(0, length, 10), length) for length in shape]
        whole = [np.array([0, length]) for length in shape]
        self.feature_edges, self.sample_edges = (whole[0], bands[1]) if by_sample else (bands[0], whole[1])

    def read(self, features, samples, *, verify=True):
        spans = [
            edges[edges >= part.stop][0] - edges[edges <= part.start][-1]
            for edges, part in ((self.feature_edges, features), (self.sample_edges, samples))
        ]
        self.cells_read.append(spans[0] * spans[1])
        return np.arange(self.shape[0], dtype="f4")[features, None] * 3 - np.arange(self.shape[1], dtype="f4")[samples]

    def fingerprint(self):
        return "banded"


@pytest.mark.parametrize(("shape", "by_sample"), [((20_000, 1500), True), ((150, 200_000), False)])
def test_a_source_stored_the_other_way_is_read_about_once_in_bounded_memory(tmp_path, monkeypatch, shape, by_sample):
    monkeypatch.setattr(settings, "free_memory", lambda: 50_000_000)
    source = Banded(shape, by_sample)
    tracemalloc.start()
    with mo.options(scratch=tmp_path / "scratch"):
        block = mo.ingest(Block(source), tmp_path / "x.zarr")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 < source.nbytes / 2
    assert sum(source.cells_read) <= (1.3 if by_sample else 3) * shape[0] * shape[1]
    assert not list(tmp_path.glob("scratch/*"))
    for at in (slice(90, 140), slice(0, shape[1])), (slice(0, shape[0]), slice(1000, 1100)):
        assert_array_equal(block.source.read(*at), source.read(*at))
    shutil.rmtree(tmp_path / "x.zarr")


def test_a_staged_copy_lasts_as_long_as_it_is_used(tmp_path):
    with mo.options(scratch=tmp_path):
        staged = stage(mo.open_block(frame()))
    lazy = mo.open_block(staged, samples=["s3"]).to_xarray()
    pickle.loads(pickle.dumps(staged.source))
    del staged
    gc.collect()
    assert_array_equal(lazy, frame().loc[["s3"]])
    del lazy
    gc.collect()
    assert list(tmp_path.iterdir()) == []


def test_opening_a_store_or_a_bed_imports_nothing_heavy(tmp_path):
    mo.ingest(frame(), tmp_path / "x.zarr")
    script = """
import sys, moss_ooc as mo
for path in sys.argv[1:]:
    mo.open_block(path).source.read(slice(0, 1), slice(0, 4))
print(sorted({"zarr", "xarray", "pandas", "scipy", "numba", "dask.array", "distributed"} & set(sys.modules)))
"""
    assert start(script, tmp_path / "x.zarr", write_plink(tmp_path / "g", dosages(5, 3))).communicate()[0] == "[]\n"


def test_workers_copy_and_verify(tmp_path, monkeypatch):
    from distributed import Client

    x = frame(40, 30).to_numpy()
    np.save(tmp_path / "x.npy", x)
    given = mo.open_block(tmp_path / "x.npy")
    # Only the workers can read now.
    monkeypatch.setattr("moss_ooc.blocks.raw.RawSource.read", None)
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=2, **loopback):
        block = mo.ingest(given, tmp_path / "x.zarr", chunks=(7, 16))
        assert "intact" in str(mo.verify(tmp_path / "x.zarr"))
    assert_array_equal(values(block), x)
