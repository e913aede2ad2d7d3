import pickle
import threading
import traceback

import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

import moss_ooc as mo
from moss_ooc.blocks.atomic import open_group, replacing
from moss_ooc.blocks.location import Location, redact
from tests.blocks.making import STALLING_WRITER, frame, start, values
from tests.s3 import SECRET, s3, s3_server  # noqa: F401

# ruff: noqa: F811


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("moss_ooc.blocks.location._WAITS", (0, 0, 0))


def test_a_store_at_a_url(s3):
    url = f"{s3.url}/x.zarr"
    mo.ingest(frame(seed=1), url, chunks=(3, 6), storage_options=s3.options)
    with pytest.raises(FileExistsError):
        mo.ingest(frame(), url)
    block = mo.ingest(frame(), url, chunks=(5, 12), overwrite=True, storage_options=s3.options)
    assert_array_equal(
        pickle.loads(pickle.dumps(block.source)).read(slice(2, 8), slice(1, 9)), frame().T.iloc[2:8, 1:9]
    )
    assert_array_equal(xr.open_zarr(url, consolidated=False, storage_options=s3.options)["matrix"].T, frame())
    assert len(s3.fs.find(s3.url)) == mo.verify(url).n_files + 1
    assert SECRET not in repr(block) + block.describe() + repr(vars(block.source))

    s3.fs.rm(f"{url}/matrix/c/1/0")
    with pytest.raises(OSError, match="chunk matrix/c/1/0 is missing"):
        values(mo.open_block(url))
    s3.fs.pipe(f"{url}/notes.txt", b"mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt"):
        mo.ingest(frame(), url, overwrite=True)
    with pytest.raises(FileNotFoundError):
        mo.open_block(f"{s3.url}/x.za")


def test_results_and_foreign_arrays_at_a_url(s3):
    with replacing(f"{s3.url}/fit", "fit") as draft:
        xr.Dataset({"scores": ("sample", [1.0, 2.0])}).to_zarr(draft.zarr_store(), mode="a", consolidated=False)
    assert xr.open_zarr(open_group(f"{s3.url}/fit", "fit").store, consolidated=False)["scores"].values.tolist() == [
        1,
        2,
    ]
    array = zarr.create_array(f"{s3.url}/a", data=frame().to_numpy(), chunks=(6, 9), storage_options=s3.options)
    for given in (array, f"{s3.url}/a"):
        assert_array_equal(values(block := mo.open_block(given)), frame())
    before = block.source.fingerprint()
    array[0, 0] = 1
    assert block.source.fingerprint() != before


def test_passing_errors_are_retried_and_lasting_ones_named_without_secrets(s3, monkeypatch):
    block = mo.ingest(frame(), f"{s3.url}/x.zarr", storage_options=s3.options)
    fs = block.source.location._remote[0]
    fetch, failures = fs.cat_file, [1, 2]

    def flaky(path):
        if failures:
            failures.pop()
            raise ConnectionError(f"reset while signing with {SECRET}")
        return fetch(path)

    monkeypatch.setattr(fs, "cat_file", flaky)
    assert_array_equal(values(block), frame())
    failures += range(9)
    with pytest.raises(OSError, match=r"x\.zarr/matrix/c/0/0 \(ConnectionError: reset") as caught:
        values(block)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_the_chunks_of_one_read_are_fetched_together(s3, monkeypatch):
    block = mo.ingest(frame(), f"{s3.url}/x.zarr", chunks=(3, 12))
    fs, all_asking = block.source.location._remote[0], threading.Barrier(3, timeout=20)
    fetch = fs.cat_file
    monkeypatch.setattr(fs, "cat_file", lambda path: (all_asking.wait(), fetch(path))[1])
    assert_array_equal(values(block), frame())


def test_a_killed_writer_leaves_the_old_store(s3):
    url = f"{s3.url}/x.zarr"
    mo.ingest(frame(), url)
    with start(STALLING_WRITER, url) as writer:
        assert writer.stdout.readline() == "stalled\n"
        with pytest.raises(FileExistsError, match="Another job"):
            mo.ingest(frame(), url, overwrite=True)
        writer.kill()
    assert_array_equal(values(mo.open_block(url)), frame())
    mo.ingest(frame(), url, overwrite=True)
    assert all("/x.zarr/" in key for key in s3.fs.find(s3.url))


def test_a_failure_while_publishing_leaves_a_complete_store(s3, monkeypatch):
    url = f"{s3.url}/x.zarr"
    mo.ingest(frame(seed=1), url)

    def failing(*_):
        raise OSError("gone")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="gone"):
        patch.setattr(Location, "copy_from", failing)
        mo.ingest(np.eye(3), url, overwrite=True)
    assert_array_equal(values(mo.open_block(url)), np.eye(3))
    with pytest.raises(FileExistsError):
        mo.ingest(frame(), url)
    assert len(s3.fs.find(s3.url)) == mo.verify(url).n_files + 1


@pytest.mark.parametrize("url", ["s3://me:se/cr+et@bucket/x", "s3://token@bucket/x", "s3://bucket/x?Signature=secret"])
def test_redact(url):
    assert redact(url) == repr(Location(url)) == "s3://bucket/x"
