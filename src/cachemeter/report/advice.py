"""The plain words for what is wrong and what to do, which the text report and the page share."""

from collections.abc import Iterable, Iterator

from ..model import causes
from ..model.claim import Known
from ..model.forecast import APPLY, APPLY_LONG, CHANGES, FIX_MISSES, KEEP_ALIVE, LONG_LIFETIME, Forecast
from . import deploys, words
from .actions import Action, Saving
from .contents import Contents
from .figures import REAL_SHARE, rank
from .words import counted, dollars, percent, short

_ACTIONS_SHOWN = 5
_SMALL_SHARE = 0.01  # of the spend. An action that saves less must not crowd those that matter.

PROBLEMS = {
    causes.COLD_START: "Nothing was cached yet",
    causes.NOT_MARKED: "Repeated text is not marked for caching",
    causes.BELOW_MINIMUM: "The repeated text is too short to be cached",
    causes.EXPIRED: "The cache expires between calls",
    causes.MODEL_CHANGED: "Conversations switch between models",
    causes.SETTINGS_CHANGED: "A request setting changes between calls",
    causes.TOOLS_CHANGED: "The tool definitions change between calls",
    causes.TOOLS_REORDERED: "The tools are sent in a changing order",
    causes.KEY_ORDER: "The same JSON is sent in a changing order",
    causes.SYSTEM_CHANGED: "The system prompt changes between calls",
    causes.HISTORY_REWRITTEN: "Earlier messages are changed",
    causes.HISTORY_TRIMMED: "Old messages are dropped too often",
    causes.LOOKBACK_EXCEEDED: "The provider does not find what it cached",
    causes.CONCURRENT_WRITE: "Calls start together, before anything is cached",
    causes.ACCOUNT_CHANGED: "Conversations switch between accounts or regions",
    causes.NEW_CONTENT_FIRST: "New text comes before the repeated text",
    causes.MARKERS_DROPPED: "Requests to cache have no effect",
    causes.CONTEXT_CLEARED: "The provider clears earlier turns",
    causes.THINKING_STRIPPED: "The model drops its earlier thinking",
    causes.UNEXPLAINED: "The cache missed for no visible reason",
    APPLY: "More of each prompt could be cached",
    APPLY_LONG: "A longer cache lifetime would pay",
    LONG_LIFETIME: "Your markers' lifetime is shorter than the pauses",
    KEEP_ALIVE: "Keeping the cache alive would pay",
}
# One cause can have several fixes, and each action needs a heading of its own.
_PROBLEMS_BY_FIX = {
    causes.SPLIT_AND_MARK: "One block holds both repeated and changing text",
    causes.REORDER_AND_MARK: "The repeated text is neither first nor marked",
    causes.MARK_EARLIER: "The cache marker comes after text that changes",
    causes.MARK_BEFORE_THE_CHANGE: "The cache marker is on a message that later changes",
    causes.MARK_A_DEVELOPER_MESSAGE: "The repeated instructions cannot be marked for caching",
    causes.PASS_ON_THE_LIFETIME: "The longer cache lifetime is ignored",
    causes.USE_THE_LONG_LIFETIME: "The cache lifetime is shorter than the pauses",
    causes.STOP_MARKING: "Text is cached at extra cost, and never read",
}
CHANGE_NAMES = {
    APPLY: "Let cachemeter mark what to cache",
    APPLY_LONG: "Let cachemeter mark, and use the long lifetime",
    LONG_LIFETIME: "Give your own markers the long lifetime (an hour on Claude)",
    KEEP_ALIVE: "Keep the cache alive with pings",
    FIX_MISSES: "Fix every miss",
}
_NO_FORECASTS = (
    "To forecast what other cache settings would save, use `cachemeter run`, or set CACHEMETER_RECORD=DIR and run "
    "`cachemeter report DIR`."
)


def problem(kind: str) -> str:
    return PROBLEMS.get(kind, kind)


def heading(action: Action) -> str:
    return _PROBLEMS_BY_FIX.get(action.fix) or problem(action.kind)


def leading_actions(report: Contents) -> int:
    """How many come first. The others are folded away."""
    least = _SMALL_SHARE * rank(report.spent_usd)
    savings = [action.saved_usd for action in report.actions[:_ACTIONS_SHOWN]]
    numbers = (number for number, each in enumerate(savings, 1) if not isinstance(each, Known) or each.value >= least)
    return max(numbers, default=1)


def verdict(report: Contents) -> str:
    """The report in one sentence."""
    if not (report.spent_usd.is_known or words.spend_is_range(report)):
        return "What these calls cost is unknown."
    spent = words.spent(report)
    if not isinstance(report.lost_usd, Known):
        return f"{words.capitalised(spent)} was spent on input. How much was lost to cache misses is unknown."
    if not report.lost_usd.value:
        checked = " in the calls that could be checked" if report.lost_is_lower_bound else ""
        return f"{words.capitalised(spent)} was spent on input. No loss to cache misses was found{checked}."
    return f"Of {spent} spent on input, {words.lost(report)} was lost to cache misses."


