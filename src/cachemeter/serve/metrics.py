"""The fleet's metrics: a worker's counters for each service, forecasts, and which services are covered."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from ..model.claim import Known
from ..model.forecast import Forecast
from ..model.labels import OVERFLOW, CappedLabels, service_label
from ..model.result import Result
from ..otel import metrics
from ..otel.folding import Labels, Series
from ..otel.metrics import Counters
from ..replay.site_names import Site
from ..report.report import Report
from ..report.tally import line_of

MISSING_RECORDS = "cachemeter.fleet.missing.records"
COVERED = "cachemeter.fleet.covered"
FORECAST = "cachemeter.fleet.forecast.usd"
DAILY_FORECAST = "cachemeter.fleet.forecast.daily.usd"

# A worker knows these as well as the fleet does.
_WORKERS_OWN = metrics.GATE_DECISIONS, metrics.MARKERS, metrics.DROPPED_SPANS, metrics.DROPPED_RECORDS
FLEET_NAMES = {name: name.replace(".", ".fleet.", 1) for name in metrics.COUNTERS if name not in _WORKERS_OWN}
COUNTERS = {
    **{fleet_name: metrics.COUNTERS[name] for name, fleet_name in FLEET_NAMES.items()},
    FLEET_NAMES[metrics.UNREAD_TOKENS]: ("{token}", "Tokens written to the cache that expired with no read"),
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
_RETIRED_AFTER_SECONDS = 86_400  # Old releases would otherwise use up the origins, and be exported for ever.
_RECENT_SECONDS = 600  # A release that stops sending records shows within this long.


class Reading(NamedTuple):
    series: Series
    through: float
    """It has every call that fell due by then."""


class _Service:
    def __init__(self) -> None:
        self.latest_record: float | None = None
        self.latest_own_span: float | None = None

    def is_covered(self) -> bool:
        """A worker that sends its spans and no records knows more than those spans tell."""
        if self.latest_own_span is None:
            return True
        return self.latest_record is not None and self.latest_own_span - self.latest_record < _RECENT_SECONDS


class _Release:
    def __init__(self, now: float) -> None:
        self.counters, self.latest_call = Counters(), now


class FleetMetrics:
    def __init__(self, sites: Mapping[str, Site]) -> None:
        """`sites` goes by the names that the report shows."""
        self._sites, self._labels = sites, CappedLabels(MOST_SERVICES)
        self._services: dict[str, _Service] = {}
        self._releases: dict[tuple[str, str], _Release] = {}
        self._origins: set[tuple[str, ...]] = set()
        self._missing: Counter[str] = Counter()
        self._run = Counters().run

    def add(self, result: Result, now: float, *, is_new: bool) -> None:
        """A call that is not new was counted before a restart."""
        request = result.request
        name = self._label(request.worker.service)
        service = self._services.get(name) or self._services.setdefault(name, _Service())
        if request.worker.key:
            service.latest_record = now
        if is_new:
            self._count(result, name, now)

    def _count(self, result: Result, name: str, now: float) -> None:
        for (provider, model, shown), tokens in result.unread_writes:
            owner, site = self._site(shown)
            self._counters(owner, "", now).add_unread((provider, model, site), tokens)
        if result.outcome.not_counted:
            return
        line, release = line_of(result), result.request.worker.release or ""
        if (site := self._site(line.group.site).name) != line.group.site:
            line = line._replace(group=line.group._replace(site=site))
        if (origin := (name, release, *line.group[:4])) not in self._origins:
            if len(self._origins) < MOST_ORIGINS:
                self._origins.add(origin)
            else:
                group = line.group._replace(provider=OVERFLOW, model=OVERFLOW, site=OVERFLOW, source=OVERFLOW)
                line, release = line._replace(group=group), OVERFLOW
        self._counters(name, release, now).tally.add(line)

    def _counters(self, name: str, release: str, now: float) -> Counters:
        kept = self._releases.get((name, release)) or self._releases.setdefault((name, release), _Release(now))
        kept.latest_call = now
        return kept.counters

    def _read_releases(self, now: float) -> Series:
        """A retired release is read once more. If it comes back, it has a new `run`."""
        series: Series = {}
        for (name, release), kept in list(self._releases.items()):
            own: Labels = (("service", name), ("service.version", release)) if release else (("service", name),)
            for (counter, labels), value in kept.counters.read().items():
                if counter in FLEET_NAMES:
                    series[FLEET_NAMES[counter], own + labels] = value
            if now - kept.latest_call > _RETIRED_AFTER_SECONDS:
                del self._releases[name, release]
        self._origins = {origin for origin in self._origins if origin[:2] in self._releases}
        return series

    def note_own_span(self, service: str | None, now: float) -> None:
        self._services.setdefault(self._label(service), _Service()).latest_own_span = now

    def add_missing(self, service: str | None, records: int) -> None:
        self._missing[self._label(service)] += records

    def _label(self, service: str | None) -> str:
        return self._labels[service_label(service)]

    def _site(self, shown: str) -> Site:
        """As its workers' own metrics have it."""
        service, name = self._sites.get(shown, (OVERFLOW, shown))
        return Site(self._labels[service], name)

    def read(self, report: Report, through: float) -> Reading:
        series = self._read_releases(through)
        for name, service in self._services.items():
            own: Labels = (("service", name),)
            series[COVERED, own] = int(service.is_covered())
            if service.latest_record is not None:
                series[MISSING_RECORDS, own + self._run] = self._missing[name]
        for forecast in report.forecasts:
            series.update(self._forecast(forecast))
        return Reading(series, through)

    def _forecast(self, forecast: Forecast) -> Series:
        """One that is unknown has no point."""
        service, site = self._site(forecast.site)
        labels = ("service", service), ("site", site), ("change", forecast.change)
        claims = (FORECAST, forecast.saved_usd), (DAILY_FORECAST, forecast.saved_usd_per_day)
        return {(name, labels): float(claim.value) for name, claim in claims if isinstance(claim, Known)}
