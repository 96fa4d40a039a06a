"""A fleet's requests for each second: copies of the records benchmark's agent loops, on the present clock.

One service has a clock in its system prompt and one has no markers, since misses cost more to analyse than hits.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import orjson
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import cachemeter
from benchmarks.fleet.workers import Fleet, Job, Spread
from benchmarks.pairs.script import Step
from benchmarks.pairs.wires import WIRES
from benchmarks.records.traffic import agent_loops
from cachemeter.model.record import record_id
from cachemeter.otel import names
from cachemeter.replay.files import Omissions
from cachemeter.replay.keys import Key
from cachemeter.replay.merge import events_in
from cachemeter.replay.reader import ENDED
from cachemeter.replay.results import replay
from cachemeter.replay.sender import RecordSender
from tests.agent import Agent
from tests.records.support import ask
from tests.support import Telemetry

SERVICES, CONVERSATIONS, TURNS = 8, 50, 25
CALLS_A_SECOND = 25  # of one copy, which is one worker. Each of its conversations takes a turn every two seconds.
_COUNTS = {
    **dict.fromkeys((names.TOKENS_INPUT, "gen_ai.usage.input_tokens"), "input"),
    **dict.fromkeys((names.TOKENS_READ, "gen_ai.usage.cache_read.input_tokens"), "read"),
    **dict.fromkeys((names.TOKENS_WRITE, "gen_ai.usage.cache_write.input_tokens"), "write"),
    **dict.fromkeys((names.TOKENS_OUTPUT, "gen_ai.usage.output_tokens"), "output"),
    "anthropic.usage.cache_creation.ephemeral_5m_input_tokens": "write",
}


def _healthy(step: Step) -> Step:
    return step


def _with_a_clock(step: Step) -> Step:
    clock = time.strftime("It is %Y-%m-%dT%H:%M:%S", time.gmtime(step.time)) + f".{round(step.time * 10) % 10}Z."
    return replace(step, prompt=replace(step.prompt, system=(f"{clock}\n{step.prompt.system[0]}",)))


def _unmarked(step: Step) -> Step:
    return replace(step, marks=frozenset())


def _sample(folder: Path, change: Callable[[Step], Step]) -> list[tuple[Any, float]]:
    """Each call's line as a worker sends it, and the dollars that it lost."""
    jobs = (Job(site, change(step)) for site, step in agent_loops(CONVERSATIONS, TURNS))
    Fleet(WIRES["anthropic"], Spread(1), folder, jobs).play()
    lines: list[Any] = []
    sender = RecordSender(Key(b""), lambda line: lines.append(orjson.loads(line)))
    events = list(events_in([folder], Omissions(), set(), None))
    for event in events:
        if event.kind == ENDED:
            sender.write(event.record, len(lines) + 1, None)
    lost = [(result.miss and result.miss.lost_usd) or 0 for result in replay(events)]
    return list(zip(lines, lost, strict=True))


class Traffic:
    def __init__(self, scratch: Path, rate: int, *, with_spans: bool) -> None:
        healthy, *faulty = (_sample(scratch / each.__name__, each) for each in (_healthy, _with_a_clock, _unmarked))
        self._of_services = [*faulty, *[healthy] * (SERVICES - len(faulty))]
        self._spans = _spans_of_a_call() if with_spans else []
        self._workers: defaultdict[tuple[int, int], str] = defaultdict(lambda: os.urandom(6).hex())
        self.lanes = rate // CALLS_A_SECOND
        self.calls = self.input_tokens = 0
        self.lost_usd = 0.0
        """As a report on each worker's calls alone has it, with all of them in its memory."""

    def requests(self, second: int, lane: int, now: float) -> Iterator[tuple[str, bytes]]:
        """What one worker exports of the second before `now`. When its copy ends, a new worker takes its place."""
        copy, start = divmod(second * CALLS_A_SECOND, CONVERSATIONS * TURNS)
        worker, logs, traces = self._workers[lane, copy], ExportLogsServiceRequest(), ExportTraceServiceRequest()
        events = logs.resource_logs.add().scope_logs.add(scope={"name": names.SCOPE}).log_records
        service, resource = f"service-{lane % SERVICES}", traces.resource_spans.add()
        resource.resource.attributes.add(key="service.name").value.string_value = service
        scopes = [resource.scope_spans.add(scope=sample.scope) for sample in self._spans]
        for place, (line, lost_usd) in enumerate(self._of_services[lane % SERVICES][start : start + CALLS_A_SECOND]):
            call, sent = line["call"], now - 1 + place / CALLS_A_SECOND
            line["worker"], line["service"], call["account"] = worker, service, worker
            for moment in filter(None, (call["sent"], call.get("started"), line["ended"])):
                moment[0] = sent
            events.add(event_name=names.RECORD).body.string_value = orjson.dumps(line).decode()
            self._add_spans(scopes, line)
            self.calls += 1
            self.lost_usd += lost_usd
            self.input_tokens += call["usage"]["input"]
        yield "logs", logs.SerializeToString()
        if scopes:
            yield "traces", traces.SerializeToString()

    def _add_spans(self, scopes: list[Any], line: Any) -> None:
        trace_id, usage = os.urandom(16), line["call"]["usage"]
        texts = {names.RECORD: record_id(line["worker"], line["number"]), names.RESPONSE_ID: f"msg_{trace_id.hex()}"}
        for scope, sample in zip(scopes, self._spans, strict=True):
            scope.spans.extend(sample.spans)
            for span in scope.spans[-len(sample.spans) :]:
                span.trace_id = trace_id
                span.start_time_unix_nano = span.end_time_unix_nano = int(line["ended"][0] * 1e9)
                for pair in span.attributes:
                    if pair.key in texts:
                        pair.value.string_value = texts[pair.key]
                    elif pair.key in _COUNTS:
                        pair.value.int_value = usage.get(_COUNTS[pair.key], 0)


def _spans_of_a_call() -> list[Any]:
    """By scope: cachemeter's three, and the one that the Anthropic SDK puts around them."""
    telemetry = Telemetry()
    trace.set_tracer_provider(telemetry.tracer_provider)
    with patch.dict(os.environ, CACHEMETER_KEY="for simulated traffic"):
        telemetry.instrument()
    ask(Agent())
    cachemeter.uninstrument()
    return list(encode_spans(telemetry.spans).resource_spans[0].scope_spans)
