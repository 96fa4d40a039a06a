"""Usage from another instrumentation's span, for a client that we don't patch.

The tables of scopes hold what each instrumentation was seen to write: `make check-peers` checks them.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from ..model import reasons
from ..model.usage import Usage, count_usage
from ..wires.anthropic import ANTHROPIC
from ..wires.openai import CHAT
from . import names

_INPUT = (names.GEN_AI_INPUT, "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = (names.GEN_AI_OUTPUT, "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_OUTPUT_AUDIO = ("gen_ai.usage.details.output_audio_tokens", "llm.token_count.completion_details.audio")
# pydantic-ai leaves a 0 out of the conventional attributes, and copies Anthropic's own fields under `details`.
_READ = (
    names.GEN_AI_READ,
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_WRITE = (
    names.GEN_AI_WRITE,
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_WRITE_SHORT = "anthropic.usage.cache_creation.ephemeral_5m_input_tokens"
_WRITE_LONG = "anthropic.usage.cache_creation.ephemeral_1h_input_tokens"
_PROVIDER = (names.PROVIDER, "gen_ai.system", "llm.provider", "llm.system")
_PROVIDER_SPELLINGS = {
    spelling: name
    for name, spellings in {
        "aws.bedrock": ("aws", "bedrock"),
        "azure.ai.inference": ("az.ai.inference",),
        "azure.ai.openai": ("azure", "az.ai.openai"),
        "gcp.gemini": ("google", "gemini", "google-gla"),
        "gcp.vertex_ai": ("vertex_ai", "vertexai", "google-vertex", "google-cloud"),
        "mistral_ai": ("mistral", "mistralai"),
        "x_ai": ("xai",),
    }.items()
    for spelling in spellings
}

# These write no count that the response lacked. Any other may write 0 for it, as OpenLLMetry and OpenLIT do.
_TRUSTED_ZEROS = frozenset({
    "com.anthropic.sdk.python",
    "logfire.anthropic",
    "logfire.openai",
    "openinference.instrumentation.anthropic",
    "openinference.instrumentation.openai",
    "opentelemetry.instrumentation.genai.anthropic",
    "opentelemetry.instrumentation.genai.bedrock",
    "opentelemetry.instrumentation.genai.openai",
    "pydantic-ai",
})  # fmt: skip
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


def _text(attributes: Mapping[str, Any], *keys: str) -> str | None:
    value = _first(attributes, keys)
    return value if isinstance(value, str) else None


def read_span(attributes: Mapping[str, Any], scope: str) -> ForeignCall:
    provider = (_text(attributes, *_PROVIDER) or "").lower()
    host, served_by = _text(attributes, names.SERVER_ADDRESS) or "", _text(attributes, names.RESPONSE_MODEL)
    if "//" not in host and host.count(":") > 1:  # This is an IPv6 address.
        host = f"[{host.strip('[]')}]"
    return ForeignCall(
        _PROVIDER_SPELLINGS.get(provider, provider) or None,
        host if "//" in host else f"https://{host}",
        _text(attributes, names.REQUEST_MODEL, "llm.request.model_name", "llm.model_name") or served_by or "unknown",
        served_by,
        _text(attributes, "openai.response.service_tier", "anthropic.response.service_tier"),
        _providers_own_usage(attributes, scope) or _usage(attributes, scope),
    )


def _providers_own_usage(attributes: Mapping[str, Any], scope: str) -> Usage | None:
    if scope not in _LOGFIRE_WIRES:
        return None
    try:
        raw = orjson.loads(_text(attributes, "gen_ai.usage.raw") or "")
    except orjson.JSONDecodeError:  # It is absent, or cut by a limit on the length of values.
        return None
    return _LOGFIRE_WIRES[scope].read_usage(raw) if isinstance(raw, dict) else None


def _usage(attributes: Mapping[str, Any], scope: str) -> Usage | None:
    input, read, write = (_first(attributes, keys) for keys in (_INPUT, _READ, _WRITE))
    if input is None and read is None:
        return None
    trusted, inclusive = scope in _TRUSTED_ZEROS, scope not in _FRESH_INPUT_ONLY
    if not (inclusive or trusted) and read is None:
        input = None  # It may have lost cached tokens along with their count.
    short, long = attributes.get(_WRITE_SHORT), attributes.get(_WRITE_LONG)
    output = _first(attributes, _OUTPUT) or None  # Even a trusted one writes 0 for a stream that was cut short.
    usage = count_usage(input, read, write, inclusive=inclusive, write_short=short, write_long=long, output=output)
    usage = usage.with_output_kinds({"audio": _first(attributes, _OUTPUT_AUDIO)})
    if trusted or usage.problem:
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
