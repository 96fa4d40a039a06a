"""The report as plain text, for a terminal of 80 columns. Its own characters are ASCII, so any stream can take it."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from ..model.claim import Unknown
from ..model.forecast import CHANGES, Forecast
from . import advice, deploys, words
from .actions import Action, Saving
from .breakdown import SITE
from .contents import Contents
from .figures import rank
from .periods import Period, shows_a_trend
from .sources import Source
from .words import counted, dollars, short

WIDTH = 80
_LISTED = 10
_PLACES_SHOWN = 3
_REASONS_SHOWN = 3
_NAME_WIDTH = 40
_BAR_WIDTH = 10


def wrap(text: str, lead: str = "") -> list[str]:
    """Later lines hang under the start of `text`."""
    return textwrap.wrap(text, WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False)


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A name and its figures on each line. A long name gets a line of its own."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][1:]
    room = min(_NAME_WIDTH, WIDTH - sum(widths) - 2 * (len(widths) + 1))
    name_width = max((size for name, *_ in rows if (size := cell_len(name)) <= room), default=0)
    for name, *figures in rows:
        if cell_len(name) > name_width:
            yield from wrap(name, "  ")
            name = ""
        yield "  ".join(["", name + " " * (name_width - cell_len(name)), *map(str.rjust, figures, widths)])


def _more(items: Sequence[object], shown: int, noun: str, indent: str = "  ") -> list[str]:
    return [f"{indent}and {counted(len(items) - shown, f'more {noun}')}"] if len(items) > shown else []


def _totals(report: Contents) -> Iterator[str]:
    yield f"cachemeter: {words.headline(report)}".replace("; ", ";\n  ")
    if report.total_calls:
        for name, text in ("period", words.period(report)), *words.totals(report):
            yield from wrap(text, f"  {name:<10}")


def _saving(action: Action) -> str:
    if not action.saved_usd.is_known:
        return f"The saving is {action.saved_usd.describe()}"
    monthly = advice.monthly(action)
    return f"Saves {advice.saved(action)}{f', or {monthly} a month' if monthly else ''}"


def _place(report: Contents, action: Action, saving: Saving, indent: str) -> Iterator[str]:
    if action.kind in CHANGES:
        facts = advice.saved(saving), advice.pings(saving.pings), *deploys.history(report, saving.misses)
        yield from wrap(f"{saving.site}: {', '.join(filter(None, facts))}", f"{indent}- ")
        return
    miss = report.misses[saving.misses[0]]
    tokens = "tokens unknown" if miss.tokens is None else counted(miss.tokens, "token")
    lost = f"{words.lost(miss)} lost" if miss.lost_usd.is_known else "dollars unknown"
    yield from wrap(f"{miss.site}: {counted(miss.calls)}, {tokens}, {lost}", f"{indent}- ")
    yield from wrap(words.cause_at(miss), f"{indent}  ")
    yield from wrap(", ".join(deploys.history(report, saving.misses)), f"{indent}  ")
    yield from wrap(words.called(miss), f"{indent}  ")


def _action(report: Contents, number: int, action: Action) -> Iterator[str]:
    lead = f"  {number}. "
    indent, share = " " * len(lead), advice.share_of_spend(report, action)
    yield from wrap(advice.heading(action), lead)
    yield from wrap(f"{_saving(action)}{f' ({share})' if share else ''}.", indent)
    yield from wrap(action.fix, f"{indent}Fix: ")
    for saving in action.sites[:_PLACES_SHOWN]:
        yield from _place(report, action, saving, indent)
    yield from _more(action.sites, _PLACES_SHOWN, "place", indent)
    yield from wrap(advice.overlap(action), indent)
    yield ""


def _actions(report: Contents) -> Iterator[str]:
    if not report.total_calls:
        return
    yield "What to do next"
    shown = advice.leading_actions(report)
    for number, action in enumerate(report.actions[:shown], 1):
        yield from _action(report, number, action)
    if others := report.actions[shown:]:
        kinds = ", ".join(dict.fromkeys(action.kind for action in others))
        yield from wrap(f"And {advice.more_actions(others)} ({kinds}): see --html or --json.", "  ")
    yield from wrap(advice.pace(report) if report.actions else advice.no_actions(report), "  ")
    for hint in advice.hints(report):
        yield from wrap(hint, "  ")


def _over_time(report: Contents) -> Iterator[str]:
    periods = [period for period in report.few_periods if period.calls]
    if not shows_a_trend(periods) or periods[0].seconds < 1:
        return
    yield f"Over time, per {words.duration(periods[0].seconds).removeprefix('1 ')}"
    rows = [(f"from ({words.zones(report)})", "calls", "hit rate", "spent", "lost"), *map(words.period_cells, periods)]
    header, *lines = table(rows)
    has_room = len(lines) == len(periods) and len(header) + 2 + _BAR_WIDTH <= WIDTH
    if has_room:
        header += "  hit rate"
        lines = [f"{line}  {_bar(period)}".rstrip() for line, period in zip(lines, periods, strict=True)]
    yield from (header, *lines)


def _bar(period: Period) -> str:
    """Only for a hit rate that is one figure."""
    if period.much_is_unmeasured or not period.hit_rate.is_known:
        return ""
    return ("#" * round(_BAR_WIDTH * rank(period.hit_rate))).ljust(_BAR_WIDTH, ".")


def _releases(report: Contents) -> Iterator[str]:
    if len(report.releases) < 2:
        return
    yield "Releases" if len(report.releases) <= _LISTED else f"Releases ({_LISTED} of {len(report.releases):,})"
    rows = [
        (
            deploys.release_name(report, each), words.minute(each.first_seen), f"{each.calls:,}", words.hit_rate(each),
            short(each.spent_usd_per_call, dollars),
        )
        for each, _ in deploys.listed_releases(report, _LISTED)
    ]  # fmt: skip
    yield from table([("release", f"first seen ({words.zones(report)})", "calls", "hit rate", "per call"), *rows])
    yield from wrap(deploys.worst_release(report), "  ")


def _breakdown(report: Contents) -> Iterator[str]:
    if report.by and report.by.rows:
        yield from wrap(words.breakdown_title(report.by))
        columns = "", "calls", "hit rate", "spent", "lost", "with output"
        rows = [columns, *map(words.row_cells, words.listed_rows(report.by))]
        if max(map(cell_len, table(rows))) > WIDTH:  # Ranges are wide, and the whole bill's includes the input's.
            rows = [(name, calls, rate, lost, total) for name, calls, rate, _, lost, total in rows]
        yield from table(rows)


def _sites(report: Contents) -> Iterator[str]:
    if len(report.sites) < 2 or (report.by and report.by.dimension == SITE):
        return
    yield "Sites"
    rows = [
        (site.site, f"{site.calls:,}", words.hit_rate(site), words.spent(site), words.lost_cell(site))
        for site in report.sites[:_LISTED]
    ]
    yield from table([("site", "calls", "hit rate", "spent", "lost"), *rows])
    yield from _more(report.sites, _LISTED, "site")


def _forecast_cell(forecast: Forecast) -> str:
    is_none_so_far = words.is_none_so_far(forecast.saved_usd, forecast.saved_is_lower_bound)
    return words.NONE_FOUND if is_none_so_far else short(forecast.saved_usd, dollars)


def _key_to_changes(forecasts: Sequence[Forecast]) -> Iterator[str]:
    """Only for those that have a figure."""
    for change, name in advice.CHANGE_NAMES.items():
        if known := [each for each in forecasts if each.change == change and each.saved_usd.is_known]:
            notes = [
                f"{each.site}: {advice.pings(each.pings)}" for each in known if each.pings and rank(each.saved_usd) > 0
            ]
            if any(each.saved_is_lower_bound for each in known):
                notes.append("of the calls that could be checked")
            yield from wrap(f"{name} ({'; '.join(notes)})" if notes else name, f"  {change + ':':<15}")


def _forecasts(report: Contents) -> Iterator[str]:
    by_site = advice.forecasts_by_site(report)
    shown = [by_site[site.site] for site in report.sites if site.site in by_site][:_LISTED]
    if not shown:
        return
    yield "What each change would save by itself (a negative one would cost more)"
    rows = []
    for own in shown:
        cells = {each.change: _forecast_cell(each) for each in own}
        rows.append((own[0].site, *(cells.get(change, "") for change in CHANGES)))
    if any(each.saved_usd.is_known for own in shown for each in own):
        yield from table([("site", *CHANGES), *rows])
        yield from _more(list(by_site), _LISTED, "site")
        yield ""
        yield from _key_to_changes([each for own in shown for each in own])
    why = Counter(each.saved_usd.reason for own in shown for each in own if isinstance(each.saved_usd, Unknown))
    for reason, _ in why.most_common(_REASONS_SHOWN):
        yield from wrap(reason, "  unknown: ")


def _listed(title: str, pairs: Sequence[tuple[str, str]]) -> Iterator[str]:
    if pairs:
        yield title
    yield from _pairs(pairs)


def _source(source: Source) -> Iterator[str]:
    yield from wrap(words.source_title(source))
    yield from _pairs(words.gaps(source))


def _pairs(pairs: Sequence[tuple[str, str]]) -> Iterator[str]:
    for how_many, why in pairs:
        first, *others = wrap(f"{how_many}: {why}", "    ")
        yield from (first[2:], *others)


def _undiagnosed(report: Contents) -> Iterator[str]:
    yield from _listed("Not diagnosed", words.undiagnosed(report))
    if words.suspects_other_workers(report):
        yield from wrap(words.OTHER_WORKERS, "  ")


def render(report: Contents) -> str:
    sections = (
        *(section(report) for section in (_totals, _breakdown, _actions, _over_time, _releases, _sites, _forecasts)),
        *(_source(source) for source in report.sources),
        _listed("Not measured or not priced", words.unmeasured(report)),
        _undiagnosed(report),
        _listed("Not counted", words.not_counted(report)),
        (line for note in words.notes(report) for line in wrap(note)),
    )
    return "\n\n".join(filter(None, ("\n".join(section).rstrip() for section in sections)))


def render_briefly(report: Contents) -> str:
    lines = [f"<cachemeter.Report: {words.headline(report)}"]
    if report.total_calls:
        lines.append(f"hit rate {words.hit_rate(report)}, input {words.spent(report)}, lost {words.lost(report)}")
        lines.append(
            f"{counted(len(report.sites), 'site')}, {counted(len(report.actions), 'action')}; print() it for more"
        )
    return "\n ".join(lines) + ">"
