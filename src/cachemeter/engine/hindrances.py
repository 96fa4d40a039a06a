"""What would keep repeated content from being read even if the prompt were right. It is named beside other faults."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from msgspec.structs import replace

from ..model import causes
from ..model.blocks import CALL, THINKING, TOOL_RESULT, USER
from ..model.result import Culprit, Fault
from ..model.shape import Shape
from . import tuning
from .cache import Visit
from .history import Remembered
from .shortfall import Evidence, Shortfall, fault, writes_that_markers_add

_MESSAGES_LOOKED_UP = 20  # by OpenAI's guide to prompt caching


def with_hindrances(call: Evidence, shortfall: Shortfall) -> Shortfall:
    named = {each.cause for each in shortfall.faults}
    culprit = Culprit(call.prompt.shape.path(shortfall.last_position), shortfall.last_position)
    more: list[Fault] = []
    for cause in _causes(call, shortfall):
        if cause not in named:
            more.append(fault(cause, culprit, shortfall.tokens))
        if cause == causes.MARKERS_DROPPED:
            added = writes_that_markers_add(call, shortfall.witnesses, shortfall.tokens)
            shortfall = replace(shortfall, writes_added=added)
    return replace(shortfall, faults=[*shortfall.faults, *more])


def _causes(call: Evidence, shortfall: Shortfall) -> Iterator[str]:
    prompt, witnesses = call.prompt, shortfall.witnesses
    if call.have_all_expired(witnesses):
        yield causes.EXPIRED
    if _was_only_in_flight(call, shortfall):
        yield causes.CONCURRENT_WRITE
    if were_markers_dropped(call):
        yield causes.MARKERS_DROPPED
    if prompt.predecessor:
        if is_out_of_reach(call.visit, prompt.predecessor.carried_end - 1):
            yield causes.LOOKBACK_EXCEEDED
        if removal := removal_by_the_provider(call, prompt.predecessor.call, prompt.predecessor.carried_end):
            yield removal


def _was_only_in_flight(call: Evidence, shortfall: Shortfall) -> bool:
    """No call that had this content, and could have left it in the cache, had been answered."""
    prompt, witnesses, end = call.prompt, shortfall.witnesses, shortfall.last_position
    if end < prompt.known and prompt.closest:
        key, answered = prompt.prefix_keys[end], prompt.latest_answered
        if answered and key in answered.prefix_keys[end : end + 1] and not call.have_all_expired([answered]):
            return False
        witnesses = [prompt.closest, *(each for each in witnesses if key in each.prefix_keys[end : end + 1])]
    return all(earlier.number in prompt.unanswered for earlier in witnesses)


def were_markers_dropped(call: Evidence) -> bool:
    """The request had markers on enough of the prompt, and nothing was read or written."""
    marked = call.visit.marked
    if not marked or call.read or call.write != 0:
        return False
    if call.capability.implicit_breakpoint and call.prompt.shape.implicit and len(marked) == 1:
        return False  # that marker is the provider's own
    return not is_below_minimum(call)


def is_below_minimum(call: Evidence) -> bool:
    """As far as bytes can tell of the last marker."""
    minimum = call.capability.minimum_tokens or tuning.LARGEST_MINIMUM_TOKENS
    return not call.is_surely_at_least(call.ruler.tokens(call.last_marker + 1), minimum)


def is_out_of_reach(visit: Visit, position: int) -> bool:
    """Whether there are markers from `position` on, and the provider would look that far back from none of them."""
    to_next_marker = min((at - position for at in visit.marked if at >= position), default=None)
    # In explicit mode it looks only at the request's own markers.
    is_explicit = visit.capability.implicit_breakpoint and not visit.prompt.shape.implicit
    if visit.capability.implicit_breakpoint and not is_explicit and to_next_marker:
        return _is_too_many_messages_back(visit.prompt.shape, position)
    lookback = 1 if is_explicit else visit.capability.lookback
    if to_next_marker is None or lookback is None or to_next_marker < lookback:
        return False
    if visit.capability.joins_tool_blocks:
        to_next_marker -= _joined_blocks(visit.prompt.shape, position, position + to_next_marker)
    return to_next_marker >= lookback


def _joined_blocks(shape: Shape, first: int, last: int) -> int:
    joined = 0
    for column, value in (shape.blocks.kinds, CALL), (shape.blocks.roles, TOOL_RESULT):
        joined += len(re.findall(b"(?=%c%c)" % (value, value), column[first : last + 1]))
    return joined


def _is_too_many_messages_back(shape: Shape, position: int) -> bool:
    """In implicit mode the provider looks at the end of the head, and of the latest user and tool messages."""
    starts, roles = shape.layout.message_starts, shape.blocks.roles
    if position < shape.layout.system_end or len(starts) <= _MESSAGES_LOOKED_UP:
        return False
    later = starts[bisect_right(starts, position) :]
    return (
        sum(role in (USER, TOOL_RESULT) for start in later for role in roles[start : start + 1]) > _MESSAGES_LOOKED_UP
    )


def is_not_stored_yet(visit: Visit, closest: Remembered) -> bool:
    """Some caches store a part of a prompt only once two requests have shared it."""
    was_shared_before = closest.known >= visit.prompt.known and not closest.continues_another
    return visit.capability.stores_on_second_use and not (visit.prompt.extends_closest or was_shared_before)


def removal_by_the_provider(call: Evidence, earlier: Remembered, carried_end: int) -> str | None:
    """The provider took something out of the part of the request that was carried over from `earlier`."""
    if first_stripped_thinking(call.visit, earlier, carried_end) is not None:
        return causes.THINKING_STRIPPED
    return causes.CONTEXT_CLEARED if call.outcome.context_cleared else None


def first_stripped_thinking(visit: Visit, earlier: Remembered, carried_end: int) -> int | None:
    """Where `earlier` has thinking that the provider now drops. It stays in a tool loop, and goes at a user's turn."""
    old, new = earlier.shape.blocks, visit.prompt.shape.blocks
    if not (
        visit.capability.strips_thinking and USER in new.roles[carried_end:] and THINKING in new.kinds[:carried_end]
    ):
        return None
    position = old.kinds.find(THINKING, old.roles.rfind(USER) + 1)
    return position if position >= 0 else None
