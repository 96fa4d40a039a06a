"""One request's plan: the markers that the application declared or that would pay, and the gate's decision."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ...bounded import BoundedDict
from ...model.capability import Capability
from ...model.markers import NO_MARKERS, Marker, SentMarkers
from ...model.target import Target
from .. import tuning
from ..cache import Lookup, Visit
from ..history import Comparison
from . import gate, slots
from .kinds import Circumstances
from .learned import Learner, Outlook
from .payoff import Multipliers, choose
from .reuse import Reuse


class Wishes(Struct, frozen=True):
    """What the application asks of placement."""

    mode: str
    prices: Multipliers
    limit: int
    """How many leading blocks may be marked."""
    declared: Sequence[Marker] | None = None
    """The markers that follow from its declarations. With `None`, they are learned."""
    recent_skills: int = 0
    holds_fan_out: bool = False


class Plan(Struct, frozen=True):
    prompt: Comparison
    lookup: Lookup
    decision: gate.Decision
    markers: list[Marker]
    """They have yet to be fitted into the model's slots."""
    refusal: str | None
    """Why none of them may be sent."""
    outlook: Outlook = Outlook()
    explicit: bool = False
    """The provider's own marker at the tail is to be switched off."""


class Planner:
    def __init__(self, learner: Learner, reuse: Reuse) -> None:
        self._learner, self._reuse = learner, reuse
        self._floors: BoundedDict[tuple[str, str], gate.Floor] = BoundedDict(tuning.MOST_SITES)
        self._paused_until: BoundedDict[tuple[str, str], float] = BoundedDict(tuning.MOST_SITES)

    def plan(
        self, prompt: Comparison, lookup: Lookup, target: Target, wishes: Wishes, *, has_other_workers: bool
    ) -> Plan:
        is_paused = self._paused_until.get((target.url, target.model), 0) > prompt.time
        if wishes.mode == "off":
            decision = gate.decide(wishes.mode)
            return Plan(prompt, lookup, decision, [], _refusal(decision, is_paused=is_paused))
        capability, live = target.capability, lookup.live
        takes_markers, outlook, explicit = capability.mode == "breakpoints", Outlook(), False
        markers = slots.with_worth(wishes.declared, prompt.shape) if wishes.declared else []
        if wishes.declared is None and takes_markers and capability.fields:
            cached_through = live.position if live else -1
            has_waited_in_vain = lookup.deepest is not None and not lookup.deepest.ready
            would_wait = wishes.holds_fan_out and not has_waited_in_vain
            given = Circumstances(capability, cached_through, wishes.limit, has_other_workers, would_wait)
            outlook = self._learner.outlook(prompt, given)
            shape = prompt.shape if self._reuse.can_see_returns(prompt) else replace(prompt.shape, mode_is_fixed=True)
            choice = choose(outlook.prospects, shape, live, capability, wishes.prices)
            markers, explicit = choice.markers, choice.explicit
        floor = gate.NOT_MEASURED
        if takes_markers and wishes.mode == "apply":
            learned = wishes.declared is None
            repeats = _repeats(prompt, lookup, markers, learned=learned)
            floor = self._floor(prompt).check(repeats, patient=learned and not prompt.resembles_earlier)
        decision = gate.decide(wishes.mode, floor, wishes.recent_skills)
        markers += _bridge(prompt, markers, target, wishes)
        refusal = _refusal(decision, is_paused=is_paused)
        return Plan(prompt, lookup, decision, markers, refusal, outlook, explicit and not is_paused)

    def sent(self, plan: Plan, capability: Capability) -> None:
        planned_through = max((marker.position for marker in plan.markers), default=-1)
        self._learner.sent(plan.prompt, plan.outlook, planned_through, capability)

    def pause(self, target: Target, now: float) -> None:
        self._paused_until[target.url, target.model] = now + tuning.PAUSE_AFTER_REJECTION_SECONDS

    def note_counts(self, visit: Visit, added: SentMarkers, read: int, write: int) -> None:
        """Tell the floor what was read and written under our markers. The caller's may lie deeper."""
        ends, live = visit.prompt.shape.blocks.ends, visit.lookup.live
        our_last = min(max(added)[0], len(ends) - 1)
        ours = (read + write) * ends[our_last] // ends[max(visit.marked, default=-1)]
        expected = (live and live.entry.tokens) or 0
        self._floor(visit.prompt).record(
            read=min(read, ours), written=max(ours - read, 0), expected=min(expected, ours)
        )

    def _floor(self, prompt: Comparison) -> gate.Floor:
        key = prompt.site, prompt.model
        if key not in self._floors:
            self._floors[key] = gate.Floor()
        return self._floors[key]


def _refusal(decision: gate.Decision, *, is_paused: bool) -> str | None:
    if decision.gate.branch == NO_MARKERS:
        return f"the gate is closed: {decision.gate.rule}"
    return "the provider recently rejected our markers" if is_paused else None


def _bridge(prompt: Comparison, markers: list[Marker], target: Target, wishes: Wishes) -> list[Marker]:
    # The learned planner marks a known prefix itself, so only a long run of new blocks can need a bridge.
    new_blocks = prompt.shape.layout.length - prompt.known
    if not markers or (wishes.declared is None and new_blocks + 1 < (target.capability.lookback or 0)):
        return []
    bridge = slots.bridge_wide_turn(markers, prompt.shape, target.capability)
    return [bridge] if bridge and bridge.position < wishes.limit else []


def _repeats(prompt: Comparison, lookup: Lookup, markers: list[Marker], *, learned: bool) -> bool:
    """Whether fingerprints show that enough of what is planned has been sent before, within its lifetime."""
    repeated = max(prompt.repeated, lookup.live.position + 1 if lookup.live else 0)
    if any(marker.lifetime == "long" for marker in markers):
        repeated = prompt.known
    if learned:  # Learned placement weighs each marker's price itself.
        conversation_goes_on = prompt.extends_closest and repeated == prompt.known
        may_go_on_from_elsewhere = prompt.new_turns > 0 and not (prompt.predecessor or prompt.resembles_earlier)
        return conversation_goes_on or may_go_on_from_elsewhere or any(marker.position < repeated for marker in markers)
    deepest, blocks = max((marker.position for marker in markers), default=None), prompt.shape.blocks
    return deepest is not None and blocks.bytes_before(repeated) >= tuning.FLOOR * blocks.ends[deepest]
