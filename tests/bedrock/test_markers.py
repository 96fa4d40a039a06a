import copy
import io
import json
import random

import botocore.session
import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ParamValidationError
from urllib3 import HTTPResponse

import cachemeter
from cachemeter.simulator import SimulatedProvider
from cachemeter.simulator.reply import json_reply
from tests.bedrock.support import (
    CLAUDE,
    HELLO,
    NOVA,
    PROFILE,
    SYSTEM,
    claude_body,
    converse_reply,
    question,
    runtime_client,
)
from tests.support import MARK, claude_usage, message, prose, text_block

POINT = {"cachePoint": {"type": "default"}}
TOOLS = [
    {"toolSpec": {"name": name, "description": prose(name, 3000), "inputSchema": {"json": {"type": "object"}}}}
    for name in ("search", "fetch")
]


@pytest.fixture(autouse=True)
def _apply(telemetry):
    telemetry.instrument(caching="apply")


def ask(client, model, times=4, **more):
    for number in range(times):
        client.converse(modelId=model, system=[{"text": SYSTEM}], messages=[question(f"Question {number}")], **more)


def without_points(value):
    if isinstance(value, list):
        return [without_points(each) for each in value if not (isinstance(each, dict) and "cachePoint" in each)]
    return {key: without_points(each) for key, each in value.items()} if isinstance(value, dict) else value


def test_converse_gets_markers_and_the_callers_objects_do_not(telemetry, server, bedrock):
    request = {"system": [{"text": SYSTEM}], "messages": HELLO, "toolConfig": {"tools": TOOLS}}
    before = copy.deepcopy(request)
    for _ in range(3):
        list(bedrock.converse_stream(modelId=CLAUDE, **request)["stream"])
    assert request == before == without_points(server.bodies[-1])
    assert telemetry.calls[-1]["tokens.read"] == server.provider.ledger[-1].read > 0


def _file(text):
    return io.BytesIO(text.encode())


SPELLINGS = pytest.mark.parametrize("spell", [str, str.encode, lambda text: bytearray(text.encode()), _file])


@SPELLINGS
def test_invoke_gets_markers_and_nothing_else_changes(telemetry, server, bedrock, spell):
    server.answer(json_reply(message(claude_usage(10, 0, 3000))))
    for number, unusual in enumerate([{}, {}, {"huge": 2**70 + 1, "text": "caf\u00e9 \ud83d", "small": 1e-7}]):
        body = claude_body(f"Question {number}", metadata=unusual)
        bedrock.invoke_model(modelId=CLAUDE, body=spell(json.dumps(body)))["body"].read()
    assert server.bodies[-1]["system"] == [text_block(SYSTEM, **MARK)]
    assert {**server.bodies[-1], "system": SYSTEM, "messages": body["messages"]} == body
    assert "Question 2" in str(server.bodies[-1]["messages"])


def test_invoke_reads_what_our_markers_wrote(telemetry, server, bedrock):
    for number in range(3):
        body = json.dumps(claude_body(f"Question {number}"))
        list(bedrock.invoke_model_with_response_stream(modelId=CLAUDE, body=body)["body"])
    assert telemetry.calls[-1]["tokens.read"] == server.provider.ledger[-1].read > 0


@SPELLINGS
def test_observe_sends_the_callers_bytes(telemetry, server, bedrock, spell):
    telemetry.instrument(caching="observe")
    text = json.dumps(claude_body(), indent=3)
    for _ in range(3):
        bedrock.invoke_model(modelId=CLAUDE, body=spell(text))["body"].read()
    assert {body for _, body in server.requests} == {text.encode()}
    assert telemetry.named("markers")[-1]["markers.planned"] > 0


def test_observe_sends_what_converse_sends_alone(telemetry, server, bedrock):
    telemetry.instrument(caching="observe")
    ask(bedrock, CLAUDE)
    cachemeter.uninstrument()
    ask(bedrock, CLAUDE)
    sent = [body for _, body in server.requests]
    assert sent[:4] == sent[4:]


def test_nova_takes_no_marker_on_tools(server, bedrock):
    for number in range(5):  # only the tools repeat
        system = [{"text": prose(number, 6000)}]
        bedrock.converse(modelId=NOVA, system=system, messages=HELLO, toolConfig={"tools": TOOLS})
    ask(bedrock, NOVA, toolConfig={"tools": TOOLS})
    assert all(body["toolConfig"]["tools"] == TOOLS for body in server.bodies)
    assert server.provider.ledger[-1].read > 0


def test_a_nova_body_through_invoke_takes_cache_points(server, bedrock):
    server.answer(json_reply({"usage": {"inputTokens": 3000}}))
    for number in range(3):
        body = {"system": [{"text": SYSTEM}], "messages": [question(f"Question {number}")]}
        bedrock.invoke_model(modelId=NOVA, body=json.dumps(body))["body"].read()
    assert server.bodies[-1]["system"] == [{"text": SYSTEM}, POINT]
    assert without_points(server.bodies[-1]) == body


@pytest.mark.parametrize("model", ["nvidia.nemotron-nano-9b-v2", "anthropic.claude-3-haiku-20240307-v1:0"])
def test_a_model_without_caching_is_never_marked(telemetry, server, bedrock, model):
    ask(bedrock, model)
    assert [row.markers for row in server.provider.ledger] == [()] * 4
    assert {call["usage.state"] for call in telemetry.calls} == {"not-applicable"}


