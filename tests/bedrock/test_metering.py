import json

import pytest
from botocore.exceptions import ClientError
from botocore.stub import Stubber

from cachemeter.simulator.reply import json_reply
from tests.bedrock.support import (
    CLAUDE,
    HELLO,
    METRICS,
    NOVA,
    PROFILE,
    USAGE,
    claude_body,
    converse_reply,
    converse_stream_reply,
    counts,
    invoke_stream_reply,
    runtime_client,
)
from tests.support import Transport, chat_usage, claude_usage, completion, message, message_events

LLAMA = "meta.llama3-1-70b-instruct-v1:0"
NOVA_USAGE = {"inputTokens": 100, "cacheReadInputTokenCount": 800, "cacheWriteInputTokenCount": 100}
BEDROCKS_COUNTS = {"inputTokenCount": 100, "cacheReadInputTokenCount": 800, "cacheWriteInputTokenCount": 100}
HEADERS = {
    "x-amzn-bedrock-input-token-count": "100",
    "x-amzn-bedrock-cache-read-input-token-count": "800",
    "x-amzn-bedrock-cache-write-input-token-count": "100",
}
HIT = (1000, 800, 100)


def test_converse_and_its_stream_count_alike(telemetry, server, bedrock):
    server.answer(converse_reply())
    bedrock.converse(modelId=CLAUDE, messages=HELLO)
    server.answer(converse_stream_reply())
    list(bedrock.converse_stream(modelId=CLAUDE, messages=HELLO)["stream"])
    assert list(map(counts, telemetry.calls)) == [HIT, HIT]
    assert {call["gen_ai.provider.name"] for call in telemetry.calls} == {"aws.bedrock"}
    assert {call["site"] for call in telemetry.calls} == {f"{__name__}.test_converse_and_its_stream_count_alike"}


@pytest.mark.parametrize(
    ("model", "body", "headers", "expected"),
    [
        (CLAUDE, message(claude_usage()), {}, HIT),
        (CLAUDE, message(claude_usage()), HEADERS, HIT),
        (CLAUDE, message({"input_tokens": 100}), HEADERS, HIT),
        (CLAUDE, message({"input_tokens": 100}), {}, (100, None, None)),
        (CLAUDE, message(claude_usage(100, 0, 0)), {}, (100, 0, 0)),
        (NOVA, {"usage": NOVA_USAGE}, {}, HIT),
        (NOVA, {"usage": {**NOVA_USAGE, "cacheReadInputTokenCount": None}}, {}, (200, None, 100)),
        ("openai.gpt-oss-20b-1:0", completion(chat_usage()), {}, (1000, 800, None)),
        ("openai.gpt-oss-20b-1:0", completion({"prompt_tokens": 1000}), HEADERS, HIT),
        (LLAMA, {"generation": "Hi", "prompt_token_count": 7}, {}, (7, None, None)),
        ("amazon.titan-text-lite-v1", {"inputTextTokenCount": 7, "results": []}, {}, (7, None, None)),
        ("cohere.command-r-v1:0", {"meta": {"billed_units": {"input_tokens": 7}}}, {}, (7, None, None)),
        ("mistral.mistral-7b-instruct-v0:2", {"outputs": []}, {}, (None, None, None)),
        ("mistral.mistral-7b-instruct-v0:2", {}, {"x-amzn-bedrock-input-token-count": "7"}, (7, None, None)),
        (CLAUDE, {}, {**HEADERS, "x-amzn-bedrock-cache-read-input-token-count": "-1"}, (None, None, None)),
        (CLAUDE, ["not", "an", "object"], HEADERS, HIT),
    ],
)
def test_invoke_counts_from_any_models_body_or_the_headers(telemetry, server, bedrock, model, body, headers, expected):
    server.answer(json_reply(body, headers=headers))
    assert json.load(bedrock.invoke_model(modelId=model, body="{}")["body"]) == body
    assert counts(telemetry.only_call) == expected
    assert (telemetry.only_call["usage.state"] == "known") == (expected[1] is not None)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (message_events(claude_usage()), HIT),
        ([*message_events({"input_tokens": 100}), {METRICS: BEDROCKS_COUNTS}], HIT),
        ([*message_events(claude_usage(100, 0, 0)), {METRICS: BEDROCKS_COUNTS}], HIT),
        ([*message_events(claude_usage()), {METRICS: {"inputTokenCount": 100}}], HIT),
        ([*message_events({"input_tokens": 100}), {METRICS: {"inputTokenCount": 100}}], (100, None, None)),
        ([{"messageStart": {}}, {"metadata": {"usage": NOVA_USAGE}}], HIT),
        ([{"prompt_token_count": 7}, {"prompt_token_count": None}], (7, None, None)),
        ([{"inputTextTokenCount": 0}, {METRICS: {"inputTokenCount": 7}}], (7, None, None)),
        ([{"completion": "Hi"}, {METRICS: {"inputTokenCount": 7}}], (7, None, None)),
    ],
)
def test_invoke_stream_counts_from_events_or_invocation_metrics(telemetry, server, bedrock, events, expected):
    server.answer(invoke_stream_reply(*events))
    stream = bedrock.invoke_model_with_response_stream(modelId=CLAUDE, body=json.dumps(claude_body()))["body"]
    assert [json.loads(event["chunk"]["bytes"]) for event in stream] == events
    assert counts(telemetry.only_call) == expected


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([{"prompt_token_count": 7, "generation_token_count": 1}, {METRICS: {"outputTokenCount": 9}}], 9),
        ([{"prompt_token_count": 7, "generation_token_count": 1}], None),
        ([{"metadata": {"usage": {"inputTokens": 7}}}, {METRICS: {"outputTokenCount": 9}}], 9),
    ],
)
def test_an_invoke_streams_output_is_its_final_count(telemetry, server, bedrock, events, expected):
    server.answer(invoke_stream_reply(*events))
    list(bedrock.invoke_model_with_response_stream(modelId=LLAMA, body="{}")["body"])
    assert telemetry.only_call.get("tokens.output") == expected


