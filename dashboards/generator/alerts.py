"""Prometheus alert rules. Each that judges a rate needs enough calls of the kind that it judges."""

from dataclasses import replace

from cachemeter.otel.metrics import DROPPED_RECORDS, DROPPED_SPANS

from .figures import SERVE, WORKERS, Figures
from .sources import NAME_IN_JOB, Window, uses_fleet

MINIMUM_CALLS = 20
FALLEN_TO = 0.7
WORTH_WATCHING = 0.1
ROUNDING = 1.01

# One choice for every window, over an hour: a shorter one would waver with bursts of traffic.
_USES_FLEET = {"record": "cachemeter:uses_fleet", "expr": uses_fleet(Window("1h"))}
_SERVICE = f'(reReplaceAll "{NAME_IN_JOB}" "$1$2" $labels.job)'
_COUNTED_BY = (
    f'{{{{ if printf "{_USES_FLEET["record"]}{{service=%q}} == 1" {_SERVICE} | query }}}}'
    f"{SERVE}{{{{ else }}}}{WORKERS}{{{{ end }}}}"
)

_QUARTER_HOUR = Figures(Window("15m"), _USES_FLEET["record"], by=("job",))
_RECENT = _QUARTER_HOUR.per("site")
_DAY_BEFORE = replace(_RECENT, window=Window("1d", start="1d15m", end="15m"))
_PLACE = "{{ $labels.site }} in {{ $labels.job }}"


def _rule(name: str, conditions: list[str], summary: str, description: str, **more: str) -> dict[str, object]:
    return {
        "alert": name,
        "expr": "\nand ".join(conditions),
        "for": "5m",
        "labels": {"severity": "warning"},
        "annotations": {"summary": summary, "description": description, **more},
    }


def _fell(now: str, before: str, *call_counts: str) -> list[str]:
    return [f"{now} < {FALLEN_TO} * ({before} >= {WORTH_WATCHING})", *map(_enough, call_counts)]


def _enough(calls: str) -> str:
    return f"{calls} >= {MINIMUM_CALLS}"


def _hit_rate_fell() -> dict[str, object]:
    # For each model, or one with a high rate that stops reporting would pull its site's rate down.
    now, before = _RECENT.per("provider", "model"), _DAY_BEFORE.per("provider", "model")
    return _rule(
        "CachemeterHitRateFell",
        _fell(now.hit_rate(), before.hit_rate(), now.measured_calls(), before.measured_calls()),
        f"The hit rate of {_PLACE} fell to {{{{ $value | humanizePercentage }}}} on {{{{ $labels.model }}}}.",
        "The Misses dashboard has the cause and the release.",
        counted_by=_COUNTED_BY,
    )


def _costs_more_than_it_saves() -> dict[str, object]:
    # An hour, so that the reads that repay a write fall in the same window.
    hour = replace(_RECENT, window=Window("1h"))
    return _rule(
        "CachemeterCostsMoreThanItSaves",
        [f"{hour.spent_with_baseline()} / ({hour.baseline()} > 0) > {ROUNDING}", _enough(hour.priced_calls())],
        f"Input at {_PLACE} costs {{{{ $value | humanizePercentage }}}} of what it would with no cache.",
        "Cache writes are not being read. The Misses dashboard has the cause.",
        counted_by=_COUNTED_BY,
    )


def _coverage_fell() -> dict[str, object]:
    now, before = _RECENT, _DAY_BEFORE
    return _rule(
        "CachemeterCoverageFell",
        _fell(now.coverage(), before.coverage(), now.succeeded_calls(), before.succeeded_calls()),
        f"Only {{{{ $value | humanizePercentage }}}} of calls at {_PLACE} report cache usage.",
        "The others are unmeasured, which is not a miss. The Overview dashboard has their reasons.",
        counted_by=_COUNTED_BY,
    )


def _spans_dropped() -> dict[str, object]:
    return _rule(
        "CachemeterSpansDropped",
        [_QUARTER_HOUR.per("reason").count(DROPPED_SPANS)],
        "{{ $labels.job }} dropped {{ $value }} spans: {{ $labels.reason }}.",
        "The collector is too slow or refuses them. Traces have gaps, and the metrics are still exact.",
    )


def _records_dropped() -> dict[str, object]:
    return _rule(
        "CachemeterRecordsDropped",
        [_QUARTER_HOUR.per("reason").count(DROPPED_RECORDS)],
        "{{ $labels.job }} dropped {{ $value }} records: {{ $labels.reason }}.",
        "The collector is too slow or refuses logs. cachemeter serve cannot diagnose those calls.",
    )


def _records_missing() -> dict[str, object]:
    return _rule(
        "CachemeterRecordsMissing",
        [_QUARTER_HOUR.missing_records()],
        "{{ $value }} records of {{ $labels.job }} did not reach cachemeter serve in time.",
        "Its figures may lack those calls. Unless the workers dropped them, see the collector's log.",
    )


def rules() -> dict[str, object]:
    of_calls = [_hit_rate_fell(), _costs_more_than_it_saves(), _coverage_fell()]
    in_order = [_USES_FLEET, *of_calls, _spans_dropped(), _records_dropped(), _records_missing()]
    return {"groups": [{"name": "cachemeter", "interval": "1m", "rules": in_order}]}
