"""Plans against real runs, and the projection for clusters."""

import json
import subprocess
import sys

import numpy as np
import pytest

import moss_ooc as mo
from benchmarks.cost_model import project_pass
from moss_ooc.methods.planning import plan
from tests.cluster.processes import environment
from tests.cluster.sources import Generated, Staged, Watched
from tests.oracle import planted

CALLS = [
    (mo.pca, {"n_components": 3}),
    (mo.pca, {"n_components": 3, "select_features": 200}),
    (mo.pca, {"n_components": 3, "select_features": "auto"}),
    (mo.pca, {"n_components": 3, "folds": 3}),
    (mo.pls, {"response": "c", "n_components": 3}),
    (mo.lrr, {"response": "c", "n_components": 3, "predictor_rank": 4}),
    (mo.lda, {}),
    (mo.pc_cca, {"n_pcs": 3}),
    (mo.ajive, {"ranks": 3}),
    (mo.mofa, {"n_components": 3}),
    (mo.sparse_mcca, {"penalties": 8}),
]
SHAPES = {"short": (150, (6000, 8000, 500)), "wide": (900, (1200, 1500, 1000)), "tall": (8000, (150, 100, 50))}

MEASURE = """
import json, psutil, moss_ooc as mo
from moss_ooc.methods.planning import plan
from tests.cluster.sources import Noise

data = mo.Omics({"a": mo.Block(Noise(200_000, 200, 1000))})
expected = plan("pca", data, 20)
before = psutil.Process().memory_info().rss
mo.pca(data, 20)
peak = next(1024 * int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([expected.memory - before, peak - before]))
"""


@pytest.fixture(scope="module", params=SHAPES)
def data(request):
    return mo.Omics(planted(*SHAPES[request.param], k=4, strength=0.5, dtype=np.float32))


@pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")
@pytest.mark.parametrize(("method", "arguments"), CALLS)
def test_passes_and_bytes_are_near_those_of_the_real_run(data, method, arguments):
    arguments = {"labels": np.arange(data.n_samples) % 3} if method is mo.lda else arguments
    expected = plan(method, data, **arguments)
    run = (mo.cross_validate(method, data, **arguments) if "folds" in arguments else method(data, **arguments)).run
    assert run.passes <= expected.most_passes
    assert 0.5 <= run.passes / expected.passes <= 1.5
    assert 0.45 <= run.bytes_read / expected.bytes_read <= 1.5


@pytest.mark.skipif(sys.platform != "linux", reason="Reads the peak from /proc.")
def test_the_memory_is_near_that_of_the_real_run():
    expected, found = json.loads(subprocess.check_output([sys.executable, "-c", MEASURE], env=environment()))
    assert found > 5e7
    assert 0.5 < found / expected < 1.3


def test_a_plan_reads_and_writes_nothing(stores, tmp_path):
    blocks = {"a": Staged.block(stores["a"], tmp_path / "log"), "b": Watched.block(stores["b"], tmp_path / "log")}
    with mo.options(scratch=tmp_path / "scratch", checkpoint=tmp_path / "checkpoint", threads=2):
        expected = plan("pca", blocks, 2, folds=np.arange(120) % 4)
    assert [path.name for path in tmp_path.rglob("*")] == ["log"]
    assert expected.scratch == 120 * 300 * 8
    assert "4-fold cross-validation of pca on 120 samples x 800 features (768 kB), on 2 threads" in repr(expected)
    assert "scratch disk: 288 kB" in repr(expected)


def test_a_plan_follows_the_cluster(on_workers, stores):
    with on_workers():
        expected = plan(mo.pca, stores)
    assert expected.where == "on 2 worker threads"
    assert expected.worker_memory > 0


def test_what_a_run_would_refuse_is_refused(frames):
    with pytest.raises(ValueError, match="no plan for the method 'ica'"):
        plan("ica", frames)
    with pytest.raises(TypeError, match="response"):
        plan(mo.pls, frames)
    with pytest.raises(ValueError, match="n_components=500 is not possible"):
        plan(mo.pca, frames, 500)
    with pytest.raises(ValueError, match="Ask for 2 to 120"):
        plan(mo.pca, frames, folds=1)
    with mo.options(memory="8GB"), pytest.raises(ValueError, match="The memory budget is too small"):
        plan(mo.pca, {"a": mo.Block(Generated(2_000_000, 1_000, 500))}, 500)


def test_the_projection_names_what_limits_it():
    rates = {"cell_seconds": 2e-10, "task_seconds": 1e-3, "client_seconds": 1e-8, "link_rate": 1e9}
    few, many = (project_pass(workers, storage_rate=2e10, **rates) for workers in (8, 256))
    assert (few.arithmetic, many.arithmetic) == (pytest.approx(12.5), pytest.approx(100 / 256))
    assert (few.storage, many.storage) == (125 / 8, 125 / 20)
    assert many.limit == "storage"
    assert project_pass(256, storage_rate=1e12, **rates).limit == "network"
