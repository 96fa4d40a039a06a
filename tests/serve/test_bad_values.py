"""What is acknowledged is read again at every start, so no value in it may stop the report."""

import copy
import json
import math

import pytest

from cachemeter import read_report
from cachemeter.replay.readers.records import Records
from cachemeter.serve.follower import Follower
from cachemeter.serve.protocol import Refusal
from cachemeter.serve.writer import JournalWriter
from tests.logs import support as logs
from tests.serve.support import JSON

VALUES = [0, -1, 10**400, 2**63, 1.7e308, 9.9e10, "", "\x1b[2J<b>", "x" * 5000, None, [], {}]


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))
    else:
        yield path


def with_value(original, path, value):
    holder = changed = copy.deepcopy(original)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return changed


def check(folder, clock, signal, requests):
    folder.mkdir()
    journal = JournalWriter(folder)
    for request in requests:
        try:
            journal.take(signal, json.dumps(request).encode(), JSON, "")
        except Refusal as refusal:
            assert refusal.status == 400
    clock.now += 60
    follower = Follower(journal, Records(), 0)
    while follower.work():
        pass
    report = follower.report()
    assert report.total_calls > 20
    assert all(abs(value) < 2**63 and math.isfinite(value) for value in follower.read_metrics().series.values())
    json.dumps(report.to_dict(), allow_nan=False)
    assert "\x1b" not in report.to_html() + str(report) and "x" * 500 not in report.to_json()
    assert read_report(folder).to_json() == report.to_json()


@pytest.mark.parametrize("value", VALUES, ids=lambda value: repr(value)[:9])
def test_in_a_record(tmp_path, workers, clock, caplog, value):
    lines = [json.loads(event.log_record.body) for event in workers.chat([1, 2], with_a_clock=True).events]
    requests = []
    for number, path in enumerate(places(lines[1])):
        first, second = (line | {"worker": f"{number:012}"} for line in lines)
        bodies = first, with_value(second, path, value)
        events = [{"eventName": "cachemeter.record", "body": {"stringValue": json.dumps(body)}} for body in bodies]
        requests.append({"resourceLogs": [{"scopeLogs": [{"logRecords": events}]}]})
    check(tmp_path / "served", clock, "logs", requests)
    assert not caplog.text


@pytest.mark.parametrize("value", [*VALUES, math.nan, "\ud800"], ids=lambda value: ascii(value)[:9])
def test_in_a_span(tmp_path, clock, caplog, value):
    (call,) = logs.chat(1)
    sample = logs.official_spans(call)
    requests = [
        with_value(
            logs.official_spans(call._replace(response=call.response | {"id": f"msg_{number:020}"})), path, value
        )
        for number, path in enumerate(places(sample))
    ]
    check(tmp_path / "served", clock, "traces", requests)
    assert not caplog.text
