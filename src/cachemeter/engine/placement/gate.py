"""Whether a call gets the planned markers. The first rule that matches decides."""

from collections import deque

from msgspec import Struct

from ...model.markers import APPLY_MARKERS, NO_MARKERS, Gate
from .. import tuning

KILL_SWITCH, HIT_RATE_FLOOR, SKILL_CHURN, DEFAULT = "kill-switch", "hit-rate-floor", "skill-churn", "default"


class FloorReading(Struct, frozen=True):
    closed: bool = False
    hit_rate: float | None = None
    calls: int = 0
    prefix_repeats: bool = False


NOT_MEASURED = FloorReading()


class Decision(Struct, frozen=True):
    """The gate's verdict, with what its rules read."""

    gate: Gate
    floor: FloorReading
    recent_skills: int


def decide(mode: str, floor: FloorReading = NOT_MEASURED, recent_skills: int = 0) -> Decision:
    if mode == "off":
        rule = KILL_SWITCH
    elif floor.closed:
        rule = HIT_RATE_FLOOR
    elif recent_skills >= tuning.CHURN_SKILLS:
        rule = SKILL_CHURN
    else:
        rule = DEFAULT
    return Decision(Gate(mode, APPLY_MARKERS if rule == DEFAULT else NO_MARKERS, rule), floor, recent_skills)


class Floor:
    """One site's hit rate over the tokens under our markers, and whether that has shut the gate."""

    def __init__(self) -> None:
        self._window: deque[tuple[int, int, int]] = deque(maxlen=tuning.FLOOR_WINDOW_CALLS)
        self._closed = False
        self._hold, self._next_hold = 0, tuning.FIRST_HOLD_CALLS
        self._calls_since_repeat = 0

    def record(self, *, read: int, written: int, expected: int) -> None:
        """A measured call that carried our markers. `expected` is what a live entry should have let it read."""
        if read + written:
            self._window.append((read, read + written, expected))

    def check(self, prefix_repeats: bool, *, patient: bool) -> FloorReading:
        """`patient` is for a prompt unlike any before it, which may be one of many that have yet to come back."""
        self._calls_since_repeat = 0 if prefix_repeats else self._calls_since_repeat + 1
        if not self._window:
            return FloorReading(prefix_repeats=prefix_repeats)
        read, total, expected = map(sum, zip(*self._window, strict=True))
        calls = len(self._window)
        if self._closed:
            self._hold -= 1
            if prefix_repeats and self._hold <= 0:
                self._closed = False
                self._window.clear()
        elif calls >= tuning.FLOOR_AFTER_CALLS and read < tuning.FLOOR * total:
            provider_ignores_repeats = expected - read >= tuning.FLOOR * total
            quiet_calls = tuning.MOST_PATIENCE + 1 if patient else tuning.QUIET_CALLS
            self._closed = provider_ignores_repeats or self._calls_since_repeat >= quiet_calls
            self._hold = self._next_hold if provider_ignores_repeats else 0
            self._next_hold = min(2 * self._hold, tuning.LONGEST_HOLD_CALLS) or self._next_hold
        elif calls >= tuning.FLOOR_AFTER_CALLS:
            self._next_hold = tuning.FIRST_HOLD_CALLS
        return FloorReading(self._closed, read / total, calls, prefix_repeats)
