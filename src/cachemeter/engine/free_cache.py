"""On some hosts an unmarked request is cached for free, with no promise of a hit, and a marker turns that off.

So our markers start only once the free cache has missed enough to pay for them. Both caches are taken to read at one
price. Where a marker's reads are cheaper, that is a bonus, and no write is risked for it.
"""

from collections import deque

from msgspec.structs import replace

from ..bounded import BoundedDict
from ..model.capability import Capability
from . import tuning
from .placement.planner import Plan
from .shortfall import Evidence

_READ, _WRITE = 0.1, 1.25  # These multiply the input price, at both Alibaba and MiniMax.


class FreeCache:
    def __init__(self) -> None:
        self._savings: BoundedDict[tuple[str, str], deque[float]] = BoundedDict(tuning.MOST_SITES)
        """By site and model: what marking all of each recent call would have saved, in tokens at the input price."""

    def note(self, call: Evidence) -> None:
        """`call` had no markers, and its reads were measured."""
        prompt, shape = call.prompt, call.prompt.shape
        if prompt.closest_is_unanswered:
            return  # Neither cache need have had its prefix yet.
        repeated = prompt.repeated
        if call.capability.marks_whole_messages and repeated < shape.layout.length:
            repeated = shape.layout.message_around(repeated).start
        readable = call.ruler.tokens(repeated)
        if readable < (call.capability.minimum_tokens or 0):
            readable = 0
        elif call.read >= tuning.HIT_SHARE * readable:  # A hit may fall short by a step, or by our estimate's error.
            readable = min(readable, call.read)
        paid = call.input - call.read * (1 - _READ)
        savings = self._savings.setdefault((prompt.site, prompt.model), deque(maxlen=tuning.FREE_CACHE_CALLS))
        savings.append(paid - readable * _READ - (call.input - readable) * _WRITE)

    def restrain(self, plan: Plan, capability: Capability, tokens_per_byte: float) -> Plan:
        """The plan without the markers that would do worse than the free cache."""
        prompt, layout = plan.prompt, plan.prompt.shape.layout
        if capability.marks_whole_messages:  # A marker inside a message would also write the rest of it.
            at_ends = [each for each in plan.markers if each.position == layout.message_around(each.position)[-1]]
            plan = replace(plan, markers=at_ends)
        if plan.refusal or prompt.shape.markers or plan.lookup.live:  # The free cache is off already.
            return plan
        cost_of_switching = tokens_per_byte * prompt.shape.blocks.ends[-1] * (_WRITE - _READ)
        if sum(self._savings.get((prompt.site, prompt.model), ())) > cost_of_switching:
            return plan
        return replace(plan, refusal="a marker would turn off this host's free cache, which has not missed enough")
