"""Counts, whichever way a provider gives them. A count that nobody gave is never a zero."""

import subprocess
import sys

import anthropic
import pytest

from cachemeter import Capability, NotApplicable
from tests.support import (
    CLAUDE,
    GPT,
    GPT_EXPLICIT,
    HELLO,
    SHARED,
    Transport,
    chat_usage,
    claude_usage,
    completion,
    message,
    replying,
    response,
    responses_usage,
)

FIGURES = ("tokens.read", "tokens.fresh", "hit_rate", "cost.spent_usd", "cost.saved_usd", "miss.cause")


def ask_claude(usage, model=CLAUDE):
    return (
        replying(message(usage, model)).client("anthropic").messages.create(model=model, max_tokens=9, messages=HELLO)
    )


def ask_chat(usage, model=GPT, **client):
    client = replying(completion(usage, model)).client("openai", **client)
    return client.chat.completions.create(model=model, messages=HELLO)


def tokens(telemetry):
    return tuple(telemetry.only_call.get(f"tokens.{kind}") for kind in ("input", "read", "write", "fresh"))


def assert_unknown(telemetry, reason):
    call = telemetry.only_call
    assert (call["usage.state"], call["usage.reason"], call["cost.state"]) == ("unknown", reason, "unknown")
    assert call["usage.evidence"].endswith(".")
    assert not call.keys() & {*FIGURES, "gen_ai.usage.cache_read.input_tokens"}
    assert {point.attributes["kind"] for point in telemetry.points("tokens")} <= {"unmeasured"}
    assert telemetry.total("spent.usd") is None
    assert reason in telemetry.recorder.report().hit_rate.reason


@pytest.mark.parametrize(("fresh", "read", "write", "total"), [(5, 128_955, 1_253, 130_213), (10, 1000, 200, 1210)])
def test_anthropic_input_leaves_out_the_cache_and_ours_does_not(telemetry, fresh, read, write, total):
    ask_claude(claude_usage(fresh, read, write))
    assert tokens(telemetry) == (total, read, write, fresh)
    assert telemetry.only_call["gen_ai.usage.input_tokens"] == total


def test_openai_input_already_holds_its_reads(telemetry):
    ask_chat(chat_usage(1000, 800))
    assert tokens(telemetry) == (1000, 800, None, 200)
    assert telemetry.only_call["hit_rate"] == 0.8


def test_openai_input_already_holds_its_writes(telemetry):
    body = response(responses_usage(5000, 1000, cache_write_tokens=3000), GPT_EXPLICIT)
    replying(body).client("openai").responses.create(model=GPT_EXPLICIT, input="Hello")
    assert tokens(telemetry) == (5000, 1000, 3000, 1000)


@pytest.mark.parametrize(
    ("spelling", "write"),
    [
        ({"prompt_cache_hit_tokens": 256, "prompt_cache_miss_tokens": 744}, None),
        ({"cached_tokens": 256}, None),
        ({"num_cached_tokens": 256}, None),
        ({"prompt_tokens_details": {"cached_tokens": 256, "created_cache_tokens": 9}}, 9),
        ({"prompt_tokens_details": {"cached_tokens": 256, "cache_creation_tokens": 9}}, 9),
        ({"cache_read_input_tokens": 256, "cache_creation_input_tokens": 9}, 9),
        ({"prompt_tokens_details": {"cached_tokens": 0}, "cache_read_input_tokens": 256}, None),
        ({"prompt_tokens_details": {"cached_tokens": 256.0}}, None),
    ],
)
def test_each_vendors_spelling(telemetry, spelling, write):
    ask_chat({"prompt_tokens": 1000, **spelling}, "some-model")
    assert tokens(telemetry)[:3] == (1000, 256, write)


@pytest.mark.parametrize(
    ("url", "model", "provider"),
    [
        ("https://api.deepseek.com", "deepseek-v4-flash", "deepseek"),
        ("https://api.groq.com/openai/v1", "openai/gpt-oss-20b", "groq"),
        ("https://openrouter.ai/api/v1", "anthropic/claude-sonnet-4.6", "openrouter"),
        ("https://api.openai.com.example.org/v1", "llama", "api.openai.com.example.org"),
        ("https://user:secret@gateway.example.org/v1", GPT, "openai"),
    ],
)
def test_the_provider_is_named_from_the_host(telemetry, url, model, provider):
    ask_chat(chat_usage(), model, base_url=url)
    assert telemetry.only_call["gen_ai.provider.name"] == provider
    assert "secret" not in str(telemetry.only_call)


@pytest.mark.parametrize(
    "details", [{}, {"prompt_tokens_details": None}, {"prompt_tokens_details": {"cached_tokens": None}}]
)
def test_absent_or_null_is_unknown(telemetry, details):
    ask_chat({"prompt_tokens": 5000, **details})
    assert_unknown(telemetry, "no-cache-fields")
    assert tokens(telemetry) == (5000, None, None, None)


