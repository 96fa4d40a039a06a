"""Earlier turns are recognized and not read again. That must never change what is found."""

import copy
import random
import uuid

import pytest

import cachemeter
from cachemeter.engine.prefix_index import PrefixIndex
from cachemeter.model import blocks
from cachemeter.model.pieces import unpack
from cachemeter.wires import cutting
from cachemeter.wires.anthropic import ANTHROPIC
from cachemeter.wires.converse import CONVERSE
from cachemeter.wires.gemini import GEMINI
from cachemeter.wires.openai import CHAT, RESPONSES
from cachemeter.wires.shaping import shape_of
from tests.agent import SYSTEM, conversation, user
from tests.support import MARK, prose, text_block


def anthropic_turn(text, number):
    document = {"type": "document", "source": {"type": "text", "data": text}, "citations": {"enabled": number == 23}}
    result = {"type": "tool_result", "tool_use_id": f"id{number}", "content": text}
    return user([text_block(text), result, text_block(text, **MARK), document][number % 4])


def chat_turn(text, number):
    kinds = {"role": "user"}, {"role": "tool", "tool_call_id": text}, {"role": "user", "name": "ada"}
    return {**kinds[number % 3], "content": text, **(MARK if number == 5 else {})}


def responses_turn(text, number):
    return user(text) if number % 2 else {"type": "function_call_output", "call_id": text, "output": text}


def converse_turn(text, number):
    return user({"text": text}, *[{"cachePoint": {"type": "default"}}] * (number == 9))


def gemini_turn(text, number):
    return {"role": "model" if number % 2 else "user", "parts": [{"text": text}, {"functionCall": {"name": text}}]}


@pytest.mark.parametrize("count", [9, 30, 150])
@pytest.mark.parametrize(
    ("wire", "turn", "field", "head"),
    [
        (ANTHROPIC, anthropic_turn, "messages", {"system": "Be brief.", "tools": [{"name": "a"}]}),
        (ANTHROPIC, anthropic_turn, "messages", {"system": "Be brief.", "thread": "t"}),
        (CHAT, chat_turn, "messages", {}),
        (RESPONSES, responses_turn, "input", {"instructions": "Be brief."}),
        (CONVERSE, converse_turn, "messages", {"system": [{"text": "Be brief."}]}),
        (GEMINI, gemini_turn, "contents", {}),
    ],
)
def test_a_prompt_reads_the_same_the_second_time(wire, turn, field, head, count):
    body = {**head, field: [turn(uuid.uuid4().hex, number) for number in range(count)]}
    first, second = wire.read_prompt(body), wire.read_prompt(copy.deepcopy(body))
    assert second.values != first.values, "nothing was recognized"
    assert shape_of(wire, second, None) == shape_of(wire, first, None)
    assert second.values == first.values


def test_the_same_turns_under_another_head_keep_their_own_places():
    messages = [anthropic_turn(uuid.uuid4().hex, number) for number in range(20)]
    bare = ANTHROPIC.read_prompt({"messages": messages})
    headed = ANTHROPIC.read_prompt({"system": "Be brief.", "messages": messages})
    assert headed.fingerprints[1:] == bare.fingerprints
    assert headed.markers == [(position + 1, lifetime) for position, lifetime in bare.markers]


@pytest.mark.parametrize("index", [2, 130, 150])
def test_an_early_message_that_is_edited_in_place_is_found(telemetry, agent, index):
    messages = conversation(81, characters=200)
    for length in 157, 159:
        agent.ask(messages[:length], **MARK)
    messages[index]["content"] += " And one more thing."
    agent.ask(messages, **MARK)
    assert [call.get("miss.cause") for call in telemetry.calls][1:] == [None, "history-rewritten"]
    assert telemetry.calls[-1]["miss.path"] == f"messages[{index}]"


def test_a_declared_message_is_found_among_turns_that_were_seen_before(telemetry, agent):
    recalled = prose("recalled", 900)
    with cachemeter.turn(caching="apply", injections=[cachemeter.memory("recall", messages=[user(recalled)])]):
        for turns in 10, 11:
            agent.ask([user(recalled), *conversation(turns)[1:]])
            assert ("messages", 0) in agent.marked


def test_the_text_around_a_clock_is_cut_the_same_each_time():
    texts = [f"{SYSTEM}\nIt is 12:00:{second:02}.\n{SYSTEM[::-1]}" for second in (1, 2, 1)]
    first, later, again = (unpack(cutting.cut(text, blocks.SYSTEM)).fingerprints for text in texts)
    assert again == first
    assert sum(one != other for one, other in zip(first, later, strict=True)) == 1


def test_the_index_gives_the_latest_prompt_with_each_prefix():
    rng, index, expected, prompts = random.Random(1), PrefixIndex(), {}, {}
    for number in range(1, 600):
        keys = rng.choice([(), *(keys for keys, _ in prompts.values())])
        keys = keys[: rng.choice([len(keys), rng.randint(0, len(keys))])]
        keys += tuple(rng.getrandbits(60) for _ in range(rng.randint(not keys, 3)))
        known = index.count_known(keys)
        assert known == sum(key in expected for key in keys)
        extends = known and len(prompts[expected[keys[known - 1]]][0]) == known
        prompts[number] = keys, index.add(number, keys, known if extends else 0)
        expected |= dict.fromkeys(keys, number)
        if len(prompts) > 20:
            old_keys, strand = prompts.pop(oldest := min(prompts))
            index.remove(oldest, strand, old_keys)
            expected = {key: owner for key, owner in expected.items() if owner != oldest}
        assert len(index) == len(expected)
        assert {key: index.latest(key) for key in expected} == expected
