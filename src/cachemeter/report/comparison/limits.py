"""The limits that a comparison can be held to. A site keeps to one only if its figures show that it does."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...model.claim import Known, NotApplicable, Unknown
from .changes import BOTH, VANISHED, Change, SiteChange

_ROUNDING = 1e-6  # in percent: equal sums differ by less when they are added in another order

Worsening = Callable[[tuple[float, float], tuple[float, float]], tuple[float, float]]


@dataclass(frozen=True)
class Limits:
    max_hit_rate_drop: float | None = None
    """In percentage points."""
    max_cost_rise: float | None = None
    max_input_cost_rise: float | None = None
    """In percent."""
    fail_on_new_cause: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise ValueError(f"{name} must be a number, zero or more, not {value!r}")

    @property
    def are_set(self) -> bool:
        return self != Limits()


class Failure(NamedTuple):
    site: str
    limit: str
    is_unknown: bool
    """The site may have kept to the limit, and its figures do not show it."""
    why: str


def _drop(before: tuple[float, float], after: tuple[float, float]) -> tuple[float, float]:
    return 100 * (before[0] - after[1]), 100 * (before[1] - after[0])


def _rise(before: tuple[float, float], after: tuple[float, float]) -> tuple[float, float]:
    def percent(old: float, new: float) -> float:
        return 100 * (new / old - 1) if old else math.inf if new else 0

    return percent(before[1], after[0]), percent(before[0], after[1])


def _beyond(figure: Change, limit: float, worsening: Worsening, what: str, unit: str) -> tuple[bool, str] | None:
    """Whether it is unknown, and why it fails. `worsening` gives the least and the most that it can have worsened."""
    if isinstance(figure.change, NotApplicable):
        return None
    if not (figure.before_bounds and figure.after_bounds):
        return True, f"whether {what} is {figure.change.describe()}"
    least, most = worsening(figure.before_bounds, figure.after_bounds)
    if most <= limit + _ROUNDING:
        return None
    over = f"over the limit of {limit:g}{unit}"
    if least > limit + _ROUNDING:
        amount = "from nothing" if least == math.inf else f"by {'at least ' * (least < most)}{least:,.1f}{unit}"
        return False, f"{what} {amount}, {over}"
    amount = "any amount" if most == math.inf else f"up to {most:,.1f}{unit}"
    return True, f"some calls were not measured, so it may be that {what} by {amount}, {over}"


def _of_figures(site: SiteChange, limits: Limits) -> Iterator[Failure]:
    for name, figure, worsening, what, unit in (
        ("max_hit_rate_drop", site.hit_rate, _drop, "the hit rate fell", " points"),
        ("max_cost_rise", site.total_usd_per_call, _rise, "the cost of a call rose", "%"),
        ("max_input_cost_rise", site.spent_usd_per_call, _rise, "the cost of a call's input rose", "%"),
    ):
        limit = getattr(limits, name)
        if limit is not None and (found := _beyond(figure, limit, worsening, what, unit)):
            yield Failure(site.site, name, *found)


def _of_causes(site: SiteChange) -> Iterator[Failure]:
    if isinstance(site.has_new_causes, Unknown):
        yield Failure(site.site, "fail_on_new_cause", True, f"new causes are {site.has_new_causes.describe()}")
    elif isinstance(site.has_new_causes, Known) and site.has_new_causes.value:
        causes = ", ".join(dict.fromkeys(miss.cause for miss in site.new_causes))
        yield Failure(site.site, "fail_on_new_cause", False, f"it has new causes of misses: {causes}")


def failures(sites: tuple[SiteChange, ...], overall: SiteChange, limits: Limits) -> Iterator[Failure]:
    for site in sites:
        if site.presence == BOTH:
            yield from _of_figures(site, limits)
        if limits.fail_on_new_cause and site.presence != VANISHED:
            yield from _of_causes(site)
    if any(site.presence != BOTH for site in sites):  # A renamed function is a new site, and must not escape.
        yield from _of_figures(overall, limits)
