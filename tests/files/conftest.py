import pytest

from ocostream_connectors.files.read import delimited, jsonlines


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_LARGEST_BLOCK", 4000)
    monkeypatch.setattr(jsonlines, "_BLOCK", 4000)
