import pytest

from tests.bedrock.conftest import server
from tests.gemini.support import client_for

__all__ = ["server"]


@pytest.fixture
def client(server):
    with client_for(server) as made:
        yield made
