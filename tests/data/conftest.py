import pytest

from helpers import read_pairs


@pytest.fixture
def read(tmp_path):
    """Saves a file, and reads its pairs."""

    def read(name, content, **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_pairs(tmp_path / name, **settings)

    return read
