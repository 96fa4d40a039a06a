"""Each way of calling the SDKs is metered once, and returns what it returned before."""

import asyncio
import base64
import gzip
import json
import pickle

import anthropic
import openai
import pydantic
import pytest

import cachemeter
from cachemeter.simulator import SimulatedProvider
from tests.support import (
    CLAUDE,
    GPT,
    HELLO,
    Transport,
    chat_events,
    chat_usage,
    claude_usage,
    completion,
    http_of,
    message,
    message_events,
    replying,
    response,
    response_events,
    responses_usage,
    sse,
)

ANSWER = '{"city": "Oslo"}'
ASK = {"model": CLAUDE, "max_tokens": 16, "messages": HELLO}
CHAT = {"model": GPT, "messages": HELLO}
RESPOND = {"model": GPT, "input": "Hello"}
WITH_USAGE = {"stream_options": {"include_usage": True}}


class Answer(pydantic.BaseModel):
    city: str


def respond(url, body):
    if "/chat/completions" in url:
        whole, events = completion(chat_usage(), text=ANSWER), chat_events(chat_usage(), ANSWER)
    elif "/responses" in url:
        whole, events = response(responses_usage(), text=ANSWER), response_events(responses_usage(), ANSWER)
    else:
        whole, events = message(claude_usage(), text=ANSWER), message_events(claude_usage(), text=ANSWER)
    if json.loads(body).get("stream"):
        return 200, "text/event-stream", sse(*events)
    return 200, "application/json", [json.dumps(whole).encode()]


def within(manager, use):
    with manager as entered:
        return use(entered)


def dumps(events):
    return [event.model_dump(warnings=False) for event in events]


def shared_calls(endpoint, request, streamed):
    return {
        "create": lambda c: endpoint(c).create(**request),
        "stream=True": lambda c: dumps(endpoint(c).create(**streamed)),
        "raw": lambda c: endpoint(c).with_raw_response.create(**request).parse(),
        "raw, never parsed": lambda c: endpoint(c).with_raw_response.create(**request).http_response.content,
        "raw stream": lambda c: dumps(endpoint(c).with_raw_response.create(**streamed).parse()),
        "streaming response": lambda c: within(
            endpoint(c).with_streaming_response.create(**request), lambda r: r.parse()
        ),
        "streaming response, small chunks": lambda c: within(
            endpoint(c).with_streaming_response.create(**request), lambda r: list(r.iter_bytes(7))
        ),
        "streaming response, lines": lambda c: within(
            endpoint(c).with_streaming_response.create(**streamed), lambda r: list(r.iter_lines())
        ),
        "streaming response, events": lambda c: within(
            endpoint(c).with_streaming_response.create(**streamed), lambda r: dumps(r.parse())
        ),
    }


ENDPOINTS = {
    ("anthropic", "messages"): (lambda c: c.messages, ASK, {**ASK, "stream": True}),
    ("anthropic", "beta"): (lambda c: c.beta.messages, ASK, {**ASK, "stream": True}),
    ("openai", "chat"): (lambda c: c.chat.completions, CHAT, {**CHAT, **WITH_USAGE, "stream": True}),
    ("openai", "responses"): (lambda c: c.responses, RESPOND, {**RESPOND, "stream": True}),
}
CALLS = {
    (sdk, f"{name} {how}"): call
    for (sdk, name), given in ENDPOINTS.items()
    for how, call in shared_calls(*given).items()
} | {
    ("anthropic", "stream()"): lambda c: within(c.messages.stream(**ASK), lambda s: s.get_final_text()),
    ("anthropic", "beta stream()"): lambda c: within(c.beta.messages.stream(**ASK), lambda s: s.get_final_text()),
    ("anthropic", "parse"): lambda c: c.messages.parse(**ASK, output_format=Answer).parsed_output,
    ("anthropic", "tool runner"): lambda c: c.beta.messages.tool_runner(**ASK, tools=[]).until_done().id,
    ("openai", "chat stream()"): lambda c: within(
        c.chat.completions.stream(**CHAT, **WITH_USAGE), lambda s: s.get_final_completion().usage
    ),
    ("openai", "chat parse"): lambda c: (
        c.chat.completions.parse(**CHAT, response_format=Answer).choices[0].message.parsed
    ),
    ("openai", "responses stream()"): lambda c: within(
        c.responses.stream(**RESPOND), lambda s: s.get_final_response().id
    ),
    ("openai", "responses parse"): lambda c: c.responses.parse(**RESPOND, text_format=Answer).output_parsed,
}


