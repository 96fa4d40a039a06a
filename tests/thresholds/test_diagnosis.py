"""Diagnosis lets chance likenesses and small differences in counts pass, and reports real losses."""

import pytest

from cachemeter import Capability
from tests.agent import SYSTEM, conversation, user
from tests.support import CLAUDE, MARK, chat_usage, claude_usage, completion, message, prose, replying, text_block


def ask(agent, messages=None, system=SYSTEM):
    return agent.ask(messages, [text_block(system, **MARK)], **MARK)


def ask_claude(usage, messages, model=CLAUDE):
    client = replying(message(usage, model)).client("anthropic")
    client.messages.create(model=model, max_tokens=9, system=[text_block(SYSTEM, **MARK)], messages=messages, **MARK)


def ask_automatic(telemetry, usage, messages):
    telemetry.instrument(capabilities={"local": Capability("automatic")})
    replying(completion(usage, "local")).client("openai").chat.completions.create(model="local", messages=messages)


def last_cause(telemetry):
    return telemetry.calls[-1].get("miss.cause")


def lines(seed, count):
    return "".join(f"{prose(f'{seed} {line}', 60)}\n" for line in range(count))


def test_a_trim_is_found_although_the_last_request_ended_in_passing_notes(telemetry, agent):
    ask(agent, [*conversation(4), user(text_block("Step 4 of 9."), text_block("Budget: 5 steps."))])
    ask(agent, conversation(2, "another conversation"))
    ask(agent, conversation(5)[2:])
    assert last_cause(telemetry) == "history-trimmed"


def test_an_edit_of_a_prompts_longest_line_is_found_among_other_tenants(telemetry, agent):
    for number, tenant in enumerate("abcdefghija"):
        ask(agent, conversation(1, number), f"{lines(tenant, 60)}{prose(number, 120)}\n{lines((tenant, 'end'), 60)}")
    assert last_cause(telemetry) == "system-changed"


def test_an_edited_prompt_is_found_by_its_opening_past_a_stock_first_line(telemetry, agent):
    for number, tenant in enumerate("abcdefghija"):
        ask(agent, conversation(1, number), f"You are a helpful assistant.\n{lines(tenant, 120)}{prose(number, 120)}")
    assert last_cause(telemetry) == "system-changed"


def test_tenants_that_share_only_a_stock_first_line_are_not_taken_for_edits(telemetry, agent):
    telemetry.instrument(caching="apply")
    rows = [agent.ask(system=f"You are a helpful assistant.\n{lines(number % 9, 90)}") for number in range(18)]
    assert all(row.read for row in rows[9:])


@pytest.mark.parametrize(
    ("template", "own"), [("", 200), (lines("template", 14), 1100)], ids=["same-size", "same-template"]
)
def test_another_conversations_opening_is_not_an_edit(telemetry, agent, template, own):
    ask(agent, [user(template + prose("one", 200))])
    ask(agent, [user(template + prose("other", own)), *conversation(2)[1:]])
    assert last_cause(telemetry) is None


@pytest.mark.parametrize(("shared", "cause"), [(150, None), (8000, "new-content-first")], ids=["greeting", "document"])
def test_what_follows_a_changed_block_counts_only_if_it_is_no_chance_match(telemetry, agent, shared, cause):
    for number in range(2):
        ask(agent, [user(text_block(prose(number, 100)), text_block(prose("shared", shared)))])
    assert last_cause(telemetry) == cause


def test_reading_only_a_chat_templates_opening_is_a_cold_start(telemetry):
    ask_automatic(telemetry, chat_usage(2000, 3), conversation(1, characters=8000))
    assert last_cause(telemetry) == "cold-start"


def test_a_system_prompt_with_fewer_tokens_than_its_bytes_suggest_is_no_miss(telemetry):
    ask_claude(claude_usage(3, 0, 3000), conversation(1, "one", 4000))
    ask_claude(claude_usage(3, 1750, 1250), conversation(1, "other", 4000))
    assert last_cause(telemetry) is None


@pytest.mark.parametrize(("written", "read"), [(20_000, 19_800), (1100, 1060)], ids=["large", "small"])
def test_a_count_that_differs_slightly_between_calls_is_no_miss(telemetry, written, read):
    ask_claude(claude_usage(3, 0, written), conversation(1))
    ask_claude(claude_usage(3, read, 500), conversation(2))
    assert last_cause(telemetry) is None


@pytest.mark.parametrize(
    ("size", "read", "cause"),
    [(600, 0, "cold-start"), (3000, 2816, None), (3000, 1024, "unexplained")],
    ids=["too-small", "rounded", "lost"],
)
def test_an_automatic_cache_with_no_listed_rules_is_allowed_the_usual_ones(telemetry, size, read, cause):
    opening = conversation(1, characters=4 * size)
    ask_automatic(telemetry, chat_usage(size, 0), opening)
    ask_automatic(telemetry, chat_usage(size + 300, read), [*opening, *conversation(2)[1:]])
    assert last_cause(telemetry) == cause


@pytest.mark.parametrize(
    ("size", "cause"), [(2000, "below-minimum"), (30_000, "markers-dropped")], ids=["small", "large"]
)
def test_markers_that_do_nothing_on_a_model_with_no_listed_minimum(telemetry, size, cause):
    telemetry.instrument(capabilities={"local": Capability("breakpoints")})
    for _ in range(2):
        ask_claude(claude_usage(size, 0, 0), conversation(1), "local")
    assert last_cause(telemetry) == cause


def test_writes_that_were_read_are_not_counted_as_unread(telemetry, agent, clock):
    rows = [agent.ask(conversation(turns), **MARK) for turns in (1, 2, 3)]
    clock.now += 400
    agent.ask(system="Be brief.")
    assert telemetry.total("unread.tokens") == rows[-1].write


def test_a_write_that_the_provider_lost_counts_as_unread_although_the_system_prompt_was_read(telemetry, clock):
    opening = conversation(1, characters=8000)
    ask_claude(claude_usage(3, 0, 4000), opening)
    ask_claude(claude_usage(3, 2000, 2300), [*opening, *conversation(2)[1:]])
    clock.now += 400
    ask_claude(claude_usage(3, 0, 0), opening)
    assert telemetry.total("unread.tokens") == pytest.approx(2000 + 2300, rel=0.02)


def test_reading_one_small_step_of_an_automatic_cache_is_no_cold_start(telemetry):
    ask_automatic(telemetry, chat_usage(2000, 64), conversation(1, characters=8000))
    assert last_cause(telemetry) is None


def test_a_tenth_of_a_counted_entry_unread_is_a_miss(telemetry):
    ask_claude(claude_usage(3, 0, 20_000), conversation(1))
    ask_claude(claude_usage(3, 18_000, 4000), conversation(2))
    assert last_cause(telemetry) == "unexplained"


def test_an_entry_whose_size_is_only_estimated_is_missed_when_none_of_it_is_read(telemetry, clock):
    for seed in "one", "other":
        ask_claude(claude_usage(3, 0, 3000), conversation(1, seed, 4000))
        clock.now += 400
    assert last_cause(telemetry) == "expired"


@pytest.mark.parametrize(("read", "is_known"), [(6600, True), (5000, False)], ids=["nearly-all", "a-turn-less"])
def test_a_turn_after_another_workers_is_healthy_only_if_it_read_about_all_of_that(telemetry, read, is_known):
    ask_claude(claude_usage(3, 0, 3000), conversation(1, characters=4000))
    ask_claude(claude_usage(3, read, 9000 - read), conversation(4, characters=4000))
    assert telemetry.recorder.report().rows[-1].lost_usd.is_known is is_known
