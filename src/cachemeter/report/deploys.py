"""What changed over time: the releases under which the hit rate fell, and when a fault began or stopped."""

from collections.abc import Iterable, Iterator, Sequence

from . import words
from .contents import Contents
from .figures import rank
from .periods import Release
from .words import percent, short

_SHARP_FALL = 0.1  # of the hit rate. A judgement: a changing mix of traffic seldom moves it this far.
_FEWEST_CALLS = 20  # With fewer, a release's first calls, which find nothing cached, decide its hit rate.
_QUIET_SHARE = 0.25  # of the report's window. A judgement: a fault that is absent for so long has probably been fixed.


def _with_predecessors(releases: Iterable[Release]) -> Iterator[tuple[Release, Release | None]]:
    """Each release, with the one of the same service that ran before it."""
    latest: dict[str | None, Release] = {}
    for release in releases:
        yield release, latest.get(release.service)
        latest[release.service] = release


def fall(release: Release, before: Release | None) -> float:
    """How far the hit rate surely fell with a release, if that is sharply. Otherwise it is 0."""
    if before is None or min(release.calls, before.calls) < _FEWEST_CALLS or not release.hit_rate.is_known:
        return 0
    drop = rank(before.hit_rate_lower_bound if before.much_is_unmeasured else before.hit_rate) - rank(release.hit_rate)
    return drop if drop >= _SHARP_FALL else 0


def listed_releases(report: Contents, most: int) -> list[tuple[Release, Release | None]]:
    """The worst and the latest, oldest first. Each comes with the one before it."""
    pairs = list(_with_predecessors(report.releases))
    worst = max(range(len(pairs)), key=lambda index: (fall(*pairs[index]), index), default=0)
    return pairs[-most:] if worst >= len(pairs) - most else [pairs[worst], *pairs[1 - most :]]


def release_name(report: Contents, release: Release) -> str:
    has_several_services = any(each.service != release.service for each in report.releases)
    return f"{release.service} {release.release}" if has_several_services and release.service else release.release


def worst_release(report: Contents) -> str:
    """It is empty unless the hit rate fell sharply with one."""
    release, before = max(_with_predecessors(report.releases), key=lambda pair: fall(*pair), default=(None, None))
    if not (release and before and fall(release, before)):
        return ""
    return (
        f"With release {release_name(report, release)}, first seen {words.minute_and_zone(release.first_seen)}, "
        f"the hit rate fell from {short(before.hit_rate, percent)} to {short(release.hit_rate, percent)}."
    )


def history(report: Contents, mended: Sequence[int]) -> list[str]:
    """Whether a frequent fault began with a release, or stopped, while its site was running.

    `mended` are indexes in the report's misses. A fix for several is still needed while the latest of them goes on.
    """
    if not mended:
        return []
    miss = max((report.misses[index] for index in mended), key=lambda each: each.last_seen)
    rates = next((each.hit_rates for each in report.pictures if each.site == miss.site), ())
    if not rates or miss.calls < _FEWEST_CALLS:
        return []
    first, last, found = report.periods[rates[0][0]], report.periods[rates[-1][0]], []
    release = next((each for each in report.releases if each.release == miss.first_release), None)
    if release and first.start + first.seconds <= release.first_seen:
        found.append(f"first seen with release {release.release}")
    if last.start - miss.last_seen > _QUIET_SHARE * (report.window_seconds or 0):
        found.append(f"not seen since {words.minute_and_zone(miss.last_seen)}")
    return found
