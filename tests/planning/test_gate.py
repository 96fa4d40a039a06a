import pytest

import cachemeter
from tests.agent import SYSTEM, conversation
from tests.support import CLAUDE, claude_usage, message, prose, replying

BASE = [cachemeter.steering("base", system=SYSTEM)]
both_planners = pytest.mark.parametrize("injections", [[], BASE], ids=["learned", "declared"])


@pytest.fixture(autouse=True)
def _apply(telemetry):
    telemetry.instrument(caching="apply")


def rules(telemetry):
    return [gate["gate.rule"] for gate in telemetry.named("gate")]


@both_planners
def test_the_floor_closes_on_a_prefix_that_never_repeats_and_reopens(telemetry, agent, injections):
    with cachemeter.turn("site", injections=injections):
        for number in range(20):
            agent.ask(system=f"{number} {SYSTEM}")
        assert rules(telemetry) == ["default"] * 5 + ["hit-rate-floor"] * 15
        assert agent.marked == []
        gate = telemetry.named("gate")[-1]
        assert (gate["gate.branch"], gate["gate.recent_hit_rate"], gate["gate.measured_calls"]) == ("no-markers", 0, 5)
        with cachemeter.turn("another site"):
            agent.ask(system=f"other {SYSTEM}")
        rows = [agent.ask() for _ in range(3)]
    assert rules(telemetry)[20:] == ["default", "hit-rate-floor", "default", "default"]
    assert rows[-1].read > 0


def test_the_floor_judges_only_what_is_under_our_markers(telemetry, agent):
    with cachemeter.turn(injections=BASE) as turn:
        for number in range(12):
            document = prose(number, 60_000)
            turn.request_only(document)
            agent.ask([{"role": "user", "content": document}])
    assert turn.report().hit_rate.value < 0.3
    assert set(rules(telemetry)) == {"default"}


@both_planners
@pytest.mark.parametrize(("usage", "closed"), [({"input_tokens": 5}, 0), (claude_usage(5, 0, 2000), 8)])
def test_unknown_never_trips_the_floor_and_a_provider_that_never_reads_does(telemetry, injections, usage, closed):
    client = replying(message(usage)).client("anthropic")
    with cachemeter.turn(injections=injections):
        for _ in range(15):
            client.messages.create(model=CLAUDE, max_tokens=9, system=SYSTEM, messages=conversation(1))
    assert rules(telemetry).count("hit-rate-floor") == closed


def test_skill_churn(telemetry, agent):
    skills = {name: prose(name, 300) for name in "abc"}
    with cachemeter.turn(injections=[cachemeter.skill(name, system=text) for name, text in skills.items()]):
        for name in "abcccc":
            agent.ask(system=SYSTEM + skills[name])
            assert bool(agent.marked) == (rules(telemetry)[-1] == "default")
    assert rules(telemetry) == ["default", "default", "skill-churn", "skill-churn", "skill-churn", "default"]
    assert [gate["gate.recent_skills"] for gate in telemetry.named("gate")] == [1, 2, 3, 3, 3, 2]
    assert "dropped: the gate is closed: skill-churn" in telemetry.named("markers")[2]["marker.0"]


def test_tenants_that_start_together_are_given_time_to_come_back(telemetry, agent):
    rows = [agent.ask(system=prose(f"tenant {number % 9}", 8000)) for number in range(18)]
    assert all(row.read for row in rows[9:])


def test_wholly_new_prompts_close_the_floor_later(telemetry, agent):
    for number in range(29):
        agent.ask(system=prose(number, 8000))
    assert rules(telemetry) == ["default"] * 25 + ["hit-rate-floor"] * 4
