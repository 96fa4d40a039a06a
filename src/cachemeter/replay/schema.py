"""The stored form of a record, version 1. `docs/record-format.md` describes it.

These types stand apart from the model's, so that the model can change while stored records still open. A new field
with a default needs no new version. A change of meaning does, and so does a change to a fingerprint or to the cutting.
"""

from typing import Annotated

from msgspec import Meta, Raw, Struct

from ..model.capability import CacheMode
from ..model.markers import Field, Lifetime

VERSION = 1

# The upper bounds are far beyond any call's, and keep a damaged record from overflowing the totals.
Count = Annotated[int, Meta(ge=0, le=10**12)]
Dollars = Annotated[float, Meta(ge=0, le=1e12)]
Moment = tuple[Annotated[float, Meta(ge=0, lt=1e11)], int]
Markers = tuple[tuple[Count, Lifetime], ...]


class _Stored(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Capability(_Stored, frozen=True):
    mode: CacheMode
    max_breakpoints: Count = 4
    fields: tuple[Field, ...] = ("tools", "system", "messages")
    reports_usage: bool = True
    minimum_tokens: Count | None = None
    lifetime_seconds: float = 300
    long_lifetime_seconds: float | None = None
    lookback: Count | None = None
    implicit_breakpoint: bool = False
    rounding_tokens: Count = 0
    bills_writes: bool | None = None
    unread_tail_tokens: Count = 0
    stores_on_second_use: bool = False
    strips_thinking: bool = False
    joins_tool_blocks: bool = False
    automatic_when_unmarked: bool = False
    readable_at_end: bool = False
    marks_whole_messages: bool = False


class Target(_Stored, frozen=True):
    provider: str
    model: str
    host: str
    cache: Capability
    provider_label: str | None = None
    model_label: str | None = None
    """The labels are stored only where they differ from the names."""


class Rates(_Stored, frozen=True):
    input: Dollars
    read: Dollars | None = None
    write: Dollars | None = None
    write_long: Dollars | None = None
    output: Dollars | None = None


class Usage(_Stored, frozen=True):
    state: str
    reason: str | None = None
    problem: str | None = None
    input: Count | None = None
    read: Count | None = None
    write: Count | None = None
    write_short: Count | None = None
    write_long: Count | None = None
    fresh: Count | None = None
    output: Count | None = None
    cost_reason: str | None = None
    spent: Dollars | None = None
    baseline: Dollars | None = None
    rates: Rates | None = None
    spent_at_most: Dollars | None = None
    output_usd: Dollars | None = None
    output_reason: str | None = None
    """A record with neither of these two is from before output was priced."""


class Prompt(_Stored, frozen=True):
    wire: str
    head: tuple[Count, Count]
    """Where the tools and the system prompt end."""
    blocks: list[tuple[Count, Count] | bytes]
    """Each is a run of the parent's blocks, from its start to its stop, or one new block."""
    messages: tuple[Count, list[Count]]
    """How many messages start where the parent's do, and then how far on each further one starts."""
    parent: Count | None = None
    settings: tuple[tuple[str, Field, str], ...] = ()
    markers: Markers = ()
    implicit: Lifetime | None = None
    tool_names: tuple[tuple[Count, str], ...] = ()
    suspects: tuple[tuple[str, Field, str], ...] = ()
    gaps: tuple[tuple[Field, Count, Count], ...] = ()
    refuses_pings: bool = False
    mode_is_fixed: bool = False


class Call(_Stored, frozen=True):
    site: str
    sent: Moment
    target: Raw
    """A `Target`. It is the same on most lines, so it is decoded once."""
    usage: Usage
    started: Moment | None = None
    source: str = "sdk"
    account: str = "0"
    prompt: Prompt | None = None
    no_prompt: str | None = None
    gate: tuple[str, str, str] | None = None
    added: Markers = ()
    marker_counts: tuple[Count, Count, Count, Count] = (0, 0, 0, 0)
    failed: bool = False
    several_passes: bool = False
    markers_rejected: bool = False
    context_cleared: bool = False
    location: str | None = None
    tags: dict[str, str] | None = None
    declared: tuple[Count, Markers | None, Count, bool] | None = None
    blind_spots: tuple[str, ...] = ()
    made_explicit: bool = False


class Version(_Stored, frozen=True):
    """All that every version has."""

    cachemeter: int


class Heading(Version, frozen=True):
    worker: str
    number: Count


class Line(Heading, frozen=True):
    key: str
    ended: Moment
    oldest_in_flight: int | None = None
    service: str | None = None
    release: str | None = None
    not_counted: str | None = None
    call: Call | None = None
