"""Where spans and metrics go: to the application's providers, and while it has none, to private export."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

from opentelemetry import metrics, trace

from .. import internals
from ..guard import report_fault
from . import events, export, flushing, names
from .metrics import Counters, counters_of


def application_meter_provider() -> metrics.MeterProvider | None:
    provider = metrics.get_meter_provider()
    return None if internals.is_placeholder_meter_provider(provider) else provider


def flush_global_providers(seconds: float) -> bool:
    """For a recorder that was made by hand. When a provider is flushing its processors, there is nothing to add."""
    if sys._getframe(2).f_globals.get("__name__", "").startswith(("opentelemetry.sdk.", "concurrent.futures.")):
        return True
    return flushing.flush(None, [trace.get_tracer_provider(), metrics.get_meter_provider()], seconds)


class Providers:
    """Traces and metrics resolve separately, on each call until the application has set its own.

    `on_use` runs before each process's first telemetry, and again once a provider of the application's is found.
    """

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None,
        meter_provider: metrics.MeterProvider | None,
        on_join: Callable[[Any], None],
        on_use: Callable[[], None],
    ) -> None:
        self._tracer_provider, self._meter_provider = tracer_provider, meter_provider
        self._on_join, self._on_use = on_join, on_use
        self._tracer: trace.Tracer | None = None
        self._logger_provider: Any = None
        self._logger: Any = None
        self._counters = counters_of(meter_provider) if meter_provider else None
        # They go by process, since a forked worker needs threads of its own.
        self._private: dict[int, export.PrivateExport] = {}
        self._used_in = 0

    def prepare(self) -> None:
        """Do now what would be too slow on a call's path."""
        try:
            if not self.join_application():
                export.prepare("TRACES")
            if not self._join_meter_provider():
                export.prepare("METRICS")
        except Exception as error:
            report_fault("preparing export", error)

    def prepare_events(self) -> bool:
        """For a process that sends its records. `False` if it cannot."""
        try:
            if not self._join_logger_provider():
                export.prepare("LOGS")
        except Exception as error:
            report_fault("preparing to send records", error)
            return False
        return True

    def _join_logger_provider(self) -> Any:
        if self._logger is None and (provider := events.application_logger_provider()):
            self._logger_provider, self._used_in = provider, 0
            self._logger = provider.get_logger(names.SCOPE)
        return self._logger

    def emit(self, line: str) -> None:
        """Send a record as a log event."""
        try:
            logger, private = self._join_logger_provider(), self._use()
            if logger:
                logger.emit(events.event_of(line))
            elif queue := private.records_queue(self.counters):
                queue.put((line, time.time_ns()))
        except Exception as error:
            report_fault("sending a record", error)

    def join_application(self) -> trace.Tracer | None:
        if self._tracer is None:
            provider = self._tracer_provider or trace.get_tracer_provider()
            if not isinstance(provider, trace.ProxyTracerProvider):
                self._on_join(provider)
                self._tracer_provider, self._used_in = provider, 0
                self._tracer = provider.get_tracer(names.SCOPE)
        return self._tracer

    def _join_meter_provider(self) -> Counters | None:
        if self._counters is None and (provider := application_meter_provider()):
            self._meter_provider, self._used_in = provider, 0
            try:
                self._counters = counters_of(provider)
            except Exception as error:
                report_fault("setting up metrics", error)
                self._counters = Counters()
        return self._counters

    def tracer(self) -> tuple[trace.Tracer, bool]:
        """The tracer, and whether it is the application's."""
        tracer = self._tracer or self.join_application()
        # This cannot wait, since the call may be a stream that only the process's exit ends.
        self._join_meter_provider()
        private = self._use()
        return (tracer, True) if tracer else (private.tracer(self.counters), False)

    def counters(self) -> Counters:
        counters = self._counters or self._join_meter_provider()
        private = self._use()
        return counters or private.counters()

    def _use(self) -> export.PrivateExport:
        pid = os.getpid()
        if self._used_in != pid:
            self._private.setdefault(pid, export.PrivateExport())
            self._on_use()
            self._used_in = pid
        return self._private[pid]

    @property
    def private(self) -> export.PrivateExport | None:
        """`None` in a process that has had nothing to export."""
        return self._private.get(os.getpid())

    def of_application(self) -> list[Any]:
        return [each for each in (self._tracer_provider, self._meter_provider, self._logger_provider) if each]

    def flush(self, seconds: float) -> bool:
        return flushing.flush(self.private, self.of_application(), seconds)

    def close(self, seconds: float) -> None:
        """End private export. The application's providers are its own to end."""
        if private := self.private:
            flushing.drain(private, [], seconds)
            private.close()
