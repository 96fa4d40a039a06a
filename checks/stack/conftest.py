import pytest

pytest.register_assert_rewrite("checks.stack.workers")

from checks.stack.prometheus import otlp_receiver, prometheus  # noqa: E402


@pytest.fixture(scope="session")
def url(tmp_path_factory):
    """Of a running Prometheus."""
    with prometheus(tmp_path_factory.mktemp("prometheus")) as address:
        yield address


@pytest.fixture(scope="session")
def otlp(url):
    with otlp_receiver(url) as endpoint:
        yield endpoint
