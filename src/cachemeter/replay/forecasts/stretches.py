"""Planning a call again takes as long as the rest of a report. So a large report plans only stretches of calls."""

from ...engine.cache import Visit, lifetime_of
from .planned import Sent
from .recorded import Replayed

CALLS_PLANNED_IN_FULL = 10_000  # a few seconds of planning
STRETCH_CALLS, ONE_STRETCH_IN = 2_500, 10  # of one site's. By judgement: the planner learns a site in under 100 calls.


class Stretches:
    """One site's."""

    def __init__(self) -> None:
        self.is_planning = True
        self._calls = 0
        self._resumed: float | None = None

    def note_call(self, now: float, calls_of_all_sites: int) -> None:
        number, place = divmod(self._calls, STRETCH_CALLS)
        self._calls += 1
        if place == 0:
            was_planning = self.is_planning
            self.is_planning = calls_of_all_sites < CALLS_PLANNED_IN_FULL or number % ONE_STRETCH_IN == 0
            if self.is_planning and not was_planning:
                self._resumed = now

    def lacks_its_past(self, visit: Visit) -> bool:
        """The call would have read what was written in the gap before this stretch, so it only warms the cache."""
        closest = visit.prompt.closest
        if self._resumed is None or closest is None or closest.time >= self._resumed:
            return False
        return visit.prompt.time - closest.time < lifetime_of(visit.capability, long=True)


class _Ratio:
    """Of two sums, over about the latest stretch of calls."""

    def __init__(self) -> None:
        self._part = self._whole = 0.0

    def add(self, part: float, whole: float) -> None:
        kept = 1 - 1 / STRETCH_CALLS
        self._part, self._whole = kept * self._part + part, kept * self._whole + whole

    def of(self, whole: float) -> float:
        return whole * self._part / self._whole if self._whole else 0


class Saving:
    """One change's, at one site. A call that was not planned is taken to fare as the latest planned ones did.

    It reads the same share of what it repeats and had not read, and pays the same premium on what is new. One share
    of the whole bill would not do, since that grows as conversations do.
    """

    def __init__(self) -> None:
        self.dollars, self.scaled_calls, self.can_scale = 0.0, 0, False
        self._gain, self._premium = _Ratio(), _Ratio()

    def add(self, call: Replayed, sent: Sent) -> None:
        saving, (repeated, new, discount) = (call.cost or 0) - (sent.cost or 0), _at_stake(call)
        gain = discount * ((sent.served.usage.read or 0) - (call.served.usage.read or 0))
        self._gain.add(gain, repeated)
        self._premium.add(gain - saving, new)
        self.dollars += saving
        self.can_scale = True

    def add_scaled(self, call: Replayed) -> None:
        repeated, new, _ = _at_stake(call)
        self.dollars += self._gain.of(repeated) - self._premium.of(new)
        self.scaled_calls += 1


def _at_stake(call: Replayed) -> tuple[float, float, float]:
    """The dollars that reading all of its known prefix would save, those of its other tokens, and a read's discount."""
    rates, usage = call.record.outcome.measured.rates, call.served.usage
    price, discount = (rates.input, rates.input - (rates.read or 0)) if rates else (0, 0)
    known = max(call.ruler.tokens(call.visit.prompt.known), usage.read or 0)
    return discount * (known - (usage.read or 0)), price * ((usage.input or 0) - known), discount
