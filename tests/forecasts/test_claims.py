"""When a forecast is known, unknown or not applicable, and what it says that it rests on."""

import json

import pytest

import cachemeter
from benchmarks.pairs.wires import with_markers
from cachemeter import Known, NotApplicable, Unknown
from cachemeter.replay.forecasts.planned import Planned
from tests.agent import SYSTEM, conversation, user
from tests.forecasts.support import MARKED, ask, chat, row
from tests.logs import support as logs
from tests.support import CLAUDE, GPT, MARK, claude_usage, message, replying, text_block, tool

REPLAYED = "apply", "apply-long", "keep-alive"


def states(report):
    return [type(row(report, change).saved_usd) for change in REPLAYED]


def answered(client, turns=1):
    with cachemeter.turn("site"):
        for turn in range(1, turns + 1):
            client.messages.create(model=CLAUDE, max_tokens=9, messages=conversation(turn), **MARKED)


def test_the_rows_in_json(runs):
    rows = json.loads(runs.report(chat()).to_json())["forecasts"]
    assert {(each["site"], each["change"]) for each in rows} == {
        ("site", each) for each in (*REPLAYED, "long-lifetime", "fix-misses")
    }
    savings = [each["saved_usd"].get("value") for each in rows]
    assert savings[:3] == sorted(savings[:3], reverse=True) and rows[3]["saved_usd"]["state"] == "not-applicable"


def test_fixing_misses_saves_each_sites_lost_dollars(runs):
    def clocks(agent, clock):
        for number in range(5):
            ask(agent, system=[{**MARKED["system"][0], "text": f"{number} {SYSTEM}"}])
            ask(agent, site="healthy", **MARKED)

    report = runs.report(clocks)
    assert [row(report, "fix-misses", site.site).saved_usd for site in report.sites] == [
        site.lost_usd for site in report.sites
    ]
    assert row(report, "fix-misses").saved_usd.value == report.lost_usd.value > 0


@pytest.mark.parametrize(("seconds", "daily", "monthly"), [(18 * 60, 0, 0), (2 * 3600, 1, 0), (2 * 86_400, 1, 1)])
def test_a_pace_needs_a_long_enough_window(runs, seconds, daily, monthly):
    def steady(agent, clock):
        for number in range(101):
            ask(agent, conversation(1, number, 50))
            clock.now += seconds / 100

    forecast = row(runs.report(steady), "apply-long")
    assert forecast.window_seconds == pytest.approx(seconds)
    assert (forecast.saved_usd_per_day.is_known, forecast.saved_usd_per_month.is_known) == (daily, monthly)
    if monthly:
        assert forecast.saved_usd_per_month.value == pytest.approx(15 * forecast.saved_usd.value)
        assert "48 hours" in forecast.saved_usd_per_month.evidence


def test_an_automatic_cache_takes_none_of_the_changes(runs):
    def on_gpt(agent, clock):
        with cachemeter.turn("site"):
            for turn in 1, 2:
                agent.openai.chat.completions.create(model=GPT, messages=conversation(turn, characters=6000))

    assert states(runs.report(on_gpt)) == [NotApplicable] * 3


def test_a_model_with_no_price(runs):
    report = runs.report(chat(model="claude-unlisted-9", **MARKED))
    assert states(report) == [Unknown] * 3
    assert "unknown-model" in row(report, "apply").saved_usd.reason


def test_a_long_write_with_no_price(runs):
    report = runs.report(chat(**MARKED), prices={CLAUDE: cachemeter.Price(3, 0.3, 3.75)})
    assert states(report) == [Known, Unknown, Known]


@pytest.mark.parametrize(("silent", "state"), [(1, Known), (10, Unknown)])
def test_calls_with_no_counts_are_no_saving_of_zero(runs, silent, state):
    def partly_counted(agent, clock):
        chat(25, **MARKED)(agent, clock)
        answered(replying(message(None)).client("anthropic"), turns=silent)

    report = runs.report(partly_counted)
    assert states(report) == [state] * 3
    assert state is Unknown or "25 of 26 calls" in row(report, "apply").saved_usd.evidence


def test_calls_with_no_prompt(runs):
    runs.report(chat(**MARKED))
    (path,) = runs.latest.glob("*.jsonl")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[1:]))
    report = cachemeter.read_report(runs.latest)
    assert states(report) == [Unknown] * 3
    assert "parent-missing" in row(report, "apply").saved_usd.reason