def test_a_profile_is_marked_only_once_it_has_an_alias(telemetry, server, bedrock):
    server.respond = lambda _, body: server.provider.handle(f"/model/{CLAUDE}/converse", body)
    ask(bedrock, PROFILE)
    assert not any(row.markers for row in server.provider.ledger)
    telemetry.instrument(aliases={PROFILE: CLAUDE})
    ask(bedrock, PROFILE)
    assert server.provider.ledger[-1].read > 0


def tool_turn(number, width):
    ids = [f"call_{number}_{index}" for index in range(width)]
    uses = [{"toolUse": {"toolUseId": id, "name": "search", "input": {"query": id}}} for id in ids]
    results = [{"toolResult": {"toolUseId": id, "content": [{"text": prose(id, 400)}]}} for id in ids]
    return [{"role": "assistant", "content": [{"text": "Looking."}, *uses]}, {"role": "user", "content": results}]


def test_a_wide_turn_still_reads_the_turn_before(server, bedrock):
    messages = [question(prose("task", 9000))]
    for number, width in enumerate([1, 1, 1, 18, 0]):
        bedrock.converse(modelId=CLAUDE, system=[{"text": SYSTEM}], messages=messages, toolConfig={"tools": TOOLS})
        messages += tool_turn(number, width)
    before, wide = server.provider.ledger[-2:]
    assert wide.read == before.block_ends[-1]


def test_rejected_markers_are_withdrawn_and_the_call_goes_through(telemetry, server, bedrock):
    refusal = json_reply({"message": "This model does not support prompt caching."}, 403)
    server.respond = lambda _, body: refusal if b"cachePoint" in body else converse_reply()
    ask(bedrock, CLAUDE)
    assert sum(b"cachePoint" in body for _, body in server.requests) == 1
    assert [call["usage.state"] for call in telemetry.calls] == ["known"] * 4


def test_a_botocore_that_predates_cache_points_still_sends_the_call(telemetry, server):
    older = botocore.session.get_session()
    shapes = older.get_service_data("bedrock-runtime")["shapes"]
    for name in "ContentBlock", "SystemContentBlock", "Tool":
        del shapes[name]["members"]["cachePoint"]
    ask(runtime_client(server.url, made_by=older), CLAUDE)
    assert [row.markers for row in server.provider.ledger] == [()] * 4
    assert sum("markers.rejected" in call for call in telemetry.calls) == 1


def test_the_callers_own_mistake_does_not_pause_markers(server, bedrock):
    ask(bedrock, CLAUDE)
    with pytest.raises(ParamValidationError, match="texts"):
        bedrock.converse(
            modelId=CLAUDE, system=[{"text": SYSTEM}], messages=[{"role": "user", "content": [{"texts": ""}]}]
        )
    ask(bedrock, CLAUDE, times=1)
    assert server.provider.ledger[-1].read > 0


def _block(rng, role):
    text, source = prose(rng.random(), rng.choice([20, 2000, 6000])), {"bytes": rng.randbytes(30)}
    by_role = {
        "user": [
            {"image": {"format": "png", "source": source}},
            {"document": {"format": rng.choice(["pdf", "csv"]), "name": "notes", "source": source}},
            {"toolResult": {"toolUseId": "call", "content": [{"text": text}]}},
            {"guardContent": {"text": {"text": text}}},
        ],
        "assistant": [
            {"reasoningContent": {"reasoningText": {"text": text, "signature": "s"}}},
            {"toolUse": {"toolUseId": "call", "name": "search", "input": {"query": text}}},
        ],
    }
    return rng.choice([{"text": text}, {"text": text}, *by_role[role]])


def _message(rng, role):
    return {"role": role, "content": [_block(rng, role) for _ in range(rng.choice([1, 1, 2, 3, 24]))]}


def test_the_simulated_provider_never_rejects_our_markers(telemetry, clock):
    provider, client = SimulatedProvider(), runtime_client("http://127.0.0.1:9")

    def respond(request, **_):
        reply = provider.handle(request.url, request.body)
        raw = HTTPResponse(io.BytesIO(reply.body), preload_content=False)
        return AWSResponse(request.url, reply.status, reply.headers, raw)

    client.meta.events.register("before-send", respond)
    telemetry.instrument(long_lifetime=True)
    models = [CLAUDE, CLAUDE, NOVA, "us.anthropic.claude-3-7-sonnet-20250219-v1:0", "meta.llama3-3-70b-instruct-v1:0"]
    for seed in range(30):
        rng = random.Random(seed)
        model, own = rng.choice(models), rng.choice([0, 0, 1, 3, 4])
        own_point = {"cachePoint": {"type": "default", "ttl": "1h"}} if model == CLAUDE and seed % 2 else POINT
        request = {"modelId": model, "system": [{"text": prose(seed % 3, 9000)}], "messages": [_message(rng, "user")]}
        if rng.random() < 0.6:
            request["toolConfig"] = {"tools": TOOLS}
        for _ in range(4):
            if own and "llama" not in model and rng.random() < 0.7:
                own -= 1
                request["messages"][-1]["content"][:0] = [{"text": "Noted."}, own_point]
            before = copy.deepcopy(request)
            client.converse(**request)
            assert request == before, seed
            assert provider.ledger[-1].status == 200 and len(provider.ledger) == len(telemetry.calls), seed
            request["messages"] += [_message(rng, "assistant"), _message(rng, "user")]
            clock.now += rng.choice([1, 1, 400])
    assert sum(bool(markers["markers.applied"]) for markers in telemetry.named("markers")) > 30
