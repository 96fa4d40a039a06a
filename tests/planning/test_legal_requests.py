"""Whatever the caller sends, the marked request is one that the API takes."""

import asyncio
import json
import typing

import anthropic
import pytest
import typing_extensions
from anthropic.types.beta import BetaContentBlockParam

import cachemeter
from tests.agent import SYSTEM, assistant, conversation, user
from tests.planning.test_strategies import SystemOnly
from tests.support import (
    CLAUDE,
    GPT_EXPLICIT,
    MARK,
    Transport,
    claude_usage,
    message,
    message_events,
    prose,
    replying,
    sse,
    text_block,
    tool,
)

TOOLS = [tool("find", 6000)]


@pytest.fixture(autouse=True)
def _apply(telemetry):
    telemetry.instrument(caching="apply")


def marked_values(kind, marker, inside=frozenset()):
    """Values of one of the SDK's types, each with a marker at one of the places that the type has for it."""
    if not typing_extensions.is_typeddict(kind):
        values = [value for each in typing.get_args(kind) for value in marked_values(each, marker, inside)]
        is_a_list = getattr(typing.get_origin(kind), "__name__", "") in ("Iterable", "list", "Sequence")
        return [[value] for value in values] if is_a_list else values
    if kind in inside:
        return []
    fields = typing_extensions.get_type_hints(kind)
    name = (typing.get_args(fields.get("type")) or [None])[0]
    base = {"type": name if isinstance(name, str) else "custom"}
    base |= {name: "x" for name in ("text", "source", "tool_use_id") if fields.get(name) is str}
    own = [base | {"cache_control": marker}] if "cache_control" in fields else []
    inner = ((name, marked_values(field, marker, inside | {kind})[:8]) for name, field in fields.items())
    return own + [base | {name: value} for name, values in inner for value in values]


def lifetimes(value):
    """Of a body's markers, in the order of the prompt."""
    if isinstance(value, list):
        return [each for part in value for each in lifetimes(part)]
    if not isinstance(value, dict):
        return []
    own = [value["cache_control"].get("ttl", "5m")] if "cache_control" in value else []
    return lifetimes(list(value.values())) + own


@pytest.mark.parametrize("ttl", ["5m", "1h"])
def test_a_marker_counts_wherever_the_sdks_types_allow_one(telemetry, ttl):
    transport = replying(message(claude_usage()))
    create = transport.client("anthropic").beta.messages.create
    blocks = marked_values(BetaContentBlockParam, {"type": "ephemeral", "ttl": ttl})
    assert len(blocks) > 40
    for number, block in enumerate(blocks):
        messages = [user(block, block), assistant("Go on."), user(text_block(prose(number, 3000)), text_block("Well?"))]
        with cachemeter.turn(injections=[cachemeter.steering("all", system=SYSTEM, tools=["find"])]):
            create(model=CLAUDE, max_tokens=9, tools=TOOLS, system=SYSTEM, messages=messages)
        sent = json.loads(transport.requests[-1].content)
        found = lifetimes([sent["tools"], sent["system"], sent["messages"]])
        assert (len(found), sorted(found)) == (4, found), block
        assert sent["messages"][0] == messages[0]


def test_moving_a_nested_marker_does_not_change_the_prompt(telemetry, agent):
    telemetry.instrument(caching="observe")
    for mark in MARK, {}:
        found = {"type": "search_result", "source": "a", "title": "A", "content": [text_block(SYSTEM, **mark)]}
        agent.ask([user(found, text_block("Well?", **MARK))])
    assert [call["markers.existing"] for call in telemetry.named("markers")] == [2, 1]
    assert "miss.cause" not in telemetry.calls[1]


def test_a_tools_input_is_not_searched_for_markers(telemetry, agent):
    call = {"type": "tool_use", "id": "1", "name": "find", "input": {"content": [MARK]}}
    agent.ask([user("Hi"), assistant(call), user({"type": "tool_result", "tool_use_id": "1", "content": "None"})])
    assert telemetry.named("markers")[0]["markers.existing"] == 0


@pytest.mark.parametrize("role", ["function", "ipython"])
@pytest.mark.parametrize(
    ("url", "model"), [(None, GPT_EXPLICIT), ("https://openrouter.ai/api/v1", "anthropic/claude-sonnet-4.6")]
)
def test_a_message_that_takes_only_a_string_keeps_it(url, model, role):
    transport = replying({})
    result = {"role": role, "name": "find", "content": prose("result", 9000)}
    messages = [{"role": "system", "content": SYSTEM}, user("Hello"), result]
    for more in [], [], [assistant("Done."), user("Thanks")]:
        transport.client("openai", base_url=url).chat.completions.create(model=model, messages=messages + more)
    assert [body["messages"][2] for body in transport.bodies] == [result] * 3
    assert isinstance(transport.bodies[0]["messages"][0]["content"], list)


