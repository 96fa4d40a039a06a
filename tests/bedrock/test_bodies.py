"""Single-use bodies read as ever, and each ends one span however it ends."""

import asyncio
import gc
import json
from functools import cache

import pytest
from aiobotocore.session import get_session
from botocore.eventstream import EventStream
from botocore.exceptions import EventStreamError, ResponseStreamingError
from botocore.response import StreamingBody
from urllib3 import HTTPResponse
from urllib3.exceptions import ProtocolError

from cachemeter.simulator import Reply
from tests.bedrock.server import BREAK, STALL, cut
from tests.bedrock.support import (
    CLAUDE,
    CREDENTIALS,
    HELLO,
    claude_body,
    converse_stream_reply,
    counts,
    exception_frame,
    invoke_stream_reply,
)
from tests.support import claude_usage, message, message_events

HIT = (1000, 800, 100)
INVOKE = {"modelId": CLAUDE, "body": json.dumps(claude_body())}
CONTENT = json.dumps(message(claude_usage(), text="Hi. " * 900), indent=1).encode()
WHOLE = Reply(200, {"content-type": "application/json"}, [CONTENT[:100], CONTENT[100:]])
# The operation, its arguments, the key of its stream, its reply, and what is known after the first event.
STREAMS = pytest.mark.parametrize(
    ("operation", "arguments", "key", "reply", "early"),
    [
        ("converse_stream", {"modelId": CLAUDE, "messages": HELLO}, "stream", converse_stream_reply(), (None,) * 3),
        (
            "invoke_model_with_response_stream",
            INVOKE,
            "body",
            invoke_stream_reply(*message_events(claude_usage())),
            HIT,
        ),
    ],
    ids=["converse", "invoke"],
)


def _into_buffer(body):
    buffer, content = bytearray(700), b""
    while size := body.readinto(buffer):
        content += buffer[:size]
    return content


def _as_context(body):
    with body as raw:
        assert isinstance(raw, HTTPResponse)
        return raw.read()


@pytest.mark.parametrize(
    "read",
    [
        lambda body: body.read(),
        lambda body: body.read(amt=10) + body.read(0) + body.read(),
        lambda body: b"".join(body),
        lambda body: b"".join(body.iter_chunks(7)),
        lambda body: b"".join(body.iter_lines(keepends=True)),
        lambda body: b"".join(body.readlines()),
        _into_buffer,
        _as_context,
    ],
)
def test_a_body_is_read_only_by_the_application(telemetry, server, bedrock, read):
    server.answer(WHOLE)
    body = bedrock.invoke_model(**INVOKE)["body"]
    assert type(body) is StreamingBody
    assert (body.tell(), telemetry.calls) == (0, [])
    assert read(body) == CONTENT
    assert counts(telemetry.only_call) == HIT


def test_a_closed_or_dropped_body_keeps_what_the_headers_said(telemetry, server, bedrock):
    server.answer(WHOLE)
    kept = bedrock.invoke_model(**INVOKE)["body"]
    kept.read(5)
    kept.close()
    headers = {"x-amzn-bedrock-input-token-count": "1", "x-amzn-bedrock-cache-read-input-token-count": "9"}
    server.answer(Reply(200, headers, WHOLE.chunks))
    bedrock.invoke_model(**INVOKE)
    gc.collect()
    closed, dropped = telemetry.calls
    assert closed["usage.reason"] == "body-not-read"
    assert counts(dropped) == (10, 9, None)


def test_a_broken_body_fails_its_call(telemetry, server, bedrock):
    server.answer(cut(WHOLE, 1, BREAK))
    with pytest.raises(ResponseStreamingError):
        bedrock.invoke_model(**INVOKE)["body"].read()
    assert telemetry.only_call["usage.reason"] == "call-failed"


@STREAMS
def test_a_stream_can_be_left_and_taken_up_again(telemetry, server, bedrock, operation, arguments, key, reply, early):
    server.answer(reply)
    stream = getattr(bedrock, operation)(**arguments)[key]
    assert type(stream) is EventStream
    next(iter(stream))
    assert not telemetry.calls
    assert len(list(stream)) == len(reply.chunks) - 1
    stream.close()
    assert counts(telemetry.only_call) == HIT


