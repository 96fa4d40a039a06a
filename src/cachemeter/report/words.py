"""The wording that the text report and the page share. A figure that is not known never comes out as a number."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from ..model import reasons
from ..model.causes import COLD_START
from ..model.claim import Claim, Known, Unknown
from . import culprits, local_time
from .breakdown import LISTED, Breakdown, Row
from .contents import Contents
from .faults import MissSummary
from .periods import Period, Release
from .sources import Source
from .summary import SiteSummary, Skipped, Summary

Show = Callable[[Any], str]
Calls = Summary | SiteSummary | Period | Row
"""The figures of some set of calls."""

NO_CALLS = "no LLM calls were seen, so the hit rate is unknown"
NONE_FOUND = "none found"
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1), ("millisecond", 0.001))
_EVERY_CALL = re.compile(r"(\S+) of \1 calls")
_HARMLESS_SHOWN = 3
OTHER_WORKERS = (
    "Other workers or earlier runs may have made the calls that these needed. Give them all one folder with "
    "instrument(record=...), and run `cachemeter report` on it."
)


def dollars(value: float) -> str:
    size, sign = abs(value), "-" if value < 0 else ""
    if size < 1e-12:  # Subtracting equal sums can leave this much.
        return "$0"
    return f"{sign}<$0.0001" if size < 0.00005 else f"{sign}${size:,.{2 if size >= 1 else 4}f}"


def round_dollars(value: float) -> str:
    """For a projection, whose cents would claim too much."""
    return f"${value:,.0f}" if value >= 10 else f"${value:.2f}" if value >= 0.1 else dollars(value)


def scale_dollars(value: float) -> str:
    """For a round number on a chart's scale."""
    if value >= 1000:
        return f"${value / 1000:,g}k"
    return f"${value:.2f}".removesuffix(".00") if round(value, 2) == round(value, 9) else f"${value:.9f}".rstrip("0")


def percent(value: float) -> str:
    """Only none is 0.0%, and only all is 100.0%."""
    if 0 < value < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < value < 1 else f"{value:.1%}"


def short(claim: Claim[Any], show: Show = "{:,}".format) -> str:
    if isinstance(claim, Known):
        return show(claim.value)
    return "unknown" if isinstance(claim, Unknown) else "n/a"


def basis(claim: Claim[Any]) -> str:
    """What a figure was measured from, or why there is none."""
    return claim.reason if isinstance(claim, Unknown) else claim.evidence


def counted(count: int, noun: str = "call") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def duration(seconds: float) -> str:
    """In the largest unit that it is a whole number of, or at least three of."""
    seconds = round(seconds) if seconds >= 1 else seconds
    for unit, size in _UNITS:
        if seconds >= size and (seconds % size == 0 or seconds >= 3 * size):
            return counted(round(seconds / size), unit)
    return "an instant"


def period(report: Contents) -> str:
    if report.window_seconds is None:
        return ""
    last = max(row.time for row in report.rows)
    start, end = minute(last - report.window_seconds), minute(last)
    until = "" if start == end else f" to {end.removeprefix(start[:11])}"
    length = f" ({duration(report.window_seconds)})" if report.window_seconds >= 1 else ""
    return f"{start}{until} {zones(report)}{length}"


def zones(report: Contents) -> str:
    return local_time.zones(each.start for each in report.periods if each.calls)


def headline(report: Summary) -> str:
    sent = sum(count for code, count in report.not_counted if code != reasons.REPLAYED)
    unmetered = f"; {counted(sent, 'request')} sent and not metered" if sent else ""
    if not report.total_calls:
        return f"no calls were metered, so the hit rate is unknown{unmetered}" if report.not_counted else NO_CALLS
    return (
        f"{counted(report.total_calls)}: {report.measured_calls:,} measured, "
        f"{report.unmeasured_calls:,} unmeasured, {report.failed_calls:,} failed{unmetered}"
    )


def not_counted(report: Summary) -> list[tuple[str, str]]:
    """How many requests, and why."""
    return [(counted(count, "request"), reasons.explain(code)) for code, count in report.not_counted]


