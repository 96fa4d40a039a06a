"""Usage from another instrumentation's span, for a client that we don't patch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import reasons
from ..telemetry import names
from ..usage import Usage, count_usage

_INPUT = (names.GEN_AI_INPUT, "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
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
_WRITE_SHORT = ("anthropic.usage.cache_creation.ephemeral_5m_input_tokens",)
_WRITE_LONG = ("anthropic.usage.cache_creation.ephemeral_1h_input_tokens",)
_PROVIDER = (names.PROVIDER, "gen_ai.system", "llm.provider", "llm.system")
_PROVIDER_SPELLINGS = {"aws": "aws.bedrock", "azure": "azure.ai.openai", "google": "gcp.gemini", "gemini": "gcp.gemini"}

# Scopes that leave a missing count out. Any other may have written 0 for it, as OpenLLMetry and OpenLIT do.
_TRUSTED_ZEROS = (
    "com.anthropic.sdk.python",
    "opentelemetry.instrumentation.genai.",
    "opentelemetry.util.genai",
    "openinference.instrumentation.openai",
    "openinference.instrumentation.anthropic",
    "logfire.",
)


class ForeignCall(NamedTuple):
    provider: str | None
    url: str
    model: str
    served_by: str | None
    tier: str | None
    usage: Usage | None


def _first(attributes: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((attributes[key] for key in keys if attributes.get(key) is not None), None)


def _text(attributes: Mapping[str, Any], *keys: str) -> str | None:
    value = _first(attributes, keys)
    return value if isinstance(value, str) else None


def read_span(attributes: Mapping[str, Any], scope: str) -> ForeignCall:
    provider = (_text(attributes, *_PROVIDER) or "").lower()
    input, read, write = (_first(attributes, keys) for keys in (_INPUT, _READ, _WRITE))
    usage = None
    if input is not None or read is not None:
        usage = count_usage(
            input,
            read,
            write,
            inclusive=not (scope.startswith("openlit") and provider == "anthropic"),
            write_short=_first(attributes, _WRITE_SHORT),
            write_long=_first(attributes, _WRITE_LONG),
        )
        if not (usage.problem or (scope.startswith(_TRUSTED_ZEROS) and "agents" not in scope)):
            problem = reasons.UNTRUSTED_ZERO if usage.read == 0 else None
            usage = usage._replace(
                input=usage.input or None, read=usage.read or None, write=usage.write or None, problem=problem
            )
    host, served_by = _text(attributes, names.SERVER_ADDRESS), _text(attributes, names.RESPONSE_MODEL)
    return ForeignCall(
        _PROVIDER_SPELLINGS.get(provider, provider) or None,
        host if host and "//" in host else f"https://{host or ''}",
        _text(attributes, names.REQUEST_MODEL, "llm.model_name") or served_by or "unknown",
        served_by,
        _text(attributes, "openai.response.service_tier", "anthropic.response.service_tier"),
        usage,
    )


def is_followed_by_usage(attributes: Mapping[str, Any], scope: str) -> bool:
    """Logfire ends a stream's span as the stream opens, and reports its usage on a later one."""
    return scope.startswith("logfire") and _first(attributes, _INPUT) is None and "logfire.level_num" not in attributes
