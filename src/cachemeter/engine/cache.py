"""Our picture of the entries that markers wrote to providers' caches."""

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from ..bounded import BoundedDict
from ..model.capability import Capability
from ..model.markers import Lifetime, SentMarkers
from ..model.record import Request
from ..model.result import UnreadWrite
from ..model.shape import Shape
from ..model.usage import Usage
from . import tuning
from .history import Comparison
from .ruler import Ruler

Marked: TypeAlias = dict[int, Lifetime]
"""Every marker that the provider sees, by position: the caller's, ours, and the provider's implicit one."""


@dataclass(slots=True, eq=False)
class Entry:
    """Only `Cache` changes it."""

    expires: float
    long: bool
    ready: bool = False
    """It can be read once the response of the call that writes it has started."""
    tokens: int | None = None
    is_counted: bool = False
    """The provider counted its tokens. Otherwise they are estimated from bytes."""
    may_have_been_read: bool = False
    long_was_refused: bool = False
    """Its marker asked for the long lifetime, and the response says that it was written for the short one."""


class Match(Struct, frozen=True):
    """An entry for a prefix of a prompt. `ready` and `expires` are as they stood when that prompt was sent."""

    position: int
    entry: Entry
    ready: bool
    expires: float


class Lookup(Struct, frozen=True):
    deepest: Match | None = None
    live: Match | None = None
    """The deepest one that could be read."""
    bridgeable: Match | None = None
    """The deepest one that the long lifetime would have kept."""


class Visit(Struct, frozen=True):
    """One call's dealings with the cache."""

    prompt: Comparison
    capability: Capability
    lookup: Lookup
    marked: Marked
    writing: dict[int, Entry]
    """The entries that it is expected to write, by position."""


def markers_seen(shape: Shape, added: SentMarkers, capability: Capability) -> Marked:
    if capability.mode != "breakpoints":
        return {}
    marked, tail = dict(shape.markers), shape.layout.length - 1
    if capability.implicit_breakpoint and shape.implicit:
        marked.setdefault(tail, shape.implicit)
    for position, lifetime in added:
        if position <= tail:  # An application's own strategy may have marked a longer prompt than it was given.
            marked[position] = lifetime
    if capability.marks_whole_messages:
        return {shape.layout.message_around(position)[-1]: lifetime for position, lifetime in marked.items()}
    return marked


def lifetimes_seen(request: Request) -> list[Lifetime]:
    if (shape := request.shape_as_sent) is None:
        return []
    return list((markers_seen(shape, request.added, request.target.capability) or dict(shape.markers)).values())


def hit_of(visit: Visit, read: int) -> Match | None:
    """The live entry, if the call read it."""
    live = visit.lookup.live
    return live if live and read > 0 and read >= tuning.HIT_SHARE * (live.entry.tokens or 0) else None


def lifetime_of(capability: Capability, long: bool) -> float:
    return (long and capability.long_lifetime_seconds) or capability.lifetime_seconds


