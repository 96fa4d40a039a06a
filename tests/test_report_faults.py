"""Several faults at one site: in spans, in metrics and in the report's rows."""

import json
import random

import pytest

import cachemeter
from tests.support import CLAUDE, GPT, HELLO, MARK, completion, prose, replying, simulated, text_block, tool
from tests.test_report_bounds import texts

TOOLS = [tool(name, 3000) for name in ("find", "order", "refund", "track")]
RULES = "\n".join(prose(line, 90) for line in range(100))


@pytest.fixture
def ask(telemetry):
    client = simulated().client("anthropic")

    def call(system=RULES, messages=HELLO, **more):
        blocks = [text_block(system, **MARK)] if isinstance(system, str) else system
        with cachemeter.turn("shop"):
            client.messages.create(model=CLAUDE, max_tokens=9, system=blocks, messages=messages, **more)

    return call


def dated(minute):
    return f"You run a shop.\nIt is 2027-01-04 10:{minute:02}:00.\n{RULES}"


def ranked(telemetry):
    return [miss for miss in telemetry.recorder.report().misses if miss.is_ranked]


def test_two_faults_share_the_loss_everywhere(telemetry, ask):
    for minute in range(4):
        ask(dated(minute), tools=TOOLS[minute:] + TOOLS[:minute])
    call, report, rows = telemetry.calls[-1], telemetry.recorder.report(), ranked(telemetry)
    both = {"system-changed", "tools-reordered"}
    assert set(call["miss.causes"]) == {call["miss.cause"], call["miss.fault.1.cause"]} == both
    assert all(call[f"miss.has.{cause}"] == "yes" for cause in both)
    assert call["miss.fix"] != call["miss.fault.1.fix"]
    for figure, counter in ("tokens", "lost.tokens"), ("lost_usd", "lost.usd"):
        assert call[f"miss.fault.0.{figure}"] + call[f"miss.fault.1.{figure}"] == pytest.approx(call[f"miss.{figure}"])
        assert telemetry.total(counter) == pytest.approx(sum(each[f"miss.{figure}"] for each in telemetry.calls[1:]))
    assert sorted((row.cause, row.calls) for row in rows) == [(cause, 3) for cause in sorted(both)]
    assert sum(row.lost_usd.value for row in rows) == pytest.approx(report.lost_usd.value)
    for row in rows:
        assert telemetry.total("lost.usd", cause=row.cause) == pytest.approx(row.lost_usd.value)
        assert telemetry.total("misses", cause=row.cause) == 3
        assert all(row.fix in text for text in texts(report))
    assert telemetry.total("misses", fault="further") == 3


def test_the_culprit_is_named(telemetry, ask):
    ask(dated(0))
    ask(dated(1) + " Be kind.")
    call, report = telemetry.calls[-1], telemetry.recorder.report()
    size = len(dated(0))
    row = json.loads(report.to_json())["misses"][0]
    for field, value in {
        "role": "system",
        "block_kind": "text",
        "line": 2,
        "old_size": size,
        "new_size": size + 9,
    }.items():
        assert call[f"miss.{field}"] == row["culprit"][field] == value
    assert call["miss.compared_with.time"] == row["compared_with"]["time"] == report.rows[0].time
    assert (call["code.file.path"], call["code.line.number"]) == (row["file"], row["line"])
    assert row["file"].endswith("test_report_faults.py")
    for text in texts(report):
        assert "a timestamp in line 2 of system text" in text
        assert f"test_report_faults.py:{row['line']}" in text


def test_two_system_blocks_are_two_rows(telemetry, ask):
    for minute in range(4):
        ask([text_block(dated(minute)), text_block(f"Request {minute}\n{prose('more', 6000)}", **MARK)])
    assert sorted((row.cause, row.path) for row in ranked(telemetry)) == [
        ("system-changed", "system[0]"),
        ("system-changed", "system[1]"),
    ]


def test_two_settings_are_two_rows(telemetry, ask):
    messages = [{"role": "user", "content": [text_block(prose("question", 9000), **MARK)]}]
    for choice, effort in ("auto", "low"), ("any", "low"), ("any", "high"):
        ask(messages=messages, tools=TOOLS, tool_choice={"type": choice}, output_config={"effort": effort})
    rows = ranked(telemetry)
    assert [row.cause for row in rows] == ["settings-changed"] * 2
    assert len({row.culprit.name for row in rows} - {None}) == 2


