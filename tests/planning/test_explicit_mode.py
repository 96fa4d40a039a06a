"""GPT-5.6 writes every prompt's tail unless the cache mode is explicit. `apply` sets it where that is cheaper."""

import json

import pytest

import cachemeter
from tests.agent import SYSTEM, conversation, user
from tests.planning.test_strategies import refusing
from tests.support import GPT_EXPLICIT, prose


@pytest.fixture(params=["chat", "responses"])
def wire(request):
    return request.param


@pytest.fixture(autouse=True)
def _apply(telemetry, clock):
    telemetry.instrument(caching="apply")


def send(client, wire, messages, system=SYSTEM, **request):
    messages = [{"role": "developer", "content": system}, *messages]
    if wire == "chat":
        client.chat.completions.create(model=GPT_EXPLICIT, messages=messages, **request)
    else:
        client.responses.create(model=GPT_EXPLICIT, input=messages, **request)


def ask(agent, *arguments, **request):
    send(agent.openai, *arguments, **request)
    return agent.provider.ledger[-1]


def document(number):
    return [user(prose(f"document {number}", 16_000))]


def ask_about_documents(agent, wire, **request):
    return [ask(agent, wire, document(number), **request) for number in range(10)]


def test_traffic_that_never_repeats_soon_costs_no_premium(agent, wire):
    rows = [ask(agent, wire, document(number), "Summarise.") for number in range(80)]
    assert sum(row.bill for row in rows) < 1.02 * sum(row.input for row in rows)
    assert agent.sent["prompt_cache_options"] == {"mode": "explicit"}


@pytest.mark.parametrize("system", [lambda n: f"It is 09:{n:02}:00. {SYSTEM}", lambda n: prose(n, 8000)])
def test_nor_does_it_when_the_gate_has_closed(telemetry, agent, wire, system):
    rows = [ask(agent, wire, conversation(1, number), system(number)) for number in range(32)]
    assert telemetry.named("gate")[-1]["gate.rule"] == "hit-rate-floor"
    assert not any(row.write for row in rows[27:])


def test_the_shared_prefix_is_still_read_and_nothing_is_called_a_miss(telemetry, agent, wire):
    last = ask_about_documents(agent, wire)[-1]
    assert (last.read, last.write) == (last.block_ends[0], 0)
    assert telemetry.named("markers")[-1]["markers.cache_mode"] == "explicit"
    assert [call.get("miss.cause") for call in telemetry.calls] == ["cold-start"] + [None] * 9


def test_conversations_keep_the_implicit_mode(agent, wire):
    rows = [ask(agent, wire, conversation(turns, number)) for number in range(3) for turns in range(1, 9)]
    assert [row.read for row in rows[1:8]] == [row.block_ends[-1] for row in rows[:7]]
    assert not any("prompt_cache_options" in body for body in agent.transport.bodies)


def test_an_application_with_markers_keeps_its_writes_until_many_have_failed(agent, wire):
    kind = "text" if wire == "chat" else "input_text"
    system = [{"type": kind, "text": SYSTEM, "prompt_cache_breakpoint": {"mode": "explicit"}}]
    rows = [ask(agent, wire, conversation(1, number, 3000), system) for number in range(104)]
    assert [bool(row.write) for row in rows] == [True] * 101 + [False] * 3


def test_the_last_turn_of_a_chat_reads_the_one_before_in_explicit_mode(agent, wire):
    for number in range(12):
        first, last = (ask(agent, wire, conversation(turns, number, 8000)) for turns in (1, 2))
    assert (last.read, last.write) == (first.block_ends[-1], 0)


