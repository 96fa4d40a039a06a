import pytest

from tests.serve.support import Server, Workers


@pytest.fixture
def server(tmp_path, clock):
    with Server(tmp_path / "served", clock) as running:
        yield running


@pytest.fixture
def workers(tmp_path, clock, monkeypatch):
    return Workers(tmp_path / "own", clock, monkeypatch)
