"""Each forecast against the bill that follows once the change is made."""

import json
from datetime import datetime

import pytest

import cachemeter
from benchmarks.forecasts import traffic
from benchmarks.forecasts.trial import Trial
from benchmarks.pairs.wires import WIRES
from benchmarks.records.copies import write_copies
from benchmarks.writer import Writer
from cachemeter.replay.forecasts import borrowing, planned, stretches
from tests.agent import SYSTEM, assistant, conversation, user
from tests.forecasts.support import MARKED, ask, bill_with, chat, row
from tests.support import CLAUDE, HELLO, MARK, prose, text_block

APPLY, LONG = {"caching": "apply"}, {"caching": "apply", "long_lifetime": True}


@pytest.mark.parametrize(
    ("wire", "workload", "workers"),
    [("anthropic", "bursts", 4), ("anthropic", "retrieval-chat", 1), ("responses-5.6", "one-off-documents", 1)],
)
def test_on_seeded_workloads(wire, workload, workers):
    for outcome in Trial(WIRES[wire], workers).of_markers(traffic.placement(workload, 7, 300)[:30]):
        assert outcome.followed < 0.95
        assert abs(outcome.error) <= 0.03


@pytest.mark.parametrize("name", traffic.DONT)
def test_where_no_change_pays(name):
    trial, steps = Trial(WIRES["anthropic"], 1), list(traffic.DONT[name](Writer(name)))[:20]
    for outcome in *trial.of_markers(steps), trial.of_pings(steps):
        assert outcome.forecast > 0.999
        assert abs(outcome.error) <= 0.03


def test_documents_with_more_tokens_to_the_byte_than_the_instructions():
    documents = Writer("documents", "json")
    head = traffic.Prompt(system=(Writer("rules", "prose").text(3000, 3000),))
    steps = [traffic.step(head.then(traffic.user(documents.text(500, 3000))), 5 * n, n) for n in range(25)]
    assert abs(next(Trial(WIRES["anthropic"], 1, chars_per_token=None).of_markers(steps)).error) <= 0.03


def test_the_best_number_of_pings_is_the_cheapest_when_they_are_sent():
    writer, steps, seconds = Writer("pauses"), [], 0
    for thread in range(3):
        head = traffic.Prompt(system=(writer.text(3000, 3000),))
        for prompt, pause in zip(writer.chat(head, 4), (9000, 400, 900, 20), strict=True):
            steps.append(traffic.step(prompt, seconds := seconds + pause, thread))
    trial, steps = Trial(WIRES["anthropic"], 1), traffic.marked(steps)
    bill, rows = trial.record(steps)
    bills = {pings: trial.play(traffic.with_pings(steps, pings, 240)) / bill for pings in (2, 3, 4)}
    best = rows["keep-alive"]
    assert best.pings == min(bills, key=bills.get) == 3
    assert 1 - best.saved_usd.value / best.recorded_usd.value == pytest.approx(bills[3], rel=0.01)


def test_a_tagged_conversation_stops_its_pings_even_when_its_prompt_is_new(runs):
    def questions(tags):
        def calls(agent, clock):
            for number in range(10):
                with cachemeter.turn("site", tags=tags):
                    agent.ask(conversation(1, number), **MARKED)
                clock.now += 10

        return calls

    tagged, untagged = (row(runs.report(questions(tags)), "keep-alive") for tags in ({"conversation": "a"}, {}))
    assert untagged.saved_usd.value == pytest.approx(10 * tagged.saved_usd.value, rel=0.01)
    assert tagged.saved_usd.value < 0


def test_the_long_lifetime_at_a_site_that_has_apply(runs):
    report = runs.report(chat(pause=900), **APPLY)
    assert "already" in row(report, "apply").saved_usd.evidence and not row(report, "apply").saved_usd.is_known
    assert bill_with(report, "apply-long") == pytest.approx(runs.bill(chat(pause=900), **LONG), rel=0.01)
    assert row(report, "apply-long").saved_usd.value > 0


