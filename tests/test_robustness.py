"""Load, faults of ours, and input that nobody should send."""

import asyncio
import contextlib
import gc
import importlib
import json
import pkgutil
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import cachemeter
from cachemeter.engine.core import Engine
from cachemeter.live import runtime
from cachemeter.live.call import Call
from cachemeter.live.lock import STATE
from cachemeter.model import labels
from cachemeter.report import tally
from cachemeter.wires import prompt, shaping
from cachemeter.wires.base import Wire
from tests.agent import SYSTEM, conversation, user
from tests.support import (
    CLAUDE,
    GPT,
    GPT_EXPLICIT,
    HELLO,
    Telemetry,
    chat_events,
    chat_usage,
    claude_usage,
    message,
    message_events,
    replying,
    response_events,
    responses_usage,
    sse,
    streaming,
    text_block,
)

REQUEST = {"model": CLAUDE, "max_tokens": 9, "system": SYSTEM, "messages": HELLO}


def test_threads_and_tasks_keep_totals_exact_and_turns_apart():
    telemetry = Telemetry(sampler=ALWAYS_OFF)
    telemetry.instrument(caching="apply")
    client = replying(message(claude_usage())).client("anthropic")
    async_client = streaming([lambda: asyncio.sleep(0), *sse(*message_events(claude_usage()))]).client(
        "anthropic", is_async=True
    )

    def in_thread(number):
        with cachemeter.turn(f"thread {number}") as turn:
            for turns in range(1, 11):
                client.messages.create(**{**REQUEST, "messages": conversation(turns, number, 30)})
        return [row.site for row in turn.report().rows] == [f"thread {number}"] * 10

    async def in_task(number):
        with cachemeter.turn(f"task {number % 50}") as turn:
            async for _ in await async_client.messages.create(**REQUEST, stream=True):
                pass
        return [row.site for row in turn.report().rows] == [f"task {number % 50}"]

    async def all_tasks():
        return await asyncio.gather(*map(in_task, range(1000)))

    with ThreadPoolExecutor(32) as pool:
        threads = pool.map(in_thread, range(32))
        assert all(asyncio.run(all_tasks()))
        assert all(threads)
    report = telemetry.recorder.report()
    assert (report.measured_calls, report.read_tokens.value) == (1320, 1320 * 800)
    assert (telemetry.total("calls"), telemetry.total("tokens")) == (1320, 1320 * 1000)


def test_ever_new_names_and_prompts_stay_bounded_and_counted(telemetry, monkeypatch):
    monkeypatch.setattr(runtime.current.feed, "engine", Engine(history_bytes=100_000))
    monkeypatch.setattr(tally, "MAX_GROUPS", 50)
    client = replying(message(claude_usage())).client("anthropic")
    for number in range(300):
        with cachemeter.turn(f"site {number}"):
            client.messages.create(model=f"model-{number}", max_tokens=9, messages=conversation(3, number, 20))
    assert len(telemetry.points("calls")) <= 52
    assert (telemetry.total("calls"), telemetry.total("calls", site=labels.OVERFLOW)) == (300, 250)
    assert telemetry.recorder.report().read_tokens.value == 300 * 800
    assert len({call["site"] for call in telemetry.calls}) == labels.MAX_SITES + 1
    assert len(runtime.current.feed.engine.history) < 50


def test_a_stream_collected_inside_our_lock_ends_after_it(telemetry):
    cycle = [
        streaming(sse(*message_events(claude_usage()))).client("anthropic").messages.create(**REQUEST, stream=True)
    ]
    next(cycle[0])
    cycle.append(cycle)

    @STATE.holding
    def collect():
        nonlocal cycle
        cycle = None
        gc.collect()
        assert not telemetry.calls

    collect()
    assert telemetry.only_call["tokens.read"] == 800


