"""`--by`: every call is in one row."""

import json
import random
import re
import time

import pytest

import cachemeter
from cachemeter import read_report
from cachemeter.cli import main
from cachemeter.report import breakdown
from tests.records.support import files, lines, worker
from tests.support import CLAUDE, GPT, chat_usage, claude_usage
from tests.test_prices import chat, claude

pytestmark = pytest.mark.usefixtures("clock")
SMALL_CALL = 0.003 + 5 * 15 / 1e6


def bills(report):
    return [(row.name, row.calls, pytest.approx(row.total_usd.value)) for row in report.by.rows]


def assert_rows_add_up(report):
    assert sum(row.calls for row in report.by.rows) == report.total_calls
    for name in "input_tokens", "spent_usd", "output_tokens", "output_usd", "total_usd":
        assert sum(getattr(row, name).value for row in report.by.rows) == pytest.approx(getattr(report, name).value)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    with worker(tmp_path) as telemetry, cachemeter.turn("search", tags={"tenant": "<b>acme", "model": "fast"}):
        claude(telemetry, claude_usage(1000, 0, 0))
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.version=2.0")
    with worker(tmp_path) as telemetry, cachemeter.turn("answer"):
        chat(telemetry, chat_usage(1000, 0), GPT)
        with cachemeter.turn(tags={"tenant": "talker", "conversation": "c1"}):
            claude(telemetry, claude_usage(10, 0, 0, output_tokens=1000))
    return tmp_path


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("site", [("answer", 2, 0.01707), ("search", 1, SMALL_CALL)]),
        ("model", [(CLAUDE, 2, 0.01503 + SMALL_CALL), (GPT, 1, 0.00204)]),
        ("release", [("2.0", 2, 0.01707), ("(none)", 1, SMALL_CALL)]),
        ("tenant", [("talker", 1, 0.01503), ("<b>acme", 1, SMALL_CALL), ("(none)", 1, 0.00204)]),
        ("tag:model", [("(none)", 2, 0.01707), ("fast", 1, SMALL_CALL)]),
        ("gen_ai.conversation.id", [("c1", 1, 0.01503), ("(none)", 2, 0.00204 + SMALL_CALL)]),
    ],
)
def test_each_dimension(folder, by, expected):
    report = read_report(folder, by=by)
    assert bills(report) == expected
    assert_rows_add_up(report)


def test_the_text_the_json_and_the_page(folder, tmp_path_factory, capsys):
    out = tmp_path_factory.mktemp("out")
    assert main(["report", "--by", "tenant", "--json", f"{out}/r.json", "--html", f"{out}/r.html", str(folder)]) == 0
    (line,) = [line for line in capsys.readouterr().out.splitlines() if "talker" in line]
    assert line.split()[:2] == ["talker", "1"] and "$0.0150" in line
    first = json.loads((out / "r.json").read_text())["by"]["rows"][0]
    assert (first["name"], first["output_tokens"]["value"]) == ("talker", 1000)
    page = (out / "r.html").read_text()
    assert "talker" in page and "&lt;b&gt;acme" in page and "<b>acme" not in page


def test_a_misspelt_tag_gets_those_that_exist(folder, capsys):
    assert main(["report", "--by", "tennant", str(folder)]) == 2
    assert "no call has the tag 'tennant'. The tags are: conversation, model, tenant." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("zone", "name", "days"),
    [("UTC0", "UTC", [("2027-01-02", 2)]), ("JST-9", "JST", [("2027-01-02", 1), ("2027-01-03", 1)])],
)
def test_a_day_is_local_and_says_so(tmp_path, clock, zone, name, days):
    with worker(tmp_path) as telemetry:
        claude(telemetry, claude_usage())  # at 14:26 UTC
        clock.now += 3600
        claude(telemetry, claude_usage(output_tokens=9999))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        report = read_report(tmp_path, by="day")
    time.tzset()
    assert [(row.name, row.calls) for row in report.by.rows] == days
    assert f"time zone {name}" in str(report)


def test_a_tenant_whose_input_has_only_a_bound_is_not_ranked_as_free(tmp_path):
    with worker(tmp_path) as telemetry:
        with cachemeter.turn(tags={"tenant": "small"}):
            claude(telemetry, claude_usage())
        with cachemeter.turn(tags={"tenant": "large"}):
            chat(telemetry, {"prompt_tokens": 100_000, "completion_tokens": 0}, GPT)
    report = read_report(tmp_path, by="tenant")
    assert max(map(len, str(report).splitlines())) <= 80 and re.search(r"large .* up to \$0.2000", str(report))
    large, _ = report.by.rows
    assert large.name == "large" and not large.total_usd.is_known


