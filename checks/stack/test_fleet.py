"""16 workers, through the Collector, to `cachemeter serve` and Prometheus. The same calls also go to two shards."""

import json
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest

from cachemeter.simulator import SimulatedProvider, serve
from checks.stack import fleet
from checks.stack.collector import BALANCER, collector, router, trace_sink
from checks.stack.panels import TARGETS, View
from checks.stack.prometheus import otlp_receiver, prometheus
from checks.stack.servers import CONFIGURATION, eventually, free_address, get_json
from checks.stack.workers import assert_headlines_equal, reports_of, total

RESOURCES = {"shop": "service.name=shop", "bank": "service.name=bank,service.namespace=europe"}
WORKERS_EACH, ROUNDS = 8, 16
CALLS = len(RESOURCES) * ROUNDS * 4


def _also_to_shards(path):
    """The balancer's own way to a shard, which is an OTLP exporter, beside the stack's way to one server."""
    to_a_shard = BALANCER["exporters"]["load_balancing"]["protocol"]["otlp"]
    pipelines = {}
    for signal, pipeline in BALANCER["service"]["pipelines"].items():
        exporters = [name.replace("load_balancing", "otlp_grpc/router") for name in pipeline["exporters"]]
        pipelines[signal] = {"exporters": [*exporters, "otlp_http/serve"]}
    pipelines["metrics"] = {"exporters": ["otlp_http/prometheus", "otlp_http/sharded"]}
    path.write_text(json.dumps({"exporters": {"otlp_grpc/router": to_a_shard}, "service": {"pipelines": pipelines}}))
    return path


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    new = tmp_path_factory.mktemp
    with ExitStack() as running, ExitStack() as single:
        start = running.enter_context
        one, two = (start(prometheus(new("prometheus"))) for _ in range(2))
        otlp_of_one, otlp_of_two = start(otlp_receiver(one)), start(otlp_receiver(two))
        server, *shards = (free_address() for _ in range(3))
        serving = partial(fleet.serving, server, new("served"), otlp_of_one)
        single.enter_context(serving())
        before_shards = []
        for shard in shards:
            start(fleet.serving(shard, new("shard"), otlp_of_two))
            endpoints = {"otlp_http/serve": f"http://{shard}", "otlp_http/prometheus": otlp_of_two}
            before_shards.append(start(collector(new("collector"), endpoints, CONFIGURATION / "shard.yml"))["grpc"])
        endpoints = {
            "otlp_grpc/jaeger": start(trace_sink())[0],
            "otlp_grpc/router": start(router(before_shards)),
            "otlp_http/serve": f"http://{server}",
            "otlp_http/prometheus": otlp_of_one,
            "otlp_http/sharded": otlp_of_two,
        }
        front = start(collector(new("collector"), endpoints, _also_to_shards(new("overlay") / "shards.yml")))["http"]
        provider = start(serve(SimulatedProvider()))
        worker = partial(fleet.start_worker, provider, OTEL_EXPORTER_OTLP_ENDPOINT=f"http://{front}")
        yield SimpleNamespace(one=one, two=two, shards=shards, worker=worker, single=single, serving=serving)


def _wait_for(view, counted):
    eventually(lambda: view.by("counted_by", "Counted by") == counted, 120)


@pytest.fixture(scope="module")
def run(stack, tmp_path_factory):
    """The report on the workers' own record files, and each worker's own."""
    folder = tmp_path_factory.mktemp("recorded")
    start = partial(stack.worker, CACHEMETER_KEY="a key for this check", CACHEMETER_RECORD=str(folder))
    workers = {
        service: [start(f"{resource},service.version={1 + number % 2}") for number in range(WORKERS_EACH)]
        for service, resource in RESOURCES.items()
    }
    for service, its_workers in workers.items():
        fleet.deal(fleet.calls(service, ROUNDS), its_workers)
    own = reports_of(*(worker for each in workers.values() for worker in each))
    assert len(own) == 16 and all(report["total_calls"] for report in own)
    for url in stack.one, stack.two:
        for counter in "cachemeter_calls_total", "cachemeter_fleet_calls_total":
            eventually(partial(_adds_up_to, url, counter, CALLS), 120)
    return SimpleNamespace(report=fleet.report_on(folder), own=own)


