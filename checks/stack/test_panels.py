"""The product's own export, into Prometheus, read back by every panel's query."""

import json
import math
import re
import subprocess
import sys
from collections import Counter
from functools import partial

import pytest

from checks.stack.panels import DASHBOARDS, TARGETS, View, filled, unit_of
from checks.stack.prometheus import prometheus
from checks.stack.servers import environment, eventually, free_address, get_json
from checks.stack.worker import ODD_SITE
from checks.stack.workers import assert_headlines_equal, reports_of, start, total
from tests.support import ROOT

OF_WORKERS = [each for each in TARGETS if each[0]["title"] != "What a change would save"]
MIXED = ("healthy", "missing", "unpriced", "no_write_count", "no_cache_counts", "failing")


@pytest.fixture(scope="module")
def run(otlp):
    return partial(start, OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=f"{otlp}/v1/metrics")


@pytest.fixture(scope="module")
def script(run):
    """The report of a script that exported once, as it exited."""
    (report,) = reports_of(
        run("never_read", *MIXED, "two_faults", "busy", service="script", resource="service.version=7")
    )
    return report


def test_a_script_that_exports_once(url, script):
    samples = get_json(f"{url}/api/v1/query", query='max(count_over_time(cachemeter_calls_total{job="script"}[1h]))')
    assert samples["data"]["result"][0]["value"][1] == "1"
    for seconds in 300, 3600, 90 * 86_400:
        assert_headlines_equal(View(url, seconds, service="script"), [script])


@pytest.mark.parametrize(("panel", "target"), OF_WORKERS, ids=lambda each: each.get("title") or each["legendFormat"])
def test_every_query_has_numbers_and_the_labels_of_its_legend(url, script, panel, target):
    # The script's call to a model with no price leaves its whole spend with no upper bound.
    bounded = {"provider": "anthropic"} if target["legendFormat"] == "spent, at most" else {}
    found = View(url, service="script", **bounded).series(panel, target)
    assert found
    for labels, values in found:
        assert all(map(math.isfinite, values))
        assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= labels.keys()


def test_every_filter_offers_values(url, script):
    variables = [each for board in DASHBOARDS.values() for each in board["templating"]["list"]]
    for variable in (each for each in variables if each["type"] == "query"):
        query = re.fullmatch(r"query_result\((.*)\)", variable["query"])[1]
        found = get_json(f"{url}/api/v1/query", query=filled(query, 3600))["data"]["result"]
        assert found
        for ((label, value),) in (each["metric"].items() for each in found):
            as_grafana_lists_it = f'{{{label}="{value}"}} 1 1800000000000'
            assert re.search(variable["regex"].strip("/"), as_grafana_lists_it)[1] == value


def test_sites_and_misses_equal_the_report(url, script):
    view = View(url, service="script")
    columns = {
        ("By site", "of measured calls"): "hit_rate",
        ("By site", "hit rate, at least"): "hit_rate_lower_bound",
        ("By site", "spent"): "spent_usd",
        ("By site", "spent, at most"): "spent_usd_upper_bound",
        ("Diagnosed by site", "lost, at least"): "lost_usd",
        ("Diagnosed by site", "spend diagnosed"): "diagnosed_spend_share",
    }
    for column, figure in columns.items():
        expected = {site["site"]: site[figure]["value"] for site in script["sites"] if "value" in site[figure]}
        assert view.by("site", *column) == pytest.approx(expected), column
    misses = {f"{miss['site']} {miss['cause']}": miss for miss in script["misses"]}
    lost = {key: miss["lost_usd"]["value"] for key, miss in misses.items() if miss["lost_usd"].get("value")}
    table = partial(view.by, "site cause", "Misses by site and cause")
    assert table("misses") == {key: miss["calls"] for key, miss in misses.items()}
    assert table("lost, at least") == pytest.approx(lost)
    assert {"both system-changed", "both tools-reordered"} <= lost.keys()
    assert View(url, service="script", site="both").value("Misses") == 4
    assert table("lost per day") == pytest.approx({key: 24 * dollars for key, dollars in lost.items()})
    assert view.by("site cause", "Dollars lost each day", "{{site}}: {{cause}}") == pytest.approx(lost)
    assert view.value("Dollars spent and saved", "spent") == pytest.approx(script["spent_usd"]["value"])
    assert View(url, 600, service="script").value("Lost per day") is None


def test_the_gate_equals_the_report(url, script):
    view = View(url, service="script")
    assert view.by("rule", "Decisions by rule") == {
        "default": script["apply_markers_calls"],
        "kill-switch": script["no_markers_calls"],
    }
    assert view.by("mode", "Decisions by mode") == {"apply": 5, "off": 1, "observe": script["total_calls"] - 6}
    applied = view.by("site mode", "Markers by site", "applied")
    assert {row for row, markers in applied.items() if markers} == {"support-agent apply"}
    assert view.value("Markers existing") == 10
    unread, written = (view.by("site", "Writes never read", f"tokens {kind}") for kind in ("never read", "written"))
    assert unread == pytest.approx({"one-off": written["one-off"] / 2}, rel=0.01)


