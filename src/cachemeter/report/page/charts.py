"""Where things stand in the page's charts. Widths are in percent, so that a chart stretches and its text does not."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from .. import deploys
from ..breakdown import Row
from ..contents import Contents
from ..figures import rank
from ..local_time import as_datetime, on_the_wall
from ..periods import Period
from ..pictures import HEAD_PARTS, Call, Prompt
from ..timeline import DAY, FIRST_MONDAY

_MOST_TICKS = 7
_TICK_SECONDS = (
    *(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)),
    *(DAY * days for days in (1, 2, 7, 14, 28, 56, 91)),
)
_FEWEST_SLOTS = 12  # so that two bars do not fill a chart
_LEAST_LABEL = 4  # percent of the width
_FEW_RELEASES = 12  # Past this many, full lines would hide the chart.
_MOST_FLAGS = 300


class Span(NamedTuple):
    name: str
    start: float
    size: float

    @property
    def end(self) -> float:
        return round(self.start + self.size, 2)


def percent_of(value: float, whole: float) -> float:
    return round(100 * value / whole, 2) if whole else 0


def _stacked(amounts: Iterable[tuple[str, float]], whole: float) -> list[Span]:
    spans, so_far = [], 0.0
    for name, amount in amounts:
        if amount > 0:
            spans.append(Span(name, percent_of(so_far, whole), percent_of(amount, whole)))
            so_far += amount
    return spans


def token_spans(call: Call | Prompt, whole: int) -> list[Span]:
    """Input that the counts do not account for is `unmeasured`."""
    counts = {"read": call.read_tokens or 0, "written": call.write_tokens or 0, "fresh": call.fresh_tokens or 0}
    return _stacked([*counts.items(), ("unmeasured", (call.input_tokens or whole) - sum(counts.values()))], whole)


def part_labels(prompt: Prompt) -> Iterator[Span]:
    """One for each run of parts that is wide enough to name. Short messages are named together."""
    start, whole = 0, prompt.parts[-1].end
    sizes = (
        part.end - before for part, before in zip(prompt.parts, (0, *(part.end for part in prompt.parts)), strict=False)
    )
    names = [
        part.name if part.name in HEAD_PARTS or percent_of(size, whole) >= 2 * _LEAST_LABEL else "messages"
        for part, size in zip(prompt.parts, sizes, strict=True)
    ]
    for name, run in groupby(zip(names, prompt.parts, strict=True), lambda pair: pair[0]):
        end = max(part.end for _, part in run)
        if (size := percent_of(end - start, whole)) >= _LEAST_LABEL:
            yield Span(name, percent_of(start, whole), size)
        start = end


def slots(count: int) -> list[Span]:
    width = 100 / max(count, _FEWEST_SLOTS)
    return [Span("", round((index + 0.1) * width, 2), round(0.8 * width, 2)) for index in range(count)]


def trend(hit_rates: Sequence[tuple[int, float]], periods: int) -> str:
    """A path in a box of 100 by 100. A lone point is drawn as a dot."""
    points = [f"{100 * (index + 0.5) / periods:.0f} {100 * (1 - rate):.0f}" for index, rate in hit_rates]
    return f"M{' '.join(points)}h0"


def bill_bars(rows: Sequence[Row], unlisted: Row | None) -> list[list[Span]]:
    """The sum of the unlisted rows has no bar, since it would dwarf the others."""
    bills = [0 if row is unlisted else rank(row.total_usd) for row in rows]
    return [
        _stacked([("spent", bill - rank(row.lost_usd)), ("lost", rank(row.lost_usd))], max(bills)) if bill else []
        for row, bill in zip(rows, bills, strict=True)
    ]


def round_top(value: float) -> float:
    """The least round number that is no smaller, and has a round half."""
    unit = 10.0 ** math.floor(math.log10(value)) if value > 0 else 0
    return next(step * unit for step in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12) if step * unit >= value)


class Column(NamedTuple):
    period: Period
    slot: Span
    middle: float
    spend: list[Span]
    """From the bottom, in percent of the chart's height."""
    rate: Span | None
    """From the top: the hit rate, and how far lower unmeasured calls could put it."""