def no_actions(report: Contents) -> str:
    if not report.lost_usd.is_known:
        return f"There is no advice yet, since the loss is {report.lost_usd.describe()}."
    return f"Nothing to fix was found. Checked for misses: {words.diagnosed(report)}."


def hints(report: Contents) -> Iterator[str]:
    """What would give more advice."""
    if not report.is_recorded:
        yield _NO_FORECASTS
    unseen = sum(source.calls - source.calls_with_prompt for source in report.sources)
    if unseen >= REAL_SHARE * report.total_calls:
        yield (
            f"{counted(unseen)} of {report.total_calls:,} came with no usable prompt, so their misses cannot be found. "
            "What to switch on is listed below, with each source."
        )


def saved(saving: Action | Saving) -> str:
    return words.at_least(saving.saved_usd, saving.saved_is_lower_bound)


def monthly(saving: Action | Saving) -> str:
    """It is empty when the window is too short."""
    claim = saving.saved_usd_per_month
    return words.at_least(claim, saving.saved_is_lower_bound, words.round_dollars) if claim.is_known else ""


def about_place(report: Contents, action: Action, saving: Saving) -> str:
    """A site's share of an action's saving, and what to look for there."""
    share = f"{monthly(saving)} a month" if monthly(saving) else saved(saving)
    facts = [share if len(action.sites) > 1 else "", pings(saving.pings)]
    if action.kind not in CHANGES:
        facts.append(words.culprit(report.misses[saving.misses[0]]))
    return " · ".join(filter(None, [*facts, *deploys.history(report, saving.misses)]))


def share_of_spend(report: Contents, action: Action) -> str:
    """It is empty when much of the spend is not known."""
    if not (action.saved_usd.is_known and rank(report.spent_usd)) or report.much_is_unpriced:
        return ""
    return f"{percent(rank(action.saved_usd) / rank(report.spent_usd))} of the input cost"


def overlap(action: Action) -> str:
    numbers = [str(index + 1) for index in action.overlaps]
    if not numbers:
        return ""
    others = f"action {numbers[0]}" if len(numbers) == 1 else f"actions {', '.join(numbers[:-1])} and {numbers[-1]}"
    return f"Some of this saving is also in {others}, so do not add them up."


def pace(report: Contents) -> str:
    """What the actions' monthly figures rest on, or why there are none."""
    claims = [action.saved_usd_per_month for action in report.actions if action.saved_usd.is_known]
    if known := [claim for claim in claims if claim.is_known]:
        is_uneven = any(deploys.history(report, [at]) for at, miss in enumerate(report.misses) if miss.is_ranked)
        caveat = " A fault that was there for part of it costs more while it lasts." if is_uneven else ""
        return f"Savings are estimates. Those per month are an average, {words.basis(known[0])}.{caveat}"
    if not claims:
        return ""
    return f"Savings are estimates for these calls alone. Those per month are unknown: {words.basis(claims[0])}."


def more_actions(actions: tuple[Action, ...]) -> str:
    unknown = sum(not action.saved_usd.is_known for action in actions)
    return counted(len(actions), "more action") + (f", {unknown} with an unknown saving" if unknown else "")


def pings(count: int | None) -> str:
    return f"up to {counted(count, 'ping')} in each pause" if count else ""


def forecasts_by_site(report: Contents) -> dict[str, list[Forecast]]:
    """Each site's are in the order of `CHANGES`."""
    found: dict[str, list[Forecast]] = {}
    for forecast in report.forecasts:
        found.setdefault(forecast.site, []).append(forecast)
    return {site: sorted(own, key=lambda each: CHANGES.index(each.change)) for site, own in found.items()}


def effect(forecast: Forecast) -> str:
    if not isinstance(saving := forecast.saved_usd, Known):
        return short(saving)
    if dollars(saving.value) == dollars(0):
        return words.NONE_FOUND if forecast.saved_is_lower_bound else "no change"
    if saving.value < 0:
        return f"costs {dollars(-saving.value)} more"
    return f"saves {words.at_least(saving, forecast.saved_is_lower_bound)}"


def monthly_effect(forecast: Forecast) -> str:
    monthly = abs(rank(forecast.saved_usd_per_month))
    return "" if dollars(monthly) == dollars(0) else f"{words.round_dollars(monthly)} a month"


def common_reason(forecasts: Iterable[Forecast]) -> str:
    """It is empty unless all are unknown for one reason."""
    why = {"" if each.saved_usd.is_known else words.basis(each.saved_usd) for each in forecasts}
    return why.pop() if len(why) == 1 else ""
