"""Where a fault lies: which culprits are the same one, and their plain names."""

from typing import NamedTuple

from ..model import blocks, causes
from ..model.labels import clean
from ..model.result import Culprit, Fault
from ..model.shape import Shape

_ROLES = {
    blocks.TOOL: "tool",
    blocks.SYSTEM: "system",
    blocks.USER: "user",
    blocks.ASSISTANT: "assistant",
    blocks.TOOL_RESULT: "tool-result",
}
_KINDS = {
    blocks.TEXT: "text",
    blocks.DEFINITION: "definition",
    blocks.CALL: "call",
    blocks.OUTPUT: "output",
    blocks.THINKING: "thinking",
    blocks.MEDIA: "media",
    blocks.OTHER: "other",
    blocks.HELD: "held",
}
_NOUNS = {
    "definition": "a tool definition",
    "call": "a tool call",
    "output": "a tool result",
    "thinking": "a thinking block",
    "media": "an image, file or built-in tool",
    "held": "the turns that the provider holds",
}
# With any other cause, the block only says how far the prefix reached.
_OF_ONE_BLOCK = frozenset(
    (causes.TOOLS_CHANGED, causes.KEY_ORDER, causes.SYSTEM_CHANGED, causes.HISTORY_REWRITTEN, causes.NEW_CONTENT_FIRST)
)
OF_ONE_PLACE = _OF_ONE_BLOCK | {causes.SETTINGS_CHANGED}


class CulpritSummary(NamedTuple):
    """Whatever is not known is `None`."""

    role: str | None
    block_kind: str | None
    name: str | None
    """The tool's or the setting's."""
    line: int | None
    offset: int | None
    stamp: str | None
    old_size: int | None
    new_size: int | None
    """The block's bytes."""


def _bytes(size: int | None, kind: int | None) -> int | None:
    """The engine's size for an image or a file is nominal, and must not pass for a measured one."""
    return None if size is None or kind in (blocks.MEDIA, blocks.HELD) else size - blocks.FRAMING_BYTES


def named(culprit: Culprit) -> CulpritSummary:
    return CulpritSummary(
        None if culprit.role is None else _ROLES.get(culprit.role),
        None if culprit.block_kind is None else _KINDS.get(culprit.block_kind),
        clean(culprit.name) if culprit.name else None,
        culprit.line, culprit.offset, culprit.stamp,
        _bytes(culprit.old_size, culprit.block_kind), _bytes(culprit.new_size, culprit.block_kind),
    )  # fmt: skip


def identity(fault: Fault, shape: Shape | None) -> object:
    """Equal for the faults of one cause that one edit to the program would mend."""
    culprit = fault.culprit
    if fault.cause == causes.SETTINGS_CHANGED:
        return culprit.name or culprit.path
    if fault.cause not in _OF_ONE_BLOCK:
        return None
    if fault.cause == causes.TOOLS_CHANGED:  # tools that come and go are one fault, whichever they are
        return culprit.name if culprit.old_size is not None and culprit.new_size is not None else None
    in_history = shape and culprit.position is not None and culprit.position >= shape.layout.system_end
    if fault.cause == causes.SYSTEM_CHANGED and not in_history:
        return culprit.path
    return culprit.role, culprit.block_kind  # a message's index moves as its conversation grows


def _subject(cause: str, culprit: CulpritSummary) -> str:
    if culprit.name:
        return f"the {'setting' if cause == causes.SETTINGS_CHANGED else 'tool'} {culprit.name}"
    if culprit.block_kind in _NOUNS:
        return _NOUNS[culprit.block_kind]
    if culprit.role == "tool-result":
        return _NOUNS["output"]
    return f"{culprit.role} {'text' if culprit.block_kind == 'text' else 'content'}" if culprit.role else ""


def in_words(cause: str, culprit: CulpritSummary) -> str:
    """Such as `a timestamp in line 3 of system text, 9,018 to 9,020 bytes`."""
    words = _subject(cause, culprit)
    if culprit.line is not None:
        words = f"line {culprit.line:,}{' of ' if words else ''}{words}"
    if culprit.stamp:
        words = f"a {culprit.stamp}{' in ' if words else ''}{words}"
    old, new = culprit.old_size, culprit.new_size
    if new is not None:
        size = f"{new:,} bytes" if old in (None, new) else f"{old:,} to {new:,} bytes"
    else:
        size = "" if old is None else f"was {old:,} bytes"
    return ", ".join(filter(None, (words, size)))


def file_and_line(location: str | None) -> tuple[str | None, int | None]:
    file, _, line = (location or "").rpartition(":")
    return (file, int(line)) if file and line.isdecimal() else (location, None)
