"""What to do next: each fix once, with the sites that it helps, ranked by what it saves.

A call's loss is shared out among its faults, so the savings of misses never overlap. A forecast weighs one setting
against the whole recorded bill, so it overlaps with every other saving at its site. Only one action's sites are added.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..model import causes
from ..model.claim import Claim, Known, Unknown
from ..model.forecast import APPLY, APPLY_LONG, KEEP_ALIVE, LONG_LIFETIME, Forecast
from .faults import MissSummary
from .figures import rank
from .pace import Window

LEAST_SHARE = 0.03  # of a site's bill. A forecast's error is allowed to be this large.
# A setting stands in for a fix, and a simple setting for a harder one, when it saves this share of the other's saving.
# Lost dollars are themselves good to about a fifth.
NEARLY_AS_MUCH = 0.8
# A setting that saves less than this share of what the site's other fixes do is a distraction. A judgement.
LEAST_BESIDE_FIXES = 0.5

_MARKING = *causes.BY_HAND, *causes.BY_HAND.values(), causes.MARK_EARLIER


class _Setting(NamedTuple):
    fix: str
    stands_in_for: tuple[str, ...]


# The simplest comes first.
_SETTINGS: dict[str, _Setting] = {
    APPLY: _Setting('Set caching="apply", and cachemeter marks what the provider should cache.', _MARKING),
    APPLY_LONG: _Setting(
        'Set caching="apply" and long_lifetime=True, so that the provider keeps what is cached for longer.',
        (*_MARKING, causes.USE_THE_LONG_LIFETIME, causes.CALL_MORE_OFTEN),
    ),
    LONG_LIFETIME: _Setting(
        'At these sites only, give each of your markers the long lifetime. On Claude, add "ttl": "1h".',
        (causes.USE_THE_LONG_LIFETIME, causes.CALL_MORE_OFTEN),
    ),
    KEEP_ALIVE: _Setting(
        "In a pause, resend the last prompt just before it expires, asking for almost no output. "
        "Your application must send these pings: cachemeter makes no paid call.",
        (causes.CALL_MORE_OFTEN,),
    ),
}


class Saving(NamedTuple):
    """What an action saves at one site, or on one of its faults."""

    site: str
    saved_usd: Claim[float]
    saved_usd_per_month: Claim[float]
    saved_is_lower_bound: bool
    misses: tuple[int, ...]
    """The indexes, in the report's `misses`, of those that it mends."""
    pings: int | None = None


class Action(NamedTuple):
    kind: str
    """A forecast's change, or else the cause that loses most."""
    fix: str
    saved_usd: Claim[float]
    saved_usd_per_month: Claim[float]
    saved_is_lower_bound: bool
    sites: tuple[Saving, ...]
    """The largest saving first."""
    overlaps: tuple[int, ...] = ()
    """The indexes of the actions that save some of the same dollars."""


def _best_settings(forecasts: Iterable[Forecast]) -> Iterator[Forecast]:
    """One for each site at most, since they are alternatives."""
    worthwhile: defaultdict[str, dict[str, Forecast]] = defaultdict(dict)
    for each in forecasts:
        if each.change in _SETTINGS and rank(each.saved_usd) > LEAST_SHARE * rank(each.recorded_usd):
            worthwhile[each.site][each.change] = each
    for own in worthwhile.values():
        enough = NEARLY_AS_MUCH * max(rank(each.saved_usd) for each in own.values())
        yield next(own[change] for change in _SETTINGS if change in own and rank(own[change].saved_usd) >= enough)


