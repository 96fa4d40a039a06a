"""Where and why does the cache miss, and what does that cost?"""

import json
from urllib.parse import quote

from grafana_foundation_sdk.builders.dashboard import Dashboard, TextBoxVariable
from grafana_foundation_sdk.builders.table import Panel as Table
from grafana_foundation_sdk.models.dashboard import VariableOption

from cachemeter.otel import names
from cachemeter.serve.metrics import DAILY_FORECAST, FORECAST

from .panels import (
    COUNT,
    DAY,
    DOLLARS,
    NO_CALLS,
    NONE_OR_UNMEASURED,
    RANGE,
    RATE,
    STEP,
    TOKENS,
    UNPRICED,
    Query,
    bars,
    board,
    figure,
    headline,
    lines,
    linked,
    rows,
    stacks,
)
from .sources import latest

_PACE = "Lost per day is an estimate at the pace of the whole time range. Too few calls or minutes give none."
_DIAGNOSED = (
    "The share of the spend, or of its upper bound, on calls that could be compared with earlier ones. "
    "What the other calls lost is unknown."
)
_MOST_ESCAPES = 4  # two quoted words; each more makes the query longer


def _by_service(name: str, expression: str, unit: str = COUNT) -> Query:
    """`job` is the service's name after any namespace, and Jaeger knows only the name."""
    return Query(name, f'label_replace({expression}, "service", "$1", "job", "(?:.*/)?(.*)")', unit)


def _by_release(name: str, expression: str, unit: str = COUNT) -> Query:
    named = f'label_replace({expression}, "release", "$1", "service_version", "(.+)")'
    return _by_service(name, f'label_replace({named}, "release", "no service.version", "release", "")', unit)


def _with_site_tag(expression: str) -> str:
    """Adds the label `site_tag`: the site as a further member of a JSON object, which Jaeger's search takes.

    PromQL cannot replace every match, so there is one pattern for each number of characters that need escaping.
    A site with more gets a blank, and its link finds the cause at every site.
    """
    plain, special = r'([^"\\]*)', r'(["\\])'
    patterns = {".*": " "}
    for escapes in range(_MOST_ESCAPES + 1):
        escaped = "$1" + "".join(f"\\${2 * each + 2}${2 * each + 3}" for each in range(escapes))
        patterns[plain + (special + plain) * escapes] = f',"{names.SITE}":"{escaped}"'
    for pattern, tag in patterns.items():
        expression = f'label_replace({expression}, "site_tag", {json.dumps(tag)}, "site", {json.dumps(pattern)})'
    return expression


def _traces_url() -> str:
    def cell(label: str) -> str:
        return f"${{__data.fields.{label}:percentencode}}"

    tags = quote(f'{{"{names.MISS_HAS}CAUSE":"yes"SITE}}')
    tags = tags.replace("SITE", cell("site_tag")).replace("CAUSE", cell("cause"))
    microseconds = "start=${__from}000&end=${__to}000"
    return f"${{jaeger:raw}}/search?service={cell('service')}&tags={tags}&lookback=custom&{microseconds}&limit=20"


def _sites_and_causes() -> Table:
    site = RANGE.per("job", "site")
    cause = site.per("cause")
    unpriced_at_site = f"0 * {cause.misses()} + on (job, site) group_left () {site.unpriced_calls()}"
    table = rows(
        "Misses by site and cause",
        f"Click a cause for its traces, which have the place in the prompt and the fix. {_PACE}",
        ["service", "site", "cause"],
        _by_service("lost, at least", cause.lost(), DOLLARS),
        _by_service("lost per day", cause.lost_per_day("$__range_s"), DOLLARS),
        _by_service("misses", _with_site_tag(cause.misses())),
        _by_service("tokens lost", cause.lost_tokens(), TOKENS),
        _by_service("unpriced calls at the site", unpriced_at_site),
        for_links=["site_tag"],
        empty=NONE_OR_UNMEASURED,
    )
    return linked(table, "cause", "Matching traces in Jaeger", _traces_url())


def _forecasts() -> Table:
    def column(name: str, gauge: str) -> Query:
        known = latest(gauge, ('service=~"$service"', 'site=~"$site"'))
        return Query(name, f"sum by (service, site, change) ({known})", DOLLARS)

    return rows(
        "What a change would save",
        "Estimates by cachemeter serve, over all the calls that it holds, whatever the time range, provider and model. "
        "A site's savings overlap, so do not add them up. One that is unknown has no row, and serve's page says why.",
        ["service", "site", "change"],
        column("would have saved", FORECAST),
        column("per day", DAILY_FORECAST),
    )


