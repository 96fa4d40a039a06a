"""How each model's prompt cache works. The facts are as of 2027-01-02."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ..model.capability import Capability
from .other_hosts import capability_on

UNKNOWN = Capability("unknown")
_NONE = Capability("none", reports_usage=False)
_CLAUDE = Capability("breakpoints", long_lifetime_seconds=3600, lookback=20, bills_writes=True)
_GPT_EXPLICIT = Capability(
    "breakpoints",
    fields=("system", "messages"),
    minimum_tokens=1024,
    lifetime_seconds=1800,
    implicit_breakpoint=True,
    bills_writes=True,
)
_GPT_AUTOMATIC = Capability("automatic", minimum_tokens=1024, rounding_tokens=128, bills_writes=False)
_NOVA = Capability("breakpoints", fields=("system", "messages"), minimum_tokens=1000, lookback=20)
_ERGO = Capability("breakpoints", fields=("system",), bills_writes=True)

# The figure for Opus 5.6 and Sonnet 5.6 is from LiteLLM's table of models. The others are Anthropic's.
_CLAUDE_MINIMUMS = (
    (r"opus-4-[56]\b|haiku-4-5\b", 4096),
    (r"opus-4-7\b|3-5-haiku|3-haiku", 2048),
    (r"opus-4\b|sonnet-4\b|sonnet-5(?!-\d\b)|claude-3", 1024),
    (r"opus-5(?!-[7-9]\b)|sonnet-5-[56]\b|haiku-5-5\b|(fable|mythos)-5(?!-[3-9]\b)", 512),
)
_CLAUDE_THAT_STRIPS_THINKING = r"haiku|claude-3|opus-4(?!-[5-9]\b)|sonnet-4(?!-[6-9]\b)"
_CLAUDE_WITHOUT_CACHE = r"claude-(instant|v?[12]\b|3-sonnet)"
_BEDROCK_CLAUDE_WITHOUT_CACHE = r"claude-3-(haiku|opus|5-sonnet-20240620)"
_BEDROCK_CLAUDE_SHORT_ONLY = r"claude-3|-4-(1-)?2025"
_BEDROCK_WITHOUT_CACHE = r"(^|[./])(meta|mistral|cohere|ai21|nvidia|deepseek|qwen|writer|stability)\.|amazon\.titan"
_GPT_WITH_MARKERS = r"gpt-(5-([6-9]|\d\d)|[6-9])\b"
_GPT = r"(^|[./:])(chat)?gpt-[45]|(^|/)o[134]\b"
_GPT_ALWAYS_RETAINED = r"gpt-5-5\b"
_GPT_WITH_RETENTION = r"gpt-(4-1|5)\b(?!.*-(mini|nano)\b)|gpt-5-1-codex"
_RETAINED_SECONDS = 1800  # "24h" is a ceiling, and OpenAI gives half an hour as typical
_COARSE_STEP_TOKENS = 2048  # documented for GPT-5.5, and measured by Gemini's users
_GEMINI_WITH_UNREAD_TAIL, _GEMINI_TAIL_TOKENS = r"gemini-[4-9]", 2050
_GEMINI_MINIMUMS = ((r"gemini-2-5", 2048), (r"gemini-(3-[1-9]|[4-9]|(flash|pro)-latest)", 4096))

_AUTOMATIC_PROVIDERS = {
    "deepseek": Capability(
        "automatic", rounding_tokens=128, lifetime_seconds=3600, bills_writes=False, stores_on_second_use=True
    ),
    "groq": Capability("automatic", rounding_tokens=256, lifetime_seconds=7200, bills_writes=False),
    "mistral_ai": Capability("automatic", rounding_tokens=64, bills_writes=False),
    "x_ai": Capability("automatic", rounding_tokens=128, bills_writes=False),
}
_RESELLERS_OF_GPT = ("aws.bedrock", "openrouter")  # Neither documents the long lifetime.
_HOSTS_WITH_GPT_MARKERS = ("openai", "azure.ai.openai", "azure.ai.inference", *_RESELLERS_OF_GPT)


class Asked(NamedTuple):
    """What a request asks of the cache, where that changes how the cache works. `None` is the model's default."""

    retained: bool | None = None
    strips_thinking: bool | None = None
    an_hour: bool = False


NOTHING_ASKED = Asked()


