"""The two ends of a report's period, as people type them."""

import math
import re
import time
from datetime import date, datetime, timedelta
from datetime import time as time_of_day
from typing import TypeAlias

When: TypeAlias = str | float | datetime | date | timedelta

_UNITS = {
    "seconds": ("s", "sec", "second"),
    "minutes": ("m", "min", "minute"),
    "hours": ("h", "hr", "hour"),
    "days": ("d", "day"),
    "weeks": ("w", "wk", "week"),
}
_UNIT_OF = {name + plural: unit for unit, names in _UNITS.items() for name in names for plural in ("", "s")}
del _UNIT_OF["ms"]  # not minutes
_AMOUNT = r"(\d+(?:\.\d+)?) ?([a-z]+) ?"
_DAYS_BACK = {"today": 0, "yesterday": 1}


def period_of(since: When | None, until: When | None) -> tuple[float, float]:
    start = -math.inf if since is None else seconds_of(since, is_end=False)
    end = math.inf if until is None else seconds_of(until, is_end=True)
    if start >= end:
        raise ValueError(f"the period is empty: {since!r} is not before {until!r}")
    return start, end


def is_day(when: When) -> bool:
    return type(_parse(when) if isinstance(when, str) else when) is date


def seconds_of(when: When, *, is_end: bool) -> float:
    """Seconds since the epoch. A time with no zone is local. A day that ends the period is part of it."""
    if isinstance(when, str):
        when = _parse(when)
    if isinstance(when, timedelta):
        return time.time() - when.total_seconds()
    if isinstance(when, datetime):
        return when.timestamp()
    if isinstance(when, date):
        return datetime.combine(when + timedelta(days=is_end), time_of_day()).timestamp()
    return float(when)


def _parse(typed: str) -> float | date | timedelta:
    text = " ".join(typed.lower().split())
    if text == "now":
        return timedelta()
    if text in _DAYS_BACK:
        return date.fromtimestamp(time.time()) - timedelta(days=_DAYS_BACK[text])
    if re.fullmatch(r"\d{10}(\.\d+)?", text):
        return float(text)
    try:
        if ago := re.fullmatch(rf"-?((?:{_AMOUNT})+?)(?:ago)?", text):
            amounts = re.findall(_AMOUNT, ago[1])
            return sum((timedelta(**{_UNIT_OF[unit]: float(amount)}) for amount, unit in amounts), timedelta())
        iso = text.upper().replace("/", "-").replace(" UTC", "Z")
        return datetime.fromisoformat(iso) if ":" in iso else date.fromisoformat(iso)
    except (KeyError, ValueError, OverflowError):
        raise ValueError(
            f"{typed!r} is not a time: write one such as 24h, 7d, yesterday, 2027-01-03 or 2027-01-03T14:30"
        ) from None