def tokens(report: Summary) -> str:
    return (
        f"{short(report.input_tokens)} input: read {short(report.read_tokens)}, "
        f"written {short(report.write_tokens)}, fresh {short(report.fresh_tokens)}"
    )


def hit_rate(figures: Calls | Release) -> str:
    """The measured calls' rate never stands for all when much was not measured."""
    low, high = short(figures.hit_rate_lower_bound, percent), short(figures.hit_rate, percent)
    if not (figures.much_is_unmeasured and figures.hit_rate.is_known):
        return high
    if not figures.hit_rate_lower_bound.is_known:
        return f"unknown to {high}"
    return f"at least {low}" if low == high else f"{low} to {high}"


def hit_rate_basis(report: Summary) -> str:
    """For a rate that is shown as a range."""
    bound = report.hit_rate_lower_bound
    low = "is reads over all input" if bound.is_known else f"is unknown, since {basis(bound)}"
    return f"the low end {low}; {short(report.hit_rate, percent)} is of the {basis(report.hit_rate)} that were measured"


def spend_is_range(figures: Calls) -> bool:
    return figures.much_is_unpriced and (figures.spent_usd.is_known or figures.spent_usd_upper_bound.is_known)


def spent(figures: Calls) -> str:
    low, high = short(figures.spent_usd, dollars), short(figures.spent_usd_upper_bound, dollars)
    if not spend_is_range(figures):
        return low
    if not figures.spent_usd.is_known:
        return f"up to {high}"
    return f"{low} to {high}" if figures.spent_usd_upper_bound.is_known else f"at least {low}"


def spent_basis(report: Summary) -> str:
    """For a spend that is shown as a range."""
    bound = report.spent_usd_upper_bound
    priced = f"{basis(report.spent_usd)} were priced" if report.priced_calls else "no call was priced"
    return f"{priced}; the high end is {basis(bound) if bound.is_known else f'unknown, since {basis(bound)}'}"


def lost(figures: Calls | MissSummary) -> str:
    return at_least(figures.lost_usd, figures.lost_is_lower_bound)


def lost_per_day(figures: Summary | MissSummary) -> str:
    return at_least(figures.lost_usd_per_day, figures.lost_is_lower_bound)


def lost_cell(figures: Calls) -> str:
    """For a table, where "at least $0" would puzzle."""
    return NONE_FOUND if is_none_so_far(figures.lost_usd, figures.lost_is_lower_bound) else lost(figures)


def is_none_so_far(claim: Claim[float], is_lower_bound: bool) -> bool:
    return is_lower_bound and short(claim, dollars) == dollars(0)


def total(figures: Summary | SiteSummary | Row) -> str:
    is_partial = isinstance(figures, Row) and figures.is_partial
    return at_least(figures.total_usd, figures.total_is_lower_bound or is_partial)


def at_least(claim: Claim[float], is_lower_bound: bool, show: Show = dollars) -> str:
    return f"{'at least ' if is_lower_bound and claim.is_known else ''}{short(claim, show)}"


def diagnosed(report: Summary) -> str:
    share = report.diagnosed_spend_share
    of_spend = f", {short(share, percent)} {basis(share)}" if share.is_known and report.diagnosed_calls else ""
    return f"{report.diagnosed_calls:,} of {counted(report.total_calls)}{of_spend}"


def _fact(claim: Claim[Any], shown: str) -> str:
    """That a figure covers every call goes without saying."""
    if not claim.is_known:
        return claim.describe()
    return shown if _EVERY_CALL.fullmatch(basis(claim)) else f"{shown} ({basis(claim)})"


def totals(report: Summary) -> Iterator[tuple[str, str]]:
    """Each total by name, with what it rests on."""
    if report.much_is_unmeasured and report.hit_rate.is_known:
        yield "hit rate", f"{hit_rate(report)} ({hit_rate_basis(report)})"
    else:
        yield "hit rate", _fact(report.hit_rate, hit_rate(report))
        if report.hit_rate.is_known and report.unmeasured_calls:
            bound = report.hit_rate_lower_bound
            worst = _fact(bound, f"at least {short(bound, percent)}")
            yield "all calls", f"their hit rate is {worst}"
    yield "tokens", f"{tokens(report)}; {short(report.output_tokens)} output"
    yield from _dollar_totals(report)


