"""What a report draws: figures over time, releases, typical prompts and conversations."""

import json
import random

import pytest
from opentelemetry.sdk.resources import Resource

import cachemeter
from tests.losses import App, assistant, history, lines, marked, user
from tests.support import MARK, Telemetry, chat_usage, tool
from tests.test_report import ask
from tests.test_report_bounds import texts
from tests.test_report_page import body_of, section, with_class

DAY = 86_400


@pytest.mark.parametrize("seconds", [0.3, 40, 1100, 3 * DAY, 100 * DAY, 9000 * DAY])
def test_periods_are_few_and_cover_every_call(telemetry, clock, seconds):
    rng, start, calls = random.Random(seconds), clock.now, []
    for _ in range(40):  # in no order, as from clocks that differ
        clock.now, read = start + rng.random() * seconds, rng.randrange(1000)
        calls.append((clock.now, read))
        with cachemeter.turn(rng.choice("abc")):
            ask(chat_usage(1000, read))
    report = telemetry.recorder.report()
    assert 5 <= len(report.periods) <= 30
    for period in report.periods:
        reads = [read for time, read in calls if period.start <= time < period.start + period.seconds]
        assert period.calls == len(reads)
        assert period.hit_rate.is_known == period.spent_usd.is_known == bool(reads)
        assert not reads or period.hit_rate.value == pytest.approx(sum(reads) / len(reads) / 1000)
    for periods in report.periods, report.few_periods:
        assert sum(each.calls for each in periods) == 40
        assert sum(each.spent_usd.value for each in periods if each.calls) == pytest.approx(report.spent_usd.value)
    assert len(with_class(body_of(report), "hover")) == sum(bool(period.calls) for period in report.periods)
    assert max(map(len, str(report).splitlines())) <= 80


def test_a_period_that_was_not_measured_is_no_zero(telemetry, clock):
    silent = {"prompt_tokens": 1000}
    for usages in [chat_usage(1000, 900)], [chat_usage(1000, 900), silent], [silent], [None]:
        for usage in usages:
            ask(usage)
        clock.now += 600
    report = telemetry.recorder.report()
    whole, half, bounded, unknown = (period for period in report.periods if period.calls)
    assert (whole.much_is_unmeasured, half.much_is_unmeasured) == (False, True)
    assert (half.hit_rate_lower_bound.value, half.hit_rate.value) == (0.45, 0.9)
    assert bounded.spent_usd_upper_bound.value == pytest.approx(1000 * 2 / 1e6)
    assert not any(claim.is_known for claim in (bounded.hit_rate, bounded.spent_usd, unknown.spent_usd_upper_bound))
    assert all("45.0% to 90.0%" in text for text in texts(report))
    assert len(list(section(body_of(report), "time").iter("circle"))) == 2


def deploy(app, folder, release, calls, *, has_clock=False):
    cachemeter.uninstrument()
    Telemetry(resource=Resource({"service.version": release})).instrument(record=folder)
    for _ in range(calls):
        app.clock.now += 10
        with cachemeter.turn("shop"):
            system = f"{app.time_line if has_clock else ''}\n{lines('rules', 2000)}"
            app.claude(system=[marked(system)], messages=[user(str(app.clock.now))])


def test_a_bad_deploy_and_its_rollback_are_marked(clock, tmp_path):
    app, start = App(clock), clock.now
    deploy(app, tmp_path, "1.0", 20)
    deploy(app, tmp_path, "1.1", 20, has_clock=True)
    assert "not seen since" not in texts(cachemeter.read_report(tmp_path))[0]
    deploy(app, tmp_path, "1.0", 20)
    report = cachemeter.read_report(tmp_path)
    assert [(each.release, each.calls) for each in report.releases] == [("1.0", 20), ("1.1", 20), ("1.0", 20)]
    assert report.releases[0].first_seen == start + 10
    assert [round(each.hit_rate.value) for each in report.releases] == [1, 0, 1]
    for text in texts(report):
        assert "With release 1.1, first seen" in text and "first seen with release 1.1" in text
        assert "not seen since" in text
    marks = [line.get("class") for line in body_of(report).iter("line") if "release" in line.get("class")]
    assert marks == ["release bad", "release"]