def _mended(setting: Forecast, misses: dict[int, MissSummary]) -> tuple[int, ...] | None:
    """Those of a site's misses that a setting stands in for, or `None` where their own fixes are the better advice."""

    def lost(fixes: Container[str]) -> float:
        return sum(rank(miss.lost_usd) for miss in misses.values() if miss.fix in fixes)

    saved, stands_in_for = rank(setting.saved_usd), _SETTINGS[setting.change].stands_in_for
    if saved < LEAST_BESIDE_FIXES * lost({miss.fix for miss in misses.values()}):
        return None
    if setting.change == KEEP_ALIVE and lost([causes.USE_THE_LONG_LIFETIME]) >= NEARLY_AS_MUCH * saved:
        return None  # A longer lifetime is far less work than pings.
    if saved < NEARLY_AS_MUCH * lost(stands_in_for):
        return None if setting.change == LONG_LIFETIME else ()  # The misses' own fix would say the same again.
    return tuple(index for index, miss in misses.items() if miss.fix in stands_in_for)


def _where_apply_falls_short(forecasts: Iterable[Forecast], misses: Sequence[MissSummary]) -> Iterator[str]:
    """A miss offers `apply` from one call. A forecast has tried it on them all, so it has the last word."""
    lost: defaultdict[str, float] = defaultdict(float)
    for miss in misses:
        lost[miss.site] += rank(miss.lost_usd) if miss.fix in causes.BY_HAND else 0
    for each in forecasts:
        is_weighed = each.change == APPLY and not isinstance(each.saved_usd, Unknown)
        if is_weighed and rank(each.saved_usd) < NEARLY_AS_MUCH * lost[each.site]:
            yield each.site


def _sum(claims: Sequence[Claim[float]], evidence: str | None = None) -> Claim[float]:
    known = [claim for claim in claims if isinstance(claim, Known)]
    if len(claims) == 1 or not known:
        return claims[0]
    return Known(sum(claim.value for claim in known), evidence or known[0].evidence)


def _action(kind: str, fix: str, savings: list[Saving]) -> Action:
    savings = sorted(savings, key=lambda saving: -rank(saving.saved_usd))
    return Action(
        kind,
        fix,
        _sum([saving.saved_usd for saving in savings], "the sum over its sites"),
        _sum([saving.saved_usd_per_month for saving in savings]),
        any(saving.saved_is_lower_bound for saving in savings),
        tuple(savings),
    )


def _with_overlaps(actions: list[Action]) -> Iterator[Action]:
    sites = [{saving.site for saving in action.sites} for action in actions]
    for own, action in zip(sites, actions, strict=True):
        overlaps = tuple(
            index
            for index, other in enumerate(actions)
            if other is not action and _SETTINGS.keys() & {action.kind, other.kind} and own & sites[index]
        )
        yield action._replace(overlaps=overlaps)


def rank_actions(misses: Sequence[MissSummary], forecasts: Sequence[Forecast], window: Window) -> tuple[Action, ...]:
    """Those whose saving is unknown come last."""
    left = {index: miss for index, miss in enumerate(misses) if miss.is_ranked and miss.fix != causes.NOTHING_TO_FIX}
    savings: defaultdict[str, list[Saving]] = defaultdict(list)
    kinds: dict[str, str] = {}
    for each in _best_settings(forecasts):
        mended = _mended(each, {index: miss for index, miss in left.items() if miss.site == each.site})
        if mended is None:
            continue
        fix = _SETTINGS[each.change].fix
        for index in mended:
            del left[index]
        kinds[fix] = each.change
        savings[fix].append(Saving(each.site, each.saved_usd, each.saved_usd_per_month, False, mended, each.pings))
    by_hand = set(_where_apply_falls_short(forecasts, misses))
    for index, miss in left.items():
        fix = causes.BY_HAND.get(miss.fix, miss.fix) if miss.site in by_hand else miss.fix
        kinds.setdefault(fix, miss.cause)
        monthly = window.per_month(miss.lost_usd)
        savings[fix].append(Saving(miss.site, miss.lost_usd, monthly, miss.lost_is_lower_bound, (index,)))
    actions = [_action(kinds[fix], fix, own) for fix, own in savings.items()]
    return tuple(_with_overlaps(sorted(actions, key=lambda action: -rank(action.saved_usd))))
