"""Log files as people keep them, damaged ones, and hostile ones."""

import gzip
import json
import random
import shutil
import tracemalloc

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from cachemeter import read_report
from cachemeter.cli import main
from cachemeter.replay.readers import entries as entries_module
from cachemeter.replay.unpacking import zstd
from tests.logs import support as logs
from tests.logs.support import AS_SENT, RESHAPED, chat, figures, save, totals
from tests.records.support import skipped
from tests.support import Telemetry

FORMS = [logs.official_spans, logs.jaeger_download, logs.litellm_payload, logs.bedrock_entry, logs.plain_entry]


def lines(entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


RESAVED = {
    "windows": lambda entries: ("\ufeff" + lines(entries).replace("\n", "\r\n")).encode(),
    "old-mac": lambda entries: lines(entries).replace("\n", "\r").encode(),
    "powershell": lambda entries: lines(entries).encode("utf-16"),
    "joined": lambda entries: "".join(f"\ufeff{json.dumps(entry)}" for entry in entries).encode(),
    "blank-lines": lambda entries: ("\n\n" + lines(entries).replace("\n", " \n\n")).encode(),
    "array": lambda entries: json.dumps(entries).encode(),
    "pretty-array": lambda entries: json.dumps(entries, indent=2, sort_keys=True).encode(),
    "each-pretty": lambda entries: "\n".join(json.dumps(entry, indent="\t") for entry in entries).encode(),
    "gzip-members": lambda entries: b"".join(gzip.compress(lines([entry]).encode()) for entry in entries),
    "gzip-twice": lambda entries: gzip.compress(gzip.compress(lines(entries).encode())),
    "numbers-as-text": lambda entries: lines(json.loads(json.dumps(entries), parse_int=str)).encode(),
    "zstd": lambda entries: zstd().compress(lines(entries).encode()),
    "nan-and-surrogate": lambda entries: lines(e | {"note": [float("nan"), "\ud83d"]} for e in entries).encode(),
}


@pytest.fixture(scope="module")
def calls():
    return chat(clock=True)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("chunk", [1024 * 1024, 777])
def test_a_file_as_people_keep_it(tmp_path, monkeypatch, calls, form, chunk):
    entries = list(map(form, calls))
    clean = read_report(save(tmp_path / "log", entries))
    monkeypatch.setattr(entries_module, "_CHUNK", chunk)
    for name, resave in RESAVED.items():
        (tmp_path / "log").write_bytes(resave(entries))
        assert read_report(tmp_path / "log") == clean, name


@pytest.mark.parametrize("pack", [bytes, lambda data: zstd().compress(data)])
@pytest.mark.parametrize("as_json", [False, True])
def test_the_collectors_framed_files(tmp_path, calls, pack, as_json):
    telemetry, frames = Telemetry(), []
    for call in calls:
        usage = logs.genai_usage(call)
        telemetry.tracer_provider.get_tracer(logs.SDK).start_span("chat", attributes=usage).end()
        spans = telemetry.spans[-1:]
        frames.append(
            pack(json.dumps(logs.otlp_batch(spans)).encode() if as_json else encode_spans(spans).SerializeToString())
        )
    data = b"".join(len(frame).to_bytes(4, "big") + frame for frame in frames)
    (tmp_path / "traces").write_bytes(data)
    assert figures(read_report(tmp_path)) == totals(calls)
    (tmp_path / "traces").write_bytes(data[:-9])
    assert (figures(report := read_report(tmp_path)), skipped(report)) == (totals(calls[:3]), {"damaged-line": 1})


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("damaged", [0, 1, 3])
def test_a_cut_line_costs_one_call_and_is_named(tmp_path, calls, form, damaged):
    texts = [json.dumps(form(call)) for call in calls]
    for left in 1, 9, 18, 19, 300, len(texts[damaged]) // 2:
        (tmp_path / "log").write_text(
            "\n".join(text[: left if at == damaged else None] for at, text in enumerate(texts))
        )
        report = read_report(tmp_path)
        assert figures(report) == totals([call for at, call in enumerate(calls) if at != damaged]), left
        ((reason, count, (place,)),) = report.skipped
        assert (reason, count) == ("damaged-line", 1) and f"log:{damaged + 1} (" in place


def test_a_pretty_document_that_breaks_off_keeps_what_came_before(tmp_path, calls):
    text = json.dumps({"data": [logs.jaeger_download(call)["data"][0] for call in calls]}, indent=2)
    (tmp_path / "log").write_text(text[:-900])
    assert (figures(report := read_report(tmp_path)), skipped(report)) == (totals(calls[:3]), {"damaged-line": 1})


def test_a_stray_line_before_a_pretty_list(tmp_path, calls):
    (tmp_path / "log").write_text("Fetching...\n" + json.dumps(list(map(logs.plain_entry, calls)), indent=2))
    assert (figures(report := read_report(tmp_path)), skipped(report)) == (totals(calls), {"damaged-line": 1})


def test_gzip_that_breaks_off_keeps_what_came_before(tmp_path, calls):
    (tmp_path / "log.gz").write_bytes(gzip.compress(lines(map(logs.plain_entry, calls)).encode())[:-200])
    report = read_report(tmp_path)
    assert report.total_calls == 3 and "unreadable-file" in skipped(report)


def test_an_entry_that_cannot_be_used_is_named_with_its_cause(tmp_path, calls):
    entries = [logs.plain_entry(calls[0]), logs.plain_entry(calls[1], time="at noon"), {"level": "info"}]
    ((_, count, places),) = read_report(save(tmp_path / "log", entries)).skipped
    assert count == 2 and places[0].endswith("log:2 (time is not a time in ISO 8601 or from the epoch)")
    assert places[1].endswith("log:3 (JSON of no known format)")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (lambda: b"name,tokens\na,1\n", "log:1 (not JSON"),
        (lambda: b'{"level": "info"}\n' * 5000, "no known format"),
        (lambda: b"[" * 100_000, "1,000 levels"),
        (lambda: b'{"a":' * 100_000, "1,000 levels"),
        (lambda: b'{"data":[' * 100_000, "1,000 levels"),
        (lambda: gzip.compress(b"\n" * 2**23) * 2000, "500 times"),
        (lambda: gzip.compress(b'{"a":"') + gzip.compress(b"a" * 2**23) * 2000, "500 times"),
        (lambda: gzip.compress(gzip.compress(b"\0" * 2**23) * 2000), "500 times"),
        (lambda: gzip.compress(b'{"resourceMetrics": [], "note": "none"}\n' * 2**17) * 50, "an entry a byte"),
        (lambda: zstd().compress(b" " * 2**24) * 2000, "5,000"),
        (lambda: b'{"time": "' + b"a" * 2**22, "128 MB"),
    ],
)
def test_other_and_hostile_files_are_refused(tmp_path, monkeypatch, capsys, content, complaint):
    monkeypatch.setattr(entries_module, "MOST_CHARACTERS", 2**21 if complaint == "128 MB" else 2**27)
    (tmp_path / "log").write_bytes(content())
    assert main(["report", str(tmp_path)]) == 2
    assert complaint in (error := capsys.readouterr().err) and error.count("\n") == 1


