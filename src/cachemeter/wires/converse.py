"""Bedrock Converse, where a marker is a list element of its own."""

from collections.abc import Callable, Sequence
from typing import Any

from ..model.blocks import ASSISTANT, SYSTEM, TOOL, USER
from ..model.capability import Capability
from ..model.markers import Marker
from ..model.usage import Usage, count_usage
from .anthropic import add_claude_settings, read_refusal
from .base import Reading, Wire, listed, mapping
from .fields import NO_PART_OF_THE_PROMPT, add_other_fields
from .parts import lifetime_of
from .prompt import Json, Prompt
from .runs import add_messages

_POINT = "cachePoint"
_MARKABLE = frozenset({"image", "toolUse", "toolResult", "toolSpec"})
_ROLES = {"assistant": ASSISTANT, "system": SYSTEM}
_KNOWN_FIELDS = NO_PART_OF_THE_PROMPT | {
    "modelId", "toolConfig", "system", "messages", "promptVariables", "outputConfig", "additionalModelRequestFields",
    "inferenceConfig", "requestMetadata", "additionalModelResponseFieldPaths", "schemaVersion",
}  # fmt: skip
_KNOWN_MODEL_FIELDS = NO_PART_OF_THE_PROMPT | {
    "speed", "tool_choice", "thinking", "reasoning_config", "output_config", "output_format", "inferenceConfig",
}  # fmt: skip


def _add(prompt: Prompt, role: int, parts: object) -> None:
    for part in listed(parts):
        if _POINT in part:
            prompt.markers.append((max(len(prompt.values) - 1, 0), lifetime_of(part[_POINT])))
        else:
            prompt.values.append(part["text"] if len(part) == 1 and "text" in part else part)
            prompt.roles.append(role)
            if "document" in part and mapping(mapping(part["document"]).get("citations")).get("enabled"):
                prompt.has_citations = True


def _read_messages(prompt: Prompt, messages: Sequence[Any]) -> None:
    for message in messages:
        prompt.message_starts.append(len(prompt.values))
        _add(prompt, _ROLES.get(message["role"], USER), message["content"])


def _list_index(parts: Sequence[Json], block: int) -> int:
    return [index for index, part in enumerate(parts) if _POINT not in part][block]


def _replace(prompt: Prompt, body: Json, position: int, change: Callable[[Json], list[Json]]) -> Json:
    def replaced(parts: Sequence[Json], block: int) -> list[Json]:
        at = _list_index(parts, block)
        return [*parts[:at], *change(parts[at]), *parts[at + 1 :]]

    field, index, block = prompt.layout.place(position)
    if field == "tools":
        return {**body, "toolConfig": {**body["toolConfig"], "tools": replaced(body["toolConfig"]["tools"], index)}}
    if field == "system":
        return {**body, "system": replaced(body["system"], index)}
    messages = list(body["messages"])
    messages[index] = {**messages[index], "content": replaced(messages[index]["content"], block)}
    return {**body, "messages": messages}


class ConverseWire(Wire):
    name = "converse"

    def read_prompt(self, body: Json) -> Prompt:
        prompt, tool_config = Prompt(body), mapping(body.get("toolConfig"))
        _add(prompt, TOOL, tool_config.get("tools"))
        prompt.tools_end = len(prompt.values)
        _add(prompt, SYSTEM, body.get("system"))
        prompt.hold(body.get("promptVariables"), ":prompt/" in str(body.get("modelId")))
        add_messages(prompt, listed(body.get("messages")), _read_messages)
        prompt.add_settings("system", outputConfig=body.get("outputConfig"), citations=prompt.has_citations)
        prompt.add_settings("messages", toolChoice=tool_config.get("toolChoice"))
        if extra := mapping(body.get("additionalModelRequestFields")):
            add_claude_settings(prompt, {"thinking": extra.get("reasoning_config"), **extra})
            add_other_fields(prompt, extra, _KNOWN_MODEL_FIELDS)
        add_other_fields(prompt, body, _KNOWN_FIELDS)
        return prompt.seal()

    def can_mark(self, prompt: Prompt, position: int) -> bool:
        value = prompt.value(position)
        if position >= prompt.layout.messages_start and prompt.roles[position] == SYSTEM:
            return False
        if isinstance(value, str):
            return bool(value) and not value.isspace()
        if "document" in mapping(value):
            return mapping(value["document"]).get("format") == "pdf"
        return not _MARKABLE.isdisjoint(mapping(value))

    def write_markers(self, prompt: Prompt, markers: Sequence[Marker], capability: Capability) -> Json:
        body = prompt.body
        for marker in markers:
            point = {"type": "default", "ttl": "1h"} if marker.lifetime == "long" else {"type": "default"}
            body = _replace(prompt, body, marker.position, lambda part: [part, {_POINT: point}])  # noqa: B023
        return body

    def split_text(self, prompt: Prompt, position: int, offset: int) -> Json:
        return _replace(
            prompt, prompt.body, position, lambda p: [{"text": p["text"][:offset]}, {"text": p["text"][offset:]}]
        )

    def read_event(self, reading: Reading, event: Json) -> None:
        if "contentBlockDelta" in event:
            return
        if "error" in event:
            reading.failed = True
        holder = mapping(event.get("metadata")) or event
        reading.merge_usage(holder.get("usage"))
        if more := mapping(mapping(event.get("messageStop", event)).get("additionalModelResponseFields")):
            reading.context_cleared |= bool(mapping(more.get("context_management")).get("applied_edits"))
            read_refusal(reading, more)
        reading.tier = mapping(holder.get("serviceTier")).get("type") or reading.tier

    def read_usage(self, usage: Json) -> Usage:
        details = usage.get("cacheDetails")
        split: dict[str, Any] = {}
        if type(details) is list and details:
            split = {"5m": 0, "1h": 0} | {str(mapping(d).get("ttl")): mapping(d).get("inputTokens") for d in details}
        return count_usage(
            usage.get("inputTokens"),
            usage.get("cacheReadInputTokens", usage.get("cacheReadInputTokenCount")),
            usage.get("cacheWriteInputTokens", usage.get("cacheWriteInputTokenCount")),
            inclusive=False,
            write_short=split.get("5m"),
            write_long=split.get("1h"),
            output=usage.get("outputTokens"),
        )


CONVERSE = ConverseWire()
