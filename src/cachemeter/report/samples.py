"""The few calls of each site that a report draws: typical prompts, and conversations. It keeps sizes alone."""

from array import array
from typing import NamedTuple, TypeAlias

from ..engine.cache import markers_seen
from ..model.labels import MAX_SITES
from ..model.markers import SentMarkers
from ..model.measurement import KNOWN
from ..model.result import Miss, Result
from ..model.shape import Shape
from ..model.usage import Usage

MAX_STEPS = 40  # of one conversation: as many bars as can be told apart on a phone
# Every conversation is followed for a while, every 4th for longer, and so on up to every 1,024th. Some are then seen
# whole whether they come one at a time or a thousand at once.
_SLOT_STRIDES = (1024, 256, 64, 16, 4, 1)


class Outline(NamedTuple):
    """One prompt, without the fingerprints and pieces that make up most of a shape's memory."""

    time: float
    model: str
    ends: "array[int]"
    roles: bytes
    kinds: bytes
    markers: SentMarkers
    usage: Usage
    fresh: int | None
    """`None` where the usage does not tell writes from fresh input."""
    is_measured: bool
    miss: Miss | None


class Kind(NamedTuple):
    """A site's calls that have the same first cause, or no miss."""

    calls: int
    size: int
    """The sum of their sizes."""
    typical_size: int
    typical: Outline


Step: TypeAlias = tuple[int, float, int | None, int | None, int | None, int | None, float | None, str | None]
"""A call's number, time, input, read, written and fresh tokens, dollars and first cause."""


class SiteSamples(NamedTuple):
    kinds: dict[tuple[str | None, bool], Kind]
    """By first cause, and by whether the calls were measured."""
    conversations: dict[int, list[Step]]
    """By slot."""


def _outline(result: Result, shape: Shape) -> Outline:
    request, measured, blocks = result.request, result.outcome.measured, shape.blocks
    markers: SentMarkers = ()
    if (capability := request.target.capability).mode == "breakpoints":
        sent = request.as_written() if result.outcome.markers_rejected else request
        markers = tuple(markers_seen(sent.shape_as_sent or shape, sent.added, capability).items())
    return Outline(
        result.time, request.target.model_label, blocks.ends, blocks.roles, blocks.kinds, markers,
        measured.usage, measured.fresh, measured.state == KNOWN, result.miss,
    )  # fmt: skip


def _step(result: Result, number: int, cause: str | None) -> Step:
    measured = result.outcome.measured
    usage = measured.usage
    read, write = (usage.read, usage.write) if measured.state == KNOWN else (None, None)
    return number, result.time, usage.input, read, write, measured.fresh, measured.spent, cause


class Samples:
    def __init__(self) -> None:
        self._sites: dict[str, SiteSamples] = {}
        self._openings: dict[str, int] = {}

    def add(self, result: Result) -> None:
        site, shape, outcome = result.request.site, result.request.shape, result.outcome
        if shape is None or outcome.several_passes or (outcome.failed and outcome.measured.usage.input is None):
            return
        if (samples := self._sites.get(site)) is None:
            if len(self._sites) >= MAX_SITES:
                return
            samples = self._sites[site] = SiteSamples({}, {})
        cause = result.miss.cause if result.miss else None
        self._weigh(samples, result, shape, cause)
        if result.number is not None:
            self._follow(site, samples.conversations, _step(result, result.number, cause), result.continues)

    def _weigh(self, samples: SiteSamples, result: Result, shape: Shape, cause: str | None) -> None:
        """The typical call is the one whose size is nearest to the mean so far. Of two as near, it is the later."""
        key, size = (cause, result.outcome.measured.state == KNOWN), shape.blocks.ends[-1]
        if (kind := samples.kinds.get(key)) is None:
            samples.kinds[key] = Kind(1, size, size, _outline(result, shape))
            return
        calls, total, typical_size, typical = kind
        mean = (total + size) / (calls + 1)
        if abs(size - mean) <= abs(typical_size - mean):
            typical_size, typical = size, _outline(result, shape)
        samples.kinds[key] = Kind(calls + 1, total + size, typical_size, typical)

    def _follow(self, site: str, slots: dict[int, list[Step]], step: Step, continues: int | None) -> None:
        if continues is not None and slots:
            for steps in slots.values():
                if steps[-1][0] == continues and len(steps) < MAX_STEPS:
                    steps.append(step)
            return
        openings = self._openings.get(site, 0)
        self._openings[site] = openings + 1
        for stride in _SLOT_STRIDES:
            if openings % stride == 0:
                slots[stride] = [step]
                break

    def snapshot(self) -> dict[str, SiteSamples]:
        return {
            site: SiteSamples(kinds.copy(), {slot: steps.copy() for slot, steps in conversations.items()})
            for site, (kinds, conversations) in self._sites.items()
        }
