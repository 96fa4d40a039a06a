"""What calls that leave together could read from each other, were the later ones to wait for the first.

A prefix goes by a key. Those of an automatic cache are inverted, since one host can have both kinds of cache.
"""

from bisect import bisect_left
from collections.abc import Container, Sequence
from itertools import accumulate, takewhile
from math import inf

from msgspec import Struct

from ..bounded import BoundedDict
from ..model.blocks import MEDIA, TEXT
from ..model.capability import Capability
from ..model.pieces import unpack
from . import tuning
from .cache import Visit
from .hindrances import is_out_of_reach
from .history import Comparison


class Need(Struct, frozen=True):
    """A large prefix that a call cannot read yet."""

    prefix: int
    is_being_written: bool = False
    """If so, it is the longest that the call could read after a wait. If not, it is the shortest that is worth one."""


class Writes(Struct, frozen=True):
    first: Sequence[int]
    """The prefixes that a call in flight is the one to write."""
    readable: Sequence[int]
    """Those that its response makes readable, whoever else is writing them."""


class _Opening(Struct, frozen=True):
    """A large prefix that ends inside a text, as a document before its question does."""

    position: int
    key: int


class FanOut:
    def __init__(self) -> None:
        self._openings: BoundedDict[int, float] = BoundedDict(tuning.MOST_OPENINGS)
        """When each was last sent. An automatic cache reads part of a block too."""

    def need(self, visit: Visit, limit: int, being_written: Container[int]) -> Need | None:
        """`visit` has the caller's markers alone, and we may mark the first `limit` blocks. It changes nothing."""
        capability = visit.capability
        need = _need_at_markers(visit, limit, being_written) if capability.mode == "breakpoints" else None
        unmarked = capability.as_used(marked=bool(visit.marked or visit.lookup.live))
        if (need and need.is_being_written) or not _reads_any_prefix(unmarked):
            return need
        return _need_without_markers(visit.prompt, unmarked, being_written)

    def writes(self, visit: Visit) -> Writes:
        """Of a call that has just been sent."""
        prompt, keys = visit.prompt, visit.prompt.prefix_keys
        if not _reads_any_prefix(visit.capability):
            marked = [keys[position] for position in visit.writing]
            return Writes(marked, marked)
        first, readable = [~key for key in keys[prompt.repeated :]], [~key for key in keys]
        if opening := _opening(prompt, visit.capability):
            if self._openings.pop(opening.key, -inf) + visit.capability.lifetime_seconds < prompt.time:
                first.append(opening.key)
            self._openings[opening.key] = prompt.time
            readable.append(opening.key)
        return Writes(first, readable)

    def withdraw(self, writes: Writes) -> None:
        """The provider never took the call."""
        for key in writes.first:
            self._openings.pop(key, None)


def _reads_any_prefix(capability: Capability) -> bool:
    return capability.mode == "automatic" and not capability.stores_on_second_use


def _need_at_markers(visit: Visit, limit: int, being_written: Container[int]) -> Need | None:
    prompt, live, keys = visit.prompt, visit.lookup.live, visit.prompt.prefix_keys
    large = _first_large(prompt, visit.capability, live.position + 1 if live else 0)
    for position in reversed(range(large, prompt.known)):
        if keys[position] in being_written and _could_read(visit, position, limit):
            return Need(keys[position], is_being_written=True)
    return Need(keys[large]) if large < len(keys) else None


def _need_without_markers(prompt: Comparison, capability: Capability, being_written: Container[int]) -> Need | None:
    keys, opening = prompt.prefix_keys, _opening(prompt, capability)
    in_flight = list(takewhile(lambda at: ~keys[at] in being_written, reversed(range(prompt.known))))
    large = _first_large(prompt, capability, min(in_flight, default=prompt.repeated))
    if in_flight and large < prompt.known:
        return Need(~keys[in_flight[0]], is_being_written=True)
    if opening and (opening.key in being_written or opening.position <= large):
        return Need(opening.key, opening.key in being_written)
    return Need(~keys[large]) if large < len(keys) else None


def _could_read(visit: Visit, position: int, limit: int) -> bool:
    """It takes a marker that reaches the entry: the caller's own, or one that we can add."""
    shape, capability = visit.prompt.shape, visit.capability
    if max(visit.marked, default=-1) >= position and not is_out_of_reach(visit, position):
        return True
    is_markable = shape.blocks.can_mark[position] and shape.layout.segment(position) in capability.fields
    return bool(is_markable) and position < limit and len(visit.marked) < capability.max_breakpoints


def _bytes_worth_a_wait(prompt: Comparison, capability: Capability, start: int) -> int:
    """How long a shared prefix must be, when the blocks before `start` can be read already."""
    gain = max(tuning.FEWEST_TOKENS_TO_WAIT_FOR, capability.rounding_tokens) + capability.unread_tail_tokens
    beyond_what_is_read = prompt.shape.blocks.bytes_before(start) + gain * tuning.USUAL_BYTES_PER_TOKEN
    return max(beyond_what_is_read, (capability.minimum_tokens or 0) * tuning.USUAL_BYTES_PER_TOKEN)


def _first_large(prompt: Comparison, capability: Capability, start: int) -> int:
    """The first block through which a prefix is worth a wait, or the prompt's length. Any image or file may be."""
    blocks = prompt.shape.blocks
    by_bytes = bisect_left(blocks.ends, _bytes_worth_a_wait(prompt, capability, start))
    media = blocks.kinds.find(MEDIA, max(start, prompt.shape.layout.tools_end), by_bytes)
    return by_bytes if media < 0 else media


def _opening(prompt: Comparison, capability: Capability) -> _Opening | None:
    """Of the last new text that is worth a wait by itself."""
    blocks, missing = prompt.shape.blocks, _bytes_worth_a_wait(prompt, capability, 0)
    new = reversed(range(prompt.repeated, len(blocks.kinds)))
    position = next((at for at in new if blocks.kinds[at] == TEXT and blocks.size(at) > missing), None)
    if position is None:
        return None
    pieces = unpack(blocks.pieces[position])
    count = bisect_left(list(accumulate(pieces.characters)), missing) + 1
    before = prompt.prefix_keys[position - 1] if position else (prompt.origin[1:], prompt.shape.settings)
    return _Opening(position, hash((before, blocks.roles[position], pieces.fingerprints[:count])))
