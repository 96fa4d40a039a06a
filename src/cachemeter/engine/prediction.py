"""The usage that a provider would report, for where none answers: in a test, or in a forecast.

`cache` holds what counts have shown of a real provider's entries. This stands in for the provider itself.
"""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from msgspec import Struct

from ..bounded import BoundedDict
from ..model.blocks import common_prefix
from ..model.shape import Setting, Shape
from ..model.usage import Usage
from . import tuning
from .cache import Visit, lifetime_of
from .edits import compare_pieces
from .hindrances import is_not_stored_yet, is_out_of_reach
from .history import Comparison, Remembered
from .ruler import Ruler

T = TypeVar("T")


class Stored(Struct, frozen=True):
    lifetime_seconds: float
    expires: float


class ReadLimits(Struct, frozen=True):
    """What is known of a call's read whatever its markers, in tokens."""

    least: int = 0
    most: int | None = None


NO_LIMITS = ReadLimits()


class Served(Struct, frozen=True):
    usage: Usage
    written: dict[int, Stored]
    """By prefix key. Others can read them once the response has started."""


class ProviderCache:
    """A provider that caches at markers. Of a visit it uses the prompt, the capability and the markers."""

    def __init__(self, most_entries: int) -> None:
        self._entries: BoundedDict[int, Stored] = BoundedDict(most_entries)

    def find(self, visit: Visit) -> int:
        """How many blocks the deepest live entry within a marker's reach has. It changes nothing."""
        now = visit.prompt.time
        found = in_reach(visit, self._entries)
        return next((position + 1 for position, entry in found if entry.expires > now), 0)

    def serve(self, visit: Visit, ruler: Ruler, limits: ReadLimits = NO_LIMITS) -> Served:
        """Reading an entry, or marking one inside what is read, starts its lifetime again."""
        keys, now, blocks = visit.prompt.prefix_keys, visit.prompt.time, self.find(visit)
        usage, written = count_at_markers(visit, ruler, ruler.tokens(blocks), limits), {}
        if blocks:
            self._renew(keys[blocks - 1], now)
        for position, lifetime in visit.marked.items():
            tokens, entry = ruler.tokens(position + 1), self._entries.get(keys[position])
            if entry and entry.expires > now and tokens <= (usage.read or 0):
                self._renew(keys[position], now)
            elif tokens >= minimum_of(visit):
                seconds = lifetime_of(visit.capability, lifetime == "long")
                written[keys[position]] = Stored(seconds, now + seconds)
        return Served(usage, written)

    def store(self, served: Served) -> None:
        for key, entry in served.written.items():
            self._entries.pop(key, None)
            self._entries[key] = entry

    def forget_expired(self, now: float) -> None:
        self._entries.drop_oldest_while(lambda entry: entry.expires <= now)

    def _renew(self, key: int, now: float) -> None:
        seconds = self._entries.pop(key).lifetime_seconds
        self._entries[key] = Stored(seconds, now + seconds)


def in_reach(visit: Visit, by_prefix_key: Mapping[int, T]) -> Iterator[tuple[int, T]]:
    """What the provider finds by looking back from the markers, with its position, deepest first."""
    keys = visit.prompt.prefix_keys
    for position in reversed(range(min(visit.prompt.known, max(visit.marked, default=-1) + 1))):
        if keys[position] in by_prefix_key and not is_out_of_reach(visit, position):
            yield position, by_prefix_key[keys[position]]


def minimum_of(visit: Visit) -> int:
    return visit.capability.minimum_tokens or tuning.USUAL_MINIMUM_TOKENS


def count_at_markers(visit: Visit, ruler: Ruler, found: int, limits: ReadLimits) -> Usage:
    """The usage of a call that finds so many tokens in the cache. It writes from there to its last marker."""
    cached = cached_long = 0
    for position, lifetime in visit.marked.items():
        if (tokens := ruler.tokens(position + 1)) >= minimum_of(visit):
            cached = max(cached, tokens)
            cached_long = max(cached_long, tokens) if lifetime == "long" else cached_long
    read = max(found if limits.most is None else min(found, limits.most), min(limits.least, cached))
    write, long = max(cached - read, 0), max(cached_long - read, 0)
    return Usage(ruler.tokens(visit.prompt.shape.layout.length), read, write, write - long, long)


def predict(visit: Visit, provider: ProviderCache, ruler: Ruler) -> Usage:
    """For a call that is answered at once. A cache whose rules are not known is taken to be an automatic one."""
    if visit.capability.mode == "breakpoints":
        served = provider.serve(visit, ruler)
        provider.store(served)
        return served.usage
    size = ruler.tokens(visit.prompt.shape.layout.length)
    return Usage(size, 0 if visit.capability.mode == "none" else _read_automatically(visit, ruler), 0)


def _read_automatically(visit: Visit, ruler: Ruler) -> int:
    prompt, capability, closest = visit.prompt, visit.capability, visit.prompt.closest
    blocks = prompt.repeated
    if closest and (closest.number in prompt.unanswered or is_not_stored_yet(visit, closest)):
        blocks = min(blocks, closest.known)
    tokens = ruler.tokens(blocks)
    if blocks == prompt.known < prompt.shape.layout.length:
        tokens += round(_shared_opening(prompt, capability.lifetime_seconds) * ruler.between(blocks, blocks + 1))
    tokens -= capability.unread_tail_tokens
    tokens -= tokens % (capability.rounding_tokens or 1)
    return tokens if tokens >= (capability.minimum_tokens or 0) else 0


def _shared_opening(prompt: Comparison, lifetime_seconds: float) -> float:
    """The share of the first unknown block with which an earlier prompt's block in the same place opened too."""
    position, best = prompt.known, 0.0
    pieces = prompt.shape.blocks.pieces[position]
    for earlier in {*prompt.relatives, *prompt.recent}:
        is_live = earlier.number not in prompt.unanswered and prompt.time - earlier.time <= lifetime_seconds
        # A block with the same pieces differs in its role or its key order, and so from its start.
        if is_live and _leads_to_the_same_block(prompt, earlier) and earlier.shape.blocks.pieces[position] != pieces:
            edit = compare_pieces(earlier.shape.blocks.pieces[position], pieces)
            best = max(best, edit.offset / max(edit.new_characters, 1))
    return best


def _leads_to_the_same_block(prompt: Comparison, earlier: Remembered) -> bool:
    new, old, position = prompt.shape, earlier.shape, prompt.known
    return (
        earlier.origin[1:] == prompt.origin[1:]
        and position < old.layout.length
        and common_prefix(old.blocks.fingerprints, new.blocks.fingerprints) >= position
        and _settings_through(old, position) == _settings_through(new, position)
    )


def _settings_through(shape: Shape, position: int) -> set[Setting]:
    return {setting for setting in shape.settings if shape.layout.segment_start(setting.segment) <= position}
