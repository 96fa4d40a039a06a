"""The anthropic SDK's middleware can make one call out of several requests."""

import itertools
import json

import pytest

from tests.support import CLAUDE, HELLO, Transport, claude_usage, message, replying


def ask(middleware, usage_of=lambda _: claude_usage()):
    numbers = itertools.count(1)

    def respond(*_):
        number = next(numbers)
        return 200, "application/json", [json.dumps(message(usage_of(number), id=f"msg_{number}")).encode()]

    client = Transport(respond).client("anthropic", middleware=[middleware])
    return client.messages.create(model=CLAUDE, max_tokens=9, messages=HELLO)


@pytest.mark.parametrize("returned", [0, 1])
def test_every_request_that_was_billed_is_counted(telemetry, returned):
    ask(lambda request, send: [send(request), send(request)][returned])
    assert telemetry.only_call["tokens.input"] == 2000


def test_a_message_that_lists_the_earlier_passes_replaces_them(telemetry):
    joined = claude_usage(iterations=[claude_usage(type="message")] * 2)
    ask(
        lambda request, send: [send(request), send(request)][1],
        lambda number: joined if number == 2 else claude_usage(),
    )
    assert telemetry.only_call["tokens.input"] == 2000


def test_another_request_made_by_middleware_is_not_the_calls(telemetry):
    def embed(request, send):
        answer = {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 3}}
        replying(answer).client("openai").embeddings.create(model="e", input="a")
        return send(request)

    ask(embed)
    assert (telemetry.only_call["tokens.input"], telemetry.only_call["hit_rate"]) == (1000, 0.8)
