"""However a stream ends, its call ends one span and keeps what was measured by then."""

import asyncio
import gc
import logging

import anthropic
import openai
import pytest
from opentelemetry import trace
from opentelemetry.trace import StatusCode

import cachemeter
from tests.support import (
    CLAUDE,
    GPT,
    HELLO,
    Transport,
    chat_events,
    chat_usage,
    claude_usage,
    http_of,
    message_events,
    response_events,
    responses_usage,
    sse,
    streaming,
)

EVENTS = {
    "anthropic": message_events(claude_usage()),
    "chat": chat_events(chat_usage()),
    "responses": response_events(responses_usage()),
}
every_wire = pytest.mark.parametrize("wire", EVENTS)


def sdk_of(wire):
    return "anthropic" if wire == "anthropic" else "openai"


def start(wire, transport, is_async=False):
    client = transport.client(sdk_of(wire), is_async=is_async)
    if wire == "anthropic":
        return client.messages.create(model=CLAUDE, max_tokens=16, messages=HELLO, stream=True)
    if wire == "chat":
        return client.chat.completions.create(
            model=GPT, messages=HELLO, stream=True, stream_options={"include_usage": True}
        )
    return client.responses.create(model=GPT, input="Hello", stream=True)


def assert_kept_what_was_measured(telemetry, wire, *, failed):
    call = telemetry.only_call
    if wire == "anthropic":  # its input counts come first
        assert (call["usage.state"], call["tokens.read"], call["tokens.input"]) == ("known", 800, 1000)
    else:
        assert call["usage.reason"] == ("call-failed" if failed else "stream-ended-early")
        assert not [
            name
            for name in call
            if name.startswith(("tokens.", "hit_rate", "cost.s", "gen_ai.usage")) and name != "cost.state"
        ]
    assert (telemetry.call_spans[0].status.status_code is StatusCode.ERROR) == failed


@every_wire
def test_closed_midway(telemetry, wire):
    transport = streaming(sse(*EVENTS[wire]))
    stream = start(wire, transport)
    next(stream)
    assert not trace.get_current_span().is_recording()
    stream.close()
    stream.close()
    assert_kept_what_was_measured(telemetry, wire, failed=False)
    assert transport.closed == 1


@every_wire
def test_dropped_midway(telemetry, wire):
    for _ in start(wire, streaming(sse(*EVENTS[wire]))):
        break
    gc.collect()
    assert_kept_what_was_measured(telemetry, wire, failed=False)


@every_wire
def test_dropped_unread(telemetry, wire):
    start(wire, streaming(sse(*EVENTS[wire])))
    gc.collect()
    assert telemetry.only_call["usage.reason"] == "stream-ended-early"


@every_wire
def test_the_applications_own_exception_is_not_the_calls(telemetry, wire):
    with pytest.raises(ZeroDivisionError), start(wire, streaming(sse(*EVENTS[wire]))) as stream:
        next(stream)
        raise ZeroDivisionError
    assert_kept_what_was_measured(telemetry, wire, failed=False)


@every_wire
def test_connection_lost(telemetry, wire):
    lost = http_of(sdk_of(wire)).ReadError("lost")
    with pytest.raises((type(lost), anthropic.APIConnectionError, openai.APIConnectionError)):
        list(start(wire, streaming([*sse(EVENTS[wire][0]), lost])))
    assert_kept_what_was_measured(telemetry, wire, failed=True)


@every_wire
def test_error_event(telemetry, wire):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    with pytest.raises((anthropic.APIError, openai.APIError)):
        list(start(wire, streaming(sse(EVENTS[wire][0], error))))
    assert_kept_what_was_measured(telemetry, wire, failed=True)


@every_wire
def test_cancelled_midway(telemetry, wire):
    async def main():
        waiting = asyncio.Event()

        async def hang():
            waiting.set()
            await asyncio.Event().wait()

        async def consume():
            return [event async for event in await start(wire, streaming([*sse(EVENTS[wire][0]), hang]), True)]

        task = asyncio.create_task(consume())
        await waiting.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert_kept_what_was_measured(telemetry, wire, failed=True)


@every_wire
def test_cancelled_before_the_response(telemetry, wire):
    def cancel(*_):
        raise asyncio.CancelledError

    async def main():
        with pytest.raises(asyncio.CancelledError):
            await start(wire, Transport(cancel), True)

    asyncio.run(main())
    assert (telemetry.only_call["usage.reason"], telemetry.only_call["error.type"]) == ("call-failed", "CancelledError")


