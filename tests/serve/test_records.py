"""Workers' records, on their way through the server."""

import random

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs

from cachemeter import read_report
from tests.agent import SYSTEM, conversation
from tests.logs import support as logs
from tests.records.support import ask
from tests.serve.support import Server, causes, skipped, undiagnosed
from tests.support import CLAUDE


def test_a_fleet_gives_the_report_of_its_record_folder(server, workers):
    each = [workers.chat([turn], with_a_clock=True) for turn in range(1, 7)]
    server.send(*(sent.events for sent in reversed(each)))

    report = server.wait()
    assert causes(report) == {"system-changed"}
    assert report == workers.report() == server.from_its_folder() == server.restart().report()


def test_records_in_any_order_and_any_number_of_times_give_the_same_report(server, workers):
    events = workers.chat(range(1, 9), with_a_clock=True).events
    batches = [[event] for event in events] * 2 + [events[2:5]]
    random.Random(1).shuffle(batches)
    for batch in batches:
        server.send(batch)
        server.wait(0.25)

    assert server.wait() == workers.report()
    server.restart().send(events, events[:3])
    assert server.wait() == workers.report() == server.from_its_folder()


def test_what_still_waits_at_a_stop_shows_after_the_restart(server, workers):
    server.send(workers.chat(range(1, 4)).events, *map(logs.vercel_spans, logs.chat(3, clock=True)))
    assert server.report()["total_calls"] == 0
    assert server.from_its_folder()["total_calls"] == 6
    assert server.restart().wait() == server.from_its_folder()


def test_a_lost_record_is_counted_and_a_late_one_is_added(server, workers):
    events = workers.chat(range(1, 8)).events
    server.send(events[:2], events[3:5])
    report = server.wait(60)
    assert (report["total_calls"], skipped(report)) == (4, {"missing-record": 1})
    assert undiagnosed(report)["parent-missing"] == 2

    server.send([events[2]], events[5:])
    report = server.wait()
    assert (report["total_calls"], skipped(report), causes(report)) == (7, {}, set())
    assert undiagnosed(report)["parent-missing"] == 2
    assert report["spent_usd"]["value"] == pytest.approx(workers.report()["spent_usd"]["value"])
    assert report == server.from_its_folder()


def test_a_conversation_that_branches_rests_on_a_prompt_that_was_continued(server, workers):
    with workers.one() as sent:
        for turns in 1, 2, 3, 4:
            ask(workers.agent, conversation(turns))
        for turns in 3, 2, 4:
            messages = conversation(turns)
            messages[-1] = {"role": "user", "content": f"Or else, option {turns}?"}
            ask(workers.agent, messages)
            workers.clock.now += 1
    for event in sent.events:
        server.send([event])
        report = server.wait(11)
    assert report == workers.report()


def test_a_late_record_finds_its_parent_after_its_worker_has_started_a_new_chain(server, workers, monkeypatch):
    monkeypatch.setattr("cachemeter.replay.sender.CHAIN_RECORDS", 5)
    events = workers.chat(range(1, 9)).events
    server.send(events[:4], events[5:])
    server.wait(60)
    server.send([events[4]])
    assert "parent-missing" not in undiagnosed(server.wait())


def test_a_lost_parent_spoils_a_bounded_number_of_records(server, workers, monkeypatch):
    monkeypatch.setattr("cachemeter.replay.sender.CHAIN_RECORDS", 5)
    server.send(workers.chat(range(1, 13)).events[1:])
    assert undiagnosed(server.wait())["parent-missing"] == 4


@pytest.mark.parametrize("seconds_apart", [0, 5, 60])
@pytest.mark.parametrize("spans_first", [True, False])
def test_a_workers_spans_and_records_count_once(server, workers, spans_first, seconds_apart):
    sent = workers.chat(range(1, 5), with_a_clock=True)
    first, second = (sent.spans, sent.events) if spans_first else (sent.events, sent.spans)
    server.send(first)
    server.wait(seconds_apart)
    server.send(second)

    report = server.wait()
    assert (report["total_calls"], report["input_tokens"]) == (4, workers.report()["input_tokens"])
    if seconds_apart < 60 or not spans_first:
        assert report == workers.report()
    assert report == server.from_its_folder()