def assert_metered_once(telemetry):
    call = telemetry.only_call
    assert (call["usage.state"], call["tokens.input"], call["tokens.read"], call["hit_rate"]) == (
        "known",
        1000,
        800,
        0.8,
    )
    assert telemetry.recorder.report().total_calls == 1
    assert telemetry.total("calls") == 1


@pytest.mark.parametrize(("sdk", "name"), CALLS)
def test_entry_point_is_metered_and_unchanged(telemetry, sdk, name):
    transport = Transport(respond)
    client = transport.client(sdk)
    metered = CALLS[sdk, name](client)
    assert_metered_once(telemetry)

    cachemeter.uninstrument()
    bare = CALLS[sdk, name](client)
    assert (type(metered), metered) == (type(bare), bare)
    ours, theirs = transport.requests
    assert (ours.content, ours.headers, ours.url) == (theirs.content, theirs.headers, theirs.url)
    assert transport.closed == 2
    assert len(telemetry.calls) == 1


@pytest.mark.parametrize("how", ["create", "stream", "raw", "streaming response", "lines"])
@pytest.mark.parametrize(("sdk", "name"), ENDPOINTS)
def test_async_entry_point_is_metered(telemetry, sdk, name, how):
    get, request, streamed = ENDPOINTS[sdk, name]
    endpoint = get(Transport(respond).client(sdk, is_async=True))

    async def call():
        if how == "create":
            return await endpoint.create(**request)
        if how == "stream":
            return [event async for event in await endpoint.create(**streamed)]
        if how == "raw":
            return await endpoint.with_raw_response.create(**request)
        async with endpoint.with_streaming_response.create(**(streamed if how == "lines" else request)) as raw:
            return [line async for line in raw.iter_lines()] if how == "lines" else await raw.parse()

    assert asyncio.run(call())
    assert_metered_once(telemetry)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(("sdk", "name"), ENDPOINTS)
def test_compressed_stream(telemetry, sdk, name, raw):
    def compressed(url, body):
        status, kind, chunks = respond(url, body)
        packed = gzip.compress(b"".join(chunks))
        return status, {"content-type": kind, "content-encoding": "gzip"}, [packed[:40], packed[40:]]

    assert CALLS[sdk, f"{name} streaming response, lines" if raw else f"{name} stream=True"](
        Transport(compressed).client(sdk)
    )
    assert_metered_once(telemetry)


@pytest.mark.parametrize(("sdk", "name"), ENDPOINTS)
def test_stream_from_a_transport_that_buffers(telemetry, sdk, name):
    http = http_of(sdk)

    def handle(request):
        status, kind, chunks = respond(str(request.url), request.content)
        return http.Response(status, headers={"content-type": kind}, content=b"".join(chunks))

    make = anthropic.Anthropic if sdk == "anthropic" else openai.OpenAI
    get, _, streamed = ENDPOINTS[sdk, name]
    stream = get(make(api_key="dummy", http_client=http.Client(transport=http.MockTransport(handle)))).create(
        **streamed
    )
    assert not telemetry.calls
    assert list(stream)
    assert_metered_once(telemetry)
    assert pickle.loads(pickle.dumps(stream.response)).status_code == 200


def test_streams_keep_their_types_and_stay_lazy(telemetry):
    pulled = []

    def chunks():
        for chunk in sse(*message_events(claude_usage())):
            pulled.append(chunk)
            yield chunk

    stream = (
        Transport(lambda *_: (200, "text/event-stream", chunks()))
        .client("anthropic")
        .messages.create(**ASK, stream=True)
    )
    assert type(stream) is anthropic.Stream
    assert pulled == []
    next(stream)
    assert len(pulled) == 1
    stream.close()


