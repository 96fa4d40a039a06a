"""Output tokens and dollars. Expected dollars are from the providers' prices per million tokens."""

import json

import httpx
import pytest
from google import genai

import cachemeter
from cachemeter import Price, read_report
from tests.records.support import files, lines, worker
from tests.records.test_version_1 import FOLDER
from tests.support import (
    CLAUDE,
    GPT,
    HELLO,
    chat_events,
    chat_usage,
    claude_usage,
    message_events,
    replying,
    response,
    responses_usage,
    sse,
    streaming,
)
from tests.test_prices import chat, claude
from tests.test_regional_prices import claude_on_vertex
from tests.test_stated_charges import HIT, LISTED, OPENROUTER, SONNET, sonnet

pytestmark = pytest.mark.usefixtures("clock")  # listed prices change with the date
GOOGLE_CHAT = "https://generativelanguage.googleapis.com/v1beta/openai"


def output(telemetry):
    """The latest call's tokens, and its dollars or the reason for having none."""
    call = telemetry.calls[-1]
    assert ("cost.output_usd" in call) != ("cost.output_reason" in call)
    return call.get("tokens.output"), call.get("cost.output_reason") or pytest.approx(call["cost.output_usd"])


def wrote(tokens, total=None, **details):
    counts = {"completion_tokens": tokens, "total_tokens": total or 1000 + tokens}
    return chat_usage(1000, 0) | counts | {"completion_tokens_details": details}


def gemini_client(transport):
    return genai.Client(api_key="x", http_options={"httpx_client": transport.http_client(httpx)})


def test_every_outlet_has_the_output_beside_the_input(tmp_path):
    with worker(tmp_path) as telemetry:
        with cachemeter.turn("answer") as turn:
            claude(telemetry, claude_usage(1000, 0, 0, output_tokens=2000))
        assert output(telemetry) == (2000, 0.03)
        assert telemetry.total("output.usd", site="answer") == pytest.approx(0.03)
        assert telemetry.total("output.tokens", cost="known") == 2000
        assert (telemetry.total("spent.usd"), telemetry.total("tokens")) == (pytest.approx(0.003), 1000)
    for report in telemetry.recorder.report(), turn.report(), read_report(tmp_path):
        for part in report, *report.sites, *report.rows:
            figures = part.output_tokens, part.output_usd, part.spent_usd
            assert [claim.value for claim in figures] == pytest.approx([2000, 0.03, 0.003])
        assert (report.total_usd.value, report.total_is_lower_bound) == (pytest.approx(0.033), False)
        assert json.loads(report.to_json())["output_usd"]["state"] == "known"


@pytest.mark.parametrize(
    ("url", "model", "usage", "expected"),
    [
        (None, "o3", wrote(1000, reasoning_tokens=900), (1000, 0.008)),
        (None, GPT, wrote(1000, total=9999), (1000, 0.008)),
        ("https://api.x.ai/v1", "grok-3-mini", wrote(100, total=2000, reasoning_tokens=900), (1000, 0.0005)),
        (GOOGLE_CHAT, "gemini-3-flash-preview", wrote(100, total=2000), (1000, 0.003)),
        (None, "gpt-audio", wrote(1000, audio_tokens=900), (1000, (100 * 10 + 900 * 64) / 1e6)),
        (None, GPT, wrote(1000, audio_tokens=900), (1000, "no-output-rate")),
        (None, GPT, wrote(10, audio_tokens=900), (None, "no-output-count")),
        (None, GPT, wrote(0), (0, 0)),
        (None, GPT, wrote(1) | {"completion_tokens": None}, (None, "no-output-count")),
        (None, GPT, wrote(1) | {"completion_tokens": "many"}, (None, "no-output-count")),
        (None, GPT, wrote(1000) | {"prompt_tokens_details": None}, (1000, 0.008)),
        (None, GPT, wrote(1000) | {"prompt_tokens_details": {"cached_tokens": 5000}}, (1000, 0.008)),
        (None, GPT, {"completion_tokens": 1000}, (1000, 0.008)),
        (None, "gpt-5.4", {"completion_tokens": 1000}, (1000, "no-input-count")),
        (None, "gpt-5.4", wrote(1000), (1000, 0.015)),
        (None, "gpt-5.4", wrote(1000) | {"prompt_tokens": 300_000}, (1000, 0.0225)),
        ("https://eu.api.openai.com/v1", "gpt-5.4", wrote(1000), (1000, 0.0165)),
        (None, "house-model", wrote(1000), (1000, "unknown-model")),
        (
            "https://api.perplexity.ai",
            "sonar-deep-research",
            wrote(1000) | {"reasoning_tokens": 10_000, "citation_tokens": 2000},
            (13_000, 0.008 + 0.03 + 0.004),
        ),
    ],
)
def test_chat_completions(telemetry, url, model, usage, expected):
    chat(telemetry, usage, model, url)
    assert output(telemetry) == expected


