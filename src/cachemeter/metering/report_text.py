"""The report as plain text."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import reasons
from ..claim import Claim, Known, Unknown
from .causes import COLD_START
from .report import Report

_LISTED = 10


def dollars(value: float) -> str:
    size = abs(value)
    if 0 < size < 0.00005:
        return f"{'-' if value < 0 else ''}<$0.0001"
    return f"{'-' if value < 0 else ''}${size:,.{2 if size >= 10 else 4}f}"


def percent(value: float) -> str:
    return f"{value:.1%}"


def short(claim: Claim[Any], show: Callable[[Any], str] = "{:,}".format) -> str:
    if isinstance(claim, Known):
        return show(claim.value)
    return "unknown" if isinstance(claim, Unknown) else "n/a"


def _full(claim: Claim[Any], show: Callable[[Any], str]) -> str:
    return f"{show(claim.value)} ({claim.evidence})" if isinstance(claim, Known) else claim.describe()


def _calls(count: int) -> str:
    return f"{count:,} call{'' if count == 1 else 's'}"


def _table(rows: Sequence[Sequence[str]], left_columns: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    align = [str.ljust if column < left_columns else str.rjust for column in range(len(widths))]
    return ["  " + "  ".join(pad(c, width) for c, pad, width in zip(row, align, widths, strict=True)) for row in rows]


def _more(items: Sequence[object]) -> list[str]:
    return [f"  and {len(items) - _LISTED} more"] if len(items) > _LISTED else []


def render(report: Report) -> str:
    never_found = [f"Declared but never found in a request: {name}" for name in report.injections_never_found]
    if not report.total_calls:
        return "\n".join(["cachemeter: no LLM calls were seen, so the hit rate is unknown", *never_found])
    lines = [
        f"cachemeter: {_calls(report.total_calls)}: {report.measured_calls:,} measured, "
        f"{report.unmeasured_calls:,} unmeasured, {report.failed_calls:,} failed",
        f"  hit rate  {_full(report.hit_rate, percent)}",
    ]
    if report.hit_rate.is_known:
        lines.append(f"  at least  {_full(report.hit_rate_lower_bound, percent)}")
    lines.append(
        f"  tokens    {short(report.input_tokens)} input: read {short(report.read_tokens)}, "
        f"written {short(report.write_tokens)}, fresh {short(report.fresh_tokens)}"
    )
    if report.priced_calls:
        lines += [
            f"  spent     {_full(report.spent_usd, dollars)} on input",
            f"  saved     {short(report.saved_usd, dollars)} against no cache",
            f"  lost      {_full(report.lost_usd, dollars)} to misses, estimated",
            f"  per day   {_full(report.lost_usd_per_day, lambda value: f'{dollars(value)} lost')}",
        ]
    else:
        lines.append(f"  dollars   {short(report.spent_usd)}: no call was priced")
    if report.no_markers_calls:
        lines.append(f"  gate      closed on {_calls(report.no_markers_calls)}, open on {report.apply_markers_calls:,}")

    if len(report.sites) > 1:
        table = [("site", "calls", "measured", "hit rate", "at least", "spent", "lost")] + [
            (
                site.site, f"{site.calls:,}", f"{site.measured_calls:,}", short(site.hit_rate, percent),
                short(site.hit_rate_lower_bound, percent), short(site.spent_usd, dollars),
                short(site.lost_usd, dollars),
            )
            for site in report.sites[:_LISTED]
        ]  # fmt: skip
        lines += ["", "Sites", *_table(table, 1), *_more(report.sites)]

    misses = [miss for miss in report.misses if miss.cause != COLD_START]
    if misses:
        lines += ["", "Misses, by dollars lost"]
    for rank, miss in enumerate(misses[:_LISTED], 1):
        daily = f", {short(miss.lost_usd_per_day, dollars)} a day" if miss.lost_usd_per_day.is_known else ""
        lost = f"{short(miss.lost_usd, dollars)} lost{daily}" if miss.lost_usd.is_known else "dollars unknown"
        lines += [
            f"  {rank}. {miss.site}: {miss.cause} at {miss.path}{f' ({miss.detail})' if miss.detail else ''}",
            f"     {_calls(miss.calls)}, {miss.tokens:,} tokens, {lost}",
            f"     Fix: {miss.fix}",
        ]
    lines += _more(misses)
    if cold := sum(miss.calls for miss in report.misses if miss.cause == COLD_START):
        lines += ["", f"Cold starts, which lose nothing: {cold:,}"]
    if report.reasons:
        lines += ["", "Not measured or not priced"]
        lines += [f"  {_calls(calls)}: {reasons.explain(code)}" for code, calls in report.reasons]
    return "\n".join(lines + (["", *never_found] if never_found else []))
