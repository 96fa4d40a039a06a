"""A report's one time zone: the local one, in which `--since` and `--until` are read too."""

import time
from collections.abc import Iterable
from datetime import datetime, timedelta

_LONGEST_ABBREVIATION = 5  # Windows gives whole names, in the user's language.


def _local(moment: float) -> tuple[int, str]:
    try:
        local = time.localtime(moment)
    except (OverflowError, OSError):  # On Windows, the calendar has a short reach.
        return 0, "UTC"
    return local.tm_gmtoff, local.tm_zone


def on_the_wall(moment: float) -> float:
    """What a local clock shows, as seconds since it showed 1970. Every day then has the same length."""
    return moment + _local(moment)[0]


def moment_of(wall: float) -> float:
    return wall - _local(wall - _local(wall)[0])[0]


def as_datetime(wall: float) -> datetime:
    return datetime(1970, 1, 1) + timedelta(seconds=wall)


def zone(moment: float) -> str:
    offset, name = _local(moment)
    if name.isascii() and name.isalpha() and len(name) <= _LONGEST_ABBREVIATION:
        return name
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"UTC{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}" if offset else "UTC"


def zones(moments: Iterable[float]) -> str:
    """Two, where the clocks changed."""
    return "/".join(dict.fromkeys(map(zone, moments)))
