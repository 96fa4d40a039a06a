"""The one cache behind every wire: entries keyed by a prefix's hash, each with a lifetime."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import xxhash

from .models import AUTOMATIC_STEP, SECONDS, ModelRules
from .prompt import Prompt
from .tokens import Tokenizer

__all__ = ["AUTOMATIC_STEP", "Entry", "PrefixCache", "Usage"]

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


class Prefix(NamedTuple):
    key: int
    tokens: int
    looked_up: bool
    write_lifetime: str | None


class Entry(NamedTuple):
    seconds: int
    last_used: float


@dataclass(frozen=True)
class Lookup:
    usage: Usage
    block_ends: tuple[int, ...]
    new_entries: dict[int, Entry]


class PrefixCache:
    """One account's cache."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._entries: dict[int, Entry] = {}
        self._sent_once: set[int] = set()

    def look_up(self, prompt: Prompt, now: float, *, finds_nothing: bool = False) -> Lookup:
        """Read the longest live prefix. What the request writes stays unreadable until it is stored."""
        block_ends = tuple(accumulate(map(self._tokenizer.count, prompt.blocks)))
        total = max(block_ends, default=0) + TRAILING_TOKENS
        prefixes = [prefix for prefix in self._prefixes(prompt, block_ends) if prefix.tokens >= prompt.rules.minimum]
        if prompt.rules.stores_shared_prefix_late:
            prefixes = self._writing_only_whole_or_shared(prefixes)
        hit = next((prefix for prefix in reversed(prefixes) if prefix.looked_up and self._is_live(prefix, now)), None)
        if finds_nothing:
            hit = None
        read = written_to = long_to = _readable(hit.tokens, total, prompt.rules) if hit else 0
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
        return Lookup(Usage(total, read, written_to - read, long_to - read), block_ends, new_entries)

    def store(self, entries: dict[int, Entry]) -> None:
        self._entries.update(entries)

    def clear(self) -> None:
        self._entries.clear()
        self._sent_once.clear()

    def _writing_only_whole_or_shared(self, prefixes: list[Prefix]) -> list[Prefix]:
        shared = [prefix for prefix in prefixes if prefix.key in self._sent_once]
        self._sent_once.update(prefix.key for prefix in prefixes)
        written = shared[-1:] + prefixes[-1:]
        return [prefix if prefix in written else prefix._replace(write_lifetime=None) for prefix in prefixes]

    def _is_live(self, prefix: Prefix, now: float) -> bool:
        entry = self._entries.get(prefix.key)
        return entry is not None and now - entry.last_used < entry.seconds

    def _prefixes(self, prompt: Prompt, block_ends: tuple[int, ...]) -> Iterator[Prefix]:
        """Every place where an entry can end: steps of tokens in an automatic cache, else the ends of blocks."""
        digest = xxhash.xxh3_128(f"{prompt.model} {prompt.rules.style}".encode())
        start, step = 0, prompt.rules.step
        for index, (block, end) in enumerate(zip(prompt.blocks, block_ends, strict=True)):
            digest.update(f"\0{block.context}\0".encode())
            if prompt.rules.style == "automatic":
                for tokens in range(start - start % step + step, end + 1, step):
                    partial = digest.copy()
                    partial.update(self._tokenizer.opening(block, tokens - start).encode())
                    yield Prefix(partial.intdigest(), tokens, True, prompt.rules.lifetime)
            digest.update(block.identity.encode())
            if index in prompt.lookups or index in prompt.writes:
                yield Prefix(digest.intdigest(), end, index in prompt.lookups, prompt.writes.get(index))
            elif prompt.rules.stores_shared_prefix_late:
                yield Prefix(digest.intdigest(), end, True, prompt.rules.lifetime)
            start = end


def _readable(cached: int, total: int, rules: ModelRules) -> int:
    return cached if total - cached >= rules.unread_tail else max(0, cached - rules.unread_tail)
