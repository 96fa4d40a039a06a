"""The text of recent prompts, kept so that a fault's changed lines can be shown on the terminal.

A store exists only in a `prompt_cache` test and under `cachemeter run --diff`. Nothing else keeps prompt text.
"""

import json
from collections import OrderedDict

from ..model import blocks, causes
from ..model.labels import clean
from ..model.result import Fault
from ..model.shape import Shape
from ..wires.prompt import Prompt, encode
from ..wires.shaping import tool_name
from .changed_lines import changed_lines

# About ten prompts of 200,000 tokens with nothing in common. A block that prompts share is kept once.
_MOST_CHARACTERS = 8_000_000
_CHARACTERS_PER_ENTRY = 200  # what an entry takes beside its text, so that tiny blocks are bounded too
_LONGEST_TEXT = _MOST_CHARACTERS // 8
_NOT_TEXT = "(an image, a file or a built-in tool, with the fingerprint {:016x})"
_NOT_KEPT = "(the text is too long or too old to have been kept)"


def _as_lines(value: object) -> str:
    """JSON is indented, so that a change takes a line of its own. Its keys stay in the order that was sent."""
    return value if isinstance(value, str) else json.dumps(json.loads(encode(value)), indent=1, ensure_ascii=False)


class Texts:
    """By fingerprint. The text that was sent longest ago goes first."""

    def __init__(self) -> None:
        self._kept: OrderedDict[int, tuple[str, str | None]] = OrderedDict()  # each with its tool's name
        self._characters = 0

    def keep(self, prompt: Prompt, shape: Shape) -> None:
        # The opening of a prompt is kept last, and so longest, since a change there costs most.
        for position in reversed(range(shape.layout.length)):
            fingerprint, value = prompt.fingerprints[position], prompt.value(position)
            name = tool_name(value) if position < prompt.tools_end else None
            is_media = shape.blocks.kinds[position] == blocks.MEDIA
            self._keep(fingerprint, _NOT_TEXT.format(fingerprint) if is_media else value, name)
        for setting in prompt.settings:
            self._keep(setting.fingerprint, prompt.setting_values[setting.name])

    def clear(self) -> None:
        self._kept.clear()
        self._characters = 0

    def _keep(self, fingerprint: int, value: object, name: str | None = None) -> None:
        if fingerprint in self._kept:
            self._kept.move_to_end(fingerprint)
        elif len(text := _as_lines(value)) <= _LONGEST_TEXT:
            self._kept[fingerprint] = text, name and clean(name)
            self._characters += len(text) + _CHARACTERS_PER_ENTRY
            while self._characters > _MOST_CHARACTERS:
                self._characters -= len(self._kept.popitem(last=False)[1][0]) + _CHARACTERS_PER_ENTRY

    def changes(self, fault: Fault, old: Shape, new: Shape) -> list[str]:
        """The lines to print for a fault of `new`, found against `old`. There are none where no text is to blame."""
        culprit = fault.culprit
        if fault.cause == causes.SETTINGS_CHANGED:
            before, after = (self._setting(shape, culprit.name) for shape in (old, new))
        elif fault.cause == causes.TOOLS_REORDERED:
            before, after = self._tool_order(old), self._tool_order(new)
        elif culprit.old_size is None and culprit.new_size is None:
            return []
        else:
            before, after = self._block(old, culprit.old_position), self._block(new, culprit.position)
        return [_NOT_KEPT] if before is None or after is None else changed_lines(before, after)

    def text(self, fingerprint: int) -> str | None:
        return self._kept[fingerprint][0] if fingerprint in self._kept else None

    def _block(self, shape: Shape, position: int | None) -> str | None:
        return "" if position is None else self.text(shape.blocks.fingerprints[position])

    def _setting(self, shape: Shape, name: str | None) -> str | None:
        return next((self.text(each.fingerprint) for each in shape.settings if each.name == name), "(not set)")

    def _tool_order(self, shape: Shape) -> str | None:
        tools = shape.blocks.fingerprints[: shape.layout.tools_end]
        if not all(tool in self._kept for tool in tools):
            return None
        return ", ".join(self._kept[tool][1] or "(no name)" for tool in tools)
