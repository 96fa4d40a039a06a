"""Planning a call again takes as long as the rest of a report. So a large report plans only stretches of calls."""

from ...engine.cache import Visit, lifetime_of
from .recorded import Replayed
from .scenario import Sent

CALLS_PLANNED_IN_FULL = 10_000  # a few seconds of planning
STRETCH_CALLS, ONE_STRETCH_IN = 2_500, 10  # of one site's. By judgement: the planner learns a site in under 100 calls.
_LONGEST_STRETCH = 10  # times that, with the calls that only warm the cache. By judgement.
_MOST_DRIFT = 0.05  # in the share of the bill that repeats and is not read. Steady traffic stays within it.


class Stretches:
    """One site's. A stretch lasts until enough of its calls count, or a busy site's would show only first turns."""

    def __init__(self) -> None:
        self.is_planning = True
        self.lacks_its_past = False
        """The latest call builds on one from the gap before this stretch, so it only warms the cache."""
        self._planned = self._counted = self._left_in_the_gap = 0
        self._first_time = self._latest_time = 0.0
        self._follows_a_gap = False
        self._lacking: set[int] = set()
        self._unread, self._unread_when_planned = _Ratio(), 0.0

    def end_the_gap(self) -> None:
        """The traffic has changed, as after a deploy, so the latest stretch says little of it."""
        self._left_in_the_gap = 0

    def note_call(self, call: Replayed, calls_of_all_sites: int) -> None:
        prompt = call.visit.prompt
        if call.cost is not None:
            self._unread.add(_at_stake(call, long_lifetime=True)[0], call.cost)
        if self._counted >= STRETCH_CALLS or self._planned >= _LONGEST_STRETCH * STRETCH_CALLS:
            is_large = calls_of_all_sites >= CALLS_PLANNED_IN_FULL
            self._left_in_the_gap, self._planned, self._counted = is_large * (ONE_STRETCH_IN - 1) * self._planned, 0, 0
            self._unread_when_planned = self._unread.of(1)
        if self._left_in_the_gap and abs(self._unread.of(1) - self._unread_when_planned) <= _MOST_DRIFT:
            self._left_in_the_gap -= 1
            self.is_planning = self.lacks_its_past = False
            return
        if not (self.is_planning and self._first_time):
            self._first_time, self._follows_a_gap, self._lacking = prompt.time, not self.is_planning, set()
        self.is_planning, self._left_in_the_gap, self._latest_time = True, 0, prompt.time
        self.lacks_its_past = self._follows_a_gap and self._builds_on_the_gap(call.visit)
        if self.lacks_its_past:
            self._lacking.add(prompt.number)
        self._planned += 1
        self._counted += not self.lacks_its_past

    @property
    def seconds(self) -> float:
        """How long the latest stretch lasted."""
        return self._latest_time - self._first_time

    def _builds_on_the_gap(self, visit: Visit) -> bool:
        prompt, closest = visit.prompt, visit.prompt.closest
        if prompt.predecessor and prompt.predecessor.call.number in self._lacking:
            return True
        longest = lifetime_of(visit.capability, long=True)
        return closest is not None and prompt.time - longest < closest.time < self._first_time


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

    def __init__(self, *, long_lifetime: bool) -> None:
        self.dollars, self.scaled_calls, self.can_scale = 0.0, 0, False
        self.in_doubt = 0.0
        """What the long lifetime could save after pauses, where the stretch was too short to show if it would."""
        self._long_lifetime = long_lifetime
        self._gain, self._premium = _Ratio(), _Ratio()

    def add(self, call: Replayed, sent: Sent) -> None:
        saving, (repeated, new) = (call.cost or 0) - (sent.cost or 0), _at_stake(call, self._long_lifetime)
        gain = _discount(call) * ((sent.served.usage.read or 0) - (call.served.usage.read or 0))
        self._gain.add(gain, repeated)
        self._premium.add(gain - saving, new)
        self.dollars += saving
        self.can_scale = True

    def add_scaled(self, call: Replayed, stretch_seconds: float) -> None:
        repeated, new = _at_stake(call, self._long_lifetime)
        self.dollars += self._gain.of(repeated) - self._premium.of(new)
        self.scaled_calls += 1
        if self._long_lifetime and stretch_seconds < lifetime_of(call.visit.capability, long=True):
            self.in_doubt += repeated - _at_stake(call, long_lifetime=False)[0]


def _discount(call: Replayed) -> float:
    rates = call.record.outcome.measured.rates
    return rates.input - (rates.read or 0) if rates else 0


def _at_stake(call: Replayed, long_lifetime: bool) -> tuple[float, float]:
    """In dollars: what reading all that it repeats would save, and the price of its other tokens."""
    prompt, rates, read = call.visit.prompt, call.record.outcome.measured.rates, call.served.usage.read or 0
    repeated = max(call.ruler.tokens(prompt.known if long_lifetime else prompt.repeated), read)
    new = (call.served.usage.input or 0) - repeated
    return _discount(call) * (repeated - read), new * rates.input if rates else 0
