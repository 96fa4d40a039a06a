import asyncio
import gc

import pytest

from cachemeter.simulator.reply import json_reply, sse_reply
from tests.bedrock.server import BREAK, STALL, cut
from tests.bedrock.support import counts
from tests.gemini.support import MODEL, client_for
from tests.support import prose

ASK = {"model": MODEL, "input": "Hello"}
USAGE = {"total_input_tokens": 1000, "total_cached_tokens": 800, "total_output_tokens": 5}
HIT = (1000, 800, None)
STEP = {"type": "model_output", "content": [{"type": "text", "text": "Hi."}]}


def interaction(usage=USAGE):
    return {"id": "i1", "model": MODEL, "status": "completed", "steps": [STEP], "usage": usage}


STREAM = sse_reply(
    [
        {"event_type": "interaction.created", "interaction": {"id": "i1", "status": "in_progress"}},
        {"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": "Hi."}},
        {"event_type": "step.stop", "index": 0, "step_usage": {"total_input_tokens": 1}},
        {"event_type": "interaction.completed", "interaction": interaction()},
    ],
    done=True,
)


@pytest.mark.parametrize(("vertex", "provider"), [(False, "gcp.gemini"), (True, "gcp.vertex_ai")])
def test_plain_raw_and_streamed_interactions_count_alike(telemetry, server, vertex, provider):
    with client_for(server, vertex=vertex) as client:
        server.answer(json_reply(interaction()))
        assert client.interactions.create(**ASK).output_text == "Hi."
        client.interactions.with_raw_response.create(**ASK)
        with client.interactions.with_streaming_response.create(**ASK) as response:
            assert response.parse().id == "i1"
        server.answer(STREAM)
        assert len(list(client.interactions.create(**ASK, stream=True))) == 4
    assert list(map(counts, telemetry.calls)) == [HIT] * 4
    assert {call["gen_ai.provider.name"] for call in telemetry.calls} == {provider}
    assert telemetry.calls[-1]["cost.spent_usd"] == pytest.approx((200 * 0.3 + 800 * 0.03) / 1e6)


def test_missing_counts_failures_and_history_on_the_server(telemetry, server, client):
    server.answer(json_reply(interaction({"total_input_tokens": 1000})))
    client.interactions.create(**ASK, previous_interaction_id="i0")
    client.interactions.cancel("i1")
    server.answer(json_reply({"error": {"message": "no such model"}}, 400))
    with pytest.raises(Exception, match="no such model"):
        client.interactions.create(**ASK)
    assert [call["usage.reason"] for call in telemetry.calls] == ["no-cache-fields", "call-failed"]
    assert telemetry.calls[0]["prompt.skipped"] == "prompt-on-server"


def test_a_changed_system_instruction_is_diagnosed(telemetry, server, client):
    steps = [{"type": "user_input", "content": [{"type": "text", "text": prose("task", 9000)}]}, STEP]
    for minute, read in (1, 0), (1, 4500), (2, 0):
        server.answer(json_reply(interaction({"total_input_tokens": 5000, "total_cached_tokens": read})))
        system = f"It is 10:0{minute}. {prose('system', 12_000)}"
        client.interactions.create(model=MODEL, input=steps, system_instruction=system)
    assert (telemetry.calls[-1]["miss.cause"], telemetry.calls[-1]["miss.path"]) == ("system-changed", "system[0]")


@pytest.mark.parametrize("ending", ["closed", "dropped", "broken"])
def test_a_stream_ends_one_span(telemetry, server, client, ending):
    server.answer(cut(STREAM, 2, BREAK if ending == "broken" else STALL))
    stream = client.interactions.create(**ASK, stream=True)
    next(stream)
    if ending == "closed":
        stream.close()
    elif ending == "dropped":
        del stream
        gc.collect()
    else:
        with pytest.raises(Exception):  # noqa: B017 (its type depends on whether httpx is installed)
            list(stream)
    assert telemetry.only_call["usage.reason"] == ("call-failed" if ending == "broken" else "stream-ended-early")


def test_async_interactions_and_a_cancelled_stream(telemetry, server):
    async def main():
        async with client_for(server).aio as client:
            server.answer(json_reply(interaction()))
            await client.interactions.create(**ASK)
            server.answer(STREAM)
            [event async for event in await client.interactions.create(**ASK, stream=True)]
            server.answer(cut(STREAM, 2, STALL))
            stream = await client.interactions.create(**ASK, stream=True)
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(0.02):
                    [event async for event in stream]
            assert list(map(counts, telemetry.calls)) == [HIT, HIT, (None,) * 3]

    asyncio.run(main())
    assert telemetry.calls[-1]["error.type"] == "CancelledError"