def failing_on(mistake, status_as_written=400):
    def respond(_, body):
        if mistake not in body:
            return 200, "application/json", [json.dumps(message(claude_usage())).encode()]
        is_marked = b"cache_control" in body
        text = f"messages.0.content: Input should be a valid string ({'marked' if is_marked else 'as written'})"
        return 400 if is_marked else status_as_written, "application/json", [json.dumps({"error": text}).encode()]

    return Transport(respond)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("status", [400, 529])
def test_the_applications_own_mistake_pauses_nothing(telemetry, caplog, is_async, status):
    transport = failing_on(b"mistake", status)

    def ask(question):
        create = transport.client("anthropic", is_async=is_async).messages.create
        answer = create(model=CLAUDE, max_tokens=9, system=SYSTEM, messages=[user(question)])
        return asyncio.run(answer) if is_async else answer

    with pytest.raises(anthropic.APIStatusError, match="as written") as raised:
        ask("A mistake")
    ask("Hello")
    assert "marked" not in str(raised.value.__context__)
    assert lifetimes(transport.bodies[-1])
    assert not any("markers.rejected" in call for call in telemetry.calls)
    assert caplog.text == ""


def test_an_error_about_a_form_that_we_left_alone_is_not_sent_twice():
    transport = failing_on(b"mistake")
    with pytest.raises(anthropic.BadRequestError):
        transport.client("anthropic").messages.create(
            model=CLAUDE, max_tokens=9, system=[text_block(SYSTEM)], messages=[user(text_block("A mistake"))]
        )
    (sent,) = transport.bodies
    assert lifetimes(sent)


REFUSAL = {"stop_reason": "refusal", "stop_details": {"type": "refusal", "fallback_credit_token": "credit"}}


def refusing_once():
    def respond(_, body):
        request = json.loads(body)
        ending = {} if "fallback_credit_token" in request else REFUSAL
        if not request.get("stream"):
            return 200, "application/json", [json.dumps(message(claude_usage(), **ending)).encode()]
        events = message_events(claude_usage())
        events[-2]["delta"] |= ending
        return 200, "text/event-stream", sse(*events)

    return Transport(respond)


def prompt_of(body, messages):
    return body["tools"], body["system"], body["messages"][:messages]


@pytest.mark.parametrize("placement", ["learned", "declared", "own strategy"])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("token", "partial"), [("credit", []), ({"token": "credit", "mode": "strict"}, [assistant("I would")])]
)
def test_a_retry_with_a_fallback_credit_has_the_refused_body(telemetry, placement, stream, token, partial):
    transport, messages = refusing_once(), conversation(3)
    create = transport.client("anthropic").beta.messages.create
    request = {"max_tokens": 9, "tools": TOOLS, "system": f"{SYSTEM}\nIt is noon."}
    declared = [cachemeter.instruction("clock", system="It is noon.")] if placement == "declared" else []
    if placement == "own strategy":
        telemetry.instrument(strategy=SystemOnly())
    with cachemeter.turn(injections=declared):
        refused = create(model="claude-fable-5-1", messages=messages, stream=stream, **request)
        if stream:  # The application retries at once, with the stream still open.
            next(event for event in refused if event.type == "message_delta")
    create(model="claude-opus-4-6", messages=messages + partial, fallback_credit_token=token, **request)
    first, retry = transport.bodies
    assert lifetimes(first)
    assert prompt_of(retry, 5) == prompt_of(first, 5)
    assert retry["messages"][5:] == partial


@pytest.mark.parametrize("case", ["refused unmarked", "another prompt"])
def test_a_retry_that_we_cannot_match_leaves_as_written(case):
    transport, request = refusing_once(), {"model": CLAUDE, "max_tokens": 9, "tools": TOOLS, "system": SYSTEM}
    create = transport.client("anthropic").beta.messages.create
    with cachemeter.turn(caching="observe" if case == "refused unmarked" else "apply"):
        create(messages=conversation(3, case), **request)
    create(messages=conversation(3, "refused unmarked"), fallback_credit_token="credit", **request)
    assert lifetimes(transport.bodies[1]) == []