def asked_in(body: Mapping[str, Any]) -> Asked:
    retention, extra = body.get("prompt_cache_retention"), body.get("additionalModelRequestFields")
    management = (extra if isinstance(extra, dict) else body).get("context_management")
    options = body.get("prompt_cache_options") or body.get("cache_control")
    if retention is None and management is None and options is None:
        return NOTHING_ASKED
    an_hour = isinstance(options, dict) and options.get("ttl") == "1h"
    return Asked(None if retention is None else retention == "24h", _asks_to_strip_thinking(management), an_hour)


def _asks_to_strip_thinking(management: object) -> bool | None:
    edits = management.get("edits") if isinstance(management, dict) else None
    for edit in edits if isinstance(edits, (list, tuple)) else ():
        if isinstance(edit, dict) and str(edit.get("type")).startswith("clear_thinking") and edit.get("keep"):
            return isinstance(edit["keep"], dict) and edit["keep"].get("value") == 1
    return None


def _first(table: tuple[tuple[str, int], ...], name: str) -> int | None:
    return next((value for pattern, value in table if re.search(pattern, name)), None)


def _automatic_gpt(name: str, host_provider: str | None, retained: bool | None) -> Capability:
    if re.search(_GPT_ALWAYS_RETAINED, name):
        return replace(_GPT_AUTOMATIC, rounding_tokens=_COARSE_STEP_TOKENS, lifetime_seconds=_RETAINED_SECONDS)
    if retained is None:  # Azure keeps entries in memory unless it is asked, and OpenAI retains them
        retained = bool(re.search(_GPT_WITH_RETENTION, name)) and not (host_provider or "").startswith("azure.")
    return replace(_GPT_AUTOMATIC, lifetime_seconds=_RETAINED_SECONDS) if retained else _GPT_AUTOMATIC


def _gemini(name: str) -> Capability:
    gemini = Capability("automatic", minimum_tokens=_first(_GEMINI_MINIMUMS, name), bills_writes=False)
    if re.search(_GEMINI_WITH_UNREAD_TAIL, name):
        return replace(gemini, unread_tail_tokens=_GEMINI_TAIL_TOKENS)
    return replace(gemini, rounding_tokens=_COARSE_STEP_TOKENS)


def capability_of(wire: str, host_provider: str | None, model: str, asked: Asked = NOTHING_ASKED) -> Capability:
    """`host_provider` is the provider that the host is known to be, if any."""
    name = re.sub(r"(?<=\d)\.(?=\d)", "-", model.lower())
    bedrock = host_provider == "aws.bedrock"
    if "claude" in name:
        if re.search(_CLAUDE_WITHOUT_CACHE, name) or (bedrock and re.search(_BEDROCK_CLAUDE_WITHOUT_CACHE, name)):
            return _NONE
        by_default = bool(re.search(_CLAUDE_THAT_STRIPS_THINKING, name))
        strips_thinking = by_default if asked.strips_thinking is None else asked.strips_thinking
        claude = replace(_CLAUDE, minimum_tokens=_first(_CLAUDE_MINIMUMS, name), strips_thinking=strips_thinking)
        if bedrock and re.search(_BEDROCK_CLAUDE_SHORT_ONLY, name):
            return replace(claude, long_lifetime_seconds=None)
        if wire in ("anthropic", "converse"):
            return replace(claude, joins_tool_blocks=wire == "anthropic" and not bedrock)
        takes_markers = wire == "chat" and host_provider == "openrouter"
        return replace(claude, fields=("system", "messages") if takes_markers else (), marker_key="cache_control")
    if re.search(_GPT_WITH_MARKERS, name):
        takes_markers = wire in ("chat", "responses") and host_provider in _HOSTS_WITH_GPT_MARKERS
        has_long_lifetime = wire == "responses" and host_provider not in _RESELLERS_OF_GPT
        return replace(
            _GPT_EXPLICIT,
            fields=_GPT_EXPLICIT.fields if takes_markers else (),
            long_lifetime_seconds=12 * 3600 if has_long_lifetime else None,
        )
    if re.search(_GPT, name):
        return _automatic_gpt(name, host_provider, asked.retained)
    if "gemini" in name:
        return _gemini(name)
    if bedrock or wire == "converse":
        if "amazon.nova" in name:
            return _NOVA
        if "amazon.ergo" in name:
            return _ERGO
        if wire in ("converse", "invoke") and re.search(_BEDROCK_WITHOUT_CACHE, name):
            return _NONE
    elsewhere = capability_on(host_provider, wire, name, asks_for_an_hour=asked.an_hour)
    return elsewhere or _AUTOMATIC_PROVIDERS.get(host_provider or "", UNKNOWN)
