"""The demo's story. Every figure, cause and fix that it prints comes from a report on the workers' records."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from ..model.claim import Known
from ..replay.reporting import read_report
from ..report import advice, words
from ..report.actions import Action
from ..report.report import Report
from ..report.text import table, wrap
from ..report.words import dollars, percent, short
from ..simulator import SimulatedProvider, serve
from .releases import BAD, FIRST, FIXED, Release
from .workers import WORKERS, WorkerError, deploy

SIMULATED = "The provider is simulated: token counts come from a local model of its cache, at real list prices."
_LATENCY_SECONDS = 0.06  # Each release then lasts a few seconds, which is enough for the timeline.
_INDENT = "   "


def _say(text: str, lead: str = _INDENT) -> None:
    print(*wrap(text, lead), sep="\n", flush=True)


def _step(number: int, text: str) -> None:
    print()
    _say(text, f"{number}. ")


def _table(rows: Iterable[Sequence[str]]) -> None:
    print(*(f" {line}" for line in table(list(rows))), sep="\n", flush=True)


def _run(release: Release, url: str, records: str) -> Report:
    """Returns the report on this release's calls."""
    start = datetime.now(UTC)
    deploy(release, url, records)
    report = read_report(records, since=start)
    if not report.total_calls:
        raise WorkerError(f"the workers of release {release.version} could record nothing in {records}")
    hit_rate, bill = short(report.hit_rate, percent), short(report.spent_usd, dollars)
    _say(f"{report.total_calls} calls: {hit_rate} of their input came from the cache. Input bill: {bill}.")
    return report


def _name_the_faults(action: Action, report: Report, earlier: Report) -> None:
    old_faults = {(miss.site, miss.cause) for miss in earlier.misses}
    for miss in (report.misses[index] for saving in action.sites for index in saving.misses):
        age = f"as in {FIRST.version}" if (miss.site, miss.cause) in old_faults else f"new in {BAD.version}"
        print()
        _say(f"{miss.site} lost {words.lost(miss)} to {miss.cause}, {age}.")
        _say(": ".join(filter(None, (advice.problem(miss.cause), words.culprit(miss)))) + ".", f"{_INDENT}  Why: ")
        _say(action.fix, f"{_INDENT}  Fix: ")


def _forecast_bills(report: Report) -> dict[str, tuple[float, float]]:
    """The input bill of each site that has an action, as it was and as it would be."""
    spent = {site.site: site.spent_usd for site in report.sites}
    bills: dict[str, tuple[float, float]] = {}
    for saving in (saving for action in report.actions for saving in action.sites):
        if isinstance(bill := spent[saving.site], Known) and isinstance(saving.saved_usd, Known):
            bills.setdefault(saving.site, (bill.value, bill.value - saving.saved_usd.value))
    return bills


def _compare_bills(bills: dict[str, tuple[float, float]], after: Report) -> None:
    spent = {site.site: site.spent_usd for site in after.sites}
    rows = [(site, *map(dollars, figures), short(spent[site], dollars)) for site, figures in bills.items()]
    print()
    _table([("input bill", f"release {BAD.version}", "forecast", f"release {FIXED.version}"), *rows])


def tell(records: str) -> Report:
    """Prints the story, and returns the report on all three releases."""
    _say(
        f"A shop answers its customers with the real anthropic and openai SDKs, on {WORKERS} worker processes. "
        f"{SIMULATED} No key is used, and nothing is paid.",
        "",
    )
    with serve(SimulatedProvider(latency=_LATENCY_SECONDS)) as url:
        _step(1, f"Release {FIRST.version} serves a batch of orders.")
        first = _run(FIRST, url, records)

        _step(2, f"Release {BAD.version} serves the same orders. Nothing fails, but the bill jumps.")
        bad = _run(BAD, url, records)

        _step(3, "cachemeter's report, from all the workers' records, says why:")
        for action in bad.actions:
            _name_the_faults(action, bad, first)

        bills = _forecast_bills(bad)
        before, forecast = (dollars(sum(pair[side] for pair in bills.values())) for side in (0, 1))
        _step(4, f"It forecasts that these fixes would take the bill from {before} to {forecast}.")

        _step(5, f"Release {FIXED.version} makes the fixes, and serves the same orders.")
        _compare_bills(bills, _run(FIXED, url, records))
    report = read_report(records)
    if report.unmeasured_calls:
        unmeasured = words.counted(report.unmeasured_calls)
        print()
        _say(f"The bills leave out {unmeasured} with no token counts: their cost is unknown, not $0.", "")
    return report
