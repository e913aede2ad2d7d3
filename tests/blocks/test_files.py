"""Binary formats, and several files together."""

import gzip
import json
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import moss_ooc as mo
from moss_ooc.blocks.opening import open_blocks
from tests.blocks.making import dosages, frame, values, write_plink

pytestmark = pytest.mark.filterwarnings("ignore")
COUNTS = (frame(14, 9).clip(0) * 3).round().astype("f4")
COUNTS.iloc[[0, 5, 6, 13]] = 0


def assert_is(block, table):
    assert (block.sample_ids.tolist(), block.feature_ids.tolist()) == (list(table.index), list(table.columns))
    assert_array_equal(values(block), table)
    assert_array_equal(block.source.read_values(slice(2, 5), slice(5, 11)), table.iloc[5:11, 2:5].T)


@pytest.mark.parametrize(
    "name", ["plink.bed", "genotypes.vcz", "dense.h5ad", "csr.h5ad", "anndata.zarr", "multi.h5mu", "tenx"]
)
def test_shared_inputs(shared, tmp_path, name):
    files = json.loads((shared / "inputs/expected.json").read_text())["files"]
    path, case = shared / "inputs" / name, files[name]
    blocks = open_blocks(path if "blocks" in case else {"x": path})
    assert list(blocks) == list(case.get("blocks", "x"))
    for key, expected in case.get("blocks", {"x": case}).items():
        expected = {k: files["clean.csv"][k] if v == "same as clean.csv" else v for k, v in expected.items()}
        for block in (blocks[key], mo.ingest(blocks[key], tmp_path / key)):
            assert block.sample_ids.tolist() == expected["sample_ids"]
            assert block.feature_ids.tolist() == expected["feature_ids"]
            assert_allclose(block.to_xarray(), np.array(expected["matrix"], float), rtol=1e-6)


def test_shared_short_bed(shared):
    with pytest.raises(ValueError, match=r"24 bytes.*need 27"):
        mo.open_block(shared / "inputs/bad_short.bed")


def test_plink_quirks_and_refusals(tmp_path, monkeypatch):
    monkeypatch.setattr("moss_ooc.blocks.plink._BATCH_CHARACTERS", 20)
    x = dosages(6, 4)
    bed = write_plink(tmp_path / "g.v1", x, variants=["rs1", ".", "rs1", "rs4"])
    fam = bed.with_suffix(".fam")
    fam.write_bytes(b"\xef\xbb\xbf" + fam.read_bytes().replace(b"\n", b" 0.5\r\n") + b"\r\n")
    block = mo.open_block(tmp_path / "g.v1")
    assert block.feature_ids.tolist() == ["rs1", "1:2:G:A", "rs1#2", "rs4"]
    assert_array_equal(values(block), x)
    for suffix, change, message in (
        (".bed", lambda data: data[:-1], "10 bytes.*need 11"),
        (".bed", lambda data: b"chr1\t1\t2\n", "not a PLINK"),
        (".bed", lambda data: data[:2] + b"\0" + data[3:], "sample-major"),
        (".bim", lambda data: data.replace(b"rs4", b"rs 4"), "line 4 has 7 fields"),
        (".fam", lambda data: data.replace(b"s2", b"s1"), "repeated.*'s1'"),
    ):
        good = (path := bed.with_suffix(suffix)).read_bytes()
        path.write_bytes(change(good))
        with pytest.raises(ValueError, match=message):
            mo.open_block(bed)
        path.write_bytes(good)
    fam.unlink()
    with pytest.raises(FileNotFoundError, match=r"g\.v1\.fam is missing"):
        mo.open_block(bed)


