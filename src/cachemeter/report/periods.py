"""A report's figures over time: each period, and each release."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

from ..model.claim import Claim, Known, Unknown
from .figures import REAL_SHARE
from .local_time import moment_of
from .timeline import Buckets, Cell, Sums, plus

_CALLS_IN_A_PERIOD = 10  # On average. With fewer, a chart shows single calls and not their trend.
_FEWEST_FOR_A_CHART = 30  # A width can be seven times the one before, so this leaves five periods or more.
_TERMINAL_LINES = 12
_LEAST_SPAN = 60  # seconds
_NOTHING: Cell = (0,) * len(Sums._fields)


class Period(NamedTuple):
    """The calls that were sent in `seconds` from `start`. Its figures mean what the report's do."""

    start: float
    seconds: float
    calls: int
    hit_rate: Claim[float]
    hit_rate_lower_bound: Claim[float]
    spent_usd: Claim[float]
    spent_usd_upper_bound: Claim[float]
    lost_usd: Claim[float]
    much_is_unmeasured: bool
    much_is_unpriced: bool
    lost_is_lower_bound: bool


class Release(NamedTuple):
    """One stretch in which a release ran. One that is rolled back to has another."""

    service: str | None
    release: str
    first_seen: float
    calls: int
    hit_rate: Claim[float]
    hit_rate_lower_bound: Claim[float]
    much_is_unmeasured: bool
    spent_usd_per_call: Claim[float]
    """On the input of its priced calls."""


def _total(cells: Iterable[Cell]) -> Sums:
    return Sums._make(reduce(plus, cells, _NOTHING))


def _over(value: float, calls: int, sums: Sums, lacking: str) -> Claim[float]:
    if not calls:
        return Unknown(f"none of these calls was {lacking}" if sums.calls else "there were no calls")
    return Known(value, f"{calls:,} of {sums.calls:,} calls")


def _hit_rate(sums: Sums) -> Claim[float]:
    if sums.measured_calls and not sums.measured_input:
        return Unknown("the measured calls had no input tokens")
    return _over(sums.read / (sums.measured_input or 1), sums.measured_calls, sums, "measured")


def _hit_rates(sums: Sums) -> dict[str, Any]:
    """A call that reported no input is taken to be as large as the others."""
    rate = lowest = _hit_rate(sums)
    if rate.is_known and sums.silent_calls:
        lowest = Unknown(f"{sums.silent_calls:,} of the calls that succeeded reported no input")
    elif rate.is_known:
        lowest = Known(sums.read / sums.input, "reads over all input, measured or not")
    measured_share = (
        sums.measured_input * (sums.billed_calls - sums.silent_calls) / (sums.input * sums.billed_calls or 1)
    )
    return {
        "hit_rate": rate,
        "hit_rate_lower_bound": lowest,
        "much_is_unmeasured": sums.measured_calls < sums.billed_calls and 1 - measured_share >= REAL_SHARE,
    }


def _spent_at_most(sums: Sums) -> Claim[float]:
    if unbounded := sums.billed_calls - sums.bounded_calls:
        return Unknown(f"{unbounded:,} of the calls had no input count or no rate for it")
    return _over(sums.spent + sums.unpriced_at_most, sums.bounded_calls, sums, "priced")


def _period(start: float, seconds: float, sums: Sums) -> Period:
    has_unbounded_calls = sums.billed_calls - sums.bounded_calls > REAL_SHARE * sums.billed_calls
    return Period(
        start,
        seconds,
        sums.calls,
        spent_usd=_over(sums.spent, sums.priced_calls, sums, "priced"),
        spent_usd_upper_bound=_spent_at_most(sums),
        lost_usd=_over(sums.lost, sums.judged_calls, sums, "diagnosed and priced"),
        much_is_unpriced=has_unbounded_calls or sums.unpriced_at_most > REAL_SHARE * sums.spent,
        lost_is_lower_bound=sums.judged_calls < sums.billed_calls,
        **_hit_rates(sums),
    )


def periods(buckets: Buckets) -> tuple[Period, ...]:
    """From the first call to the last, the empty ones too."""
    cells = defaultdict(list)
    for (number, _), cell in buckets.by_site.items():
        cells[number].append(cell)
    totals = {number: _total(cells[number]) for number in range(min(cells, default=0), max(cells, default=-1) + 1)}
    seconds = buckets.width / 1000
    return tuple(_period(moment_of(buckets.start(number)), seconds, sums) for number, sums in totals.items())


def _at_most(count: int, buckets: Buckets) -> Buckets:
    middles = [buckets.start(number) + buckets.width / 2000 for number, _ in buckets.by_site]
    return buckets.widened(min(middles), max(middles), count) if middles else buckets


def for_a_chart(buckets: Buckets, calls: int) -> Buckets:
    return _at_most(max(calls // _CALLS_IN_A_PERIOD, _FEWEST_FOR_A_CHART), buckets)


def for_a_terminal(buckets: Buckets) -> Buckets:
    return _at_most(_TERMINAL_LINES, buckets)


def shows_a_trend(periods: Iterable[Period]) -> bool:
    """A few calls in a few moments show none."""
    busy = [period for period in periods if period.calls]
    return len(busy) > 1 and (
        sum(period.calls for period in busy) >= 2 * _CALLS_IN_A_PERIOD or busy[-1].start - busy[0].start >= _LEAST_SPAN
    )


def trends(buckets: Buckets) -> dict[str, tuple[tuple[int, float], ...]]:
    """For each site: the index of each period in which its hit rate was measured, with that rate."""
    first, found = min((number for number, _ in buckets.by_site), default=0), defaultdict(list)
    for (number, site), cell in sorted(buckets.by_site.items()):
        if (sums := Sums._make(cell)).measured_input:
            found[site].append((number - first, sums.read / sums.measured_input))
    return {site: tuple(points) for site, points in found.items()}


def _stretches(own: dict[int, Cell], of_service: dict[int, int]) -> Iterator[list[int]]:
    """A release starts anew when it has most of a bucket's calls again, after one in which it had none.

    A canary, which comes and goes among another release's calls, therefore has one stretch.
    """
    stretch: list[int] = []
    for is_running, run in groupby(sorted(of_service), own.__contains__):
        numbers = list(run)
        if is_running:
            if stretch and 2 * _total(own[n] for n in numbers).calls > sum(of_service[n] for n in numbers):
                yield stretch
                stretch = []
            stretch += numbers
    yield stretch


def releases(buckets: Buckets) -> tuple[Release, ...]:
    """Oldest first."""
    cells: defaultdict[tuple[str | None, str], dict[int, Cell]] = defaultdict(dict)
    calls: defaultdict[str | None, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for (number, name), cell in buckets.by_release.items():
        cells[name][number] = cell
        calls[name[0]][number] += Sums._make(cell).calls
    found = []
    for name, own in cells.items():
        for numbers in _stretches(own, calls[name[0]]):
            sums = _total(own[number] for number in numbers)
            per_call = _over(sums.spent / (sums.priced_calls or 1), sums.priced_calls, sums, "priced")
            first_seen = buckets.first_seen[numbers[0], name]
            found.append(Release(*name, first_seen, sums.calls, spent_usd_per_call=per_call, **_hit_rates(sums)))
    return tuple(sorted(found, key=lambda release: release.first_seen))