STAGES = [
    "catalog.targets.Targets.find",
    "live.sites.SiteFinder.site_and_location",
    "wires.prompt.Prompt.seal",
    "wires.cutting.cut",
    "engine.history.History.compare",
    "engine.history.History.remember",
    "engine.cache.Cache.look_up",
    "engine.placement.learned.Learner.outlook",
    "engine.placement.gate.Floor.check",
    "engine.placement.slots.select",
    "wires.parts.PartsWire.write_markers",
    "otel.providers.Providers.tracer",
    "otel.attributes.of_gate",
    "otel.attributes.of_markers",
    "wires.anthropic.AnthropicWire.read_event",
    "wires.anthropic.AnthropicWire.read_usage",
    "catalog.pricing.PriceBook.rates",
    "engine.core.diagnose",
    "engine.cache.Cache.settle",
    "otel.providers.Providers.counters",
    "report.tally.Tally.add",
    "otel.attributes.of_measurement",
]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("stage", STAGES)
def test_a_fault_at_any_stage_never_reaches_the_application(telemetry, agent, monkeypatch, caplog, stage, stream):
    def fail(*_, **__):
        raise RuntimeError("SECRET")

    telemetry.instrument(caching="apply")
    monkeypatch.setattr(f"cachemeter.{stage}", fail)
    for _ in range(2):
        answer = agent.claude.messages.create(**REQUEST, stream=stream)
        assert list(answer)[-1].type == "message_stop" if stream else answer.content[0].text
    assert 1 <= len(caplog.records) <= 2
    assert "SECRET" not in caplog.text
    if "read_" in stage:
        assert [call["usage.reason"] for call in telemetry.calls] == ["internal-error"] * 2
    elif stage not in (
        "catalog.targets.Targets.find",
        "otel.providers.Providers.tracer",
        "otel.attributes.of_measurement",
    ):
        assert len(telemetry.calls) == 2


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    "content",
    [
        [text_block("a")] * (prompt.MAX_BLOCKS + 1),
        [text_block("a" * 200_000)],
        [{"type": "tool_use", "id": "t", "name": "t", "input": nested(260)}],
    ],
    ids=["blocks", "size", "nesting"],
)
def test_past_the_limits_a_call_is_unplanned_and_still_metered(telemetry, monkeypatch, content):
    monkeypatch.setattr(shaping, "MAX_BYTES", 190_000)
    telemetry.instrument(caching="apply")
    transport = replying(message(claude_usage()))
    transport.client("anthropic").messages.create(**{**REQUEST, "messages": [user(*content)]})
    assert b"cache_control" not in transport.requests[0].content
    assert (telemetry.only_call["prompt.skipped"], telemetry.only_call["hit_rate"]) == ("prompt-too-large", 0.8)


KEYS = """
type role content text system messages tools input instructions output cache_control ttl usage id model
message input_tokens prompt_tokens cache_read_input_tokens cache_creation_input_tokens cache_creation
ephemeral_1h_input_tokens iterations prompt_tokens_details input_tokens_details cached_tokens
cache_write_tokens response delta error source service_tier tool_call_id prompt_cache_options
prompt_cache_breakpoint contents parts usageMetadata promptTokenCount cachedContentTokenCount inputTokens
cacheReadInputTokens cacheDetails metadata cachePoint toolConfig diagnostics
""".split()  # noqa: SIM905
LEAVES = [
    None,
    True,
    0,
    7,
    5000,
    -3,
    1.5,
    1e400,
    10**30,
    "",
    "text",
    "user",
    "assistant",
    "message_start",
    "\ud800",
    SYSTEM,
]


