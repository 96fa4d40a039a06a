"""A result: what the engine made of a call. Spans, metrics, turns and reports all read this one value."""

from typing import NamedTuple

from msgspec import Struct

from .markers import MarkerCounts
from .record import Outcome, Request


class Culprit(Struct, frozen=True):
    """Where a fault lies, as far as fingerprints show. Whatever is not known is `None`."""

    path: str
    """The place in the request as it was sent, such as `system[0]`."""
    position: int | None = None
    """The block, counted across the whole prompt."""
    old_position: int | None = None
    """The block that stood for it in the call that it was compared with."""
    role: int | None = None
    block_kind: int | None = None
    """Both are numbers from `blocks`."""
    name: str | None = None
    """The tool's or the setting's."""
    line: int | None = None
    offset: int | None = None
    """The line, from 1, and the character, from 0, at which the block's first changed piece starts."""
    stamp: str | None = None
    """`timestamp` or `uuid`, when that piece is one."""
    old_size: int | None = None
    new_size: int | None = None
    """The block's bytes."""


class Fault(Struct, frozen=True):
    """One thing that kept repeated content from being read, with its share of the call's loss."""

    cause: str
    fix: str
    culprit: Culprit
    tokens: int | None = None
    """`None` when the requests show the fault and the usage does not show its size."""
    lost_usd: float | None = None
    remark: str | None = None
    """A few more words, such as the model's minimum."""


class Compared(NamedTuple):
    """The earlier call that a miss was found against."""

    number: int
    """The engine's count of calls, from 1."""
    time: float
    site: str


class Miss(Struct, frozen=True):
    """Content that a call repeated and did not read. Its faults' tokens and dollars add up to its own."""

    faults: tuple[Fault, ...]
    """Never empty. The costliest comes first."""
    tokens: int | None
    lost_usd: float | None = None
    """What following the faults' fixes would have saved on this call."""
    compared_with: Compared | None = None
    apply_saves_usd: float | None = None
    long_lifetime_pays: bool | None = None
    """For `expired`, going by all of the site's calls so far."""
    first_sender: int | None = None
    """For an unchanged prefix that was not read: the engine's number for the call that first sent most of it."""

    @property
    def cause(self) -> str:
        return self.faults[0].cause

    @property
    def path(self) -> str:
        return self.faults[0].culprit.path


class UnreadWrite(NamedTuple):
    """Tokens that an earlier call wrote to the cache, and that expired with no read."""

    labels: tuple[str, str, str]
    """The provider, model and site of that call."""
    tokens: int


class Result(Struct, frozen=True):
    request: Request
    outcome: Outcome
    time: float
    """When the call was sent."""
    miss: Miss | None = None
    undiagnosed: str | None = None
    """Why the call's loss is not known. It can still have a miss that names causes, with no dollars."""
    unread_writes: tuple[UnreadWrite, ...] = ()
    long_lifetime_saves_usd: float | None = None
    """What this call would have saved had its site used the long lifetime. It is negative on most calls."""
    number: int | None = None
    continues: int | None = None
    """The engine's numbers for the call, and for the earlier call of the same conversation."""
    record: str | None = None
    """The id of its record, where a live process sent that as an event."""

    @property
    def marker_counts(self) -> MarkerCounts:
        counts = self.request.marker_counts
        return counts.after_rejection() if self.outcome.markers_rejected else counts
