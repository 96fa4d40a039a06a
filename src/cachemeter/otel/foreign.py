"""Usage from another instrumentation's span, for a client that we don't patch.

The tables of scopes hold what each instrumentation was seen to write: `make check-peers` checks them.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from ..model import reasons
from ..model.usage import Usage, count_usage, sum_usage
from ..wires.anthropic import ANTHROPIC
from ..wires.openai import CHAT
from . import names

_INPUT = (
    names.GEN_AI_INPUT,
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
)
_OUTPUT = (
    names.GEN_AI_OUTPUT,
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
)
_OUTPUT_AUDIO = ("gen_ai.usage.details.output_audio_tokens", "llm.token_count.completion_details.audio")
# pydantic-ai leaves a 0 out of the conventional attributes, and copies Anthropic's own fields under `details`.
_READ = (
    names.GEN_AI_READ,
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "llm.token_count.prompt_details.cache_read",
    "gen_ai.usage.input_tokens.cached",
    "ai.usage.inputTokenDetails.cacheReadTokens",
    "ai.usage.cachedInputTokens",
)
_WRITE = (
    names.GEN_AI_WRITE,
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "llm.token_count.prompt_details.cache_write",
    "gen_ai.usage.input_tokens.cache_write",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
)
_WRITE_SHORT = "anthropic.usage.cache_creation.ephemeral_5m_input_tokens"
_WRITE_LONG = "anthropic.usage.cache_creation.ephemeral_1h_input_tokens"
_PROVIDER = (names.PROVIDER, "gen_ai.system", "llm.provider", "llm.system", "ai.model.provider")
_COMPACTION_INPUT = "anthropic.usage.compaction.input_tokens"
_COMPACTION_OUTPUT = "anthropic.usage.compaction.output_tokens"
_URL = ("gen_ai.openai.api_base", "openai.api_base", names.SERVER_ADDRESS)
_MODEL = (names.REQUEST_MODEL, "llm.request.model_name", "llm.model_name", "ai.model.id")
# The Vercel AI SDK names a provider together with its API, as in `anthropic.messages`.
_API_SUFFIX = re.compile(r"\.(messages|chat|responses|completion|generative-ai)$")
_PROVIDER_SPELLINGS = {
    spelling: name
    for name, spellings in {
        "aws.bedrock": ("aws", "bedrock", "amazon-bedrock", "bedrock_converse", "bedrock.anthropic"),
        "azure.ai.inference": ("az.ai.inference",),
        "azure.ai.openai": ("azure", "az.ai.openai"),
        "gcp.gemini": ("google", "gemini", "google-gla"),
        "gcp.vertex_ai": (
            "vertex_ai", "vertex_ai_beta", "vertexai", "google-vertex", "google-cloud", "google.vertex",
            "vertex.anthropic", "googlevertex.anthropic",
        ),
        "mistral_ai": ("mistral", "mistralai"),
        "x_ai": ("xai",),
    }.items()
    for spelling in spellings
}  # fmt: skip

# These write no count that the response lacked. Any other may write 0 for it, as OpenLLMetry and OpenLIT do.
_TRUSTED_ZEROS = frozenset({
    "logfire.anthropic",
    "logfire.openai",
    "openinference.instrumentation.anthropic",
    "openinference.instrumentation.openai",
    "opentelemetry.instrumentation.genai.anthropic",
    "opentelemetry.instrumentation.genai.bedrock",
    "opentelemetry.instrumentation.genai.openai",
    "pydantic-ai",
})  # fmt: skip
_ANTHROPICS_OWN = "com.anthropic."  # This opens the scopes of its API and of its SDKs, whose zeros are trusted too.
_VERCEL = ("ai", "gen_ai")
# These APIs always give both counts, so a response that had one had the other.
_WITH_BOTH_COUNTS = ("anthropic", "aws.bedrock")
# Against the conventions, these leave cached tokens out of the input count.
_FRESH_INPUT_ONLY = frozenset({
    "openlit.instrumentation.anthropic",
    "opentelemetry.instrumentation.bedrock",
    "opentelemetry.instrumentation.genai.bedrock",
})  # fmt: skip
# Logfire also keeps the provider's own usage object, which has the zeros and the lifetimes that its attributes lack.
_LOGFIRE_WIRES = {"logfire.anthropic": ANTHROPIC, "logfire.openai": CHAT}


class ForeignCall(NamedTuple):
    provider: str | None
    url: str
    model: str
    served_by: str | None
    tier: str | None
    usage: Usage | None


def _first(attributes: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((value for key in keys if (value := attributes.get(key)) is not None), None)


def text_of(attributes: Mapping[str, Any], *keys: str) -> str | None:
    value = _first(attributes, keys)
    return value if isinstance(value, str) else None


def decoded(value: object) -> Any:
    """An attribute's JSON. It is `None` when the attribute is absent, or was cut by a limit on the length of values."""
    try:
        return orjson.loads(value) if isinstance(value, str) else value
    except orjson.JSONDecodeError:
        return None


