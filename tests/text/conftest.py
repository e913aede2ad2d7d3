import pytest

from tests.text.helpers import READERS, use_reader


@pytest.fixture(params=READERS)
def reader(request):
    """Runs a test on the path of small files, and on that of large ones."""
    with use_reader(request.param):
        yield


@pytest.fixture
def write(tmp_path):
    def save(content, name="table.txt"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
