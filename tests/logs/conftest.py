import pytest

from cachemeter import read_report
from tests.logs.support import save


@pytest.fixture
def report_of(tmp_path):
    return lambda entries, **options: read_report(save(tmp_path / "log.jsonl", entries), **options)