def own_breakpoints(wire, count):
    kind, mark = "text" if wire == "chat" else "input_text", {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return [{"type": kind, "text": prose(f"rules {number}", 5000), **mark} for number in range(count)]


@pytest.mark.parametrize("count", [3, 4, 6])
def test_it_reads_the_one_before_also_when_the_callers_breakpoints_take_the_slots(agent, wire, count):
    system = own_breakpoints(wire, count)
    for number in range(12):
        first, last = (ask(agent, wire, conversation(turns, number, 8000), system) for turns in (1, 2))
        assert last.read == first.block_ends[-1]


@pytest.mark.parametrize(
    "own",
    [{"prompt_cache_options": {"mode": "implicit"}}, {"prompt_cache_retention": "24h"}],
    ids=["mode", "retention"],
)
def test_the_callers_own_choice_stays(agent, wire, own):
    assert ask_about_documents(agent, wire, **own)[-1].write
    assert agent.sent.get("prompt_cache_options") == own.get("prompt_cache_options")


def test_the_callers_other_options_stay_and_its_dict_is_not_changed(agent, wire):
    options = {"ttl": "30m"}
    ask_about_documents(agent, wire, prompt_cache_options=options)
    assert (agent.sent["prompt_cache_options"], options) == ({"ttl": "30m", "mode": "explicit"}, {"ttl": "30m"})


@pytest.mark.parametrize("caching", ["observe", "off"])
def test_only_apply_sets_it(telemetry, agent, wire, caching):
    telemetry.instrument(caching=caching)
    ask_about_documents(agent, wire)
    assert "prompt_cache" not in json.dumps(agent.transport.bodies)


def test_a_host_that_refuses_the_mode_gets_the_callers_request_and_then_no_more(agent, wire):
    ask_about_documents(agent, wire)
    transport = refusing(400, "Unknown parameter: 'prompt_cache_options'.", b"prompt_cache")
    client = transport.client("openai")
    for number in 10, 11:
        send(client, wire, document(number))
    assert ["prompt_cache_options" in body for body in transport.bodies] == [True, False, False]


def test_records_keep_the_mode_and_forecast_its_saving(telemetry, agent, wire, tmp_path):
    bills = {}
    for caching in "observe", "apply":
        cachemeter.uninstrument()
        agent.provider.evict()
        telemetry.instrument(caching=caching, record=tmp_path / caching)
        ask_about_documents(agent, wire)
        bills[caching] = cachemeter.read_report(tmp_path / caching)
    assert bills["apply"].lost_usd.value == 0
    (forecast,) = (row for row in bills["observe"].forecasts if row.change == "apply")
    saved = bills["observe"].spent_usd.value - bills["apply"].spent_usd.value
    assert forecast.saved_usd.value == pytest.approx(saved, rel=0.01)


def open_and_continue(agent, number):
    """Whether the second call, at a site of its own, read the whole of the first."""
    with cachemeter.turn("open"):
        opened = agent.openai.responses.create(model=GPT_EXPLICIT, input=document(number))
    with cachemeter.turn("continue"):
        agent.openai.responses.create(model=GPT_EXPLICIT, input="Go on.", previous_response_id=opened.id)
    first, second = agent.provider.ledger[-2:]
    return second.read == first.block_ends[-1]


def test_a_prompt_that_is_continued_by_its_responses_id_stays_cached(agent):
    assert all(open_and_continue(agent, number) for number in range(20))


def test_it_stays_cached_in_processes_that_learn_from_records(telemetry, agent, tmp_path):
    for number in range(20):
        cachemeter.uninstrument()
        telemetry.instrument(caching="apply", record=tmp_path)
        assert open_and_continue(agent, number)


def test_no_saving_is_forecast_for_it(telemetry, agent, tmp_path):
    telemetry.instrument(caching="observe", record=tmp_path)
    for number in range(20):
        open_and_continue(agent, number)
    (forecast,) = (
        row for row in cachemeter.read_report(tmp_path).forecasts if (row.site, row.change) == ("open", "apply")
    )
    assert forecast.saved_usd.value == pytest.approx(0)


def test_a_caller_that_asks_for_twelve_hours_reads_its_prompts_hours_later(telemetry, agent, clock):
    options, rows = {"ttl": "12h"}, []
    for turns in 1, 2:
        for number in range(12):
            rows.append(ask(agent, "responses", conversation(turns, number, 8000), prompt_cache_options=options))
            clock.now += 300
    assert [row.read for row in rows[12:]] == [row.block_ends[-1] for row in rows[:12]]
    assert [call.get("miss.cause") for call in telemetry.calls[1:]] == [None] * 23


def test_our_short_marker_does_not_inherit_the_requests_twelve_hours(agent):
    rows = ask_about_documents(agent, "responses", prompt_cache_options={"mode": "explicit", "ttl": "12h"})
    assert rows[0].write and rows[-1].read
    assert not any(row.write_long for row in rows)


def test_the_callers_breakpoint_does_inherit_them(telemetry, agent, clock):
    telemetry.instrument(caching="observe")
    request = {"system": own_breakpoints("responses", 1), "prompt_cache_options": {"mode": "explicit", "ttl": "12h"}}
    ask(agent, "responses", document(0), **request)
    clock.now += 3600
    agent.provider.evict()
    ask(agent, "responses", document(1), **request)
    assert telemetry.calls[-1]["miss.cause"] == "unexplained"
