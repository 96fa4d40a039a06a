"""Running totals of calls. Reports and metrics are both folded from these."""

import operator
from collections import Counter, deque
from typing import NamedTuple, TypeVar

from ..model.causes import COLD_START
from ..model.labels import OVERFLOW
from ..model.measurement import KNOWN
from ..model.reasons import NO_RATE
from ..model.result import Fault, Miss, Result
from .culprits import identity
from .samples import Samples, SiteSamples
from .timeline import Buckets, Timeline

MAX_GROUPS = 2_000
MAX_FAULTS = 2 * MAX_GROUPS
MAX_ROWS = 1_000
# Results wait to be added. A batch takes half the time, and a short turn whose report is never asked for takes none.
_MOST_WAITING = 32

Number = TypeVar("Number", int, float)


class Group(NamedTuple):
    """What calls must share to be summed together."""

    provider: str
    model: str
    site: str
    source: str
    mode: str | None
    branch: str | None
    rule: str | None
    state: str
    reason: str | None
    cost_reason: str | None
    has_input: bool
    has_write: bool
    has_fresh: bool
    is_cold_start: bool
    undiagnosed: str | None
    """Why a measured call was not checked for a miss."""
    has_baseline: bool
    has_spent_at_most: bool
    has_long_lifetime: bool
    has_output: bool
    output_reason: str | None
    """Why the output was not priced."""

    @property
    def is_diagnosed(self) -> bool:
        return self.state == KNOWN and self.undiagnosed is None

    @property
    def loss_reason(self) -> str | None:
        """Why the dollars that these calls lost are not known."""
        return self.cost_reason or self.undiagnosed


class Amounts(NamedTuple):
    """Its group says which of these were measured. The others are 0 so that they add up, and are never shown."""

    calls: int
    input: int
    read: int
    write: int
    fresh: int
    spent: float
    baseline: float
    spent_at_most: float
    lost_usd: float
    long_lifetime_saves: float
    existing: int
    planned: int
    applied: int
    dropped: int
    output: int
    output_usd: float


class Share(NamedTuple):
    """What some calls lost to one fault, or to one cause. A sum is `None` until a call has a figure for it."""

    calls: int
    tokens: int | None
    lost_usd: float | None

    def plus(self, other: "Share | None") -> "Share":
        if other is None:
            return self
        return Share(self.calls + other.calls, _add(self.tokens, other.tokens), _add(self.lost_usd, other.lost_usd))


def _add(one: Number | None, other: Number | None) -> Number | None:
    return other if one is None else one if other is None else one + other


class FaultKey(NamedTuple):
    """What makes a fault the same one from call to call, at one site."""

    cause: str
    culprit: object


class Line(NamedTuple):
    """What a tally keeps of one result."""

    group: Group
    amounts: Amounts
    time: float
    miss: Miss | None
    faults: tuple[tuple[FaultKey, Fault, Share], ...]
    location: str | None


def _faults(result: Result, miss: Miss, group: Group) -> tuple[tuple[FaultKey, Fault, Share], ...]:
    """A fault that shows in several blocks of one call is still one fault, on one call."""
    found: dict[FaultKey, tuple[FaultKey, Fault, Share]] = {}
    for fault in miss.faults:
        key = FaultKey(fault.cause, identity(fault, result.request.shape))
        lost_usd = 0.0 if fault.cause == COLD_START or fault.tokens == 0 else None
        if group.loss_reason:
            lost_usd = None
        elif fault.lost_usd is not None:
            lost_usd = fault.lost_usd
        _, first, earlier = found.get(key, (key, fault, None))
        found[key] = key, first, Share(0 if earlier else 1, fault.tokens, lost_usd).plus(earlier)
    return tuple(found.values())


def line_of(result: Result) -> Line:
    request, measured, miss, undiagnosed = result.request, result.outcome.measured, result.miss, result.undiagnosed
    usage, known = measured.usage, measured.state == KNOWN
    is_cold_start = miss is not None and all(fault.cause == COLD_START for fault in miss.faults)
    if miss and miss.lost_usd is None and miss.tokens != 0 and not is_cold_start and measured.cost_reason is None:
        undiagnosed = undiagnosed or NO_RATE  # there is no read rate to compare with
    mode, branch, rule = request.gate or (None, None, None)
    group = Group(
        request.target.provider_label, request.target.model_label, request.site, request.source,
        mode, branch, rule, measured.state, measured.reason, measured.cost_reason,
        usage.input is not None, known and usage.write is not None, measured.fresh is not None,
        is_cold_start, undiagnosed, measured.baseline is not None, measured.spent_at_most is not None,
        result.long_lifetime_saves_usd is not None, usage.output is not None, measured.output_reason,
    )  # fmt: skip
    read, write = (usage.read or 0, usage.write or 0) if known else (0, 0)
    amounts = Amounts(
        1, usage.input or 0, read, write, measured.fresh or 0, measured.spent or 0, measured.baseline or 0,
        measured.spent_at_most or 0, (miss and miss.lost_usd) or 0, result.long_lifetime_saves_usd or 0,
        *result.marker_counts, usage.output or 0, measured.output_usd or 0,
    )  # fmt: skip
    return Line(group, amounts, result.time, miss, _faults(result, miss, group) if miss else (), request.location)


