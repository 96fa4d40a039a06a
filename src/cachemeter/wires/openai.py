"""OpenAI Chat Completions and Responses, on any compatible host."""

from collections.abc import Sequence
from typing import Any

from ..model import reasons
from ..model.blocks import ASSISTANT, SYSTEM, USER
from ..model.usage import Usage
from . import openai_usage
from .base import Reading, Wire, listed, mapping
from .fields import NO_PART_OF_THE_PROMPT, USUAL_IN_ANY_MESSAGE, add_other_fields, label_message
from .parts import (
    CACHE_CONTROL,
    DEFERRED,
    OPENAI_MARKER,
    PartsWire,
    add_content,
    add_tools,
    lifetime_of,
    mark_last_block,
    without_markers_inside,
)
from .prompt import Json, Prompt, UnreadablePrompt, result_role
from .runs import add_messages

_ROLES = {"user": USER, "assistant": ASSISTANT, "system": SYSTEM, "developer": SYSTEM}
_ROLES_WITH_PARTS = ("system", "developer", "user", "tool")  # A `function` message takes only a string.
_ITEMS_WITH_PARTS = ("agent_message", "video_read_call_output")
_SERVER_TOOL_CALLS = ("web_search_call", "file_search_call", "code_interpreter_call", "mcp_call", "x_search_call")
_HELD_ON_SERVER = ("previous_response_id", "conversation", "prompt")
_COMMON_FIELDS = NO_PART_OF_THE_PROMPT | {"tools", "tool_choice", "prompt_cache_key"}
_CHAT_FIELDS = _COMMON_FIELDS | {"messages", "response_format", "reasoning_effort", "verbosity"}
_RESPONSES_FIELDS = _COMMON_FIELDS | {"instructions", "input", "text", "reasoning", *_HELD_ON_SERVER}
_USUAL_IN_A_MESSAGE = frozenset({"role", "content", "tool_call_id", "tool_calls", "function_call"})
_REASONING = ("reasoning_content", "reasoning", "reasoning_text", "reasoning_details", "thinking_blocks")
_READ_IN_AN_ANSWER = _USUAL_IN_A_MESSAGE | {"audio", *_REASONING}
_READ_IN_A_RESULT = USUAL_IN_ANY_MESSAGE | {"call_id", "output"}


def _open_unusual_message(prompt: Prompt, role: int, message: Json) -> None:
    """Only the model's own messages get blocks before their content: a marker is written by its part's index."""
    label_message(prompt, message, _READ_IN_AN_ANSWER if role == ASSISTANT else _USUAL_IN_A_MESSAGE)
    if role != ASSISTANT:
        return
    if reasoning := {name: message[name] for name in _REASONING if message.get(name)}:
        prompt.values.append({"type": "reasoning", **reasoning})
        prompt.roles.append(role)
    if message.get("audio"):
        prompt.values.append({"audio": message["audio"]})
        prompt.roles.append(role)


def _read_messages(prompt: Prompt, messages: Sequence[Any]) -> None:
    starts, roles, values = prompt.message_starts, prompt.roles, prompt.values
    for message in messages:
        starts.append(len(roles))
        content = message.get("content")
        role = result_role(message["tool_call_id"]) if "tool_call_id" in message else _ROLES.get(message["role"], USER)
        is_unusual = len(message) > 2 and not _USUAL_IN_A_MESSAGE.issuperset(message)
        if is_unusual:
            _open_unusual_message(prompt, role, message)
        if type(content) is str:
            values.append(content)
            roles.append(role)
        else:
            add_content(prompt, role, content)
        if role == ASSISTANT and (calls := message.get("tool_calls") or message.get("function_call")):
            values.append({"tool_calls": calls})
            roles.append(role)
        if is_unusual and not (prompt.markers and prompt.markers[-1][0] == len(roles) - 1 >= starts[-1]):
            mark_last_block(prompt, message.get(CACHE_CONTROL))


