"""LiteLLM's routes besides `completion` and `responses`, and its response cache."""

import asyncio
import copy
import gc

import pytest
from opentelemetry.instrumentation.utils import suppress_instrumentation

from cachemeter.simulator.reply import json_reply, sse_reply
from tests.bedrock import support as bedrock
from tests.bedrock.server import BREAK, STALL, cut
from tests.bedrock.support import counts
from tests.litellm.test_completion import SIGNED, request, run
from tests.support import CLAUDE, HELLO, MARK, claude_usage, message, message_events, prose, text_block

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic", "ignore::DeprecationWarning:litellm")

MODELS = {
    "anthropic": {"model": f"anthropic/{CLAUDE}", "api_key": "dummy"},
    "bedrock": {"model": f"bedrock/{bedrock.CLAUDE}", **SIGNED},
    "translated": {"model": "hosted_vllm/gpt-4.1", "api_key": "dummy"},
}
STREAM = sse_reply(message_events(claude_usage()))


def messages(server, route="anthropic", **more):
    system = [text_block(prose("system", 12_000), **MARK)]
    return {**MODELS[route], "api_base": server.url, "max_tokens": 9, "system": system, "messages": HELLO, **more}


async def read(answer):
    return [chunk async for chunk in answer] if hasattr(answer, "__aiter__") else answer


@pytest.mark.parametrize("route", MODELS)
def test_messages_are_counted_once_as_the_provider_billed_them(litellm, telemetry, server, route):
    async def main():
        for stream in False, False, True:
            await read(await litellm.anthropic.messages.acreate(**messages(server, route, stream=stream)))

    run(litellm, main)
    billed = server.provider.ledger
    assert len(billed) == 3
    assert [counts(call)[:2] for call in telemetry.calls] == [(row.input, row.read) for row in billed]
    assert billed[2].read > 0


def test_sync_messages(litellm, telemetry, server):
    """LiteLLM has a sync form only for the models that it translates for."""
    litellm.anthropic.messages.create(**messages(server, "translated"))
    list(litellm.anthropic.messages.create(**messages(server, "translated", stream=True)))
    assert [call["tokens.input"] for call in telemetry.calls] == [server.provider.ledger[0].input] * 2


def test_a_count_that_the_provider_left_out_is_not_a_zero(litellm, telemetry, server):
    server.answer(json_reply(message({"input_tokens": 1000, "output_tokens": 5})))
    run(litellm, lambda: litellm.anthropic.messages.acreate(**messages(server)))
    assert telemetry.only_call["usage.reason"] == "no-cache-fields"


def test_a_long_stream_is_read_to_its_end(litellm, telemetry, server):
    events = message_events({"input_tokens": 5}, claude_usage())
    server.answer(sse_reply([*events[:2], *[events[2]] * 500, *events[3:]]))

    async def main():
        await read(await litellm.anthropic.messages.acreate(**messages(server, stream=True)))

    run(litellm, main)
    assert counts(telemetry.only_call) == (1000, 800, 100)


def test_a_refused_message_is_a_failed_call(litellm, telemetry, server):
    server.answer(json_reply({"type": "error", "error": {"message": "No."}}, 400))
    with pytest.raises(Exception, match="No"):
        run(litellm, lambda: litellm.anthropic.messages.acreate(**messages(server)))
    assert telemetry.only_call["usage.reason"] == "call-failed"


@pytest.mark.parametrize("ending", ["closed", "dropped", "broken"])
def test_a_stream_that_ends_early_keeps_its_counts(litellm, telemetry, server, ending):
    server.answer(cut(STREAM, 3, BREAK if ending == "broken" else STALL))

    async def main():
        stream = await litellm.anthropic.messages.acreate(**messages(server, stream=True))
        await anext(stream)
        if ending == "closed":
            await stream.aclose()
        elif ending == "broken":
            await asyncio.gather(read(stream), return_exceptions=True)

    run(litellm, main)
    gc.collect()
    assert counts(telemetry.only_call) == (1000, 800, 100)
    assert ("error.type" in telemetry.only_call) == (ending == "broken")


@pytest.mark.parametrize("stream", [False, True])
def test_a_hit_in_the_response_cache_is_not_billed(litellm, telemetry, server, monkeypatch, stream):
    monkeypatch.setattr(litellm, "cache", litellm.Cache())

    async def main():
        for _ in range(2):
            await read(await litellm.anthropic.messages.acreate(**messages(server, stream=stream)))
            await read(await litellm.acompletion(**request(server, "anthropic", stream=stream)))
            for _ in range(500):  # LiteLLM stores an answer in the background.
                if len(litellm.cache.cache.cache_dict) < 2:
                    await asyncio.sleep(0.01)

    run(litellm, main)
    assert telemetry.recorder.report().total_calls == len(server.requests) == 2


