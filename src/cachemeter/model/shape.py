"""A prompt as the cache sees it, with no text: tools, then the system prompt, then messages."""

from array import array
from bisect import bisect_right
from typing import NamedTuple

from msgspec import Struct

from .blocks import ASSISTANT, Blocks
from .markers import Field, Lifetime, Marker, SentMarkers


class Layout(Struct, frozen=True):
    """Where a prompt's blocks stand in its request. A position counts blocks across the whole prompt."""

    length: int
    tools_end: int
    system_end: int
    """Where the tools and the system prompt end. Together they are the prompt's head."""
    message_starts: "array[int]"
    """The first block of each element of the wire's message list, which may open with system messages."""
    gaps: tuple[tuple[Field, int, int], ...] = ()
    """Runs of tools or system texts that are no part of the prompt: each one's field, first index and length."""

    @property
    def messages_start(self) -> int:
        return self.message_starts[0] if self.message_starts else self.length

    def place(self, position: int) -> tuple[Field, int, int]:
        """A block's field, its element's index in that field, and its index within the element."""
        if position < self.tools_end:
            return "tools", self._index_as_sent("tools", position), 0
        if position < self.messages_start:
            return "system", self._index_as_sent("system", position - self.tools_end), 0
        index = bisect_right(self.message_starts, position) - 1
        return "messages", index, position - self.message_starts[index]

    def _index_as_sent(self, field: Field, index: int) -> int:
        for gap_field, start, length in self.gaps:
            if gap_field == field and start <= index:
                index += length
        return index

    def segment(self, position: int) -> Field:
        """The field that `place` gives, except that a leading system message counts as system."""
        return "tools" if position < self.tools_end else "system" if position < self.system_end else "messages"

    def segment_start(self, segment: Field) -> int:
        return 0 if segment == "tools" else self.tools_end if segment == "system" else self.system_end

    def message_around(self, position: int) -> range:
        """The positions of the message that holds a block. The whole head counts as one message."""
        if position < self.system_end:
            return range(self.system_end)
        starts, following = self.message_starts, bisect_right(self.message_starts, position)
        return range(starts[following - 1], starts[following] if following < len(starts) else self.length)

    def marker_at(self, position: int, lifetime: Lifetime, reason: str, worth: float = 0) -> Marker:
        field, index, _ = self.place(position)
        return Marker(field, index, lifetime, reason, position, worth)

    def moved(self, marker: Marker, position: int) -> Marker:
        return self.marker_at(position, marker.lifetime, marker.reason, marker.worth)

    def last_block(self, field: Field, index: int) -> int | None:
        """The position at which an element ends, if the request has that element."""
        for gap_field, start, length in reversed(self.gaps):
            if gap_field == field and start <= index:
                if index < start + length:
                    return None
                index -= length
        if field == "tools":
            return index if 0 <= index < self.tools_end else None
        if field == "system":
            return self.tools_end + index if 0 <= index < self.system_end - self.tools_end else None
        starts = self.message_starts
        if not 0 <= index < len(starts):
            return None
        return (starts[index + 1] if index + 1 < len(starts) else self.length) - 1


class Setting(NamedTuple):
    """A request option that is part of the cache's key."""

    name: str
    segment: Field
    """Changing the setting spoils the cache from this segment on."""
    fingerprint: int


class Shape(Struct, frozen=True):
    wire: str
    layout: Layout
    blocks: Blocks
    settings: tuple[Setting, ...]
    markers: SentMarkers
    """The caller's own."""
    implicit: Lifetime | None
    """The lifetime of a marker that a provider may add at the end by itself."""
    tool_names: tuple[tuple[int, str], ...] = ()
    """By position, and only for tools that differ from those of the site's earlier prompt, so as to name a culprit."""
    suspects: tuple[Setting, ...] = ()
    """Fields that we know nothing of. They stay out of the prefix's key, since one may be a new id on every call."""
    refuses_pings: bool = False
    """The provider would reject this request if it were sent again, with no output, to keep its entries alive."""
    mode_is_fixed: bool = False
    """The caller has chosen whether the provider adds its `implicit` marker, or has options that rule out a choice."""

    @property
    def form(self) -> str:
        """A prompt from a log has that log's form after its wire's name. Prompts in two forms cannot be compared."""
        return self.wire.partition("/")[2]

    def path(self, position: int) -> str:
        """A block's place in the request as it was sent, such as `messages[7]`."""
        field, index, _ = self.layout.place(position)
        if self.wire.startswith("converse") and field != "messages":  # There, a marker is an element of the list.
            index += sum(position - index <= marked < position for marked, _ in self.markers)
        return f"{field}[{index}]"

    def previous_tail(self) -> int | None:
        """The block that ended this conversation's previous request: the one before the latest model turn."""
        model_turn = bytes([ASSISTANT])
        without_prefill = self.blocks.roles.rstrip(model_turn)
        through_latest_turn = without_prefill[: without_prefill.rfind(model_turn) + 1]
        position = len(through_latest_turn.rstrip(model_turn)) - 1
        return position if position >= self.layout.system_end else None
