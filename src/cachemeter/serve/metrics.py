"""The fleet's metrics: a worker's counters for each service, forecasts, and which services are covered."""

from collections import Counter
from typing import NamedTuple

from ..model.claim import Known
from ..model.forecast import Forecast
from ..model.labels import OVERFLOW, CappedLabels
from ..model.result import Result
from ..otel import metrics, names
from ..otel.folding import Labels, Series
from ..otel.metrics import Counters
from ..report.report import Report
from ..report.tally import line_of

MISSING_RECORDS = "cachemeter.fleet.missing.records"
COVERED = "cachemeter.fleet.covered"
FORECAST = "cachemeter.fleet.forecast.usd"
DAILY_FORECAST = "cachemeter.fleet.forecast.daily.usd"

# A worker knows these as well as the fleet does.
_WORKERS_OWN = metrics.GATE_DECISIONS, metrics.MARKERS, metrics.DROPPED_SPANS, metrics.DROPPED_RECORDS
_FLEET_NAMES = {name: name.replace(".", ".fleet.", 1) for name in metrics.COUNTERS if name not in _WORKERS_OWN}
COUNTERS = {
    **{fleet_name: metrics.COUNTERS[name] for name, fleet_name in _FLEET_NAMES.items()},
    _FLEET_NAMES[metrics.UNREAD_TOKENS]: ("{token}", "Tokens written to the cache that expired with no read"),
    MISSING_RECORDS: ("{record}", "Records that workers made and that did not arrive in time"),
}
GAUGES = {
    COVERED: (
        "{service}",
        "1 where the fleet's figures are to be used for a service, and 0 where its workers' own are",
    ),
    FORECAST: ("{USD}", "What a change would have saved over all the calls of the report"),
    DAILY_FORECAST: ("{USD}", "What a change would save in a day"),
}

MOST_SERVICES = 200
MOST_ORIGINS = 2_000  # Each has a few dozen series.
UNNAMED = "unknown_service"  # as an SDK calls it
_RECENT_SECONDS = 600  # A release that stops sending records shows within this long.


class Reading(NamedTuple):
    series: Series
    through: float
    """It has every call that fell due by then."""


class _Service:
    def __init__(self) -> None:
        self.counters = Counters()
        self.latest_record: float | None = None
        self.latest_own_span: float | None = None

    def is_covered(self) -> bool:
        """A worker that sends its spans and no records knows more than those spans tell."""
        if self.latest_own_span is None:
            return True
        return self.latest_record is not None and self.latest_own_span - self.latest_record < _RECENT_SECONDS


class FleetMetrics:
    def __init__(self) -> None:
        self._labels = CappedLabels(MOST_SERVICES)
        self._services: dict[str, _Service] = {}
        self._origins: set[tuple[str, ...]] = set()
        self._owners: dict[str, str] = {}
        """Each site's service, or `OVERFLOW` for a name that several use."""
        self._missing: Counter[str] = Counter()
        self._run = Counters().run

    def add(self, result: Result, now: float, *, is_new: bool) -> None:
        """A call that is not new was counted before a restart."""
        request = result.request
        name = self._label(request.worker.service)
        service = self._services.get(name) or self._services.setdefault(name, _Service())
        if request.worker.key:
            service.latest_record = now
        elif request.source == names.SCOPE:
            service.latest_own_span = now
        if request.site in self._owners or len(self._owners) < MOST_ORIGINS:
            self._owners[request.site] = name if self._owners.get(request.site, name) == name else OVERFLOW
        if is_new:
            self._count(result, name)

    def _count(self, result: Result, name: str) -> None:
        for labels, tokens in result.unread_writes:
            owner = self._owners.get(labels[2], OVERFLOW)
            self._services.setdefault(owner, _Service()).counters.add_unread(labels, tokens)
        if result.outcome.not_counted:
            return
        line = line_of(result)
        if (origin := (name, *line.group[:4])) not in self._origins:
            if len(self._origins) < MOST_ORIGINS:
                self._origins.add(origin)
            else:
                group = line.group._replace(provider=OVERFLOW, model=OVERFLOW, site=OVERFLOW, source=OVERFLOW)
                line = line._replace(group=group)
        self._services[name].counters.tally.add(line)

    def add_missing(self, service: str | None, records: int) -> None:
        self._missing[self._label(service)] += records

    def _label(self, service: str | None) -> str:
        return self._labels[UNNAMED if not service or service.startswith(UNNAMED) else service]

    def read(self, report: Report, through: float) -> Reading:
        series: Series = {}
        for name, service in self._services.items():
            own: Labels = (("service", name),)
            series[COVERED, own] = int(service.is_covered())
            for (counter, labels), value in service.counters.read().items():
                if counter in _FLEET_NAMES:
                    series[_FLEET_NAMES[counter], own + labels] = value
            if service.latest_record is not None:
                series[MISSING_RECORDS, own + self._run] = self._missing[name]
        for forecast in report.forecasts:
            series.update(self._forecast(forecast))
        return Reading(series, through)

    def _forecast(self, forecast: Forecast) -> Series:
        """One that is unknown has no point."""
        service = self._owners.get(forecast.site, OVERFLOW)
        labels = ("service", service), ("site", forecast.site), ("change", forecast.change)
        claims = (FORECAST, forecast.saved_usd), (DAILY_FORECAST, forecast.saved_usd_per_day)
        return {(name, labels): float(claim.value) for name, claim in claims if isinstance(claim, Known)}
