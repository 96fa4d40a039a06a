"""Anthropic Messages, on any host."""

from collections.abc import Sequence
from typing import Any

from ..model.blocks import ASSISTANT, SYSTEM, USER
from ..model.usage import Usage, count_usage, sum_usage
from .base import Reading, Wire, listed, mapping
from .charges import with_charge
from .fields import NO_PART_OF_THE_PROMPT, add_other_fields, label_message
from .parts import CACHE_CONTROL, PartsWire, add_content, add_part, add_tools, leave_out, lifetime_of
from .prompt import Json, Prompt
from .runs import add_messages

_ROLES = {"user": USER, "assistant": ASSISTANT, "system": SYSTEM}
_CREDIT = "fallback_credit_token"
_SETTINGS = frozenset({"speed", "tool_choice", "thinking", "output_config", "output_format", _CREDIT})
_KNOWN_FIELDS = NO_PART_OF_THE_PROMPT | _SETTINGS | {"tools", "system", "messages", "thread"}
_OWN_HOST, _BILLING_HEADER = "api.anthropic.com", "x-anthropic-billing-header:"
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_SERVER_TOOL_BLOCKS = ("server_tool_use", "mcp_tool_use")


def _one_pass(usage: Json) -> Usage:
    split, model = mapping(usage.get("cache_creation")), usage.get("model")
    return count_usage(
        usage.get("input_tokens"),
        usage.get("cache_read_input_tokens"),
        usage.get("cache_creation_input_tokens"),
        inclusive=False,
        write_short=split.get("ephemeral_5m_input_tokens"),
        write_long=split.get("ephemeral_1h_input_tokens"),
        output=usage.get("output_tokens"),
        model=model if isinstance(model, str) else None,
    )


def _every_pass(usage: Json) -> Usage:
    """The top-level counts leave out compaction and advisor passes, which are billed."""
    iterations = usage.get("iterations")
    if not iterations:
        return _one_pass(usage)
    if type(iterations) is list and len(iterations) > 1:
        return sum_usage([_one_pass(mapping(iteration)) for iteration in iterations])
    if type(iterations) is list and mapping(iterations[0]).get("type") == "compaction":
        return _one_pass(iterations[0])
    return _one_pass(usage)


def _without_placeholders(usage: Json, *, is_start: bool) -> Json | None:
    """A stream opens before its output is counted, and gateways pad its events with a prompt of zero tokens."""
    unmeasured = ["output_tokens"] if is_start else []
    if all(usage.get(key) in (0, None) for key in _INPUT_COUNTS):
        unmeasured += *_INPUT_COUNTS, "cache_creation"
    return {key: value for key, value in usage.items() if key not in unmeasured} or None


def _read_messages(prompt: Prompt, messages: Sequence[Any]) -> None:
    starts, roles, values = prompt.message_starts, prompt.roles, prompt.values
    for message in messages:
        starts.append(len(roles))
        role, content = _ROLES[message["role"]], message["content"]
        if len(message) > 2:
            label_message(prompt, message)
        if type(content) is str:
            values.append(content)
            roles.append(role)
            continue
        if type(content) is not list:
            add_content(prompt, role, content)
            continue
        # Plain texts and tool calls are most blocks, and a function call for each would double this loop's time.
        for part in content:
            if len(part) == 2 and "text" in part:
                values.append(part["text"])
                roles.append(role)
            elif "input" in part and CACHE_CONTROL not in part:
                values.append(part)
                roles.append(role)
            else:
                add_part(prompt, role, part)


def add_claude_settings(prompt: Prompt, fields: Json) -> None:
    output = mapping(fields.get("output_config"))
    prompt.add_settings("system", speed=fields.get("speed") == "fast")
    prompt.add_settings("system", **{"output_config.format": output.get("format") or fields.get("output_format")})
    prompt.add_settings(
        "messages", tool_choice=fields.get("tool_choice"), thinking=fields.get("thinking"), effort=output.get("effort")
    )
    add_other_fields(prompt, output, {"format", "effort"})
    prompt.refuses_pings = (
        mapping(fields.get("thinking")).get("type") == "enabled"
        or mapping(fields.get("tool_choice")).get("type") in ("any", "tool")
        or bool(output.get("format") or fields.get("output_format"))
    )
    credit = fields.get(_CREDIT)
    prompt.credit_token = mapping(credit).get("token", credit)


