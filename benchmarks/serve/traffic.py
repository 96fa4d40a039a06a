"""A fleet's requests for each second: copies of the records benchmark's agent loops, on the present clock."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import cachemeter
from benchmarks.fleet.workers import Fleet, Spread
from benchmarks.pairs.wires import WIRES
from benchmarks.records.traffic import agent_loops
from cachemeter.model.record import record_id
from cachemeter.otel import names
from cachemeter.replay.files import Omissions
from cachemeter.replay.keys import Key
from cachemeter.replay.merge import events_in
from cachemeter.replay.reader import ENDED
from cachemeter.replay.sender import RecordSender
from tests.agent import Agent
from tests.records.support import ask
from tests.support import Telemetry

CONVERSATIONS, TURNS = 50, 25
CALLS_A_SECOND = 25  # of one copy, which is one worker. Each of its conversations takes a turn every two seconds.
_COUNTS = {names.TOKENS_INPUT: "input", names.TOKENS_READ: "read", names.TOKENS_WRITE: "write"}


class Traffic:
    def __init__(self, scratch: Path, rate: int, *, with_spans: bool) -> None:
        Fleet(WIRES["anthropic"], Spread(1), scratch, agent_loops(CONVERSATIONS, TURNS)).play()
        self._lines: list[Any] = []
        sender = RecordSender(Key(b""), lambda line: self._lines.append(orjson.loads(line)))
        for event in events_in([scratch], Omissions(), set(), None):
            if event.kind == ENDED:
                sender.write(event.record, len(self._lines) + 1, None)
        self._spans = _spans_of_a_call() if with_spans else []
        self._workers: defaultdict[tuple[int, int], str] = defaultdict(lambda: os.urandom(6).hex())
        self.lanes = rate // CALLS_A_SECOND
        self.calls = self.input_tokens = 0

    def requests(self, second: int, lane: int, now: float) -> Iterator[tuple[str, bytes]]:
        """What one worker exports of the second before `now`. When its copy ends, a new worker takes its place."""
        copy, start = divmod(second * CALLS_A_SECOND, len(self._lines))
        worker, logs, traces = self._workers[lane, copy], ExportLogsServiceRequest(), ExportTraceServiceRequest()
        events = logs.resource_logs.add().scope_logs.add(scope={"name": names.SCOPE}).log_records
        spans = traces.resource_spans.add().scope_spans.add(scope={"name": names.SCOPE}).spans
        for place, line in enumerate(self._lines[start : start + CALLS_A_SECOND]):
            call, sent = line["call"], now - 1 + place / CALLS_A_SECOND
            line["worker"], line["service"], call["account"] = worker, f"service-{lane % 8}", worker
            for moment in filter(None, (call["sent"], call.get("started"), line["ended"])):
                moment[0] = sent
            events.add(event_name=names.RECORD).body.string_value = orjson.dumps(line).decode()
            self._add_spans(spans, line)
            self.calls += 1
            self.input_tokens += call["usage"]["input"]
        yield "logs", logs.SerializeToString()
        if spans:
            yield "traces", traces.SerializeToString()

    def _add_spans(self, spans: Any, line: Any) -> None:
        spans.extend(self._spans)
        for span in spans[len(spans) - len(self._spans) :]:
            span.trace_id, span.span_id = os.urandom(16), os.urandom(8)
            span.start_time_unix_nano = span.end_time_unix_nano = int(line["ended"][0] * 1e9)
        if self._spans:
            spans[-1].attributes.add(key=names.RECORD).value.string_value = record_id(line["worker"], line["number"])
            for name, count in _COUNTS.items():
                spans[-1].attributes.add(key=name).value.int_value = line["call"]["usage"][count]


def _spans_of_a_call() -> list[Any]:
    """The call's own comes last, without what tells it from another call."""
    telemetry = Telemetry()
    telemetry.instrument()
    ask(Agent())
    cachemeter.uninstrument()
    own = [span for span in telemetry.spans if span.name in (names.GATE_SPAN, names.MARKERS_SPAN)]
    spans = list(encode_spans([*own, *telemetry.call_spans]).resource_spans[0].scope_spans[0].spans)
    kept = [pair for pair in spans[-1].attributes if pair.key not in (*_COUNTS, names.RESPONSE_ID)]
    spans[-1].ClearField("attributes")
    spans[-1].attributes.extend(kept)
    return spans