@every_wire
@pytest.mark.parametrize("closed", [True, False])
def test_async_stream_left_to_another_task(telemetry, wire, closed, caplog):
    async def begin():
        stream = await start(wire, streaming(sse(*EVENTS[wire])), True)
        await anext(stream)
        return stream

    async def main():
        stream = await asyncio.create_task(begin())
        if closed:
            await stream.close()
        del stream
        for _ in range(5):  # the loop finalises a dropped generator in a task of its own
            gc.collect(0)
            await asyncio.sleep(0)

    asyncio.run(main())
    gc.collect()
    assert_kept_what_was_measured(telemetry, wire, failed=False)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_chat_stream_without_include_usage_says_what_to_set(telemetry):
    transport = streaming(sse(*chat_events(None)))
    list(transport.client("openai").chat.completions.create(model=GPT, messages=HELLO, stream=True))
    assert "stream_options" not in transport.bodies[0]
    assert telemetry.only_call["usage.state"] == "unknown"
    assert 'stream_options={"include_usage": True}' in telemetry.only_call["usage.evidence"]
    assert "tokens.input" not in telemetry.only_call


@pytest.mark.parametrize(
    ("first", "last", "read", "write"),
    [
        pytest.param(claude_usage(5, 0, 4425), claude_usage(5, 0, 4425), 0, 4425, id="repeated counts are not summed"),
        pytest.param(claude_usage(5, 2000, 0), {"output_tokens": 5}, 2000, 0, id="the last event wipes nothing"),
        pytest.param(claude_usage(5, 2000, 0), claude_usage(None, None, None), 2000, 0, id="nor do its nulls"),
        pytest.param({"input_tokens": 5}, claude_usage(5, 700, 30), 700, 30, id="counts only at the end"),
    ],
)
def test_anthropic_stream_usage_is_merged_by_field(telemetry, first, last, read, write):
    list(start("anthropic", streaming(sse(*message_events(first, last)))))
    call = telemetry.only_call
    assert (call["tokens.read"], call["tokens.write"], call["tokens.input"]) == (read, write, 5 + read + write)
    assert call["gen_ai.usage.output_tokens"] == 5


def test_chat_usage_repeated_on_every_chunk_is_counted_once(telemetry):
    list(start("chat", streaming(sse(*({**event, "usage": chat_usage()} for event in chat_events(None))))))
    assert (telemetry.only_call["tokens.input"], telemetry.only_call["tokens.read"]) == (1000, 800)


def test_groq_usage_under_its_own_key(telemetry):
    *events, last = chat_events(None)
    list(start("chat", streaming(sse(*events, {**last, "x_groq": {"usage": chat_usage()}}))))
    assert telemetry.only_call["tokens.read"] == 800


ZEROS = claude_usage(0, 0, 0)


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        (ZEROS, {"input_tokens": 5000}, ("unknown", 5000, None)),
        (ZEROS, ZEROS, ("unknown", None, None)),
        (ZEROS, claude_usage(), ("known", 1000, 800)),
        (claude_usage(), ZEROS, ("known", 1000, 800)),
        (claude_usage(), {"input_tokens": 0}, ("known", 1000, 800)),
    ],
)
def test_a_gateways_padding_is_not_a_measurement(telemetry, first, last, expected):
    list(start("anthropic", streaming(sse(*message_events(first, last)))))
    assert tuple(map(telemetry.only_call.get, ("usage.state", "tokens.input", "tokens.read"))) == expected


def test_a_failed_responses_zeros_are_not_a_measurement(telemetry):
    failed = {"type": "response.failed", "response": {"id": "r", "status": "failed", "usage": responses_usage(0, 0)}}
    list(start("responses", streaming(sse(failed))))
    assert_kept_what_was_measured(telemetry, "responses", failed=True)


def test_uninstrument_ends_an_open_stream_with_no_output_count_and_the_stream_goes_on(telemetry):
    stream = start("anthropic", streaming(sse(*EVENTS["anthropic"])))
    next(stream)
    cachemeter.uninstrument()
    assert len(list(stream)) == 5
    assert "gen_ai.usage.output_tokens" not in telemetry.only_call
    assert telemetry.recorder.report().read_tokens.value == 800
