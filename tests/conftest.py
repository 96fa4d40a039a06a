import os
import time

import pytest

import cachemeter
from cachemeter import guard
from tests.agent import Agent
from tests.support import Clock, Telemetry

for name in [name for name in os.environ if name.startswith(("OTEL_", "CACHEMETER_", "ANTHROPIC_", "OPENAI_"))]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_OFFLINE_MODE="true",
    OTEL_LOGS_EXPORTER="none",
    OTEL_METRICS_EXPORTER="none",
    OTEL_TRACES_EXPORTER="none",
)

pytest_plugins = ["pytester"]


@pytest.fixture(autouse=True)
def _fresh_state():
    guard._said.clear()
    yield
    cachemeter.uninstrument()


@pytest.fixture
def telemetry():
    """cachemeter in observe mode, on in-memory providers. Call `.instrument(...)` to change options."""
    made = Telemetry()
    made.instrument()
    return made


@pytest.fixture
def clock(monkeypatch):
    made = Clock()
    monkeypatch.setattr(time, "time", made)
    return made


@pytest.fixture
def agent():
    return Agent()
