"""The scenario in which the application's own markers stay where they are, and ask for the long lifetime."""

from msgspec.structs import replace

from ...engine.cache import Marked, markers_seen
from ...model.claim import NotApplicable
from ...model.record import Record, Request
from .recorded import Replayed
from .scenario import NO_LONG_LIFETIME, Scenario, Sent, lacks_a_rate
from .tally import Obstacle


def _own_markers(request: Request) -> Marked:
    return markers_seen(request.shape, (), request.target.capability) if request.shape else {}


class LongLifetime(Scenario):
    def obstacle(self, record: Record) -> Obstacle | None:
        request, capability = record.request, record.request.target.capability
        if capability.mode != "breakpoints" or not capability.long_lifetime_seconds:
            return NO_LONG_LIFETIME
        if request.shape and "short" not in (own := _own_markers(request)).values():
            return NotApplicable("your markers have it already" if own else "the calls have no markers of your own")
        return lacks_a_rate(record, long_lifetime=True)

    def send_changed(self, call: Replayed) -> Sent:
        """No long lifetime may follow a short one, so cachemeter's markers before the application's get it too."""
        last = max(_own_markers(call.record.request), default=-1)
        marked: Marked = {at: "long" if at <= last else lifetime for at, lifetime in call.visit.marked.items()}
        return self.send(call, replace(call.visit, marked=marked))
