"""Cache markers, and the gate's decision on whether a call gets ours."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct

Field: TypeAlias = Literal["tools", "system", "messages"]
Lifetime: TypeAlias = Literal["short", "long"]
SentMarkers: TypeAlias = tuple[tuple[int, Lifetime], ...]
"""Markers as they stand in a request: the position of each one's block, and its lifetime."""

APPLY_MARKERS, NO_MARKERS = "apply-markers", "no-markers"


class Marker(NamedTuple):
    """Cache the prompt through `field[index]`."""

    field: Field
    index: int  # type: ignore[assignment]
    lifetime: Lifetime = "short"
    reason: str = ""
    position: int = -1
    """The block that carries it, counted across the whole prompt; -1 for the element's last block."""
    worth: float = 0
    """Markers worth less are dropped first when slots run out."""


class Dropped(Struct, frozen=True):
    """A marker that was planned and left out."""

    marker: Marker
    why: str


class MarkerCounts(NamedTuple):
    existing: int = 0
    planned: int = 0
    applied: int = 0
    dropped: int = 0

    def after_rejection(self) -> "MarkerCounts":
        return self._replace(applied=0, dropped=self.planned)


class Placement(Struct, frozen=True):
    """What became of one call's planned markers."""

    strategy: str
    kept: Sequence[Marker] = ()
    """What the strategy let through: applied, or in a dry run what would have been."""
    dropped: Sequence[Dropped] = ()
    is_applied: bool = False
    explicit: bool = False
    """The cache mode is set too, or would have been, so that the provider adds no marker at the tail."""

    def counts(self, existing: int) -> MarkerCounts:
        kept, dropped = len(self.kept), len(self.dropped)
        return MarkerCounts(existing, kept + dropped, kept if self.is_applied else 0, dropped)

    def after_rejection(self) -> "Placement":
        rejected = [Dropped(marker, "the provider rejected the request") for marker in self.kept]
        return Placement(self.strategy, (), [*rejected, *self.dropped])


class Declared(NamedTuple):
    """What the application told placement of one call, which a replay needs in order to plan it again."""

    limit: int
    """How many leading blocks may be marked."""
    markers: SentMarkers | None = None
    """Those that follow from its injections. With `None`, they are learned."""
    recent_skills: int = 0
    needs_text: bool = False
    """`apply` would split a text or ask the application's own strategy, and neither can be done from a record."""


class Gate(NamedTuple):
    mode: str
    branch: str
    rule: str
