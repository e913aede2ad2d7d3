"""Reads run ahead where they would wait, within the memory plan, and nowhere else."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

import moss_ooc as mo
from moss_ooc.engine import ahead
from moss_ooc.engine.ahead import ReadAhead, read_depth
from tests.cluster.sources import Generated, assert_same_fit, wait_for
from tests.oracle import planted

ORDER = [(slice(start, start + 4), slice(0, 10)) for start in range(0, 40, 4)]


class Logged(Generated):
    def __init__(self, at_url):
        super().__init__(40, 10, 4)
        self.location, self.log = SimpleNamespace(folder=None if at_url else "/data"), []

    def read(self, features, samples, *, verify=True):
        self.log.append((features.start, threading.get_ident()))
        return super().read(features, samples)


def test_reads_from_a_url_run_ahead_by_the_depth_and_no_further():
    source = Logged(at_url=True)
    with ReadAhead(source, ORDER, 3, True) as reader:
        for done, rectangle in enumerate(ORDER, 1):
            np.testing.assert_array_equal(reader.read(*rectangle), Generated.read(source, *rectangle))
            wait_for(lambda: len(source.log) == min(done + 3, len(ORDER)))  # noqa: B023
        np.testing.assert_array_equal(reader.read(*ORDER[0]), Generated.read(source, *ORDER[0]))
    assert sorted(start for start, _ in source.log) == [0, *range(0, 40, 4)]


@pytest.mark.parametrize("cold", [False, True])
def test_a_file_is_read_ahead_only_once_a_read_has_gone_to_the_disk(monkeypatch, cold):
    source = Logged(at_url=False)
    monkeypatch.setattr(ahead, "_disk_reads", lambda: len(source.log) * cold)
    with ReadAhead(source, ORDER, 2, True) as reader:
        for rectangle in ORDER:
            reader.read(*rectangle)
    assert sum(thread != threading.get_ident() for _, thread in source.log) == (8 if cold else 0)


def test_the_depth_fits_the_spare_memory():
    assert [read_depth(Logged(at_url=True), 100, spare) for spare in (-50, 99, 350, 1e9)] == [0, 0, 3, 8]


@pytest.mark.parametrize("n", [100, 700])
def test_fits_that_read_ahead_give_the_same_result(tmp_path, small_tiles, large_data_routes, monkeypatch, n):
    frame, depths = planted(n=n, sizes=(300,))["a"], []
    expected = mo.pca({"a": mo.ingest(frame, tmp_path / "a.zarr", chunks=(48, 64))}, 3, select_features=20)
    pool = ahead.ThreadPoolExecutor
    monkeypatch.setattr(ahead, "ThreadPoolExecutor", lambda depth: depths.append(depth) or pool(depth))
    found = mo.pca({"a": mo.ingest(frame, f"memory://{tmp_path.name}/a.zarr", chunks=(48, 64))}, 3, select_features=20)
    assert_same_fit(found, expected, tol=0)
    assert set(depths) == {8}
