import asyncio
import copy
import gc
import json
import time

import pytest

import cachemeter
from cachemeter.simulator import Reply
from cachemeter.simulator.reply import json_reply, sse_reply
from tests.bedrock import support as bedrock
from tests.bedrock.server import BREAK, STALL, cut
from tests.bedrock.support import counts
from tests.gemini.support import generate_reply
from tests.support import CLAUDE, claude_usage, completion, message, message_events, prose

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic", "ignore::DeprecationWarning:litellm")

SYSTEM = {"role": "system", "content": prose("system", 12_000)}
SIGNED = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "aws_region_name": "us-east-1"}
# Each route's options and the path of its base URL.
ROUTES = {
    "anthropic": ({"model": f"anthropic/{CLAUDE}", "api_key": "dummy"}, ""),
    "converse": ({"model": f"bedrock/converse/{bedrock.CLAUDE}", **SIGNED}, ""),
    "converse with a key": ({"model": f"bedrock/converse/{bedrock.CLAUDE}", "api_key": "dummy", **SIGNED}, ""),
    "invoke": ({"model": f"bedrock/invoke/{bedrock.CLAUDE}", **SIGNED}, ""),
    "gemini": ({"model": "gemini/gemini-2.5-flash", "api_key": "dummy"}, "/v1beta"),
    "openai sdk": ({"model": "openai/gpt-4.1", "api_key": "dummy"}, "/v1"),
    "openai compatible": ({"model": "hosted_vllm/gpt-4.1", "api_key": "dummy"}, "/v1"),
}


def request(server, route, question="Hello", *, marked=False, stream=False):
    options, path = ROUTES[route]
    system = {**SYSTEM, "cache_control": {"type": "ephemeral"}} if marked else SYSTEM
    streaming = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    messages = [system, {"role": "user", "content": question}]
    return {**options, **streaming, "api_base": server.url + path, "messages": messages, "max_retries": 0}


def run(litellm, main):
    async def then_close():
        try:
            await main()
        finally:
            await litellm.close_litellm_async_clients()
            litellm.in_memory_llm_clients_cache.flush_cache()

    asyncio.run(then_close())


@pytest.mark.parametrize("route", ROUTES)
def test_every_kind_of_call_is_counted_once_as_the_provider_billed_it(litellm, telemetry, server, route):
    marked = route in ("anthropic", "converse", "converse with a key", "invoke")
    plain, streamed = (
        request(server, route, prose("task", 9000), marked=marked, stream=stream) for stream in (False, True)
    )

    async def main():
        await litellm.acompletion(**plain)
        [chunk async for chunk in await litellm.acompletion(**streamed)]

    litellm.completion(**plain)
    litellm.completion(**plain)
    list(litellm.completion(**streamed))
    run(litellm, main)
    billed = server.provider.ledger
    assert [call["tokens.input"] for call in telemetry.calls] == [row.input for row in billed]
    assert [call["tokens.read"] for call in telemetry.calls[1:]] == [billed[1].read] * 4
    assert billed[1].read > 0
    assert all("cost.spent_usd" in call for call in telemetry.calls[1:])


@pytest.mark.parametrize(
    ("route", "reply"),
    [
        ("anthropic", json_reply(message({"input_tokens": 100, "output_tokens": 5}))),
        ("anthropic", sse_reply(message_events({"input_tokens": 100, "output_tokens": 5}), named=True)),
        ("converse", bedrock.converse_reply({"inputTokens": 100, "outputTokens": 5, "totalTokens": 105})),
        ("converse", bedrock.converse_stream_reply({"inputTokens": 100, "outputTokens": 5, "totalTokens": 105})),
        ("gemini", generate_reply({"promptTokenCount": 100, "candidatesTokenCount": 5, "totalTokenCount": 105})),
        ("openai compatible", json_reply(completion({"prompt_tokens": 100, "completion_tokens": 5}))),
    ],
)
def test_a_missing_count_does_not_become_a_zero(litellm, telemetry, server, route, reply):
    server.answer(reply)
    list(litellm.completion(**request(server, route, stream="json" not in reply.headers["content-type"])))
    assert counts(telemetry.only_call) == (100, None, None)
    assert telemetry.only_call["usage.reason"] == "no-cache-fields"


def test_a_mocked_response_is_no_call(litellm, telemetry, server):
    litellm.completion(**request(server, "anthropic"), mock_response="Hi.")
    assert not telemetry.spans


def test_bedrocks_frames_are_read_however_they_are_cut(litellm, telemetry, server):
    metrics = {"inputTokenCount": 10, "outputTokenCount": 5, "cacheReadInputTokenCount": 9000}
    *events, last = message_events({"input_tokens": 10, "output_tokens": 1})
    whole = bedrock.invoke_stream_reply(*events, {**last, bedrock.METRICS: metrics})
    server.answer(Reply(200, whole.headers, [whole.body[at : at + 7] for at in range(0, len(whole.body), 7)]))
    list(litellm.completion(**request(server, "invoke", stream=True)))
    assert counts(telemetry.only_call) == (9010, 9000, None)


@pytest.mark.parametrize(
    ("route", "marks"), [("anthropic", True), ("converse with a key", True), ("converse", False), ("invoke", False)]
)
def test_apply_marks_what_is_not_signed(litellm, telemetry, server, route, marks):
    telemetry.instrument(caching="apply")
    for number in range(3):
        given = request(server, route, f"Question {number}", stream=number == 1)
        before = copy.deepcopy(given)
        list(litellm.completion(**given))
        assert given == before
    assert (server.provider.ledger[-1].read > 0) == marks
    assert any(markers["markers.applied"] for markers in telemetry.named("markers")) == marks
    cachemeter.uninstrument()
    litellm.completion(**given)
    assert (server.requests[-1][1] != server.requests[-2][1]) == marks


