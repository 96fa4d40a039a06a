"""The engine's events. The package's own docstring gives the theory and the terms."""

from msgspec import Struct
from msgspec.structs import replace

from ..bounded import BoundedDict
from ..model import reasons
from ..model.blocks import HELD
from ..model.measurement import KNOWN
from ..model.record import Outcome, Request
from ..model.result import Result
from ..model.shape import Shape
from ..model.usage import Usage
from . import tuning
from .balance import Balance
from .blind_spots import within_sight
from .cache import Cache, Visit, markers_seen
from .counts import counted_points
from .diagnosis import Verdict, diagnose
from .free_cache import FreeCache
from .history import Aftermath, History, Remembered
from .placement.learned import Learner
from .placement.planner import Plan, Planner, Wishes
from .placement.reuse import Reuse
from .prediction import ProviderCache, predict
from .ruler import Sizes
from .shortfall import Evidence
from .suspects import Suspects
from .workers import OtherWorkers


class Flight(Struct, frozen=True):
    """A call that has been sent. Whoever feeds the engine hands it back with the call's later events."""

    request: Request
    time: float
    remembered: Remembered | None = None
    visit: Visit | None = None
    """Both are `None` for a call whose prompt was not read."""
    plan: Plan | None = None


class Engine:
    def __init__(self, history_bytes: int | None = None, *, diagnoses: bool = True, reuse: Reuse | None = None) -> None:
        """An engine that only has to plan, as in a forecast, is faster without `diagnoses`.

        Engines that are given one `reuse` each plan from their own calls, and learn from those of all.
        """
        self._diagnoses = diagnoses
        history_bytes = history_bytes or tuning.HISTORY_BYTES
        self.history = History(history_bytes)
        self._cache = Cache(history_bytes // tuning.HISTORY_BYTES_PER_ENTRY)
        self._predicted = ProviderCache(history_bytes // tuning.HISTORY_BYTES_PER_ENTRY)
        self._other_workers = OtherWorkers()
        self._sizes = Sizes()
        self._suspects = Suspects()
        self._balances: BoundedDict[str, Balance] = BoundedDict(tuning.MOST_SITES)
        self.reuse = reuse or Reuse()
        self._learner = Learner(self.reuse)
        self._planner = Planner(self._learner, self.reuse)
        self._free_cache = FreeCache()
        self._fresh_plan: Plan | None = None  # made since the latest event, so its comparison still holds

    def plan(self, request: Request, now: float, wishes: Wishes) -> Plan:
        """The markers that would pay on a request that is about to be sent, and the gate's decision."""
        if request.shape is None:
            raise ValueError("only a prompt that was read can be planned")
        prompt = self.history.compare(request, request.shape, now)
        lookup = self._cache.look_up(prompt, request.target.capability)
        shared = self._other_workers.serve(request.site)
        self._fresh_plan = self._planner.plan(prompt, lookup, request.target, wishes, has_other_workers=shared)
        if request.target.capability.automatic_when_unmarked:
            density = self._sizes.density(prompt.site, prompt.model)
            self._fresh_plan = self._free_cache.restrain(self._fresh_plan, request.target.capability, density)
        return self._fresh_plan

    def before_planning(self, request: Request, now: float) -> Visit:
        """How a request stands with the cache, with the caller's markers alone. It changes nothing."""
        if request.shape is None:
            raise ValueError("only a prompt that was read can be looked up")
        prompt, capability = self.history.compare(request, request.shape, now), request.target.capability
        callers_own = markers_seen(request.shape, (), capability)
        return Visit(prompt, capability, self._cache.look_up(prompt, capability), callers_own, {})

    def pause_markers(self, request: Request, now: float) -> None:
        """The provider refused our markers. This changes only what is planned from now on."""
        self._planner.pause(request.target, now)

    def forget_before(self, time: float) -> None:
        """For an engine with more room than a live one: what is older is kept only as far as a live one would."""
        self._fresh_plan = None
        self.history.forget_before(time, tuning.HISTORY_BYTES)
        self._cache.forget_before(time, tuning.HISTORY_BYTES // tuning.HISTORY_BYTES_PER_ENTRY)

    def sent(self, request: Request, now: float, plan: Plan | None = None) -> Flight:
        """`plan` is the one made for this request at the same `now`, if any."""
        fresh_plan, self._fresh_plan = self._fresh_plan, None
        shape, capability = request.shape, request.target.capability
        if shape is None:
            return Flight(request, now)
        if plan is not None and plan is fresh_plan:
            prompt, lookup = plan.prompt, plan.lookup
        else:
            prompt = self.history.compare(request, shape, now)
            lookup = self._cache.look_up(prompt, capability)
        if request.made_explicit:
            prompt = replace(prompt, shape=replace(shape, implicit=None))
        visit = self._cache.visit(prompt, capability, lookup, markers_seen(prompt.shape, request.added, capability))
        if plan:
            self._planner.sent(plan, capability)
        if HELD in shape.blocks.kinds:
            self.reuse.note_held_prompt(prompt)
        return Flight(request, now, self.history.remember(prompt), visit, plan)

    def predict(self, flight: Flight, input_tokens: int | None = None) -> Usage:
        """What a provider would count for a call that has just been sent, going by the calls predicted before it."""
        if flight.visit is None:
            raise ValueError("only a prompt that was read can be predicted")
        prompt, blocks = flight.visit.prompt, flight.visit.prompt.shape.blocks
        size = input_tokens or round(self._sizes.density(prompt.site, prompt.model) * blocks.ends[-1])
        ruler = self._sizes.ruler(prompt.site, prompt.model, blocks, [(len(blocks.roles), size)])
        return predict(flight.visit, self._predicted, ruler)

    def started(self, flight: Flight) -> None:
        self._fresh_plan = None
        if flight.remembered and flight.visit and not flight.visit.capability.readable_at_end:
            self.history.note_response(flight.remembered)
            self._note_response(flight, flight.visit)

    def ended(self, flight: Flight, outcome: Outcome) -> Result:
        self._fresh_plan = None
        request, remembered, visit = flight.request, flight.remembered, flight.visit
        verdict = Verdict(None, request.no_shape_reason or (reasons.SERVER_TOOLS if outcome.several_passes else None))
        if remembered and visit:
            if outcome.markers_rejected:
                visit = self._as_written(visit, request.shape or visit.prompt.shape)
            never_taken = outcome.failed and not remembered.responded and outcome.measured.usage.input is None
            if never_taken or outcome.not_counted == reasons.REPLAYED:
                self._cache.cancel(visit)
                if flight.plan:
                    self._learner.withdraw(flight.plan.outlook)
                self.history.withdraw(visit.prompt, remembered)
            else:
                self._note_response(flight, visit)
                if verdict.undiagnosed or outcome.measured.state != KNOWN:
                    self._cache.note_unmeasured(visit)
                aftermath = Aftermath()
                if not verdict.undiagnosed and visit.capability.mode != "none":
                    verdict, aftermath = self._judge(flight, visit, outcome)
                self._cache.cancel(visit)
                self.history.conclude(visit.prompt, remembered, aftermath)
        if request.blind_spots:
            verdict = within_sight(verdict, request.blind_spots, outcome.measured.usage, flight.time)
        unread = self._cache.expired_unread(flight.time)
        predecessor = visit.prompt.predecessor if visit else None
        return Result(
            request, outcome, flight.time, verdict.miss, verdict.undiagnosed, unread, verdict.long_lifetime_saves,
            remembered.number if remembered else None, predecessor.call.number if predecessor else None,
        )  # fmt: skip

    def _note_response(self, flight: Flight, visit: Visit) -> None:
        self._cache.note_response(visit)
        if flight.plan:
            self._learner.answered(flight.plan.outlook)

    def _as_written(self, visit: Visit, shape: Shape) -> Visit:
        self._cache.cancel(visit)
        callers_own = markers_seen(shape, (), visit.capability)
        return self._cache.visit(replace(visit.prompt, shape=shape), visit.capability, visit.lookup, callers_own)

    def _judge(self, flight: Flight, visit: Visit, outcome: Outcome) -> tuple[Verdict, Aftermath]:
        """Diagnose the call, and then learn from its counts."""
        prompt, measured = visit.prompt, outcome.measured
        is_counted = bool(measured.usage.input) and not measured.usage.problem
        usage = measured.usage if is_counted else Usage()
        if measured.state == KNOWN and not is_counted:
            return Verdict(), Aftermath()
        density, blocks = self._sizes.density(prompt.site, prompt.model), prompt.shape.blocks
        size = usage.input or round(density * blocks.ends[-1])
        ruler = self._sizes.ruler(prompt.site, prompt.model, blocks, counted_points(visit, usage, size, density))
        if measured.state == KNOWN:
            self._other_workers.weigh(visit, usage, ruler)
            if flight.plan and usage.read:
                self._learner.note_read(prompt, flight.plan.outlook, usage.read, ruler)
        gate, suspects = flight.request.gate, self._suspects.of(prompt)
        we_place_markers = gate is not None and gate.mode == "apply" and bool(visit.capability.fields)
        call = Evidence(
            visit,
            prompt,
            visit.capability,
            outcome,
            ruler,
            size,
            usage.read or 0,
            usage.write,
            suspects,
            we_place_markers,
        )
        balance, shared = self._balances.get(prompt.site, Balance()), self._other_workers.serve(prompt.site)
        verdict = diagnose(call, balance, has_other_workers=shared) if self._diagnoses else Verdict()
        if not is_counted:
            return verdict, Aftermath()
        if call.suspects and call.read and verdict.miss is None:
            self._suspects.clear(prompt, call.suspects)
        self._sizes.learn(prompt.site, prompt.model, blocks, ruler)
        if verdict.balance is not None:
            self._balances[prompt.site] = verdict.balance
        aftermath = _aftermath(call, verdict)
        if call.uses_a_free_cache and measured.state == KNOWN:
            self._free_cache.note(call)
        if call.takes_markers and measured.state == KNOWN:
            aftermath = self._learn_entries(flight, call, aftermath)
        return verdict, aftermath

    def _learn_entries(self, flight: Flight, call: Evidence, aftermath: Aftermath) -> Aftermath:
        request = flight.request
        if call.write is None:  # what it left reusable was not measured
            return replace(aftermath, input=None)
        if flight.plan and request.added and not call.outcome.markers_rejected:
            self._planner.note_counts(call.visit, request.added, call.read, call.write)
        labels = request.target.provider_label, request.target.model_label, request.site
        cached, last_expiry = self._cache.settle(call.visit, call.outcome.measured.usage, call.ruler, labels) or ((), 0)
        return replace(aftermath, cached=cached, expires=max(aftermath.expires, last_expiry))


def _aftermath(call: Evidence, verdict: Verdict) -> Aftermath:
    prompt, usage = call.prompt, call.outcome.measured.usage
    before = prompt.predecessor.call.aftermath if prompt.predecessor else Aftermath()
    return Aftermath(
        input=usage.input,
        read=usage.read,
        expires=prompt.time + call.capability.lifetime_seconds,
        repeated=call.read + ((verdict.miss and verdict.miss.tokens) or 0),
        left_out=before.left_out + verdict.left_out,
        left_out_reads=0 if verdict.miss else before.left_out_reads + before.left_out,
    )
