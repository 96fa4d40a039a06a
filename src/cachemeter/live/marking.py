"""One request's way from its body to its markers: read, plan, ask the strategy, fit the slots, write."""

from msgspec import Struct
from msgspec.structs import replace

from ..engine.fitting import as_sent, fit
from ..engine.placement import gate, slots
from ..engine.placement.payoff import Multipliers, multipliers
from ..engine.placement.planner import Plan, Wishes
from ..model.labels import clean
from ..model.markers import Declared, Dropped, Placement
from ..model.record import Request
from ..model.shape import Shape
from ..wires.base import Wire
from ..wires.prompt import Json, Prompt
from ..wires.shaping import prompt_in, shape_of
from . import strategy
from .declared.plan import DeclaredPlan, markable_blocks, plan_declared
from .refusals import Edits
from .runtime import Runtime
from .turns import DEFAULT_MAX_ITERATIONS, Iteration


class Marked(Struct, frozen=True):
    request: Request
    decision: gate.Decision
    plan: Plan | None = None
    placement: Placement | None = None
    """Both are `None` for a prompt that was not read, or that the provider holds in part."""
    body: Json | None = None
    """What to send instead of the caller's request, if anything."""
    edits: Edits | None = None
    """How `body` was made from it."""


class Unplanned(Struct, frozen=True):
    """A request that has been read. It can wait before it is planned."""

    request: Request
    given: Prompt
    prompt: Prompt
    """The same, unless a declaration split a text."""
    shape: Shape
    wishes: Wishes
    unreadable: list[Dropped]


def unread(request: Request, mode: str, reason: str) -> Marked:
    """A request whose prompt is not known. It leaves as written, and still has its gate decision."""
    decision = gate.decide(mode)
    return Marked(replace(request, no_shape_reason=reason, gate=decision.gate), decision)


