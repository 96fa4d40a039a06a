"""OTLP receivers on loopback."""

import contextlib
import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics_service
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as trace_service
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_DELTA


class Receiver:
    def __init__(self):
        self.traces, self.metrics, self.logs = [], [], []
        self.status = 200
        self.traces_status = lambda: None

    @property
    def spans(self):
        requests = map(trace_service.ExportTraceServiceRequest.FromString, self.traces)
        return [
            {pair.key: pair.value for pair in span.attributes}
            for request in requests
            for resource in request.resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]

    @property
    def points(self):
        return [
            (str(resource.resource), metric, point)
            for request in map(metrics_service.ExportMetricsServiceRequest.FromString, self.metrics)
            for resource in request.resource_metrics
            for scope in resource.scope_metrics
            for metric in scope.metrics
            for point in metric.sum.data_points
        ]

    @property
    def series(self):
        """The latest value by process, metric and labels."""
        found = {}
        for resource, metric, point in self.points:
            key = resource, metric.name, frozenset((p.key, p.value.string_value) for p in point.attributes)
            before = found.get(key, 0) if metric.sum.aggregation_temporality == AGGREGATION_TEMPORALITY_DELTA else 0
            found[key] = before + (point.as_int or point.as_double)
        return found

    def total(self, counter, **labels):
        return sum(
            value
            for (_, name, has), value in self.series.items()
            if name == f"cachemeter.{counter}" and has >= set(labels.items())
        )

    def calls(self):
        return self.total("calls")

    def call_spans(self):
        return sum("cachemeter.usage.state" in span for span in self.spans)


def exporting_to(port, protocol="http/protobuf"):
    return {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "OTEL_TRACES_EXPORTER": "",
        "OTEL_METRICS_EXPORTER": "",
    }


@contextlib.contextmanager
def http_receiver(receiver, port=0):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            status = receiver.status() if callable(receiver.status) else receiver.status
            if self.path == "/v1/traces":
                status = receiver.traces_status() or status
            if status == 200:
                body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
                getattr(receiver, self.path.removeprefix("/v1/")).append(body)
            self.send_response(status)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()


@contextlib.contextmanager
def grpc_receiver(receiver):
    server = grpc.server(ThreadPoolExecutor(2))
    services = "trace.v1.TraceService", "metrics.v1.MetricsService", "logs.v1.LogsService"
    for service, kept in zip(services, (receiver.traces, receiver.metrics, receiver.logs), strict=True):
        handler = grpc.unary_unary_rpc_method_handler(lambda body, _, kept=kept: kept.append(body) or b"")
        name = f"opentelemetry.proto.collector.{service}"
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, {"Export": handler})])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield port
    server.stop(0)