@pytest.mark.parametrize(("tier", "expected"), [("flex", 0.0075), ("priority", 0.03), ("scale", "no-tier-rate")])
def test_service_tiers(telemetry, tier, expected):
    usage = responses_usage() | {"output_tokens": 1000, "output_tokens_details": {"reasoning_tokens": 600}}
    replying(response(usage, "gpt-5.4", service_tier=tier)).client("openai").responses.create(model="gpt-5.4", input="")
    assert output(telemetry) == (1000, expected)


def test_claude_by_tier_and_region(telemetry):
    for more, dollars in ({"service_tier": "batch"}, 0.0075), ({"inference_geo": "us"}, 0.0165):
        claude(telemetry, claude_usage(output_tokens=1000, **more))
        assert output(telemetry) == (1000, dollars)
    claude_on_vertex(telemetry, "us-east5", CLAUDE, claude_usage(output_tokens=1000))
    assert output(telemetry) == (1000, 0.0165)


def test_each_pass_is_priced_by_its_own_model(telemetry):
    own, advisor = claude_usage(output_tokens=1000), claude_usage(output_tokens=2000, model="claude-opus-4-6")
    claude(telemetry, own | {"iterations": [own, advisor]})
    assert output(telemetry) == (3000, 0.015 + 0.05)


def test_gemini_thinks_and_draws_with_no_cache_count(telemetry):
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 1300, "thoughtsTokenCount": 200}
    usage["candidatesTokensDetails"] = [{"modality": "IMAGE", "tokenCount": 1120}]
    with gemini_client(replying({"usageMetadata": usage})) as client:
        client.models.generate_content(model="gemini-3-pro-image-preview", contents="Hello")
    assert output(telemetry) == (1500, (380 * 12 + 1120 * 120) / 1e6)
    report = telemetry.recorder.report()
    assert not report.total_usd.is_known and report.total_is_lower_bound
    assert report.total_usd_upper_bound.value == pytest.approx(report.output_usd.value + 10 * 2 / 1e6)


@pytest.mark.parametrize(
    ("cost", "items", "expected"),
    [
        (0.07, {"upstream_inference_prompt_cost": 0.04, "upstream_inference_completions_cost": 0.01}, 0.01),
        (0.045, {"upstream_inference_prompt_cost": 0.04, "upstream_inference_completions_cost": 0.01}, 0.005),
        (0.05, {"upstream_inference_prompt_cost": 0.04}, 0.01),
        (0, {"upstream_inference_prompt_cost": 0}, 0),
        (LISTED + 0.000075, {}, 0.000075),
        (0.05, {}, "charge-not-split"),
    ],
)
def test_a_stated_charge_wins_over_the_list(telemetry, cost, items, expected):
    sonnet(telemetry, HIT | {"cost": cost, "is_byok": False, "cost_details": items})
    assert output(telemetry) == (5, expected)


def test_perplexitys_fee_for_a_request_is_not_output(telemetry):
    cost = {"input_tokens_cost": 0.003, "output_tokens_cost": 0.02, "request_cost": 0.006, "total_cost": 0.029}
    chat(telemetry, wrote(1000) | {"cost": cost}, "sonar-pro", "https://api.perplexity.ai")
    assert output(telemetry) == (1000, 0.02)


def test_own_prices_with_no_output_rate_are_unknown_and_never_the_lists(telemetry):
    telemetry.instrument(prices={GPT: Price(input=1), SONNET: Price(1, 0.1, output=4)})
    chat(telemetry, wrote(1000), GPT)
    report = telemetry.recorder.report()
    assert "no-output-rate" in report.output_usd.reason and "no-output-rate" in report.total_usd.reason
    assert (report.output_tokens.value, report.spent_usd.value) == (1000, 0.001)
    assert (telemetry.total("output.usd"), telemetry.total("output.tokens", cost="unknown")) == (None, 1000)

    chat(telemetry, wrote(1000) | {"cost": 5}, SONNET, OPENROUTER)
    report = telemetry.recorder.report()
    assert report.output_usd == cachemeter.Known(pytest.approx(0.004), "1 of 2 calls")
    assert report.total_is_lower_bound and not report.total_usd_upper_bound.is_known
    assert all("the output of 1 call: no-output-rate" in shown for shown in (str(report), report.to_html()))


