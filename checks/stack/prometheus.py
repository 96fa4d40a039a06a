"""Debian's Prometheus on the stack's configuration, with a stand-in for the OTLP receiver that Debian removes."""

import gzip
import json
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE

from .servers import CONFIGURATION, EXPORTED, TOOLS, environment, eventually, free_address, get, running

PROMTOOL = TOOLS / "prometheus/root/usr/bin/promtool"
SETTINGS = yaml.safe_load((CONFIGURATION / "prometheus.yml").read_text())
_METRICS_PIPELINE = yaml.safe_load((CONFIGURATION / "collector.yml").read_text())["service"]["pipelines"]["metrics"]


def promtool(*arguments, stdin=None):
    done = subprocess.run([PROMTOOL, *arguments], input=stdin, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def prometheus(folder, **more_settings):
    (folder / "prometheus.yml").write_text(yaml.safe_dump(SETTINGS | more_settings))
    (folder / "alerts.yml").symlink_to(EXPORTED / "alerts.yml")
    address = free_address()
    with running(
        PROMTOOL.with_name("prometheus"),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
        "--web.enable-remote-write-receiver",
        "--log.level=warn",
    ):
        eventually(lambda: get(f"http://{address}/-/ready"))
        yield f"http://{address}"


def _escaped(name):
    return re.sub(r"\W", "_", name)


def _strings(attributes):
    return {attribute.key: attribute.value.string_value for attribute in attributes}


def _accumulate(batch, totals):
    """In the place of the Collector's deltatocumulative processor, which drops a point that is out of order."""
    for metric in (metric for scope in batch.scope_metrics for metric in scope.metrics):
        if metric.HasField("gauge") or metric.sum.aggregation_temporality == AGGREGATION_TEMPORALITY_CUMULATIVE:
            continue
        metric.sum.aggregation_temporality = AGGREGATION_TEMPORALITY_CUMULATIVE
        for point in metric.sum.data_points:
            stream = str(batch.resource), metric.name, frozenset(_strings(point.attributes).items())
            kind = point.WhichOneof("value")
            start, latest, total, first_kind = totals.get(stream, (point.start_time_unix_nano, 0, 0, kind))
            assert point.start_time_unix_nano >= start and point.time_unix_nano > latest and kind == first_kind
            setattr(point, kind, total + getattr(point, kind))
            totals[stream] = start, point.time_unix_nano, getattr(point, kind), kind


def _write(batch, prometheus_url):
    """One sample for each point, at the point's own time, named and labelled by Prometheus's rules for OTLP."""
    resource, samples = _strings(batch.resource.attributes), []
    shared = {key: resource[key] for key in SETTINGS["otlp"]["promote_resource_attributes"] if key in resource}
    shared["instance"] = resource.get("service.instance.id", "")
    job = "/".join(filter(None, (resource.get("service.namespace"), resource["service.name"])))
    for metric in (metric for scope in batch.scope_metrics for metric in scope.metrics):
        assert metric.unit.startswith("{")
        name, points = _escaped(metric.name), metric.gauge.data_points
        if not metric.HasField("gauge"):
            assert metric.sum.aggregation_temporality == AGGREGATION_TEMPORALITY_CUMULATIVE and metric.sum.is_monotonic
            name, points = f"{name}_total", metric.sum.data_points
        for point in points:
            labels = shared | _strings(point.attributes)
            listed = ",".join(f"{_escaped(key)}={json.dumps(labels[key], ensure_ascii=False)}" for key in labels)
            value = getattr(point, point.WhichOneof("value"))
            samples.append(f"{name}{{{listed}}} {value} {point.time_unix_nano // 1_000_000}\n")
    promtool("push", "metrics", f"--label=job={job}", f"{prometheus_url}/api/v1/write", stdin="".join(samples))


@contextmanager
def otlp_receiver(prometheus_url):
    """Yields an OTLP/HTTP endpoint that hands metrics on by remote write."""
    totals = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/api/v1/otlp/v1/metrics"
            body = self.rfile.read(int(self.headers["content-length"]))
            body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
            for batch in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                if "deltatocumulative" in _METRICS_PIPELINE["processors"]:
                    _accumulate(batch, totals)
                _write(batch, prometheus_url)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            """Stay silent."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/api/v1/otlp"
        finally:
            server.shutdown()
