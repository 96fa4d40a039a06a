"""The forecasts' events and rows. The package's own docstring gives the theory."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...engine.core import Flight
from ...guard import report_fault
from ...model import reasons
from ...model.claim import Claim, Known, Unknown
from ...model.forecast import APPLY, APPLY_LONG, FIX_MISSES, KEEP_ALIVE, LONG_LIFETIME, Change, Forecast
from ...model.record import Record
from ...report.pace import Window
from ...report.summary import SiteSummary, Summary
from ...report.tally import MAX_GROUPS
from ..lessons import Tutor
from . import keep_alive
from .long_lifetime import LongLifetime
from .planned import Planned
from .recorded import AsRecorded, Replayed, was_served, why_not_replayed
from .scenario import Scenario, Sent
from .stretches import Saving, Stretches
from .tally import Tally

_PLANNED = (APPLY, APPLY_LONG)
_REPLAYED = (*_PLANNED, LONG_LIFETIME, KEEP_ALIVE)


class _Site:
    def __init__(self) -> None:
        self.tallies = {change: Tally() for change in _REPLAYED}
        self.savings = {change: Saving(long_lifetime=change == APPLY_LONG) for change in _PLANNED}
        self.saved_by_the_long_lifetime = 0.0
        self.with_pings = keep_alive.Savings()
        self.stretches = Stretches()


class _InFlight(NamedTuple):
    call: Replayed
    scenarios: list[tuple[Scenario, Sent]]


class Forecaster:
    """It is told each event just as the engine that diagnoses the calls is, and can be asked for rows at any time."""

    def __init__(self, since: float = -math.inf) -> None:
        """Each change is made at `since`. Earlier calls only fill the caches."""
        self._since = since
        self._recorded, self._keep_alive = AsRecorded(), keep_alive.KeepAlive()
        self._tutor, self._long_lifetime = Tutor(), LongLifetime()
        self._planned = {change: Planned(self._tutor, long_lifetime=change == APPLY_LONG) for change in _PLANNED}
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
                change == FIX_MISSES and site.lost_is_lower_bound,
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
            yield from ((change, Unknown(why), 0, None) for change in _REPLAYED)
        else:
            for change, saving in site.savings.items():
                tally = site.tallies[change]
                saved = tally.claim(saving.dollars, summary.calls, saving.scaled_calls, saving.in_doubt)
                yield change, saved, tally.calls - saving.scaled_calls, None
            tally = site.tallies[LONG_LIFETIME]
            yield LONG_LIFETIME, tally.claim(site.saved_by_the_long_lifetime, summary.calls), tally.calls, None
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
        site, visit, call = self._site_of(record), flight.visit, None
        unreplayed = why_not_replayed(record, visit)
        if visit and visit.capability.mode == "breakpoints" and not unreplayed:
            call = self._recorded.replay(record, visit)
            self._in_flight[id(record)] = _InFlight(call, self._send_in_scenarios(call, site))
            if site is None or site.stretches.is_planning:
                self._tutor.sent(record)
        elif visit and visit.capability.implicit_breakpoint and unreplayed == reasons.PROMPT_ON_SERVER:
            self._tutor.sent(record)
            for scenario in self._planned.values():
                scenario.note_held_prompt(record, visit)
        if site:
            for change, scenario in self._planned.items():
                site.tallies[change].count(record, call, scenario.obstacle(record), unreplayed)
            site.tallies[LONG_LIFETIME].count(record, call, self._long_lifetime.obstacle(record), unreplayed)
            site.tallies[KEEP_ALIVE].count(record, call, keep_alive.obstacle(record), unreplayed)

    def _site_of(self, record: Record) -> _Site | None:
        name = record.request.site
        if record.sent.time < self._since or record.outcome.not_counted:
            return None
        if name not in self._sites and len(self._sites) < MAX_GROUPS:
            self._sites[name] = _Site()
        return self._sites.get(name)

    def _send_in_scenarios(self, call: Replayed, site: _Site | None) -> list[tuple[Scenario, Sent]]:
        if site is None:
            return [
                (scenario, scenario.send_unchanged(call)) for scenario in (*self._planned.values(), self._long_lifetime)
            ]
        self._calls_replayed += 1
        site.stretches.note_call(call.visit, self._calls_replayed)
        if was_served(call.record.outcome):
            self._keep_alive.send(call, site.with_pings)
        each_sent = (
            (scenario, _send_in(scenario, call, site.savings[change], site.stretches))
            for change, scenario in self._planned.items()
        )
        planned = [(scenario, sent) for scenario, sent in each_sent if sent]
        return [*planned, (self._long_lifetime, self._send_with_the_long_lifetime(call, site))]

    def _send_with_the_long_lifetime(self, call: Replayed, site: _Site) -> Sent:
        if self._long_lifetime.obstacle(call.record) is not None:
            return self._long_lifetime.send_unchanged(call)
        sent = self._long_lifetime.send_changed(call)
        if call.cost is not None and sent.cost is not None:
            site.saved_by_the_long_lifetime += call.cost - sent.cost
        return sent

    def _start(self, record: Record) -> None:
        self._tutor.answered(record)
        if in_flight := self._in_flight.get(id(record)):
            if _is_readable_from_its_start(record):
                self._store(in_flight)
            for scenario, sent in in_flight.scenarios:
                scenario.started(sent)

    def _end(self, record: Record) -> None:
        self._tutor.answered(record)
        if in_flight := self._in_flight.pop(id(record), None):
            if not _is_readable_from_its_start(record):
                self._store(in_flight)
            for scenario, sent in in_flight.scenarios:
                scenario.ended(sent, record)

    def _store(self, in_flight: _InFlight) -> None:
        self._recorded.provider.store(in_flight.call.served)
        for scenario, sent in in_flight.scenarios:
            scenario.provider.store(sent.served)


def _is_readable_from_its_start(record: Record) -> bool:
    return record.started is not None and not record.request.target.capability.readable_at_end


def _send_in(scenario: Planned, call: Replayed, saving: Saving, stretches: Stretches) -> Sent | None:
    """Between stretches nothing is sent, and the saving is scaled from the calls before."""
    if scenario.obstacle(call.record) is not None:
        return scenario.send_unchanged(call) if stretches.is_planning else None
    sent = scenario.send_planned(call) if stretches.is_planning or not saving.can_scale else None
    if call.cost is None:
        return sent
    if sent and not (saving.can_scale and stretches.lacks_its_past):
        saving.add(call, sent)
    else:
        saving.add_scaled(call, stretches.seconds)
    return sent
