"""One side of a comparison: each site's calls, summed into what is compared."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...model.causes import BELOW_MINIMUM, MARKERS_DROPPED, NOT_MARKED
from ...model.claim import Claim, Known, NotApplicable, Unknown
from ...model.result import Result
from .. import bill, figures
from ..faults import MissSummary
from ..figures import REAL_SHARE, Totals
from ..report import build_report
from ..tally import MAX_GROUPS, Amounts, Group, Ledger, line_of
from .outline import Outline, Prints, PromptSampler

# A miss with only these causes lies in the call itself, whichever earlier call showed that its content repeats.
_NO_EDIT_EXPLAINS = {NOT_MARKED, MARKERS_DROPPED, BELOW_MINIMUM}


@dataclass(frozen=True)
class Figure:
    """A figure for all of a site's calls, with the range that its unmeasured or unpriced calls leave open."""

    value: float | None
    """`None` when the range is too wide for one number."""
    bounds: tuple[float, float] | None
    note: str
    """What the value rests on, or why there is none."""
    applies: bool = True

    @property
    def claim(self) -> Claim[float]:
        if self.value is not None:
            return Known(self.value, self.note)
        return Unknown(self.note) if self.applies else NotApplicable(self.note)


@dataclass(frozen=True)
class Standing:
    """All that a baseline stores of a site."""

    calls: int
    diagnosed_calls: int
    hit_rate: Figure
    spent_usd_per_call: Figure
    total_usd_per_call: Figure
    causes: tuple[str, ...]
    models: tuple[str, ...]
    prompt: Outline | None = None


class Side(NamedTuple):
    name: str
    overall: Standing
    sites: dict[str, Standing]
    prints: dict[str, Prints]
    misses: tuple[MissSummary, ...]
    """A baseline has neither of these two."""

    def without(self, ignored: Collection[str]) -> "Side":
        sites = {name: site for name, site in self.sites.items() if name not in ignored}
        if len(sites) == len(self.sites):
            return self
        unknown = Figure(None, None, "the baseline's total includes an ignored site: write it with the same --ignore")
        overall = replace(
            self.overall,
            calls=sum(site.calls for site in sites.values()),
            hit_rate=unknown,
            spent_usd_per_call=unknown,
            total_usd_per_call=unknown,
        )
        return self._replace(overall=overall, sites=sites)


def _without_value(claim: Claim[float], otherwise: str, bounds: tuple[float, float] | None = None) -> Figure:
    return Figure(None, bounds, claim.reason if isinstance(claim, Unknown) else otherwise)


def _covered(totals: Totals, keep: Callable[[Group], object]) -> tuple[Totals, str]:
    """The calls that bound a figure, or none if the others are a real share. A few are taken to be like the rest."""
    billed = figures.billed(totals)
    calls, left_out = figures.count(billed, lambda _: True), figures.count(billed, lambda group: not keep(group))
    kept = [(group, amounts) for group, amounts in billed if keep(group)]
    return kept if left_out < REAL_SHARE * calls else [], f"{calls - left_out:,} of {calls:,} calls"


def _hit_rate(totals: Totals) -> Figure:
    rate = figures.hit_rate(totals)
    if isinstance(rate, NotApplicable):
        return Figure(None, None, rate.evidence, applies=False)
    kept, share = _covered(totals, lambda group: group.has_input)
    if not (isinstance(rate, Known) and (all_input := sum(amounts.input for _, amounts in kept))):
        return _without_value(rate, f"only {share} reported their input")
    low = sum(amounts.read for _, amounts in kept) / all_input
    unmeasured = sum(amounts.input for group, amounts in kept if not figures.is_measured(group)) / all_input
    if unmeasured >= REAL_SHARE:
        return Figure(None, (low, low + unmeasured), f"{unmeasured:.0%} of the input was not measured")
    return Figure(rate.value, (low, low + unmeasured), rate.evidence)


def _per_call(totals: Totals, *, with_output: bool) -> Figure:
    def is_bounded(group: Group) -> bool:
        return (figures.is_priced(group) or group.has_spent_at_most) and not (with_output and group.output_reason)

    def known(amounts: Amounts) -> float:
        return amounts.spent + with_output * amounts.output_usd

    kept, share = _covered(totals, is_bounded)
    if not kept:
        dollars = bill.whole(totals)["total_usd"] if with_output else figures.spent(totals)
        return _without_value(dollars, f"only {share} could be priced")
    calls = figures.count(kept, lambda _: True)
    low = sum(known(amounts) for _, amounts in kept) / calls
    high = low + sum(amounts.spent_at_most for _, amounts in kept) / calls
    if high - low > REAL_SHARE * high:
        unpriced = figures.count(kept, lambda group: not figures.is_priced(group))
        return Figure(None, (low, high), f"the input of {unpriced:,} of {calls:,} calls has only an upper bound")
    priced = [amounts for group, amounts in kept if figures.is_priced(group)] or [amounts for _, amounts in kept]
    priced_calls = sum(amounts.calls for amounts in priced)
    evidence = f"{priced_calls:,} of {figures.count(totals, lambda _: True):,} calls"
    return Figure(min(max(sum(map(known, priced)) / priced_calls, low), high), (low, high), evidence)


def _standing(totals: Totals, causes: set[str], prompt: Outline | None = None) -> Standing:
    return Standing(
        figures.count(totals, lambda _: True),
        figures.count(totals, lambda group: group.is_diagnosed),
        _hit_rate(totals),
        _per_call(totals, with_output=False),
        _per_call(totals, with_output=True),
        tuple(sorted(causes)),
        tuple(sorted({group.model for group, _ in totals})),
        prompt,
    )


class SideTally:
    def __init__(self, name: str) -> None:
        self.name, self.calls = name, 0
        self._ledger = Ledger()
        self._samplers: defaultdict[str, PromptSampler] = defaultdict(PromptSampler)
        self._first_time = math.inf
        self._own_causes: set[tuple[str, str]] = set()
        """By site. A miss against a call from before this side, as a deploy gives once, is no fault of this side's."""

    def add(self, result: Result) -> None:
        self.calls += 1
        self._ledger.add(line_of(result), result)
        self._first_time = min(self._first_time, result.time)
        site, miss = result.request.site, result.miss
        if site not in self._samplers and len(self._samplers) >= MAX_GROUPS:
            return
        self._samplers[site].add(result.request)
        if miss:
            causes = {fault.cause for fault in miss.faults}
            is_within_side = miss.compared_with is None or miss.compared_with.time >= self._first_time
            if is_within_side or causes <= _NO_EDIT_EXPLAINS:
                self._own_causes.update((site, cause) for cause in causes)

    def side(self) -> Side:
        snapshot = self._ledger.snapshot()
        ranked = (miss for miss in build_report(snapshot).misses if miss.is_ranked)
        misses = tuple(miss for miss in ranked if (miss.site, miss.cause) in self._own_causes)
        outlines = {site: found for site, sampler in self._samplers.items() if (found := sampler.outline())}
        sites = {
            site: _standing(
                own,
                {miss.cause for miss in misses if miss.site == site},
                outlines[site][0] if site in outlines else None,
            )
            for site, own in sorted(figures.by(snapshot.totals, lambda group: group.site).items())
        }
        overall = _standing(snapshot.totals, {miss.cause for miss in misses})
        return Side(self.name, overall, sites, {site: prints for site, (_, prints) in outlines.items()}, misses)
