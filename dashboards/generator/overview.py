"""Is the cache working, and what does it save?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from cachemeter.report.figures import REAL_SHARE

from .panels import (
    DOLLARS,
    NO_CALLS,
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
    rows,
    stacks,
)

_OUTPUT = "Reasoning included. A call with no final output count, such as a stream that was cut short, is left out."
_KINDS = (
    "read: from the cache. write: to the cache. fresh: neither. "
    "unsplit: not read, with no write count. unmeasured: input of calls with no cache counts."
)


def dashboard() -> Dashboard:
    site = RANGE.per("site")
    panels = [
        headline(
            "Hit rate",
            RANGE.hit_rate_headline(),
            RATE,
            f"Tokens read over input. It is a range when {REAL_SHARE:.0%} of the input or more was not measured.",
            width=6,
        ),
        figure(
            Query("Coverage", RANGE.coverage(), RATE),
            "The share of successful calls that reported cache usage. The hit rate speaks only for these.",
            width=6,
        ),
        figure(
            Query("Hit rate, at least", RANGE.hit_rate_lower_bound(), RATE),
            "Tokens read over all input, measured or not. Unmeasured when a successful call reported no input.",
            width=6,
        ),
        figure(Query("Calls", RANGE.calls()), "Measured, unmeasured and failed.", width=3, empty=NO_CALLS),
        figure(Query("Failed calls", RANGE.failed_calls()), "Coverage leaves these out.", width=3, empty=NO_CALLS),
        headline(
            "Spent on input",
            RANGE.spent_headline(),
            DOLLARS,
            f"It is a range when {REAL_SHARE:.0%} of the input or more was not priced. "
            "The range has no upper end when a call had no input count or no rate.",
            width=6,
        ),
        figure(
            Query("Saved by the cache", RANGE.saved(), DOLLARS),
            "The cost with no cache, less what was spent. Negative when writes cost more than reads saved.",
            width=6,
        ),
        figure(Query("Unpriced calls", RANGE.unpriced_calls()), UNPRICED, width=6, empty=NO_CALLS),
        figure(Query("Priced calls", RANGE.priced_calls()), "Calls in the dollar figures.", width=6, empty="none"),
        figure(Query("Spent on output", RANGE.spent_on_output(), DOLLARS), _OUTPUT, width=8),
        figure(Query("Output tokens", RANGE.output_tokens(), TOKENS), _OUTPUT, width=8),
        figure(
            Query("Unpriced output tokens", RANGE.output_tokens_unpriced(), TOKENS), "In no dollar figure.", width=8
        ),
        lines(
            "Hit rate and coverage",
            "A gap is a time with nothing measured.",
            Query("hit rate", STEP.hit_rate(), RATE),
            Query("at least", STEP.hit_rate_lower_bound(), RATE),
            Query("coverage", STEP.coverage(), RATE),
            width=12,
        ),
        lines(
            "Dollars spent and saved",
            f"In each interval. {UNPRICED}",
            Query("spent", STEP.spent(), DOLLARS),
            Query("spent, at most", STEP.spent_upper_bound(), DOLLARS),
            Query("saved", STEP.saved(), DOLLARS),
            Query("unpriced calls", STEP.unpriced_calls()),
            width=12,
        ),
        bars("Token mix", _KINDS, "kind", Query("{{kind}}", RANGE.per("kind").tokens(), TOKENS), width=7),
        stacks("Token mix over time", _KINDS, Query("{{kind}}", STEP.per("kind").tokens(), TOKENS), width=10),
        bars(
            "Unmeasured calls by reason",
            "Calls that succeeded with no cache counts. They are not misses.",
            "reason",
            Query("{{reason}}", RANGE.per("reason").unmeasured_calls()),
            width=7,
            empty="no unmeasured calls",
        ),
        rows(
            "By site",
            "A site is a turn's name, an agent's name, or the function that made the call.",
            ["site"],
            Query("calls", site.calls()),
            Query("hit rate, at least", site.hit_rate_lower_bound(), RATE),
            Query("of measured calls", site.hit_rate(), RATE),
            Query("coverage", site.coverage(), RATE),
            Query("spent", site.spent(), DOLLARS),
            Query("spent, at most", site.spent_upper_bound(), DOLLARS),
            Query("saved", site.saved(), DOLLARS),
            Query("unpriced calls", site.unpriced_calls()),
        ),
    ]
    return board("overview", "Overview", __doc__, panels)