def test_a_setting_that_a_release_turned_on_says_since_when_its_misses_stopped(clock, tmp_path):
    app = App(clock)
    for caching in "observe", "apply":
        cachemeter.uninstrument()
        Telemetry().instrument(record=tmp_path, caching=caching)
        for _ in range(20):
            clock.now += 10
            app.claude(system=lines("rules", 2000), messages=[user(str(clock.now))])
        report = cachemeter.read_report(tmp_path)
        assert report.actions[0].kind == "apply"
        assert [("not seen since" in text) for text in texts(report)] == [caching == "apply"] * 2


def test_a_bad_release_stands_out_among_many(clock, tmp_path):
    app = App(clock)
    deploy(app, tmp_path, "good", 20)
    deploy(app, tmp_path, "broken", 20, has_clock=True)
    for number in range(14):
        deploy(app, tmp_path, f"v{number}", 1)
    report = cachemeter.read_report(tmp_path)
    time = section(body_of(report), "time")
    assert [flag.get("title") for flag in with_class(time, "flag")] == ["broken"]
    assert len(with_class(time, "short")) == 14
    assert with_class(time, "releases")[0].find("tbody/tr/td").text == "broken"


def test_a_prompt_is_drawn_to_scale_with_its_markers_and_its_break(telemetry, clock):
    app = App(clock)
    for call in range(6):
        clock.now += 5
        system = f"{lines('a', 3000)}\n{app.time_line if call > 2 else ''}\n{lines('b', 3000)}"
        app.claude(tools=[tool("a", 4000), tool("b", 4000)], system=[marked(system)], messages=[user(lines(call, 900))])
    report = telemetry.recorder.report()
    missed, hit = report.pictures[0].prompts
    assert [(each.cause, each.calls) for each in (missed, hit)] == [("system-changed", 3), (None, 2)]
    assert [(part.name, part.blocks) for part in hit.parts] == [("tools", 2), ("system prompt", 1), ("user", 1)]
    tools, system, question = (part.end for part in hit.parts)
    assert (tools, system - tools, question - system) == pytest.approx((2080, 6000, 900), rel=0.03)
    assert (hit.markers, hit.read_tokens, hit.broke_at) == (((system, "short"),), system, None)
    assert missed.broke_at == pytest.approx(tools + 3000, rel=0.03)
    assert lines("a", 3000)[:20] not in report.to_html() + report.to_json()


def test_a_document_is_as_wide_as_its_tokens(telemetry, clock):
    app = App(clock)
    app.provider.media_tokens["file_1"] = 50_000
    document = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
    app.claude(system=lines("rules", 2000), messages=[user(document, "Sum it up.")])
    system, file, _ = telemetry.recorder.report().pictures[0].prompts[0].parts
    assert (file.name, file.end - system.end) == ("image or file", pytest.approx(50_000, rel=0.02))


def test_a_long_prompt_has_few_parts_that_cover_it(telemetry, clock):
    App(clock).claude(system=lines("rules", 2000), messages=history(100, 20))
    (prompt,) = telemetry.recorder.report().pictures[0].prompts
    assert len(prompt.parts) <= 24 and sum(part.blocks for part in prompt.parts) == 202
    assert (prompt.parts[0].name, prompt.parts[-1].end) == ("system prompt", prompt.input_tokens)


@pytest.mark.parametrize("at_once", [1, 30])
def test_one_conversation_is_followed_among_others(telemetry, clock, at_once):
    app, chats = App(clock), [[] for _ in range(at_once)]
    for turn in range(4):
        for number, messages in enumerate(chats):
            messages.append(user(lines(f"{number} {turn}", 100 + 10 * number)))
            app.claude(system=lines("rules", 2000), messages=messages, **MARK)
            messages.append(assistant("Yes."))
    report = telemetry.recorder.report()
    calls = json.loads(report.to_json())["pictures"][0]["conversation"]
    conversations = [[row.input_tokens.value for row in report.rows[number::at_once]] for number in range(at_once)]
    assert [call["input_tokens"] for call in calls] in conversations
    assert len(with_class(body_of(report), "call")) == 4


def test_separate_questions_are_no_conversation(telemetry, clock):
    app = App(clock)
    for number in range(3):
        app.claude(system=[marked(lines("rules", 2000))], messages=[user(lines(number, 50))])
    assert telemetry.recorder.report().pictures[0].conversation == ()
