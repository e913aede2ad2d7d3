"""Workers and clients that die or arrive while a job runs."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import moss_ooc as mo
from moss_ooc.engine import cluster, dispatch
from tests.cluster.processes import environment
from tests.cluster.sources import Blocking, Killing, assert_same_fit, readers, wait_for

pytestmark = pytest.mark.usefixtures("small_tiles", "large_data_routes")

SCRIPT = """
import sys
import moss_ooc as mo
from moss_ooc.engine.cluster import connect
from moss_ooc.prepare.prepared import Prepared
from tests.cluster.sources import Blocking

scheduler, store, folder = sys.argv[1:]
Prepared.gram_fits = lambda self: False
with connect(scheduler_file=scheduler), mo.options(checkpoint=folder + "/checkpoint"):
    mo.pca({"b": Blocking.block(store, folder, at=[4])}, 3)
"""


@pytest.mark.parametrize("operands", ["in the graph", "scattered", "scattered, in many tasks"])
def test_a_worker_is_killed_in_a_pass(on_workers, processes, stores, tmp_path, monkeypatch, operands):
    expected = mo.pca(stores, 3, select_features=40)
    monkeypatch.setattr(dispatch, "_KEPT_BYTES", 1e9 if operands == "in the graph" else 0)
    monkeypatch.setattr(dispatch, "_INLINE_BYTES", 1e9 if operands == "in the graph" else 0)
    monkeypatch.setattr(dispatch, "BATCH_BYTES", 1 if "many" in operands else 1e9)
    with on_workers():
        found = mo.pca(stores | {"b": Killing.block(stores["b"], tmp_path, at=[4])}, 3, select_features=40)
    assert len(processes.workers()) == 1
    assert_same_fit(found, expected)
    assert found.run.bytes_read == expected.run.bytes_read


def test_a_job_waits_for_its_first_worker_and_uses_one_that_joins(on_workers, processes, stores, tmp_path):
    expected = mo.pca({"b": stores["b"]}, 3)
    with on_workers(0) as client, ThreadPoolExecutor(1) as pool:
        fit = pool.submit(mo.pca, {"b": Blocking.block(stores["b"], tmp_path, at=[2])}, 3)
        first = processes.add_worker()
        wait_for((tmp_path / "blocked").exists)
        second = processes.add_worker()
        client.wait_for_workers(2)
        (tmp_path / "go").touch()
        assert_same_fit(fit.result(), expected)
    assert readers(tmp_path) == {first.pid, second.pid}


def test_attempts_at_a_pass_are_bounded(on_workers, stores, monkeypatch):
    attempts = []

    def lose(*_):
        attempts.append(1)
        raise dispatch.WorkerLost

    monkeypatch.setattr(cluster, "run_graph", lose)
    with on_workers(), pytest.raises(OSError, match="Workers were lost in each of 5 attempts"):
        mo.pca(stores, 2)
    assert len(attempts) == 5


def test_a_killed_client_resumes(on_workers, processes, stores, tmp_path):
    expected = mo.pca({"b": stores["b"]}, 3)
    with on_workers():
        arguments = [sys.executable, "-c", SCRIPT, processes.file, stores["b"], tmp_path]
        with subprocess.Popen(arguments, env=environment()) as script:
            try:
                wait_for(lambda: (tmp_path / "blocked").exists() or script.poll() is not None)
            finally:
                script.kill()
        (tmp_path / "go").touch()
        with mo.options(checkpoint=tmp_path / "checkpoint"):
            found = mo.pca({"b": stores["b"]}, 3)
    assert_same_fit(found, expected)
    assert found.run.passes == expected.run.passes - 3
