"""Learned placement writes what will be read, from a site's first calls on, and soon stops writing what will not."""

import json

import pytest

import cachemeter
from cachemeter.simulator import SimulatedProvider
from tests.agent import SYSTEM, Agent, assistant, conversation, user
from tests.support import CLAUDE, MARK, prose, text_block, tool


@pytest.fixture(autouse=True)
def _apply(telemetry, clock):
    telemetry.instrument(caching="apply")


def document(seed):
    return [user(prose(f"document {seed}", 4000))]


def followed_up(messages):
    return [*messages, assistant(prose(f"answer {messages[-1]}", 200)), user(prose(f"more {messages[-1]}", 200))]


def is_read_by_its_next_turn(agent, messages, **request):
    return agent.ask(messages, **request).block_ends[-1] == agent.ask(followed_up(messages), **request).read


def test_a_first_conversation_reads_every_earlier_turn(agent):
    rows = [agent.ask(conversation(turns)) for turns in range(1, 5)]
    assert [row.read for row in rows[1:]] == [row.block_ends[-1] for row in rows[:-1]]


def test_a_conversation_that_opens_with_shared_examples_reads_its_first_turn(agent):
    examples = conversation(3)[:-1]
    agent.ask([*examples, *document(1)])
    assert is_read_by_its_next_turn(agent, [*examples, *document(2)])


def test_a_conversation_that_goes_on_after_a_restart_is_cached_at_once(agent):
    assert is_read_by_its_next_turn(agent, conversation(5))


def test_conversations_that_go_on_after_a_restart_are_all_cached(agent):
    first = [agent.ask(conversation(5, number)) for number in range(6)]
    assert [agent.ask(conversation(6, number)).read for number in range(6)] == [row.block_ends[-1] for row in first]


def test_a_conversation_that_is_trimmed_once_is_cached_again_at_once(agent):
    agent.ask(conversation(5))
    assert is_read_by_its_next_turn(agent, conversation(6)[4:])


def test_a_window_that_slides_on_every_call_is_not_written_again_and_again(agent):
    rows = [agent.ask(conversation(turns)[-7:]) for turns in range(4, 11)]
    assert not any(row.write for row in rows[2:])


def retrieval_chat(agent):
    """Each question comes with passages that the history does not keep."""
    history = [conversation(turns) for turns in range(1, 6)]
    return [agent.ask([*each[:-1], user(prose(len(each), 12_000) + each[-1]["content"])]) for each in history]


def test_the_history_before_retrieved_passages_is_read(agent):
    rows = retrieval_chat(agent)
    assert rows[2].read < rows[3].read < rows[4].read


def test_retrieved_passages_that_leave_the_history_are_not_written(agent):
    assert all(row.write < row.fresh for row in retrieval_chat(agent)[2:])


def test_a_system_prompt_that_comes_back_among_one_offs_is_written_then(agent):
    for number in range(16):
        agent.ask(document(number))
        agent.ask(document(f"own {number}"), prose(number, 6000))
    rows = [agent.ask(document(f"again {number}"), prose(15, 6000)) for number in range(2)]
    assert rows[1].read


def test_a_system_prompt_that_settles_after_two_edits_is_read_at_once(agent):
    rows = [agent.ask(conversation(turns), f"Plan {plan}. {SYSTEM}") for turns, plan in enumerate("ABCC", 3)]
    assert rows[-1].read


def test_one_off_documents_soon_stop_being_written(agent):
    rows = [agent.ask(document(number)) for number in range(20)]
    assert not any(row.write for row in rows[14:])


def test_a_few_abandoned_conversations_do_not_stop_the_next_being_cached(agent):
    for number in range(4):
        assert is_read_by_its_next_turn(agent, document(number))
    for number in range(4, 8):
        agent.ask(document(number))
    assert is_read_by_its_next_turn(agent, document("next"))


def test_one_conversation_that_ends_does_not_stop_the_next_being_cached(agent, clock):
    for number in range(3):
        agent.ask(document(number))
        clock.now += 200
    assert is_read_by_its_next_turn(agent, document("next"))


def test_all_of_a_batch_that_starts_together_is_cached(agent):
    assert is_read_by_its_next_turn(agent, document("earlier"))
    assert all(ask_a_batch_twice(agent, "batch", 10))


@pytest.mark.parametrize("seconds_apart", [0, 3, 10])
@pytest.mark.parametrize("opening", ["", prose("template", 1500)], ids=["unrelated", "one-template"])
def test_many_tenants_that_start_together_cost_no_more_than_with_a_marker_each(agent, clock, opening, seconds_apart):
    rows = []
    for number in range(100):
        clock.now += seconds_apart
        rows.append(agent.ask([user(prose(f"question {number}", 200))], opening + prose(number % 25, 8000)))
    system = sum(row.block_ends[0] for row in rows[:25])
    best = sum(row.input for row in rows) + 0.25 * system - 3 * 0.9 * system
    assert sum(row.bill for row in rows) <= 1.05 * best


def ask_a_batch_twice(agent, name, size):
    """Whether each second turn read all of its first."""
    first = [agent.ask(document((name, number))) for number in range(size)]
    second = [agent.ask(followed_up(document((name, number)))) for number in range(size)]
    return [later.read == earlier.block_ends[-1] for earlier, later in zip(first, second, strict=True)]


def test_a_large_batch_is_cached_in_full_once_an_earlier_one_came_back(agent):
    ask_a_batch_twice(agent, "first", 12)
    assert all(ask_a_batch_twice(agent, "second", 12))


