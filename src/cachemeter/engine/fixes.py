"""Advice must work on the call's host and wire: it names no block that takes no marker, and no idle `apply`."""

from msgspec.structs import replace

from ..model import causes
from ..model.capability import Capability
from . import tuning
from .shortfall import Evidence, Shortfall, writes_that_markers_add

_MARK_OR_APPLY = causes.FIXES[causes.NOT_MARKED]
_WAIT_OR_HOLD = causes.FIXES[causes.CONCURRENT_WRITE]
_MARKING = _MARK_OR_APPLY, causes.MARK_EARLIER, causes.SPLIT_AND_MARK


def with_fixes_that_work(call: Evidence, shortfall: Shortfall) -> Shortfall:
    shortfall = _with_markers_that_work(call, shortfall)
    fixes = [each.fix for each in shortfall.faults]
    shortfall = _with_a_wait_that_works(call, shortfall) if _WAIT_OR_HOLD in fixes else shortfall
    return _without_apply(shortfall, causes.BY_HAND) if call.we_place_markers else shortfall  # It was on already.


def _with_a_wait_that_works(call: Evidence, shortfall: Shortfall) -> Shortfall:
    """Markers alone would only make each call of a fan-out pay to write, so they are no fix of their own."""
    faults = [each for each in shortfall.faults if each.fix not in (_MARK_OR_APPLY, causes.MARK_EARLIER)]
    fix = causes.MARK_AND_WAIT if len(faults) < len(shortfall.faults) else wait_that_works(call.capability)
    return replace(shortfall, faults=[replace(each, fix=fix) if each.fix == _WAIT_OR_HOLD else each for each in faults])


def wait_that_works(capability: Capability) -> str:
    if capability.mode == "unknown" or capability.stores_on_second_use:  # Such a call is never held.
        return causes.WAIT_BY_HAND
    return causes.WAIT_FOR_THE_END if capability.readable_at_end else _WAIT_OR_HOLD


def _with_markers_that_work(call: Evidence, shortfall: Shortfall) -> Shortfall:
    if call.uses_a_free_cache:
        return _with_markers_for_a_sure_hit(call, shortfall)
    if not call.takes_markers:
        return shortfall
    if not _apply_would_mark(call, shortfall):
        instead = causes.BY_HAND | _what_comes_before_marking(call, shortfall.last_position)
    elif max(dict(call.prompt.shape.markers), default=shortfall.last_position) < shortfall.last_position:
        # `apply` is slow to write past the caller's last marker, so one more of the caller's own saves sooner.
        instead = {_MARK_OR_APPLY: causes.MARK_BY_HAND}
    else:
        return shortfall
    return _without_apply(shortfall, instead)


def _without_apply(shortfall: Shortfall, instead: dict[str, str]) -> Shortfall:
    faults = [replace(each, fix=instead.get(each.fix, each.fix)) for each in shortfall.faults]
    return replace(shortfall, faults=faults, apply_would_mark=False)


def _apply_would_mark(call: Evidence, shortfall: Shortfall) -> bool:
    shape, capability = call.prompt.shape, call.capability
    position = shape.blocks.nearest_markable(shortfall.last_position)
    if position is None or shape.layout.segment(position) not in capability.fields:
        return False
    slots_taken = len(shape.markers) + bool(capability.implicit_breakpoint and shape.implicit)
    left_out = call.ruler.between(position + 1, shortfall.last_position + 1)
    return slots_taken < capability.max_breakpoints and left_out <= tuning.NEGLIGIBLE_SHARE * shortfall.tokens


def _what_comes_before_marking(call: Evidence, end: int) -> dict[str, str]:
    shape, capability = call.prompt.shape, call.capability
    is_on_bedrocks_own_api = shape.wire.startswith(("converse", "invoke"))
    if not capability.fields and capability.implicit_breakpoint and is_on_bedrocks_own_api:
        return dict.fromkeys(_MARKING, causes.USE_RESPONSES)
    if end < shape.layout.tools_end:
        takes_none = "tools" not in capability.fields or shape.wire.startswith(("chat", "responses"))
        return dict.fromkeys(_MARKING, causes.MARK_AFTER_THE_TOOLS) if takes_none else {}
    if end < shape.layout.messages_start and shape.wire.startswith("responses"):
        return dict.fromkeys(_MARKING, causes.MARK_A_DEVELOPER_MESSAGE)
    return {} if capability.fields else {_MARK_OR_APPLY: causes.DECLARE_THE_HOST}


def _with_markers_for_a_sure_hit(call: Evidence, shortfall: Shortfall) -> Shortfall:
    """A free cache may miss for no reason. The host's other cache does not."""
    if [each.cause for each in shortfall.faults] != [causes.UNEXPLAINED]:
        return shortfall
    fault = replace(shortfall.faults[0], cause=causes.NOT_MARKED, fix=causes.MARK_FOR_A_SURE_HIT)
    added = writes_that_markers_add(call, shortfall.witnesses, call.read + shortfall.tokens)
    return replace(shortfall, faults=[fault], writes_added=added)
