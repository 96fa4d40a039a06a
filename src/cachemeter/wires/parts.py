"""Wires whose content is a string or a list of typed parts, with a marker as a key on a part."""

from collections.abc import Callable, Sequence
from typing import Any

from ..model.blocks import TOOL
from ..model.capability import Capability
from ..model.markers import Field, Lifetime, Marker
from .base import Wire, listed, mapping
from .prompt import Json, Prompt, result_role

CACHE_CONTROL = "cache_control"
OPENAI_MARKER = "prompt_cache_breakpoint"
DEFERRED = "defer_loading"

_NOT_ON_A_PLAIN_TOOL = frozenset({CACHE_CONTROL, DEFERRED})
# Where the SDKs' types put parts that can carry a marker inside another. A tool's `input` is the model's own data.
_HOLDS_PARTS = frozenset({"content", "output", "source", "tool_references", "tool_changes", "tool", "definition"})
_LONG_TTLS = ("1h", "12h")
_SPELLINGS: dict[tuple[str, Lifetime], Json] = {
    (CACHE_CONTROL, "short"): {"type": "ephemeral"},
    (CACHE_CONTROL, "long"): {"type": "ephemeral", "ttl": "1h"},
    (OPENAI_MARKER, "short"): {"mode": "explicit"},
    (OPENAI_MARKER, "long"): {"mode": "explicit", "ttl": "12h"},
}


def lifetime_of(marker: object, default: Lifetime = "short") -> Lifetime:
    ttl = mapping(marker).get("ttl")
    return "long" if ttl in _LONG_TTLS else "short" if ttl else default


def unmarked(prompt: Prompt, part: Json) -> Json:
    """`part` without its marker, which is noted against the block that the prompt takes next."""
    bare = dict(part)
    marker = bare.pop(CACHE_CONTROL, None) or bare.pop(OPENAI_MARKER, None)
    bare.pop(OPENAI_MARKER, None)
    if marker:
        prompt.markers.append((len(prompt.values), lifetime_of(marker, prompt.default_lifetime)))
    return bare


def without_markers_inside(prompt: Prompt, value: Json) -> Json:
    """At any depth. Nothing else about `value` changes."""
    if _HOLDS_PARTS.isdisjoint(value):
        return value
    return {key: _bare(prompt, inner) if key in _HOLDS_PARTS else inner for key, inner in value.items()}


def _bare(prompt: Prompt, value: object) -> object:
    if isinstance(value, dict):
        return unmarked(prompt, without_markers_inside(prompt, value))
    return [_bare(prompt, each) for each in value] if isinstance(value, (list, tuple)) else value


def _without_inner_markers(prompt: Prompt, value: Any) -> Any:
    """A tool result or a document, whose own parts can carry markers and have two spellings."""
    if "source" in value:
        source = value["source"]
        if "citations" in value and mapping(value["citations"]).get("enabled"):
            prompt.has_citations = True
        if type(source) is dict:
            return {**value, "source": _without_inner_markers(prompt, source)}
    content = value.get("content")
    if type(content) is not list or "source" in value:
        return without_markers_inside(prompt, value)
    parts = [unmarked(prompt, part) if type(part) is dict else part for part in content]
    parts = [_without_inner_markers(prompt, part) if type(part) is dict else part for part in parts]
    if len(parts) == 1 and mapping(parts[0]).keys() == {"type", "text"}:
        return {**value, "content": parts[0]["text"]}
    return {**value, "content": parts}


def mark_last_block(prompt: Prompt, marker: object) -> None:
    """For a marker on something that is not itself a block."""
    if marker:
        prompt.markers.append((max(len(prompt.values) - 1, 0), lifetime_of(marker)))


def leave_out(prompt: Prompt, field: Field, index: int, element: Json) -> None:
    """An element that the provider keeps out of the prompt. A marker on it still takes a slot."""
    mark_last_block(prompt, element.get(CACHE_CONTROL))
    last_field, start, length = prompt.gaps[-1] if prompt.gaps else (None, 0, 0)
    if last_field == field and start + length == index:
        prompt.gaps[-1] = field, start, length + 1
    else:
        prompt.gaps.append((field, index, 1))


def add_tools(prompt: Prompt, tools: object) -> None:
    if tools is None:
        return
    given = listed(tools)
    if all(map(_NOT_ON_A_PLAIN_TOOL.isdisjoint, given)):
        prompt.values += given
    else:
        for index, tool in enumerate(given):
            if mapping(tool).get(DEFERRED):
                leave_out(prompt, "tools", index, tool)
            else:
                prompt.values.append(unmarked(prompt, tool) if CACHE_CONTROL in tool else tool)
    prompt.tools_end = len(prompt.values)
    prompt.roles += [TOOL] * prompt.tools_end


def add_content(prompt: Prompt, role: int, content: object) -> None:
    if isinstance(content, str):
        prompt.values.append(content)
        prompt.roles.append(role)
    elif content is not None:
        for part in listed(content):
            add_part(prompt, role, part)


def add_part(prompt: Prompt, role: int, part: Any) -> None:
    content = part.get("content")
    if "tool_changes" in part or (type(content) is not str and not _HOLDS_PARTS.isdisjoint(part)):
        part = _without_inner_markers(prompt, part)
        content = part.get("content")
    if CACHE_CONTROL in part or OPENAI_MARKER in part:
        part = unmarked(prompt, part)
    if content and type(content) is str and "tool_use_id" in part:
        part, role = content, result_role((part["tool_use_id"], not part.get("is_error")))
    elif len(part) == 2 and "text" in part:
        part = part["text"]
    prompt.values.append(part)
    prompt.roles.append(role)


class PartsWire(Wire):
    marker_key: str
    markable_types: frozenset[str]
    messages_key = "messages"
    text_type = "text"

    def can_mark(self, prompt: Prompt, position: int) -> bool:
        value = prompt.value(position)
        if type(value) is dict:
            if str(value.get("type")) not in self.markable_types:
                return False
            value = value.get("text", "not a text block")
        return isinstance(value, str) and bool(value) and not value.isspace()

    def write_markers(self, prompt: Prompt, markers: Sequence[Marker], capability: Capability) -> Json:
        key = capability.marker_key or self.marker_key
        body = prompt.body
        for marker in markers:
            spelled = {key: dict(_SPELLINGS[key, marker.lifetime])}
            if key == OPENAI_MARKER and marker.lifetime != prompt.default_lifetime:
                spelled[key].setdefault("ttl", "30m")  # Without one, it would inherit the request's.
            body = self._replace(prompt, body, marker.position, lambda part: [part | spelled])  # noqa: B023
        return body

    def split_text(self, prompt: Prompt, position: int, offset: int) -> Json:
        def halves(part: Json) -> list[Json]:
            return [{"type": self.text_type, "text": part["text"][:offset]}, {**part, "text": part["text"][offset:]}]

        return self._replace(prompt, prompt.body, position, halves)

    def _replace(self, prompt: Prompt, body: Json, position: int, change: Callable[[Json], list[Json]]) -> Json:
        def replaced(content: Any, at: int) -> list[Json]:
            parts = [{"type": self.text_type, "text": content}] if isinstance(content, str) else list(content)
            parts[at : at + 1] = change(parts[at])
            return parts

        field, index, part = prompt.layout.place(position)
        if field != "messages":
            return {**body, field: replaced(body[field], index)}
        given = body[self.messages_key]
        messages = [{"role": "user", "content": given}] if isinstance(given, str) else list(given)
        message = messages[index]
        key = "content" if "role" in message else "output"
        messages[index] = {**message, key: replaced(message[key], part)}
        return {**body, self.messages_key: messages}
