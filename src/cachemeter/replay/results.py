"""Stored records, replayed through the engine into one report."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..engine import tuning
from ..engine.cache import lifetime_of
from ..engine.core import Engine, Flight
from ..guard import report_fault
from ..model import reasons
from ..model.record import Record, UnmeteredRequest
from ..model.result import Result
from ..report.breakdown import Grouping
from ..report.report import Report, build_report
from ..report.sources import SourceTally
from ..report.tally import Ledger, line_of
from .clocks import ClockCheck
from .files import Omissions
from .forecasts.forecaster import Forecaster
from .merge import Paths, Progress, events_in
from .reader import SENT, STARTED, Event
from .readers.records import Records
from .site_names import SiteNames
from .sweeps import Sweeps

FLEET_HISTORY_BYTES = 256 * 1024 * 1024  # as much as eight live workers remember, and a report stays under 1 GB


class _Replay:
    def __init__(self, until: float, forecaster: Forecaster | None) -> None:
        self._until, self._forecaster = until, forecaster
        self._engine, self._clocks = Engine(FLEET_HISTORY_BYTES), ClockCheck()
        self._flights: dict[int, Flight] = {}
        self._longest_pause: float = tuning.LONGEST_KEEP_ALIVE_SECONDS
        """After a longer one, no fix would have kept an entry, so an earlier prompt can show no loss."""
        self._sweeps = Sweeps()

    def take(self, event: Event) -> Result | UnmeteredRequest | None:
        time, tick, kind, record = event
        if isinstance(record, UnmeteredRequest):
            return record if time < self._until else None
        if record.sent.time >= self._until:
            return None
        self._clocks.note_event(time, record.request.worker.name, tick)
        if kind == SENT:
            flight = self._flights[id(record)] = self._engine.sent(record.request, time)
            if flight.remembered:
                self._clocks.note(flight.remembered.number, record)
                self._sweep(record)
            if self._forecaster:
                self._forecaster.sent(record, flight)
        elif kind == STARTED:
            self._engine.started(self._flights[id(record)])
            if self._forecaster:
                self._forecaster.started(record)
        else:
            return self._end(record)
        return None

    def _sweep(self, record: Record) -> None:
        self._longest_pause = max(self._longest_pause, lifetime_of(record.request.target.capability, long=True))
        if (earliest := self._sweeps.note_call(record.sent.time)) is not None:
            self._engine.forget_before(earliest - self._longest_pause)

    def _end(self, record: Record) -> Result:
        if self._forecaster:
            self._forecaster.ended(record)
        try:
            return self._clocks.checked(self._engine.ended(self._flights.pop(id(record)), record.outcome))
        except Exception as error:  # As in a live process, one call's fault must not cost the whole report.
            report_fault("diagnosing a call", error)
            return Result(record.request, record.outcome, record.sent.time, undiagnosed=reasons.INTERNAL_ERROR)


def replay(
    events: Iterable[Event], until: float = math.inf, forecaster: Forecaster | None = None
) -> Iterator[Result | UnmeteredRequest]:
    """Each call's result, as it ends. Calls sent from `until` on have none."""
    return filter(None, map(_Replay(until, forecaster).take, events))


class Analysis:
    """It is given events in order, and can be asked for the report at any time."""

    def __init__(self, start: float = -math.inf, end: float = math.inf, by: str | None = None) -> None:
        self._start, self._ledger, self._sources = start, Ledger(), SourceTally()
        self._forecaster, self._grouping = Forecaster(since=start), None if by is None else Grouping(by)
        self._replay, self.site_names = _Replay(end, self._forecaster), SiteNames()

    def take(self, event: Event) -> Result | UnmeteredRequest | None:
        result = self._replay.take(self.site_names.tell_apart(event))
        if isinstance(result, UnmeteredRequest):
            if result.moment.time >= self._start:
                self._ledger.note_not_counted(result.reason)
        elif result and result.time >= self._start:
            if result.outcome.not_counted:
                self._ledger.note_not_counted(result.outcome.not_counted)
            else:
                self._ledger.add(line := line_of(result), result)
                self._sources.add(result)
                if self._grouping:
                    self._grouping.add(line, result)
        return result

    def report(self, omissions: Omissions, keys: set[str]) -> Report:
        ledger = self._ledger.snapshot()
        report = build_report(ledger, skipped=omissions.summary(), histories=max(len(keys), 1), is_recorded=True)
        return replace(
            report,
            forecasts=self._forecaster.rows(report),
            by=self._grouping.breakdown() if self._grouping else None,
            sources=self._sources.sources(),
        )


def report_on(
    paths: Paths,
    start: float,
    end: float,
    progress: Progress | None,
    by: str | None = None,
    records: Records | None = None,
) -> Report:
    omissions, keys, analysis = Omissions(), set[str](), Analysis(start, end, by)
    for event in events_in(paths, omissions, keys, progress, records):
        analysis.take(event)
    return analysis.report(omissions, keys)