def _dollar_totals(report: Summary) -> Iterator[tuple[str, str]]:
    if spend_is_range(report):
        yield "spent", f"{spent(report)} on input ({spent_basis(report)})"
    elif report.priced_calls:
        yield "spent", _fact(report.spent_usd, f"{spent(report)} on input")
    else:
        yield "spent", f"{short(report.spent_usd)}: no call's input was priced"
    if report.priced_calls or report.output_usd.is_known:
        yield "output", _fact(report.output_usd, short(report.output_usd, dollars))
    if report.total_usd.is_known:
        yield "bill", _fact(report.total_usd, f"{total(report)} in all")
    if not report.priced_calls:
        yield "lost", short(report.lost_usd)
        return
    yield "saved", _fact(report.saved_usd, f"{short(report.saved_usd, dollars)} against no cache")
    yield "lost", _fact(report.lost_usd, f"{lost(report)} to misses, estimated")
    if report.lost_usd.is_known:
        yield "per day", _fact(report.lost_usd_per_day, f"{lost_per_day(report)} lost")
    yield "diagnosed", diagnosed(report)


def partial(report: Summary) -> str:
    """It is empty unless the totals leave out much."""
    if not (report.much_is_unmeasured or report.much_is_unpriced):
        return ""
    return (
        f"These figures are partial. Of {counted(report.total_calls)}, {report.measured_calls:,} came with cache "
        f"counts, and {report.priced_calls:,} could be priced."
    )


def unmeasured(report: Summary) -> list[tuple[str, str]]:
    """How many calls were not measured or not priced, and why."""
    of_output = [(f"the output of {counted(calls)}", reasons.explain(code)) for code, calls in report.output_reasons]
    return [(counted(calls), reasons.explain(code)) for code, calls in report.reasons] + of_output


def undiagnosed(report: Summary) -> list[tuple[str, str]]:
    """How many calls, and why. A reason that the report has already explained is only named."""
    lines, explained = [], dict(report.reasons)
    for code, calls, spent_usd in report.undiagnosed:
        cost = f", {short(spent_usd, dollars)} spent" if spent_usd.is_known else ""
        lines.append((counted(calls) + cost, code if code in explained else reasons.explain(code)))
    return lines


def suspects_other_workers(report: Summary) -> bool:
    """Every site has a first call, so those point elsewhere only when they are half of all calls."""
    calls = {each.reason: each.calls for each in report.undiagnosed}
    mostly_first = 2 * calls.get(reasons.NO_EARLIER_CALL, 0) >= report.total_calls > 0
    return not report.is_recorded and (reasons.PAST_NOT_SEEN in calls or mostly_first)


def about_site(site: SiteSummary) -> str:
    checked = (
        f"Of {counted(site.calls)}, {site.measured_calls:,} measured and {site.diagnosed_calls:,} checked for misses."
    )
    return f"{checked} Its whole bill, with output, is {total(site)}."


def breakdown_title(by: Breakdown) -> str:
    return f"The bill by {by.dimension}{f', in the time zone {by.time_zone}' if by.time_zone else ''}"


def listed_rows(by: Breakdown) -> tuple[Row, ...]:
    return (*by.rows[:LISTED], by.unlisted) if by.unlisted else by.rows


def _total_or_range(row: Row) -> str:
    """Rows are ranked by the upper end, so that is shown where it is known."""
    if row.is_partial or not (row.total_is_lower_bound and row.total_usd_upper_bound.is_known):
        return total(row)
    low, high = short(row.total_usd, dollars), short(row.total_usd_upper_bound, dollars)
    return f"{low} to {high}" if row.total_usd.is_known else f"up to {high}"


def row_cells(row: Row) -> tuple[str, ...]:
    return row.name, f"{row.calls:,}", hit_rate(row), spent(row), lost_cell(row), _total_or_range(row)


def period_cells(period: Period) -> tuple[str, ...]:
    start = _local(period.start).isoformat(" ", "milliseconds")
    precision = next((length for seconds, length in ((86_400, 10), (60, 16), (1, 19)) if period.seconds >= seconds), 22)
    return start[:precision], f"{period.calls:,}", hit_rate(period), spent(period), lost_cell(period)