def test_a_call_that_failed_changes_nothing(runs):
    def with_a_failure(agent, clock):
        with pytest.raises(Exception, match="529"), cachemeter.turn("site"):
            replying({}, 529).client("anthropic").messages.create(
                model=CLAUDE, max_tokens=9, system=SYSTEM, messages=conversation(1)
            )
        chat()(agent, clock)

    saved = [row(runs.report(traffic), "apply").saved_usd.value for traffic in (with_a_failure, chat())]
    assert saved[0] == pytest.approx(saved[1])


@pytest.mark.parametrize(
    "gateway",
    [lambda body: with_markers(body, lambda _: None), lambda body: body | MARK],
    ids=["drops the markers", "adds one"],
)
def test_a_replay_that_misses_the_measured_bill_gives_no_figure(runs, gateway):
    def behind_a_gateway(agent, clock):
        respond = agent.transport.respond
        agent.transport.respond = lambda url, body: respond(url, json.dumps(gateway(json.loads(body))).encode())
        chat(system=MARKED["system"])(agent, clock)

    report = runs.report(behind_a_gateway)
    assert states(report) == [Unknown] * 3
    assert "misses the measured bill" in row(report, "apply").saved_usd.reason


def test_a_lifetime_that_the_provider_does_not_honour_fails_the_check(runs):
    usage = claude_usage(3, 0, 2200, cache_creation={"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 2200})
    assert states(runs.report(lambda *_: answered(replying(message(usage)).client("anthropic")))) == [Unknown] * 3


def test_a_text_that_apply_would_split_cannot_be_replayed(runs):
    def declaring(agent, clock):
        for number in range(3):
            facts = cachemeter.Injection("fact", "facts", system=f"Facts {number}.", cache="never")
            with cachemeter.turn("site", injections=[facts]):
                agent.ask(system=f"{SYSTEM}\n{facts.system}")

    assert "split" in row(runs.report(declaring), "apply").saved_usd.reason


@pytest.mark.parametrize(
    ("settings", "state"),
    [
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, NotApplicable),
        ({"tools": [tool("look", 100)], "tool_choice": {"type": "any"}}, NotApplicable),
        ({"output_config": {"format": {"type": "json_schema", "schema": {"type": "object"}}}}, NotApplicable),
        ({"thinking": {"type": "adaptive"}}, Known),
        ({"tools": [tool("look", 100)], "tool_choice": {"type": "auto"}}, Known),
    ],
)
def test_only_a_request_that_the_provider_would_take_as_a_ping_is_kept_alive(runs, settings, state):
    forecast = row(runs.report(chat(4, pause=400, extra_body=settings, **MARKED)), "keep-alive")
    assert isinstance(forecast.saved_usd, state)
    assert forecast.pings == (1 if state is Known else None)


def test_a_fault_in_the_replay_costs_only_the_forecasts(runs, monkeypatch, caplog):
    monkeypatch.setattr(Planned, "send_planned", lambda *_: 1 / 0)
    report = runs.report(chat())
    assert states(report) == [Unknown] * 3 and report.lost_usd.value > 0
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()


@pytest.mark.parametrize(("seconds_apart", "state"), [(0.01, Unknown), (30, Known)])
def test_a_log_with_no_end_times_may_hide_a_fan_out(tmp_path, seconds_apart, state):
    def request(number):
        return {"model": CLAUDE, "max_tokens": 9, "messages": [user(text_block(SYSTEM), text_block(f"Why {number}?"))]}

    entries = map(logs.plain_entry, logs.sent(map(request, range(10)), gap=seconds_apart))
    report = cachemeter.read_report(logs.save(tmp_path / "calls.jsonl", entries))
    assert isinstance(row(report, "apply", report.sites[0].site).saved_usd, state)


def test_no_miss_among_the_calls_that_could_be_checked_is_not_shown_as_no_saving(runs):
    report = runs.report(chat(**MARKED))
    assert report.sites[0].diagnosed_calls < report.total_calls and row(report, "fix-misses").saved_is_lower_bound
    (line,) = (line for line in str(report).partition("fix-misses\n")[2].splitlines() if line.startswith("  site"))
    assert line.endswith("none found")
    assert "none found" in report.to_html().partition("Fix every miss")[2].partition("</li>")[0]


def test_a_caller_that_marks_too_little_is_told_to_mark_the_rest_itself(runs):
    report = runs.report(chat(2, system=MARKED["system"]))
    (action,) = report.actions
    assert row(report, "apply").saved_usd.value == pytest.approx(0)
    assert action.kind == "not-marked" and "apply" not in f"{action.fix} {report.misses[0]}"
