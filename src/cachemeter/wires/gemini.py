"""Gemini generateContent. Its cache takes no markers, and a miss omits the cached count."""

from collections.abc import Sequence
from typing import Any

from ..model.blocks import ASSISTANT, SYSTEM, TOOL, USER
from ..model.usage import MEDIA_OUTPUT, Usage, count_usage
from .base import Reading, Wire, listed, mapping
from .fields import add_other_fields
from .prompt import Json, Prompt
from .runs import add_messages

_VERTEX_TIERS = {"ON_DEMAND": "standard", "ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}
_SAMPLING = frozenset({
    "temperature", "topP", "topK", "seed", "candidateCount", "maxOutputTokens", "stopSequences", "presencePenalty",
    "frequencyPenalty", "responseLogprobs", "logprobs",
})  # fmt: skip


def _add(prompt: Prompt, role: int, parts: object) -> None:
    for part in listed(parts):
        prompt.values.append(part["text"] if len(part) == 1 and "text" in part else part)
        prompt.roles.append(role)


def _read_contents(prompt: Prompt, messages: Sequence[Any]) -> None:
    for content in messages:
        prompt.message_starts.append(len(prompt.values))
        _add(prompt, ASSISTANT if content.get("role") == "model" else USER, content.get("parts"))


def media_tokens(by_modality: object, count_key: str) -> dict[str, Any]:
    modalities = map(mapping, by_modality if type(by_modality) is list else ())
    counts = {str(each.get("modality")).lower(): each.get(count_key) for each in modalities}
    return {kind: counts[kind] for kind in MEDIA_OUTPUT if kind in counts}


def with_thoughts(output: Any, thoughts: Any) -> Any:
    """Gemini counts thinking apart, and the GenAI conventions count it as output."""
    return (output or 0) + thoughts if type(thoughts) is int and isinstance(output, int | None) else output


class GeminiWire(Wire):
    name = "gemini"

    def operation(self, body: Json) -> str:
        return "generate_content"

    def read_prompt(self, body: Json) -> Prompt:
        prompt = Prompt(body)
        for tool in listed(body.get("tools")):
            # Each declared function is a tool, so that a reordering of them is told from a change.
            _add(prompt, TOOL, tool.get("functionDeclarations") or tool.get("function_declarations") or [tool])
        prompt.tools_end = len(prompt.values)
        _add(prompt, SYSTEM, mapping(body.get("systemInstruction") or body.get("system_instruction")).get("parts"))
        prompt.hold(body.get("cachedContent"), body.get("cached_content"))
        add_messages(prompt, listed(body.get("contents")), _read_contents)
        prompt.add_settings("messages", toolConfig=body.get("toolConfig") or body.get("tool_config"))
        add_other_fields(prompt, mapping(body.get("generationConfig")), _SAMPLING)
        return prompt.seal()

    def read_event(self, reading: Reading, event: Json) -> None:
        if "error" in event:
            reading.failed = True
        if type(candidates := event.get("candidates")) is list and candidates:
            reading.is_partial = not any(mapping(each).get("finishReason") for each in candidates)
        usage = event.get("usageMetadata")
        if isinstance(usage, dict):
            reading.merge_usage(usage)
            traffic = usage.get("trafficType")
            reading.tier = usage.get("serviceTier") or _VERTEX_TIERS.get(str(traffic), traffic) or reading.tier
            reading.id = event.get("responseId") or reading.id
            reading.model = event.get("modelVersion") or reading.model
            reading.several_passes |= bool(usage.get("toolUsePromptTokenCount"))

    def read_usage(self, usage: Json) -> Usage:
        return count_usage(
            usage.get("promptTokenCount"),
            usage.get("cachedContentTokenCount"),
            inclusive=True,
            output=with_thoughts(usage.get("candidatesTokenCount"), usage.get("thoughtsTokenCount")),
            audio=media_tokens(usage.get("promptTokensDetails"), "tokenCount").get("audio"),
        ).with_output_kinds(media_tokens(usage.get("candidatesTokensDetails"), "tokenCount"))


GEMINI = GeminiWire()
