"""The forecasts' events and rows. The package's own docstring gives the theory."""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

from msgspec import Struct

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
from ..sweeps import Sweeps
from . import keep_alive
from .borrowing import Streak, adds_no_long_lifetime, is_marked_well
from .long_lifetime import LongLifetime
from .planned import Planned, tell_of_the_end, tell_of_the_start
from .recorded import AsRecorded, Replayed, was_served, why_not_replayed
from .scenario import Scenario, Sent
from .stretches import Saving, Stretches
from .tally import Obstacle, Tally

_PLANNED = (APPLY, APPLY_LONG)
_REPLAYED = (*_PLANNED, LONG_LIFETIME, KEEP_ALIVE)

_LATEST_CALL_SECONDS = 600  # A server hears of a call when it ends, and SDKs give up on one after so long.
_Obstacles: TypeAlias = dict[Change, Obstacle | None]
_InScenarios: TypeAlias = list[tuple[Scenario, Sent]]


class _Site:
    def __init__(self) -> None:
        self.tallies = {change: Tally() for change in _REPLAYED}
        self.savings = {change: Saving(long_lifetime=change == APPLY_LONG) for change in _PLANNED}
        self.saved_by_the_long_lifetime = 0.0
        self.with_pings = keep_alive.Savings()
        self.stretches = Stretches()
        self.marked_well, self.never_long = Streak(), Streak()


class _InFlight(Struct, frozen=True):
    call: Replayed
    scenarios: _InScenarios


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
        self._calls_to_plan = 0
        self._sweeps = Sweeps()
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
        unreplayed, obstacles = why_not_replayed(record, visit), self._obstacles(record)
        if visit and visit.capability.mode == "breakpoints" and not unreplayed:
            call = self._recorded.replay(record, visit)
            self._in_flight[id(record)] = _InFlight(call, self._send_in_scenarios(call, site, obstacles))
            if (earliest := self._sweeps.note_call(record.sent.time)) is not None:
                self._forget_expired(earliest - _LATEST_CALL_SECONDS)
        elif visit and visit.capability.implicit_breakpoint and unreplayed == reasons.PROMPT_ON_SERVER:
            self._tutor.sent(record)
            for scenario in self._planned.values():
                scenario.note_held_prompt(record, visit)
        if site and was_served(record.outcome):
            for change, obstacle in obstacles.items():
                site.tallies[change].count(record, call, obstacle, unreplayed)

    def _forget_expired(self, now: float) -> None:
        self._keep_alive.forget_expired(now)
        self._recorded.provider.forget_expired(now)
        for scenario in self._long_lifetime, *self._planned.values():
            scenario.provider.forget_expired(now)

    def _obstacles(self, record: Record) -> _Obstacles:
        return {
            APPLY: self._planned[APPLY].obstacle(record),
            APPLY_LONG: self._planned[APPLY_LONG].obstacle(record),
            LONG_LIFETIME: self._long_lifetime.obstacle(record),
            KEEP_ALIVE: keep_alive.obstacle(record),
        }

    def _site_of(self, record: Record) -> _Site | None:
        name = record.request.site
        if record.sent.time < self._since or record.outcome.not_counted:
            return None
        if name not in self._sites and len(self._sites) < MAX_GROUPS:
            self._sites[name] = _Site()
        return self._sites.get(name)

    def _send_in_scenarios(self, call: Replayed, site: _Site | None, obstacles: _Obstacles) -> _InScenarios:
        if site is None:
            self._tutor.sent(call.record)
            return [(each, each.send(call, call.visit)) for each in (*self._planned.values(), self._long_lifetime)]
        if was_served(call.record.outcome):
            self._keep_alive.send(call, site.with_pings)
        with_long = self._send_with_the_long_lifetime(call, site, obstacles[LONG_LIFETIME])
        return [*self._send_with_apply(call, site, obstacles), (self._long_lifetime, with_long)]

    def _send_with_the_long_lifetime(self, call: Replayed, site: _Site, obstacle: Obstacle | None) -> Sent:
        if obstacle is not None:
            return self._long_lifetime.send(call, call.visit)
        sent = self._long_lifetime.send_changed(call)
        if call.cost is not None and sent.cost is not None:
            site.saved_by_the_long_lifetime += call.cost - sent.cost
        return sent

    def _send_with_apply(self, call: Replayed, site: _Site, obstacles: _Obstacles) -> _InScenarios:
        if site.marked_well.note(could_borrow=is_marked_well(call)):
            site.stretches.end_the_gap()
        if site.marked_well.is_borrowing:
            return [(each, each.send(call, call.visit)) for each in self._planned.values()]
        self._calls_to_plan += 1
        site.stretches.note_call(call, self._calls_to_plan)
        long = self._send_with(APPLY_LONG, call, site, obstacles[APPLY_LONG])
        if long and obstacles[APPLY] is None:
            could_borrow = obstacles[APPLY_LONG] is None and adds_no_long_lifetime(call, long.visit.marked)
            if site.never_long.note(could_borrow=could_borrow):
                self._planned[APPLY].catch_up_with(self._planned[APPLY_LONG])
        short = self._send_with(APPLY, call, site, obstacles[APPLY], long if site.never_long.is_borrowing else None)
        if site.stretches.is_planning:
            self._tutor.sent(call.record)
        return [(self._planned[change], sent) for change, sent in ((APPLY, short), (APPLY_LONG, long)) if sent]

    def _send_with(
        self, change: Change, call: Replayed, site: _Site, obstacle: Obstacle | None, lent: Sent | None = None
    ) -> Sent | None:
        """Between stretches nothing is sent, and the saving is scaled from the calls before."""
        scenario, saving, stretches, sent = self._planned[change], site.savings[change], site.stretches, None
        if obstacle is not None:
            return scenario.send(call, call.visit) if stretches.is_planning else None
        if stretches.is_planning or not saving.can_scale:
            sent = scenario.send(call, lent.visit) if lent else scenario.send_planned(call)
        if call.cost is None:
            return sent
        if sent and not (saving.can_scale and stretches.lacks_its_past):
            saving.add(call, sent)
        else:
            saving.add_scaled(call, stretches.seconds)
        return sent

    def _start(self, record: Record) -> None:
        self._tutor.answered(record)
        if in_flight := self._in_flight.get(id(record)):
            if _is_readable_from_its_start(record):
                self._store(in_flight)
            for _, sent in in_flight.scenarios:
                tell_of_the_start(sent)

    def _end(self, record: Record) -> None:
        self._tutor.answered(record)
        if in_flight := self._in_flight.pop(id(record), None):
            if not _is_readable_from_its_start(record):
                self._store(in_flight)
            for _, sent in in_flight.scenarios:
                tell_of_the_end(sent, record)

    def _store(self, in_flight: _InFlight) -> None:
        self._recorded.provider.store(in_flight.call.served)
        for scenario, sent in in_flight.scenarios:
            scenario.provider.store(sent.served)


def _is_readable_from_its_start(record: Record) -> bool:
    return record.started is not None and not record.request.target.capability.readable_at_end
