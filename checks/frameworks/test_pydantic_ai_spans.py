"""pydantic-ai's own spans are trusted with a zero, so they must never invent one."""

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.instrumented import InstrumentationSettings, InstrumentedModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

import cachemeter
from tests import support
from tests.support import CLAUDE, GPT, replying


def claude(usage):
    client = replying(support.message(usage, id="msg_unpatched")).client("anthropic", is_async=True)
    return AnthropicModel(CLAUDE, provider=AnthropicProvider(anthropic_client=client))


def gpt(usage):
    client = replying(support.completion(usage, id="chatcmpl-unpatched")).client("openai", is_async=True)
    return OpenAIChatModel(GPT, provider=OpenAIProvider(openai_client=client))


@pytest.mark.parametrize(
    ("model", "usage", "read"),
    [
        (claude, support.claude_usage(), 800),
        (claude, support.claude_usage(1000, 0, 0), 0),
        (claude, {"input_tokens": 1000, "output_tokens": 5}, None),
        (gpt, support.chat_usage(), 800),
        (gpt, {**support.chat_usage(), "prompt_tokens_details": {"audio_tokens": 0}}, None),
    ],
)
def test_a_recorder_attached_by_hand(model, usage, read):
    telemetry, recorder = support.Telemetry(), cachemeter.CacheRecorder()
    telemetry.tracer_provider.add_span_processor(recorder)
    traced = InstrumentedModel(model(usage), InstrumentationSettings(tracer_provider=telemetry.tracer_provider))
    Agent(traced, model_settings={"max_tokens": 9}).run_sync("Hello")
    (row,) = recorder.report().rows
    assert (row.source, row.input_tokens.value, getattr(row.read_tokens, "value", None)) == ("pydantic-ai", 1000, read)
