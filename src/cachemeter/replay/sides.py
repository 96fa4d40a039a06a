"""The two sides of a comparison, read from records and baselines."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path

from ..catalog.pricing import Price
from ..model.capability import Capability
from ..model.labels import printable
from ..model.result import Result
from ..report import words
from ..report.comparison.sides import Side, SideTally
from . import baseline
from .errors import RecordError
from .files import Omissions
from .merge import Progress, events_in
from .readers.records import Records
from .results import replay
from .times import When, is_day, period_of

_A_RELEASE = "OTEL_RESOURCE_ATTRIBUTES=service.version=1.4.0"
_RELEASES_LISTED = 20  # the latest, which are the ones that people compare

Period = str | date | tuple[When | None, When | None]
Models = tuple[Mapping[str, Price] | None, Mapping[str, str] | None, Mapping[str, Capability] | None]


class SideReader:
    """Calls outside a side are still replayed, as evidence for the misses of those inside it."""

    def __init__(
        self, period: tuple[float, float], ignore: Collection[str], progress: Progress | None, models: Models
    ) -> None:
        self._start, self._end = period
        self._ignore = {ignore} if isinstance(ignore, str) else set(ignore)
        self._progress, self._models = progress, models
        self._releases: dict[str, str | None] = {}
        """Each with its service, in the order that they appeared."""
        self.omissions = Omissions()

    def _calls(self, paths: Sequence[Path]) -> Iterator[Result]:
        for path in filter(baseline.version_of, paths):
            raise RecordError(f"{str(path)!r} is a baseline, where records are needed")
        self._releases = {}
        events = events_in(paths, self.omissions, set(), self._progress, Records(*self._models))
        for result in replay(events, self._end):
            if isinstance(result, Result) and result.time >= self._start and not result.outcome.not_counted:
                if release := result.request.worker.release:
                    self._releases.setdefault(release, result.request.worker.service)
                if result.request.site not in self._ignore:
                    yield result

    def _with_calls(self, tally: SideTally, hint: str = "") -> Side:
        if not tally.calls:
            in_period = "" if (self._start, self._end) == (-math.inf, math.inf) else " in that period"
            why = [f"{tally.name} has no calls{in_period}{hint}", *map(words.left_out, self.omissions.summary())]
            raise RecordError(". ".join(why))
        return tally.side()

    def _which_releases(self) -> str:
        latest = ", ".join(list(self._releases)[-_RELEASES_LISTED:])
        return f"the records have {latest}" if latest else f"the records have no release: set {_A_RELEASE}"

    def whole(self, *paths: Path) -> Side:
        tally = SideTally(printable(", ".join(map(str, paths))))
        for result in self._calls(paths):
            tally.add(result)
        return self._with_calls(tally)

    def records_or_baseline(self, path: Path) -> Side:
        if baseline.version_of(path) is None:
            return self.whole(path)
        return baseline.read(path).without(self._ignore)

    def releases(self, paths: Sequence[Path], names: Sequence[str]) -> list[Side]:
        tallies = {name: SideTally(f"release {printable(name)}") for name in names}
        for result in self._calls(paths):
            if tally := tallies.get(result.request.worker.release or ""):
                tally.add(result)
        return [self._with_calls(tallies[name], f"; {self._which_releases()}") for name in names]

    def latest_releases(self, path: Path) -> list[Side]:
        tallies: dict[str, SideTally] = {}
        for result in self._calls([path]):
            if len(tallies) < 2 or next(reversed(self._releases)) not in tallies:
                latest = list(self._releases)[-2:]
                tallies = {name: tallies.get(name) or SideTally(f"release {name}") for name in latest}
            if tally := tallies.get(result.request.worker.release or ""):
                tally.add(result)
        if len(tallies) < 2 or len(set(self._releases.values())) > 1:
            why = "of several services" if len(tallies) == 2 else "fewer than two"
            raise ValueError(
                f"give two paths, two periods or two releases, since the releases here are {why}; "
                f"{self._which_releases()}"
            )
        return [self._with_calls(tally) for tally in tallies.values()]

    def periods(self, paths: Sequence[Path], periods: Sequence[Period]) -> list[Side]:
        tallies = [(*period_of(*_ends(period)), SideTally(f"the period {_in_words(period)}")) for period in periods]
        for result in self._calls(paths):
            for start, end, tally in tallies:
                if start <= result.time < end:
                    tally.add(result)
        return [self._with_calls(tally) for _, _, tally in tallies]


def _ends(period: Period) -> tuple[When | None, When | None]:
    if isinstance(period, str) and ".." in period:
        since, _, until = period.partition("..")
        return since.strip() or None, until.strip() or None
    if isinstance(period, str | date):
        if not is_day(period):
            raise ValueError(f"{period!r} is not a period: write a day, or two times such as 2d..1d or 24h..")
        return period, period
    return period


def _in_words(period: Period) -> str:
    return printable(str(period) if isinstance(period, str | date) else "..".join(str(end or "") for end in period))