def test_each_filter_narrows(url, script):
    for chosen in {"site": ODD_SITE}, {"model": "a-model-with-no-price"}:
        view = View(url, service="script", **chosen)
        assert view.by("reading", "Hit rate") == {"measured": 0.8}
        assert [view.value(title) for title in ("Spent on input", "Unpriced calls")] == [None, 1]
    assert View(url, service="script", provider="openai").value("Calls") == 4


def test_two_workers_together(url, run):
    reports = reports_of(run(*MIXED, service="pair"), run("missing", "healthy", "healthy", service="pair"))
    assert_headlines_equal(View(url, service="pair"), reports)


@pytest.mark.parametrize("options", [(), ("--own-provider",)], ids=["private", "own"])
def test_deltas(url, run, options):
    service, delta = f"delta{len(options)}", {"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "delta"}
    reports = reports_of(run(*MIXED, "flush", "flush", *MIXED, "--forks=1", *options, service=service, **delta))
    assert_headlines_equal(View(url, service=service), reports)


def test_forked_workers(url, run):
    reports = reports_of(run(*MIXED, "--forks=3", service="forked"))
    assert len(reports) == 4
    assert_headlines_equal(View(url, service="forked"), reports)


@pytest.mark.parametrize("resource", ["", "service.instance.id=pod-0"])
def test_a_restarted_process(url, run, resource):
    service = "pinned" if resource else "restarted"
    reports = [report for _ in range(2) for report in reports_of(run(*MIXED, service=service, resource=resource))]
    assert_headlines_equal(View(url, service=service), reports)


def test_diagnosed_calls_with_no_miss_lost_nothing(url, run):
    reports = reports_of(run("healthy", service="healthy"))
    assert total(reports, "lost_usd") == 0
    assert_headlines_equal(View(url, service="healthy"), reports)


def test_a_first_call_alone_has_no_loss(url, run):
    reports = reports_of(run("one_call", service="once"))
    assert total(reports, "lost_usd") is None
    assert_headlines_equal(View(url, service="once"), reports)


def test_much_unmeasured_input_gives_ranges(url, run):
    reports = reports_of(run("healthy", "omitted_counts", service="omitting"))
    view = View(url, service="omitting")
    assert_headlines_equal(view, reports)
    assert view.by("reading", "Hit rate").keys() == {"at least", "measured calls only"}
    assert view.by("reading", "Spent on input").keys() == {"at least", "at most"}


def test_a_call_with_no_input_count_leaves_no_lower_bound(url, run):
    reports = reports_of(run(*MIXED, "no_usage", service="unbounded"))
    assert total(reports, "hit_rate_lower_bound") is None
    assert_headlines_equal(View(url, service="unbounded"), reports)


def test_only_unmeasured_traffic_has_no_rate_and_no_input_dollars(url, run):
    reports = reports_of(run("no_cache_counts", "no_usage", "failing", service="blind"))
    view = View(url, service="blind")
    assert_headlines_equal(view, reports)
    assert view.by("reason", "Unmeasured calls by reason") == {"no-cache-fields": 3, "no-usage": 1}
    claims = [each for each in TARGETS if unit_of(*each) in ("percentunit", "currencyUSD")]
    shown = Counter(target["legendFormat"].lower() for panel, target in claims if view.series(panel, target))
    assert len(claims) > 20
    assert shown.keys() == {"coverage", "spent on output"}  # a measured 0%, and output needs no cache counts


def test_no_traffic_has_no_value_at_all(url, script):
    assert not any(View(url, service="nobody").series(*each) for each in TARGETS)


def test_two_scraped_workers(tmp_path):
    """Named by OpenTelemetry's own Prometheus exporter, with no stand-in on the way."""
    addresses = [free_address(), free_address()]
    job = {"job_name": "scraped", "scrape_interval": "1s", "static_configs": [{"targets": addresses}]}
    workers = [start(*MIXED, f"--scraped-at={address}", service="scraped") for address in addresses]
    try:
        reports = [json.loads(worker.stdout.readline()) for worker in workers]
        with prometheus(tmp_path, scrape_configs=[job]) as url:
            view = View(url, service="scraped")
            eventually(lambda: view.value("Calls") == total(reports, "total_calls"))
            assert_headlines_equal(view, reports)
    finally:
        for worker in workers:
            worker.communicate()


def test_the_demo_shows_its_regression(url, otlp):
    command = [sys.executable, "dashboards/demo/traffic.py", "--healthy-seconds=0", "--broken-seconds=0", "--pause=0"]
    variables = environment(OTEL_TRACES_EXPORTER="none", OTEL_EXPORTER_OTLP_ENDPOINT=otlp)
    subprocess.run(command, cwd=ROOT, env=variables, check=True)
    view = View(url, service="simulated-shop", site="support-agent")
    rates = view.by("release", "One release against another", "of measured calls")
    assert rates["1.0.0"] > 0.7
    assert rates["1.1.0"] == 0
    assert view.by("cause", "Misses by site and cause", "lost, at least").keys() == {"system-changed"}
