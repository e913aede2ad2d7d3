from contextlib import contextmanager

import pytest

import moss_ooc as mo
from moss_ooc.engine.cluster import connect
from tests.cluster.processes import Processes
from tests.cluster.sources import wait_for
from tests.oracle import planted


@pytest.fixture(scope="package")
def processes(tmp_path_factory):
    started = Processes(tmp_path_factory.mktemp("cluster"))
    yield started
    started.stop()


@pytest.fixture
def on_workers(processes):
    """A context with an active client of exactly this many worker processes."""

    @contextmanager
    def connected(count=2):
        processes.stop(processes.workers()[count:])
        for _ in range(count - len(processes.workers())):
            processes.add_worker()
        wait_for(processes.file.exists)
        with connect(scheduler_file=processes.file) as client:
            wait_for(lambda: len(client.nthreads()) == count)
            yield client

    return connected


@pytest.fixture(scope="package")
def frames():
    return planted(n=120, sizes=(300, 500, 200))


@pytest.fixture(scope="package")
def stores(frames, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    for name, frame in frames.items():
        mo.ingest(frame, folder / f"{name}.zarr", chunks=(48, 128))
    return {name: folder / f"{name}.zarr" for name in frames}
