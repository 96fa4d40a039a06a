"""The forecasts' events and rows. The package's own docstring gives the theory."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...engine.core import Flight
from ...guard import report_fault
from ...model import reasons
from ...model.blocks import HELD
from ...model.claim import Claim, Known, NotApplicable, Unknown
from ...model.forecast import APPLY, APPLY_LONG, FIX_MISSES, KEEP_ALIVE, Change, Forecast
from ...model.record import Record
from ...report.pace import Window
from ...report.summary import SiteSummary, Summary
from ...report.tally import MAX_GROUPS
from . import keep_alive
from .planned import Planned, Sent
from .recorded import AsRecorded, Replayed, was_served
from .stretches import Stretches
from .tally import Obstacle, Saving, Tally

_PLANNED = (APPLY, APPLY_LONG)
_NEEDED_FOR_A_REPLAY = (reasons.NO_TIMES, reasons.SAMPLED, reasons.MEDIA_DROPPED)  # of what a log may not show


class _Site:
    def __init__(self) -> None:
        self.tallies = {change: Tally() for change in (*_PLANNED, KEEP_ALIVE)}
        self.savings = {change: Saving() for change in _PLANNED}
        self.with_pings = keep_alive.Savings()
        self.stretches = Stretches()


class _InFlight(NamedTuple):
    call: Replayed
    scenarios: list[tuple[Planned, Sent]]


class Forecaster:
    """It is told each event just as the engine that diagnoses the calls is, and can be asked for rows at any time."""

    def __init__(self, since: float = -math.inf) -> None:
        """Each change is made at `since`. Earlier calls only fill the caches."""
        self._since = since
        self._recorded, self._keep_alive = AsRecorded(), keep_alive.KeepAlive()
        self._planned = {change: Planned(long_lifetime=change == APPLY_LONG) for change in _PLANNED}
        self._sites: dict[str, _Site] = {}
        self._in_flight: dict[int, _InFlight] = {}
        self._calls_replayed = 0
        self._has_failed = False

    def sent(self, record: Record, flight: Flight) -> None:
        """`flight` is from the engine that sees every worker's calls."""
        self._guarded(self._send, record, flight)

    def started(self, record: Record) -> None:
        self._guarded(self._start, record)

    def ended(self, record: Record) -> None:
        self._guarded(self._end, record)

    def rows(self, summary: Summary) -> tuple[Forecast, ...]:
        """For the sites of a summary of the same calls, the largest saving first."""
        window = Window(summary.window_seconds, summary.measured_calls)
        rows = [
            Forecast(
                site.site, change, saved, site.spent_usd, window.per_day(saved), window.per_month(saved),
                calls if saved.is_known else 0, window.seconds, pings if saved.is_known else None,
            )
            for site in summary.sites
            for change, saved, calls, pings in self._savings(site)
        ]  # fmt: skip
        return tuple(
            sorted(rows, key=lambda row: -row.saved_usd.value if isinstance(row.saved_usd, Known) else math.inf)
        )

    def _savings(self, summary: SiteSummary) -> Iterator[tuple[Change, Claim[float], int, int | None]]:
        site = self._sites.get(summary.site)
        if site is None or self._has_failed:
            why = "cachemeter failed in the replay; its log has the fault" if self._has_failed else "too many sites"
            yield from ((change, Unknown(why), 0, None) for change in (*_PLANNED, KEEP_ALIVE))
        else:
            for change, saving in site.savings.items():
                tally = site.tallies[change]
                saved = tally.claim(saving.dollars, summary.calls, saving.scaled_calls)
                yield change, saved, tally.calls - saving.scaled_calls, None
            tally, (pings, dollars) = site.tallies[KEEP_ALIVE], site.with_pings.best()
            yield KEEP_ALIVE, tally.claim(dollars, summary.calls), tally.calls, pings
        yield FIX_MISSES, summary.lost_usd, summary.diagnosed_calls, None

    def _guarded(self, step: Callable[..., None], *arguments: object) -> None:
        """A fault here must not cost the report. It may have left half a change, so no replay is trusted after it."""
        try:
            if not self._has_failed:
                step(*arguments)
        except Exception as error:
            report_fault("forecasting", error)
            self._has_failed = True

    def _send(self, record: Record, flight: Flight) -> None:
        visit, call = flight.visit, None
        is_whole = visit and HELD not in visit.prompt.shape.blocks.kinds and not _blind_spot(record)
        if visit and visit.capability.mode == "breakpoints" and is_whole:
            call = self._recorded.replay(record, visit)
            self._in_flight[id(record)] = _InFlight(call, [])
        site = self._site_of(record)
        if site and call:
            self._calls_replayed += 1
            site.stretches.note_call(flight.time, self._calls_replayed)
        for change, scenario in self._planned.items():
            if site:
                self._send_planned(record, call, site, change)
            elif call:
                self._in_flight[id(record)].scenarios.append((scenario, scenario.send_unchanged(call)))
        if site:
            _count(site.tallies[KEEP_ALIVE], record, call, keep_alive.obstacle(record))
            if call and was_served(record.outcome):
                self._keep_alive.send(call, site.with_pings)

    def _site_of(self, record: Record) -> _Site | None:
        name = record.request.site
        if record.sent.time < self._since or record.outcome.not_counted:
            return None
        if name not in self._sites and len(self._sites) < MAX_GROUPS:
            self._sites[name] = _Site()
        return self._sites.get(name)

    def _send_planned(self, record: Record, call: Replayed | None, site: _Site, change: Change) -> None:
        scenario, saving = self._planned[change], site.savings[change]
        obstacle, sent = scenario.obstacle(record), None
        if call and (site.stretches.is_planning or (obstacle is None and not saving.can_scale)):
            sent = scenario.send_planned(call) if obstacle is None else scenario.send_unchanged(call)
            self._in_flight[id(record)].scenarios.append((scenario, sent))
            if obstacle is None and sent.cost is None and call.cost is not None:
                obstacle = Unknown(reasons.explain(reasons.NO_RATE))
        _count(site.tallies[change], record, call, obstacle)
        if obstacle is not None or call is None or call.cost is None:
            return
        if sent and sent.cost is not None and not (saving.can_scale and site.stretches.lacks_its_past(call.visit)):
            saving.add(call.cost, sent.cost)
        else:
            saving.add_scaled(call.cost)

    def _start(self, record: Record) -> None:
        if in_flight := self._in_flight.get(id(record)):
            self._recorded.provider.store(in_flight.call.served)
            for scenario, sent in in_flight.scenarios:
                scenario.started(sent)

    def _end(self, record: Record) -> None:
        if in_flight := self._in_flight.pop(id(record), None):
            if record.started is None:
                self._recorded.provider.store(in_flight.call.served)
            for scenario, sent in in_flight.scenarios:
                scenario.ended(sent, record)


