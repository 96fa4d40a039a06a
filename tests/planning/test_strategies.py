"""What reaches each kind of provider, and what happens when one refuses it."""

import asyncio
import json

import anthropic
import pytest

import cachemeter
from cachemeter import Capability, Known, Marker, Unknown
from tests.agent import SYSTEM, conversation
from tests.support import CLAUDE, GPT, GPT_EXPLICIT, Transport, claude_usage, message, prose

CHAT = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Hello"}]


@pytest.fixture(autouse=True)
def _apply(telemetry):
    telemetry.instrument(caching="apply")


def test_openai_breakpoints_let_a_new_question_read_the_system_prompt(agent):
    for number in range(2):
        messages = [CHAT[0], {"role": "user", "content": prose(number, 300)}]
        agent.openai.responses.create(model=GPT_EXPLICIT, input=messages)
    assert agent.sent["input"][0]["content"] == [
        {"type": "input_text", "text": SYSTEM, "prompt_cache_breakpoint": {"mode": "explicit"}}
    ]
    assert agent.sent.keys() == {"model", "input"}
    assert agent.provider.ledger[-1].read > 1900


@pytest.mark.parametrize(
    ("url", "model", "key", "why"),
    [
        (None, GPT_EXPLICIT, "prompt_cache_breakpoint", "applied"),
        ("https://openrouter.ai/api/v1", "anthropic/claude-sonnet-4.6", "cache_control", "applied"),
        (None, GPT, None, "caches prefixes by itself"),
        ("https://gateway.example.org/v1", GPT_EXPLICIT, None, "take no markers on system"),
        ("https://gateway.example.org/v1", "some-model", None, "not known whether"),
    ],
)
def test_markers_go_only_where_they_are_known_to_be_taken(telemetry, url, model, key, why):
    transport = Transport(lambda *_: (200, "application/json", [b"{}"]))
    with cachemeter.turn(injections=[cachemeter.steering("base", system=SYSTEM)]):
        transport.client("openai", base_url=url).chat.completions.create(model=model, messages=CHAT)
    sent = transport.bodies[0]["messages"]
    assert key in sent[0]["content"][0] if key else sent == CHAT
    assert any(why in str(value) for value in telemetry.named("markers")[0].values())


def test_a_declared_capability_decides_not_the_name(telemetry, agent):
    telemetry.instrument(capabilities={CLAUDE: Capability("breakpoints", max_breakpoints=1, fields=("system",))})
    agent.ask()
    assert agent.marked == [("system", 0)]


def test_messages_given_in_extra_body_are_the_ones_marked(agent):
    extra = {"messages": CHAT, "seed": 1}
    agent.openai.chat.completions.create(model=GPT_EXPLICIT, messages=CHAT[1:], extra_body=extra)
    assert "prompt_cache_breakpoint" in agent.sent["messages"][0]["content"][0]
    assert (agent.sent["seed"], extra["messages"][0]["content"]) == (1, SYSTEM)


class SystemOnly:
    name = "system-only"

    def prepare_request(self, request, candidates, context):
        self.context = context
        request["messages"].append(request["messages"].pop())
        return request, [Marker("system", 0, reason="ours"), Marker("tools", 3)]

    def extract_metrics(self, usage):
        return Known(usage._replace(read=1, write=0)) if usage.read else Unknown("no read")


def test_an_own_strategy_chooses_markers_and_metrics(telemetry, agent):
    strategy = SystemOnly()
    telemetry.instrument(strategy=strategy)
    agent.ask(), agent.ask()
    assert agent.marked == [("system", 0)]
    assert (strategy.context.mode, strategy.context.model) == ("apply", CLAUDE)
    assert [call.get("usage.reason") or call["tokens.read"] for call in telemetry.calls] == ["strategy-declined", 1]
    assert telemetry.named("markers")[0]["markers.strategy"] == "system-only"


@pytest.mark.parametrize("caching", ["observe", "off", "apply"])
def test_an_own_strategy_cannot_harm_a_call(telemetry, agent, caching):
    class Harmful(SystemOnly):
        def prepare_request(self, request, candidates, context):
            request["messages"].clear()
            if context.mode == "apply":
                raise RuntimeError
            return {**request, "messages": conversation(2)}, candidates

    telemetry.instrument(strategy=Harmful(), caching=caching)
    agent.ask()
    assert (agent.sent["system"], agent.sent["messages"]) == (SYSTEM, conversation(1))


def refusing(status, text, field=b"cache_control"):
    def respond(_, body):
        if field in body:
            return status, "application/json", [json.dumps({"error": {"message": text}}).encode()]
        return 200, "application/json", [json.dumps(message(claude_usage())).encode()]

    return Transport(respond)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("status", "text"),
    [
        (400, "system.0.cache_control: Extra inputs are not permitted"),
        (403, "Your request did not allow prompt caching"),
        (422, "system: Input should be a valid string"),
    ],
)
def test_rejected_markers_mean_one_resend_and_a_pause(telemetry, clock, status, text, is_async):
    transport = refusing(status, text)
    request = {"model": CLAUDE, "max_tokens": 9, "system": SYSTEM, "messages": conversation(1)}

    def ask():
        answer = transport.client("anthropic", is_async=is_async).messages.create(**request)
        return (asyncio.run(answer) if is_async else answer).content[0].text

    assert (ask(), ask()) == ("Hi.", "Hi.")
    assert transport.bodies[1:] == [request, request]
    assert [(call.get("markers.rejected"), call["tokens.read"]) for call in telemetry.calls] == [
        (True, 800),
        (None, 800),
    ]
    assert telemetry.named("markers")[0]["markers.applied"] == telemetry.total("markers", kind="applied") == 0
    clock.now += 1000
    ask()
    assert len(transport.requests) == 5


@pytest.mark.parametrize(
    ("status", "text"), [(400, "prompt is too long"), (429, "cache_control"), (500, "caching failed")]
)
def test_other_errors_pass_through_with_no_resend(status, text):
    transport = refusing(status, text)
    with pytest.raises(anthropic.APIStatusError, match=text):
        transport.client("anthropic").messages.create(
            model=CLAUDE, max_tokens=9, system=SYSTEM, messages=conversation(1)
        )
    assert len(transport.requests) == 1
