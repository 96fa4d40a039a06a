"""The scenario in which an idle conversation's last request is sent again, with no output, to renew its entries.

Such a *ping* leaves every marker where it was. So one pass serves for every limit on the number of pings: a call
notes the fewest that would have kept each expired entry, and a conversation how many it had time for.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import TypeAlias

from ...bounded import BoundedDict
from ...engine.cache import lifetime_of, markers_seen
from ...engine.prediction import count_at_markers, in_reach, minimum_of
from ...model import reasons
from ...model.claim import NotApplicable, Unknown
from ...model.record import Record
from ...model.tags import CONVERSATION
from ...model.usage import Usage
from .recorded import MOST_ENTRIES, Replayed, cost_of
from .tally import Obstacle

PING_AFTER = 0.8  # of the lifetime: Anthropic says to ping within four minutes of five
MOST_PINGS = 15  # They span an hour of short lifetimes. By then they have cost more than most writes that they spare.

_CallName: TypeAlias = tuple[str, str] | int
"""A conversation's latest call goes by its site and the conversation's tag, or else by the engine's number."""


class Savings:
    """One site's, for each limit on the pings after a call."""

    def __init__(self) -> None:
        self._of_ping = [0.0] * MOST_PINGS  # what allowing the first, the second and so on adds to the saving

    def add_for_each(self, dollars: float, pings: range) -> None:
        for ping in pings:
            self._of_ping[ping] += dollars

    def add_for_limits(self, dollars: float, limits: range) -> None:
        self._of_ping[limits.start - 1] += dollars
        if limits.stop <= MOST_PINGS:
            self._of_ping[limits.stop - 1] -= dollars

    def best(self) -> tuple[int, float]:
        """At least one ping, so that the saving is negative where none pays."""
        return max(enumerate(accumulate(self._of_ping), 1), key=lambda pair: pair[1])


@dataclass(slots=True)
class _Timer:
    """The pings after one call. All are charged at once, and a later call that stops them takes the rest back."""

    time: float
    interval: float
    last_key: int
    cost: float
    savings: Savings
    pings: int = MOST_PINGS

    def stop(self, now: float) -> None:
        sent = min(max(int((now - self.time) // self.interval), 0), self.pings)
        self.savings.add_for_each(self.cost, range(sent, self.pings))
        self.pings = sent

    @property
    def last_ping(self) -> float:
        return self.time + self.pings * self.interval

    def pings_to_last_until(self, now: float, lifetime_seconds: float) -> int:
        return int((now - self.time - lifetime_seconds) // self.interval) + 1


def obstacle(record: Record) -> Obstacle | None:
    request = record.request
    capability, shape = request.target.capability, request.shape_as_sent
    if capability.mode == "unknown":
        return Unknown("It is not known how this model's cache works.")
    if capability.mode != "breakpoints":
        return NotApplicable("this model's provider documents no way to keep an entry alive")
    shows_markers = reasons.RESHAPED not in request.blind_spots
    if shape and shows_markers and not markers_seen(shape, request.added, capability):
        return NotApplicable("the calls have no markers, so there is no entry to keep alive")
    if shape and shape.refuses_pings:
        return NotApplicable("the provider rejects a ping with a thinking budget, structured output or a forced tool")
    return None


def _conversation(call: Replayed) -> tuple[str, str] | None:
    request = call.record.request
    return next(((request.site, value) for name, value in request.tags if name == CONVERSATION), None)


class KeepAlive:
    def __init__(self) -> None:
        self._by_call: BoundedDict[_CallName, _Timer] = BoundedDict(MOST_ENTRIES)
        self._by_prefix: BoundedDict[int, tuple[_Timer, float]] = BoundedDict(MOST_ENTRIES)
        """The latest call to mark each prefix, with the lifetime that it asked for."""

    def send(self, call: Replayed, savings: Savings) -> None:
        prompt = call.visit.prompt
        previous = _conversation(call) or (prompt.predecessor and prompt.predecessor.call.number)
        if previous and (timer := self._by_call.pop(previous, None)):
            timer.stop(prompt.time)
        self._read_what_was_kept(call, savings)
        if not prompt.shape.refuses_pings:
            self._start_timer(call, savings)

    def forget_expired(self, now: float) -> None:
        self._by_call.drop_oldest_while(lambda timer: timer.last_ping < now)
        self._by_prefix.drop_oldest_while(lambda kept: kept[0].last_ping + kept[1] < now)

    def _read_what_was_kept(self, call: Replayed, savings: Savings) -> None:
        """A shallower entry counts for the limits that are too low to keep a deeper one."""
        prompt, fewest_so_far = call.visit.prompt, MOST_PINGS + 1
        for position, (timer, seconds) in in_reach(call.visit, self._by_prefix):
            if timer.last_key == prompt.prefix_keys[position]:  # This call renews all that those pings would.
                timer.stop(prompt.time)
            tokens, needed = call.ruler.tokens(position + 1), timer.pings_to_last_until(prompt.time, seconds)
            if tokens <= (call.served.usage.read or 0):
                return
            if 0 < needed <= timer.pings and needed < fewest_so_far:
                cost = cost_of(call.record, count_at_markers(call.visit, call.ruler, tokens, call.limits))
                if call.cost is not None and cost is not None:
                    savings.add_for_limits(call.cost - cost, range(needed, fewest_so_far))
                fewest_so_far = needed

    def _start_timer(self, call: Replayed, savings: Savings) -> None:
        visit, usage = call.visit, call.served.usage
        lifetimes = {
            visit.prompt.prefix_keys[position]: lifetime_of(visit.capability, lifetime == "long")
            for position, lifetime in visit.marked.items()
            if call.ruler.tokens(position + 1) >= minimum_of(visit)
        }
        if not lifetimes:
            return
        cost = cost_of(call.record, Usage(usage.input, (usage.read or 0) + (usage.write or 0), 0)) or 0
        last_key, interval = visit.prompt.prefix_keys[max(visit.marked)], PING_AFTER * max(min(lifetimes.values()), 1)
        timer = _Timer(visit.prompt.time, interval, last_key, cost, savings)
        self._by_call[_conversation(call) or visit.prompt.number] = timer
        savings.add_for_each(-cost, range(MOST_PINGS))
        for key, seconds in lifetimes.items():
            self._by_prefix.pop(key, None)
            self._by_prefix[key] = timer, seconds
