"""The fleet's metrics."""

import socket
import time

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from cachemeter.otel import destinations
from cachemeter.serve import exporting
from tests.collector import Receiver, exporting_to, http_receiver
from tests.logs import support as logs
from tests.serve.support import Server


@pytest.fixture
def backend(monkeypatch):
    receiver = Receiver()
    with http_receiver(receiver) as port:
        monkeypatch.setenv("OTEL_METRICS_EXPORTER", "otlp")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", f"http://127.0.0.1:{port}/v1/metrics")
        yield receiver


def gauge(receiver, name, *labels):
    """In the latest export."""
    (resource,) = ExportMetricsServiceRequest.FromString(receiver.metrics[-1]).resource_metrics
    metrics = [each for each in resource.scope_metrics[0].metrics if each.name == f"cachemeter.fleet.{name}"]
    points = [
        (point, {p.key: p.value.string_value for p in point.attributes}) for point in metrics[0].gauge.data_points
    ]
    return {tuple(map(has.get, labels)): point.as_int or point.as_double for point, has in points}


def test_each_services_figures_are_those_of_the_report(tmp_path, clock, workers, backend):
    with Server(tmp_path / "served", clock) as server:
        server.send(workers.chat(range(1, 7), with_a_clock=True).events[:-2])
        server.send(workers.chat(range(1, 5), service="help", site="helper", seed="help").events[1:])
        server.send(workers.chat([1], service="keyless", site="third").spans)
        server.send(logs.batch(*map(logs.genai_span, logs.chat(2)), service="node"))
        report = server.wait(60)

    lost = report["lost_usd"]["value"]
    assert lost > 0.01
    assert backend.total("fleet.lost.usd", service="shop", cause="system-changed") == pytest.approx(lost)
    assert backend.total("fleet.misses", service="shop", cause="system-changed") == 3
    assert [backend.total("fleet.calls", service=name) for name in ("shop", "help", "node")] == [4, 3, 2]
    assert backend.total("fleet.spent.usd") == pytest.approx(report["spent_usd"]["value"])
    assert backend.total("fleet.missing.records") == backend.total("fleet.missing.records", service="help") == 1
    assert gauge(backend, "covered", "service") == {("shop",): 1, ("help",): 1, ("node",): 1, ("keyless",): 0}
    forecasts = gauge(backend, "forecast.usd", "service", "site", "change")
    assert forecasts["shop", "agent", "fix-misses"] == pytest.approx(lost)
    assert len(forecasts) == sum(row["saved_usd"]["state"] == "known" for row in report["forecasts"])
    assert all(metric.name.startswith("cachemeter.fleet.") for _, metric, _ in backend.points)


def test_namesakes_are_told_apart(tmp_path, clock, workers, backend, monkeypatch):
    """Two services of one name take turns at sites of one name, and only one has a fault."""
    with Server(tmp_path / "served", clock) as server:
        for turn in range(1, 7):
            for namespace, with_a_clock in ("asia", False), ("europe", True):
                monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"service.namespace={namespace}")
                server.send(workers.chat([turn], with_a_clock=with_a_clock, seed=namespace).events)
        spans = logs.batch(*map(logs.genai_span, logs.chat(2)))
        spans["resourceSpans"][0]["resource"]["attributes"] += logs.pairs({"service.namespace": "africa"})
        server.send(spans)
        report = server.wait(60)

    lost = {site["site"]: site["lost_usd"]["value"] for site in report["sites"]}
    assert set(lost) == {"agent", "agent (europe/shop)", "africa/shop"}
    assert lost["agent"] == 0 < lost["agent (europe/shop)"]
    forecasts = gauge(backend, "forecast.usd", "service", "site", "change")
    assert forecasts["europe/shop", "agent", "fix-misses"] == pytest.approx(lost["agent (europe/shop)"])
    assert forecasts["asia/shop", "agent", "fix-misses"] == 0
    for service in "asia/shop", "europe/shop":
        assert backend.total("fleet.calls", service=service, site="agent") == 6


def test_a_service_that_meters_itself_and_sends_only_spans_is_not_covered(tmp_path, clock, backend):
    (call,) = logs.chat(1)
    outer = logs.genai_span(call, scope=logs.OFFICIAL)
    own = logs.span("cachemeter", call.time, logs.genai_usage(call) | {"cachemeter.usage.state": "unknown"}, outer)
    with Server(tmp_path, clock) as server:
        server.send(logs.batch(own, outer))
        assert server.wait()["total_calls"] == 1
    assert gauge(backend, "covered", "service") == {("shop",): 0}


@pytest.mark.parametrize("temporality", ["cumulative", "delta"])
def test_each_call_is_exported_once_across_restarts(tmp_path, clock, workers, backend, monkeypatch, temporality):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", temporality)
    events = workers.chat(range(1, 8)).events
    with Server(tmp_path / "served", clock) as server:
        server.send(events[:2])
        server.wait()
        server.send(events[2:3])  # It still waits at the stop.
        server.restart().send(events[:5])
        assert backend.total("fleet.calls") == 2
        server.wait()
        backend.status = 400
        server.restart().send(events[5:])
        backend.status = 200
        server.wait()
    assert backend.total("fleet.calls") == 7


def test_labels_are_bounded(tmp_path, clock, backend, monkeypatch):
    monkeypatch.setattr("cachemeter.serve.metrics.MOST_SERVICES", 3)
    monkeypatch.setattr("cachemeter.serve.metrics.MOST_ORIGINS", 2)
    with Server(tmp_path, clock) as server:
        server.send(*(logs.batch(logs.genai_span(call), service=f"s{call.time}") for call in logs.chat(8)))
        server.wait()
    labels = [dict(has) for _, name, has in backend.series if name == "cachemeter.fleet.calls"]
    assert (len({each["service"] for each in labels}), len({each["site"] for each in labels})) == (4, 3)
    assert backend.total("fleet.calls") == 8


@pytest.mark.parametrize(("host", "listening_on"), [("localhost", "127.0.0.1"), ("127.0.0.1", "0.0.0.0")])
def test_it_does_not_export_to_itself(monkeypatch, caplog, host, listening_on):
    monkeypatch.setattr(destinations, "try_default_endpoint", True)
    with socket.create_server(("127.0.0.1", 0)) as own:
        port = own.getsockname()[1]
        for name, value in exporting_to(port).items():
            monkeypatch.setenv(name, value.replace("127.0.0.1", host))
        assert exporting.destination([(listening_on, port)]) is None
        assert "this server itself" in caplog.text
        assert exporting.destination([(listening_on, port - 1)])


def test_each_release_has_its_own_figures_and_an_old_one_makes_room(tmp_path, clock, workers, backend, monkeypatch):
    monkeypatch.setattr("cachemeter.serve.metrics.MOST_ORIGINS", 2)
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "50")

    def release(version):
        monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"service.version={version}")
        server.send(workers.chat([1], seed=version).events)

    with Server(tmp_path / "served", clock) as server:
        for version in "123":
            release(version)
        server.wait()
        server.wait(2 * 86_400)
        exports = len(backend.metrics)
        while len(backend.metrics) < exports + 2:  # The first may have been read before the wait.
            time.sleep(0.01)
        release("4")
        server.wait()
    calls = {version: backend.total("fleet.calls", **{"service.version": version}) for version in [*"1234", "other"]}
    assert calls == {"1": 1, "2": 1, "3": 0, "other": 1, "4": 1}
