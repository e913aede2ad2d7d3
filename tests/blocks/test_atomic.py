import errno
import gc
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import moss_ooc as mo
from moss_ooc.blocks.atomic import open_group, replacing
from moss_ooc.blocks.scratch import ScratchFolder
from tests.blocks.making import STALLING_WRITER, frame, start, values


def save_fit(path, overwrite=False):
    with replacing(path, "fit", overwrite) as draft:
        xr.Dataset({"scores": ("sample", [1.0, 2.0])}, attrs={"method": "pca"}).to_zarr(
            draft.zarr_store(), mode="a", consolidated=False
        )


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("exists", [True, False])
def test_a_killed_writer_leaves_the_old_output_and_nothing_that_opens(tmp_path, exists):
    path = tmp_path / "x.zarr"
    if exists:
        mo.ingest(frame(), path)
    with start(STALLING_WRITER, path) as writer:
        assert writer.stdout.readline() == "stalled\n"
        writer.kill()
    [draft] = tmp_path.glob(".x.zarr.partial-*")
    assert (draft / "matrix/c/2/0").exists()
    with pytest.raises(ValueError, match="not a complete"):
        mo.open_block(draft)
    if exists:
        assert_array_equal(values(mo.open_block(path)), frame())
    else:
        assert not path.exists()
    mo.ingest(frame(), path, overwrite=True)
    assert names(tmp_path) == ["x.zarr"]


def test_a_second_writer_is_turned_away(tmp_path):
    with start(STALLING_WRITER, tmp_path / "x.zarr") as writer:
        writer.stdout.readline()
        with pytest.raises(FileExistsError, match="Another job"):
            mo.ingest(frame(), tmp_path / "x.zarr", overwrite=True)
        writer.communicate("go on\n")
    assert_array_equal(values(mo.open_block(tmp_path / "x.zarr")), np.full((5, 12), 7))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_write_that_runs_out_of_room_leaves_the_old_output(tmp_path):
    mo.ingest(frame(), tmp_path / "x.zarr")
    script = """
import resource, sys, numpy as np, moss_ooc as mo
ingest = mo.ingest
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    ingest(np.ones((300, 300)), sys.argv[1], overwrite=True)
except OSError as error:
    print(error)
"""
    assert "lack of disk space" in start(script, tmp_path / "x.zarr").communicate()[0]
    assert_array_equal(values(mo.open_block(tmp_path / "x.zarr")), frame())
    assert names(tmp_path) == ["x.zarr"]


def test_disk_space_is_checked_first(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(OSError, match=r"needs 80 kB.* 1 kB free") as caught:
        mo.ingest(np.ones((100, 100)), tmp_path / "x.zarr")
    assert caught.value.errno == errno.ENOSPC


def test_only_our_own_store_of_that_kind_is_overwritten_and_only_when_asked(tmp_path):
    mo.ingest(frame(), tmp_path / "ours")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        mo.ingest(frame(), tmp_path / "ours")
    (tmp_path / "ours/matrix/notes.txt").write_text("mine")
    (tmp_path / "file").write_text("mine")
    xr.Dataset({"x": ("n", [1])}).to_zarr(tmp_path / "foreign", consolidated=False)
    save_fit(tmp_path / "fit")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for name in ("ours", "file", "foreign", "fit", "ours/matrix"):
        with pytest.raises(FileExistsError, match="overwritten"):
            mo.ingest(frame(), tmp_path / name, overwrite=True)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_paths_that_cannot_be_meant(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileExistsError, match="working folder"):
        mo.ingest(frame(), ".")
    with pytest.raises(ValueError, match="URL that lost a slash"):
        mo.ingest(frame(), Path("s3://bucket/x.zarr"))
    assert names(tmp_path) == []


def test_files_that_arrive_during_the_write_are_safe(tmp_path):
    save_fit(tmp_path / "fit")
    with pytest.raises(FileExistsError, match="late"), replacing(tmp_path / "fit", "fit", True):
        (tmp_path / "fit/late").write_text("mine")
    assert (tmp_path / "fit/late").exists()


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_store_can_be_rewritten_from_itself(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr("moss_ooc.blocks.atomic._exchange", lambda *_: False)
    path = tmp_path / "x.zarr"
    path.mkdir()
    mo.ingest(frame(), path)
    assert_array_equal(values(mo.ingest(path, path, overwrite=True, chunks=(2, 2))), frame())
    assert names(tmp_path) == ["x.zarr"]


def test_an_output_stranded_between_two_renames_is_put_back(tmp_path):
    mo.ingest(frame(), tmp_path / "x.zarr")
    (tmp_path / "x.zarr").rename(tmp_path / ".x.zarr.replaced")
    with pytest.raises(FileExistsError):
        mo.ingest(frame(seed=1), tmp_path / "x.zarr")
    assert_array_equal(values(mo.open_block(tmp_path / "x.zarr")), frame())


def test_saved_results_are_checked_on_opening(tmp_path):
    save_fit(tmp_path / "fit")
    saved = xr.open_zarr(open_group(tmp_path / "fit", "fit").store, consolidated=False)
    assert (saved.attrs["method"], saved["scores"].values.tolist()) == ("pca", [1, 2])
    with pytest.raises(ValueError, match="is a saved fit, not a block store"):
        mo.open_block(tmp_path / "fit")
    with pytest.raises(FileNotFoundError):
        open_group(tmp_path / "typo", "fit")
    (tmp_path / "fit/scores/c/0").unlink()
    for use in (mo.verify, lambda path: open_group(path, "fit")):
        with pytest.raises(OSError, match="chunk scores/c/0 is missing"):
            use(tmp_path / "fit")
    assert names(tmp_path) == ["fit"]


def test_scratch_of_a_killed_job_is_swept_and_that_of_a_living_one_is_not(tmp_path):
    script = """
import sys, moss_ooc as mo
from moss_ooc.blocks.scratch import ScratchFolder
with mo.options(scratch=sys.argv[1]):
    folder = ScratchFolder()
print(folder.path.name, flush=True)
sys.stdin.readline()
"""
    with start(script, tmp_path) as killed, start(script, tmp_path) as living, mo.options(scratch=tmp_path):
        killed.stdout.readline()
        kept = living.stdout.readline().strip()
        killed.kill()
        killed.wait()
        mine = ScratchFolder()
        assert names(tmp_path) == sorted([kept, mine.path.name])
        living.communicate("done\n")
    del mine
    gc.collect()
    assert names(tmp_path) == []
