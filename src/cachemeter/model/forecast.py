"""A forecast: what one change at one site would have saved, on the calls that were recorded."""

from typing import Literal, NamedTuple, TypeAlias

from .claim import Claim

Change: TypeAlias = Literal["apply", "apply-long", "long-lifetime", "keep-alive", "fix-misses"]

APPLY: Change = "apply"
APPLY_LONG: Change = "apply-long"
LONG_LIFETIME: Change = "long-lifetime"
KEEP_ALIVE: Change = "keep-alive"
FIX_MISSES: Change = "fix-misses"
CHANGES: tuple[Change, ...] = (APPLY, APPLY_LONG, LONG_LIFETIME, KEEP_ALIVE, FIX_MISSES)


class Forecast(NamedTuple):
    """Each change is weighed alone, so one site's savings overlap and must not be added up."""

    site: str
    change: Change
    saved_usd: Claim[float]
    """Against `recorded_usd`. It is negative where the change would cost more."""
    recorded_usd: Claim[float]
    """What the site's input did cost."""
    saved_usd_per_day: Claim[float]
    saved_usd_per_month: Claim[float]
    """Both are at the pace of the window, and unknown when that is too short."""
    calls: int
    """How many of the site's calls were replayed or diagnosed for it."""
    window_seconds: float | None
    """The stretch of time that it rests on."""
    pings: int | None = None
    """For `keep-alive`: the most pings to send after a call, chosen to save most."""
    saved_is_lower_bound: bool = False
    """For `fix-misses`: some calls could not be checked for misses, so a saving of 0 means only that none was found."""
