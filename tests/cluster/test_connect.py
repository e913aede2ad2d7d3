"""Ways to reach a cluster."""

import json
import socket

import psutil
import pytest

from moss_ooc.engine import cluster
from moss_ooc.engine.cluster import connect
from moss_ooc.engine.reduction import active_client


def listeners():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {
        each.laddr
        for own in processes
        if own.status() != "zombie"
        for each in own.net_connections()
        if each.status == "LISTEN"
    }


def test_a_cluster_that_we_start_listens_on_loopback_only_and_ends():
    before = listeners()
    with connect(workers=2) as client:
        assert active_client() is client
        assert list(client.nthreads().values()) == [1, 1]
        opened = listeners() - before
    assert len(opened) >= 5
    assert {address.ip for address in opened} == {"127.0.0.1"}
    assert active_client() is None


def test_by_address(on_workers, processes):
    with on_workers():
        address = json.loads(processes.file.read_text())["address"]
    with connect(address) as client:
        assert len(client.nthreads()) == 2


def test_without_arguments_nothing_changes():
    with connect() as client:
        assert client is active_client() is None


def test_clear_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    (tmp_path / "other.json").write_text("{}")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        for arguments, error, words in [
            ({"scheduler": address}, ConnectionError, f"No Dask scheduler answers at {address}"),
            ({"scheduler": "127.0.0.1"}, ValueError, "is not a scheduler's address"),
            ({"scheduler_file": tmp_path / "absent.json"}, FileNotFoundError, "absent.json does not exist"),
            ({"scheduler_file": tmp_path / "other.json"}, ValueError, "is not a scheduler file"),
            ({"scheduler": address, "workers": 2}, ValueError, "only one of"),
            ({"workers": 0}, ValueError, "at least 1"),
        ]:
            with pytest.raises(error, match=words), connect(**arguments):
                pass
            assert active_client() is None