def _losses_by_site() -> Table:
    site = RANGE.per("site")
    return rows(
        "Diagnosed by site",
        _DIAGNOSED,
        ["site"],
        Query("lost, at least", site.lost(), DOLLARS),
        Query("spend diagnosed", site.diagnosed_spend_share(), RATE),
        Query("calls", site.calls()),
        Query("diagnosed calls", site.diagnosed_calls()),
        Query("unpriced calls", site.unpriced_calls()),
        width=16,
    )


def _releases() -> Table:
    release = RANGE.per("job", "service_version")
    return rows(
        "One release against another",
        "By service.version. Dollars are for 1,000 priced calls, so that releases with unequal traffic compare.",
        ["service", "release"],
        _by_release("calls", release.calls()),
        _by_release("hit rate, at least", release.hit_rate_lower_bound(), RATE),
        _by_release("of measured calls", release.hit_rate(), RATE),
        _by_release("coverage", release.coverage(), RATE),
        _by_release("spent per 1,000", release.per_thousand_priced_calls(release.spent()), DOLLARS),
        _by_release("lost per 1,000", release.per_thousand_priced_calls(release.lost()), DOLLARS),
        _by_release("spend diagnosed", release.diagnosed_spend_share(), RATE),
        _by_release("unpriced calls", release.unpriced_calls()),
    )


def dashboard() -> Dashboard:
    release = STEP.per("job", "service_version")
    panels = [
        headline(
            "Lost to misses",
            RANGE.loss_headline(RANGE.lost()),
            DOLLARS,
            "An estimate, over calls that were both diagnosed and priced. Cold starts alone give none.",
            width=6,
        ),
        headline("Lost per day", RANGE.loss_headline(RANGE.lost_per_day("$__range_s")), DOLLARS, _PACE, width=6),
        figure(Query("Spend diagnosed", RANGE.diagnosed_spend_share(), RATE), _DIAGNOSED, width=4),
        figure(Query("Unpriced calls", RANGE.unpriced_calls()), UNPRICED, width=4, empty=NO_CALLS),
        figure(
            Query("Misses", RANGE.misses()),
            "Calls with a fault that keeps the cache from being read, and cold starts.",
            width=4,
            empty=NONE_OR_UNMEASURED,
        ),
        _sites_and_causes(),
        _forecasts(),
        _losses_by_site(),
        bars(
            "Undiagnosed calls by reason",
            "Measured calls whose loss is unknown. With past-not-seen or no-earlier-call, other workers may have made "
            "the earlier calls: set CACHEMETER_KEY in all of them, so that cachemeter serve gets their records.",
            "undiagnosed",
            Query("{{undiagnosed}}", RANGE.per("undiagnosed").undiagnosed_calls()),
            width=8,
            empty=NONE_OR_UNMEASURED,
        ).height(9),
        stacks(
            "Dollars lost by site and cause",
            f"In each interval. {UNPRICED}",
            Query("{{site}}: {{cause}}", STEP.per("site", "cause").lost(), DOLLARS),
            Query("unpriced calls", STEP.unpriced_calls()),
            width=12,
            empty=NONE_OR_UNMEASURED,
        ),
        stacks(
            "Dollars lost each day",
            f"The last 14 days, whatever the time range. Who counts a service is chosen for each day. {UNPRICED}",
            Query("{{site}}: {{cause}}", DAY.per("site", "cause").lost(), DOLLARS),
            Query("unpriced calls", DAY.unpriced_calls()),
            width=12,
            empty=NONE_OR_UNMEASURED,
        )
        .interval("1d")
        .time_from("14d"),
        _releases(),
        lines(
            "Hit rate by release",
            "Of measured calls.",
            _by_release("{{service}} {{release}}", release.hit_rate(), RATE),
            width=12,
        ),
        stacks(
            "Misses by release and cause",
            "In each interval.",
            _by_release("{{service}} {{release}}: {{cause}}", release.per("cause").misses()),
            width=12,
            empty=NONE_OR_UNMEASURED,
        ),
    ]
    url = "http://localhost:16686"
    jaeger = (
        TextBoxVariable("jaeger").label("Jaeger URL").default_value(url).current(VariableOption(text=url, value=url))
    )
    return board("misses", "Misses", __doc__, panels).with_variable(jaeger)