def _read_items(prompt: Prompt, messages: Sequence[Any]) -> None:
    starts, roles = prompt.message_starts, prompt.roles
    for item in messages:
        starts.append(len(roles))
        kind = item.get("type")
        if "role" in item:
            if len(item) > 2 and not USUAL_IN_ANY_MESSAGE.issuperset(item):
                label_message(prompt, item)
            add_content(prompt, _ROLES.get(item["role"], USER), item.get("content"))
        elif kind == "function_call_output" or kind == "custom_tool_call_output":
            if len(item) > 3 and not _READ_IN_A_RESULT.issuperset(item):
                label_message(prompt, item, _READ_IN_A_RESULT)
            add_content(prompt, result_role(item.get("call_id")), item.get("output"))
        else:
            prompt.values.append(without_markers_inside(prompt, item) if kind in _ITEMS_WITH_PARTS else item)
            roles.append(USER if str(kind).endswith("_output") else ASSISTANT)


def _as_first_shown(tool: Json) -> Json:
    """On Responses, a deferred tool's name and description stay in the prefix. A namespace hides such tools whole."""
    if tool.get(DEFERRED):
        return {key: value for key, value in tool.items() if key not in (DEFERRED, "parameters", "format", "strict")}
    if tool.get("type") == "namespace":
        return {**tool, "tools": [each for each in listed(tool.get("tools")) if not each.get(DEFERRED)]}
    return tool


def _note_progress(reading: Reading, chunk: Json) -> None:
    """Some servers put a running count on every chunk of a chat stream."""
    choices, usage = chunk.get("choices"), mapping(chunk.get("usage"))
    choice = mapping(choices[0]) if type(choices) is list and choices else None
    if choice is None:
        reading.is_partial &= not usage
    elif choice.get("finish_reason"):
        reading.is_partial = False
    elif usage and "delta" in choice:
        says_more = any(value for name, value in mapping(choice["delta"]).items() if name != "role")
        reading.is_partial = says_more or not usage.get("completion_tokens")


class _OpenAIWire(PartsWire):
    marker_key = OPENAI_MARKER

    def _start_prompt(self, body: Json, tools: object, **settings: object) -> Prompt:
        prompt = Prompt(body)
        prompt.implicit = "short"
        if options := mapping(body.get("prompt_cache_options")):
            prompt.default_lifetime = lifetime_of(options)
            prompt.implicit = None if options.get("mode") == "explicit" else prompt.default_lifetime
        # A call that prewarms, or asks for the long lifetime, means to write for later than we can watch.
        means_to_write = options.get("prewarm") or prompt.default_lifetime == "long"
        # The API refuses options beside the older retention field.
        prompt.mode_is_fixed = bool(options.get("mode") or means_to_write or body.get("prompt_cache_retention"))
        tier, choice = body.get("service_tier"), body.get("tool_choice")
        tier = None if tier in ("auto", "default") else tier
        prompt.add_settings("tools", prompt_cache_key=body.get("prompt_cache_key"), service_tier=tier, **settings)
        prompt.add_settings("messages", tool_choice=None if choice == "auto" else choice)
        add_tools(prompt, tools)
        return prompt

    def can_mark(self, prompt: Prompt, position: int) -> bool:
        if position < prompt.layout.messages_start or prompt.roles[position] == ASSISTANT:
            return False
        messages = prompt.body[self.messages_key]
        message = {} if isinstance(messages, str) else messages[prompt.layout.place(position)[1]]
        return message.get("role", "user") in _ROLES_WITH_PARTS and super().can_mark(prompt, position)

    def make_explicit(self, body: Json) -> Json:
        return {**body, "prompt_cache_options": {**mapping(body.get("prompt_cache_options")), "mode": "explicit"}}

    def read_usage(self, usage: Json) -> Usage:
        return openai_usage.read_usage(usage)

    def price_context(self, reading: Reading, body: Json) -> tuple[Any, Any, Any]:
        return reading.tier or body.get("service_tier"), None, None


