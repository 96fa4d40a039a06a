from types import SimpleNamespace

import pytest

from cachemeter.simulator import SimulatedProvider, serve


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


@pytest.fixture
def provider(clock):
    return SimulatedProvider(lambda: clock.now)


@pytest.fixture
def base_url(provider):
    with serve(provider) as url:
        yield url