def test_a_bed_for_each_chromosome_stays_packed(tmp_path):
    x, ids = dosages(10, 12), [f"s{i}" for i in range(10)]
    write_plink(tmp_path / "chr1", x[:, :3])
    write_plink(tmp_path / "chr2", x[::-1, 3:7], ids[::-1])
    write_plink(tmp_path / "chr10", x[:, 7:])
    for given in (tmp_path / "chr*.bed", tmp_path / "chr*", [tmp_path / f"chr{k}.bed" for k in (1, 2, 10)]):
        block = mo.open_block(given)
        assert block.source.packed
        assert block.alleles.shape == (12, 2)
        assert_array_equal(values(block), x)
    assert_array_equal(values(mo.ingest(block, tmp_path / "x.zarr", chunks=(5, 4))), x)
    write_plink(tmp_path / "chrX", x[:9, :2])
    with pytest.raises(ValueError, match=r"samples differ \('s9'\)"):
        mo.open_block(tmp_path / "chr*.bed")


def test_batches_of_samples_form_one_block(tmp_path):
    mo.ingest(COUNTS[:6].astype("u1"), tmp_path / "a.zarr")
    mo.ingest(COUNTS[6:].iloc[:, ::-1], tmp_path / "b.zarr")
    assert_is(mo.open_block(tmp_path / "*.zarr"), COUNTS)


@pytest.mark.parametrize(
    "layout", [{"chunks": (5, 4)}, {"chunks": (1, 9), "zarr_format": 2}, {"chunks": (2, 3), "shards": (4, 9)}]
)
def test_foreign_zarr_arrays(tmp_path, layout):
    x = frame(14, 9).to_numpy()
    array = zarr.create_array(tmp_path / "x", data=x, **layout)
    for given in (tmp_path / "x", array, zarr.create_array({}, data=x, **layout)):
        block = mo.open_block(given)
        assert block.notes == ()
        assert_array_equal(values(block), x)
    source = pickle.loads(pickle.dumps(mo.open_block(array, orientation="features_in_rows").source))
    assert source.feature_edges[1] == layout["chunks"][0]
    assert_array_equal(source.read(slice(1, 7), slice(2, 9)), x[1:7, 2:9])


def test_absent_foreign_chunks_are_reported_and_broken_ones_refused(tmp_path):
    zarr.create_array(tmp_path / "x", data=np.ones((4, 6)), chunks=(2, 2))
    (tmp_path / "x/c/0/1").unlink()
    with pytest.warns(mo.MossWarning, match="1 of the 6 chunks"):
        block = mo.open_block(tmp_path / "x")
    (tmp_path / "x/c/1/1").write_bytes(b"junk")
    with pytest.raises(OSError, match="x cannot be read"):
        values(block)
    zarr.create_array(tmp_path / "huge", shape=(10**8, 10**8), chunks=(1, 1), dtype="f4")
    with pytest.raises(ValueError, match="limits"):
        mo.open_block(tmp_path / "huge")


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_groups_written_by_xarray(tmp_path, zarr_format):
    table = COUNTS.mask(COUNTS == 1)
    array = xr.DataArray(table.T, dims=("gene", "sample"))
    encoding = {"coded": {"dtype": "i2", "_FillValue": -9, "scale_factor": 0.5}}
    xr.Dataset({"plain": array, "coded": array}).to_zarr(tmp_path / "x", zarr_format=zarr_format, encoding=encoding)
    for layer in ("plain", "coded"):
        assert_is(block := mo.open_block(tmp_path / "x", layer=layer), table)
        assert block.source.needs_staging == (layer == "coded")
    with pytest.raises(ValueError, match="layer="):
        mo.open_block(tmp_path / "x")
    with pytest.raises(ValueError, match="fill value or a scale"):
        mo.open_block(tmp_path / "x/coded")