@pytest.mark.parametrize("form", [*AS_SENT, *RESHAPED, logs.batch_result])
def test_no_damage_to_a_value_breaks_a_report(report_of, form, caplog):
    rng, whole = random.Random(0), list(map(form, chat(2)))

    def spoiled(value):
        if rng.random() < 0.02:
            return rng.choice((None, -1, 0, True, 10**30, "", "\ud83d", "http://[", "//a:b", [], {}, [0, 1], 1e300))
        if isinstance(value, dict):
            return {key: spoiled(item) for key, item in value.items()}
        if isinstance(value, str) and value.startswith(("[{", '{"')):
            return json.dumps(spoiled(json.loads(value)))
        return [spoiled(item) for item in value] if isinstance(value, list) else value

    for _ in range(30):
        report = report_of(spoiled(entry) for entry in whole * 3)
        json.loads(report.to_json(), parse_constant=pytest.fail)
        str(report).encode()
    assert not caplog.messages


def test_a_large_document_is_read_an_entry_at_a_time(tmp_path):
    event = {"message": json.dumps({"resourceMetrics": [], "note": "a" * 50_000})}
    (tmp_path / "log").write_text(json.dumps({"events": [event] * 600}, indent=1))
    read_report(save(tmp_path / "first", map(logs.plain_entry, chat(1))))
    tracemalloc.start()
    try:
        report, peak = read_report(tmp_path), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (report.total_calls, report.skipped) == (1, ()) and peak < (tmp_path / "log").stat().st_size / 3


