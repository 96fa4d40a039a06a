"""Placement with no declarations, judged by the simulated provider's bill."""

import json

import pytest

from benchmarks.placement.replay import CACHEMETER, CLAIRVOYANT, FIXED_RULES, measure
from benchmarks.targets import TARGETS
from cachemeter import Price
from tests.agent import SYSTEM, conversation, marker_places, user
from tests.support import CLAUDE, prose


@pytest.mark.parametrize(
    "workload", ["one-off-documents", "few-shot-examples", "retrieval-chat", "loops-then-documents"]
)
def test_the_bill_is_near_the_cheapest_possible(workload):
    bills = measure(TARGETS["anthropic"], workload, seed=1, with_cachemeter=True).by_placement
    assert bills[CACHEMETER] <= 1.05 * min(bills[name] for name in (CLAIRVOYANT, *FIXED_RULES))


def test_a_prompt_below_the_minimum_is_left_alone(telemetry, agent):
    telemetry.instrument(caching="apply")
    agent.ask(system="Be brief.")
    assert agent.sent["system"] == "Be brief."


def test_it_decides_by_the_models_own_prices(telemetry, agent):
    telemetry.instrument(caching="apply", prices={CLAUDE: Price(input=1, read=0.9, write=9)})
    agent.ask(system="Be brief.")  # planning never waits for prices, and the first call does
    agent.ask()
    assert agent.marked == []


@pytest.mark.parametrize(
    ("allowed", "gap", "ttls"), [(True, 900, {"1h"}), (True, 20, {"5m"}), (False, 900, set()), (True, 9000, set())]
)
def test_the_long_lifetime_only_when_allowed_and_where_it_pays(telemetry, agent, clock, allowed, gap, ttls):
    telemetry.instrument(caching="apply", long_lifetime=allowed)
    for turns in range(1, 12):
        clock.now += gap
        row = agent.ask(conversation(turns))
    assert {place[3] for place in marker_places(agent.sent)} == ttls
    assert bool(row.read) == bool(ttls)


def test_reads_of_another_workers_writes_keep_the_tail_marked(telemetry, agent):
    other_worker = {"cache_control": {"type": "ephemeral"}}
    telemetry.instrument(caching="apply")
    agent.ask()
    for number in range(15):
        body = {"model": CLAUDE, "max_tokens": 9, "system": SYSTEM, "messages": conversation(3, number), **other_worker}
        agent.provider.handle("https://api.anthropic.com/v1/messages", json.dumps(body).encode())
        agent.ask(conversation(4, number))
        assert ("messages", 6) in agent.marked
    for number in range(100, 115):  # transcripts that nobody ever continues
        agent.ask(conversation(4, number))
    assert agent.marked == [("system", 0)]


def test_writes_that_expire_unread_are_counted(telemetry, agent, clock):
    telemetry.instrument(caching="apply")
    first, second = agent.ask([user(prose(1, 4000))]), agent.ask([user(prose(2, 4000))])
    assert telemetry.total("unread.tokens") is None
    clock.now += 400
    agent.ask(system="Be brief.")
    assert telemetry.total("unread.tokens") == pytest.approx(first.write - second.read + second.write, rel=0.05)
