"""One request's way from prompt to markers: plan, gate, strategy, write."""

import copy
from collections import OrderedDict
from typing import NamedTuple

from .entries import Entries, Entry, Matches
from .guard import STATE, report_fault, say_once
from .history import History, Sighting
from .options import Options
from .planning import gate
from .planning.declared import markable_blocks, plan_declared
from .planning.learned import Multipliers, plan_learned
from .planning.reuse import MAX_SITES, Offer, Reuse
from .planning.strategies import (
    Selection,
    Strategy,
    StrategyContext,
    at_block,
    bridge_wide_turn,
    select,
    strategy_name,
)
from .prompt import Json, Lifetime, Marker, Prompt
from .targets import Target
from .turns import DEFAULT_MAX_ITERATIONS, Iteration
from .wires.base import Wire

PAUSE_AFTER_REJECTION_SECONDS = 900


class Memory:
    """Everything that placement and diagnosis remember between calls. Callers hold the state lock."""

    def __init__(self) -> None:
        self.history = History()
        self.entries = Entries()
        self.reuse = Reuse()
        self._floors: OrderedDict[tuple[str, str], gate.Floor] = OrderedDict()
        self._paused_until: dict[tuple[str, str], float] = {}

    def floor(self, site: str, target: Target) -> gate.Floor:
        floor = self._floors.get((site, target.model))
        if floor is None:
            floor = self._floors[site, target.model] = gate.Floor()
            if len(self._floors) > MAX_SITES:
                self._floors.popitem(last=False)
        return floor

    def pause_markers(self, target: Target, now: float) -> None:
        self._paused_until = {key: until for key, until in self._paused_until.items() if until > now}
        self._paused_until[target.url, target.model] = now + PAUSE_AFTER_REJECTION_SECONDS

    def markers_paused(self, target: Target, now: float) -> bool:
        return bool(self._paused_until) and self._paused_until.get((target.url, target.model), 0) > now


class Placement(NamedTuple):
    sighting: Sighting
    matches: Matches
    decision: gate.GateDecision
    strategy: str
    selection: Selection
    """In a dry run, `kept` is what would have been applied."""
    body: Json | None
    """The request to send instead of the caller's, if any."""
    marks: dict[int, Lifetime]
    """Every breakpoint that the provider will see."""
    opened: dict[int, Entry]
    tail_offer: Offer | None = None

    @property
    def applied(self) -> list[Marker]:
        return self.selection.kept if self.body is not None else []


def breakpoints(prompt: Prompt, target: Target, ours: list[Marker]) -> dict[int, Lifetime]:
    if target.capability.mode != "breakpoints":
        return {}
    marks = dict(prompt.markers)
    if target.capability.implicit_breakpoint and prompt.implicit:
        marks.setdefault(len(prompt.values) - 1, prompt.implicit)
    for marker in ours:
        marks[marker.position] = marker.lifetime
    return marks


