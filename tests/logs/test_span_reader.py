"""Spans as a server gets them: late, out of order and more than once."""

import itertools
import math
import os
import pickle

import pytest

from cachemeter import read_report
from cachemeter.replay.files import Omissions
from cachemeter.replay.keys import Key
from cachemeter.replay.reader import SENT
from cachemeter.replay.readers.records import Records
from cachemeter.replay.received.intake import Intake
from cachemeter.replay.received.stored import Batch
from cachemeter.replay.writer import RecordWriter
from cachemeter.serve.batching import Batcher
from tests.logs.support import OFFICIAL, RULES, SDK, batch, chat, genai_prompt, genai_span, genai_usage, span

PLATFORM = "com.anthropic.claude-platform"
FAILED = {"status": {"code": 2}}


class Reader:
    """The server's steps from a request to its calls' records."""

    def __init__(self):
        self.batcher, self.intake, self.records = Batcher(Key(b"")), Intake(Records(), Omissions(), set()), []

    def add(self, request, now):
        contents = self.batcher.read(request)
        self._keep(self.intake.take(Batch(1, "journal", 1, now, os.urandom(8).hex(), *contents)))
        return contents.rejected

    def until(self, now=math.inf):
        self._keep(self.intake.advance(now))
        return self.records

    def _keep(self, events):
        self.records += [event.record for event in events if event.kind == SENT]


def records_of(*spans, apart=0):
    """Each span comes in a batch of its own."""
    reader = Reader()
    for number, each in enumerate(spans):
        reader.add(batch(each), number * apart)
    return reader.until()


def inputs(records):
    return [record.outcome.measured.usage.input for record in records]


def test_a_call_waits_for_its_window():
    reader, (call,) = Reader(), chat(1)
    reader.add(batch(genai_span(call)), call.time + 1)
    assert [len(reader.until(call.time + seconds)) for seconds in (9.9, 10, math.inf)] == [0, 1, 1]


@pytest.mark.parametrize("apart", [0, 60])
def test_layers_count_once_in_any_order_and_however_late(apart):
    (call,) = chat(1)
    agent = span("app", call.time, {"gen_ai.agent.name": "triage", "gen_ai.operation.name": "invoke_agent"})
    outer = span(OFFICIAL, call.time, genai_usage(call, with_id=False) | genai_prompt(call), agent)
    inner = span(SDK, call.time, genai_usage(call), outer)
    served = span(PLATFORM, call.time, genai_usage(call), inner, name="anthropic.messages.create")
    step = span(PLATFORM, call.time, genai_usage(call, with_id=False), served, name="anthropic.model_request")
    for order in itertools.permutations([agent, outer, inner, served, step]):
        (record,) = records_of(*order, *order, apart=apart)
        assert inputs([record]) == [call.counts[0]]
        assert apart or (record.request.site, bool(record.request.shape)) == ("triage", True)


def test_calls_of_one_size_at_one_time_stay_apart():
    calls = [chat(1)[0] for _ in range(3)]
    with_ids = [span(SDK, call.time, genai_usage(call)) for call in calls]
    without = [span(OFFICIAL, call.time, genai_usage(call, with_id=False)) for call in calls]
    assert len(records_of(*with_ids)) == len(records_of(*without)) == len(records_of(*without, *with_ids)) == 3


def test_two_layers_with_no_id_or_parent_in_common():
    (call,) = chat(1)
    usage = genai_usage(call, with_id=False)
    own = span(SDK, call.time, usage | {"gen_ai.usage.output_tokens": 5})
    doubled_output = span(OFFICIAL, call.time, usage | {"gen_ai.usage.output_tokens": 10})
    no_usage = span(OFFICIAL, call.time, {key: usage[key] for key in usage if "usage" not in key})
    logged_afterwards = span(
        "logfire.anthropic", call.time + 1.01, usage | {"logfire.span_type": "log", "duration": 0.001}, seconds=0
    )
    for other in doubled_output, no_usage, logged_afterwards:
        assert inputs(records_of(own, other)) == inputs(records_of(other, own)) == [call.counts[0]]