def arbitrary(rng, depth=4):
    kind = rng.random()
    if depth == 0 or kind < 0.35:
        return rng.choice(LEAVES)
    if kind < 0.5:
        return [arbitrary(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {rng.choice(KEYS): arbitrary(rng, depth - 1) for _ in range(rng.randrange(9))}


def spoiled(rng, value):
    """A well-formed value with a few parts replaced, which gets deeper into the code than noise does."""
    if rng.random() < 0.08:
        return arbitrary(rng, 2)
    if isinstance(value, dict):
        return {key: spoiled(rng, item) for key, item in value.items()}
    return [spoiled(rng, item) for item in value] if isinstance(value, list) else value


def every_wire():
    modules = [
        importlib.import_module(f"cachemeter.wires.{each.name}")
        for each in pkgutil.iter_modules(cachemeter.wires.__path__)
    ]
    return {name: value for module in modules for name, value in vars(module).items() if isinstance(value, Wire)}


def assert_sane(telemetry):
    for call in telemetry.calls:
        assert all(
            value >= 0
            for name, value in call.items()
            if name.startswith(("tokens.", "gen_ai.usage", "miss.tokens", "miss.lost"))
        )
        assert 0 <= call.get("hit_rate", 0) <= 1
        assert call.get("cost.spent_usd", 0) >= 0
    assert all(point.value >= 0 for name in ("tokens", "spent.usd", "lost.usd") for point in telemetry.points(name))
    json.loads(telemetry.recorder.report().to_json(), parse_constant=pytest.fail)


@pytest.mark.parametrize("wire", every_wire())
def test_every_wire_takes_arbitrary_json(telemetry, caplog, wire):
    telemetry.instrument(caching="apply")
    rng = random.Random(wire)
    turns = [
        {"role": role, "content": [text_block(SYSTEM)], "parts": [{"text": SYSTEM}]}
        for role in ("user", "assistant", "user")
    ]
    request = {"system": [text_block(SYSTEM)], "messages": turns, "input": turns, "contents": turns}
    usage = claude_usage() | chat_usage() | {"inputTokens": 5, "cacheReadInputTokens": 900, "cacheWriteInputTokens": 4}
    answer = {**message(usage), "usageMetadata": {"promptTokenCount": 1000, "cachedContentTokenCount": 800}}
    for number in range(300):
        body = arbitrary(rng) if number % 3 == 0 else spoiled(rng, request)
        model = rng.choice((CLAUDE, GPT, GPT_EXPLICIT, None))
        call = Call.begin(
            every_wire()[wire], "https://api.openai.com/v1", model, body if isinstance(body, dict) else {}
        )
        call.send(lambda _: None)
        for _ in range(rng.randrange(3)):
            call.feed(arbitrary(rng) if number % 3 == 1 else spoiled(rng, answer))
        call.finish()
    assert len(telemetry.calls) == 300
    assert caplog.text == ""
    assert_sane(telemetry)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "events",
    [message_events(claude_usage()), chat_events(chat_usage()), response_events(responses_usage())],
    ids=["anthropic", "chat", "responses"],
)
def test_a_stream_cut_at_any_byte(telemetry, caplog, events, raw):
    whole, kind = b"".join(sse(*events)), events[0].get("type", "chat")
    cuts = range(len(whole) + 1)
    chunks = []
    transport = streaming(chunks)
    if kind == "message_start":
        endpoint, request = transport.client("anthropic").messages, REQUEST
    elif kind == "chat":
        endpoint, request = transport.client("openai").chat.completions, {"model": GPT, "messages": HELLO}
    else:
        endpoint, request = transport.client("openai").responses, {"model": GPT, "input": "Hello"}
    for cut in cuts:
        chunks[:] = whole[: cut // 2], whole[cut // 2 : cut]
        if raw:
            with endpoint.with_streaming_response.create(**request, stream=True) as answer:
                assert answer.read() == whole[:cut]
        else:
            with contextlib.suppress(json.JSONDecodeError):
                list(endpoint.create(**request, stream=True))
    assert len(telemetry.calls) == len(cuts)
    assert {call.get("tokens.read") for call in telemetry.calls} == {None, 800}
    assert caplog.text == ""
    assert_sane(telemetry)
