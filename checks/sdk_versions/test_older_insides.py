"""What differs inside older SDKs: where they retry, where markers can be written, and what a peer can hide."""

import asyncio
import copy
import functools
import json

import openai
import pytest

import cachemeter
from tests import support
from tests.conftest import _fresh_state, telemetry  # noqa: F401
from tests.support import CLAUDE, GPT, HELLO, Transport, prose

# ruff: noqa: F811

SYSTEM = prose("older", 12_000)
sync_and_async = pytest.mark.parametrize("is_async", [False, True])


def settled(result):
    return asyncio.run(result) if asyncio.iscoroutine(result) else result


@sync_and_async
@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_the_sdks_own_retries_are_one_call(telemetry, sdk, is_async):
    answer = support.message(support.claude_usage()) if sdk == "anthropic" else support.completion(support.chat_usage())
    statuses = iter([500, 429, 200])
    headers = {"content-type": "application/json", "retry-after-ms": "1"}
    transport = Transport(lambda *_: (next(statuses), headers, [json.dumps(answer).encode()]))
    client = transport.client(sdk, is_async=is_async, max_retries=2)
    endpoint, model = (client.messages, CLAUDE) if sdk == "anthropic" else (client.chat.completions, GPT)
    settled(endpoint.create(model=model, max_tokens=9, messages=HELLO))
    assert (len(transport.requests), telemetry.only_call["tokens.read"]) == (3, 800)


@sync_and_async
@pytest.mark.parametrize("in_extra_body", [False, True])
def test_apply_marks_the_request_and_leaves_the_callers_objects(telemetry, is_async, in_extra_body):
    telemetry.instrument(caching="apply")
    transport = support.simulated()
    client = transport.client("anthropic", is_async=is_async)
    system, messages = {"system": [support.text_block(SYSTEM)]}, []
    for number in range(4):
        messages.append({"role": "user", "content": f"Question {number}?"})
        before = copy.deepcopy((system, messages))
        more = {"extra_body": system} if in_extra_body else system
        answer = settled(client.messages.create(model=CLAUDE, max_tokens=9, messages=messages, **more))
        assert (system, messages) == before
        messages.append({"role": "assistant", "content": answer.content[0].text})
    reads = [row.read for row in transport.provider.ledger]
    assert [call["tokens.read"] for call in telemetry.calls] == reads and reads[-1] > 2500


@pytest.mark.parametrize("peer_comes_first", [False, True])
def test_a_peer_that_captures_request_neither_hides_nor_doubles_us(monkeypatch, peer_comes_first):
    telemetry = support.Telemetry()
    if not peer_comes_first:
        telemetry.instrument()
    captured = openai.OpenAI.request
    monkeypatch.setattr(openai.OpenAI, "request", functools.wraps(captured)(lambda *a, **k: captured(*a, **k)))
    client = support.replying(support.completion(support.chat_usage())).client("openai")
    for _ in range(2):
        telemetry.instrument()
        client.chat.completions.create(model=GPT, messages=HELLO)
        cachemeter.uninstrument()
        client.chat.completions.create(model=GPT, messages=HELLO)
    assert len(telemetry.calls) == 2