class Cache:
    def __init__(self, most_entries: int) -> None:
        self._entries: BoundedDict[int, Entry] = BoundedDict(most_entries)
        self._positions: list[int] = []
        """Ascending: each at which an entry has ever ended. A long prompt's other prefixes need not be looked up."""
        self._awaiting_read: deque[tuple[Entry, UnreadWrite]] = deque(
            maxlen=most_entries // tuning.ENTRIES_PER_AWAITED_WRITE
        )

    def look_up(self, prompt: Comparison, capability: Capability) -> Lookup:
        """Changes nothing."""
        deepest = bridgeable = None
        longest = capability.long_lifetime_seconds or capability.lifetime_seconds
        if capability.mode == "breakpoints":
            for position in reversed(self._positions[: bisect_left(self._positions, prompt.known)]):
                if (entry := self._entries.get(prompt.prefix_keys[position])) is None:
                    continue
                match = Match(position, entry, entry.ready, entry.expires)
                deepest = deepest or match
                if entry.expires - lifetime_of(capability, entry.long) + longest > prompt.time:
                    bridgeable = bridgeable or match
                if entry.ready and entry.expires > prompt.time:
                    return Lookup(deepest, match, bridgeable)
        return Lookup(deepest, None, bridgeable)

    def visit(self, prompt: Comparison, capability: Capability, lookup: Lookup, marked: Marked) -> Visit:
        """Note the entries that a request is about to write."""
        if capability.automatic_when_unmarked and not marked:
            return Visit(prompt, capability.as_used(marked=False), Lookup(), marked, {})
        writing, read_through = {}, lookup.live.position if lookup.live else -1
        for position, lifetime in marked.items():
            if position > read_through:
                key, long = prompt.prefix_keys[position], lifetime == "long"
                entry = self._entries.get(key)
                is_being_written = entry is not None and not entry.ready and entry.expires > prompt.time
                if entry is None or not is_being_written:
                    entry = self._entries[key] = Entry(prompt.time + lifetime_of(capability, long), long)
                    self._note_position(position)
                self._entries.move_to_end(key)
                writing[position] = entry
        return Visit(prompt, capability, lookup, marked, writing)

    def _note_position(self, position: int) -> None:
        at = bisect_left(self._positions, position)
        if position not in self._positions[at : at + 1]:
            self._positions.insert(at, position)

    def note_response(self, visit: Visit) -> None:
        for entry in visit.writing.values():
            entry.ready = True

    def cancel(self, visit: Visit) -> None:
        """Forget the expected entries that no count has confirmed."""
        for position, entry in visit.writing.items():
            key = visit.prompt.prefix_keys[position]
            if entry.tokens is None and self._entries.get(key) is entry:
                del self._entries[key]

    def settle(
        self, visit: Visit, usage: Usage, ruler: Ruler, labels: tuple[str, str, str]
    ) -> tuple[list[tuple[int, int]], float] | None:
        """Put measured tokens on the entries. Returns each cached position with its tokens, and the latest expiry."""
        read, write, hit = usage.read or 0, usage.write or 0, hit_of(visit, usage.read or 0)
        if visit.lookup.live and not hit:
            visit = self._after_missing(visit, visit.lookup.live, write)
        if not (visit.marked and read + write):
            return None
        if usage.write_long == 0 and usage.write_short:
            for written in visit.writing.values():
                written.long, written.long_was_refused = False, written.long or written.long_was_refused
        last, cached = max(visit.marked), []
        for position in sorted({*visit.marked, hit.position} if hit else visit.marked):
            entry = self._entry_at(visit, position) if hit and position < hit.position else None
            tokens = read + write if position == last else (entry and entry.tokens) or ruler.tokens(position + 1)
            if position == last or tokens >= (visit.capability.minimum_tokens or 0):
                cached.append((position, tokens))
        return cached, self._renew(visit, hit, cached, read, labels)

    def note_unmeasured(self, visit: Visit) -> None:
        """The call may have read the entry that it found, so nobody can say that the entry went unread."""
        if visit.lookup.live and visit.marked:
            visit.lookup.live.entry.may_have_been_read = True

    def forget_before(self, time: float, entries_kept: int) -> None:
        self._entries.drop_oldest_while(lambda entry: len(self._entries) > entries_kept and entry.expires < time)

    def expired_unread(self, now: float) -> tuple[UnreadWrite, ...]:
        """Each write that has expired with no read since this was last asked."""
        waiting, unread = self._awaiting_read, []
        while waiting and (waiting[0][0].may_have_been_read or waiting[0][0].expires <= now):
            entry, written = waiting.popleft()
            if not entry.may_have_been_read:
                unread.append(written)
        return tuple(unread)

    def _after_missing(self, visit: Visit, live: Match, write: int) -> Visit:
        """An entry that we took for live was not read. It is gone, unless this call wrote it again."""
        if live.position in visit.marked and write:
            return replace(visit, writing={**visit.writing, live.position: live.entry})
        self._entries.pop(visit.prompt.prefix_keys[live.position], None)
        return visit

    def _entry_at(self, visit: Visit, position: int) -> Entry | None:
        return visit.writing.get(position) or self._entries.get(visit.prompt.prefix_keys[position])

    def _renew(
        self, visit: Visit, hit: Match | None, cached: list[tuple[int, int]], read: int, labels: tuple[str, str, str]
    ) -> float:
        """Start the lifetime of each entry that was written or hit. Returns when the last of them expires."""
        latest_expiry, written_through, last = 0.0, read, max(visit.marked)
        for position, tokens in cached:
            entry = self._entry_at(visit, position)
            if entry is None:
                continue
            entry.tokens, entry.ready = tokens, True
            entry.is_counted = entry.is_counted or position == last
            if position not in visit.writing:
                entry.may_have_been_read = True
                if not (hit and position == hit.position):
                    continue  # Whether a deeper hit renews this entry is not documented.
                self._entries.move_to_end(visit.prompt.prefix_keys[position])
            elif tokens > written_through:
                self._awaiting_read.append((entry, UnreadWrite(labels, tokens - written_through)))
                written_through = tokens
            entry.expires = visit.prompt.time + lifetime_of(visit.capability, entry.long)
            latest_expiry = max(latest_expiry, entry.expires)
        return latest_expiry
