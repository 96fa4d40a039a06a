"""The panels' queries over days of made-up samples, in promtool. Samples are 10 minutes apart, unless said."""

import pytest
import yaml

from checks.stack.panels import filled, find
from checks.stack.prometheus import promtool

HOUR, DAY = 3600, 86_400
PRICED = 'state="known",cost="known",input="reported"'


@pytest.fixture
def check(tmp_path):
    def compare(series, title, *, at, seconds, expected, name=None, range_ends=None, interval="10m"):
        samples = [] if expected is None else [{"labels": "{}", "value": expected}]
        # promtool holds back samples from after eval_time, so look back from later.
        expression = filled(find(title, name)[1]["expr"], seconds)
        expression = expression.replace("@ end()", f"@ {range_ends or at}")
        query = {"expr": f"sum(last_over_time(({expression})[1m:1m] @ {at}))", "eval_time": f"{at + DAY}s"}
        given = [{"series": f"cachemeter_{key}", "values": values} for key, values in series.items()]
        test = {"interval": interval, "input_series": given, "promql_expr_test": [query | {"exp_samples": samples}]}
        (tmp_path / "test.yml").write_text(
            yaml.safe_dump({"evaluation_interval": "1h", "fuzzy_compare": True, "tests": [test]})
        )
        promtool("test", "rules", tmp_path / "test.yml")

    return compare


def calls(*runs):
    return {f'calls_total{{{PRICED},instance="{number}"}}': values for number, values in enumerate(runs)}


@pytest.mark.parametrize(
    ("runs", "at", "seconds", "expected"),
    [
        pytest.param([f"_x{day * 144 + 1} 10" for day in range(30)], 30 * DAY, 30 * DAY, 300, id="a script a day"),
        pytest.param([f"_x{day * 144 + 1} 10" for day in range(30)], 30 * DAY, 7 * DAY, 70, id="its last week"),
        pytest.param(["5+5x4320"], 30 * DAY, 7 * DAY, 5 * 7 * 144, id="a service older than the range"),
        pytest.param(["_ 5+5x143"], 30 * DAY, 90 * DAY, 720, id="a range longer than the data"),
        pytest.param(["5+5x4320"], 10 * DAY, HOUR, 30, id="a range in the past"),
        pytest.param(["5+5x9", "_x10 7+7x9"], DAY, 2 * DAY, 120, id="a restart"),
        pytest.param(["100 200 _x360 210 220"], 61 * HOUR, HOUR, 20, id="a laptop that slept for the weekend"),
        pytest.param(["100 200 5 10"], 1800, 1200, 10, id="a counter reset as the range begins"),
        pytest.param(["10+10x99 10+10x99"], 1990 * 60, DAY, 1440, id="a counter reset within the range"),
        pytest.param(["100x50"], 5 * HOUR, HOUR, None, id="an idle process"),
    ],
)
def test_totals(check, runs, at, seconds, expected):
    check(calls(*runs), "Calls", at=at, seconds=seconds, expected=expected)


@pytest.mark.parametrize(
    ("title", "earlier"),
    [
        ("Hit rate", 0.75),
        ("Hit rate, at least", 0.75),
        ("Spent on input", 2),
        ("Saved by the cache", 3),
        ("Lost to misses", 1),
    ],
)
def test_a_process_that_stopped_being_measured_shows_no_zero(check, title, earlier):
    series = {
        **calls("10x30"),
        'tokens_total{kind="read"}': "300x30",
        'tokens_total{kind="fresh"}': "100x30",
        "spent_usd_total": "2x30",
        "baseline_usd_total": "5x30",
        'lost_usd_total{cause="expired"}': "1x30",
        'calls_total{state="unknown",cost="unknown",input="reported",reason="no-cache-fields"}': "_x10 1+1x20",
        'tokens_total{kind="unmeasured"}': "_x10 100+100x20",
    }
    check(series, title, at=1800, seconds=HOUR, expected=earlier)
    check(series, title, at=5 * HOUR, seconds=HOUR, expected=None)


def test_dollars_with_no_baseline_are_spent_and_stay_out_of_the_saving(check):
    stated = {**calls("10x30"), 'spent_usd_total{baseline="unknown"}': "7x30"}
    check(stated, "Saved by the cache", at=1800, seconds=HOUR, expected=None)
    mixed = {**stated, "spent_usd_total": "2x30", "baseline_usd_total": "5x30"}
    check(mixed, "Spent on input", at=1800, seconds=HOUR, expected=9)
    check(mixed, "Saved by the cache", at=1800, seconds=HOUR, expected=3)


@pytest.mark.parametrize(("midnight", "expected"), [(0, 144), (DAY, 144), (2 * DAY, 12)])
def test_each_day_has_its_own_dollars_and_so_has_today(check, midnight, expected):
    series = {'lost_usd_total{site="a",cause="expired"}': "_ 1+1x299"}
    check(series, "Dollars lost each day", name="{{site}}: {{cause}}", at=midnight, seconds=DAY, expected=expected)


