"""Many streams' prompts. Each is kept as it was stored until it is needed, so its parent may come after it."""

import struct
from collections import OrderedDict, deque

from ...bounded import BoundedDict
from ...model.lineage import MOST_BLOCKS
from ...model.shape import Shape
from .. import prompts, schema

_MOST_KEPT = 100_000
_MOST_BLOCKS_KEPT = 4_000_000  # The two come to about 200 MB.
_MOST_STREAMS = 10_000


class Shapes:
    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, int], tuple[Shape | schema.Prompt, int]] = OrderedDict()
        """Each with its number of blocks."""
        self._numbers: BoundedDict[str, deque[int]] = BoundedDict(_MOST_STREAMS)
        self._blocks = 0

    def add(self, stream: str, number: int, stored: schema.Prompt) -> None:
        length = sum(1 if isinstance(part, bytes) else abs(part[1] - part[0]) for part in stored.blocks)
        if (stream, number) in self._kept or length > MOST_BLOCKS or (stored.parent or 0) >= number:
            return
        self._kept[stream, number] = stored, length
        self._blocks += length
        if stream not in self._numbers:
            self._numbers[stream] = deque()
        self._numbers.move_to_end(stream)
        self._numbers[stream].append(number)
        while len(self._kept) > _MOST_KEPT or self._blocks > _MOST_BLOCKS_KEPT:
            oldest, _ = next(iter(self._kept))
            self._blocks -= self._kept.popitem(last=False)[1][1]
            if self._numbers.get(oldest):
                self._numbers[oldest].popleft()

    def forget_before(self, stream: str, number: int, kept: int) -> None:
        """Call it once no prompt before `number` is waiting. A later one rests on one of the `kept` before itself."""
        numbers = self._numbers.get(stream)
        while numbers and numbers[0] < number - kept:
            self._blocks -= self._kept.pop((stream, numbers.popleft()), (None, 0))[1]

    def get(self, stream: str, number: int) -> Shape | None:
        """`None` if it, or a prompt that it rests on, is missing or damaged."""
        waiting: list[tuple[int, schema.Prompt, int]] = []
        shape: Shape | None = None
        at: int | None = number
        while at is not None:
            found, length = self._kept.get((stream, at), (None, 0))
            if found is None:
                return None
            if isinstance(found, Shape):
                shape = found
                break
            waiting.append((at, found, length))
            at = found.parent
        try:
            for at, stored, length in reversed(waiting):
                shape = prompts.restore(stored, shape)
                self._kept[stream, at] = shape, length
        except (ValueError, OverflowError, struct.error):
            return None
        return shape