class CauseGroup(NamedTuple):
    origin: tuple[str, str, str, str]
    """The provider, model, site and source."""
    cause: str
    is_first: bool
    """Each call that missed has one first cause, its costliest."""


class Tally:
    """Exact totals in bounded memory: past `MAX_GROUPS`, new groups lose their names and not their counts.

    One thread at a time may add. Each sum is one store, so any thread may read, and no exception can split it.
    """

    def __init__(self) -> None:
        self._sums: dict[Group, Amounts] = {}
        self._causes: dict[CauseGroup, Share] = {}

    def add(self, line: Line) -> None:
        group, earlier = line.group, self._sums.get(line.group)
        if earlier is None and len(self._sums) >= MAX_GROUPS:
            group = group._replace(provider=OVERFLOW, model=OVERFLOW, site=OVERFLOW)
            earlier = self._sums.get(group)
        self._sums[group] = Amounts._make(map(operator.add, earlier, line.amounts)) if earlier else line.amounts
        if line.faults:
            self._add_causes(group, line)

    def _add_causes(self, group: Group, line: Line) -> None:
        shares: dict[str, Share] = {}
        for (cause, _), _, share in line.faults:
            shares[cause] = share.plus(shares[cause])._replace(calls=1) if cause in shares else share
        for rank, (cause, share) in enumerate(shares.items()):
            key = CauseGroup(group[:4], cause, rank == 0)
            self._causes[key] = share.plus(self._causes.get(key))

    def causes(self) -> list[tuple[CauseGroup, Share]]:
        return list(self._causes.copy().items())

    def totals(self) -> list[tuple[Group, Amounts]]:
        return list(self._sums.copy().items())


class FaultGroup(NamedTuple):
    """What one fault's calls must share to be summed together."""

    site: str
    key: FaultKey
    fix: str
    loss_reason: str | None
    is_measured: bool


class FaultSums(NamedTuple):
    share: Share
    latest: Fault
    line: Line
    """The call that had the latest."""
    first: tuple[float, str | None]
    """The time and the release of the first call that had it."""


class Snapshot(NamedTuple):
    """A ledger at one moment."""

    totals: list[tuple[Group, Amounts]]
    lines: list[Line]
    faults: list[tuple[FaultGroup, FaultSums]]
    first_time: float | None
    not_counted: tuple[tuple[str, int], ...]
    buckets: Buckets
    samples: dict[str, SiteSamples]


class Ledger:
    """What a report is made from: a tally, the latest calls, and the sums of each fault."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._tally = Tally()
        self._lines: deque[Line] = deque(maxlen=MAX_ROWS)
        self._faults: dict[FaultGroup, FaultSums] = {}
        self._first_time: float | None = None
        self._not_counted: Counter[str] = Counter()
        self._timeline, self._samples = Timeline(), Samples()
        self._waiting: deque[tuple[Line, Result]] = deque()

    def add(self, line: Line, result: Result) -> None:
        """`line` is the result's."""
        self._waiting.append((line, result))
        if len(self._waiting) >= _MOST_WAITING:
            self._add_waiting()

    def _add_waiting(self) -> None:
        while self._waiting:
            self._add(*self._waiting.popleft())

    def _add(self, line: Line, result: Result) -> None:
        self._tally.add(line)
        self._lines.append(line)
        if self._first_time is None or line.time < self._first_time:
            self._first_time = line.time
        for key, fault, share in line.faults:
            reason = None if share.lost_usd is not None else line.group.loss_reason or NO_RATE
            group = FaultGroup(line.group.site, key, fault.fix, reason, line.group.state == KNOWN)
            if group not in self._faults and len(self._faults) >= MAX_FAULTS:
                group = group._replace(site=OVERFLOW, key=FaultKey(key.cause, None), fix="")
            earlier = self._faults.get(group)
            first = earlier.first if earlier else (line.time, result.request.worker.release)
            self._faults[group] = FaultSums(share.plus(earlier.share if earlier else None), fault, line, first)
        self._timeline.add(result, None if line.group.loss_reason else line.amounts.lost_usd)
        self._samples.add(result)

    def note_not_counted(self, reason: str) -> None:
        self._not_counted[reason] += 1

    def snapshot(self) -> Snapshot:
        self._add_waiting()
        not_counted = tuple(self._not_counted.most_common())
        return Snapshot(
            self._tally.totals(), list(self._lines), list(self._faults.items()), self._first_time, not_counted,
            self._timeline.snapshot(), self._samples.snapshot(),
        )  # fmt: skip
