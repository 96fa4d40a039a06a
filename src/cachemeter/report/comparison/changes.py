"""What changed at each site, from one side to the other."""

from typing import NamedTuple

from ...model.claim import Claim, Known, NotApplicable, Unknown
from ..faults import MissSummary
from .edits import PromptChange, prompt_changes
from .sides import Figure, Side, Standing

ALL_SITES = "all sites"
BOTH, NEW, VANISHED = "both", "new", "vanished"
SIZES_ONLY = "only the blocks' sizes could be compared, so an edit that keeps a size is not seen"

_ABSENT = Figure(None, None, "the site had no calls")
_NO_CALLS = Standing(0, 0, _ABSENT, _ABSENT, _ABSENT, (), ())


class Change(NamedTuple):
    before: Claim[float]
    after: Claim[float]
    change: Claim[float]
    """After, less before."""
    before_bounds: tuple[float, float] | None
    after_bounds: tuple[float, float] | None
    """The least and the most that the figure can be."""


class SiteChange(NamedTuple):
    site: str
    presence: str
    """`both`, `new` or `vanished`."""
    calls_before: int
    calls_after: int
    hit_rate: Change
    spent_usd_per_call: Change
    """Of the input."""
    total_usd_per_call: Change
    has_new_causes: Claim[bool]
    new_causes: tuple[MissSummary, ...]
    gone_causes: tuple[str, ...]
    prompt_changed: Claim[bool]
    prompt_changes: tuple[PromptChange, ...]


def _change(before: Figure, after: Figure) -> Change:
    change: Claim[float]
    if before.value is not None and after.value is not None:
        change = Known(after.value - before.value)
    elif not (before.applies or after.applies):
        change = NotApplicable(after.note)
    else:
        change = Unknown(f"after: {after.note}" if after.value is None else f"before: {before.note}")
    return Change(before.claim, after.claim, change, before.bounds, after.bounds)


def _prompt(site: str, before: Side, after: Side) -> tuple[Claim[bool], tuple[PromptChange, ...]]:
    old, new = before.sites.get(site), after.sites.get(site)
    if not (old and new):
        return NotApplicable("it takes one site's calls on both sides"), ()
    found = []
    if old.models != new.models:
        found.append(PromptChange("model", "edited", f"{', '.join(old.models)} to {', '.join(new.models)}"))
    unchanged: Claim[bool] = Unknown("its prompts were not seen on both sides")
    if old.prompt and new.prompt:
        old_prints, new_prints = before.prints.get(site), after.prints.get(site)
        prints = (old_prints, new_prints) if old_prints and new_prints and old_prints.key == new_prints.key else None
        found += prompt_changes(old.prompt, new.prompt, prints)
        unchanged = Known(False, "going by the blocks that are steady") if prints else Unknown(SIZES_ONLY)
    return Known(True) if found else unchanged, tuple(found)


def _of_standings(site: str, old: Standing, new: Standing, misses: list[MissSummary]) -> SiteChange:
    new_causes = tuple(miss for miss in misses if miss.cause not in old.causes)
    has_new_causes: Claim[bool] = Known(bool(new_causes), f"{new.diagnosed_calls:,} of {new.calls:,} calls")
    if not new.hit_rate.applies:
        has_new_causes = NotApplicable(new.hit_rate.note)
    elif not (new_causes or new.diagnosed_calls):
        has_new_causes = Unknown("none of its calls could be diagnosed")
    return SiteChange(
        site,
        BOTH if old.calls and new.calls else NEW if new.calls else VANISHED,
        old.calls,
        new.calls,
        _change(old.hit_rate, new.hit_rate),
        _change(old.spent_usd_per_call, new.spent_usd_per_call),
        _change(old.total_usd_per_call, new.total_usd_per_call),
        has_new_causes,
        new_causes,
        tuple(cause for cause in old.causes if cause not in new.causes and new.diagnosed_calls),
        NotApplicable("each site has its own prompt"),
        (),
    )


def overall_change(before: Side, after: Side) -> SiteChange:
    return _of_standings(ALL_SITES, before.overall, after.overall, list(after.misses))


def site_changes(before: Side, after: Side) -> tuple[SiteChange, ...]:
    """By the dollars that each site's change added to the later side's input, the most first."""
    found = []
    for site in sorted({*before.sites, *after.sites}):
        old, new = before.sites.get(site, _NO_CALLS), after.sites.get(site, _NO_CALLS)
        changed, how = _prompt(site, before, after)
        figures = _of_standings(site, old, new, [miss for miss in after.misses if miss.site == site])
        found.append(figures._replace(prompt_changed=changed, prompt_changes=how))
    return tuple(sorted(found, key=_added_dollars, reverse=True))


def _added_dollars(site: SiteChange) -> float:
    _, _, _, before, after = site.spent_usd_per_call
    if site.presence == NEW:
        before = 0, 0
    return (after[1] - before[1]) * site.calls_after if before and after else 0
