"""Other instrumentations' spans, and what the folder keeps of them."""

import base64
import json

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from cachemeter import read_report
from cachemeter.replay.readers.bodies import Shaper
from cachemeter.wires.anthropic import ANTHROPIC
from tests.logs import support as logs
from tests.serve.support import Server, causes, skipped, undiagnosed
from tests.support import ROOT, prose

EMITTERS = [logs.openinference_spans, *(each for each in logs.RESHAPED if each is not logs.jaeger_download)]


def as_protobuf(batch):
    batch = json.loads(json.dumps(batch))
    for scope in batch["resourceSpans"][0]["scopeSpans"]:
        for span in scope["spans"]:
            for name in "traceId", "spanId", "parentSpanId":
                span[name] = base64.b64encode(bytes.fromhex(span[name])).decode()
    return ParseDict(batch, ExportTraceServiceRequest()).SerializeToString()


@pytest.mark.parametrize("emitter", EMITTERS)
def test_spans_give_the_report_of_their_file(tmp_path, server, emitter):
    batches = list(map(emitter, logs.chat(4, clock=True)))
    server.send(batches[3], batches[1])
    for batch in batches[:3]:
        assert server.post("traces", as_protobuf(batch)).status == 200

    report = server.wait()
    assert causes(report) == {"system-changed"}
    assert report == json.loads(read_report(logs.save(tmp_path / "spans.json", batches)).to_json())
    assert report == server.from_its_folder()


def test_a_restart_between_the_spans_of_a_call_changes_nothing(server):
    calls = logs.chat(4, clock=True)
    outer = [logs.genai_span(call, scope=logs.OFFICIAL) for call in calls]
    inner = [
        logs.span(logs.SDK, call.time, logs.genai_usage(call), span) for call, span in zip(calls, outer, strict=True)
    ]
    server.send(logs.batch(*inner, *outer[:2]))
    server.restart().send(logs.batch(*outer), logs.batch(*inner, *outer[:2]))
    report = server.wait()
    assert (report["total_calls"], report["diagnosed_calls"], causes(report)) == (4, 3, {"system-changed"})


@pytest.mark.parametrize("clock_in_prompt", [False, True])
def test_an_agent_that_was_seen_once_names_calls_before_its_span_comes(server, clock_in_prompt):
    def run(calls, agent):
        named = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent}
        around = logs.span("framework", calls[0].time, named, seconds=60)
        for call in calls:
            server.send(logs.batch(logs.genai_span(call, around), *[around] * (call is calls[-1])))
            server.wait()

    ours, others = logs.chat(7, clock=clock_in_prompt), logs.chat(2, seed=prose("other duties", 3000))
    run(ours[:3], "support")
    run(ours[3:6], "support")
    run(others, "billing")
    server.send(logs.sdk_spans(ours[6]))  # It is inside no other span.
    report = server.wait()
    assert {site["site"]: site["calls"] for site in report["sites"]} == {"shop": 4, "support": 4, "billing": 1}
    assert report == server.from_its_folder()


def test_the_folder_holds_no_text_secret_or_plain_fingerprint(server):
    calls = logs.chat(2, seed="canary-in-the-prompt ")
    url = {"server.address": "https://me:canary@gateway.example/CANARY0token/v1?key=canary"}
    server.send(*map(logs.openinference_spans, calls), logs.batch(logs.genai_span(logs.chat(1)[0], more=url)))
    server.send({"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": {"stringValue": "canary in a log"}}]}]}]})
    assert server.wait()["total_calls"] == 3

    kept = b"".join(path.read_bytes() for path in server.folder.iterdir())
    assert b"canary" not in kept.lower() and logs.RULES[:20].encode() not in kept
    plain = Shaper().read(ANTHROPIC, calls[0].request, "span").shape.blocks.fingerprints[0]
    assert base64.b64encode(plain.to_bytes(8, "little")[:6]) not in kept
    assert {path.stat().st_mode & 0o077 for path in (server.folder, *server.folder.iterdir())} == {0}


def test_a_line_that_a_crash_cut_short_was_never_acknowledged(server):
    server.send(*map(logs.sdk_spans, logs.chat(3)))
    report = server.wait()
    (journal,) = server.folder.glob("*.jsonl")
    with journal.open("ab") as file:
        file.write(journal.read_bytes().splitlines()[1][:200])
    assert server.restart().report() == report == server.from_its_folder()


def test_the_oldest_files_go_and_the_others_stand_alone(tmp_path, clock, monkeypatch):
    monkeypatch.setattr("cachemeter.replay.folder.limit_in_bytes", lambda: 64_000)
    with Server(tmp_path, clock) as server:
        for call in logs.chat(40):
            server.send(logs.sdk_spans(call))
            server.wait(0)
        assert server.wait()["total_calls"] == 40
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 64_000
        report = server.restart().report()
    assert 0 < report["total_calls"] < 40
    assert "parent-missing" not in undiagnosed(report) and not skipped(report)


def test_names_from_outside_stay_text(server):
    name = "<script>alert(1)</script>\x1b[2J\ud800"
    more = {"gen_ai.agent.name": name, "gen_ai.request.model": name, "gen_ai.conversation.id": name}
    server.send(logs.batch(*(logs.genai_span(call, scope=name, more=more) for call in logs.chat(2)), service=name))
    assert server.wait()["total_calls"] == 2
    page = server.request("GET", "/").body
    assert b"&lt;script&gt;" in page and b"<script" not in page and b"\x1b" not in page


def test_calls_that_follow_a_retried_batch_keep_their_prompts(server):
    first, second = map(logs.sdk_spans, logs.chat(2, clock=True))
    server.send(first, first, second)
    report = server.wait()
    assert (report["total_calls"], causes(report)) == (2, {"system-changed"})


def test_a_journal_of_version_1_keeps_opening():
    """It holds three records and three calls' spans. Never write it again."""
    report = read_report(ROOT / "tests/serve/journal-version-1.jsonl")
    assert (report.total_calls, report.input_tokens.value, report.skipped) == (6, 15_480, ())
    assert {miss.site: miss.calls for miss in report.misses if miss.cause == "system-changed"} == {
        "agent": 2,
        "shop": 2,
    }
