"""What a model's prompt cache does."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, get_args

from .markers import Field

CacheMode = Literal["breakpoints", "automatic", "none", "unknown"]


@dataclass(frozen=True)
class Capability:
    """What a model's cache does. Strategies and diagnosis read this, never a provider's name."""

    mode: CacheMode
    """`breakpoints` caches where a request is marked; `automatic` caches any repeated prefix."""
    max_breakpoints: int = 4
    fields: tuple[Field, ...] = ("tools", "system", "messages")
    """Where markers may be written."""
    reports_usage: bool = True
    minimum_tokens: int | None = None
    lifetime_seconds: float = 300
    long_lifetime_seconds: float | None = None
    lookback: int | None = None
    """How many blocks back from a marker the provider looks for an entry; `None` for no limit."""
    implicit_breakpoint: bool = False
    """The provider marks the end of the prompt by itself, in one of the slots."""
    rounding_tokens: int = 0
    bills_writes: bool | None = None
    marker_key: Literal["cache_control", "prompt_cache_breakpoint"] | None = None
    """The marker's spelling on the chat wire, which has two; `None` for the wire's own."""
    unread_tail_tokens: int = 0
    """An automatic cache may leave so many tokens at the end of a repeated prefix unread."""
    stores_on_second_use: bool = False
    """A prefix that is only part of a prompt is stored once two requests have shared it."""
    strips_thinking: bool = False
    """The provider drops earlier thinking blocks from the prompt at a user turn that is not a tool's result."""
    automatic_when_unmarked: bool = False
    """A request with no marker uses an automatic cache with free writes, and one with any marker does not."""
    readable_at_end: bool = False
    """What a call writes can be read only once its response has ended, and not from its start."""
    marks_whole_messages: bool = False
    """A marker counts as standing at the end of its message."""
    joins_tool_blocks: bool = False
    """The lookback counts a run of tool calls, or of their results, as one block."""

    def __post_init__(self) -> None:
        if self.mode not in get_args(CacheMode):
            raise ValueError(f"mode must be one of {', '.join(get_args(CacheMode))}, not {self.mode!r}")
        if not set(self.fields) <= set(get_args(Field)):
            raise ValueError(f"fields must be among {', '.join(get_args(Field))}, not {self.fields!r}")
        object.__setattr__(self, "fields", tuple(self.fields))  # A list would make it unhashable.

    def as_used(self, *, marked: bool) -> "Capability":
        """The cache that a request meets, which can depend on whether it has any marker."""
        return self if marked or not self.automatic_when_unmarked else _free_cache(self)


@lru_cache(maxsize=64)
def _free_cache(capability: Capability) -> Capability:
    return replace(capability, mode="automatic", long_lifetime_seconds=None, bills_writes=False)
