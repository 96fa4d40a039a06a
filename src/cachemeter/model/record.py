"""A record: all that the engine may know of a call. It is frozen, and holds no prompt text."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from .markers import Declared, Gate, MarkerCounts, SentMarkers
from .measurement import Measurement
from .shape import Shape
from .tags import Tags
from .target import Target

PATCHED = "sdk"


def record_id(worker: str, number: int) -> str:
    """How a span names the record of its call."""
    return f"rec_{worker}_{number}"


class Worker(Struct, frozen=True):
    """One process, for as long as it is instrumented."""

    name: str
    service: str | None = None
    release: str | None = None
    key: str = ""
    """For a stored record: the name of the key that its fingerprints are under."""


class Request(Struct, frozen=True):
    """What is known of a call when it is sent."""

    worker: Worker
    site: str
    target: Target
    account: int = 0
    """A fingerprint of the host and the API key, since each has a cache of its own."""
    source: str = PATCHED
    """`PATCHED`, or the scope of the instrumentation whose span described the call."""
    shape: Shape | None = None
    no_shape_reason: str | None = None
    gate: Gate | None = None
    added: SentMarkers = ()
    """The markers that cachemeter added to the request."""
    marker_counts: MarkerCounts = MarkerCounts()
    location: str | None = None
    """The call site's file and line."""
    tags: Tags = ()
    declared: Declared | None = None
    blind_spots: tuple[str, ...] = ()
    """For a call from another tool's log: codes from `reasons` for what that log does not show."""
    made_explicit: bool = False
    """cachemeter set the cache mode, which switches off the provider's own marker at the tail."""

    @property
    def shape_as_sent(self) -> Shape | None:
        return replace(self.shape, implicit=None) if self.shape and self.made_explicit else self.shape

    def as_written(self) -> "Request":
        """Without what cachemeter added."""
        return replace(self, added=(), made_explicit=False)


class Outcome(Struct, frozen=True):
    """What is known of a call when it ends."""

    measured: Measurement
    failed: bool = False
    several_passes: bool = False
    """The provider ran tools of its own, so the counts cover more than the prompt that was sent."""
    markers_rejected: bool = False
    """The provider refused our markers, and the caller's own request went instead."""
    not_counted: str | None = None
    """Why the call stays out of every total, as when a response cache answered it."""
    context_cleared: bool = False
    """The provider says that it removed earlier content from the prompt."""


class Moment(NamedTuple):
    time: float
    tick: int
    """From a clock that never steps back or stands still. It gives the exact order of one worker's events."""


class Record(Struct, frozen=True):
    request: Request
    outcome: Outcome
    sent: Moment
    started: Moment | None
    """When the response started, if that was before its end."""
    ended: Moment


class UnmeteredRequest(Struct, frozen=True):
    """A billed request that is no call, such as a batch. A report says that it was sent."""

    worker: Worker
    reason: str
    moment: Moment
