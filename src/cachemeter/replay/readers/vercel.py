"""The Vercel AI SDK's `ai.*` spans. Its newer ones follow the GenAI conventions."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ...model.usage import count_usage
from ...otel.foreign import ForeignCall, decoded, without_doubtful_zeros
from ...wires.anthropic import ANTHROPIC
from ...wires.base import mapping
from ...wires.prompt import Json
from . import reshaped
from .bodies import CUT, Shaper, answer_in
from .mention import Answer, Endpoint, LoggedPrompt

_MESSAGES = "ai.prompt.messages"
_CALLS = (".doGenerate", ".doStream")
_FIRST_WITH_INCLUSIVE_INPUT = "ai.usage.inputTokenDetails.noCacheTokens"  # from version 6


def declares_inference(attributes: Mapping[str, Any]) -> bool | None:
    """The spans around these repeat their counts."""
    operation = attributes.get("ai.operationId")
    return None if operation is None else str(operation).endswith(_CALLS)


def with_providers_counts(answer: Answer, attributes: Mapping[str, Any], call: ForeignCall) -> Answer:
    metadata = mapping(decoded(attributes.get("ai.response.providerMetadata")))
    anthropic, output = mapping(metadata.get("anthropic")), call.usage and call.usage.output
    if "input_tokens" in mapping(anthropic.get("usage")):
        own = answer_in(ANTHROPIC, [{"usage": {**anthropic["usage"], "output_tokens": output}}], {})
        is_cleared = bool(mapping(anthropic.get("contextManagement")).get("appliedEdits"))
        return replace(answer, usage=own.usage, price_context=own.price_context, context_cleared=is_cleared)
    if _FIRST_WITH_INCLUSIVE_INPUT in attributes or "ai.operationId" not in attributes or call.usage is None:
        return answer
    # Earlier versions pass on the provider's own input count, and keep some cache counts among its metadata.
    counts = anthropic | mapping(mapping(metadata.get("bedrock")).get("usage")) | mapping(metadata.get("openai"))
    read = attributes.get("ai.usage.cachedInputTokens", counts.get("cacheReadInputTokens"))
    usage = count_usage(
        call.usage.input,
        counts.get("cachedPromptTokens", read),
        counts.get("cacheCreationInputTokens", counts.get("cacheWriteInputTokens")),
        inclusive=not (anthropic or call.provider in ("anthropic", "aws.bedrock")),
        output=output,
    )
    return replace(answer, usage=without_doubtful_zeros(usage, call.provider))


def read_prompt(attributes: Mapping[str, Any], endpoint: Endpoint, shaper: Shaper) -> LoggedPrompt | None:
    if _MESSAGES not in attributes:
        return None
    messages, listed = decoded(attributes[_MESSAGES]), decoded(attributes.get("ai.prompt.tools") or [])
    tools: list[Any] = [None] if listed is None else list(map(decoded, listed))
    if messages is None or None in tools:
        return CUT
    bare = [_marked({key: tool[key] for key in tool if key != "providerOptions"}, tool) for tool in tools]
    return reshaped.read(shaper, "vercel", endpoint, bare, [], list(map(_message, messages)))


def _message(message: Json) -> Json:
    content = message["content"]
    parts = [reshaped.text_part(content)] if isinstance(content, str) else [_marked(_part(p), p) for p in content]
    return reshaped.message(message["role"], [*parts[:-1], *(_marked(last, message) for last in parts[-1:])])


def _marked(block: Json, holder: Json) -> Json:
    options = mapping(holder.get("providerOptions") or holder.get("providerMetadata"))
    for own in map(mapping, options.values()):
        if marker := own.get("cacheControl") or own.get("cache_control") or own.get("cachePoint"):
            return {"cache_control": marker, **block}
    return block


def _part(part: Json) -> Json:
    kind = part.get("type")
    if kind == "text":
        return reshaped.text_part(part["text"])
    if kind == "tool-call":
        return reshaped.tool_call(part.get("toolCallId"), part.get("toolName"), part.get("input", part.get("args")))
    if kind == "tool-result":
        return reshaped.tool_result(
            part.get("toolCallId"), mapping(part.get("output")).get("value", part.get("result"))
        )
    if kind == "reasoning":
        return reshaped.thinking(part.get("text"))
    if kind in ("file", "image"):
        return reshaped.media(part.get("data") or part.get("image"))
    return {key: value for key, value in part.items() if key != "providerOptions"}
