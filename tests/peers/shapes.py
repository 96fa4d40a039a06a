"""Spans as the real instrumentations write them. `make check-peers` runs the packages themselves."""

import uuid

from tests.support import CLAUDE, GPT

ANTHROPIC_SDK = "com.anthropic.sdk.python"
OFFICIAL = "opentelemetry.instrumentation.genai.anthropic"
OPENLLMETRY = "opentelemetry.instrumentation.anthropic"
OPENINFERENCE = "openinference.instrumentation.openai"
OPENINFERENCE_LANGCHAIN = "openinference.instrumentation.langchain"


def new_id():
    return uuid.uuid4().hex


def _given(attributes):
    return {name: value for name, value in attributes.items() if value is not None}


def request(model=CLAUDE, provider="anthropic"):
    return {"gen_ai.operation.name": "chat", "gen_ai.provider.name": provider, "gen_ai.request.model": model}


def usage(input=1000, read=800, write=0, id=None):
    return _given(
        {
            "gen_ai.response.id": id,
            "gen_ai.usage.input_tokens": input,
            "gen_ai.usage.cache_read.input_tokens": read,
            "gen_ai.usage.cache_creation.input_tokens": write,
        }
    )


def openinference(input=1000, read=800, model=GPT):
    return _given(
        {
            "openinference.span.kind": "LLM",
            "llm.provider": "openai",
            "llm.model_name": model,
            "llm.token_count.prompt": input,
            "llm.token_count.prompt_details.cache_read": read,
        }
    )


def start(telemetry, scope, attributes=None, name="chat"):
    return telemetry.tracer_provider.get_tracer(scope).start_span(name, attributes=attributes)


def current(telemetry, scope, attributes=None, name="chat"):
    return telemetry.tracer_provider.get_tracer(scope).start_as_current_span(name, attributes=attributes)


def finish(span, attributes):
    span.set_attributes(attributes)
    span.end()


def emit(telemetry, scope, attributes):
    start(telemetry, scope, attributes).end()
