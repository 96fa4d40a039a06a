import asyncio
import gc
import inspect

import pytest
from google.genai import errors

import cachemeter
from cachemeter.simulator.reply import json_reply, sse_reply
from tests.bedrock.server import BREAK, STALL, cut
from tests.bedrock.support import counts
from tests.gemini.support import MODEL, USAGE, client_for, generate_reply, generated, stream_reply
from tests.support import prose

pytestmark = pytest.mark.filterwarnings("ignore:Inheritance class AiohttpClientSession")

ASK = {"model": MODEL, "contents": "Hello"}
HIT = (1000, 800, None)
ERROR_EVENT = sse_reply([{"error": {"code": 503, "message": "overloaded", "status": "UNAVAILABLE"}}]).body


@pytest.mark.parametrize(("vertex", "provider"), [(False, "gcp.gemini"), (True, "gcp.vertex_ai")])
def test_plain_and_streamed_calls_count_alike(telemetry, server, vertex, provider):
    with client_for(server, vertex=vertex) as client:
        server.answer(generate_reply())
        assert client.models.generate_content(**ASK).text == "Hi."
        server.answer(stream_reply())
        stream = client.models.generate_content_stream(**ASK)
        assert inspect.isgenerator(stream)
        assert len(server.requests) == 1
        assert [chunk.text for chunk in stream] == ["Hi."] * 3
    assert list(map(counts, telemetry.calls)) == [HIT, HIT]
    for call in telemetry.calls:
        assert (call["gen_ai.provider.name"], call["gen_ai.request.model"]) == (provider, MODEL)
        assert call["cost.spent_usd"] == pytest.approx((200 * 0.3 + 800 * 0.03) / 1e6)


def test_cached_tokens_are_not_charged_at_the_full_price_too(telemetry, server, client):
    server.answer(generate_reply({"promptTokenCount": 262_960, "cachedContentTokenCount": 257_955}))
    client.models.generate_content(**ASK)
    assert telemetry.only_call["tokens.fresh"] == 5005
    assert telemetry.only_call["cost.spent_usd"] == pytest.approx((5005 * 0.3 + 257_955 * 0.03) / 1e6)


def test_an_omitted_count_is_unknown(telemetry, server, client):
    server.answer(generate_reply({"promptTokenCount": 1000, "thoughtsTokenCount": 7, "candidatesTokenCount": 5}))
    client.models.generate_content(**ASK)
    assert counts(telemetry.only_call) == (1000, None, None)
    assert telemetry.only_call["usage.reason"] == "no-cache-fields"
    assert telemetry.only_call["gen_ai.usage.output_tokens"] == 12


def test_an_explicit_cache_counts_as_a_read_and_its_creation_is_no_call(telemetry, server, client):
    server.answer(json_reply({"name": "cachedContents/abc"}))
    cache = client.caches.create(model=MODEL, config={"contents": "A long book"})
    server.answer(json_reply({"totalTokens": 1}))
    client.models.count_tokens(**ASK)
    server.answer(generate_reply())
    client.models.generate_content(**ASK, config={"cached_content": cache.name})
    assert counts(telemetry.only_call) == HIT
    assert telemetry.only_call["prompt.skipped"] == "prompt-on-server"


def test_each_turn_of_a_chat_is_a_call_and_apply_changes_none(telemetry, server, client):
    def talk():
        chat = client.chats.create(model=MODEL, config={"system_instruction": prose("system", 12_000)})
        chat.send_message("One")
        list(chat.send_message_stream("Two"))
        chat.send_message("Three")

    telemetry.instrument(caching="apply")
    talk()
    assert [call.get("tokens.read", 0) for call in telemetry.calls] == [row.read for row in server.provider.ledger]
    assert telemetry.calls[-1]["hit_rate"] > 0.5
    cachemeter.uninstrument()
    talk()
    sent = [body for _, body in server.requests]
    assert sent[:3] == sent[3:]


def test_each_hop_of_function_calling_is_a_call(telemetry, server, client):
    def weather(city: str) -> str:
        return "sunny"

    asking = generated()
    asking["candidates"][0]["content"]["parts"] = [{"functionCall": {"name": "weather", "args": {"city": "Oslo"}}}]
    replies = iter([json_reply(asking), generate_reply()])
    server.respond = lambda *_: next(replies)
    assert client.models.generate_content(**ASK, config={"tools": [weather]}).text == "Hi."
    assert list(map(counts, telemetry.calls)) == [HIT, HIT]


def test_a_retried_call_is_counted_once(telemetry, server, client):
    replies = iter([json_reply({"error": {"code": 503}}, 503), generate_reply(), json_reply({"error": {}}, 400)])
    server.respond = lambda *_: next(replies)
    config = {"http_options": {"retry_options": {"attempts": 2, "initial_delay": 0.001, "max_delay": 0.001}}}
    client.models.generate_content(**ASK, config=config)
    with pytest.raises(errors.ClientError):
        client.models.generate_content(**ASK)
    assert [call.get("usage.reason") for call in telemetry.calls] == [None, "call-failed"]


def _ending(server, ending):
    last = {"broken": BREAK, "error event": ERROR_EVENT}.get(ending, STALL)
    server.answer(stream_reply(USAGE) if ending == "read" else cut(stream_reply(), 2, last))


@pytest.mark.parametrize("ending", ["closed", "dropped", "broken", "error event"])
def test_a_stream_ends_one_span_at_once(telemetry, server, client, ending):
    _ending(server, ending)
    stream = client.models.generate_content_stream(**ASK)
    next(stream), next(stream)
    assert not telemetry.calls
    if ending == "closed":
        stream.close()
    elif ending == "dropped":
        del stream
    else:
        with pytest.raises(Exception, match=r"overloaded|incomplete"):
            next(stream)
    assert counts(telemetry.only_call) == HIT
    assert ("error.type" in telemetry.only_call) == (ending in ("broken", "error event"))


@pytest.mark.parametrize("backend", ["httpx", "aiohttp"])
@pytest.mark.parametrize("ending", ["plain", "read", "closed", "dropped", "cancelled", "broken", "error event"])
def test_an_async_call_ends_one_span(telemetry, server, backend, ending):
    _ending(server, ending)
    fails = ending in ("cancelled", "broken", "error event")

    async def read(client):
        if ending == "plain":
            server.answer(generate_reply())
            await client.models.generate_content(**ASK)
            return
        stream = await client.models.generate_content_stream(**ASK)
        await anext(stream), await anext(stream)
        if ending == "closed":
            await stream.aclose()
        elif ending != "dropped":
            async with asyncio.timeout(0.01 if ending == "cancelled" else 10):
                [chunk async for chunk in stream]

    async def main():
        async with client_for(server, backend=backend).aio as client:
            (outcome,) = await asyncio.gather(read(client), return_exceptions=True)
            await asyncio.sleep(0.02)  # the event loop closes each abandoned generator in a task
            assert (outcome is not None, "error.type" in telemetry.only_call) == (fails, fails)

    gc.disable()
    try:
        asyncio.run(main())
    finally:
        gc.enable()
    if ending != "broken":  # aiohttp may report the break before it hands over the first event
        assert counts(telemetry.only_call) == HIT
