"""Private OTLP export, for a signal that the application has no provider for. It never holds up a call.

`prepare` does the slow part, inside `instrument()`. A process's first call then only reads the variables, which the
application may have set since, and starts a thread for each signal.
"""

import os
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import PROCESS_PID, SERVICE_INSTANCE_ID, SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider

from . import events, names
from .destinations import destination
from .metric_feed import MetricFeed
from .metrics import Counters
from .queues import RECORDS, Queue, SpanQueue
from .sender import Sender, load_exporter

_detected = Resource({SERVICE_NAME: "unknown_service"})
_detected_in = 0


def prepare(signal: str) -> None:
    """Import on the caller's thread: an import in the background can deadlock with one of the application's."""
    global _detected, _detected_in
    if to := destination(signal):
        with suppress(RuntimeError):  # It needs a thread pool, which Python refuses once the main thread has ended.
            _detected, _detected_in = Resource.create(), os.getpid()
        load_exporter(to)
        if signal == "LOGS":
            events.prepare_private_export()


@cache
def _instance_id(_pid: int) -> str:
    return str(uuid.uuid4())


def _resource() -> Resource:
    resource, pid = _detected, os.getpid()
    if pid != _detected_in:
        own: dict[str, str | int] = {SERVICE_INSTANCE_ID: _instance_id(pid)}
        if PROCESS_PID in resource.attributes:
            own[PROCESS_PID] = pid
        resource = resource.merge(Resource(own))
    return resource.merge(OTELResourceDetector().detect())


class PrivateExport:
    """One process's. Each signal starts when it is first needed, and a start that was interrupted is made again."""

    def __init__(self) -> None:
        self._starting = threading.RLock()
        self._tracer: trace.Tracer | None = None
        self._counters = Counters()
        self._counting = self._sending_records = False
        self.spans: SpanQueue | None = None
        self.records: Queue[tuple[str, int]] | None = None
        self.metrics: MetricFeed | None = None

    def tracer(self, counters: Callable[[], Counters]) -> trace.Tracer:
        """Dropped spans are counted in `counters`."""
        if self._tracer is None:
            with self._starting:
                self._tracer = self._tracer or self._start_spans(counters)
        return self._tracer

    def counters(self) -> Counters:
        if not self._counting:
            with self._starting:
                if to := destination("METRICS"):
                    self.metrics = self.metrics or MetricFeed(Sender(to), self._counters, _resource())
                    self.metrics.repeater.start(first=self.metrics.sender.is_listening)
                self._counting = True
        return self._counters

    def records_queue(self, counters: Callable[[], Counters]) -> Queue[tuple[str, int]] | None:
        """Dropped records are counted in `counters`."""
        if not self._sending_records:
            with self._starting:
                if to := destination("LOGS"):
                    encode = partial(events.for_an_exporter, _resource())
                    self.records = self.records or Queue(RECORDS, Sender(to), counters, encode)
                    self.records.repeater.start(first=self.records.sender.is_listening)
                self._sending_records = True
        return self.records

    def _start_spans(self, counters: Callable[[], Counters]) -> trace.Tracer:
        if not (to := destination("TRACES")):
            return trace.NoOpTracer()
        self.spans = self.spans or SpanQueue(Sender(to), counters)
        self.spans.repeater.start(first=self.spans.sender.is_listening)  # A missing collector is mentioned now.
        provider = TracerProvider(resource=_resource(), shutdown_on_exit=False)
        provider.add_span_processor(self.spans)
        return provider.get_tracer(names.SCOPE)

    def queues(self) -> list[Queue[Any]]:
        return [each for each in (self.spans, self.records) if each]

    def signals(self) -> list[Queue[Any] | MetricFeed]:
        return [each for each in (self.spans, self.records, self.metrics) if each]

    def close(self) -> None:
        self._tracer, self._counting, self._sending_records = trace.NoOpTracer(), True, True
        signals, self.spans, self.records, self.metrics = self.signals(), None, None, None
        for each in signals:
            each.repeater.stop()