def test_two_edited_tools_are_two_rows(telemetry, ask):
    tools = list(TOOLS)
    for edited in None, 0, 2:
        if edited is not None:
            tools[edited] = tools[edited] | {"description": f"Now in stock. {tools[edited]['description']}"}
        ask(tools=tools)
    assert sorted(row.culprit.name for row in ranked(telemetry)) == ["find", "refund"]


def test_tools_that_come_and_go_are_one_row(telemetry, ask):
    for number in range(5):
        ask(tools=[*TOOLS, tool(f"extra_{number}")])
    assert [(row.cause, row.calls) for row in ranked(telemetry)] == [("tools-changed", 4)]


def test_a_changing_choice_of_tools_is_one_row(telemetry, ask):
    pool, chance = [tool(f"tool_{number:02}") for number in range(12)], random.Random(0)
    for _ in range(25):
        ask(tools=[pool[index] for index in sorted(chance.sample(range(12), 7))])
    assert [row.cause for row in ranked(telemetry)].count("tools-changed") == 1


def test_an_image_has_no_made_up_size(telemetry, ask):
    for number in range(3):
        image = {"type": "image", "source": {"type": "url", "url": f"https://example.com/{number}.png"}}
        ask(messages=[{"role": "user", "content": [image, text_block(prose("template", 20_000), **MARK)]}])
    (row,) = ranked(telemetry)
    assert (row.culprit.block_kind, row.culprit.old_size, row.culprit.new_size) == ("media", None, None)
    assert "miss.new_size" not in telemetry.calls[-1]


def test_a_fault_that_moves_with_the_conversation_is_one_row(telemetry, ask):
    history = []
    for turn in range(6):
        question = prose(f"question {turn}", 3000)
        ask(messages=[*history, {"role": "user", "content": [text_block(f"Turn {turn}\n{question}", **MARK)]}])
        history += [{"role": "user", "content": question}, {"role": "assistant", "content": f"Answer {turn}"}]
    assert len({call["miss.path"] for call in telemetry.calls[1:]}) > 2
    assert [row.cause for row in ranked(telemetry)] == ["history-rewritten"]


def test_a_fault_with_no_usage_has_no_size(telemetry):
    client = replying(completion({"prompt_tokens": 3000})).client("openai")
    for minute in range(3):
        client.chat.completions.create(model=GPT, messages=[{"role": "system", "content": dated(minute)}, *HELLO])
    (row,) = ranked(telemetry)
    assert (row.cause, row.calls, row.tokens, row.lost_usd.is_known) == ("system-changed", 2, None, False)
    assert not telemetry.calls[-1].keys() & {"miss.tokens", "miss.lost_usd"}
    assert telemetry.total("misses", cause="system-changed") == 2
    assert telemetry.total("lost.tokens") is telemetry.total("lost.usd") is None
    assert "tokens unknown, dollars unknown" in str(telemetry.recorder.report())


def test_a_fault_that_no_fix_repays_is_not_ranked(telemetry, ask, clock):
    for _ in range(4):
        ask([text_block(RULES)])
        clock.now += 7200
    report = telemetry.recorder.report()
    assert (ranked(telemetry), report.lost_usd.value) == ([], 0)
    assert not report.actions and all("Nothing to fix was found" in text for text in texts(report))


@pytest.mark.parametrize(("usual", "last", "pays"), [(7200, 600, False), (600, 7200, True)])
def test_the_long_lifetime_is_judged_on_all_calls(telemetry, ask, clock, usual, last, pays):
    for gap in *[usual] * 10, last, 0:
        ask()
        clock.now += gap
    report = telemetry.recorder.report()
    (row,) = ranked(telemetry)
    assert (row.cause, row.long_lifetime_pays) == ("expired", pays)
    assert (report.sites[0].long_lifetime_saves_usd.value > 0) is pays
    assert all(f"the long lifetime would {'' if pays else 'not '}pay" in text for text in texts(report))