@pytest.mark.parametrize(
    "declared",
    [
        {"tools_vary": True},
        {"system_cache": "never"},
        {"injections": [cachemeter.Injection("fact", "facts", system="Facts.", cache="never")]},
    ],
)
def test_what_a_turn_declares_is_planned_as_it_would_be(runs, declared):
    def declaring(agent, clock):
        with cachemeter.turn("site", **declared):
            for turn in range(1, 7):
                agent.ask(conversation(turn, characters=3000), [text_block(SYSTEM), text_block("Facts.")])

    followed = runs.bill(declaring, **APPLY)
    assert bill_with(runs.report(declaring), "apply") == pytest.approx(followed, rel=0.01)


def test_entries_that_the_provider_lost_are_lost_in_the_forecast(runs):
    def losing(agent, clock):
        for turn in range(1, 13):
            ask(agent, conversation(turn, characters=3000), system=MARKED["system"])
            if turn % 3 == 0:
                agent.provider.evict()

    assert bill_with(runs.report(losing), "apply") == pytest.approx(runs.bill(losing, **APPLY), rel=0.01)


def test_a_cache_that_unseen_callers_keep_warm_is_warm_in_the_forecast(runs):
    def beside_others(agent, clock):
        unseen = {"model": CLAUDE, "max_tokens": 1, "system": MARKED["system"], "messages": HELLO}
        for number in range(6):
            agent.provider.handle("https://api.anthropic.com/v1/messages", json.dumps(unseen).encode())
            for turn in 1, 2, 3:
                ask(agent, conversation(turn, number, 3000), system=MARKED["system"])
            clock.now += 1000

    report = runs.report(beside_others)
    assert bill_with(report, "apply") == pytest.approx(runs.bill(beside_others, **APPLY), rel=0.01)
    assert row(report, "keep-alive").saved_usd.value < 0, "the others keep it alive already"


def test_thinking_that_the_provider_strips_is_not_read_in_the_forecast(runs):
    def thinking(agent, clock):
        messages = []
        for turn in range(4):
            thought = {"type": "thinking", "thinking": prose(turn, 400), "signature": "s"}
            use = {"type": "tool_use", "id": f"t{turn}", "name": "look", "input": {}}
            result = {"type": "tool_result", "tool_use_id": f"t{turn}", "content": prose(f"r{turn}", 20_000)}
            for added in [user(f"Question {turn}")], [assistant(thought, use), user(result)]:
                messages += added
                ask(agent, messages, system=prose("long", 20_000), model="claude-haiku-4-5")
            messages.append(assistant("Done."))

    assert bill_with(runs.report(thinking), "apply") == pytest.approx(runs.bill(thinking, **APPLY), rel=0.03)


def test_parallel_tool_calls_are_one_step_of_the_lookback(runs):
    def wide(agent, clock):
        messages = conversation(1)
        for turn in range(4):
            ask(agent, messages, **MARKED)
            names = [f"t{turn}_{number}" for number in range(22)]
            uses = ({"type": "tool_use", "id": name, "name": "look", "input": {}} for name in names)
            results = ({"type": "tool_result", "tool_use_id": name, "content": prose(name, 900)} for name in names)
            messages, clock.now = [*messages, assistant(*uses), user(*results)], clock.now + 400

    pinged = row(runs.report(wide), "keep-alive")
    assert pinged.pings == 1 and pinged.saved_usd.value > 0.3 * pinged.recorded_usd.value


@pytest.mark.parametrize("characters", [4040, 4096, 4200])
def test_a_system_prompt_at_the_minimum(runs, characters):
    def questions(agent, clock):
        for number in range(12):
            marker = {} if characters == 4096 else MARK
            ask(agent, conversation(1, number, 200 + 90 * number), system=[text_block(SYSTEM[:characters], **marker)])

    assert bill_with(runs.report(questions), "apply") == pytest.approx(runs.bill(questions, **APPLY), rel=0.03)