def place(
    memory: Memory,
    options: Options,
    wire: Wire,
    target: Target,
    prompt: Prompt,
    *,
    mode: str,
    site: str,
    scope: int,
    now: float,
    iteration: Iteration | None,
    prices: Multipliers,
) -> Placement:
    capability = target.capability
    planned: list[Marker] = []
    dropped: list[tuple[Marker, str]] = []
    declared, limit, recent_skills = None, len(prompt.values), 0
    if iteration and iteration.declares_anything:  # the application's predicates run outside our lock
        context = iteration.policy_context(prompt)
        if iteration.declarations.injections:
            declared = plan_declared(prompt, iteration.declarations, context)
            recent_skills = iteration.note_found(declared.found)
            if declared.split and mode == "apply" and _takes_marker_at(wire, target, prompt, declared.split[0]):
                prompt = wire.read_prompt(wire.split_text(prompt, *declared.split))
                declared = declared._replace(markers=_after_split(prompt, declared.markers, declared.split[0]))
            if mode != "off":
                planned, dropped = declared.markers, declared.unreadable
        else:
            limit = markable_blocks(prompt, iteration.declarations, context)

    tail_offer = None
    with STATE:
        sighting = memory.history.add(
            prompt, scope=scope, site=site, model=target.model, now=now, lifetime=capability.lifetime_seconds
        )
        matches, floor = Matches(), gate.FloorReading()
        if capability.mode == "breakpoints":
            matches = memory.entries.match(sighting)
            if not declared and mode != "off" and capability.fields:
                planned, tail_offer = plan_learned(
                    sighting, matches, memory.reuse, capability, prices, wire.can_mark, limit
                )
            if mode == "apply":
                floor = memory.floor(site, target).check(_repeats(sighting, matches, planned, learned=not declared))
        paused = memory.markers_paused(target, now)

    decision = gate.decide(mode, floor, recent_skills)
    if planned and (bridge := bridge_wide_turn(planned, prompt, capability)) and bridge.position < limit:
        planned = [*planned, bridge]
    strategy, body = strategy_name(capability), None
    kept: list[Marker] = []
    if decision.branch == gate.NO_MARKERS or paused:
        reason = "the provider recently rejected our markers" if paused else f"the gate is closed: {decision.rule}"
        dropped += [(marker, reason) for marker in planned]
    elif planned or options.strategy:
        to_mark = prompt
        if options.strategy:
            strategy = str(options.strategy.name)
            number, remaining = (
                (iteration.number, iteration.remaining) if iteration else (1, DEFAULT_MAX_ITERATIONS - 1)
            )
            given = StrategyContext(mode, target.model, capability, number, remaining, floor.hit_rate)
            to_mark, planned, refused = _ask(options.strategy, wire, prompt, planned, given)
            dropped += refused
        kept, unfit = select(planned, to_mark, capability, wire.can_mark)
        dropped += unfit
        if mode == "apply" and (kept or to_mark is not prompt):
            body = wire.write_markers(to_mark, kept, capability) if kept else to_mark.body

    marks = breakpoints(prompt, target, [m for m in kept if m.position < len(prompt.values)] if body else [])
    opened = {}
    if marks:
        with STATE:
            opened = memory.entries.open(sighting, matches, marks, capability)
    return Placement(sighting, matches, decision, strategy, Selection(kept, dropped), body, marks, opened, tail_offer)


def _takes_marker_at(wire: Wire, target: Target, prompt: Prompt, position: int) -> bool:
    capability = target.capability
    return capability.mode == "breakpoints" and "system" in capability.fields and wire.can_mark(prompt, position)


def _after_split(prompt: Prompt, markers: list[Marker], split: int) -> list[Marker]:
    return [at_block(prompt, marker, marker.position + (marker.position > split)) for marker in markers]


def _repeats(sighting: Sighting, matches: Matches, planned: list[Marker], *, learned: bool) -> bool:
    """Whether fingerprints show that enough of what is planned has been sent before, within its lifetime."""
    repeated = max(sighting.repeated, matches.live.position + 1 if matches.live else 0)
    if any(marker.lifetime == "long" for marker in planned):
        repeated = sighting.known
    if learned:  # it weighs each marker's price itself
        return any(marker.position < repeated for marker in planned)
    deepest = max((marker.position for marker in planned), default=None)
    return deepest is not None and sighting.prompt.bytes_before(repeated) >= gate.FLOOR * sighting.prompt.ends[deepest]


def _ask(
    strategy: Strategy, wire: Wire, prompt: Prompt, planned: list[Marker], context: StrategyContext
) -> tuple[Prompt, list[Marker], list[tuple[Marker, str]]]:
    """The application's own strategy: the prompt to mark, the markers that it chose, and those that it left out."""
    try:
        request, chosen = strategy.prepare_request(copy.deepcopy(prompt.body), tuple(planned), context)
        to_mark = prompt if request == prompt.body else wire.read_prompt(request)
        markers = []
        for marker in chosen:
            same_block = 0 <= marker.position < len(to_mark.values) and to_mark.place(marker.position)[:2] == marker[:2]
            position = marker.position if same_block else to_mark.last_block(marker.field, marker.index)
            if position is None:
                say_once(f"strategy {strategy.name!r} marked {marker.field}[{marker.index}], which does not exist")
            else:
                markers.append(marker._replace(position=position))
    except Exception as error:
        report_fault("running the application's strategy", error)
        return prompt, [], [(marker, "the strategy raised an exception") for marker in planned]
    positions = {marker.position for marker in markers}
    return to_mark, markers, [(m, "the strategy left it out") for m in planned if m.position not in positions]