def test_reads_in_invocation_metrics_get_the_cached_price(telemetry, server, bedrock):
    metrics = {"inputTokenCount": 10, "cacheReadInputTokenCount": 9000, "cacheWriteInputTokenCount": 0}
    server.answer(invoke_stream_reply(*message_events({"input_tokens": 10}), {METRICS: metrics}))
    list(bedrock.invoke_model_with_response_stream(modelId=CLAUDE, body=json.dumps(claude_body()))["body"])
    assert telemetry.only_call["cost.spent_usd"] == pytest.approx((10 * 3.3 + 9000 * 0.33) / 1e6)


@pytest.mark.parametrize(
    ("model", "per_million"),
    [
        (CLAUDE, 3.3),
        (CLAUDE.replace("us.", "eu."), 3.3),
        (CLAUDE.replace("us.", "global."), 3),
        (f"arn:aws:bedrock:us-east-1:000000000000:inference-profile/{CLAUDE}", 3.3),
        (f"arn:aws:bedrock:us-east-1:000000000000:inference-profile/{CLAUDE.replace('us.', 'global.')}", 3),
        ("arn:aws:bedrock:us-east-1::foundation-model/amazon.nova-pro-v1:0", 0.8),
        (NOVA, 0.8),
    ],
)
def test_regional_and_arn_model_ids_are_priced(telemetry, server, bedrock, model, per_million):
    server.answer(converse_reply({**USAGE, "inputTokens": 1000, "cacheReadInputTokens": 0, "cacheWriteInputTokens": 0}))
    bedrock.converse(modelId=model, messages=HELLO)
    assert telemetry.only_call["cost.spent_usd"] == pytest.approx(per_million / 1000)


def test_one_hour_writes_get_their_own_price(telemetry, server, bedrock):
    details = [{"ttl": "1h", "inputTokens": 40}, {"ttl": "5m", "inputTokens": 60}]
    server.answer(converse_reply({**USAGE, "cacheDetails": details}))
    bedrock.converse(modelId=CLAUDE, messages=HELLO)
    assert telemetry.only_call["cost.spent_usd"] == pytest.approx(3.3 * (100 + 80 + 40 * 2 + 60 * 1.25) / 1e6)


def test_a_profile_has_no_price_or_capability_until_it_has_an_alias(telemetry, server, bedrock):
    for usage in {"inputTokens": 8}, USAGE:
        server.answer(converse_reply(usage))
        bedrock.converse(modelId=PROFILE, messages=HELLO)
    telemetry.instrument(aliases={PROFILE: CLAUDE})
    bedrock.converse(modelId=PROFILE, messages=HELLO)
    silent, unpriced, aliased = telemetry.calls
    assert (silent["usage.state"], silent["usage.reason"]) == ("unknown", "model-hidden")
    assert "aliases=" in silent["usage.evidence"]
    assert (unpriced["usage.state"], unpriced["cost.reason"]) == ("known", "model-hidden")
    assert aliased["cost.spent_usd"] == pytest.approx(3.3 * (100 + 80 + 125) / 1e6)


def test_a_failed_call_raises_as_ever_and_is_counted_apart(telemetry, server, bedrock):
    server.answer(json_reply({"message": "slow down"}, 429, {"x-amzn-errortype": "ThrottlingException"}))
    with pytest.raises(bedrock.exceptions.ThrottlingException):
        bedrock.converse(modelId=CLAUDE, messages=HELLO)
    assert telemetry.only_call["usage.reason"] == "call-failed"


def test_other_services_and_operations_are_left_alone(telemetry, server, bedrock):
    server.answer(json_reply({"inputTokens": 3}))
    bedrock.count_tokens(modelId=CLAUDE, input={"converse": {"messages": HELLO}})
    server.answer(json_reply({}, 400))
    with pytest.raises(ClientError):
        runtime_client(server.url, "dynamodb").list_tables()
    assert len(server.requests) == 2
    assert not telemetry.spans


def test_a_raw_stream_of_the_anthropic_sdks_bedrock_client(telemetry):
    reply = invoke_stream_reply(*message_events(claude_usage()))
    keys = {"aws_region": "us-east-1", "aws_access_key": "dummy", "aws_secret_key": "dummy"}
    client = Transport(lambda *_: (200, reply.headers, reply.chunks)).client("anthropic", "AnthropicBedrock", **keys)
    request = {"model": CLAUDE, "max_tokens": 9, "messages": claude_body()["messages"], "stream": True}
    with client.messages.with_streaming_response.create(**request) as response:
        response.read()
    assert counts(telemetry.only_call) == HIT


def test_stubbed_responses_pass_through(telemetry, bedrock, caplog):
    with Stubber(bedrock) as stubber:
        stubber.add_response("invoke_model", {"body": b"{}", "contentType": "application/json"})
        assert bedrock.invoke_model(modelId=CLAUDE, body="{}")["body"] == b"{}"
    assert telemetry.only_call["usage.reason"] == "body-not-read"
    assert not caplog.records