def test_a_model_with_no_cache_still_has_output(telemetry):
    telemetry.instrument(capabilities={GPT: cachemeter.Capability("none")})
    chat(telemetry, {"prompt_tokens": 1000}, GPT)
    assert isinstance(telemetry.recorder.report().output_usd, cachemeter.Unknown)
    chat(telemetry, {"prompt_tokens": 1000, "completion_tokens": 1000}, GPT)
    assert telemetry.recorder.report().output_usd.value == pytest.approx(0.008)


def claude_stream():
    client = streaming(sse(*message_events(claude_usage(output_tokens=1), {"output_tokens": 9}))).client("anthropic")
    yield from client.messages.create(model=CLAUDE, max_tokens=9, messages=HELLO, stream=True)


def chat_stream_with_running_counts():
    events = [event | {"usage": wrote(count)} for event, count in zip(chat_events(None), (0, 4, 9), strict=True)]
    with streaming(sse(*events)).client("openai").chat.completions.create(model=GPT, messages=HELLO, stream=True) as s:
        yield from s


def gemini_stream():
    ends = ({}, 1), ({}, 4), ({"finishReason": "STOP"}, 9)
    events = [
        {"candidates": [{"content": {"parts": [{"text": "Hi"}]}, **end}]}
        | {"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": count}}
        for end, count in ends
    ]
    with gemini_client(streaming(sse(*events))) as client:
        yield from client.models.generate_content_stream(model="gemini-3-flash-preview", contents="Hello")


@pytest.mark.parametrize("events_read", [1, 2])
@pytest.mark.parametrize("stream", [claude_stream, chat_stream_with_running_counts, gemini_stream])
def test_a_running_count_is_not_the_output(telemetry, stream, events_read):
    list(stream())
    assert output(telemetry)[0] == 9
    events = stream()
    for _ in range(events_read):
        next(events)
    events.close()
    cachemeter.uninstrument()  # This ends a stream that its SDK left open.
    assert output(telemetry) == (None, "output-cut-short")
    assert telemetry.recorder.report().total_is_lower_bound


def test_a_call_that_failed_leaves_the_total_whole(telemetry):
    claude(telemetry, claude_usage())
    with pytest.raises(Exception, match="500"):
        replying({}, 500).client("anthropic").messages.create(model=CLAUDE, max_tokens=9, messages=HELLO)
    assert output(telemetry) == (None, "call-failed")
    assert not telemetry.recorder.report().total_is_lower_bound


def test_another_instrumentations_span(telemetry):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": GPT}
    for tokens, expected in (1000, (1000, 0.008)), (0, (None, "no-output-count")):
        usage = {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": tokens}
        telemetry.tracer_provider.get_tracer("peer").start_span("chat", attributes=attributes | usage).end()
        assert output(telemetry) == expected


def test_records_from_before_output_was_priced():
    report = read_report(FOLDER)
    assert (report.output_tokens.value, report.output_usd.value) == (25, pytest.approx(25 * 15 / 1e6))


def test_such_records_get_no_dollars_that_could_be_wrong(tmp_path):
    own = claude_usage(100, 0, 0, output_tokens=1000)
    with worker(tmp_path) as telemetry:
        claude(telemetry, own | {"iterations": [own, own]})
        claude(telemetry, own | {"iterations": [own | {"model": "claude-opus-4-6"}, own]})
        chat(telemetry, wrote(1000, audio_tokens=900), "gpt-audio")
        chat(telemetry, wrote(100), "grok-3-mini", "https://api.x.ai/v1")
    (file,) = files(tmp_path)
    records = lines(file)
    for record in records:
        del record["call"]["usage"]["output_usd"]
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    first, *others = read_report(tmp_path).rows
    assert first.output_usd.value == pytest.approx(0.03)
    assert all("output-not-recorded" in row.output_usd.reason for row in others)
    assert [row.output_tokens.is_known for row in others] == [True, True, False]