@pytest.mark.parametrize("ploidy", [2, 4])
def test_vcf_zarr(tmp_path, ploidy):
    calls = np.random.default_rng(0).choice(np.array([0, 0, 0, 1, 2, -1], "i1"), (5, 13, ploidy))
    calls[:, 3, 1:] = -2
    root = zarr.create_group(tmp_path / "x.vcz", zarr_format=2)
    root.create_array("call_genotype", data=calls, chunks=(2, 3, ploidy))
    root.create_array("sample_id", data=np.array([f"s{i}" for i in range(13)]))
    root.create_array("variant_allele", data=np.array([["A", "C", "T"]] + [["G", "T", ""]] * 4))
    root.create_array("variant_position", data=np.arange(1, 6))
    root.create_array("variant_contig", data=np.ones(5, int))
    root.create_array("contig_id", data=np.array(["chr1", "chr2"]))
    block = mo.ingest(tmp_path / "x.vcz", tmp_path / "x.zarr", chunks=(3, 8))
    expected = [
        [np.nan if -1 in call else sum(allele > 0 for allele in call) for call in row] for row in calls.tolist()
    ]
    assert_array_equal(values(block).T, expected)
    assert block.feature_ids[:2].tolist() == ["chr2:1:A:C,T", "chr2:2:G:T"]
    assert block.source.packed == (ploidy == 2)


def annotated(table, kind=np.asarray):
    anndata = pytest.importorskip("anndata")
    anndata.settings.allow_write_nullable_strings = True
    x = table.to_numpy()
    return anndata.AnnData(kind(x), table[[]], table.T[[]], layers={"twice": kind(2 * x)})


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_matrix, sp.csc_matrix])
def test_anndata_in_memory_and_in_files(tmp_path, monkeypatch, kind):
    monkeypatch.setattr("moss_ooc.blocks.containers._BAND_ENTRIES", 7)
    data = annotated(COUNTS, kind)
    data.raw = annotated(COUNTS.iloc[:, :6] + 1, kind)
    data.write_h5ad(tmp_path / "x.h5ad")
    data.write_h5ad(tmp_path / "gzip.h5ad", compression="gzip")
    data.write_zarr(tmp_path / "x.zarr")
    backed = pytest.importorskip("anndata").read_h5ad(tmp_path / "x.h5ad", backed="r")
    for given in (data, backed, tmp_path / "x.h5ad", tmp_path / "gzip.h5ad", tmp_path / "x.zarr"):
        assert_is(mo.open_block(given), COUNTS)
        assert_is(mo.open_block(given, layer="twice"), 2 * COUNTS)
        assert_is(mo.open_block(given, layer="raw"), COUNTS.iloc[:, :6] + 1)
        with pytest.raises(ValueError, match=r"no layer 'typo'.*'twice'"):
            mo.open_block(given, layer="typo")
    for whole in (data, backed):
        assert_is(mo.open_block(whole[2:]), COUNTS[2:])
    assert_is(mo.ingest(tmp_path / "gzip.h5ad", tmp_path / "store", chunks=(4, 3)), COUNTS)


def test_damaged_h5ad(tmp_path):
    annotated(COUNTS, sp.csr_matrix).write_h5ad(path := tmp_path / "x.h5ad")
    with pytest.importorskip("h5py").File(path, "r+") as file:
        file["X/indices"][3] = 10**6
    with pytest.raises(OSError, match="damaged"):
        values(mo.open_block(path))
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(OSError, match="cut short"):
        mo.open_block(path)


@pytest.mark.parametrize("form", ["object", "file"])
def test_mudata(tmp_path, form):
    tables = {"rna": COUNTS, "protein": frame(12, 6).iloc[::-1].add_prefix("p")}
    modalities = {name: annotated(table) for name, table in tables.items()}
    if form == "file":
        with pytest.importorskip("h5py").File(given := tmp_path / "x.h5mu", "w") as file:
            pytest.importorskip("anndata.io").write_elem(file, "mod", modalities)
            file["mod"].attrs["mod-order"] = list(tables)
    else:
        given = pytest.importorskip("mudata").MuData(modalities)
    blocks = open_blocks(given)
    assert list(blocks) == list(tables)
    for name, table in tables.items():
        assert_is(blocks[name], table)
    with pytest.raises(ValueError, match="modality="):
        mo.open_block(given)


