"""A frozen snapshot of what was metered. Every figure that rests on a provider's usage is a Claim."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..model import reasons
from ..model.claim import Claim
from ..model.markers import APPLY_MARKERS, NO_MARKERS
from . import bill, figures
from .faults import MissSummary, by_fault, summarise_fault, with_conditions
from .figures import Totals
from .pace import Window
from .sources import Source
from .tally import Line, Snapshot


class CallRow(NamedTuple):
    time: float
    site: str
    provider: str
    model: str
    source: str
    branch: str | None
    rule: str | None
    input_tokens: Claim[int]
    read_tokens: Claim[int]
    write_tokens: Claim[int]
    fresh_tokens: Claim[int]
    hit_rate: Claim[float]
    spent_usd: Claim[float]
    saved_usd: Claim[float]
    miss_cause: str | None
    miss_path: str | None
    lost_usd: Claim[float]
    miss_causes: tuple[str, ...]
    spent_usd_upper_bound: Claim[float]
    output_tokens: Claim[int]
    output_usd: Claim[float]


class SiteSummary(NamedTuple):
    site: str
    calls: int
    measured_calls: int
    hit_rate: Claim[float]
    hit_rate_lower_bound: Claim[float]
    spent_usd: Claim[float]
    lost_usd: Claim[float]
    diagnosed_calls: int
    diagnosed_spend_share: Claim[float]
    lost_is_lower_bound: bool
    spent_usd_upper_bound: Claim[float]
    much_is_unmeasured: bool
    much_is_unpriced: bool
    """These mean what the report's do."""
    long_lifetime_saves_usd: Claim[float]
    """Over all the site's calls. It is negative where the long lifetime would cost more."""
    output_tokens: Claim[int]
    output_usd: Claim[float]
    total_usd: Claim[float]
    total_usd_upper_bound: Claim[float]
    total_is_lower_bound: bool


class Undiagnosed(NamedTuple):
    reason: str
    """A code from `reasons`."""
    calls: int
    spent_usd: Claim[float]


class Skipped(NamedTuple):
    reason: str
    """A code from `reasons`."""
    count: int  # type: ignore[assignment]
    places: tuple[str, ...]
    """The first few, as `file` or `file:line`."""


@dataclass(frozen=True)
class Summary:
    total_calls: int
    apply_markers_calls: int
    no_markers_calls: int
    measured_calls: int
    unmeasured_calls: int
    """Calls that succeeded with no cache counts. With measured and failed calls they make the total."""
    failed_calls: int
    priced_calls: int
    input_tokens: Claim[int]
    """Of every call that reported input. The other token totals and the rate are of measured calls."""
    read_tokens: Claim[int]
    write_tokens: Claim[int]
    fresh_tokens: Claim[int]
    hit_rate: Claim[float]
    hit_rate_lower_bound: Claim[float]
    spent_usd: Claim[float]
    saved_usd: Claim[float]
    lost_usd: Claim[float]
    lost_usd_per_day: Claim[float]
    window_seconds: float | None
    reasons: tuple[tuple[str, int], ...]
    """Why calls were not measured or not priced, each with its number of calls."""
    not_counted: tuple[tuple[str, int], ...]
    """Why requests are in none of these figures, each reason with its number of requests."""
    sites: tuple[SiteSummary, ...]
    misses: tuple[MissSummary, ...]
    """Like `sites`, by dollars lost. Those with unknown dollars follow, and then those that are not ranked."""
    injections_never_found: tuple[str, ...]
    skipped: tuple[Skipped, ...]
    """In a report from files: what could not be used."""
    histories: int
    """How many keys the records were under. Calls under different keys cannot be compared."""
    rows: tuple[CallRow, ...]
    """The latest calls, oldest first."""
    diagnosed_calls: int
    """Measured calls that could be compared with earlier ones."""
    diagnosed_spend_share: Claim[float]
    undiagnosed: tuple[Undiagnosed, ...]
    """The other calls, less those that failed with no usage."""
    lost_is_lower_bound: bool
    """Some calls may have lost dollars that are not in `lost_usd`."""
    spent_usd_upper_bound: Claim[float]
    """With the input of unpriced calls at the dearest rate that could apply."""
    much_is_unmeasured: bool
    much_is_unpriced: bool
    """A real share of the input is left out of `hit_rate`, or of `spent_usd`, so read it beside its bound."""
    output_tokens: Claim[int]
    output_usd: Claim[float]
    """Reasoning included. `spent_usd`, `saved_usd` and `lost_usd` are of the input alone."""
    total_usd: Claim[float]
    """Input and output. It is unknown unless each side is known for some call."""
    total_usd_upper_bound: Claim[float]
    total_is_lower_bound: bool
    """The input or the output of some calls is not in `total_usd`."""
    output_reasons: tuple[tuple[str, int], ...]
    """Why calls' output was not priced, where that is not already their reason in `reasons`."""
    is_recorded: bool = field(compare=False, kw_only=True)
    """It was read from records, so it need not suggest them. Reports of the same calls are equal either way."""
    sources: tuple[Source, ...] = field(default=(), compare=False, kw_only=True)
    """In a report from files: each log and instrumentation that calls came from, with what it does not show."""


