"""What a report says to do next."""

import json
from dataclasses import replace

import pytest

import cachemeter
from cachemeter import Known, Unknown
from cachemeter.model.causes import FIXES
from cachemeter.model.forecast import Forecast
from cachemeter.report.advice import PROBLEMS
from tests.logs import support as logs
from tests.losses import App, lines, marked, user
from tests.support import GPT, HELLO, completion, replying
from tests.test_report_bounds import texts
from tests.test_report_page import miss_twice


def with_forecasts(report, site, **savings):
    """Each saving is a share of the site's loss, or `None` for an unknown one."""
    (own,) = (each for each in report.sites if each.site == site)
    rows = []
    for name, share in savings.items():
        saved = Unknown("the replay is off") if share is None else Known(share * own.lost_usd.value)
        pings = 3 if name == "keep_alive" else None
        rows.append(Forecast(site, name.replace("_", "-"), saved, own.spent_usd, *[Unknown("short")] * 2, 3, 1, pings))
    return replace(report, forecasts=tuple(rows), is_recorded=True)


@pytest.fixture
def unmarked(telemetry, clock):
    app = App(clock)
    with cachemeter.turn("agent"):
        for number in range(5):
            app.claude(system=lines("rules", 5000), messages=[user(str(number))])
    return telemetry.recorder.report()


def test_a_fix_is_stated_once_for_all_its_sites(telemetry, unmarked):
    for number in range(20):
        miss_twice(f"site {number}")
    report = telemetry.recorder.report()
    clocks, markers = report.actions
    assert (clocks.kind, len(clocks.sites), markers.kind, clocks.overlaps) == ("system-changed", 20, "not-marked", ())
    assert clocks.saved_usd.value + markers.saved_usd.value == pytest.approx(report.lost_usd.value)
    assert all(text.count(clocks.fix) == 1 and "17 more places" in text for text in texts(report))
    assert json.loads(report.to_json())["actions"][1]["sites"][0]["site"] == "agent"


def test_an_unknown_saving_comes_last_and_says_so(telemetry):
    client = replying(completion({"prompt_tokens": 3000})).client("openai")
    tools = [{"type": "function", "function": {"name": name, "description": lines(name, 900)}} for name in "ab"]
    for order in tools, tools[::-1]:
        client.chat.completions.create(model=GPT, tools=order, messages=HELLO)
    miss_twice("support")
    report = telemetry.recorder.report()
    assert [(each.kind, each.saved_usd.is_known) for each in report.actions] == [
        ("system-changed", True),
        ("tools-reordered", False),
    ]
    text, page = texts(report)
    assert "The saving is unknown (no-cache-fields" in text and "Saving unknown" in page


def test_a_setting_stands_in_for_the_fix_that_it_makes(unmarked):
    report = with_forecasts(unmarked, "agent", apply=0.95, apply_long=1.0, keep_alive=-0.2, fix_misses=1.0)
    (action,) = report.actions
    assert (action.kind, action.saved_usd, action.sites[0].misses) == ("apply", report.forecasts[0].saved_usd, (0,))
    text, page = texts(report)
    cost = f"${0.2 * report.lost_usd.value:.4f}"
    assert f"-{cost}" in text and f"costs {cost} more" in page and "up to 3 pings" in page


def test_savings_that_overlap_are_not_added(telemetry):
    miss_twice("support")
    report = with_forecasts(telemetry.recorder.report(), "support", apply=0.1, keep_alive=0.6)
    assert [(each.kind, each.overlaps) for each in report.actions] == [("system-changed", (1,)), ("keep-alive", (0,))]
    for text in texts(report):
        assert "also in action 2" in text and "up to 3 pings" in text
        assert f"${1.6 * report.lost_usd.value:.4f}" not in text


@pytest.mark.parametrize("share", [None, -0.3, 0.001, 0.3])
def test_a_setting_that_is_unknown_or_saves_little_is_no_action(unmarked, share):
    report = with_forecasts(unmarked, "agent", apply=share)
    assert [action.kind for action in report.actions] == ["not-marked"]
    assert all(("the replay is off" in text) == (share is None) for text in texts(report))


def test_the_long_lifetime_comes_before_pings_that_save_no_more(telemetry, clock):
    app = App(clock)
    with cachemeter.turn("slow"):
        for _ in range(8):
            clock.now += 500
            app.claude(system=[marked(lines("rules", 5000))], messages=HELLO)
    report = telemetry.recorder.report()
    assert [each.kind for each in with_forecasts(report, "slow", keep_alive=1.1).actions] == ["expired"]
    assert [each.kind for each in with_forecasts(report, "slow", apply_long=0.9).actions] == ["apply-long"]


def test_a_log_without_prompts_says_what_to_switch_on(tmp_path):
    entries = [logs.plain_entry(call, request=None) for call in logs.chat()]
    for text in texts(cachemeter.read_report(logs.save(tmp_path / "log.jsonl", entries))):
        assert "There is no advice yet" in text and "4 calls of 4 came with no usable prompt" in text
        assert "From plain-log: 4 calls, 0 with a prompt" in text and "Write each call's request in its line." in text


def test_every_cause_has_plain_words():
    assert FIXES.keys() <= PROBLEMS.keys()


def test_only_a_live_report_says_how_to_get_forecasts(unmarked):
    assert all("cachemeter report DIR" in text for text in texts(unmarked))
    assert not any("cachemeter report DIR" in text for text in texts(with_forecasts(unmarked, "agent", apply=1)))


@pytest.mark.parametrize(("pause", "is_known"), [(10, False), (900, True)])
def test_a_monthly_saving_needs_a_long_window(telemetry, clock, pause, is_known):
    app = App(clock)
    for _ in range(101):
        clock.now += pause
        app.claude(system=[marked(f"{app.time_line}\n{lines('rules', 1500)}", ttl="1h")], messages=HELLO)
    report = telemetry.recorder.report()
    monthly = report.actions[0].saved_usd_per_month
    assert monthly.is_known == is_known
    assert not is_known or monthly.value == pytest.approx(report.lost_usd.value * 30 * 86_400 / report.window_seconds)
    assert all(("a month" in text) == is_known for text in texts(report))


@pytest.mark.parametrize(("share", "is_offered"), [(0, False), (0.3, False), (None, True)])
def test_apply_is_not_offered_against_its_own_forecast(unmarked, share, is_offered):
    report = with_forecasts(unmarked, "agent", apply=share)
    assert ("apply" in report.actions[0].fix) is is_offered
    assert not any('"apply" would have saved' in text for text in texts(report))