def test_a_period_is_forecast_against_its_own_bill(runs):
    start = runs.clock.now
    runs.report(chat(10, pause=400, **MARKED))
    late = cachemeter.read_report(runs.latest, since=datetime.fromtimestamp(start + 1900))
    forecast = row(late, "keep-alive")
    assert (forecast.calls, forecast.recorded_usd, forecast.window_seconds) == (5, late.spent_usd, 1600)


def test_a_large_report_scales_from_stretches_and_forgets_stopped_workers(runs, monkeypatch):
    runs.report(chat(10))
    write_copies(runs.latest, many := runs.folder / "many", copies=80, seconds_apart=30)
    in_full = row(cachemeter.read_report(many), "apply")
    monkeypatch.setattr(stretches, "CALLS_PLANNED_IN_FULL", 100)
    monkeypatch.setattr(stretches, "STRETCH_CALLS", 60)
    monkeypatch.setattr(planned, "MOST_WORKER_BYTES", 500_000)
    scaled = row(cachemeter.read_report(many), "apply")
    assert in_full.calls == 800 and 100 < scaled.calls < 200
    assert f"{scaled.calls} of 800 calls, scaled" in scaled.saved_usd.evidence
    assert scaled.recorded_usd == in_full.recorded_usd
    assert scaled.saved_usd.value == pytest.approx(in_full.saved_usd.value, rel=0.03)


def test_stretches_that_are_shorter_than_the_pauses_say_nothing_of_the_long_lifetime(runs, monkeypatch):
    runs.report(chat(4, pause=900))
    write_copies(runs.latest, many := runs.folder / "many", copies=50, seconds_apart=5)
    monkeypatch.setattr(stretches, "CALLS_PLANNED_IN_FULL", 20)
    monkeypatch.setattr(stretches, "STRETCH_CALLS", 20)
    report = cachemeter.read_report(many)
    assert row(report, "apply").saved_usd.value < 0
    assert "too fast" in row(report, "apply-long").saved_usd.reason


def chats(agent, clock, names, pause=10, **request):
    for name in names:
        for turn in range(1, 5):
            ask(agent, conversation(turn, seed=f"chat {name}"), **request)
            clock.now += pause


def test_markers_that_a_deploy_drops_after_many_well_marked_calls_are_forecast(runs, monkeypatch):
    def traffic(agent, clock):
        chats(agent, clock, range(5), **MARKED)
        chats(agent, clock, range(5, 10), system=[text_block(SYSTEM)])

    monkeypatch.setattr(borrowing, "CALLS_BEFORE_BORROWING", 5)
    assert bill_with(runs.report(traffic), "apply") == pytest.approx(runs.bill(traffic, **APPLY), rel=0.01)


def test_pauses_that_start_after_many_calls_without_one_part_the_two_lifetimes(runs, monkeypatch):
    def traffic(agent, clock):
        chats(agent, clock, range(5))
        chats(agent, clock, range(5, 15), pause=600)

    monkeypatch.setattr(borrowing, "CALLS_BEFORE_BORROWING", 5)
    report, short, long = runs.report(traffic), runs.bill(traffic, **APPLY), runs.bill(traffic, **LONG)
    assert long < 0.8 * short
    assert bill_with(report, "apply") == pytest.approx(short, rel=0.01)
    assert bill_with(report, "apply-long") == pytest.approx(long, rel=0.01)


def test_a_deploy_between_two_stretches_is_not_scaled_from_the_calls_before_it(runs, monkeypatch):
    def traffic(agent, clock):
        for number in range(50):
            ask(agent, system=f"{number}. {SYSTEM}")
        chats(agent, clock, range(20))

    in_full = row(runs.report(traffic), "apply")
    monkeypatch.setattr(stretches, "CALLS_PLANNED_IN_FULL", 20)
    monkeypatch.setattr(stretches, "STRETCH_CALLS", 20)
    scaled = row(cachemeter.read_report(runs.latest), "apply")
    assert scaled.calls < in_full.calls
    assert scaled.saved_usd.value == pytest.approx(in_full.saved_usd.value, rel=0.1)
