import gc

import pytest

from tests.bedrock.server import serving
from tests.bedrock.support import runtime_client


@pytest.fixture
def server():
    gc.freeze()  # tests of dropped streams collect, which takes a second over every SDK's objects
    with serving() as started:
        yield started
    gc.unfreeze()


@pytest.fixture
def bedrock(server):
    return runtime_client(server.url)