def test_azure_is_named_from_its_host_and_priced_by_the_model_that_answered(telemetry):
    client = Transport(respond).client(
        "openai", "AzureOpenAI", api_key="dummy", api_version="2025-01-01", azure_endpoint="https://x.openai.azure.com"
    )
    client.chat.completions.create(model="my-deployment", messages=HELLO)
    assert_metered_once(telemetry)
    assert telemetry.only_call["gen_ai.provider.name"] == "azure.ai.openai"
    assert telemetry.only_call["cost.spent_usd"] == pytest.approx((200 * 2 + 800 * 0.5) / 1e6)


def test_anthropic_on_vertex(telemetry):
    client = Transport(respond).client(
        "anthropic", "AnthropicVertex", region="us-east5", project_id="p", access_token="x"
    )
    client.messages.create(**ASK)
    assert_metered_once(telemetry)
    assert telemetry.only_call["gen_ai.provider.name"] == "gcp.vertex_ai"


@pytest.mark.parametrize("stream", [False, True])
def test_anthropic_on_bedrock(telemetry, stream):
    provider = SimulatedProvider()

    def simulate(url, body):
        reply = provider.handle(url, body)
        return reply.status, dict(reply.headers), reply.chunks

    keys = {"aws_access_key": "dummy", "aws_secret_key": base64.b64encode(b"dummy").decode(), "aws_region": "us-east-1"}
    client = Transport(simulate).client("anthropic", "AnthropicBedrock", **keys)
    assert list(client.messages.create(**{**ASK, "model": "us.anthropic.claude-sonnet-4-6"}, stream=stream))
    call = telemetry.only_call
    assert (call["gen_ai.provider.name"], call["tokens.input"]) == ("aws.bedrock", provider.ledger[0].input)
    assert call["cost.spent_usd"] == pytest.approx(call["tokens.input"] * 3.3 / 1e6)


def test_a_parse_error_after_a_billed_response_keeps_its_usage(telemetry):
    client = replying(completion(chat_usage(), finish_reason="length")).client("openai")
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(**CHAT, response_format=Answer)
    assert_metered_once(telemetry)
    assert telemetry.only_call["error.type"] == "LengthFinishReasonError"


@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_the_sdks_own_retries_are_one_call(telemetry, sdk):
    failures = [(503, {"content-type": "application/json", "retry-after-ms": "1"}, [b"{}"])]
    transport = Transport(lambda url, body: failures.pop() if failures else respond(url, body))
    CALLS[sdk, "messages create" if sdk == "anthropic" else "chat create"](transport.client(sdk, max_retries=1))
    assert len(transport.requests) == 2
    assert_metered_once(telemetry)


def test_other_endpoints_are_left_alone(telemetry):
    replying({"input_tokens": 3}).client("anthropic").messages.count_tokens(model=CLAUDE, messages=HELLO)
    replying({"data": []}).client("openai").chat.completions.list()
    assert not telemetry.spans


@pytest.mark.parametrize("caching", ["observe", "apply"])
def test_a_generator_of_messages_reaches_the_provider_whole(telemetry, caching):
    telemetry.instrument(caching=caching)
    transport = Transport(respond)
    transport.client("anthropic").messages.create(**{**ASK, "messages": iter(HELLO)})
    transport.client("openai").chat.completions.create(model=GPT, messages=iter(HELLO))
    assert [body["messages"] for body in transport.bodies] == [HELLO, HELLO]


def test_every_chunk_of_a_stream_with_choices_that_were_not_asked_for_is_delivered(telemetry):
    events = chat_events(chat_usage())
    events.insert(1, {**events[1], "choices": [{"index": 1, "delta": {"content": "second"}, "finish_reason": None}]})
    client = Transport(lambda *_: (200, "text/event-stream", sse(*events))).client("openai")
    assert len(list(client.chat.completions.create(**CHAT, stream=True))) == len(events)
    assert_metered_once(telemetry)


def test_an_unread_streaming_response_is_unknown(telemetry):
    with Transport(respond).client("openai").chat.completions.with_streaming_response.create(**CHAT):
        pass
    assert telemetry.only_call["usage.reason"] == "body-not-read"
