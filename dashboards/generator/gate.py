"""What did the gate decide, and what became of the cache markers?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from .panels import NONE_OR_UNMEASURED, RANGE, STEP, TOKENS, Query, bars, board, figure, rows, stacks

_MARKER_KINDS = {
    "existing": "The application's own, which always stay.",
    "planned": "What cachemeter would add, in any mode.",
    "applied": 'Added to a request, which only caching="apply" does.',
    "dropped": "Planned, then left out. The markers span says why.",
}
_MODES = "Only the mode apply changes a request: observe is a dry run. These always come from the workers."
_UNREAD = (
    "Tokens written to the cache that expired with no read, counted at the next call. "
    "Where each worker counts its own, another may have read them."
)


def dashboard() -> Dashboard:
    site, site_and_mode = RANGE.per("site", "model"), RANGE.per("site", "mode")
    panels = [
        *(
            figure(Query(f"Markers {kind}", RANGE.markers(kind)), about, width=6, empty=NONE_OR_UNMEASURED)
            for kind, about in _MARKER_KINDS.items()
        ),
        bars("Decisions by rule", _MODES, "rule", Query("{{rule}}", RANGE.per("rule").decisions()), width=6),
        bars("Decisions by mode", _MODES, "mode", Query("{{mode}}", RANGE.per("mode").decisions()), width=6),
        stacks(
            "Decisions over time",
            f"The rule default lets markers through; the others withhold them. {_MODES}",
            Query("{{mode}}: {{rule}}", STEP.per("mode", "rule").decisions()),
            width=12,
        ),
        rows(
            "Markers by site",
            _MODES,
            ["site", "mode"],
            *(Query(kind, site_and_mode.markers(kind)) for kind in _MARKER_KINDS),
            empty=NONE_OR_UNMEASURED,
        ),
        rows(
            "Writes never read",
            _UNREAD,
            ["site", "model"],
            Query("tokens never read", site.unread_tokens(), TOKENS),
            Query("tokens written", site.tokens('kind="write"'), TOKENS),
            width=12,
            empty=NONE_OR_UNMEASURED,
        ),
        stacks(
            "Writes never read, over time",
            _UNREAD,
            Query("{{site}}", STEP.per("site").unread_tokens(), TOKENS),
            width=12,
            empty=NONE_OR_UNMEASURED,
        ).height(9),
    ]
    return board("gate", "Gate and markers", __doc__, panels)
