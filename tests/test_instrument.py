"""Switching on and off, options, and whose providers are used."""

import sys
from pathlib import Path

import anthropic
import openai
import pytest
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace import SpanKind

import cachemeter
from tests.support import CLAUDE, HELLO, MARK, Telemetry, claude_usage, message, prose, replying, run_python, text_block

SYSTEM = prose("system", 8000)
PRELUDE = """
import cachemeter
from opentelemetry import metrics, trace
from tests.support import *
transport = replying(message(claude_usage()))
def ask(): transport.client("anthropic").messages.create(model=CLAUDE, max_tokens=9, messages=HELLO)
"""


def ask(client=None, **request):
    transport = replying(message(claude_usage()))
    (client or transport.client("anthropic")).messages.create(model=CLAUDE, max_tokens=9, messages=HELLO, **request)
    return transport


def sdk_methods():
    names = ("BaseClient", "SyncAPIClient", "AsyncAPIClient")
    return [
        id(value) for sdk in (anthropic, openai) for n in names for value in vars(getattr(sdk._base_client, n)).values()
    ]


def test_an_earlier_client_is_metered_once_and_everything_is_restored():
    client, before, telemetry = replying(message(claude_usage())).client("anthropic"), sdk_methods(), Telemetry()
    assert telemetry.instrument() is cachemeter.instrument()
    ask(client)
    cachemeter.uninstrument()
    cachemeter.uninstrument()
    ask(client)
    assert sdk_methods() == before
    assert (len(telemetry.calls), telemetry.recorder.report().total_calls) == (1, 1)

    telemetry.instrument()
    ask(client)
    assert (len(telemetry.calls), telemetry.recorder.report().total_calls, telemetry.total("calls")) == (2, 1, 2)


def test_no_sdk_is_imported_and_one_imported_later_is_patched():
    result = run_python(
        PRELUDE
        + """
recorder = cachemeter.instrument()
print(sorted({"anthropic", "openai", "botocore", "google.genai", "litellm", "genai_prices"} & set(sys.modules)))
ask()
print(recorder.report().hit_rate.value)
"""
    )
    assert (result.stdout, result.stderr) == ("[]\n0.8\n", "")


def test_providers_set_after_instrument_are_joined_and_none_is_set_by_us():
    result = run_python(
        PRELUDE
        + """
cachemeter.instrument()
ask()
print(type(trace.get_tracer_provider()).__name__, type(metrics.get_meter_provider()).__name__)
telemetry = Telemetry()
trace.set_tracer_provider(telemetry.tracer_provider)
ask()
metrics.set_meter_provider(telemetry.meter_provider)
ask()
print(len(telemetry.calls), telemetry.total("calls"))
print(sum("gen_ai.usage.input_tokens" in span.attributes for span in telemetry.spans))
"""
    )
    assert (result.stdout, result.stderr) == ("ProxyTracerProvider _ProxyMeterProvider\n2 1\n2\n", "")


def test_zero_code_instrumentation():
    script = PRELUDE + "ask(); print(cachemeter.instrument().report().total_calls)"
    result = run_python(script, launcher=[Path(sys.executable).with_name("opentelemetry-instrument")])
    assert result.stdout == "1\n", result.stderr


def test_the_call_span_and_its_children(telemetry):
    with telemetry.tracer_provider.get_tracer("app").start_as_current_span("request") as parent:
        ask(system=[text_block("Be brief.", **MARK)])
    (call,) = telemetry.call_spans
    assert (call.name, call.kind, call.parent.span_id) == (f"chat {CLAUDE}", SpanKind.CLIENT, parent.context.span_id)
    assert call.attributes["cachemeter.site"] == f"{__name__}.ask"
    assert [span.name for span in telemetry.spans if span.parent and span.parent.span_id == call.context.span_id] == [
        "cachemeter.gate",
        "cachemeter.markers",
    ]
    (gate,), (markers,) = telemetry.named("gate"), telemetry.named("markers")
    assert (gate["gate.mode"], gate["gate.branch"], gate["gate.rule"]) == ("observe", "apply-markers", "default")
    assert "gate.recent_hit_rate" not in gate
    assert (markers["markers.existing"], markers["markers.applied"]) == (1, 0)
    assert telemetry.total("markers", kind="existing") == 1


def test_no_markers_no_markers_span(telemetry):
    ask()
    assert not telemetry.named("markers")
    assert telemetry.total("markers") is None


def test_beside_the_anthropic_sdks_own_span_the_call_is_counted_once(telemetry):
    tracing = {"tracer_provider": telemetry.tracer_provider}
    ask(replying(message(claude_usage())).client("anthropic", open_telemetry=tracing))
    (with_usage,) = [span for span in telemetry.spans if "gen_ai.usage.input_tokens" in span.attributes]
    (ours,) = telemetry.call_spans
    assert with_usage.instrumentation_scope.name == "com.anthropic.sdk.python"
    assert (ours.kind, ours.parent.span_id) == (SpanKind.INTERNAL, with_usage.context.span_id)
    assert telemetry.recorder.report().total_calls == telemetry.total("calls") == 1


def test_unsampled_calls_are_still_counted():
    telemetry = Telemetry(sampler=ALWAYS_OFF)
    by_hand = cachemeter.CacheRecorder()
    telemetry.tracer_provider.add_span_processor(by_hand)
    telemetry.instrument()
    ask()
    assert not telemetry.spans
    assert telemetry.total("tokens", kind="read") == by_hand.report().read_tokens.value == 800
    assert telemetry.total("baseline.usd") == pytest.approx(0.003)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"caching": "on"}, "'observe', 'apply' or 'off'"),
        ({"caching": True}, "'observe', 'apply' or 'off'"),
        ({"cache": "apply"}, "the options are caching, "),
        ({"prices": {"m": 3}}, "cachemeter.Price"),
        ({"aliases": ["m"]}, "a model name"),
        ({"capabilities": {"m": "none"}}, "cachemeter.Capability"),
        ({"tracer_provider": "jaeger"}, "get_tracer"),
        ({"strategy": object()}, "prepare_request"),
        ({"long_lifetime": "yes"}, "True or False"),
        ({"skip_modules": [anthropic]}, "names of modules"),
    ],
)
def test_a_wrong_option_raises_and_patches_nothing(options, says):
    before = sdk_methods()
    with pytest.raises((TypeError, ValueError), match=says):
        cachemeter.instrument(**options)
    assert sdk_methods() == before


@pytest.mark.parametrize(
    ("variable", "of_instrument", "of_turn", "mode"),
    [
        (None, None, None, "observe"),
        ("", "apply", None, "apply"),
        (" Apply ", None, None, "apply"),
        ("apply", "observe", None, "observe"),
        (None, "observe", "apply", "apply"),
        (None, "apply", "off", "off"),
        (None, "off", "apply", "off"),
        ("OFF\n", "apply", "apply", "off"),
        ("of", "apply", "apply", "observe"),
    ],
)
def test_the_mode(telemetry, monkeypatch, caplog, variable, of_instrument, of_turn, mode):
    if variable is not None:
        monkeypatch.setenv("CACHEMETER_CACHING", variable)
    telemetry.instrument(caching=of_instrument)
    with cachemeter.turn(caching=of_turn):
        ask(system=SYSTEM)
        sent = ask(system=SYSTEM).requests[0].content
    assert {gate["gate.mode"] for gate in telemetry.named("gate")} == {mode}
    assert (b"cache_control" in sent) == (mode == "apply")
    assert telemetry.calls[-1]["tokens.read"] == 800
    assert len(caplog.records) == (variable == "of")
