"""Many streams' prompts. Each is kept as it was stored until it is needed, so its parent may come after it.

A prompt that opens with the whole of its parent can stand in for it. So a conversation takes the room of its latest
prompt alone, and that is the very shape that the engine remembers.
"""

import struct
from collections import OrderedDict, deque
from dataclasses import dataclass

from ...bounded import BoundedDict
from ...model.lineage import MOST_BLOCKS
from ...model.shape import Shape
from .. import prompts, schema

_MOST_BYTES = 128 * 1024 * 1024  # The engine's history holds nearly all of the same objects, so this adds little.
# Prompts that wait, and their parents, get more room. These are 15 seconds' at the most that one server can analyse.
_LATEST, _MOST_BYTES_OF_LATEST = 30_000, 3 * _MOST_BYTES
# What CPython 3.11 takes for a place in the tables, for a prompt apart from its blocks, and for each of those.
_BYTES_PER_PLACE, _BYTES_PER_PROMPT, _BYTES_PER_BLOCK, _BYTES_PER_NEW_BLOCK = 350, 900, 23, 24
_MOST_STREAMS = 10_000


@dataclass(slots=True)
class _Kept:
    prompt: "schema.Prompt | Shape | int"
    """As it was stored, or restored, or the number of the prompt that stands in for it."""
    bytes: int
    """Apart from its place."""
    arrival: int
    was_given: bool = False


class Shapes:
    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, int], _Kept] = OrderedDict()
        self._numbers: BoundedDict[str, deque[int]] = BoundedDict(_MOST_STREAMS)
        self._bytes = self._arrivals = 0

    def add(self, stream: str, number: int, stored: schema.Prompt) -> None:
        new = [part for part in stored.blocks if isinstance(part, bytes)]
        length = len(new) + sum(abs(part[1] - part[0]) for part in stored.blocks if isinstance(part, tuple))
        if (stream, number) in self._kept or length > MOST_BLOCKS or (stored.parent or 0) >= number:
            return
        size = _bytes_of_columns(length) + len(new) * _BYTES_PER_NEW_BLOCK + sum(map(len, new))
        self._arrivals += 1
        self._kept[stream, number] = _Kept(stored, size, self._arrivals)
        self._bytes += _BYTES_PER_PLACE + size
        if stream not in self._numbers:
            self._numbers[stream] = deque()
        self._numbers.move_to_end(stream)
        self._numbers[stream].append(number)
        while self._bytes > _MOST_BYTES:
            (oldest, its_number), kept = next(iter(self._kept.items()))
            if kept.arrival > self._arrivals - _LATEST and self._bytes <= _MOST_BYTES_OF_LATEST:
                break
            self._forget(oldest, its_number)
            if self._numbers.get(oldest):
                self._numbers[oldest].popleft()

    def forget_before(self, stream: str, number: int) -> None:
        numbers = self._numbers.get(stream)
        while numbers and numbers[0] < number:
            self._forget(stream, numbers.popleft())

    def take(self, stream: str, number: int) -> Shape | None:
        """Each can be taken once. `None` if it, or a prompt that it rests on, is missing or damaged."""
        if (kept := self._kept.get((stream, number))) is None or kept.was_given:
            return None
        kept.was_given = True
        try:
            return self._restore(stream, number)
        except (ValueError, OverflowError, KeyError, struct.error):
            return None

    def _restore(self, stream: str, number: int) -> Shape | None:
        waiting: list[tuple[int, _Kept, schema.Prompt]] = []
        parent: _Kept | None = self._kept[stream, number]
        while parent and isinstance(stored := parent.prompt, schema.Prompt):
            waiting.append((number, parent, stored))
            number, parent = (0, None) if stored.parent is None else (stored.parent, self._kept[stream, stored.parent])
        while parent and isinstance(parent.prompt, int):
            parent = self._kept[stream, parent.prompt]
        shape = parent.prompt if parent else None
        if isinstance(shape, schema.Prompt | int):
            raise ValueError("a number was used twice")
        for number, kept, stored in reversed(waiting):
            kept.prompt = restored = prompts.restore(stored, shape)
            if parent and shape and parent.was_given and _opens_with(stored, shape):
                columns = _bytes_of_columns(shape.layout.length)
                kept.bytes += parent.bytes - columns  # The pieces live on in it.
                self._bytes -= columns
                parent.prompt, parent.bytes = number, 0
            parent, shape = kept, restored
        return shape

    def _forget(self, stream: str, number: int) -> None:
        if kept := self._kept.pop((stream, number), None):
            self._bytes -= _BYTES_PER_PLACE + kept.bytes


def _bytes_of_columns(length: int) -> int:
    return _BYTES_PER_PROMPT + length * _BYTES_PER_BLOCK


def _opens_with(stored: schema.Prompt, parent: Shape) -> bool:
    layout = parent.layout
    return stored.blocks[:1] == [(0, layout.length)] and stored.messages[0] == len(layout.message_starts)