def about_period(period: Period) -> str:
    start, _, rate, cost, loss = period_cells(period)
    return f"From {start}: {counted(period.calls)}, hit rate {rate}, input cost {cost}, lost {loss}"


def _where(miss: MissSummary) -> str:
    culprit = miss.culprit_text if miss.culprit.line is not None or miss.culprit.offset is None else ""
    # A line says more than the character that the detail gives.
    detail = "" if miss.culprit.line is not None and miss.culprit.offset is not None else miss.detail
    about = "; ".join(filter(None, (culprit, miss.remark, detail)))
    return f"{miss.path} ({about})".lstrip() if about else miss.path


def cause_at(miss: MissSummary) -> str:
    return f"{miss.cause}{' at ' if miss.path else ' '}{_where(miss)}".rstrip()


def culprit(miss: MissSummary) -> str:
    """Only what a reader who does not know the code can picture."""
    without_sizes = miss.culprit._replace(old_size=None, new_size=None)
    return culprits.in_words(miss.cause, without_sizes) if miss.cause in culprits.OF_ONE_PLACE else ""


def called(miss: MissSummary) -> str:
    """Where the call was made, and which call it was compared with."""
    parts = []
    if miss.file:
        parts.append(f"called at {miss.file}{'' if miss.line is None else f':{miss.line}'}")
    if miss.compared_with:
        _, time, site = miss.compared_with
        whose = "the call" if site == miss.site else f"{site}'s call"
        parts.append(f"compared with {whose} of {moment(time)} {local_time.zone(time)}")
    return ", ".join(parts)


def _local(time: float) -> datetime:
    return local_time.as_datetime(local_time.on_the_wall(time))


def moment(time: float) -> str:
    return f"{_local(time):%Y-%m-%d %H:%M:%S}"


def minute(time: float) -> str:
    return f"{_local(time):%Y-%m-%d %H:%M}"


def minute_and_zone(time: float) -> str:
    return f"{minute(time)} {local_time.zone(time)}"


def _harmless(report: Summary) -> list[str]:
    found = [miss for miss in report.misses if not miss.is_ranked and miss.cause != COLD_START]
    named = dict.fromkeys(f"{miss.cause} at {miss.site}{f' ({miss.remark})' if miss.remark else ''}" for miss in found)
    more = f", and {len(named) - _HARMLESS_SHOWN:,} more" if len(named) > _HARMLESS_SHOWN else ""
    return [f"No fix would save anything on: {', '.join(list(named)[:_HARMLESS_SHOWN])}{more}."] if named else []


def left_out(skipped: Skipped) -> str:
    noun, why = reasons.SKIPPED[skipped.reason]
    return f"Left out: {counted(skipped.count, noun)} {why}. See {', '.join(skipped.places)}"


def source_title(source: Source) -> str:
    return f"From {source.name}: {counted(source.calls)}, {source.calls_with_prompt:,} with a prompt to diagnose"


def gaps(source: Source) -> list[tuple[str, str]]:
    """How many calls lacked something, and what to switch on."""
    return [(counted(gap.calls), f"{reasons.SENTENCES[gap.reason]} {gap.advice or ''}".strip()) for gap in source.gaps]


def notes(report: Summary) -> list[str]:
    lines = [f"Declared but never found in a request: {name}" for name in report.injections_never_found]
    lines += map(left_out, report.skipped)
    if report.histories > 1:
        lines.append(
            f"These records are under {report.histories} different keys, and a call is compared only with those under "
            "its own. Give all workers one folder, or one CACHEMETER_KEY."
        )
    if report.no_markers_calls:
        closed, opened = counted(report.no_markers_calls), report.apply_markers_calls
        lines.append(f"The gate was closed to markers on {closed} and open on {opened:,}.")
    lines += _harmless(report)
    if cold := sum(miss.calls for miss in report.misses if miss.cause == COLD_START):
        lines.append(f"{counted(cold, 'cold start')}: no earlier call was seen to cache that content.")
    return lines
