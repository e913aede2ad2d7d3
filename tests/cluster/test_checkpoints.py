"""Interrupted jobs resume, and a checkpoint is never taken for another job's."""

import zipfile
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest

import moss_ooc as mo
from moss_ooc import settings
from moss_ooc.engine import journal
from moss_ooc.engine.job import running
from moss_ooc.prepare.building import prepare
from tests.cluster.sources import Staged, Watched, assert_same_fit
from tests.oracle import planted

pytestmark = pytest.mark.usefixtures("large_data_routes")
REFUSED = "holds an interrupted job that was made with other data or other arguments"


@pytest.fixture
def folder(tmp_path):
    with mo.options(checkpoint=tmp_path / "checkpoint"):
        yield tmp_path / "checkpoint"


@pytest.fixture
def stopping(stores, tmp_path):
    """The stores, of which the first acts as if Ctrl-C were pressed in the given pass."""
    return lambda at: stores | {"a": Watched.block(stores["a"], tmp_path / "log", at=[at])}


def afresh(function, *given, **named):
    with mo.options(checkpoint=f"{settings.current().checkpoint}-unused-{uuid4().hex}"):
        return function(*given, **named)


def interrupt(function, *given, **named):
    with pytest.raises(KeyboardInterrupt):
        function(*given, **named)


@pytest.mark.parametrize("at", [1, 2, 5])
def test_a_fit_resumes_with_the_same_bits_and_reads_only_the_rest(folder, stores, stopping, at):
    expected = afresh(mo.pca, stores, 3, select_features=40)
    interrupt(mo.pca, stopping(at), 3, select_features=40)
    with mo.options(threads=1):
        found = mo.pca(stores, 3, select_features=40)
    assert_same_fit(found, expected, tol=0)
    assert found.run.passes == expected.run.passes - (at - 1)


def test_cross_validation_resumes(folder, stores, stopping):
    expected = afresh(mo.cross_validate, mo.pca, stores, folds=3, n_components=2)
    interrupt(mo.cross_validate, mo.pca, stopping(4), folds=3, n_components=2)
    with pytest.raises(ValueError, match=REFUSED):
        mo.cross_validate(mo.pca, stores, folds=4, n_components=2)
    found = mo.cross_validate(mo.pca, stores, folds=3, n_components=2)
    pd.testing.assert_frame_equal(found.correlations, expected.correlations, check_exact=True)
    assert found.run.passes == expected.run.passes - 3


def test_tall_data_resume(folder, tmp_path):
    mo.ingest(planted(n=900, sizes=(100,))["a"], tmp_path / "a.zarr")
    expected = afresh(mo.pca, {"a": tmp_path / "a.zarr"}, 3)
    interrupt(mo.pca, {"a": Watched.block(tmp_path / "a.zarr", tmp_path / "log", at=[4])}, 3)
    found = mo.pca({"a": tmp_path / "a.zarr"}, 3)
    assert_same_fit(found, expected, tol=0)
    assert found.run.passes == expected.run.passes - 3


@pytest.mark.parametrize("change", ["one value", "scale", "covariates", "samples", "rng", "components"])
def test_other_data_or_arguments_are_refused_before_any_pass(folder, stores, frames, stopping, tmp_path, change):
    interrupt(mo.pca, stopping(4), 3)
    blocks, arguments = stores | {"a": Watched.block(stores["a"], tmp_path / "second")}, {"n_components": 3}
    if change == "one value":
        frame = frames["c"].copy()
        frame.iloc[5, 5] += 1e-9
        blocks["c"] = mo.ingest(frame, tmp_path / "c.zarr", chunks=(48, 128))
    age = pd.DataFrame({"age": np.arange(120.0)}, frames["a"].index)
    data = mo.Omics(blocks, scale=change != "scale", covariates=age if change == "covariates" else None)
    arguments |= {"rng": {"rng": 1}, "components": {"n_components": 9}}.get(change, {})
    with pytest.raises(ValueError, match=REFUSED):
        mo.pca(data.take(np.arange(100)) if change == "samples" else data, **arguments)
    assert not (tmp_path / "second/reads").exists()
    assert_same_fit(mo.pca(stores, 3), afresh(mo.pca, stores, 3), tol=0)


def test_arguments_are_checked_even_if_the_passes_so_far_are_the_same(folder, stores, stopping):
    interrupt(mo.pca, stopping(3), n_components=3, select_features=40)
    with pytest.raises(ValueError, match=REFUSED):
        mo.pca(stores, n_components=3, select_features=41)


