"""Fitting planned markers into the slots that a model has. Stateless, and decided by its capability."""

from collections.abc import Sequence

from ...model.capability import Capability
from ...model.markers import Dropped, Marker
from ...model.shape import Shape

# Both are beyond any prompt's size: without the first nothing new is cached, and without the second nothing is read.
WORTH_OF_DEEPEST, WORTH_OF_A_READ = 2.0**61, 2.0**60

_REFUSALS = {
    "automatic": "this provider caches prefixes by itself and takes no markers",
    "none": "this model has no prompt cache",
    "unknown": "it is not known whether this model takes markers",
}


def strategy_name(capability: Capability) -> str:
    return capability.mode if capability.mode != "unknown" else "none"


def select(markers: Sequence[Marker], shape: Shape, capability: Capability) -> tuple[list[Marker], list[Dropped]]:
    """The built-in strategies. An application's own strategy passes through here too, so its markers are legal."""
    if capability.mode != "breakpoints":
        return [], [Dropped(marker, _REFUSALS[capability.mode]) for marker in markers]
    layout = shape.layout
    taken = {position for position, _ in shape.markers}
    slots = capability.max_breakpoints - len(shape.markers)
    if capability.implicit_breakpoint and shape.implicit:
        slots -= 1
        taken.add(layout.length - 1)
    kept: list[Marker] = []
    dropped = []
    for marker in sorted(markers, key=lambda marker: marker.worth, reverse=True):
        position = shape.blocks.nearest_markable(marker.position)
        if position is None:
            dropped.append(Dropped(marker, "no block at or before it can carry a marker"))
        elif layout.segment(position) not in capability.fields:
            dropped.append(Dropped(marker, f"this model and host take no markers on {layout.segment(position)}"))
        elif position in taken:
            dropped.append(Dropped(marker, "that block already has a marker"))
        elif len(kept) >= slots:
            why = f"all {capability.max_breakpoints} slots are taken by markers that come first"
            dropped.append(Dropped(marker, why))
        else:
            taken.add(position)
            kept.append(marker if position == marker.position else layout.moved(marker, position))
    kept.sort(key=lambda marker: marker.position)
    return _with_legal_lifetimes(kept, shape, capability), dropped


def with_worth(markers: Sequence[Marker], shape: Shape) -> list[Marker]:
    """The deepest marker is worth most. Each other one is worth the bytes that only it protects."""
    ranked, before = [], 0
    for marker in sorted(markers, key=lambda marker: marker.position):
        ranked.append(marker._replace(worth=shape.blocks.ends[marker.position] - before))
        before = shape.blocks.ends[marker.position]
    if ranked:
        ranked[-1] = ranked[-1]._replace(worth=float("inf"))
    return ranked


def bridge_wide_turn(markers: Sequence[Marker], shape: Shape, capability: Capability) -> Marker | None:
    """A marker at the previous request's tail, when this turn has put it beyond every marker's lookback."""
    previous = shape.previous_tail()
    if previous is None or not capability.lookback:
        return None
    positions = [marker.position for marker in markers] + [position for position, _ in shape.markers]
    beyond = [position - previous for position in positions if position >= previous]
    if not beyond or min(beyond) < capability.lookback:
        return None
    reason = f"previous tail, {min(beyond)} blocks back: beyond the provider's lookback of {capability.lookback}"
    return shape.layout.marker_at(previous, "short", reason, WORTH_OF_A_READ)


def _with_legal_lifetimes(kept: list[Marker], shape: Shape, capability: Capability) -> list[Marker]:
    """Lifetimes may not rise along the prompt. Everything before a long marker is billed long anyway."""
    ours = [marker.position for marker in kept if marker.lifetime == "long"]
    theirs = [position for position, lifetime in shape.markers if lifetime == "long"]
    if capability.implicit_breakpoint and shape.implicit == "long":
        theirs.append(shape.layout.length - 1)
    if not (ours or theirs):
        return kept
    first_short = min((at for at, lifetime in shape.markers if lifetime == "short"), default=shape.layout.length)
    allowed = [position for position in ours if position < first_short and capability.long_lifetime_seconds]
    last_long = max([*theirs, *allowed], default=-1)
    return [marker._replace(lifetime="long" if marker.position <= last_long else "short") for marker in kept]
