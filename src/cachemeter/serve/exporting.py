"""Sending the fleet's metrics, so that no call is counted again after a restart."""

import ipaddress
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from opentelemetry.sdk.resources import SERVICE_NAME, Resource

from ..guard import say_once
from ..otel import destinations
from ..otel.destinations import Destination
from ..otel.flushing import SILENCE_SECONDS
from ..otel.folding import Series
from ..otel.metric_feed import MetricFeed
from ..otel.sender import Sender, load_exporter
from ..replay.folder import EXPORTED_FILE, replace_privately
from .metrics import COUNTERS, GAUGES, Reading

_SERVICE = "cachemeter-serve"


class Mark:
    """The time through which calls have been exported, kept in the folder."""

    def __init__(self, folder: Path, now: float) -> None:
        self._path, self.time = folder / EXPORTED_FILE, now
        with suppress(OSError, ValueError):
            self.time = min(now, float(self._path.read_text()))

    def save(self, through: float) -> None:
        self.time = through
        try:
            replace_privately(self._path, repr(through).encode())
        except OSError as error:
            say_once(f"cannot write {str(self._path)!r} ({error.strerror}), so a restart may count calls again")

    def remove(self) -> None:
        """Calls from while export was off must not arrive in one leap when it is on again."""
        self._path.unlink(missing_ok=True)


def destination(listening_on: list[tuple[str, int]]) -> Destination | None:
    destinations.try_default_endpoint = False  # That is where this server usually is.
    to = destinations.destination("METRICS")
    if to and _is_among(to.endpoint, listening_on):
        say_once("the OTLP endpoint is this server itself, so the fleet's metrics are not exported")
        return None
    return to


def _is_among(endpoint: str, addresses: list[tuple[str, int]]) -> bool:
    with suppress(OSError, ValueError):
        parts = urlsplit(endpoint if "//" in endpoint else f"//{endpoint}")
        hosts = [host for host, port in addresses if port == (parts.port or 80)]
        for family, *_, address in socket.getaddrinfo(parts.hostname, None) if hosts else ():
            if address[0] in hosts or ipaddress.ip_address(address[0]).is_unspecified:
                return True
            if any(ipaddress.ip_address(host).is_unspecified for host in hosts):
                with suppress(OSError), socket.socket(family) as probe:
                    probe.bind(address)  # Only an address of this machine can be bound.
                    return True
    return False


class Exporter(MetricFeed):
    def __init__(self, to: Destination, read: Callable[[], Reading | None], mark: Mark) -> None:
        load_exporter(to)
        named = {} if os.environ.get("OTEL_SERVICE_NAME") else {SERVICE_NAME: _SERVICE}
        self._read_fleet, self._mark, self.run_start_ns = read, mark, time.time_ns()
        super().__init__(Sender(to), self, Resource.create(named), COUNTERS, GAUGES)
        mark.save(mark.time)
        self.repeater.start(first=self.sender.is_listening)

    def close(self) -> None:
        self.sender.hurried = True
        self.repeater.ask().wait(time.monotonic() + SILENCE_SECONDS)
        self.repeater.stop()

    def read(self) -> Series:
        """The mark moves first. A crash before the export then loses an interval's calls, and counts none twice."""
        if (reading := self._read_fleet()) is None:
            return {}
        self._mark.save(reading.through)
        return reading.series

    def send(self) -> bool:
        earlier = self._mark.time
        if not (is_sent := super().send()):
            self._mark.save(earlier)
        return is_sent