def test_a_job_is_refused_before_it_copies_anything(folder, stores, stopping, tmp_path):
    interrupt(mo.pca, stopping(3), n_components=3)
    with pytest.raises(ValueError, match=REFUSED):
        mo.pca(stores | {"a": Staged.block(stores["b"], tmp_path / "second")}, n_components=3)
    assert not (tmp_path / "second/reads").exists()


def test_a_job_that_rounds_differently_goes_on_from_there(folder, stores, stopping):
    expected = afresh(mo.pca, stores, 3)
    interrupt(mo.pca, stopping(5), n_components=3)
    [entry] = folder.glob("*/pass-3-*")
    entry.rename(entry.with_name("pass-3-another.npz"))
    with pytest.warns(mo.MossWarning, match="Pass 3 is not the one"):
        assert_same_fit(mo.pca(stores, n_components=3), expected, tol=0)


def test_a_script_that_stops_in_its_second_fit_resumes(folder, stores, stopping):
    def script(data):
        return mo.pca(stores, 2), mo.pca(data, 3, select_features=40, rng=1)

    expected = afresh(script, stores)
    interrupt(script, stopping(4))
    first, second = script(stores)
    assert (first.run.passes, second.run.passes) == (0, expected[1].run.passes - 3)
    assert_same_fit(first, expected[0], tol=0)
    assert_same_fit(second, expected[1], tol=0)


def test_a_finished_job_stands_in_nobodys_way_and_other_files_are_left(folder, stores, frames):
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    mo.pca(stores, 2)
    assert_same_fit(mo.pca(stores, 2, rng=5), afresh(mo.pca, stores, 2, rng=5), tol=0)
    changed = frames | {"a": frames["a"] ** 3}
    assert_same_fit(mo.pca(changed, 2), afresh(mo.pca, changed, 2), tol=0)
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("damage", ["flipped bit", "cut short", "empty"])
def test_a_damaged_entry_is_repeated(folder, stores, stopping, damage):
    expected = afresh(mo.pca, stores, 3)
    interrupt(mo.pca, stopping(4), 3)
    [entry] = folder.glob("*/pass-2-*")
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 1
    entry.write_bytes(content[: {"flipped bit": None, "cut short": -100, "empty": 0}[damage]])
    with pytest.warns(mo.MossWarning, match="is damaged, so its pass is repeated"):
        found = mo.pca(stores, 3)
    assert_same_fit(found, expected, tol=0)
    assert found.run.passes == expected.run.passes - 2


def test_fetched_columns_are_read_again_instead_of_stored(folder, stores, monkeypatch):
    monkeypatch.setattr(journal, "_ALWAYS_STORED_BYTES", 0)

    def fetch():
        with running("fetch") as job:
            return prepare(mo.Omics(stores))[0].columns(np.arange(0, 1000, 2)).rows, job.bytes_read

    (rows, first), (again, second) = fetch(), fetch()
    np.testing.assert_array_equal(again, rows)
    assert (first, second) == (3 * rows.nbytes, rows.nbytes)
    assert sum(entry.stat().st_size for entry in folder.glob("*/*")) < rows.nbytes / 5
    for entry in folder.glob("*/*.npz"):
        with zipfile.ZipFile(entry) as members:
            assert not any(b"|O" in members.read(name)[:128] for name in members.namelist())


def test_the_recorded_plan_steers_the_resumed_job(folder, stores, stopping, monkeypatch):
    monkeypatch.setattr(settings, "free_memory", lambda: 4e8)
    interrupt(mo.pca, stopping(3), 3)
    monkeypatch.setattr(settings, "free_memory", lambda: 1e8)
    with mo.options(memory="1GB"), pytest.raises(ValueError, match="was planned for more than 1 GB"):
        mo.pca(stores, 3)
    monkeypatch.setattr(settings, "free_memory", lambda: 9e8)
    with running("pca") as job:
        mo.pca(stores, 3)
        assert job.plan.driver_memory == pytest.approx(0.6 * 4e8)


def test_a_checkpoint_has_to_be_a_folder(tmp_path, frames):
    (tmp_path / "file").touch()
    with mo.options(checkpoint=tmp_path / "file"), pytest.raises(NotADirectoryError, match="Give a folder"):
        mo.pca(frames, 2)
    with mo.options(checkpoint="memory://folder"), pytest.raises(ValueError, match="is a URL"):
        mo.pca(frames, 2)