def provider_named(spelling: str | None) -> str | None:
    """As the GenAI conventions name it."""
    name = _API_SUFFIX.sub("", (spelling or "").lower())
    return _PROVIDER_SPELLINGS.get(name, name) or None


def read_span(attributes: Mapping[str, Any], scope: str) -> ForeignCall:
    provider, host = provider_named(text_of(attributes, *_PROVIDER)), text_of(attributes, *_URL) or ""
    served_by = text_of(attributes, names.RESPONSE_MODEL, "llm.response.model_name", "ai.response.model")
    if "//" not in host and host.count(":") > 1:  # This is an IPv6 address.
        host = f"[{host.strip('[]')}]"
    usage = _providers_own_usage(attributes, scope) or _usage(attributes, scope, provider)
    if (
        usage and _COMPACTION_INPUT in attributes
    ):  # It is billed too, and the span does not say how much of it was read.
        compaction = count_usage(
            attributes[_COMPACTION_INPUT], None, inclusive=True, output=attributes.get(_COMPACTION_OUTPUT)
        )
        usage = sum_usage([usage, compaction])
    return ForeignCall(
        provider,
        host if "//" in host else f"https://{host}",
        text_of(attributes, *_MODEL) or served_by or "unknown",
        served_by,
        text_of(attributes, "openai.response.service_tier", "anthropic.response.service_tier"),
        usage,
    )


def _providers_own_usage(attributes: Mapping[str, Any], scope: str) -> Usage | None:
    raw = decoded(attributes.get("gen_ai.usage.raw")) if scope in _LOGFIRE_WIRES else None
    return _LOGFIRE_WIRES[scope].read_usage(raw) if isinstance(raw, dict) else None


def _usage(attributes: Mapping[str, Any], scope: str, provider: str | None) -> Usage | None:
    input, read, write = (_first(attributes, keys) for keys in (_INPUT, _READ, _WRITE))
    if input is None and read is None:
        return None
    trusted = scope in _TRUSTED_ZEROS or scope.startswith(_ANTHROPICS_OWN)
    inclusive = scope not in _FRESH_INPUT_ONLY
    if not (inclusive or trusted) and read is None:
        input = None  # It may have lost cached tokens along with their count.
    short, long = attributes.get(_WRITE_SHORT), attributes.get(_WRITE_LONG)
    output = _first(attributes, _OUTPUT) or None  # Even a trusted one writes 0 for a stream that was cut short.
    usage = count_usage(input, read, write, inclusive=inclusive, write_short=short, write_long=long, output=output)
    usage = usage.with_output_kinds({"audio": _first(attributes, _OUTPUT_AUDIO)})
    return usage if trusted else without_doubtful_zeros(usage, provider if scope in _VERCEL else None)


def without_doubtful_zeros(usage: Usage, provider: str | None) -> Usage:
    """For a tool that writes 0 where the response had no count. `provider` is the API that it parsed, if known."""
    had_cache_counts = usage.write or (usage.read and provider in _WITH_BOTH_COUNTS)
    if usage.problem or had_cache_counts:
        return usage
    problem = reasons.UNTRUSTED_ZERO if usage.read == 0 else None
    return usage._replace(
        input=usage.input or None, read=usage.read or None, write=usage.write or None, problem=problem
    )


def logfire_stream(attributes: Mapping[str, Any], scope: str) -> tuple[str, object] | None:
    """Logfire ends a stream's span as the stream opens, and logs its usage later. This is all that the two share."""
    return (scope, attributes.get(names.REQUEST_MODEL)) if scope in _LOGFIRE_WIRES else None


def is_logfire_log(attributes: Mapping[str, Any]) -> bool:
    return bool(attributes.get("logfire.span_type") == "log")
