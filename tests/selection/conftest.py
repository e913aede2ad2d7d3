import pytest

from moss_ooc.prepare import prepared


@pytest.fixture
def no_room_for_candidates(monkeypatch, large_data_routes):
    """Call it, and later fits read their candidates from the blocks at every step."""
    return lambda: monkeypatch.setattr(prepared, "_HELD_SHARE", 0)


@pytest.fixture(params=["small", "large"])
def route(request):
    if request.param == "large":
        request.getfixturevalue("large_data_routes")
    return request.param