def test_a_server_that_repeats_one_id_is_not_believed():
    (call,) = chat(1)
    short = [span(SDK, call.time + at, genai_usage(call) | {"gen_ai.response.id": "msg_1"}) for at in range(3)]
    long = [genai_span(each, more={"gen_ai.response.id": call.response["id"]}) for each in chat(3)]
    same_request_id = [genai_span(chat(1)[0], more={"anthropic.request.id": "req_0123456789abcdef"}) for _ in range(3)]
    assert len(records_of(*short)) == len(records_of(*long)) == len(records_of(*same_request_id)) == 3


def test_a_span_around_several_calls_only_repeats_them():
    first, second = chat(2)
    summed = genai_usage(second) | {"gen_ai.usage.input_tokens": first.counts[0] + second.counts[0]}
    outer = span("framework", first.time, summed, seconds=20)
    for order in itertools.permutations([outer, genai_span(first, outer), genai_span(second, outer)]):
        assert inputs(records_of(*order)) == [first.counts[0], second.counts[0]]


def test_a_retry_is_a_failed_call_and_an_answered_one():
    (call,) = chat(1)
    outer = span(OFFICIAL, call.time - 2, genai_usage(call) | genai_prompt(call), seconds=4)
    asked = {"gen_ai.operation.name": "chat", "gen_ai.request.model": call.request["model"]}
    attempts = span(SDK, call.time - 2, asked, outer, **FAILED), span(SDK, call.time, genai_usage(call), outer)
    for order in itertools.permutations([outer, *attempts]):
        found = sorted((each.outcome.failed, bool(each.request.shape)) for each in records_of(*order))
        assert found == [(False, True), (True, False)]


def test_a_call_from_a_tool_or_under_an_open_stream_is_its_own():
    first, second = chat(2)
    outer = genai_span(first, scope=OFFICIAL, seconds=20)
    tool = span("app", second.time, {"gen_ai.tool.name": "ask"}, outer)
    assert len(records_of(outer, tool, genai_span(second, tool))) == 2
    assert len(records_of(outer, genai_span(second, outer, OFFICIAL))) == 2


def test_a_task_that_outlives_a_calls_span_makes_calls_of_its_own():
    first, second = chat(2)
    outer = genai_span(first, scope=OFFICIAL)
    assert len(records_of(outer, genai_span(second, outer))) == 2


def test_damage_costs_only_its_own_span():
    reader, (call,) = Reader(), chat(1)
    rejected = reader.add(batch(genai_span(call) | {"startTimeUnixNano": "soon"}, genai_span(call)), 0)
    assert (rejected, len(reader.until())) == (1, 1)


def test_memory_is_bounded_and_holds_no_text(monkeypatch):
    monkeypatch.setattr("cachemeter.replay.received.intake.SPANS_REMEMBERED", 40)
    reader, (call,), sizes = Reader(), chat(1), []
    for number in range(400):
        root = span("app", call.time + number, {})
        reader.add(batch(root, genai_span(call, root, more={"gen_ai.response.id": f"msg_{number:020}"})), number)
        sizes.append(len(held := pickle.dumps(reader.intake._joiner)) if number % 100 == 99 else 0)
    assert len(reader.until()) == 400
    assert sizes[399] < 1.1 * sizes[99] and RULES[:20].encode() not in held


def test_stored_records_keep_what_the_spans_could_not_show(tmp_path):
    writer = RecordWriter(tmp_path)
    calls = chat(clock=True, mark={})
    for number, record in enumerate(records_of(*map(genai_span, calls)), 1):
        writer.write(record, number, None)
    assert [miss.cause for miss in read_report(tmp_path).misses] == ["system-changed"]