def test_a_batch_that_came_back_does_not_vouch_for_one_off_documents_for_long(agent):
    ask_a_batch_twice(agent, "batch", 10)
    rows = [agent.ask(document(number)) for number in range(40)]
    assert not any(row.write for row in rows[32:])


def test_system_prompts_that_never_return_stop_being_written_beside_one_that_does(agent):
    for number in range(27):
        agent.ask()
        row = agent.ask(system=prose(number, 6000))
    assert not row.write


def test_long_texts_that_never_return_are_told_apart_from_short_openings_that_do(agent):
    for number in range(12):
        assert is_read_by_its_next_turn(agent, conversation(1, number))
        row = agent.ask([user(prose(f"pasted {number}", 30_000))])
    assert not row.write


def test_rare_returns_do_not_keep_a_fast_site_writing(agent, clock):
    rows = []
    for number in range(60):
        clock.now += 0.1
        rows.append(agent.ask(document(number)))
        if number % 10 == 0:
            agent.ask(followed_up(document(number)))
    assert not any(row.write for row in rows[30:])


def test_a_site_whose_conversations_stop_coming_back_is_not_held_to_its_past(agent):
    for number in range(60):
        is_read_by_its_next_turn(agent, document(f"good {number}"))
    rows = [agent.ask(document(number)) for number in range(16)]
    assert not rows[-1].write


def test_the_last_turn_of_chats_of_one_length_is_not_written(agent):
    for number in range(18):
        _, second, last = (agent.ask(conversation(turns, number)) for turns in (1, 2, 3))
    assert (last.read, last.write) == (second.block_ends[-1], 0)


def test_calls_too_far_apart_to_read_soon_stop_writing(agent, clock):
    rows = []
    for turns in range(1, 9):
        rows.append(agent.ask(conversation(turns)))
        clock.now += 1000
    assert not any(row.write for row in rows[4:])


def test_a_burst_after_a_pause_is_cached_from_its_first_call(agent, clock):
    agent.ask(conversation(1))
    clock.now += 1000
    assert is_read_by_its_next_turn(agent, conversation(2))


def test_a_dense_prompt_just_above_the_minimum_is_cached():
    agent = Agent(SimulatedProvider(chars_per_token=3))
    assert is_read_by_its_next_turn(agent, conversation(1, characters=20), system=SYSTEM[:3200])


def test_with_too_few_slots_the_largest_shared_part_keeps_its_marker(agent):
    for number in 1, 2:
        question = user(*(text_block(prose(f"{number} {part}", 200)) for part in range(4)))
        system = [text_block(SYSTEM), text_block(f"You serve customer {number}.")]
        row = agent.ask([question], system, tools=[tool("search", 5000)])
    assert row.read > 0.9 * row.input


def test_each_of_many_sites_learns_for_itself(agent):
    for number in range(14):
        for site in range(4):
            with cachemeter.turn(f"site {site}"):
                row = agent.ask(document((site, number)))
    assert not row.write


def test_conversations_that_take_turns_stay_cached(agent):
    assert all(all(ask_a_batch_twice(agent, batch, 6)) for batch in range(4))


def turn_after_another_workers(agent, seed):
    body = {"model": CLAUDE, "max_tokens": 9, "system": SYSTEM, "messages": conversation(3, seed), **MARK}
    agent.provider.handle("https://api.anthropic.com/v1/messages", json.dumps(body).encode())
    agent.ask(conversation(4, seed))


def test_among_other_workers_a_new_opening_before_known_turns_is_no_rewrite(telemetry, agent):
    agent.ask()
    for number in range(6):
        turn_after_another_workers(agent, number)
    agent.ask(conversation(4, "canned"), **MARK)
    agent.ask([user(prose("another opening", 600)), *conversation(5, "canned")[1:]], **MARK)
    assert telemetry.calls[-1].get("miss.cause") != "history-rewritten"


def test_a_site_that_no_longer_has_other_workers_is_diagnosed_in_full_again(telemetry, agent):
    agent.ask()
    for number in range(20):
        turn_after_another_workers(agent, number)
    for number in range(14):
        agent.ask(conversation(4, f"transcript {number}"), **MARK)
    agent.ask([user(prose("a summary", 600)), *conversation(5, "transcript 13")[1:]], **MARK)
    assert telemetry.calls[-1].get("miss.cause") == "history-rewritten"


def test_a_conversation_among_slower_ones_is_given_time_for_its_next_turn(agent):
    rows = [[agent.ask(conversation(turns, number)) for number in range(14)] for turns in (1, 2, 3)]
    assert [row.read for row in rows[2]] == [row.block_ends[-1] for row in rows[1]]


@pytest.mark.parametrize("long_lifetime", [False, True], ids=["short", "long"])
def test_a_model_with_no_listed_price_is_cached_where_that_pays_at_usual_prices(telemetry, agent, long_lifetime):
    unlisted = {"model": "claude-unlisted"}
    capability = cachemeter.Capability("breakpoints", long_lifetime_seconds=3600)
    telemetry.instrument(capabilities={"claude-unlisted": capability}, long_lifetime=long_lifetime)
    assert is_read_by_its_next_turn(agent, document("first"), **unlisted)
    rows = [agent.ask(document(number), **unlisted) for number in range(16)]
    assert not any(row.write_long for row in rows)
    assert not rows[-1].write