def sources(workers, fleet, *, covered="1x120", job="shop", service="shop"):
    """A sample a minute. A worker finds $1 lost in each call, and the fleet $2, so a total tells who counted."""
    series = {f'fleet_covered{{service="{service}"}}': covered}
    for prefix, labels, values, dollars in (
        ("", f'job="{job}"', workers, 1),
        ("fleet_", f'service="{service}"', fleet, 2),
    ):
        if values:
            series[f"{prefix}calls_total{{{PRICED},{labels}}}"] = values
            for cause in range(dollars):
                series[f'{prefix}lost_usd_total{{{labels},cause="{cause}"}}'] = values
    return series


STEADY = "0+10x120"


@pytest.mark.parametrize(
    ("series", "lost"),
    [
        pytest.param(sources(STEADY, STEADY), 1200, id="both saw every call"),
        pytest.param(sources(STEADY, None), 600, id="only workers"),
        pytest.param(sources(None, STEADY), 1200, id="only the fleet"),
        pytest.param(sources(None, STEADY, covered="0x120"), 1200, id="spans with no records and no metrics"),
        pytest.param(sources(STEADY, "_x90 0+10x30"), 600, id="serve started within the range"),
        pytest.param(sources(STEADY, "_x30 0+10x90"), 1200, id="serve started before the range"),
        pytest.param(sources(STEADY, "0+10x90"), 600, id="serve stopped"),
        pytest.param(sources(STEADY, "0+10x80 _x19 800+10x20"), 600, id="serve lost 20 minutes"),
        pytest.param(sources(STEADY, "0+10x80 _x19 1000+10x20"), 1200, id="serve caught up"),
        pytest.param(sources(STEADY, "0+9x120"), 600, id="a tenth of the workers send nothing to serve"),
        pytest.param(sources(STEADY, STEADY, covered="1x90 0x30"), 600, id="a release sends spans and no records"),
        pytest.param(sources("_x115 0+10x5", "_x116 0+10x4"), 80, id="the fleet is a minute behind a new service"),
        pytest.param(sources("_x120 50", "_x120 10"), 50, id="a script that the fleet has not yet counted"),
        pytest.param(sources(STEADY, STEADY, job="europe/shop", service="europe/shop"), 1200, id="a namespace"),
        pytest.param(
            sources(STEADY, STEADY) | sources(STEADY, None, job="asia/shop", service="asia/shop"), 1800, id="namesakes"
        ),
        pytest.param(sources(STEADY, STEADY, job="@acme/shop", service="@acme/shop"), 1200, id="a slash in a name"),
        pytest.param(
            sources(STEADY, STEADY, job="unknown_service:python", service="unknown_service"), 1200, id="no name"
        ),
        pytest.param(sources(STEADY, STEADY, service="other"), 600, id="a service past the server's limit"),
        pytest.param(sources(STEADY, STEADY) | sources(STEADY, None, job="b", service="b"), 1800, id="one of each"),
    ],
)
def test_a_service_is_counted_by_one_source(check, series, lost):
    check(series, "Lost to misses", at=2 * HOUR, seconds=HOUR, interval="1m", expected=lost)


def test_workers_losses_do_not_show_through_where_the_fleet_found_none(check):
    series = {key: values for key, values in sources(STEADY, STEADY).items() if "fleet_lost" not in key}
    check(series, "Lost to misses", at=2 * HOUR, seconds=HOUR, interval="1m", expected=None)


def test_every_step_of_a_chart_has_the_source_of_the_whole_range(check):
    chart = {"title": "Dollars lost by site and cause", "name": "{{site}}: {{cause}}", "interval": "1m"}
    stopped = sources(STEADY, "0+10x90")
    check(stopped, **chart, at=80 * 60, seconds=HOUR, range_ends=2 * HOUR, expected=10)
    check(stopped, **chart, at=80 * 60, seconds=HOUR, range_ends=90 * 60, expected=20)


@pytest.mark.parametrize(("minute", "expected"), [(10, 5), (12, 7), (21, None), (40, None)])
def test_a_forecast_is_the_latest_export_after_a_restart_and_goes_when_it_is_unknown(check, minute, expected):
    series = {
        'fleet_covered{service="shop",instance="1"}': "1x10",
        'fleet_forecast_usd{service="shop",instance="1"}': "5x10",
        'fleet_covered{service="shop",instance="2"}': "_x11 1x20",
        'fleet_forecast_usd{service="shop",instance="2"}': "_x11 7x9",
    }
    column = {"title": "What a change would save", "name": "would have saved", "interval": "1m"}
    check(series, **column, at=minute * 60, seconds=HOUR, expected=expected)
