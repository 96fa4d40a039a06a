"""A request as a cache sees it, whichever wire it came on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from .media import Media, media_in
from .models import SECONDS, ModelRules

Json = dict[str, Any]

MAX_MARKERS = 4
LOOKBACK_POSITIONS = 20


class Rejected(Exception):
    """The provider refuses the request."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Marker:
    """A marker that the request carried."""

    path: str
    """The element it closes, such as ``system[0]`` or ``messages[3]``."""
    block: int
    """That block's index in the whole prompt."""
    lifetime: str


@dataclass(frozen=True)
class Block:
    path: str
    text: str
    context: str = ""
    """What must also match for a hit but costs no tokens: the role, and settings that apply from here on."""
    joins_previous: bool = False
    """Whether lookback counts this block and the one before it as one position."""
    media: tuple[Media, ...] = ()
    """Documents and images, whose tokens come on top of the text's."""

    @property
    def identity(self) -> str:
        return "\0".join([self.text, *(media.source for media in self.media)])


@dataclass
class Prompt:
    model: str
    rules: ModelRules
    blocks: list[Block] = field(default_factory=list)
    markers: list[Marker] = field(default_factory=list)
    lookups: set[int] = field(default_factory=set)
    """The blocks at whose end the provider looks for an entry."""
    writes: dict[int, str] = field(default_factory=dict)
    """The blocks at whose end it leaves one, with the lifetime."""
    applied_edits: list[Json] | None = None
    """What context editing did, when the request asked for it."""
    may_miss: bool = False
    """It goes to a free cache, which promises no hit."""

    def mark(self, lifetime: str, block: int | None = None) -> None:
        """Note a marker, by default on the latest block."""
        if not self.blocks:
            raise Rejected("There is nothing to cache before this marker.")
        if lifetime not in (self.rules.lifetime, self.rules.long_lifetime):
            raise Rejected(f"{self.model} does not support the cache ttl {lifetime!r}.")
        index = len(self.blocks) - 1 if block is None else block
        self.markers.append(Marker(self.blocks[index].path, index, lifetime))

    def cache_at_markers(self) -> None:
        """Apply the rules that ``cache_control`` and ``cachePoint`` share."""
        if len(self.markers) > MAX_MARKERS:
            raise Rejected(f"A maximum of {MAX_MARKERS} cache markers may be provided. Found {len(self.markers)}.")
        seconds = [SECONDS[marker.lifetime] for marker in self.markers]
        if seconds != sorted(seconds, reverse=True):
            raise Rejected("A ttl='1h' cache marker must not come after a ttl='5m' one.")
        if self.rules.when_unmarked and not self.markers:
            self.rules, self.may_miss = self.rules.when_unmarked, True
        for marker in self.markers if self.rules.style != "automatic" else ():
            block = self._end_of_message(marker) if self.rules.whole_messages else marker.block
            self.writes.setdefault(block, marker.lifetime)
            self.lookups.update(self._look_back_from(block))

    def _end_of_message(self, marker: Marker) -> int:
        same = "system" if marker.path.startswith("system") else marker.path
        return max(index for index, block in enumerate(self.blocks) if block.path.startswith(same))

    def _look_back_from(self, block: int) -> Iterator[int]:
        positions = 0
        while block >= 0 and positions < LOOKBACK_POSITIONS:
            yield block
            positions += not self.blocks[block].joins_previous
            block -= 1


def spell(value: object) -> str:
    """JSON in the order it was sent: to a cache, the same keys in another order are other tokens."""
    return orjson.dumps(value).decode()


def block_of(path: str, part: Json, context: str) -> Block:
    """A part that is not plain text: a document, an image, or anything else as its JSON."""
    media = media_in(part)
    return Block(path, "", context, media=(media,)) if media else Block(path, spell(part), context)


def without(mapping: Json, *keys: str) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}


def as_parts(content: str | list[Json] | None) -> list[Json]:
    """A string means the same as one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []
