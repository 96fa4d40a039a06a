"""Sites of one name in several services. They are different code, so each is diagnosed and reported on its own."""

from typing import NamedTuple

from msgspec.structs import replace

from ..model.labels import service_label
from ..model.record import Record, UnmeteredRequest
from ..report.tally import MAX_GROUPS
from .reader import ENDED, Event


class Site(NamedTuple):
    service: str
    name: str


class SiteNames:
    """The first service to use a name keeps it. Another's is shown with the service, as in `agent (billing)`."""

    def __init__(self) -> None:
        self.sites: dict[str, Site] = {}
        """By the name that is shown. Past a report's limit, a site has its own name and no entry."""
        self._shown: dict[tuple[str | None, str], str] = {}
        self._in_flight: dict[int, tuple[Record, Record]] = {}

    def tell_apart(self, event: Event) -> Event:
        """All the events of a call get the same record, since it is known by its identity."""
        record = event.record
        if isinstance(record, UnmeteredRequest):
            return event
        key = record.request.worker.service, record.request.site
        shown = self._shown.get(key) or self._choose(*key)
        if shown == record.request.site:
            return event
        if id(record) not in self._in_flight:  # The first is kept too, so that no other can take its identity.
            self._in_flight[id(record)] = record, replace(record, request=replace(record.request, site=shown))
        _, renamed = self._in_flight.pop(id(record)) if event.kind == ENDED else self._in_flight[id(record)]
        return Event(event.time, event.tick, event.kind, renamed)

    def _choose(self, service: str | None, name: str) -> str:
        if len(self._shown) >= MAX_GROUPS:
            return name
        site, shown = Site(service_label(service), name), name
        while self.sites.setdefault(shown, site) != site:
            shown = f"{shown} ({site.service})"
        self._shown[service, name] = shown
        return shown
