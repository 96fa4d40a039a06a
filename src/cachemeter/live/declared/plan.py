"""The declared planner on a real request: find the parts, apply the rules, and name wire positions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...engine.placement.prefixes import Part, plan_prefixes
from ...model.blocks import ASSISTANT, USER
from ...model.markers import Dropped, Marker
from ...wires.prompt import Prompt
from ...wires.shaping import tool_name
from .injections import Injection
from .policies import Policy, PolicyContext, is_cacheable

_BASE = "the base system prompt"


class Declarations(NamedTuple):
    injections: tuple[Injection, ...] = ()
    system_cache: Policy | None = "always"
    tools_vary: bool = False
    request_only: tuple[str, ...] = ()


class _Span(NamedTuple):
    """A part of the system prompt, and where its text ends."""

    part: Part
    position: int
    end: int


class DeclaredPlan(NamedTuple):
    markers: list[Marker]
    unreadable: list[Dropped]
    """Planned by the rules, but nothing could ever read them."""
    found: list[Injection]
    split: tuple[int, int] | None
    """The block and offset at which a text must be cut for the system marker to sit at its boundary."""


def _text(prompt: Prompt, position: int) -> str:
    value = prompt.value(position)
    text = value.get("text") if isinstance(value, dict) else value
    return text if isinstance(text, str) else ""


def _holds(value: object, text: str) -> bool:
    if isinstance(value, dict):
        return any(_holds(value.get(key), text) for key in ("text", "content", "source", "data", "toolResult"))
    if isinstance(value, list):
        return any(_holds(item, text) for item in value)
    return isinstance(value, str) and text in value


def last_user_text(prompt: Prompt) -> str:
    texts = (_text(prompt, p) for p in reversed(range(len(prompt.roles))) if prompt.roles[p] == USER)
    return next(filter(None, texts), "")


def last_tool_name(prompt: Prompt) -> str | None:
    for position in reversed(range(len(prompt.roles))):
        if (
            prompt.roles[position] == ASSISTANT
            and isinstance(value := prompt.value(position), dict)
            and (name := tool_name(calls[-1] if isinstance(calls := value.get("tool_calls", value), list) else calls))
        ):
            return name
    return None


def conversation_end(prompt: Prompt, request_only: Sequence[str]) -> int:
    """How many blocks precede the request-only lines that follow the conversation."""
    end = position = len(prompt.values)
    while request_only and position > prompt.layout.system_end and prompt.roles[position - 1] != ASSISTANT:
        position -= 1
        if any(_holds(prompt.value(position), text) for text in request_only):
            end = position
    return end


def markable_blocks(prompt: Prompt, declared: Declarations, context: PolicyContext) -> int:
    """How far the learned planner may mark in a turn that has no injections."""
    if declared.tools_vary:
        return 0
    if not is_cacheable(declared.system_cache, context):
        return prompt.tools_end
    return conversation_end(prompt, declared.request_only)


def _system_spans(prompt: Prompt, parts: dict[Injection, Part], base: Part) -> Iterator[_Span]:
    """The system prompt in wire order. Text that no injection claims is the base prompt."""
    for position in range(prompt.tools_end, prompt.layout.system_end):
        text, covered = _text(prompt, position), 0
        claims = [
            (start, part.cacheable, start + len(injection.system), part)
            for injection, part in parts.items()
            if injection.system and (start := text.find(injection.system)) >= 0
        ]
        volatile_starts = [start for start, cacheable, _, _ in claims if not cacheable]
        for start, cacheable, end, part in sorted(claims):
            if text[covered:start].strip():
                yield _Span(base, position, len(text[:start].rstrip()))
            if cacheable:  # A stable part can enclose a volatile one.
                end = min([end, *(other for other in volatile_starts if other > start)])
            covered = max(covered, end)
            yield _Span(part, position, covered)
        if text[covered:].strip() or not claims:
            yield _Span(base, position, len(text))


class _Found(NamedTuple):
    """The injections that a request holds, and the one that accounts for each tool and each message block."""

    injections: dict[Injection, Part]
    tools: dict[int, Part]
    messages: dict[int, Part]


def _find(prompt: Prompt, declared: Declarations, context: PolicyContext) -> _Found:
    layout, found = prompt.layout, _Found({}, {}, {})
    system_texts = [_text(prompt, position) for position in range(layout.tools_end, layout.system_end)]
    tool_names = [tool_name(prompt.value(position)) for position in range(layout.tools_end)]
    for injection in declared.injections:
        in_tools = [position for position, name in enumerate(tool_names) if name in injection.tools]
        in_messages = [
            position
            for text in injection.messages
            for position in range(layout.system_end, layout.length)
            if _holds(prompt.value(position), text)
        ]
        if in_tools or in_messages or (injection.system and any(injection.system in text for text in system_texts)):
            part = Part(repr(injection), is_cacheable(injection.cache, context), injection.lifetime)
            found.injections[injection] = part
            for owners, positions in (found.tools, in_tools), (found.messages, in_messages):
                # A block that two injections share is volatile if either is.
                owners.update({at: part for at in positions if at not in owners or owners[at].cacheable})
    return found


def plan_declared(prompt: Prompt, declared: Declarations, context: PolicyContext) -> DeclaredPlan:
    layout, found = prompt.layout, _find(prompt, declared, context)
    base = Part(_BASE, is_cacheable(declared.system_cache, context))
    spans = [_Span(base, -1, 0), *_system_spans(prompt, found.injections, base)]
    tool_positions = sorted(found.tools)
    # Each block counts as a message here, so that a marker can stop short of a volatile block in the same message.
    conversation = range(layout.system_end, conversation_end(prompt, declared.request_only))
    planned = plan_prefixes(
        [span.part for span in spans],
        [found.tools[position] for position in tool_positions],
        [found.messages.get(position) for position in conversation],
        tools_vary=declared.tools_vary,
    )

    volatile_tool = next((part for part in found.tools.values() if not part.cacheable), None)
    volatile_system = next((span.part for span in spans[1:] if not span.part.cacheable), None)
    markers, unreadable, split = [], [], None
    for marker in planned:
        cut, blocker = None, None
        if marker.field == "tools":
            position = tool_positions[marker.index]
        elif marker.field == "system":
            _, position, end = spans[marker.index]
            if position < 0:  # There is no system text, or it opens with a volatile part.
                continue
            cut, blocker = (position, end) if _text(prompt, position)[end:].strip() else None, volatile_tool
        else:
            position, blocker = layout.system_end + marker.index, volatile_tool or volatile_system
        marker = layout.moved(marker, position)
        if blocker:
            why = f"it follows {blocker.label}, which is volatile, so nothing could read it"
            unreadable.append(Dropped(marker, why))
        else:
            markers.append(marker)
            split = split or cut
    return DeclaredPlan(markers, unreadable, list(found.injections), split)
