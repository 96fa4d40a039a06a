"""The report projects only from enough traffic, and has one row for each fault."""

import cachemeter
from tests.agent import SYSTEM, conversation
from tests.support import MARK, prose, text_block, tool


def test_a_short_burst_gives_no_figure_for_a_day(telemetry, agent, clock):
    for number in range(120):
        agent.ask(system=[text_block(f"{number} {SYSTEM}", **MARK)])
        clock.now += 9  # eighteen minutes in all
    report = telemetry.recorder.report()
    assert report.lost_usd.value > 0
    assert not report.lost_usd_per_day.is_known


def test_each_of_many_sites_keeps_its_own_fault(telemetry, agent):
    sites = [f"site {number}" for number in range(6)]
    for site in sites:
        for number in range(2):
            with cachemeter.turn(site):
                agent.ask(conversation(1, number), [text_block(f"Visit {number}.\n{prose(site, 8000)}", **MARK)])
    assert sorted(miss.site for miss in telemetry.recorder.report().misses if miss.is_ranked) == sites


def test_edits_all_over_the_tools_are_one_row(telemetry, agent):
    tools = [tool(f"tool_{number}", 1000) for number in range(8)]
    for number, each in enumerate(tools):
        tools[number] = each | {"description": f"Now in stock. {each['description']}"}
        agent.ask(conversation(1, number), [text_block(SYSTEM, **MARK)], tools=tools)
    assert [miss.cause for miss in telemetry.recorder.report().misses if miss.is_ranked] == ["tools-changed"]