class Flag(NamedTuple):
    label: Span
    """It starts at the release's first call, and has the room up to the next."""
    is_deploy: bool
    is_bad: bool
    is_short: bool


class TimeChart(NamedTuple):
    columns: list[Column]
    top: float
    """The dollars at the top of the spend's scale."""
    line: str
    """The hit rate, as a path in a box of 100 by 100."""
    ticks: list[Span]
    flags: list[Flag]


def _spend(period: Period) -> list[tuple[str, float]]:
    spent, lost = rank(period.spent_usd), rank(period.lost_usd)
    return [("spent", spent - lost), ("lost", lost), ("unmeasured", rank(period.spent_usd_upper_bound) - spent)]


def _rate(period: Period) -> Span | None:
    rate = rank(period.hit_rate)
    doubt = rate - rank(period.hit_rate_lower_bound) if period.much_is_unmeasured else 0
    return Span("", percent_of(1 - rate, 1), percent_of(doubt, 1)) if period.hit_rate.is_known else None


def _line(columns: list[Column]) -> str:
    """It passes over periods with no calls, and breaks at those whose calls were not measured."""
    runs = (run for is_known, run in groupby(columns, lambda each: each.rate is not None) if is_known)
    return "".join("M" + " ".join(f"{each.middle} {each.rate.start}" for each in run if each.rate) for run in runs)


def _tick_label(time: float, step: float) -> str:
    moment = as_datetime(time)
    if step < 1:
        return f"{moment:%H:%M:%S.%f}"[:-4]
    if step > _TICK_SECONDS[-1]:
        return f"{moment:%b %Y}"
    return f"{moment:%b} {moment.day}" if time % DAY == 0 else f"{moment:%H:%M{':%S' if step < 60 else ''}}"


def _ticks(start: float, seconds: float) -> Iterator[Span]:
    least = seconds / _MOST_TICKS
    step = next((each for each in _TICK_SECONDS if each >= least), least)
    first = math.ceil((start - FIRST_MONDAY) / step)
    for time in (FIRST_MONDAY + number * step for number in range(first, first + _MOST_TICKS + 1)):
        if (place := percent_of(time - start, seconds)) < 100 - _LEAST_LABEL:
            yield Span(_tick_label(round(time, 3), step), place, 0)


def _flags(report: Contents, start: float, seconds: float) -> list[Flag]:
    """A release that was running from the start is named, and not marked. Among many, only bad ones are named."""
    is_crowded, flags, room_ends = len(report.releases) > _FEW_RELEASES, [], 100.0
    for release, before in reversed(deploys.listed_releases(report, _MOST_FLAGS)):
        place = percent_of(on_the_wall(release.first_seen) - start, seconds)
        is_bad = bool(deploys.fall(release, before))
        room = round(room_ends - place, 2) if is_bad or not is_crowded else 0
        room_ends = place if room else room_ends
        is_deploy = before is not None or release.first_seen >= report.periods[1].start
        flags.append(
            Flag(Span(deploys.release_name(report, release), place, room), is_deploy, is_bad, is_crowded and not is_bad)
        )
    return flags[::-1]


def time_chart(report: Contents) -> TimeChart:
    """It takes two periods or more."""
    periods = report.periods
    start, seconds, width = on_the_wall(periods[0].start), periods[0].seconds * len(periods), 100 / len(periods)
    top = round_top(max(sum(amount for _, amount in _spend(period) if amount > 0) for period in periods))
    bar = min(0.8 * width, 100 / _FEWEST_SLOTS)
    columns = []
    for index, period in enumerate(periods):
        if period.calls:
            middle = (index + 0.5) * width
            slot = Span("", round(middle - bar / 2, 2), round(bar, 2))
            spend = [span for span in _stacked(_spend(period), top) if span.size]
            columns.append(Column(period, slot, round(middle, 2), spend, _rate(period)))
    return TimeChart(columns, top, _line(columns), list(_ticks(start, seconds)), _flags(report, start, seconds))
