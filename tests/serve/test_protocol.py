"""OTLP over HTTP, and who may use it."""

import base64
import errno
import gzip
import json
import shutil
import threading

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from cachemeter.replay.keys import append_privately
from cachemeter.serve import protocol
from cachemeter.serve.follower import Follower
from tests.logs import support as logs
from tests.serve.support import JSON, PROTOBUF, Server, skipped
from tests.serve.test_spans import as_protobuf

SIGNALS = "traces", "logs", "metrics"


def one_call():
    return logs.sdk_spans(logs.chat(1)[0])


def test_an_empty_request_is_a_success_in_its_own_encoding(server):
    for signal in SIGNALS:
        for body, kind, answer in (b"", PROTOBUF, b""), (b"{}", f"{JSON}; charset=utf-8", b"{}"):
            status, headers, got = server.post(signal, gzip.compress(body), Content_Type=kind, Content_Encoding="gzip")
            assert (status, headers["Content-Type"], got) == (200, kind.partition(";")[0], answer)


def test_a_bad_request_gets_a_status_in_its_own_encoding(server):
    for signal in SIGNALS:
        status, headers, body = server.post(signal, b"\xff\xff")
        assert (status, headers["Content-Type"], Status.FromString(body).code) == (400, PROTOBUF, 3)
        for bad in b"{", b"[]", b"[" * 100_000, json.dumps({protocol.SIGNALS[signal]: 7}).encode():
            status, headers, body = server.post(signal, bad, Content_Type=JSON)
            assert (status, headers["Content-Type"], json.loads(body)["code"]) == (400, JSON, 3)
    assert server.post("traces", {"resourceSpans": [7]}).status == 400
    assert server.post("traces", b"plain", Content_Encoding="gzip").status == 400
    assert server.post("traces", gzip.compress(b"")[:-4], Content_Encoding="gzip").status == 400
    assert server.post("traces", b"", Content_Encoding="br").status == 415
    assert server.post("traces", b"{}", Content_Type="text/plain").status == 415
    assert server.post("profiles", b"").status == 404
    assert server.request("GET", "/v1/traces").status == 405


def test_damage_to_one_span_or_record_is_a_partial_success(server):
    good, bad = (logs.genai_span(call) for call in logs.chat(2))
    batch = logs.batch(good, bad | {"startTimeUnixNano": "0"})
    partial = ExportTraceServiceResponse.FromString(server.post("traces", as_protobuf(batch)).body).partial_success
    assert partial.rejected_spans == 1 and partial.error_message

    bodies = {"stringValue": "{"}, {"intValue": 3}, None, {"stringValue": '{"cachemeter":2,"worker":"a","number":1}'}
    events = [{"eventName": "cachemeter.record", "body": body} for body in bodies]
    answer = server.post("logs", {"resourceLogs": [{"scopeLogs": [{"logRecords": events}]}]})
    assert (answer.status, json.loads(answer.body)["partialSuccess"]["rejectedLogRecords"]) == (200, "4")
    report = server.wait()
    assert (report["total_calls"], skipped(report)) == (1, {"unusable-entry": 5})


def test_a_request_is_too_large_before_or_after_decompression(server, monkeypatch):
    monkeypatch.setattr(protocol, "MOST_BYTES", 100_000)
    large = b"{}" + b" " * 100_000
    assert server.post("logs", large[:100_000], Content_Type=JSON).status == 200
    assert server.post("logs", large, Content_Type=JSON).status == 413
    assert server.post("logs", iter([large]), Content_Type=JSON).status == 413
    for packed in gzip.compress(large), gzip.compress(large[:60_000]) * 2:
        assert server.post("logs", packed, Content_Type=JSON, Content_Encoding="gzip").status == 413


def test_a_server_that_falls_behind_asks_for_a_retry_and_loses_nothing(server, clock, monkeypatch):
    first, second = map(logs.sdk_spans, logs.chat(2))
    server.report()
    stuck, free, work = threading.Event(), threading.Event(), Follower._take
    monkeypatch.setattr(Follower, "_take", lambda *given: (stuck.set(), free.wait(60), work(*given)))
    server.send(first)
    stuck.wait(60)
    server.send(logs.batch(logs.span("web", clock.now, {})))
    clock.now += 20
    server.send(logs.batch(logs.span("a burst waits in the journal", clock.now, {})))
    clock.now += 11
    refused = server.post("traces", second)
    free.set()
    assert (refused.status, refused.headers["Retry-After"]) == (503, "2")
    server.report()
    server.send(second)
    assert server.wait()["total_calls"] == 2