def record_tenants(folder, tenants):
    """One real record, stored again for each tenant in turn. The prompt is left out to save time."""
    with worker(folder) as telemetry:
        claude(telemetry, claude_usage(1000, 0, 0))
    (file,) = files(folder)
    (line,) = lines(file)
    del line["call"]["prompt"]
    with file.open("w") as stored:
        for number, tenant in enumerate(tenants, 1):
            moment = [line["ended"][0], number]
            call = line["call"] | {"tags": {"tenant": tenant}, "sent": moment}
            print(json.dumps(line | {"number": number, "ended": moment, "call": call}), file=stored)


def test_the_costliest_of_ten_thousand_tenants_comes_last_and_is_found(tmp_path):
    record_tenants(tmp_path, [*(f"tenant-{number}" for number in range(10_000)), "tenant-9999"])
    report = read_report(tmp_path, by="tenant")
    assert bills(report)[0] == ("tenant-9999", 2, 2 * SMALL_CALL)
    assert len(report.by.rows) == 10_000 and not any(row.is_partial for row in report.by.rows)
    assert_rows_add_up(report)
    assert report.by.unlisted.calls + sum(row.calls for row in report.by.rows[:20]) == 10_001
    assert "tenant-9999" in str(report) and "9,980 more" in str(report) and len(report.to_html()) < 2_000_000


@pytest.mark.parametrize("order", ["first", "last", "shuffled", "spread"])
def test_past_the_limit_a_large_spender_is_kept_and_rows_add_up(tmp_path, monkeypatch, order):
    monkeypatch.setattr(breakdown, "MAX_NAMES", 20)
    others, large = [f"tenant-{number}" for number in range(300)], ["large"] * 10
    tenants = [*large, *others] if order == "first" else [*others, *large]
    if order == "shuffled":
        random.Random(1).shuffle(tenants)
    if order == "spread":  # Each of its calls is folded before the next, unless that is remembered.
        tenants = [name for start in range(0, 300, 30) for name in ("large", *others[start : start + 30])]
    record_tenants(tmp_path, tenants)
    report = read_report(tmp_path, by="tenant")
    first, *_, last = report.by.rows
    assert (first.name, last.name) == ("large", "(others)") and len(report.by.rows) <= 21
    assert first.is_partial == (first.calls < 10)
    assert_rows_add_up(report)


@pytest.mark.parametrize(
    ("zone", "first_call", "name"),
    [
        ("IST-5:30", 1_798_900_000, "IST"),
        ("<-03>3", 1_798_900_000, "UTC-03:00"),
        ("EST5EDT,M3.2.0,M11.1.0", 1_804_700_000, "EST/EDT"),
        ("EST5EDT,M3.2.0,M11.1.0", 1_825_300_000, "EDT/EST"),
    ],
)
def test_the_days_over_time_are_those_of_the_bill_by_day(tmp_path, clock, zone, first_call, name):
    clock.now = first_call
    with worker(tmp_path) as telemetry:
        for _ in range(40):
            claude(telemetry, claude_usage())
            clock.now += 5 * 3600
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        report = read_report(tmp_path, by="day")
        text, page, began = str(report), report.to_html(), time.strftime("%F %H:%M", time.localtime(first_call))
        starts = {time.strftime("%H:%M", time.localtime(period.start)) for period in report.periods}
    time.tzset()
    over_time = re.findall(r"^  (\S+) +(\d+) ", text.partition("Over time, per day")[2], re.MULTILINE)
    assert over_time == [(row.name, str(row.calls)) for row in report.by.rows]
    assert starts == {"00:00", "12:00"} and f"period    {began} to" in text
    assert f"from ({name})" in text and f"Times are {name}." in page and not re.search(r"UTC(?!-)", text + page)


def test_the_json_has_each_call_once_under_a_name_of_its_own(tmp_path):
    record_tenants(tmp_path, [*map(str, range(25)), "(none)", ""])
    by = json.loads(read_report(tmp_path, by="tenant").to_json())["by"]
    assert by.keys() == {"dimension", "time_zone", "rows"}
    assert len({row["name"] for row in by["rows"]}) == sum(row["calls"] for row in by["rows"]) == 27