def _undiagnosed(totals: Totals) -> tuple[Undiagnosed, ...]:
    by_reason = figures.by(figures.billed(totals), lambda group: group.reason or group.undiagnosed)
    found = (
        Undiagnosed(code, figures.count(own, lambda _: True), figures.spent(own))
        for code, own in by_reason.items()
        if code
    )
    return tuple(sorted(found, key=lambda each: -each.calls))


def _row(line: Line) -> CallRow:
    group, miss = line.group, line.miss
    basics = figures.basics([(group, line.amounts)])
    return CallRow(
        line.time,
        group.site,
        group.provider,
        group.model,
        group.source,
        group.branch,
        group.rule,
        miss_cause=miss.cause if miss else None,
        miss_path=miss.path if miss else None,
        miss_causes=tuple(dict.fromkeys(key.cause for key, _, _ in line.faults)),
        spent_usd_upper_bound=figures.spent_upper_bound([(group, line.amounts)]),
        **basics,
        **bill.output([(group, line.amounts)]),
    )


def summarise(
    ledger: Snapshot,
    injections_never_found: tuple[str, ...],
    skipped: tuple[Skipped, ...],
    histories: int,
    is_recorded: bool,
) -> Summary:
    totals, lines, faults, first_time, not_counted, *_ = ledger
    measured = figures.count(totals, figures.is_measured)
    failed = figures.count(totals, lambda group: group.reason == reasons.CALL_FAILED)
    total = figures.count(totals, lambda _: True)
    window = None if first_time is None else max(line.time for line in lines) - first_time
    per_day = Window(window, measured).per_day
    sites = [
        SiteSummary(
            site, figures.count(own, lambda _: True), figures.count(own, figures.is_measured),
            figures.hit_rate(own), figures.hit_rate_lower_bound(own), figures.spent(own), figures.lost_in_all(own),
            long_lifetime_saves_usd=figures.long_lifetime_saves(own), **figures.coverage(own), **bill.whole(own),
        )
        for site, own in figures.by(totals, lambda group: group.site).items()
    ]  # fmt: skip
    long_lifetime_saves = {site.site: site.long_lifetime_saves_usd for site in sites}
    misses = [summarise_fault(parts, per_day, long_lifetime_saves.get(parts[0][0].site)) for parts in by_fault(faults)]
    misses = list(with_conditions(misses))
    misses.sort(
        key=lambda miss: (miss.is_ranked, figures.rank(miss.lost_usd), miss.tokens or 0, miss.calls), reverse=True
    )
    why: Counter[str] = Counter()
    for group, amounts in totals:
        if group.cost_reason:
            why[group.cost_reason] += amounts.calls
    basics: dict[str, Any] = figures.basics(totals) | figures.coverage(totals) | bill.whole(totals)
    basics["lost_usd"] = figures.lost_in_all(totals)
    return Summary(
        total_calls=total,
        apply_markers_calls=figures.count(totals, lambda group: group.branch == APPLY_MARKERS),
        no_markers_calls=figures.count(totals, lambda group: group.branch == NO_MARKERS),
        measured_calls=measured,
        unmeasured_calls=total - measured - failed,
        failed_calls=failed,
        priced_calls=figures.count(totals, figures.is_priced),
        hit_rate_lower_bound=figures.hit_rate_lower_bound(totals),
        lost_usd_per_day=per_day(basics["lost_usd"]),
        window_seconds=window,
        reasons=tuple(why.most_common()),
        output_reasons=bill.output_reasons(totals),
        not_counted=not_counted,
        sites=tuple(sorted(sites, key=lambda site: (figures.rank(site.lost_usd), site.calls), reverse=True)),
        misses=tuple(misses),
        injections_never_found=injections_never_found,
        skipped=skipped,
        histories=histories,
        rows=tuple(map(_row, lines)),
        undiagnosed=_undiagnosed(totals),
        is_recorded=is_recorded,
        **basics,
    )