@pytest.mark.parametrize(("form", "kind"), [("zip", "zip"), ("tar", "tar"), ("gztar", "tar"), ("xztar", "xz")])
def test_an_archive_is_refused_whole(tmp_path, calls, form, kind):
    save(tmp_path / "logs" / "log", map(logs.plain_entry, calls))
    report = read_report(shutil.make_archive(tmp_path / "archive", form, tmp_path / "logs"))
    assert report.total_calls == 0 and f"a {kind} file: unpack it" in report.skipped[0].places[0]


def test_links_to_folders_are_followed_once(tmp_path, calls):
    save(tmp_path / "elsewhere" / "log", map(logs.plain_entry, calls))
    (top := tmp_path / "top").mkdir()
    (top / "link").symlink_to(tmp_path / "elsewhere")
    (top / "loop").symlink_to(top)
    assert (figures(report := read_report(top)), skipped(report)) == (totals(calls), {})


def test_a_call_that_a_busy_log_repeats_an_hour_later_counts_once(report_of, calls):
    def entry(number, seconds):
        call = calls[0]
        request, response = call.request | {"system": "Hi"}, call.response | {"id": f"msg_{number:020}"}
        return logs.plain_entry(call._replace(time=call.time + seconds, request=request, response=response))

    assert report_of([*(entry(number, number / 2) for number in range(5200)), entry(0, 3600)]).total_calls == 5200


def test_calls_far_apart_among_an_applications_other_entries(report_of, calls):
    entries = [entry for call in calls for entry in (logs.plain_entry(call), *[{"level": "info"}] * 1500)]
    assert figures(report_of(entries)) == totals(calls)


@pytest.mark.parametrize("more", [{"end": "n/a"}, {"first_byte": ""}, {"status": "OK"}, {"tags": {"cachemeter": 1}}])
def test_an_odd_optional_field_costs_no_call(report_of, calls, more):
    assert figures(report_of(logs.plain_entry(call, **more) for call in calls)) == totals(calls)


def test_what_a_long_log_lets_go_of_changes_no_total_and_no_loss(tmp_path, monkeypatch):
    system = {"system": next(logs.conversation())["system"]}
    requests = [request | system for seed in range(8) for request in logs.conversation(seed=f"{seed} ")]
    calls = list(logs.sent(requests, gap=1500))
    log = save(tmp_path / "log", [form(call) for call in calls for form in (logs.plain_entry, logs.official_spans)])
    whole = read_report(log)
    monkeypatch.setattr("cachemeter.replay.readers.logs._REMEMBERED", 16)
    monkeypatch.setattr("cachemeter.replay.sweeps._CALLS_BETWEEN_SWEEPS", 1)
    monkeypatch.setattr("cachemeter.engine.tuning.HISTORY_BYTES", 30_000)
    report = read_report(log)
    assert figures(report) == totals(calls) and logs.causes(report) == {"expired"}
    assert (report.lost_usd, report.forecasts) == (whole.lost_usd, whole.forecasts)
