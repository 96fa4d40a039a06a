"""The Collector, with no `cachemeter serve` running behind it."""

import subprocess

import pytest

from checks.stack.collector import COLLECTOR, collector, settings, trace_sink
from checks.stack.panels import View
from checks.stack.servers import CONFIGURATION, eventually, unanswered_address
from checks.stack.workers import assert_headlines_equal, reports_of, start


def is_valid(*paths):
    return subprocess.run([COLLECTOR, "validate", *(f"--config={path}" for path in paths)]).returncode == 0


def test_the_configuration_is_valid_and_a_misspelt_one_is_not(tmp_path):
    path = settings(tmp_path)
    assert is_valid(path)
    assert is_valid(path, CONFIGURATION / "shard.yml")
    (tmp_path / "misspelt.yml").write_text(path.read_text().replace("limit_mib", "limit_mb"))
    assert not is_valid(tmp_path / "misspelt.yml")


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_scripts_telemetry_passes_through(url, otlp, tmp_path, protocol):
    with trace_sink() as (jaeger, spans), unanswered_address() as stopped:
        endpoints = {"otlp_grpc/jaeger": jaeger, "otlp_http/prometheus": otlp, "otlp_http/serve": f"http://{stopped}"}
        with collector(tmp_path, endpoints) as addresses:
            address = addresses[protocol.partition("/")[0]]
            to = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{address}", "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
            reports = reports_of(start("healthy", "missing", "no_cache_counts", service=protocol, **to))
            view, calls = View(url, service=protocol), reports[0]["total_calls"]
            eventually(lambda: view.value("Calls") and spans.count("cachemeter.gate") == calls)
    assert_headlines_equal(view, reports)
    assert view.by("counted_by", "Counted by") == {"each worker": calls}