def test_observe_sends_litellms_bytes(litellm, telemetry, server):
    for _ in range(3):
        litellm.completion(**request(server, "anthropic"))
    cachemeter.uninstrument()
    litellm.completion(**request(server, "anthropic"))
    assert len({body for _, body in server.requests}) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_rejected_markers_are_withdrawn_and_the_call_goes_through(litellm, telemetry, server, stream):
    refusal = json_reply({"type": "error", "error": {"message": "cache_control: Extra inputs are not permitted"}}, 400)
    server.respond = lambda path, body: refusal if b"cache_control" in body else server.provider.handle(path, body)
    telemetry.instrument(caching="apply")
    for _ in range(3):
        list(litellm.completion(**request(server, "anthropic", stream=stream)))
    assert len(server.requests) == 4
    assert [call["usage.state"] for call in telemetry.calls] == ["known"] * 3


def test_a_failed_call_raises_as_ever(litellm, telemetry, server):
    server.answer(json_reply({"type": "error", "error": {"message": "slow down"}}, 429))
    with pytest.raises(litellm.RateLimitError):
        litellm.completion(**request(server, "anthropic"))
    assert telemetry.only_call["usage.reason"] == "call-failed"


def test_the_responses_api(litellm, telemetry, server):
    given = {"model": "openai/gpt-4.1", "api_key": "dummy", "api_base": f"{server.url}/v1", "input": SYSTEM["content"]}
    litellm.responses(**given)
    list(litellm.responses(**given, stream=True))
    assert [call["tokens.read"] for call in telemetry.calls] == [row.read for row in server.provider.ledger]
    assert server.provider.ledger[-1].read > 0


VERTEX = "/v1/projects/p/locations/global/publishers"


@pytest.mark.parametrize(
    ("path", "reply", "provider", "model"),
    [
        (f"{VERTEX}/anthropic/models/{CLAUDE}:rawPredict", message(claude_usage()), "gcp.vertex_ai", CLAUDE),
        (f"{VERTEX}/google/models/gemini-2.5-pro:generateContent", {}, "gcp.vertex_ai", "gemini-2.5-pro"),
        ("/v1beta/models/gemini-2.5-pro:generateContent?key=secret", {}, "gcp.gemini", "gemini-2.5-pro"),
        ("/openai/deployments/gpt-4.1/chat/completions?api-version=1", {}, "openai", "gpt-4.1"),
        (f"/model/{bedrock.PROFILE.replace('/', '%2F')}/converse", {}, "aws.bedrock", bedrock.PROFILE),
    ],
)
def test_a_url_names_its_provider_and_model(litellm, telemetry, server, path, reply, provider, model):
    server.answer(json_reply(reply))
    litellm.module_level_client.post(server.url + path, json.dumps({"messages": []}))
    call = telemetry.only_call
    assert (call["gen_ai.provider.name"], call["gen_ai.request.model"]) == (provider, model)
    assert "secret" not in str(call)


@pytest.mark.parametrize("path", ["/v1/embeddings", "/v1/messages/count_tokens", "/v1/messages", "/survey/responses"])
def test_other_posts_are_left_alone(litellm, telemetry, server, path):
    server.answer(json_reply({}))
    litellm.module_level_client.post(server.url + path, json={"text": "a log line"})
    assert not telemetry.spans


def _cut_short(server, last):
    server.respond = lambda path, body: cut(server.provider.handle(path, body), 3, last)


@pytest.mark.parametrize("route", ["anthropic", "converse", "gemini", "openai sdk"])
@pytest.mark.parametrize("ending", ["closed", "dropped", "broken"])
def test_a_stream_ends_one_span(litellm, telemetry, server, route, ending):
    _cut_short(server, BREAK if ending == "broken" else STALL)
    stream = litellm.completion(**request(server, route, stream=True))
    next(stream)
    assert not telemetry.calls
    if ending == "closed":
        stream.close()
    elif ending == "dropped":
        del stream
        for _ in range(100):  # LiteLLM's logging thread holds the stream for a moment
            gc.collect()
            if telemetry.calls:
                break
            time.sleep(0.02)
    else:
        with pytest.raises(Exception, match=r"incomplete|Connection error"):
            list(stream)
    assert ("error.type" in telemetry.only_call) == (ending == "broken")


def test_an_error_frame_fails_the_call(litellm, telemetry, server):
    _cut_short(server, bedrock.exception_frame("slow down"))
    with pytest.raises(Exception, match="slow down"):
        list(litellm.completion(**request(server, "converse", stream=True)))
    assert telemetry.only_call["usage.reason"] == "call-failed"


@pytest.mark.parametrize("route", ["anthropic", "converse", "gemini", "openai sdk"])
@pytest.mark.parametrize("ending", ["closed", "cancelled"])
def test_an_async_stream_ends_one_span(litellm, telemetry, server, route, ending):
    _cut_short(server, STALL)

    async def main():
        stream = await litellm.acompletion(**request(server, route, stream=True))
        await anext(stream)
        if ending == "closed":
            await stream.aclose()
        else:
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(0.05):
                    [chunk async for chunk in stream]
        assert len(telemetry.calls) == 1

    run(litellm, main)
    assert len(telemetry.calls) == 1
