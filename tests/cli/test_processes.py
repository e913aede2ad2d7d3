"""The command as a process of its own, and on a cluster."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import moss_ooc as mo
from tests.cli.helpers import BOTH, FIT, assert_same_fit
from tests.cluster.processes import environment

# The real program, which waits for a signal once the checkpoint holds a finished pass. The thread is a long task.
PAUSING = """
import runpy, threading, time
from moss_ooc.engine.checkpoint import Checkpoint
answer = Checkpoint.answer
def pausing(*given):
    answer(*given)
    threading.Thread(target=time.sleep, args=[100]).start()
    print("paused", flush=True)
    time.sleep(100)
Checkpoint.answer = pausing
runpy.run_module("moss_ooc", run_name="__main__")
"""


def imported_by(line):
    command = [sys.executable, "-X", "importtime", "-m", "moss_ooc", *shlex.split(line)]
    ended = subprocess.run(command, env=environment(), capture_output=True, text=True, check=True)
    return {row.rpartition("|")[2].strip() for row in ended.stderr.splitlines()}


@pytest.mark.parametrize("line", ["--help", "fit --help"])
def test_help_loads_no_numerical_library(line):
    assert not imported_by(line) & {"numpy", "pandas", "dask"}


def test_a_fit_without_a_report_loads_only_what_it_uses(cli, study):
    assert not imported_by(f"{FIT} --out run") & {"matplotlib", "sklearn", "distributed", "scipy.stats", "openTSNE"}
    assert Path("run/scores.csv").exists()


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_fit_leaves_only_its_checkpoint_and_resumes(cli, blocks, stop):
    Path("scratch").mkdir()
    line = f"{FIT} --components 2 --select-features 6 --checkpoint kept --scratch scratch --out run"
    with subprocess.Popen(
        [sys.executable, "-c", PAUSING, *shlex.split(line)],
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == "paused\n"
            process.send_signal(stop)
            _, said = process.communicate(timeout=60)
        finally:
            process.kill()

    assert process.returncode == -stop
    assert said.splitlines()[-1].startswith(f"moss-ooc: stopped: by {stop.name}") and "Traceback" not in said
    assert not Path("run").exists() and not any(Path("scratch").iterdir())

    assert "holds an interrupted job" in cli(f"{line} --scale no", status=1).err
    cli(line)
    resumed, afresh = mo.load("run/fit.zarr"), mo.pca(blocks, 2, select_features=6)
    assert_same_fit(resumed, afresh)
    assert resumed.run.passes == afresh.run.passes - 1


def test_a_cluster_gives_the_same_fit(cli, blocks, workers):
    for name, frame in blocks.items():
        mo.ingest(frame, f"{name}.zarr", chunks=(8, 48))
    line = f"fit {BOTH.replace('.csv', '.zarr')} --components 2 --scheduler {workers.scheduler_address}"
    tasks = workers.scheduler.n_tasks

    assert "2 worker threads" in cli(f"{line} --dry-run").out
    cli(f"{line} --no-report --out run")
    assert workers.scheduler.n_tasks > tasks
    assert_same_fit(mo.load("run/fit.zarr"), mo.pca(blocks, 2), atol=1e-6)
