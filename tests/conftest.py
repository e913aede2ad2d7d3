from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference outputs and real data that may lie beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture
def small_tiles(monkeypatch):
    """Send small data through many tiles and tasks."""
    from moss_ooc.engine import plan, tiling

    monkeypatch.setattr(tiling, "TILE_BYTES", 1)
    monkeypatch.setattr(tiling, "TILE_SAMPLES", 64)
    monkeypatch.setattr(plan, "SMALLEST_TASK_BYTES", 1)


@pytest.fixture
def large_data_routes(monkeypatch):
    """Send small data the way that large data go: block Krylov, and screened candidates."""
    from moss_ooc.engine.operator import Operator
    from moss_ooc.linalg import screening
    from moss_ooc.prepare.prepared import Prepared

    monkeypatch.setattr(screening, "WHOLE_CELLS", 0)
    for operator in (Operator, Prepared):
        monkeypatch.setattr(operator, "gram_fits", lambda self: False)


@pytest.fixture(scope="session")
def workers():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0"
    ) as local:
        yield local


@pytest.fixture
def cluster(workers):
    """An active client of two worker processes."""
    from distributed import Client

    with Client(workers) as client:
        yield client
