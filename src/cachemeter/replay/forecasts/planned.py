"""The scenarios in which cachemeter places markers. Each worker plans from its own calls, and all share one cache."""

from collections import OrderedDict
from dataclasses import dataclass

from msgspec.structs import replace

from ...bounded import BoundedDict
from ...engine.cache import Visit, markers_seen
from ...engine.core import Engine
from ...engine.fitting import as_sent, fit
from ...engine.placement.payoff import multipliers
from ...engine.placement.planner import Wishes
from ...model import reasons
from ...model.claim import NotApplicable, Unknown
from ...model.markers import Declared
from ...model.measurement import KNOWN, Measurement, Rates
from ...model.record import Outcome, Record, Worker
from ...model.usage import Usage
from ..lessons import Tutor
from .recorded import Replayed, has_counts
from .scenario import NO_LONG_LIFETIME, Scenario, Sent, lacks_a_rate
from .tally import Obstacle

MOST_WORKER_BYTES = 96 * 1024 * 1024  # for each scenario, so that a report stays under 1 GB
# Roughly what an engine takes once it has seen a site, and what a call leaves in it apart from its prompt.
_BYTES_PER_ENGINE, _BYTES_PER_CALL = 16_000, 1_000
_CALLS_THAT_FILL_AN_ENGINE = 12_000  # Its tables of entries and offers are full by then.
_MOST_MODELS = 1_000


@dataclass(slots=True)
class _Process:
    engine: Engine
    calls: int = 0
    bytes: int = 0


class _Workers:
    """A record does not say that its worker has stopped, so the one that has been quiet longest makes room."""

    def __init__(self, tutor: Tutor) -> None:
        self._tutor = tutor
        self._processes: OrderedDict[str, _Process] = OrderedDict()
        self._bytes = 0

    def engine_for_a_call(self, worker: Worker) -> Engine:
        process = self._processes.pop(worker.name, None) or _Process(self._new_engine())
        process.calls = min(process.calls + 1, _CALLS_THAT_FILL_AN_ENGINE)
        size = _BYTES_PER_ENGINE + process.calls * _BYTES_PER_CALL + process.engine.history.bytes
        self._bytes, process.bytes = self._bytes + size - process.bytes, size
        while self._bytes > MOST_WORKER_BYTES and self._processes:
            self._bytes -= self._processes.popitem(last=False)[1].bytes
        self._processes[worker.name] = process
        return process.engine

    def learn_from(self, other: "_Workers") -> None:
        for name, theirs in other._processes.items():
            own = self._processes.get(name)
            (own.engine if own else self.engine_for_a_call(Worker(name))).reuse.learn_from(theirs.engine.reuse)

    def _new_engine(self) -> Engine:
        """A worker starts from what the records of earlier ones show."""
        engine = Engine(diagnoses=False)
        self._tutor.teach(engine)
        return engine


class Planned(Scenario):
    def __init__(self, tutor: Tutor, *, long_lifetime: bool) -> None:
        super().__init__()
        self._long_lifetime, self._workers = long_lifetime, _Workers(tutor)
        self._rates: BoundedDict[str, Rates] = BoundedDict(_MOST_MODELS)

    def obstacle(self, record: Record) -> Obstacle | None:
        request, capability = record.request, record.request.target.capability
        if capability.mode != "breakpoints" or not capability.fields:
            return NotApplicable("cachemeter places no markers for this model on this host")
        if self._long_lifetime and not capability.long_lifetime_seconds:
            return NO_LONG_LIFETIME
        if not self._long_lifetime and request.gate and request.gate.mode == "apply":
            return NotApplicable('the site already has caching="apply"')
        if capability.automatic_when_unmarked:
            return Unknown("A marker turns off this host's free cache, and no record shows how the other would do.")
        if (unpriced := lacks_a_rate(record, long_lifetime=self._long_lifetime)) is not None:
            return unpriced
        if request.declared and request.declared.needs_text:
            return Unknown("Their markers need the prompt's text, to split it or for the application's own strategy.")
        return None

    def send_planned(self, call: Replayed) -> Sent:
        request, now, shape = call.record.request, call.record.sent.time, call.visit.prompt.shape
        engine, capability = self._workers.engine_for_a_call(request.worker), request.target.capability
        if call.record.outcome.markers_rejected:
            engine.pause_markers(request, now)
        plan = engine.plan(request, now, self._wishes(call))
        request = as_sent(request, plan, fit(plan, plan.prompt.shape, capability))
        flight = engine.sent(request, now, plan)
        # The provider sees the request as it leaves, with the prefixes that the whole fleet has sent.
        prompt = replace(call.visit.prompt, shape=request.shape_as_sent or shape)
        visit = replace(call.visit, prompt=prompt, marked=markers_seen(prompt.shape, request.added, capability))
        return self.send(call, visit, (engine, flight))

    def note_held_prompt(self, record: Record, visit: Visit) -> None:
        """It cannot be replayed, but it changes how its worker plans other calls."""
        self._workers.engine_for_a_call(record.request.worker).reuse.note_held_prompt(visit.prompt)

    def catch_up_with(self, lender: "Planned") -> None:
        """Its workers learned nothing from the calls whose markers were borrowed."""
        self._workers.learn_from(lender._workers)

    def _wishes(self, call: Replayed) -> Wishes:
        request, layout = call.record.request, call.visit.prompt.shape.layout
        if rates := call.record.outcome.measured.rates:  # A failed call's record has none, though its worker had.
            self._rates[request.target.model] = rates
        rates = self._rates.get(request.target.model)
        prices = multipliers(rates, request.target.capability, long_lifetime=self._long_lifetime)
        limit, places, recent_skills, _ = request.declared or Declared(layout.length)
        markers = None if places is None else [layout.marker_at(*place, reason="declared") for place in places]
        return Wishes("apply", prices, limit, markers, recent_skills)


def tell_of_the_start(sent: Sent) -> None:
    if sent.planned_by:
        engine, flight = sent.planned_by
        engine.started(flight)


def tell_of_the_end(sent: Sent, record: Record) -> None:
    if sent.planned_by:
        engine, flight = sent.planned_by
        engine.ended(flight, _outcome(record.outcome, sent.served.usage, sent.cost))


def _outcome(recorded: Outcome, usage: Usage, cost: float | None) -> Outcome:
    """What the worker would have been told. Where the real response had no counts, this one has none either."""
    if not has_counts(recorded):
        return recorded
    real, fresh = recorded.measured, (usage.input or 0) - (usage.read or 0) - (usage.write or 0)
    cost_reason = None if cost is not None else real.cost_reason or reasons.NO_RATE
    measured = Measurement(KNOWN, None, usage, cost_reason, fresh, cost, real.baseline, real.rates)
    return replace(recorded, measured=measured, markers_rejected=False)