def test_a_follow_up_that_a_hook_returns_in_place_of_the_answer_is_billed_once(litellm, telemetry, server, monkeypatch):
    from litellm.integrations.custom_logger import CustomLogger

    class FollowUp(CustomLogger):
        async def async_should_run_agentic_loop(self, *_, **__):
            return len(server.requests) == 1, {}

        async def async_run_agentic_loop(self, *_, **__):
            return await litellm.anthropic.messages.acreate(**messages(server))

    monkeypatch.setattr(litellm, "callbacks", [FollowUp()])
    run(litellm, lambda: litellm.anthropic.messages.acreate(**messages(server)))
    report = telemetry.recorder.report()
    assert (len(server.requests), report.total_calls, report.measured_calls) == (2, 2, 1)
    assert report.read_tokens.value == server.provider.ledger[1].read


def test_suppressed_calls_are_left_alone(litellm, telemetry, server):
    with suppress_instrumentation():
        litellm.completion(**request(server, "anthropic"))
        run(litellm, lambda: litellm.anthropic.messages.acreate(**messages(server)))
    assert (len(server.requests), telemetry.spans, telemetry.recorder.report().total_calls) == (2, (), 0)


def test_routes_that_are_not_metered_are_listed(litellm, telemetry, server):
    passthrough = {
        "method": "POST",
        "endpoint": f"model/{bedrock.CLAUDE}/converse",
        "model": f"bedrock/{bedrock.CLAUDE}",
        "api_base": server.url,
        "json": {"messages": bedrock.HELLO},
        **SIGNED,
    }

    async def main():
        await litellm.allm_passthrough_route(**passthrough)
        await litellm.acompletion("aiohttp_openai/gpt-4.1", HELLO, api_key="dummy", api_base=server.url)

    litellm.llm_passthrough_route(**passthrough)
    run(litellm, main)
    batch = {"completion_window": "24h", "endpoint": "/v1/chat/completions", "input_file_id": "file-1"}
    server.answer(json_reply({**batch, "id": "batch_1", "object": "batch", "status": "validating", "created_at": 1}))
    litellm.create_batch(**batch, api_key="dummy", api_base=server.url)
    report = telemetry.recorder.report()
    assert (report.total_calls, dict(report.not_counted)) == (0, {"passthrough": 2, "other-route": 1, "batch": 1})


def unmarked(server, question="Hello", **more):
    return messages(server, system=prose("system", 12_000), messages=[{"role": "user", "content": question}], **more)


@pytest.mark.parametrize("stream", [False, True])
def test_messages_get_markers_and_the_callers_own_objects_do_not(litellm, telemetry, server, stream):
    telemetry.instrument(caching="apply")
    requests = [unmarked(server, f"Question {number}", stream=stream) for number in range(2)]
    as_given = copy.deepcopy(requests)

    async def main():
        for each in requests:
            await read(await litellm.anthropic.messages.acreate(**each))

    run(litellm, main)
    assert requests == as_given
    assert telemetry.calls[1]["tokens.read"] == server.provider.ledger[1].read > 2900


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("at_fault", ["markers", "caller"])
def test_refused_messages_are_sent_again_as_written(litellm, telemetry, server, stream, at_fault):
    refusal = json_reply({"type": "error", "error": {"message": "cache_control: Extra inputs are not permitted"}}, 400)
    refused = b"cache_control" if at_fault == "markers" else b"Hello"
    server.respond = lambda path, body: refusal if refused in body else server.provider.handle(path, body)
    telemetry.instrument(caching="apply")

    async def ask(question):
        await read(await litellm.anthropic.messages.acreate(**unmarked(server, question, stream=stream)))

    async def main():
        (error,) = await asyncio.gather(ask("Hello"), return_exceptions=True)
        assert isinstance(error, litellm.BadRequestError) == (at_fault == "caller")
        await ask("Goodbye")

    run(litellm, main)
    assert [b"cache_control" in body for _, body in server.requests] == [True, False, at_fault == "caller"]
    first = "known" if at_fault == "markers" else "unknown"
    assert [call["usage.state"] for call in telemetry.calls] == [first, "known"]
