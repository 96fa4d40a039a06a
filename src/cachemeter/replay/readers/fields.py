"""Values that log formats spell in several ways."""

import json
from datetime import UTC, datetime
from typing import Any

from xxhash import xxh3_128_hexdigest

from ...wires.prompt import encode
from .mention import LogError, checked_time

_MOST_DIGITS = 10  # of a count of tokens
_EARLIEST_SECONDS = 1e8  # 1973. A number that is a thousand times as large is in a finer unit.


def seconds(given: object, field: str) -> float:
    """From ISO 8601, which is UTC unless it has a zone, or from the epoch in any unit from seconds to nanoseconds."""
    try:
        if isinstance(given, str) and not given.replace(".", "", 1).isdecimal():
            time = datetime.fromisoformat(given.strip().replace(" UTC", "Z"))
            return checked_time(time.replace(tzinfo=time.tzinfo or UTC).timestamp())
        number = float(given)  # type: ignore[arg-type]
        units = (1, 1e3, 1e6, 1e9)
        return next(number / unit for unit in units if _EARLIEST_SECONDS <= number / unit < 1000 * _EARLIEST_SECONDS)
    except (TypeError, ValueError, OverflowError, StopIteration):
        raise LogError(
            f"{field} is {'missing' if given is None else 'not a time in ISO 8601 or from the epoch'}"
        ) from None


def unquoted(value: Any) -> Any:
    """Databases and gateways often keep JSON as a string. One that is not JSON stays as it is."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def with_numbers(value: Any) -> Any:
    """Some exports write every number as a string."""
    if isinstance(value, dict):
        return {key: with_numbers(each) for key, each in value.items()}
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) <= _MOST_DIGITS else value


def digest(*values: object) -> str:
    """A key for an entry that has no id of its own."""
    return xxh3_128_hexdigest(encode(values, sort_keys=True))
