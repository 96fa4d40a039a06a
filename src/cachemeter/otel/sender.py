"""The stock OTLP exporters, used quietly, and only while something listens."""

import importlib
import logging
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from .. import internals
from ..guard import report_fault, say_once
from .destinations import Destination, setting

_EXPORTERS = {
    "TRACES": ("trace_exporter", "OTLPSpanExporter"),
    "METRICS": ("metric_exporter", "OTLPMetricExporter"),
    "LOGS": ("log_exporter", "OTLPLogExporter"),
}


class _Quiet(logging.Filter, threading.local):
    """Drops the stock exporters' line per retry while they work for us. We say one line instead."""

    exporting = False

    def filter(self, record: logging.LogRecord) -> bool:
        return not self.exporting


_QUIET = _Quiet()


def _exporter_class(to: Destination) -> Any:
    module, name = _EXPORTERS[to.signal]
    transport = "grpc" if to.protocol == "grpc" else "http"
    package = f"opentelemetry.exporter.otlp.proto.{transport}"
    if to.signal == "LOGS":
        return getattr(internals.logs_module(package, module), name)
    return getattr(importlib.import_module(f"{package}.{module}"), name)


def _instrumentation() -> Any:
    return importlib.import_module("opentelemetry.instrumentation.utils")  # This is too slow to import for everyone.


def load_exporter(to: Destination) -> None:
    """Import all that sending to `to` needs, which includes what libraries import only when they are first used."""
    importlib.import_module("encodings.idna")
    _instrumentation()
    if to.protocol != "grpc":
        _stock_exporter(to)
        importlib.import_module("netrc")  # requests imports it when it first sends.
        return
    _exporter_class(to)  # No channel is opened yet, since gRPC does not survive a fork.
    for module in "grpc._channel", "grpc.experimental":
        with suppress(ImportError):
            importlib.import_module(module)


def _stock_exporter(to: Destination) -> Any:
    grpc = to.protocol == "grpc"
    endpoint = to.endpoint if "//" in to.endpoint or grpc else f"http://{to.endpoint}"
    if not grpc and not setting(f"OTEL_EXPORTER_OTLP_{to.signal}_ENDPOINT"):
        endpoint = f"{endpoint.rstrip('/')}/v1/{to.signal.lower()}"
    exporter = _exporter_class(to)(endpoint=endpoint)
    for logger in list(logging.root.manager.loggerDict):
        if logger.startswith("opentelemetry.exporter."):
            logging.getLogger(logger).addFilter(_QUIET)
    return exporter


class Sender:
    def __init__(self, to: Destination) -> None:
        self._to = to
        self._exporter: Any = None
        self._healthy = self.is_down = self.hurried = False
        self.accepted_at: float | None = None
        """When the collector last accepted an export, by the monotonic clock."""

    def is_ready(self) -> bool:
        """Servers log a connection that sends nothing, so a healthy one is probed only when time is short."""
        return (self._healthy and not self.hurried) or self.is_listening()

    def is_listening(self) -> bool:
        self.is_down = not self._to.is_listening()
        if self.is_down:
            self._healthy = False
            self.complain("nothing listens at")
        return not self.is_down

    def complain(self, what: str = "no export is accepted by") -> None:
        place = urlsplit(self._to.endpoint).netloc.rpartition("@")[2] or self._to.endpoint
        if self._to.signal == "LOGS" and not self.is_down:  # Many collectors take the other signals and no logs.
            say_once(f"{what} {place} for logs, so records are dropped; OTEL_LOGS_EXPORTER=none stops sending them")
            return
        say_once(f"{what} {place}, so telemetry is not being exported and spans may be dropped; report() still works")

    def send(self, batch: Any) -> bool:
        _QUIET.exporting = True
        try:
            self._exporter = self._exporter or _stock_exporter(self._to)
            # An HTTP instrumentation would otherwise trace the export.
            with _instrumentation().suppress_instrumentation():
                accepted = bool(self._exporter.export(batch).name == "SUCCESS")
        except Exception as error:
            accepted = False
            report_fault("exporting telemetry", error)
        finally:
            _QUIET.exporting = False
        self._healthy = accepted
        if accepted:
            self.accepted_at = time.monotonic()
        elif self.is_listening():
            self.complain()
        return accepted