class Marking:
    """The application's predicates and its strategy run here, outside the state lock."""

    def __init__(
        self, state: Runtime, wire: Wire, request: Request, mode: str, iteration: Iteration | None, now: float
    ) -> None:
        self._state, self._wire, self._request = state, wire.on_host(request.target.host), request
        self._mode, self._iteration, self._now = mode, iteration, now
        self._capability = request.target.capability
        self._split: tuple[int, int] | None = None
        self._needs_text = state.options.strategy is not None

    def read(self, body: Json) -> Unplanned | Marked:
        """Some requests need no plan. Raises `UnreadablePrompt`."""
        prompt = given = prompt_in(self._wire, body)
        if prompt.held is not None:  # what a marker would cache cannot be seen
            shape, decision = self._state.feed.shape(self._wire, prompt, self._request.site), gate.decide(self._mode)
            return Marked(replace(self._request, shape=shape, gate=decision.gate), decision)
        if prompt.credit_token:
            return self._as_when_refused(prompt)
        prompt, wishes, unreadable = self._wishes(prompt)
        shape = self._state.feed.shape(self._wire, prompt, self._request.site)
        request = replace(self._request, shape=shape, declared=self._declared(wishes, shape))
        return Unplanned(request, given, prompt, shape, wishes, unreadable)

    def mark(self, unplanned: Unplanned, now: float) -> Marked:
        if self._mode == "apply" and self._capability.mode == "breakpoints":
            self._state.feed.learn_from_records()
        plan = self._state.feed.plan(unplanned.request, now, unplanned.wishes)
        placement, marked_body = self._place(unplanned.prompt, unplanned.shape, plan, unplanned.unreadable)
        edits = Edits(unplanned.given.fingerprints, self._split, placement.kept) if marked_body else None
        return Marked(as_sent(unplanned.request, plan, placement), plan.decision, plan, placement, marked_body, edits)

    def _as_when_refused(self, prompt: Prompt) -> Marked:
        """A retry with a fallback credit gets the refused call's markers, or none if we know of none."""
        decision, own_strategy = gate.decide(self._mode), self._state.options.strategy
        edits, body = self._state.refusals.edits_for(prompt) if self._mode == "apply" else None, None
        if edits and edits.split:
            prompt = self._wire.read_prompt(self._wire.split_text(prompt, *edits.split))
        shape = self._state.feed.shape(self._wire, prompt, self._request.site)
        placement = Placement(slots.strategy_name(self._capability), edits.markers if edits else (), (), bool(edits))
        if edits:
            if own_strategy:  # It may have changed more of the request than its markers.
                context = self._strategy_context(decision)
                prompt = strategy.ask(own_strategy, self._wire, prompt, list(edits.markers), context).prompt
            body = self._wire.write_markers(prompt, edits.markers, self._capability)
        added = tuple((marker.position, marker.lifetime) for marker in placement.kept)
        counts = placement.counts(len(shape.markers))
        request = replace(self._request, shape=shape, gate=decision.gate, added=added, marker_counts=counts)
        return Marked(request, decision, None, placement, body, edits)

    def _wishes(self, prompt: Prompt) -> tuple[Prompt, Wishes, list[Dropped]]:
        """Also returns the prompt, since a declaration can split a text, and the markers that nothing could read."""
        iteration, holds = self._iteration, self._mode == "apply" and self._state.hold_seconds > 0
        wishes = Wishes(self._mode, self._prices(), prompt.layout.length, holds_fan_out=holds)
        if not (iteration and iteration.declares_anything):
            return prompt, wishes, []
        context = iteration.policy_context(prompt)
        if not iteration.declarations.injections:
            return prompt, replace(wishes, limit=markable_blocks(prompt, iteration.declarations, context)), []
        declared = plan_declared(prompt, iteration.declarations, context)
        recent_skills = iteration.note_found(declared.found)
        if self._mode == "apply":
            prompt, declared = self._split_at_boundary(prompt, declared)
        elif self._boundary(prompt, declared):
            self._needs_text = True
        limit = max((marker.position for marker in declared.markers), default=0)
        wishes = replace(wishes, limit=limit, declared=declared.markers, recent_skills=recent_skills)
        return prompt, wishes, [] if self._mode == "off" else declared.unreadable

    def _declared(self, wishes: Wishes, shape: Shape) -> Declared | None:
        if wishes.declared is None and wishes.limit == shape.layout.length and not self._needs_text:
            return None
        markers = None if wishes.declared is None else tuple((each.position, each.lifetime) for each in wishes.declared)
        return Declared(wishes.limit, markers, wishes.recent_skills, self._needs_text)

    def _prices(self) -> Multipliers:
        if self._capability.mode != "breakpoints":
            return Multipliers()
        rates = self._state.recorder.prices.rates(self._request.target, None, (None, None, None), 0, self._now)
        known = None if isinstance(rates, str) else rates
        return multipliers(known, self._capability, long_lifetime=self._state.options.long_lifetime)

    def _boundary(self, prompt: Prompt, declared: DeclaredPlan) -> tuple[int, int] | None:
        """The block and offset at which a system text's stable part ends, if a marker can go there."""
        if declared.split is None or self._capability.mode != "breakpoints" or "system" not in self._capability.fields:
            return None
        return declared.split if self._wire.can_mark(prompt, declared.split[0]) else None

    def _split_at_boundary(self, prompt: Prompt, declared: DeclaredPlan) -> tuple[Prompt, DeclaredPlan]:
        if not (boundary := self._boundary(prompt, declared)):
            return prompt, declared
        position, offset = self._split = boundary
        prompt = self._wire.read_prompt(self._wire.split_text(prompt, position, offset))
        moved = [prompt.layout.moved(each, each.position + (each.position > position)) for each in declared.markers]
        return prompt, declared._replace(markers=moved)

    def _place(self, prompt: Prompt, shape: Shape, plan: Plan, dropped: list[Dropped]) -> tuple[Placement, Json | None]:
        own_strategy, to_send = self._state.options.strategy, prompt
        if own_strategy and not plan.refusal:
            choice = strategy.ask(own_strategy, self._wire, prompt, plan.markers, self._strategy_context(plan.decision))
            to_send, dropped = choice.prompt, dropped + choice.left_out
            to_mark = shape if to_send is prompt else shape_of(self._wire, to_send, shape)
            placement = fit(plan, to_mark, self._capability, choice.markers if to_send.held is None else [])
            is_applied = placement.is_applied or (self._mode == "apply" and to_send is not prompt)
            placement = replace(placement, strategy=clean(str(own_strategy.name)), is_applied=is_applied)
        else:
            placement = fit(plan, shape, self._capability, () if own_strategy else None)
        if dropped:
            placement = replace(placement, dropped=[*dropped, *placement.dropped])
        if not placement.is_applied:
            return placement, None
        kept = list(placement.kept)
        body = self._wire.write_markers(to_send, kept, self._capability) if kept else to_send.body
        return placement, self._wire.make_explicit(body) if placement.explicit else body

    def _strategy_context(self, decision: gate.Decision) -> strategy.StrategyContext:
        iteration = self._iteration
        number, remaining = (iteration.number, iteration.remaining) if iteration else (1, DEFAULT_MAX_ITERATIONS - 1)
        model, hit_rate = self._request.target.model, decision.floor.hit_rate
        return strategy.StrategyContext(self._mode, model, self._capability, number, remaining, hit_rate)