def test_a_restarted_server_takes_calls_and_shows_its_last_page_until_it_has_caught_up(server, monkeypatch):
    first, second = map(logs.sdk_spans, logs.chat(2, clock=True))
    server.send(first)
    server.wait()
    server.__exit__()
    free, work = threading.Event(), Follower.work
    with monkeypatch.context() as patch:
        patch.setattr(Follower, "work", lambda follower: (free.wait(60), work(follower))[1])
        patch.setattr("cachemeter.serve.app._PAGE_WAITS_SECONDS", 0.01)
        patch.setattr("cachemeter.serve.app._JSON_WAITS_SECONDS", 0.01)
        server.__enter__().send(second)
        page, figures = server.request("GET", "/"), server.request("GET", "/report.json")
    free.set()
    assert page.status == 200 and b"has restarted" in page.body and b"shop" in page.body
    assert (figures.status, figures.headers["Retry-After"]) == (503, "2") and b"0% of its folder" in figures.body
    assert server.wait()["total_calls"] == 2
    assert b"has restarted" not in server.request("GET", "/").body
    assert server.report() == server.from_its_folder()


def test_what_cannot_be_written_is_not_acknowledged(server):
    first, second = map(logs.sdk_spans, logs.chat(2))
    server.send(first)
    server.report()
    shutil.rmtree(server.folder)
    assert server.post("traces", second).status == 503
    server.folder.mkdir()
    server.send(second)
    assert server.wait()["diagnosed_calls"] == 1


def test_a_full_disk_leaves_no_litter_and_the_log_says_why_senders_are_refused(server, monkeypatch, caplog):
    def write_a_little(path, data, *, create):
        append_privately(path, data[:20], create=create)
        raise OSError(errno.ENOSPC, "No space left on device")

    first, second = map(logs.sdk_spans, logs.chat(2, clock=True))
    server.send(first)
    files = set(server.folder.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr("cachemeter.serve.writer.append_privately", write_a_little)
        assert {server.post("traces", second).status for _ in range(5)} == {503}
    assert set(server.folder.iterdir()) == files
    server.send(second)
    report = server.wait()
    assert (report["total_calls"], report["diagnosed_calls"], report) == (2, 1, server.from_its_folder())
    assert server.request("POST", "/", b"").status == 405
    assert "No space left" in caplog.text and "refused with 405: OTLP goes to /v1/traces" in caplog.text


def test_another_web_origin_can_neither_read_nor_write(tmp_path, clock):
    with Server(tmp_path, clock, names=["Reports.example:8080"]) as server:
        for path in "/", "/report.json":
            for host in (
                "evil.example",
                f"evil.example:{server.port}",
                "localhost.evil.example",
                "127.0.0.1.evil.example",
            ):
                assert server.request("GET", path, Host=host).status == 403
            for host in "localhost:1", "[::1]:4318", "10.0.0.7", "reports.example":
                assert server.request("GET", path, Host=host).status == 200
            assert server.request("GET", path, Origin="https://evil.example").status == 403
        headers = server.request("GET", "/").headers
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        assert not [name for name in headers if name.lower().startswith("access-control")]

        rebound = {"Host": "evil.example", "Origin": "http://evil.example"}
        assert server.post("traces", one_call(), **rebound).status == 403
        assert server.request("OPTIONS", "/v1/traces", Origin="null").status == 403
        assert server.post("traces", one_call(), Host="cachemeter:4318").status == 200  # as from a Collector
        assert server.wait()["total_calls"] == 1


@pytest.mark.parametrize(
    ("authorization", "status"),
    [
        ("Bearer s3cret:x", 200),
        (f"Basic {base64.b64encode(b'anyone:s3cret:x').decode()}", 200),
        ("Bearer s3cret", 401),
        ("Basic \xe9", 401),
        ("", 401),
    ],
)
def test_a_token_guards_every_route(tmp_path, clock, authorization, status):
    with Server(tmp_path, clock, token="s3cret:x") as server:
        answers = [server.request("GET", path, Authorization=authorization) for path in ("/", "/report.json")]
        answers += [server.post(signal, b"", Authorization=authorization) for signal in SIGNALS]
    assert {answer.status for answer in answers} == {status}
    assert status == 200 or answers[0].headers["WWW-Authenticate"].startswith("Basic ")