def _count(tally: Tally, record: Record, call: Replayed | None, obstacle: Obstacle | None) -> None:
    measured = record.outcome.measured
    if not was_served(record.outcome):
        return
    if isinstance(obstacle, NotApplicable):
        tally.note_not_applicable(obstacle)
    elif obstacle is not None or call is None or call.cost is None:
        size = measured.usage.input or (call.served.usage.input if call else None)
        tally.leave_out(
            Unknown(reasons.explain(_why_not_replayed(record, call))) if obstacle is None else obstacle, size
        )
    else:
        tally.add(measured.usage.input or 0, measured.spent or 0, call.cost)


def _blind_spot(record: Record) -> str | None:
    return next(filter(_NEEDED_FOR_A_REPLAY.__contains__, record.request.blind_spots), None)


def _why_not_replayed(record: Record, call: Replayed | None) -> str:
    measured = record.outcome.measured
    if call is None:
        return record.request.no_shape_reason or _blind_spot(record) or reasons.PROMPT_ON_SERVER
    if record.outcome.several_passes:
        return reasons.SERVER_TOOLS
    if measured.cost_reason or not measured.usage.input:
        return measured.cost_reason or reasons.NO_INPUT_COUNT
    return reasons.NO_RATE if measured.rates else reasons.CHARGE_WITHOUT_RATES