@pytest.mark.parametrize("seconds_apart", [0, 60])
@pytest.mark.parametrize("spans_first", [True, False])
def test_another_instrumentations_spans_of_recorded_calls_count_once(server, workers, spans_first, seconds_apart):
    calls = []
    with workers.one() as sent:
        for request in logs.conversation(3):
            response = workers.agent.claude.messages.create(**request).to_dict()
            calls.append(logs.Call(workers.clock.now, logs.ANTHROPIC_URL, request, response))
            workers.clock.now += 1
    spans = logs.batch(*map(logs.genai_span, calls))
    server.send(spans if spans_first else sent.events)
    server.wait(seconds_apart)
    server.send(sent.events if spans_first else spans)
    assert server.wait()["total_calls"] == 3


def test_spans_stand_in_for_records_that_never_come(server, workers):
    server.send(workers.chat(range(1, 4)).spans)
    report = server.wait()
    assert report["total_calls"] == 3
    assert report["spent_usd"]["value"] == pytest.approx(workers.report()["spent_usd"]["value"])


@pytest.mark.parametrize("error", [-3600, -30, 30, 3600])
def test_a_wrong_clock_holds_up_no_call_and_hurries_none(tmp_path, workers, clock, error):
    clock.now += error
    wrong = workers.chat([1, 2], seed="other", site="other", gap=0)
    clock.now -= error
    first, second, third = (workers.chat([turn]) for turn in (1, 2, 3))
    with Server(tmp_path / "served", clock) as server:
        server.send(wrong.events)
        server.wait(5)
        server.send(third.events, first.events)
        server.wait(5)
        server.send(second.events)
        report = server.wait()

    assert (report["total_calls"], causes(report)) == (5, set())
    assert "order-unknown" not in undiagnosed(report)


def test_a_clock_that_is_a_day_fast_makes_no_other_workers_entries_expire(server, workers, clock, monkeypatch):
    monkeypatch.setattr("cachemeter.replay.sweeps._CALLS_BETWEEN_SWEEPS", 2)
    for turn in range(1, 7):
        server.send(workers.chat([turn]).events)
        server.wait()
        clock.now += 86_400
        wrong = workers.chat([1], seed=f"other {turn}", site="other", gap=0)
        clock.now -= 86_400
        server.send(wrong.events)
        report = server.wait()

    def saved(report):
        return {row["change"]: row["saved_usd"].get("value") for row in report["forecasts"] if row["site"] == "agent"}

    assert saved(report) == pytest.approx(saved(workers.report()))


def test_a_stream_that_stays_open_holds_up_no_other_call(server, workers):
    with workers.one() as sent:
        request = {"model": CLAUDE, "max_tokens": 9, "system": SYSTEM, "messages": conversation(1, "long")}
        stream = workers.agent.claude.messages.create(**request, stream=True)
        for turn in 1, 2, 3:
            workers.clock.now += 1
            ask(workers.agent, conversation(turn), f"It is {turn}.\n{SYSTEM}")
        list(stream)
    server.send(sent.events[:3])
    report = server.wait()
    assert (report["total_calls"], causes(report)) == (3, {"system-changed"})
    server.send(sent.events[3:])
    assert server.wait()["total_calls"] == 4


def test_a_report_reads_the_events_in_a_collectors_files(tmp_path, server, workers):
    sent = [workers.chat(turns, with_a_clock=True) for turns in ([1, 2, 3], [4, 5])]
    batches = [encode_logs(events) for events in (sent[1].events, sent[0].events[1:], sent[0].events[:2])]
    as_json = logs.save(tmp_path / "logs.json", map(MessageToDict, batches))
    framed = tmp_path / "logs.pb"
    framed.write_bytes(b"".join(each.ByteSize().to_bytes(4, "big") + each.SerializeToString() for each in batches))
    spans = logs.save(tmp_path / "spans.json", [logs.otlp_batch(each.spans) for each in sent])
    server.send(sent[0].events, sent[1].spans)

    right = read_report(workers.folder)
    assert read_report(as_json) == read_report(framed, spans) == read_report(workers.folder, server.folder) == right
    assert read_report(as_json, workers.folder, server.folder).total_calls == 5


def test_records_that_workers_left_in_the_folder_count_once(workers, clock):
    first = workers.chat([1, 2, 3], with_a_clock=True)
    with Server(workers.folder, clock) as server:
        server.send(first.events, first.spans, workers.chat([4], with_a_clock=True).events)
        report = server.wait()
    assert (report["total_calls"], report) == (4, workers.report())
