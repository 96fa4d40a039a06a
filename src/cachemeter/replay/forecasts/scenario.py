"""What the scenarios that change markers share: a provider's cache of their own, and the cost of a call in it."""

from msgspec import Struct

from ...catalog.meter import input_cost
from ...engine.cache import Visit
from ...engine.core import Engine, Flight
from ...engine.prediction import ProviderCache, Served
from ...model import reasons
from ...model.claim import NotApplicable, Unknown
from ...model.record import Record
from ...model.usage import Usage
from .recorded import MOST_ENTRIES, Replayed, cost_of, was_served

NO_LONG_LIFETIME = NotApplicable("this model has no long lifetime on this host")
# A token of each class that a change can bring, without the long lifetime and with it.
_EVERY_CLASS = [Usage(input=3, read=1, write=2, write_short=2 - long, write_long=long) for long in (0, 1)]


class Sent(Struct, frozen=True):
    """A call in one scenario."""

    visit: Visit
    served: Served
    cost: float | None
    planned_by: tuple[Engine, Flight] | None = None


def lacks_a_rate(record: Record, *, long_lifetime: bool) -> Unknown | None:
    rates = record.outcome.measured.rates
    if rates and isinstance(input_cost(_EVERY_CLASS[long_lifetime], rates, record.request.target, None), str):
        return Unknown(reasons.explain(reasons.NO_RATE))
    return None


class Scenario:
    def __init__(self) -> None:
        self.provider = ProviderCache(MOST_ENTRIES)

    def send(self, call: Replayed, visit: Visit, planned_by: tuple[Engine, Flight] | None = None) -> Sent:
        """`visit` has the markers that the call has in this scenario."""
        if not was_served(call.record.outcome):
            return Sent(visit, call.served, None, planned_by)
        served = self.provider.serve(visit, call.ruler, call.limits)
        return Sent(visit, served, cost_of(call.record, served.usage), planned_by)
