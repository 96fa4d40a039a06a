"""A comparison as plain text."""

from collections.abc import Callable, Iterator

from ...model.claim import Known, Unknown
from .. import words
from ..text import table, wrap
from .changes import BOTH, NEW, SIZES_ONLY, VANISHED, Change, SiteChange
from .findings import Findings

_CHANGES_LISTED = 5  # of one site's prompt; more are usually one change to many tools
_COLUMNS = ("site", "hit rate", "change", "input per call", "change")


def _price(value: float) -> str:
    """A call can cost far less than the report's smallest figure."""
    return f"${value:.6f}" if 0 < value < 0.001 else words.dollars(value)


def _both(site: SiteChange, figure: Change, show: Callable[[float], str]) -> str:
    before, after = words.short(figure.before, show), words.short(figure.after, show)
    return {BOTH: f"{before} -> {after}", NEW: after, VANISHED: before}[site.presence]


def _points(figure: Change) -> str:
    return words.short(figure.change, lambda change: f"{100 * change:+z.1f} pt")


def _relative(figure: Change) -> str:
    before = figure.before.value if isinstance(figure.before, Known) else 0
    return words.short(figure.change, lambda change: f"{change / before:+z,.1%}" if before else f"+{_price(change)}")


def _cells(site: SiteChange) -> tuple[str, ...]:
    rate, spent = site.hit_rate, site.spent_usd_per_call
    changes = (_points(rate), _relative(spent)) if site.presence == BOTH else (site.presence, "")
    return site.site, _both(site, rate, words.percent), changes[0], _both(site, spent, _price), changes[1]


def _unknowns(name: str, figure: Change, show: Callable[[float], str]) -> Iterator[tuple[str, str]]:
    sides = [("before", figure.before, figure.before_bounds), ("after", figure.after, figure.after_bounds)]
    if (figure.before, figure.before_bounds) == (figure.after, figure.after_bounds):
        sides = [("before and after", figure.after, figure.after_bounds)]
    for side, claim, bounds in sides:
        if isinstance(claim, Unknown):
            between = f"{show(bounds[0])} to {show(bounds[1])}" if bounds else "unknown"
            yield name, f"{side}, {between}: {claim.reason}"


def _facts(site: SiteChange) -> Iterator[tuple[str, str]]:
    for miss in site.new_causes:
        lost = f"{words.lost(miss)} lost" if miss.lost_usd.is_known else "dollars unknown"
        culprit = f" ({miss.culprit_text})" if miss.culprit_text else ""
        where = f" at {miss.path}{culprit}" if miss.path else ""
        yield "new cause", f"{miss.cause}{where}: {words.counted(miss.calls)}, {lost}"
        yield "fix", miss.fix
    if site.gone_causes:
        yield "gone", ", ".join(site.gone_causes)
    for path, change, detail in site.prompt_changes[:_CHANGES_LISTED]:
        yield "prompt", f"{path} {change.replace('-', ' ')}{f' ({detail})' if detail else ''}"
    if len(site.prompt_changes) > _CHANGES_LISTED:
        yield "prompt", f"and {len(site.prompt_changes) - _CHANGES_LISTED:,} more changes"
    if site.presence == BOTH:
        yield from _unknowns("hit rate", site.hit_rate, words.percent)
        yield from _unknowns("input", site.spent_usd_per_call, _price)


def _site(site: SiteChange) -> Iterator[str]:
    if facts := list(_facts(site)):
        yield from wrap(f"{site.site} ({words.counted(site.calls_before)}, then {site.calls_after:,})")
        for label, fact in facts:
            yield from wrap(fact, f"  {label:<11}")


def _figures(comparison: Findings) -> Iterator[str]:
    before, after = words.counted(comparison.overall.calls_before), words.counted(comparison.overall.calls_after)
    yield from wrap(f"{comparison.before} ({before}), then {comparison.after} ({after})", "cachemeter: ")
    sites = [*comparison.sites, comparison.overall] if len(comparison.sites) > 1 else comparison.sites
    yield from (line.rstrip() for line in table([_COLUMNS, *map(_cells, sites)]))
    total = comparison.overall.total_usd_per_call
    change = _relative(total) if total.change.is_known else f"the change is {total.change.describe()}"
    yield from wrap(f"With output, a call costs {_both(comparison.overall, total, _price)}: {change}", "  ")


def _notes(comparison: Findings) -> Iterator[str]:
    if any(site.prompt_changed == Unknown(SIZES_ONLY) for site in comparison.sites):
        yield from wrap(f"With a baseline, or records under two keys, {SIZES_ONLY}.")
    for skipped in comparison.skipped:
        yield from wrap(words.left_out(skipped))


def _verdict(comparison: Findings) -> Iterator[str]:
    if comparison.passed is not None:
        yield "Passed." if comparison.passed else "Failed"
    for failure in comparison.failures:
        yield from wrap(f"{failure.site}: {failure.why}", "  - ")


def render(comparison: Findings) -> str:
    sections = _figures(comparison), *map(_site, comparison.sites), _notes(comparison), _verdict(comparison)
    return "\n\n".join(filter(None, map("\n".join, sections)))
