"""From a plan to the request that is sent. A live call and a forecast both take these steps, so they cannot differ."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..model.capability import Capability
from ..model.markers import Dropped, Marker, Placement
from ..model.record import Request
from ..model.shape import Shape
from .placement import slots
from .placement.planner import Plan


def fit(plan: Plan, shape: Shape, capability: Capability, chosen: Sequence[Marker] | None = None) -> Placement:
    """Which of the plan's markers go out. `chosen` are those of the application's own strategy, to fit instead."""
    name = slots.strategy_name(capability)
    explicit, is_applying = plan.explicit and chosen is None, plan.decision.gate.mode == "apply"
    if plan.refusal:  # A closed gate stops writes that nobody reads, and so does the explicit mode.
        refused = [Dropped(marker, plan.refusal) for marker in plan.markers]
        return Placement(name, (), refused, is_applying and explicit, explicit)
    markers = plan.markers if chosen is None else chosen
    if not (markers or explicit):
        return Placement(name)
    kept, unfit = slots.select(markers, replace(shape, implicit=None) if explicit else shape, capability)
    return Placement(name, kept, unfit, is_applying and (bool(kept) or explicit), explicit)


def as_sent(request: Request, plan: Plan, placement: Placement) -> Request:
    added = tuple((marker.position, marker.lifetime) for marker in placement.kept) if placement.is_applied else ()
    counts = placement.counts(len(plan.prompt.shape.markers))
    made_explicit = placement.is_applied and placement.explicit
    return replace(request, gate=plan.decision.gate, added=added, marker_counts=counts, made_explicit=made_explicit)