def test_tenx(tmp_path):
    matrix = sp.csc_array(COUNTS.T.to_numpy().astype(int))
    scipy.io.mmwrite(tmp_path / "matrix.mtx", matrix)
    (tmp_path / "barcodes.tsv.gz").write_bytes(gzip.compress("\n".join(COUNTS.index).encode()))
    (tmp_path / "genes.tsv").write_text("".join(f"{name}\tsymbol\n" for name in COUNTS.columns))
    assert_is(mo.open_block(tmp_path), COUNTS)
    with pytest.importorskip("h5py").File(tmp_path / "x.h5", "w") as file:
        for key in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{key}"] = getattr(matrix, key)
        file["matrix/barcodes"], file["matrix/features/id"] = (np.array(list(ids), "S") for ids in COUNTS.axes)
    assert_is(mo.open_block(tmp_path / "x.h5"), COUNTS)

    (tmp_path / "genes.tsv").write_text("one\n")
    with pytest.raises(ValueError, match="1 feature ID but values for 9"):
        mo.open_block(tmp_path)
    for entries, message in ((50, "cut short"), (10**13, "declares")):
        (tmp_path / "matrix.mtx").write_text(
            f"%%MatrixMarket matrix coordinate integer general\n9 14 {entries}\n1 1 1\n"
        )
        with pytest.raises(ValueError, match=message):
            mo.open_block(tmp_path)


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    table, path = COUNTS.mask(COUNTS == 1), tmp_path / "x.parquet"
    for saved in (table, table.reset_index(), table.astype("Int64"), table.reset_index().set_axis(np.arange(14) ** 2)):
        saved.to_parquet(path, row_group_size=4)
        assert_is(mo.open_block(path), table)
    table.T.to_parquet(path, row_group_size=4)
    assert_is(mo.ingest(path, tmp_path / "x.zarr", orientation="features_in_rows", chunks=(3, 5)), table)
    assert_is(open_blocks({"x": path, "y": table})["x"], table)
    table.assign(site="a").to_parquet(path)
    with pytest.raises(ValueError, match="'site' does not hold numbers"):
        mo.open_block(path)
    assert_is(mo.open_block(path, drop_columns=["site"]), table)
    table.reset_index(drop=True).to_parquet(path)
    assert mo.open_block(path).sample_ids is None


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "x.h5ad").touch()
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match="'scverse' extra"):
        mo.open_block(tmp_path / "x.h5ad")


def test_other_blocks_settle_the_orientation_of_tables(tmp_path):
    rna, protein = frame(), frame(seed=1).add_prefix("p")
    rna.T.to_csv(tmp_path / "rna.csv")
    protein.T.to_csv(tmp_path / "protein.csv")
    bed = write_plink(tmp_path / "g", dosages(12, 3))
    for others in ({"p": tmp_path / "protein.csv"}, {"p": protein}, {"snp": bed, "p": protein.T}):
        blocks = open_blocks({"rna": tmp_path / "rna.csv", **others})
        assert list(blocks) == ["rna", *others]
        assert all(block.sample_ids.tolist() == list(rna.index) for block in blocks.values())


def test_shared_genes_are_not_taken_for_samples(tmp_path):
    cohorts = {name: frame().set_axis([f"{name}{i:06}" for i in range(12)]) for name in ("GSM", "SRR")}
    for name, table in cohorts.items():
        table.to_csv(tmp_path / f"{name}.csv")
    for sources in (cohorts, {name: tmp_path / f"{name}.csv" for name in cohorts}):
        assert all(block.shape == (12, 9) for block in open_blocks(sources).values())


def test_wrong_paths_and_options(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"Block 'rna': .*typo\.zarr does not exist"):
        open_blocks({"rna": tmp_path / "typo.zarr"})
    (tmp_path / "x.vcf.gz").touch()
    with pytest.raises(ValueError, match="bio2zarr"):
        mo.open_block(tmp_path / "x.vcf.gz")
    with pytest.raises(ValueError, match="'sep' does not apply"):
        mo.open_block(pd.DataFrame([[1]]), sep=",")
    with pytest.raises(ValueError, match="samples_in_rows"):
        mo.open_block(np.eye(2), orientation="rows")
