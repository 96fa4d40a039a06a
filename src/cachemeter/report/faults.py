"""A report's row for one fault at one site."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from ..model import causes
from ..model.claim import Claim, Known
from ..model.result import Compared
from . import culprits, figures
from .culprits import CulpritSummary
from .tally import FaultGroup, FaultSums, Share

_MOST_EDITED_TOOLS = 3  # a judgement: a deploy edits a few tools, and a changing choice of them touches many

Parts = list[tuple[FaultGroup, FaultSums]]


class MissSummary(NamedTuple):
    """One fault at one site. Its fix is the one that saves most, and the culprit is from that fix's latest call."""

    site: str
    cause: str
    path: str
    calls: int
    tokens: int | None
    """`None` when no call's usage showed the fault's size."""
    lost_usd: Claim[float]
    lost_usd_per_day: Claim[float]
    detail: str
    fix: str
    lost_is_lower_bound: bool
    """Some of its calls have no figure."""
    is_ranked: bool
    """False for cold starts, and for a fault whose fix would save nothing."""
    culprit: CulpritSummary
    culprit_text: str
    remark: str | None
    compared_with: Compared | None
    file: str | None
    line: int | None
    """Where the call was made."""
    long_lifetime_pays: bool | None
    """For `expired`, from all the site's calls."""
    first_seen: float
    first_release: str | None
    """The time and the release of the first call that had it."""
    last_seen: float


def _detail(sums: FaultSums, long_lifetime_pays: bool | None) -> str:
    fault = sums.latest
    if fault.culprit.offset is not None:
        return f"{f'a {fault.culprit.stamp}' if fault.culprit.stamp else 'text'} at character {fault.culprit.offset}"
    if long_lifetime_pays is not None:
        return f"the long lifetime would {'' if long_lifetime_pays else 'not '}pay"
    return ""


def _share_of(parts: Parts) -> Share:
    return reduce(Share.plus, (sums.share for _, sums in parts))


def _typical(parts: Parts) -> FaultSums:
    """The latest call with the fix that saves most, since one odd call must not choose a site's fix."""

    def weight(own: Parts) -> tuple[float, int]:
        share = _share_of(own)
        return share.lost_usd or 0, share.calls

    best = max(figures.by(parts, lambda group: group.fix).values(), key=weight)
    return max((sums for _, sums in best), key=lambda sums: sums.line.time)


def _by_tool(by_name: dict[object, Parts]) -> list[Parts]:
    """A tool that took another's place can look like an edit, since the old one's name is not always known."""
    come_and_go = by_name.pop(None, [])
    swaps = _share_of(come_and_go).calls if come_and_go else 0
    edited = []
    for parts in by_name.values():
        if len(by_name) > _MOST_EDITED_TOOLS or _share_of(parts).calls <= swaps:
            come_and_go = come_and_go + parts
        else:
            edited.append(parts)
    return [*edited, come_and_go] if come_and_go else edited


def by_fault(sums: Parts) -> Iterator[Parts]:
    for (_, cause), own in figures.by(sums, lambda group: (group.site, group.key.cause)).items():
        by_culprit = figures.by(own, lambda group: group.key.culprit)
        yield from _by_tool(by_culprit) if cause == causes.TOOLS_CHANGED else by_culprit.values()


def summarise_fault(
    parts: Parts,
    per_day: Callable[[Claim[float]], Claim[float]],
    long_lifetime_saves: Claim[float] | None,
) -> MissSummary:
    share, typical = _share_of(parts), _typical(parts)
    fault, miss, culprit = typical.latest, typical.line.miss, culprits.named(typical.latest.culprit)
    unknown: Counter[str] = Counter()
    for group, sums in parts:
        if group.loss_reason:
            unknown[group.loss_reason] += sums.share.calls
    evidence = f"{share.calls - unknown.total():,} of {share.calls:,} calls"
    lost: Claim[float] = figures.unknown(unknown) if share.lost_usd is None else Known(share.lost_usd, evidence)
    is_harmless = share.lost_usd == 0 and all(group.is_measured for group, _ in parts)
    pays = None
    if fault.cause == causes.EXPIRED and isinstance(long_lifetime_saves, Known):
        pays = long_lifetime_saves.value > 0
    return MissSummary(
        parts[0][0].site,
        fault.cause,
        fault.culprit.path,
        share.calls,
        share.tokens,
        lost,
        per_day(lost),
        _detail(typical, pays),
        fault.fix,
        bool(unknown),
        not is_harmless and fault.cause != causes.COLD_START,
        culprit,
        culprits.in_words(fault.cause, culprit),
        fault.remark,
        miss.compared_with if miss else None,
        *culprits.file_and_line(typical.line.location),
        pays,
        *min((sums.first for _, sums in parts), key=lambda first: first[0]),
        max(sums.line.time for _, sums in parts),
    )


def with_conditions(misses: Sequence[MissSummary]) -> Iterator[MissSummary]:
    """The long lifetime was weighed with a site's other faults mended. Its forecast leaves them, and may disagree."""
    has_others = {miss.site for miss in misses if miss.is_ranked and miss.cause != causes.EXPIRED}
    for miss in misses:
        is_conditional = miss.long_lifetime_pays is not None and miss.site in has_others
        yield miss._replace(detail=f"{miss.detail} with the other misses fixed") if is_conditional else miss
