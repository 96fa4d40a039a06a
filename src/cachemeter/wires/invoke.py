"""Bedrock InvokeModel, whose bodies are each model's own, with Bedrock's counts beside them."""

import re
from collections.abc import Mapping
from typing import Any

from ..model import reasons
from ..model.usage import Usage, count_usage
from . import openai_usage
from .anthropic import ANTHROPIC
from .base import Reading, Wire, mapping
from .converse import CONVERSE
from .openai import CHAT
from .prompt import Json
from .wrapped import WrappedWire

METRICS = "amazon-bedrock-invocationMetrics"

_HEADERS = {
    "x-amzn-bedrock-input-token-count": "inputTokenCount",
    "x-amzn-bedrock-output-token-count": "outputTokenCount",
    "x-amzn-bedrock-cache-read-input-token-count": "cacheReadInputTokenCount",
    "x-amzn-bedrock-cache-write-input-token-count": "cacheWriteInputTokenCount",
}
_TIER = "x-amzn-bedrock-service-tier"
# Llama, Titan and Cohere have no usage object. Their counts stand in until Bedrock's own arrive.
_LOOSE_COUNTS = {
    "prompt_token_count": "inputTokenCount",
    "generation_token_count": "outputTokenCount",
    "inputTextTokenCount": "inputTokenCount",
    "input_tokens": "inputTokenCount",
    "output_tokens": "outputTokenCount",
}
_OTHER_MODELS = re.compile(r"embed|rerank|titan-image|nova-canvas|nova-reel|stability\.|luma\.")
_OTHER_MODELS_KEYS = frozenset({
    "dimensions", "normalize", "embeddingTypes", "embeddingConfig", "inputImage", "input_type", "inputType", "texts",
    "taskType", "text_prompts", "aspect_ratio", "negative_prompt", "output_format", "query",
})  # fmt: skip


def headers_event(headers: Mapping[str, str]) -> Json:
    """What a response's headers say, as an event for `read_event`."""
    found = {name: headers[header] for header, name in _HEADERS.items() if header in headers}
    counts = {name: int(text) if text.isdecimal() and len(text) < 20 else text for name, text in found.items()}
    return {METRICS: counts or None, _TIER: headers.get(_TIER)}


def _models_own(usage: Json) -> Usage:
    if "inputTokens" in usage:
        return CONVERSE.read_usage(usage)
    return openai_usage.read_usage(usage) if _is_inclusive(usage) else ANTHROPIC.read_usage(usage)


def _output_count(metrics: Json) -> int | None:
    return count_usage(None, None, inclusive=True, output=metrics.get("outputTokenCount")).output


def _is_inclusive(usage: Json) -> bool:
    return "prompt_tokens" in usage or "input_tokens_details" in usage


class InvokeWire(WrappedWire):
    """The request is read and marked as `inner`. The response is read by its own shape, whatever the request's."""

    def read_event(self, reading: Reading, event: Json) -> None:
        ANTHROPIC.read_event(reading, event)  # Its id, model and usage are where most models have theirs.
        reading.merge_usage(mapping(event.get("metadata")).get("usage"))
        reading.tier = event.get(_TIER) or reading.tier
        holder = mapping(mapping(event.get("meta")).get("billed_units")) or event
        loose = {name: holder[key] for key, name in _LOOSE_COUNTS.items() if holder.get(key) is not None}
        if loose or event.get(METRICS):  # In a stream, only Bedrock's own counts are final.
            reading.is_partial = not event.get(METRICS)
        if counts := loose | mapping(mapping(reading.usage).get(METRICS)) | mapping(event.get(METRICS)):
            reading.merge_usage({METRICS: counts})

    def read_usage(self, usage: Json) -> Usage:
        own, metrics = _models_own(usage), usage.get(METRICS)
        if metrics is None or own.problem or own.parts:
            return own
        read, write = metrics.get("cacheReadInputTokenCount"), metrics.get("cacheWriteInputTokenCount")
        # A model can leave its cache counts out, or at zero, where Bedrock's have them.
        has_more = (own.read is None and read is not None) or ((read or write) and not (own.read or own.write))
        if own.input is not None and not has_more:
            return own if own.output is not None else own._replace(output=_output_count(metrics))
        inclusive = _is_inclusive(usage) and own.input is not None
        return count_usage(
            own.input if inclusive else metrics.get("inputTokenCount"),
            own.read if read is None else read,
            own.write if write is None else write,
            inclusive=inclusive,
            write_short=own.write_short,
            write_long=own.write_long,
            output=metrics.get("outputTokenCount", own.output),
        )

    def price_context(self, reading: Reading, body: Json) -> tuple[Any, Any, Any]:
        tier, speed, _ = ANTHROPIC.price_context(reading, body)  # The model's id carries the region.
        return reading.tier or tier, speed, None

    def silent_stream_reason(self, body: Json) -> str:
        return reasons.STREAM_ENDED_EARLY  # Bedrock adds its counts unasked.


_CLAUDE = InvokeWire(ANTHROPIC)
_NOVA = InvokeWire(CONVERSE)
_OTHER = InvokeWire(CHAT, "invoke")


def _is_language_model(model: str, body: Json) -> bool:
    """InvokeModel also serves embedding, image, video and rerank models."""
    if model.startswith("arn:") and "foundation-model/" not in model:
        # Titan's embeddings and its text models both take `inputText`, and only the text models take more.
        return _OTHER_MODELS_KEYS.isdisjoint(body) and body.keys() != {"inputText"}
    return not _OTHER_MODELS.search(model) and _OTHER_MODELS_KEYS.isdisjoint(body)


def invoke_wire(model: object, body: Json) -> Wire | None:
    """By the body's shape, since an ARN can hide the model. `None` when it is not a language model."""
    messages = body.get("messages")
    if type(messages) is not list or not messages:
        return _OTHER if _is_language_model(str(model), body) else None
    if "anthropic_version" in body:
        return _CLAUDE
    content = mapping(messages[0]).get("content")
    return _NOVA if type(content) is list and content and "type" not in mapping(content[0]) else _OTHER