def _adds_up_to(url, selector, calls):
    return get_json(f"{url}/api/v1/query", query=f"sum({selector}) == {calls}")["data"]["result"]


def test_the_panels_lost_dollars_are_within_2_percent_of_the_report(stack, run):
    view, lost = View(stack.one), run.report["lost_usd"]["value"]
    shown, by_workers = view.value("Lost to misses"), total(run.own, "lost_usd")
    print(f"\nLost in {CALLS} calls: ${shown:.4f} shown, ${lost:.4f} reported, ${by_workers:.4f} by each worker alone.")
    assert shown == pytest.approx(lost, rel=0.02)
    assert by_workers < 0.9 * lost  # or this check could not tell the two sources apart
    misses = {f"{miss['site']} {miss['cause']}": miss["lost_usd"].get("value") for miss in run.report["misses"]}
    expected = pytest.approx({key: dollars for key, dollars in misses.items() if dollars}, rel=0.02)
    assert view.by("site cause", "Misses by site and cause", "lost, at least") == expected
    for chart in "Dollars lost by site and cause", "Dollars lost each day":
        assert view.by("site cause", chart, "{{site}}: {{cause}}") == expected


def test_each_call_counts_once_and_the_panels_say_by_whom(stack, run):
    view = View(stack.one)
    assert_headlines_equal(view, [run.report])
    counted = {f"{job} cachemeter serve": CALLS / 2 for job in ("shop", "europe/bank")}
    assert view.by("job counted_by", "Counted by") == counted
    releases = view.by("service release", "One release against another", "calls")
    assert releases == {f"{name} {release}": CALLS / 4 for name in RESOURCES for release in "12"}
    assert view.by("mode", "Decisions by mode") == {"observe": CALLS}


def test_the_forecasts_are_the_reports(stack, run):
    forecasts = {f"{row['site']} {row['change']}": row["saved_usd"].get("value") for row in run.report["forecasts"]}
    known = {key: dollars for key, dollars in forecasts.items() if dollars is not None}
    assert known["shop-unmarked apply"] > 0
    view = View(stack.one)
    assert view.by("site change", "What a change would save", "would have saved") == pytest.approx(known, rel=0.02)
    assert view.by("site change", "What a change would save", "per day") == {}  # Seconds give no pace.


def test_two_shards_give_the_same_as_one(stack, run):
    assert [get_json(f"http://{shard}/report.json")["total_calls"] for shard in stack.shards] == [CALLS / 2] * 2
    for panel, target in (each for each in TARGETS if each[1]["instant"]):
        one, two = (
            {json.dumps(labels, sort_keys=True): value for labels, (value,) in View(url).series(panel, target)}
            for url in (stack.one, stack.two)
        )
        assert two == pytest.approx(one), panel["title"]


def test_a_service_with_no_key_keeps_its_workers_figures(stack, run):
    worker = stack.worker("service.name=keyless")
    fleet.deal(fleet.calls("keyless", 3), [worker])
    (report,) = reports_of(worker)
    eventually(partial(_adds_up_to, stack.one, 'cachemeter_fleet_calls_total{service="keyless"}', 12), 120)
    view = View(stack.one, service="keyless")
    assert view.by("counted_by", "Counted by") == {"each worker": 12}
    assert_headlines_equal(view, [report])


def test_while_the_server_is_down_the_workers_count_and_then_it_catches_up(stack, run, tmp_path):
    view = View(stack.one, service="outage")
    calls, folder = list(fleet.calls("outage", 6)), tmp_path / "recorded"
    workers = [stack.worker("service.name=outage", CACHEMETER_KEY="key", CACHEMETER_RECORD=str(folder)) for _ in "ab"]
    fleet.deal(calls[:12], workers)
    _wait_for(view, {"cachemeter serve": 12})
    stack.single.close()
    fleet.deal(calls[12:], workers)
    own = reports_of(*workers)
    later = View(stack.one, service="outage", ahead=120)
    _wait_for(later, {"each worker": 24})
    assert_headlines_equal(later, own)
    with stack.serving():
        _wait_for(later, {"cachemeter serve": 24})
        assert_headlines_equal(later, [fleet.report_on(folder)])
