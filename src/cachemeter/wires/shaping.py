"""From a prompt to its shape, which is all of it that outlives the call."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..guard import raise_if_interrupted
from ..model import blocks, reasons
from ..model.blocks import NO_BLOCKS, Block, Blocks
from ..model.labels import clean
from ..model.shape import Shape
from . import cutting, media
from .base import Wire
from .prompt import MEDIA_SIZE, Json, Prompt, UnreadablePrompt, encode

MAX_BYTES = 64 * 1024 * 1024
_MOST_TOOL_NAMES = 64  # a shuffle moves every tool, and a culprit is among the first that differ
_BASE64 = re.compile(rb"[\w+/=-]+")
_BASE64_SAMPLE = 1024
# By a block's `type`, or on wires that have none, by its keys.
_KINDS = (
    (re.compile(r"result|output\b|function_?response", re.I), blocks.OUTPUT),
    (re.compile(r"tool_?use|call", re.I), blocks.CALL),
    (re.compile(r"thinking|reasoning|thought\b", re.I), blocks.THINKING),
)


def prompt_in(wire: Wire, body: Json) -> Prompt:
    """Raises `UnreadablePrompt`, whatever is wrong with the body."""
    try:
        return wire.read_prompt(body)
    except (TypeError, KeyError, AttributeError, ValueError, RecursionError) as error:
        raise_if_interrupted(error)
        raise UnreadablePrompt(reasons.PROMPT_UNREADABLE) from None


def shape_of(wire: Wire, prompt: Prompt, parent: Shape | None) -> Shape:
    """`parent` is any earlier prompt in the same dialect. The blocks that it had too are copied, which saves work."""
    earlier = parent.blocks if parent else NO_BLOCKS
    found = earlier if earlier.fingerprints == prompt.fingerprints else _blocks(wire, prompt, earlier)
    settings, markers = tuple(prompt.settings), tuple(prompt.markers)
    return Shape(
        wire.dialect, prompt.layout, found, settings, markers, prompt.implicit, (), tuple(prompt.suspects),
        prompt.refuses_pings, prompt.mode_is_fixed,
    )  # fmt: skip


def changed_tools(shape: Shape, earlier: Shape) -> list[int]:
    """The positions of the first tools that differ from an earlier prompt's."""
    new, old = (each.blocks.fingerprints[: each.layout.tools_end] for each in (shape, earlier))
    if new == old or shape.wire != earlier.wire:
        return []
    return [at for at, fingerprint in enumerate(new) if at >= len(old) or old[at] != fingerprint][:_MOST_TOOL_NAMES]


def tool_names(prompt: Prompt, positions: Iterable[int]) -> tuple[tuple[int, str], ...]:
    return tuple((at, clean(name)) for at in positions if (name := tool_name(prompt.value(at))))


def tool_name(tool: Any) -> str | None:
    """The name in a tool's definition or call, on any wire."""
    if not isinstance(tool, Mapping):
        return None
    for holder in tool, *(tool.get(key) for key in ("function", "custom", "toolSpec", "toolUse", "functionCall")):
        if isinstance(holder, Mapping) and isinstance(holder.get("name"), str):
            return str(holder["name"])
    return None


def _blocks(wire: Wire, prompt: Prompt, earlier: Blocks) -> Blocks:
    parts: list[range | Block] = []
    size = 0
    for part in blocks.difference(earlier.fingerprints, prompt.fingerprints):
        if isinstance(part, range):
            parts.append(part)
            size += earlier.bytes_before(part.stop) - earlier.bytes_before(part.start)
        else:
            parts.append(block := _describe(wire, prompt, part))
            size += block.size
        if size > MAX_BYTES:
            raise UnreadablePrompt(reasons.PROMPT_TOO_LARGE)
    return blocks.splice(earlier, parts)


def _describe(wire: Wire, prompt: Prompt, position: int) -> Block:
    value, role = prompt.value(position), min(prompt.roles[position], blocks.TOOL_RESULT)
    data = encode(value, sort_keys=True)
    size, kind = len(data), blocks.HELD if position == prompt.held else _kind(value, role)
    if kind != blocks.TEXT and _is_mostly_base64(data):
        size, pieces = MEDIA_SIZE, cutting.whole(data.decode())
    elif size > MAX_BYTES:
        raise UnreadablePrompt(reasons.PROMPT_TOO_LARGE)
    else:
        pieces = cutting.cut(value if kind == blocks.TEXT else data.decode(), role)
    can_mark = wire.can_mark(prompt, position)
    return Block(prompt.fingerprints[position], size + blocks.FRAMING_BYTES, role, kind, can_mark, pieces)


def _is_mostly_base64(data: bytes) -> bool:
    middle = len(data) // 2
    return len(data) > 2 * MEDIA_SIZE and bool(_BASE64.fullmatch(data, middle, middle + _BASE64_SAMPLE))


def _kind(value: object, role: int) -> int:
    if isinstance(value, str):
        return blocks.TEXT
    if role == blocks.TOOL:
        return blocks.MEDIA if media.is_providers_tool(value) else blocks.DEFINITION
    if media.holds_media(value):
        return blocks.MEDIA
    name = str(value.get("type") or " ".join(map(str, value))) if isinstance(value, dict) else ""
    return next((kind for pattern, kind in _KINDS if pattern.search(name)), blocks.OTHER)
