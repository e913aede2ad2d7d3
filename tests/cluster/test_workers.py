"""Passes on real worker processes: the same results, who reads what, and errors."""

import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import moss_ooc as mo
from moss_ooc.blocks.source import ArraySource
from moss_ooc.engine import job as jobs
from moss_ooc.engine.cluster import connect
from moss_ooc.engine.job import running
from moss_ooc.engine.reduction import reduce_pieces
from tests.cluster.processes import Processes, sent
from tests.cluster.sources import Staged, Watched, assert_same_fit, readers
from tests.oracle import planted

pytestmark = pytest.mark.usefixtures("small_tiles")


def heavy_modules():
    return [name for name in ("xarray", "zarr", "sklearn", "matplotlib", "dask.array") if name in sys.modules]


def blas_threads(*_):
    return {"threads": [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]}


class Relative(ArraySource):
    """Reads a file by a relative path, as a user's own source might."""

    resident = False

    def read(self, features, samples, *, verify=True):
        return np.load("values.npy")[features, samples]


def test_only_workers_read_and_they_import_nothing_heavy(on_workers, processes, stores, tmp_path, large_data_routes):
    expected = mo.pca({"b": stores["b"]}, 3)
    processes.stop(processes.workers())
    with on_workers() as client:
        before = client.run(heavy_modules)
        found = mo.pca({"b": Watched.block(stores["b"], tmp_path)}, 3)
        assert client.run(heavy_modules) == before
    assert_same_fit(found, expected)
    assert readers(tmp_path) == {process.pid for process in processes.workers()}
    assert (found.run.passes, found.run.bytes_read) == (expected.run.passes, expected.run.bytes_read)


def test_blas_has_one_thread_inside_a_task_and_is_left_as_it_was(on_workers):
    with on_workers() as client:
        before = client.run(blas_threads)
        assert set(reduce_pieces(blas_threads, None, range(4))["threads"]) == {1}
        assert client.run(blas_threads) == before


def test_tall_data_with_covariates(on_workers, tmp_path, large_data_routes):
    frames = planted(n=900, sizes=(30, 40))
    blocks = {name: mo.ingest(frame, tmp_path / name, chunks=(48, 64)) for name, frame in frames.items()}
    age = pd.DataFrame({"age": np.random.default_rng(0).normal(size=900)}, frames["a"].index)
    data = mo.Omics(blocks, covariates=age)
    expected = mo.pca(data, 3, select_features=10)
    with on_workers():
        assert_same_fit(mo.pca(data, 3, select_features=10), expected)


def test_blocks_in_memory_and_small_tables_stay_with_the_client(on_workers, stores, tmp_path, large_data_routes):
    frames = planted(n=120, sizes=(300, 20_000, 200))
    frames["c"].to_csv(tmp_path / "c.csv")
    data = mo.Omics({"a": stores["a"], "b": frames["b"], "c": tmp_path / "c.csv"})
    expected = mo.pca(data, 2, select_features=30)
    with on_workers() as client:
        before = sum(sent(client))
        found = mo.pca(data, 2, select_features=30)
        assert sum(sent(client)) - before < 0.2 * frames["b"].to_numpy().nbytes
    assert_same_fit(found, expected)


def test_data_in_memory_need_no_worker(frames, tmp_path):
    empty = Processes(tmp_path)
    try:
        with connect(scheduler_file=empty.file):
            found = mo.pca(frames, 2)
    finally:
        empty.stop()
    assert_same_fit(found, mo.pca(frames, 2))


@pytest.mark.parametrize("visible", [True, False])
def test_a_large_scratch_copy_goes_to_workers_if_they_see_it(on_workers, stores, tmp_path, monkeypatch, visible):
    monkeypatch.setattr(jobs, "SMALL_SCRATCH_BYTES", 0)
    expected = mo.pca({"a": stores["a"]}, 2)
    with on_workers(), running("test") as job:
        if not visible:
            monkeypatch.setattr(job.cluster, "blind_to", lambda source: {"a worker": "No such file"})
        assert_same_fit(mo.pca({"a": Staged.block(stores["a"], tmp_path)}, 2), expected)
        [copy] = job.staged.values()
        assert job.admit(copy) == job.plan.on_cluster == visible


def test_relative_paths_mean_the_clients_folder(on_workers, stores, monkeypatch):
    monkeypatch.chdir(stores["a"].parent)
    expected = mo.pca({"a": "a.zarr"}, 2)
    with on_workers():
        assert_same_fit(mo.pca({"a": "a.zarr"}, 2), expected)


def test_data_that_workers_cannot_see_are_named_in_the_first_pass(on_workers, frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("values.npy", values := frames["a"].to_numpy().T)
    in_this_process = mo.ingest(frames["a"], f"memory://{tmp_path.name}/a.zarr")
    with on_workers():
        for block in (mo.Block(Relative(values)), in_this_process):
            with running("test") as job, pytest.raises(FileNotFoundError, match=r"Block 'rna' can be read here, but"):
                mo.pca({"rna": block}, 2)
            assert job.bytes_read == 0
        with pytest.raises(FileNotFoundError, match=r"worker at tcp://127.0.0.1:\d+ cannot see it"):
            mo.ingest(in_this_process, tmp_path / "copy.zarr")
        with pytest.raises(FileNotFoundError, match="cannot see it"):
            mo.verify(f"memory://{tmp_path.name}/a.zarr")
    assert not os.path.exists(tmp_path / "copy.zarr")


@pytest.mark.parametrize("fault", ["first chunk", "later chunk", "infinite cell"])
def test_errors_in_tasks_arrive_as_on_threads(on_workers, stores, frames, tmp_path, fault):
    if fault == "infinite cell":
        frame = frames["b"].copy()
        frame.iloc[7, 300] = np.inf
        np.save(path := tmp_path / "b.npy", np.asfortranarray(frame))
    else:
        path = shutil.copytree(stores["b"], tmp_path / "b.zarr")
        (path / f"matrix/c/{0 if fault == 'first chunk' else 7}/0").unlink()
    with pytest.raises((OSError, ValueError), match=r"is missing|is inf") as threaded:
        mo.pca({"rna": path}, 2)
    with on_workers(), pytest.raises(threaded.type) as distributed:
        mo.pca({"rna": path}, 2)
    assert str(distributed.value) == str(threaded.value)


def test_ingest_and_verify(on_workers, stores, tmp_path):
    expected = mo.ingest(stores["b"], tmp_path / "threads.zarr", chunks=(32, 64))
    with on_workers():
        found = mo.ingest(Watched.block(stores["b"], tmp_path / "log"), tmp_path / "workers.zarr", chunks=(32, 64))
        assert mo.verify(tmp_path / "workers.zarr").n_files > 32
    assert found.source.fingerprint() == expected.source.fingerprint()
    assert readers(tmp_path / "log") - {os.getpid()}
