"""When a long replay drops what has expired, and up to which time."""

import math

_CALLS_BETWEEN_SWEEPS = 1_000


class Sweeps:
    def __init__(self) -> None:
        self._calls, self._earliest = 0, math.inf

    def note_call(self, time: float) -> float | None:
        """If a sweep is due: the earliest time since the last, so that one fast clock makes nothing look old."""
        self._calls += 1
        self._earliest = min(self._earliest, time)
        if self._calls % _CALLS_BETWEEN_SWEEPS:
            return None
        earliest, self._earliest = self._earliest, math.inf
        return earliest
