"""`cachemeter compare` and `cachemeter baseline`, for Python programs. Most never use them, so the rest loads late."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..catalog.pricing import Price
from ..model.capability import Capability
from .errors import RecordError
from .times import When, period_of

if TYPE_CHECKING:
    from ..report.comparison.comparison import Comparison
    from .sides import Period


def _paths(given: Sequence[str | os.PathLike[str]]) -> list[Path]:
    if not given or "" in given:  # an unset variable, which would otherwise mean the current folder
        raise RecordError("'' is not a file or a folder")
    return [Path(each).expanduser() for each in given]


def compare(
    *paths: str | os.PathLike[str],
    releases: tuple[str, str] | None = None,
    periods: "tuple[Period, Period] | None" = None,
    since: When | None = None,
    until: When | None = None,
    ignore: Collection[str] = (),
    max_hit_rate_drop: float | None = None,
    max_cost_rise: float | None = None,
    max_input_cost_rise: float | None = None,
    fail_on_new_cause: bool = False,
    prices: Mapping[str, Price] | None = None,
    aliases: Mapping[str, str] | None = None,
    capabilities: Mapping[str, Capability] | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> "Comparison":
    """What changed at each site, from an earlier set of calls to a later one.

    Args:
        paths: Two folders, files or baselines, the earlier first. One folder means its two latest releases. With
            `releases` or `periods`, any number, whose records are read together.
        releases: Two values of `service.version`.
        periods: Each is a day, a pair of times, or a text such as `"2d..1d"`.
        since: As for `read_report`, like `until`, `prices`, `aliases`, `capabilities` and `progress`.
        ignore: Sites to leave out.
        max_hit_rate_drop: A limit for each site, in percentage points.
        max_cost_rise: A limit on the dollars of a call, in percent.
        max_input_cost_rise: The same, for its input alone.
        fail_on_new_cause: No site may have a cause of misses that it did not have before.

    Raises:
        RecordError: A path cannot be read, or a side has no calls.
        ValueError: The arguments do not give two sides, or a time or a limit is wrong.
    """
    from ..report.comparison.comparison import Comparison
    from ..report.comparison.limits import Limits
    from .sides import SideReader

    limits = Limits(max_hit_rate_drop, max_cost_rise, max_input_cost_rise, fail_on_new_cause)
    reader = SideReader(period_of(since, until), ignore, progress, (prices, aliases, capabilities))
    places, chosen = _paths(paths), releases or periods
    if chosen and (isinstance(chosen, str) or len(chosen) != 2 or (releases and periods)):
        raise ValueError("give two releases, or else two periods")
    if releases:
        before, after = reader.releases(places, list(map(str, releases)))
    elif periods:
        before, after = reader.periods(places, periods)
    elif len(places) == 1:
        before, after = reader.latest_releases(*places)
    elif len(places) == 2:
        before, after = map(reader.records_or_baseline, places)
    else:
        raise ValueError(f"give two paths, not {len(places)}, or name two releases or two periods in them")
    return Comparison.of(before, after, limits, reader.omissions.summary())


def write_baseline(
    file: str | os.PathLike[str],
    *paths: str | os.PathLike[str],
    release: str | None = None,
    since: When | None = None,
    until: When | None = None,
    ignore: Collection[str] = (),
    prices: Mapping[str, Price] | None = None,
    aliases: Mapping[str, str] | None = None,
    capabilities: Mapping[str, Capability] | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> None:
    """Store the figures of the records in `paths`, for `compare`. The file has no prompt text, fingerprint or key.

    Raises:
        RecordError: A path cannot be read, it has no calls, or `file` is something other than a baseline.
        OSError: `file` cannot be written.
    """
    from . import baseline
    from .sides import SideReader

    target, *places = _paths([file, *paths] if paths else [])
    if target.is_file() and target.stat().st_size and baseline.version_of(target) is None:
        raise RecordError(f"{str(target)!r} is not a baseline, so it is not overwritten")
    reader = SideReader(period_of(since, until), ignore, progress, (prices, aliases, capabilities))
    baseline.write(target, reader.releases(places, [release])[0] if release else reader.whole(*places))
