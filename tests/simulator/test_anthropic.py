import anthropic
import pytest

MARK = {"cache_control": {"type": "ephemeral"}}
MARK_1H = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
TOOL = {"name": "find", "description": "d" * 4400, "input_schema": {"type": "object", "properties": {"a": {}, "b": {}}}}


def text(tokens, letter="a", **extra):
    return {"type": "text", "text": letter * 4 * tokens, **extra}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


@pytest.fixture
def client(base_url):
    with anthropic.Anthropic(api_key="dummy", base_url=base_url, max_retries=0) as client:
        yield client


@pytest.fixture
def send(client):
    def send(*messages, model="claude-sonnet-4-6", **options):
        usage = client.messages.create(model=model, max_tokens=9, messages=messages or [user(text(5))], **options).usage
        return usage.cache_read_input_tokens, usage.cache_creation_input_tokens

    return send


def test_a_marked_prefix_is_written_then_read(send, provider):
    assert send(system=[text(2000, **MARK)]) == (0, 2000)
    assert send(user(text(97, "q")), system=[text(2000, **MARK)]) == (2000, 0)
    first, second = provider.ledger
    assert (second.input, second.fresh, second.bill) == (2100, 100, 300)
    assert first.bill == first.fresh + 2500
    assert [(marker.path, marker.lifetime) for marker in first.markers] == [("system[0]", "5m")]


def test_entries_exist_only_at_markers(send):
    assert send(user(text(10, "x", **MARK)), system=[text(2000)]) == (0, 2010)
    assert send(user(text(10, "y", **MARK)), system=[text(2000)]) == (0, 2010)
    assert send(user(text(10, "y")), system=[text(2000)]) == (0, 0)


@pytest.mark.parametrize(
    ("model", "minimum"),
    [("claude-opus-5-5", 512), ("claude-sonnet-5", 1024), ("claude-opus-4-7", 2048), ("claude-haiku-4-5", 4096)],
)
def test_minimum_size(send, model, minimum):
    assert send(system=[text(minimum - 1, **MARK)], model=model) == (0, 0)
    assert send(system=[text(minimum, **MARK)], model=model) == (0, minimum)


@pytest.mark.parametrize(("mark", "seconds"), [(MARK, 300), (MARK_1H, 3600)])
def test_reads_renew_the_lifetime(send, clock, mark, seconds):
    reads = []
    for gap in (0, seconds - 1, seconds - 1, seconds + 1):
        clock.now += gap
        reads.append(send(system=[text(2000, **mark)])[0])
    assert reads == [0, 2000, 2000, 0]


def test_streamed_writes_are_split_and_billed_by_lifetime(client, provider):
    request = {"system": [text(2000, **MARK_1H)], "messages": [user(text(400, **MARK))]}
    with client.messages.stream(model="claude-sonnet-4-6", max_tokens=9, **request) as stream:
        message = stream.get_final_message()
    assert message.content[0].text == provider.reply_text
    assert message.usage.cache_creation.ephemeral_1h_input_tokens == 2000
    assert message.usage.cache_creation.ephemeral_5m_input_tokens == 400
    assert provider.ledger[0].bill == 4000 + 500 + message.usage.input_tokens


@pytest.mark.parametrize(("new_blocks", "read"), [(19, 2000), (20, 0)])
def test_lookback_covers_twenty_positions(send, new_blocks, read):
    send(user(text(2000)), **MARK)
    assert send(user(text(2000), *[text(1)] * new_blocks), **MARK)[0] == read


def test_parallel_tool_blocks_are_one_position(send):
    calls = [{"type": "tool_use", "id": f"t{n}", "name": "find", "input": {}} for n in range(30)]
    results = [{"type": "tool_result", "tool_use_id": f"t{n}", "content": "ok"} for n in range(30)]
    send(user(text(2000)), **MARK)
    assert send(user(text(2000)), {"role": "assistant", "content": calls}, user(*results), **MARK)[0] == 2000


def test_a_string_equals_one_text_block(send):
    send(user(text(50)), system=[text(2000)], **MARK)
    assert send({"role": "user", "content": "a" * 200}, system="a" * 8000, **MARK) == (2050, 0)


@pytest.mark.parametrize(
    ("change", "surviving_segments"),
    [
        ({"model": "claude-sonnet-5"}, 0),
        ({"tools": [{**TOOL, "input_schema": {"type": "object", "properties": {"b": {}, "a": {}}}, **MARK}]}, 0),
        ({"system": [text(500, "b", **MARK)]}, 1),
        ({"extra_body": {"speed": "fast"}}, 1),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}, {**TOOL, **MARK}]}, 1),
        ({"tool_choice": {"type": "any"}}, 2),
        ({"thinking": {"type": "adaptive"}}, 2),
        ({"output_config": {"effort": "low"}}, 2),
        ({"tool_choice": {"type": "auto"}}, 3),
    ],
)
def test_what_a_change_invalidates(send, provider, change, surviving_segments):
    request = {"tools": [{**TOOL, **MARK}], "system": [text(500, **MARK)], **MARK}
    send(**request)
    assert send(**request | change)[0] == (0, *provider.ledger[0].block_ends)[surviving_segments]


@pytest.mark.parametrize(
    ("blocks", "options", "complaint"),
    [
        ([text(1, **MARK)] * 5, {}, "maximum of 4"),
        ([*[text(1, **MARK)] * 4, text(1)], MARK, "maximum of 4"),
        ([text(1, **MARK), text(1, **MARK_1H)], {}, "must not come after"),
        ([text(1, **MARK_1H)], MARK, "different ttl"),
        ([text(0, **MARK)], {}, "cannot be set"),
        ([{"type": "thinking", "thinking": "hm", "signature": "s", **MARK}], {}, "cannot be set"),
        ([text(1)], {"tools": [{**TOOL, "defer_loading": True, **MARK}]}, "cannot be set"),
    ],
)
def test_illegal_markers_are_rejected(send, provider, blocks, options, complaint):
    with pytest.raises(anthropic.BadRequestError, match=complaint):
        send(user(*blocks), **options)
    assert (provider.ledger[0].status, provider.ledger[0].bill) == (400, 0)
