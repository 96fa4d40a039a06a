import pytest

import cachemeter
from checks.frameworks.loopback import _server, provider  # noqa: F401
from tests.support import Telemetry


@pytest.fixture(scope="session", autouse=True)
def _no_upload():
    import agents

    agents.set_trace_processors([])


@pytest.fixture
def telemetry(caplog):
    made = Telemetry()
    made.instrument()
    yield made
    cachemeter.uninstrument()
    assert [record.message for record in caplog.get_records("call") if record.name == "cachemeter"] == []
