import os

import pytest

from tests.bedrock.conftest import server

__all__ = ["server"]


@pytest.fixture(scope="session")
def litellm():
    """Imported on first use, which takes seconds, and with its downloads off."""
    os.environ.update(LITELLM_OFFLINE_MODE="true", LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="true")
    module = pytest.importorskip("litellm")
    module.telemetry, module.suppress_debug_info = False, True
    return module
