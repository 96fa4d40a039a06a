"""Running totals by time. Every call is in one bucket, and the buckets widen as the calls span more time."""

import math
import operator
from typing import NamedTuple, TypeAlias, TypeVar

from ..model import reasons
from ..model.labels import MAX_SITES, OVERFLOW
from ..model.measurement import KNOWN
from ..model.result import Result
from .local_time import on_the_wall

MAX_BUCKETS = 75  # three days by the hour, and still a few pixels each on a phone
MAX_RELEASE_CELLS = 20 * MAX_BUCKETS  # twenty services, all running throughout

DAY = 86_400
# In milliseconds. Each divides the next, so buckets merge whole. After the last, they double.
_WIDTHS = (
    *(10, 50, 100, 500),
    *(1000 * seconds for seconds in (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 7200, 21_600, 43_200, DAY, 7 * DAY)),
)
FIRST_MONDAY = 4 * DAY  # where buckets are counted from, so that a week's starts on a Monday

K = TypeVar("K")


class Sums(NamedTuple):
    """Each sum has a count of the calls that it covers, so that a sum over none is not taken for a zero."""

    calls: int
    billed_calls: int
    """All but those that failed before any usage."""
    silent_calls: int
    """They succeeded, and reported no input."""
    input: int
    measured_calls: int
    measured_input: int
    read: int
    priced_calls: int
    spent: float
    bounded_calls: int
    """They are priced, or have an upper bound."""
    unpriced_at_most: float
    judged_calls: int
    lost: float


# Plain tuples with the fields of `Sums`, which are quicker to make.
Cell: TypeAlias = tuple[float, ...]
ReleaseName: TypeAlias = tuple[str | None, str]
"""A service and its release."""


def plus(one: Cell, other: Cell | None) -> Cell:
    return one if other is None else tuple(map(operator.add, one, other))


class Buckets(NamedTuple):
    """They go by the local clock, so that a day's bucket is that day of `--by day`. `first_seen` is in real time."""

    width: int
    """In milliseconds."""
    by_site: dict[tuple[int, str], Cell]
    by_release: dict[tuple[int, ReleaseName], Cell]
    first_seen: dict[tuple[int, ReleaseName], float]

    def number(self, time: float) -> int:
        return int((time - FIRST_MONDAY) * 1000 // self.width)

    def start(self, number: int) -> float:
        return FIRST_MONDAY + number * self.width / 1000

    def widened(self, earliest: float, latest: float, most: int = MAX_BUCKETS) -> "Buckets":
        """With the narrowest buckets that span these times."""
        wider = self
        while wider.number(latest) - wider.number(earliest) >= most:
            wider = wider._replace(width=next((each for each in _WIDTHS if each > wider.width), 2 * wider.width))
        if (factor := wider.width // self.width) == 1:
            return self
        latest_first = sorted(self.first_seen.items(), key=operator.itemgetter(1), reverse=True)
        first_seen = {(number // factor, name): time for (number, name), time in latest_first}
        return Buckets(wider.width, _merged(self.by_site, factor), _merged(self.by_release, factor), first_seen)


def _merged(cells: dict[tuple[int, K], Cell], factor: int) -> dict[tuple[int, K], Cell]:
    merged: dict[tuple[int, K], Cell] = {}
    for (number, name), cell in cells.items():
        merged[number // factor, name] = plus(cell, merged.get((number // factor, name)))
    return merged


def _cell(result: Result, lost: float | None) -> Cell:
    measured = result.outcome.measured
    size, spent, at_most = measured.usage.input, measured.spent, measured.spent_at_most
    is_measured, is_priced = int(measured.state == KNOWN), int(measured.cost_reason is None)
    is_free = size is None and measured.reason == reasons.CALL_FAILED
    return (
        1, int(not is_free), int(size is None and not is_free), size or 0,
        is_measured, is_measured and (size or 0), is_measured and (measured.usage.read or 0),
        is_priced, spent or 0, is_priced or int(at_most is not None), at_most or 0,
        int(lost is not None), lost or 0,
    )  # fmt: skip


class Timeline:
    """As in a tally, each sum is one store, so no exception can split it."""

    def __init__(self) -> None:
        self._buckets = Buckets(_WIDTHS[0], {}, {}, {})
        self._sites: set[str] = set()
        self._earliest, self._latest = math.inf, -math.inf
        self._first = self._last = 0

    def add(self, result: Result, lost: float | None) -> None:
        """`lost` is `None` when the call's loss is not known."""
        time, request, buckets = result.time, result.request, self._buckets
        number = buckets.number(wall := on_the_wall(time))
        if not (self._first <= number <= self._last and buckets.by_site):
            buckets = self._make_room(wall)
            number = buckets.number(wall)
        site, worker, cell = request.site, request.worker, _cell(result, lost)
        if site not in self._sites:
            site = site if len(self._sites) < MAX_SITES else OVERFLOW
            self._sites.add(site)
        buckets.by_site[number, site] = plus(cell, buckets.by_site.get((number, site)))
        if worker.release:
            key = number, (worker.service, worker.release)
            if (earlier := buckets.by_release.get(key)) or len(buckets.by_release) < MAX_RELEASE_CELLS:
                if time < buckets.first_seen.get(key, math.inf):
                    buckets.first_seen[key] = time
                buckets.by_release[key] = plus(cell, earlier)

    def _make_room(self, time: float) -> Buckets:
        self._earliest, self._latest = min(self._earliest, time), max(self._latest, time)
        buckets = self._buckets.widened(self._earliest, self._latest)
        self._buckets, self._first, self._last = buckets, buckets.number(self._earliest), buckets.number(self._latest)
        return buckets

    def snapshot(self) -> Buckets:
        width, by_site, by_release, first_seen = self._buckets
        return Buckets(width, by_site.copy(), by_release.copy(), first_seen.copy())
