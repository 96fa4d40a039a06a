import pytest

from tests.forecasts.support import Runs


@pytest.fixture
def runs(tmp_path, clock, caplog):
    yield Runs(tmp_path, clock)
    assert "while forecasting" not in "".join(record.getMessage() for record in caplog.get_records("call"))
