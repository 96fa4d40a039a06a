"""Stored records, replayed through the engine into one report."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..engine.core import Engine, Flight
from ..guard import report_fault
from ..model import reasons
from ..model.record import UnmeteredRequest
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

FLEET_HISTORY_BYTES = 256 * 1024 * 1024  # as much as eight live workers remember, and a report stays under 1 GB


def replay(
    events: Iterable[Event], until: float = math.inf, forecaster: Forecaster | None = None
) -> Iterator[Result | UnmeteredRequest]:
    """Each call's result, as it ends. Calls sent from `until` on have none."""
    engine, clocks = Engine(FLEET_HISTORY_BYTES), ClockCheck()
    flights: dict[int, Flight] = {}
    for time, _, kind, record in events:
        if isinstance(record, UnmeteredRequest):
            if time < until:
                yield record
        elif record.sent.time >= until:
            continue
        elif kind == SENT:
            flight = flights[id(record)] = engine.sent(record.request, time)
            if flight.remembered:
                clocks.note(flight.remembered.number, record)
            if forecaster:
                forecaster.sent(record, flight)
        elif kind == STARTED:
            engine.started(flights[id(record)])
            if forecaster:
                forecaster.started(record)
        else:
            if forecaster:
                forecaster.ended(record)
            try:
                result = clocks.checked(engine.ended(flights.pop(id(record)), record.outcome))
            except Exception as error:  # As in a live process, one call's fault must not cost the whole report.
                report_fault("diagnosing a call", error)
                result = Result(record.request, record.outcome, record.sent.time, undiagnosed=reasons.INTERNAL_ERROR)
            yield result


def report_on(
    paths: Paths,
    start: float,
    end: float,
    progress: Progress | None,
    by: str | None = None,
    records: Records | None = None,
) -> Report:
    omissions, keys, ledger, sources = Omissions(), set[str](), Ledger(), SourceTally()
    forecaster, grouping = Forecaster(since=start), None if by is None else Grouping(by)
    for result in replay(events_in(paths, omissions, keys, progress, records), end, forecaster):
        if isinstance(result, UnmeteredRequest):
            if result.moment.time >= start:
                ledger.note_not_counted(result.reason)
        elif result.time >= start:
            if result.outcome.not_counted:
                ledger.note_not_counted(result.outcome.not_counted)
            else:
                ledger.add(line := line_of(result), result)
                sources.add(result)
                if grouping:
                    grouping.add(line, result)
    report = build_report(ledger.snapshot(), skipped=omissions.summary(), histories=max(len(keys), 1), is_recorded=True)
    return replace(
        report,
        forecasts=forecaster.rows(report),
        by=grouping.breakdown() if grouping else None,
        sources=sources.sources(),
    )
