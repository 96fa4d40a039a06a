"""Private counters on their way to the collector.

No meter provider stands between: it would cap the number of series, and forget a delta whose export failed.
"""

import importlib
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Protocol

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from . import names
from .background import Repeater
from .destinations import number_setting, setting
from .folding import Labels, Series
from .metrics import COUNTERS
from .sender import Sender

_BATCH_POINTS = 4_000  # With the longest labels, this is under the 4 MB that a gRPC server takes by default.
_INTERVAL_MILLISECONDS = 60_000  # This is the specification's default.

_Key = tuple[str, Labels]


_Kinds = Mapping[str, tuple[str, str]]
"""Each metric's unit and description."""


class Readable(Protocol):
    run_start_ns: int

    def read(self) -> Series: ...


class MetricFeed:
    def __init__(
        self,
        sender: Sender,
        counters: Readable,
        resource: Resource,
        sums: _Kinds = COUNTERS,
        gauges: _Kinds | None = None,
    ) -> None:
        self.sender, self._counters, self._resource = sender, counters, resource
        self._sums, self._gauges = sums, gauges or {}
        self._delta = setting("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE").lower() == "delta"
        self._delivered: dict[_Key, tuple[float, int]] = {}
        """For deltas: each series' total and time at its last accepted export."""
        self.repeater = Repeater(
            self.send, number_setting("OTEL_METRIC_EXPORT_INTERVAL", _INTERVAL_MILLISECONDS) / 1000
        )

    def send(self) -> bool:
        if not self.sender.is_ready():
            return False
        series, now = list(self._counters.read().items()), time.time_ns()
        for start in range(0, len(series), _BATCH_POINTS):
            batch = series[start : start + _BATCH_POINTS]
            if not self.sender.send(self._metrics_data(batch, now)):
                return False
            if self._delta:
                self._delivered.update((key, (total, now)) for key, total in batch if key[0] in self._sums)
        return True

    def _metrics_data(self, batch: list[tuple[_Key, float]], now: int) -> Any:
        # It is slow to import, and comes with the exporter, which `instrument()` loads only where it is needed.
        sdk = importlib.import_module("opentelemetry.sdk.metrics.export")
        temporality = sdk.AggregationTemporality.DELTA if self._delta else sdk.AggregationTemporality.CUMULATIVE
        points = defaultdict(list)
        for (name, labels), total in batch:
            before, since = self._delivered.get((name, labels), (0, self._counters.run_start_ns))
            points[name].append(sdk.NumberDataPoint(dict(labels), since, now, total - before))
        metrics = [
            sdk.Metric(name, description, unit, sdk.Sum(points[name], temporality, is_monotonic=True))
            for name, (unit, description) in self._sums.items()
            if name in points
        ]
        metrics += [
            sdk.Metric(name, description, unit, sdk.Gauge(points[name]))
            for name, (unit, description) in self._gauges.items()
            if name in points
        ]
        scope = sdk.ScopeMetrics(InstrumentationScope(names.SCOPE), metrics, "")
        return sdk.MetricsData([sdk.ResourceMetrics(self._resource, [scope], self._resource.schema_url)])