def read_refusal(reading: Reading, ending: Json) -> None:
    if "stop_details" in ending:
        reading.credit_token = mapping(ending["stop_details"]).get(_CREDIT) or reading.credit_token


class AnthropicWire(PartsWire):
    name = "anthropic"
    text_event = "content_block_delta"
    marker_key = CACHE_CONTROL
    markable_types = frozenset({
        "text", "image", "document", "search_result", "tool_use", "tool_result", "server_tool_use",
        "web_search_tool_result", "web_fetch_tool_result", "code_execution_tool_result",
        "bash_code_execution_tool_result", "container_upload", "text_editor_code_execution_tool_result",
        "tool_search_tool_result", "mcp_tool_use", "mcp_tool_result", "compaction",
    })  # fmt: skip

    def on_host(self, host: str) -> Wire:
        return _ON_OWN_HOST if host == _OWN_HOST else self

    def _add_system(self, prompt: Prompt, system: Any) -> None:
        add_content(prompt, SYSTEM, system)

    def read_prompt(self, body: Json) -> Prompt:
        prompt = Prompt(body)
        add_tools(prompt, body.get("tools"))
        self._add_system(prompt, body.get("system"))
        prompt.hold(body.get("thread"))
        add_messages(prompt, listed(body.get("messages")), _read_messages)
        if not _SETTINGS.isdisjoint(body):
            add_claude_settings(prompt, body)
        prompt.add_settings("system", citations=prompt.has_citations)
        add_other_fields(prompt, body, _KNOWN_FIELDS)
        prompt.seal()
        if top_level := body.get(CACHE_CONTROL):
            length = prompt.layout.length
            last = next((p for p in reversed(range(length)) if self.can_mark(prompt, p)), length - 1)
            prompt.markers.append((last, lifetime_of(top_level)))
        return prompt

    def can_mark(self, prompt: Prompt, position: int) -> bool:
        if position < prompt.tools_end:
            return isinstance(prompt.value(position), dict)
        if position >= prompt.layout.messages_start and prompt.roles[position] == SYSTEM:
            return False  # A system message may be scoped to its turn, and then refuses a marker.
        return super().can_mark(prompt, position)

    def read_event(self, reading: Reading, event: Json) -> None:
        kind = event.get("type")
        if kind == self.text_event:
            return
        if kind == "error":
            reading.failed = True
        message = mapping(event.get("message")) if kind == "message_start" else event
        reading.id = message.get("id") or reading.id
        reading.model = message.get("model") or reading.model
        usage = message.get("usage")
        if kind in ("message_start", "message_delta") and type(usage) is dict:
            usage = _without_placeholders(usage, is_start=kind == "message_start")
        reading.merge_usage(usage)
        ending = mapping(event["delta"]) if "delta" in event else message
        read_refusal(reading, ending)
        if diagnostics := ending.get("diagnostics") or event.get("diagnostics"):
            miss = mapping(mapping(diagnostics).get("cache_miss_reason"))
            reading.diagnostics = miss.get("type"), miss.get("cache_missed_input_tokens")
        if "context_management" in message and mapping(message["context_management"]).get("applied_edits"):
            reading.context_cleared = True
        blocks = message.get("content")
        for block in blocks if type(blocks) is list else (event.get("content_block"),):
            if type(block) is dict and block.get("type") in _SERVER_TOOL_BLOCKS:
                reading.several_passes = True

    def read_usage(self, usage: Json) -> Usage:
        return with_charge(_every_pass(usage), usage)

    def price_context(self, reading: Reading, body: Json) -> tuple[Any, Any, Any]:
        usage = mapping(reading.usage)
        return (
            usage.get("service_tier"),
            usage.get("speed") or body.get("speed"),
            usage.get("inference_geo") or body.get("inference_geo"),
        )


class _OwnHostWire(AnthropicWire):
    """Anthropic's own API removes a client's billing header when that is the first system block. No other host does."""

    def _add_system(self, prompt: Prompt, system: Any) -> None:
        first = mapping(system[0]) if isinstance(system, (list, tuple)) and system else {}
        if str(first.get("text")).startswith(_BILLING_HEADER):
            leave_out(prompt, "system", 0, first)
            system = system[1:]
        add_content(prompt, SYSTEM, system)


ANTHROPIC = AnthropicWire()
_ON_OWN_HOST = _OwnHostWire()
