"""Starts `worker.py`, and holds the panels against its reports."""

import json
import subprocess
import sys

import pytest

from tests.support import ROOT

from .servers import environment


def start(*arguments, service, resource="", **variables):
    """Exports a signal over OTLP only when `variables` give it an endpoint."""
    for signal in "TRACES", "METRICS":
        has_endpoint = variables.keys() & {"OTEL_EXPORTER_OTLP_ENDPOINT", f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT"}
        variables[f"OTEL_{signal}_EXPORTER"] = "otlp" if has_endpoint else "none"
    variables |= {"OTEL_SERVICE_NAME": service, "OTEL_RESOURCE_ATTRIBUTES": resource}
    command = [sys.executable, "-m", "checks.stack.worker", *arguments]
    return subprocess.Popen(
        command, cwd=ROOT, env=environment(**variables), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def reports_of(*workers):
    reports = []
    for worker in workers:
        output, _ = worker.communicate(timeout=120)
        assert worker.returncode == 0
        reports += map(json.loads, output.splitlines())
    return reports


def total(reports, figure):
    """`None` when no report knows the figure."""
    claims = [report[figure] for report in reports]
    known = [claim.get("value") if isinstance(claim, dict) else claim for claim in claims]
    known = [value for value in known if value is not None]
    return sum(known) if known else None


def _pooled(reports, rate):
    """Each report's rate, weighted by the input that it is a share of."""
    rated = [report for report in reports if "value" in report[rate]]
    if not rated:
        return None
    if not total(rated, "read_tokens"):
        return 0
    return total(rated, "read_tokens") / sum(each["read_tokens"]["value"] / each[rate]["value"] for each in rated)


def _leads_with_range(view, reports, title):
    """Where the workers disagree, either form can be right for their sum, and its figures are still checked."""
    verdicts = {report["much_is_unmeasured" if title == "Hit rate" else "much_is_unpriced"] for report in reports}
    return verdicts.pop() if len(verdicts) == 1 else not view.by("reading", title).keys() & {"measured", "priced"}


def _assert_ranges_equal(view, reports, lowest_rate):
    unmeasured, unpriced = (
        _leads_with_range(view, reports, "Hit rate"),
        _leads_with_range(view, reports, "Spent on input"),
    )
    partly_diagnosed = any(report["lost_is_lower_bound"] for report in reports)
    rate, spent, lost = _pooled(reports, "hit_rate"), total(reports, "spent_usd"), total(reports, "lost_usd")
    bounded = all("value" in report["spent_usd_upper_bound"] for report in reports)
    most = total(reports, "spent_usd_upper_bound") if bounded else None
    expected = {
        "Hit rate": {"at least": lowest_rate, "measured calls only": rate} if unmeasured else {"measured": rate},
        "Spent on input": {"at least": spent, "at most": most} if unpriced else {"priced": spent},
        "Lost to misses": {"at least" if partly_diagnosed else "estimated": lost},
    }
    for title, readings in expected.items():
        known = {reading: value for reading, value in readings.items() if value is not None}
        assert view.by("reading", title) == pytest.approx(known), title
    undiagnosed = total(reports, "measured_calls") - total(reports, "diagnosed_calls")
    assert sum(view.by("undiagnosed", "Undiagnosed calls by reason").values()) == undiagnosed
    if len(reports) == 1:
        assert view.value("Spend diagnosed") == pytest.approx(total(reports, "diagnosed_spend_share"))


def assert_headlines_equal(view, reports):
    calls, failed = total(reports, "total_calls"), total(reports, "failed_calls")
    bounded = all("value" in report["hit_rate_lower_bound"] for report in reports)
    expected = {
        "Hit rate, at least": _pooled(reports, "hit_rate_lower_bound") if bounded else None,
        "Coverage": total(reports, "measured_calls") / (calls - failed),
        "Calls": calls,
        "Failed calls": failed,
        "Saved by the cache": total(reports, "saved_usd"),
        "Unpriced calls": calls - total(reports, "priced_calls"),
        "Spent on output": total(reports, "output_usd"),
        "Output tokens": total(reports, "output_tokens"),
    }
    assert {title: view.value(title) for title in expected} == pytest.approx(expected)
    _assert_ranges_equal(view, reports, expected["Hit rate, at least"])
    mix = view.by("kind", "Token mix")
    for kind in "read", "write", "fresh":
        assert mix.get(kind) == (total(reports, f"{kind}_tokens") or None)  # a kind with no tokens has no bar
    assert sum(mix.values()) == total(reports, "input_tokens")
    assert sum(view.by("reason", "Unmeasured calls by reason").values()) == total(reports, "unmeasured_calls")