@STREAMS
@pytest.mark.parametrize("ending", ["closed", "dropped", "never read", "broken", "error event"])
def test_a_stream_ends_one_span(telemetry, server, bedrock, operation, arguments, key, reply, early, ending):
    server.answer(cut(reply, 1, {"broken": BREAK, "error event": exception_frame("slow down")}.get(ending, STALL)))
    stream = getattr(bedrock, operation)(**arguments)[key]
    failure = {"broken": ProtocolError, "error event": EventStreamError}.get(ending)
    if failure:
        with pytest.raises(failure):
            list(stream)
    elif ending != "never read":
        next(iter(stream))
    if ending == "closed":
        stream.close()
    elif not failure:
        del stream
        gc.collect()
    assert counts(telemetry.only_call) == (early if ending != "never read" else (None,) * 3)
    assert telemetry.only_call.get("error.type") == (failure and failure.__name__)


_session = cache(get_session)


def run_async(server, use, backend="aiohttp"):
    from aiobotocore.config import AioConfig
    from aiobotocore.httpxsession import HttpxSession

    options = {"http_session_cls": HttpxSession} if backend == "httpx" else {}
    config = AioConfig(retries={"total_max_attempts": 1}, proxies={}, **options)

    async def main():
        made = _session().create_client("bedrock-runtime", endpoint_url=server.url, config=config, **CREDENTIALS)
        async with made as client:
            await use(client)

    asyncio.run(main())


def test_async_calls_get_markers_and_are_counted_once(telemetry, server):
    telemetry.instrument(caching="apply")
    body = claude_body()

    async def use(client):
        for _ in range(3):
            await client.converse(modelId=CLAUDE, system=[{"text": body["system"]}], messages=HELLO)

    run_async(server, use)
    assert [call["tokens.read"] for call in telemetry.calls] == [row.read for row in server.provider.ledger]
    assert server.provider.ledger[-1].read > 0


@pytest.mark.parametrize("backend", ["aiohttp", "httpx"])
def test_an_async_body_reads_as_ever(telemetry, server, backend):
    server.answer(WHOLE)

    async def use(client):
        assert await (await client.invoke_model(**INVOKE))["body"].read() == CONTENT
        assert b"".join([chunk async for chunk in (await client.invoke_model(**INVOKE))["body"]]) == CONTENT
        async with (await client.invoke_model(**INVOKE))["body"] as body:
            assert await body.readinto(bytearray(3)) == 3
        assert list(map(counts, telemetry.calls)) == [HIT, HIT, (None,) * 3]

    run_async(server, use, backend)


@STREAMS
@pytest.mark.parametrize("ending", ["read", "closed", "dropped", "cancelled", "broken", "error event"])
def test_an_async_stream_ends_one_span(telemetry, server, operation, arguments, key, reply, early, ending):
    last = {"broken": BREAK, "error event": exception_frame("slow down")}.get(ending, STALL)
    server.answer(reply if ending == "read" else cut(reply, 1, last))
    failure = {"cancelled": "CancelledError", "broken": "ClientPayloadError", "error event": "EventStreamError"}

    async def use(client):
        stream = (await getattr(client, operation)(**arguments))[key]
        raised = None
        try:
            async with asyncio.timeout(0.05 if ending == "cancelled" else 10):
                async for _ in stream:
                    if ending in ("closed", "dropped"):
                        break
        except Exception as error:
            raised = error
        if ending == "closed":
            stream.close()
        elif ending == "dropped":
            del stream
            for _ in range(2):  # the event loop closes each abandoned generator in a task
                await asyncio.sleep(0.005)
                gc.collect()
        assert (raised is not None) == (ending in failure)
        assert telemetry.only_call.get("error.type") == failure.get(ending)

    run_async(server, use)
    if ending != "broken":  # aiohttp may report the break before it hands over the first event
        assert counts(telemetry.only_call) == (HIT if ending == "read" else early)
