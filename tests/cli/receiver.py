"""An OTLP/HTTP receiver on loopback, for commands that run in a process of their own."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@contextmanager
def receive_otlp():
    """Yields its `url`, the attributes of the `calls` that it got, and the `metric_names`."""
    received = SimpleNamespace(calls=[], metric_names=set())

    def read_spans(body):
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                values = {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}
                if "cachemeter.usage.state" in values:
                    received.calls.append(values)

    def read_metrics(body):
        for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics:
            received.metric_names |= {metric.name for scope in resource.scope_metrics for metric in scope.metrics}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            read = {"/v1/traces": read_spans, "/v1/metrics": read_metrics}[self.path]
            read(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            """Tests read stderr."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        received.url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield received
        finally:
            server.shutdown()