@pytest.mark.parametrize("usage", [{"input_tokens": 22, "output_tokens": 1}, claude_usage(22, None, None)])
def test_absent_or_null_is_unknown_on_anthropic(telemetry, usage):
    ask_claude(usage)
    assert_unknown(telemetry, "no-cache-fields")
    assert tokens(telemetry) == (22, None, None, None)


def test_an_explicit_zero_is_known_and_in_the_denominator(telemetry):
    ask_claude(claude_usage(1000, 0, 0))
    assert (telemetry.only_call["hit_rate"], telemetry.total("tokens", kind="read")) == (0, 0)
    ask_chat(chat_usage(1000, 1000))
    assert telemetry.recorder.report().hit_rate.value == 0.5


def test_no_input_is_no_rate(telemetry):
    ask_chat(chat_usage(0, 0))
    assert telemetry.only_call["usage.state"] == "known"
    assert "hit_rate" not in telemetry.only_call
    assert not telemetry.recorder.report().hit_rate.is_known


@pytest.mark.parametrize("count", ["abc", "12", -1, 1.5, True, [1], 10**30])
@pytest.mark.parametrize("field", ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"])
def test_what_is_not_a_count_is_unknown_and_the_answer_still_arrives(telemetry, field, count):
    assert ask_claude({**claude_usage(), field: count}).content[0].text == "Hi."
    assert_unknown(telemetry, "invalid-count")
    assert tokens(telemetry) == (None, None, None, None)


@pytest.mark.parametrize("usage", [chat_usage(7, 161), chat_usage(100, 60, cache_write_tokens=60)])
def test_counts_that_contradict_each_other(telemetry, usage):
    ask_chat(usage)
    assert_unknown(telemetry, "contradictory-counts")


def test_a_missing_write_count_on_a_model_that_bills_writes(telemetry):
    ask_claude(claude_usage(100, 900, None))
    assert tokens(telemetry) == (1000, 900, None, None)
    assert (telemetry.only_call["hit_rate"], telemetry.only_call["cost.reason"]) == (0.9, "no-write-count")
    assert (telemetry.total("tokens", kind="unsplit"), telemetry.total("tokens", kind="fresh")) == (100, None)


def test_iterations_are_summed_and_each_priced_by_its_own_model(telemetry):
    iterations = [
        claude_usage(100, 50_000, 0, type="compaction"),
        claude_usage(1000, 0, 0, type="advisor_message", model="claude-opus-4-8"),
        claude_usage(200, 0, 0, type="message"),
    ]
    ask_claude(claude_usage(200, 0, 0, iterations=iterations))
    assert tokens(telemetry) == (51_300, 50_000, 0, 1300)
    assert telemetry.only_call["cost.spent_usd"] == pytest.approx((300 * 3 + 50_000 * 0.3 + 1000 * 5) / 1e6)


@pytest.mark.parametrize("body", [b"<html>Bad gateway</html>", b"[]", b'{"usage": 3}', b'{"usage": null}'])
def test_a_malformed_response(telemetry, body):
    client = Transport(lambda *_: (200, "text/html", [body])).client("openai")
    client.chat.completions.create(model=GPT, messages=HELLO)
    assert_unknown(telemetry, "no-usage")


def test_a_failed_call_is_counted_apart_and_its_message_is_not_exported(telemetry):
    client = replying({"error": {"message": "too long: SECRET"}}, 400).client("anthropic")
    with pytest.raises(anthropic.BadRequestError, match="SECRET"):
        client.messages.create(model=CLAUDE, max_tokens=9, messages=HELLO)
    assert_unknown(telemetry, "call-failed")
    report = telemetry.recorder.report()
    assert (report.failed_calls, report.unmeasured_calls) == (1, 0)
    assert "SECRET" not in "".join(span.to_json() for span in telemetry.spans)


def test_not_applicable_is_declared_and_a_reported_count_beats_it(telemetry):
    telemetry.instrument(capabilities={"tiny": Capability("none")})
    ask_chat({"prompt_tokens": 10}, "tiny")
    assert isinstance(telemetry.recorder.report().hit_rate, NotApplicable)
    ask_chat(chat_usage(), "tiny")
    assert [call["usage.state"] for call in telemetry.calls] == ["not-applicable", "known"]


@pytest.mark.skipif(not (SHARED / "traffic").is_dir(), reason="the recorded traffic is not in this checkout")
def test_recorded_traffic():
    pytest.importorskip("google.genai")
    result = subprocess.run([sys.executable, "-B", SHARED / "traffic" / "check.py"], capture_output=True, text=True)
    assert result.stdout.endswith(" passed, 0 failed\n"), result.stdout + result.stderr
