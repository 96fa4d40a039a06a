"""A pytest plugin: the simulated provider on a loopback port, with every SDK pointed at it."""

import os

import pytest

from cachemeter.simulator import SimulatedProvider, serve
from checks.frameworks import environment  # noqa: F401


@pytest.fixture(scope="session")
def _server():
    provider = SimulatedProvider()
    with serve(provider) as url:
        os.environ.update(ANTHROPIC_BASE_URL=url, OPENAI_BASE_URL=f"{url}/v1", AWS_ENDPOINT_URL=url)
        provider.url = url
        yield provider


@pytest.fixture
def provider(_server):
    """With an empty cache and ledger."""
    _server.evict()
    _server.ledger.clear()
    return _server