class ChatWire(_OpenAIWire):
    name = "chat"
    markable_types = frozenset({"text", "image_url", "input_audio", "file"})

    def on_host(self, host: str) -> Wire:
        return _GOOGLE_CHAT if host.endswith(".googleapis.com") else self

    def operation(self, body: Json) -> str:
        is_bare_text = "messages" not in body and ("prompt" in body or "inputText" in body)  # The latter is Titan's.
        return "text_completion" if is_bare_text else "chat"

    def read_prompt(self, body: Json) -> Prompt:
        if body.get("messages") is None:  # This is the legacy completions endpoint.
            raise UnreadablePrompt(reasons.PROMPT_UNREADABLE)
        prompt = self._start_prompt(
            body,
            body.get("tools"),
            response_format=body.get("response_format"),
            reasoning_effort=body.get("reasoning_effort"),
            verbosity=body.get("verbosity"),
        )
        add_messages(prompt, listed(body["messages"]), _read_messages)
        add_other_fields(prompt, body, _CHAT_FIELDS)
        prompt.seal()
        if top_level := body.get(CACHE_CONTROL):
            prompt.markers.append((prompt.layout.length - 1, lifetime_of(top_level)))
        return prompt

    def read_event(self, reading: Reading, event: Json) -> None:
        usage = event.get("usage")
        if usage is None and reading.id and "x_groq" not in event and "error" not in event and not reading.is_partial:
            return
        _note_progress(reading, event)
        reading.id = event.get("id") or reading.id
        reading.model = event.get("model") or reading.model
        reading.tier = event.get("service_tier") or reading.tier
        reading.failed = reading.failed or bool(event.get("error"))
        reading.merge_usage(usage or mapping(event.get("x_groq")).get("usage"))
        if usage and "timings" in event:  # This is llama.cpp's count from before it had the standard one.
            reading.merge_usage({"cache_n": mapping(event["timings"]).get("cache_n")})

    def silent_stream_reason(self, body: Json) -> str:
        asked = mapping(body.get("stream_options")).get("include_usage")
        return reasons.STREAM_ENDED_EARLY if asked else reasons.USAGE_NOT_REQUESTED


class _GoogleChatWire(ChatWire):
    def read_usage(self, usage: Json) -> Usage:
        return openai_usage.read_usage(usage, hides_thinking=True)


class ResponsesWire(_OpenAIWire):
    name = "responses"
    text_event = "response.output_text.delta"
    markable_types = frozenset({"input_text", "input_image", "input_file"})
    messages_key = "input"
    text_type = "input_text"

    def read_prompt(self, body: Json) -> Prompt:
        tools, effort = (
            list(map(_as_first_shown, listed(body.get("tools")))),
            mapping(body.get("reasoning")).get("effort"),
        )
        prompt = self._start_prompt(body, tools, text=body.get("text"), effort=effort)
        add_other_fields(prompt, mapping(body.get("reasoning")), {"effort", "summary"})
        add_content(prompt, SYSTEM, body.get("instructions"))
        prompt.hold(*map(body.get, _HELD_ON_SERVER))
        given = body.get("input")
        items = [{"role": "user", "content": given}] if isinstance(given, str) else listed(given)
        add_messages(prompt, items, _read_items)
        add_other_fields(prompt, body, _RESPONSES_FIELDS)
        return prompt.seal()

    def read_event(self, reading: Reading, event: Json) -> None:
        if "delta" in event:
            return
        response = mapping(event["response"]) if "response" in event else event
        if event.get("type") == "error" or response.get("status") == "failed":
            reading.failed = True
        reading.id = response.get("id") or reading.id
        reading.model = response.get("model") or reading.model
        reading.tier = response.get("service_tier") or reading.tier
        reading.merge_usage(response.get("usage"))
        if response.get("usage"):
            reading.is_partial = event.get("type") in ("response.created", "response.in_progress")
        if found := mapping(response.get("prompt_cache_diagnostics")):
            reading.diagnostics = found.get("reason") or found.get("type"), found.get("cache_missed_tokens")
        if type(output := response.get("output")) is list:
            reading.several_passes |= any(mapping(item).get("type") in _SERVER_TOOL_CALLS for item in output)


CHAT = ChatWire()
_GOOGLE_CHAT = _GoogleChatWire()
RESPONSES = ResponsesWire()
