"""The one cache behind every wire: entries keyed by a prefix's hash, each with a lifetime."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import xxhash

from .models import SECONDS
from .prompt import Prompt

AUTOMATIC_STEP = 128
# The opening of the assistant's turn follows the last block, so no marker covers it.
TRAILING_TOKENS = 3


@dataclass(frozen=True)
class Usage:
    input: int = 0
    read: int = 0
    write: int = 0
    """Tokens billed as written, those with the long lifetime included."""
    write_long: int = 0

    @property
    def fresh(self) -> int:
        return self.input - self.read - self.write


@dataclass(frozen=True)
class Prefix:
    key: int
    tokens: int
    looked_up: bool
    write_lifetime: str | None


@dataclass(frozen=True)
class Entry:
    seconds: int
    last_used: float


@dataclass(frozen=True)
class Lookup:
    usage: Usage
    block_ends: tuple[int, ...]
    new_entries: dict[int, Entry]


class PrefixCache:
    def __init__(self, chars_per_token: float) -> None:
        self._chars_per_token = chars_per_token
        self._entries: dict[int, Entry] = {}

    def look_up(self, prompt: Prompt, now: float) -> Lookup:
        """Read the longest live prefix. What the request writes stays unreadable until it is stored."""
        block_ends = tuple(accumulate(math.ceil(len(block.text) / self._chars_per_token) for block in prompt.blocks))
        prefixes = [prefix for prefix in self._prefixes(prompt, block_ends) if prefix.tokens >= prompt.rules.minimum]
        hit = next((prefix for prefix in reversed(prefixes) if prefix.looked_up and self._is_live(prefix, now)), None)
        read = written_to = long_to = hit.tokens if hit else 0
        new_entries = {}
        for prefix in prefixes:
            if prefix is hit or (prefix.write_lifetime and prefix.tokens <= read and self._is_live(prefix, now)):
                self._entries[prefix.key] = Entry(self._entries[prefix.key].seconds, now)
            elif prefix.write_lifetime:
                new_entries[prefix.key] = Entry(SECONDS[prefix.write_lifetime], now)
                if prompt.rules.style != "automatic":
                    written_to = max(written_to, prefix.tokens)
                    if prefix.write_lifetime == prompt.rules.long_lifetime:
                        long_to = written_to
        total = max(block_ends, default=0) + TRAILING_TOKENS
        return Lookup(Usage(total, read, written_to - read, long_to - read), block_ends, new_entries)

    def store(self, entries: dict[int, Entry]) -> None:
        self._entries.update(entries)

    def clear(self) -> None:
        self._entries.clear()

    def _is_live(self, prefix: Prefix, now: float) -> bool:
        entry = self._entries.get(prefix.key)
        return entry is not None and now - entry.last_used < entry.seconds

    def _prefixes(self, prompt: Prompt, block_ends: tuple[int, ...]) -> Iterator[Prefix]:
        """Every place where an entry can end: steps of tokens in an automatic cache, else the ends of blocks."""
        digest = xxhash.xxh3_128(prompt.model.encode())
        start = 0
        for index, (block, end) in enumerate(zip(prompt.blocks, block_ends, strict=True)):
            digest.update(f"\0{block.context}\0".encode())
            if prompt.rules.style == "automatic":
                for tokens in range(start - start % AUTOMATIC_STEP + AUTOMATIC_STEP, end + 1, AUTOMATIC_STEP):
                    partial = digest.copy()
                    partial.update(block.text[: math.ceil((tokens - start) * self._chars_per_token)].encode())
                    yield Prefix(partial.intdigest(), tokens, True, prompt.rules.lifetime)
            digest.update(block.text.encode())
            if index in prompt.lookups or index in prompt.writes:
                yield Prefix(digest.intdigest(), end, index in prompt.lookups, prompt.writes.get(index))
            start = end
