"""What stands between a prompt's repeated content and the cache: each way in which it differs from its reference.

Every segment is compared on its own, so that one fault cannot hide another. None of this needs usage.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..model import causes
from ..model.blocks import HELD, SYSTEM, TEXT, common_prefix, difference
from ..model.result import Culprit
from ..model.shape import Shape
from .edits import compare_pieces
from .history import Comparison
from .repeats import Repeats


class Obstacle(Struct, frozen=True):
    cause: str
    position: int
    """Nothing is read from this block on."""
    culprit: Culprit
    share_before: float = 0
    """Of that block, the share that stands before the change."""


def find_obstacles(prompt: Comparison, repeats: Repeats) -> list[Obstacle]:
    """In the order of the prompt."""
    new, old = prompt.shape, repeats.reference.shape
    found = [*_outside_the_prompt(prompt, repeats), *_in_tools(new, old), *_in_system(new, old)]
    if HELD in new.blocks.kinds:  # what it leaves out of its head may be held with the turns
        found = [obstacle for obstacle in found if obstacle.culprit.new_size or obstacle.culprit.old_size is None]
    if prompt.predecessor:
        found += _in_history(new, old, prompt.predecessor.carried_end)
    else:
        # A variant that was sent before, as a tenant's head is, has a cache entry of its own.
        never_sent = [obstacle for obstacle in found if _segment_end(new, obstacle) > prompt.known]
        is_a_new_combination = not never_sent and prompt.known < new.layout.system_end
        found = found if is_a_new_combination else never_sent
        found = [replace(obstacle, position=max(obstacle.position, prompt.known)) for obstacle in found]
        found += _in_question(prompt, repeats)
    return sorted(found, key=lambda obstacle: obstacle.position)


def _segment_end(shape: Shape, obstacle: Obstacle) -> int:
    """Tools can open as one earlier call's did and still differ from all."""
    is_in_a_tool = obstacle.position < shape.layout.tools_end and obstacle.culprit.role is not None
    return shape.layout.tools_end if is_in_a_tool else obstacle.position + 1


def _outside_the_prompt(prompt: Comparison, repeats: Repeats) -> Iterator[Obstacle]:
    shape, (_, account, model) = prompt.shape, prompt.origin
    _, old_account, old_model = repeats.reference.origin
    if model != old_model:
        yield Obstacle(causes.MODEL_CHANGED, 0, Culprit(shape.path(0)))
    if account != old_account:
        yield Obstacle(causes.ACCOUNT_CHANGED, 0, Culprit(shape.path(0)))
    changed = set(shape.settings) ^ set(repeats.reference.shape.settings)
    for name, segment in sorted({(setting.name, setting.segment) for setting in changed}):
        if (start := shape.layout.segment_start(segment)) < shape.layout.length:
            yield Obstacle(causes.SETTINGS_CHANGED, start, Culprit(shape.path(start), name=name))


def _changed(cause: str, new: Shape, position: int, old: Shape, old_position: int) -> Obstacle:
    """One block stands where another stood."""
    edit = compare_pieces(old.blocks.pieces[old_position], new.blocks.pieces[position])
    kind = new.blocks.kinds[position]
    if kind != TEXT and new.blocks.pieces[position] == old.blocks.pieces[old_position]:
        cause = causes.KEY_ORDER
    culprit = replace(_culprit(new, position), old_position=old_position, old_size=old.blocks.size(old_position))
    if kind != TEXT:  # its pieces are of its JSON with sorted keys, which is not what was sent
        return Obstacle(cause, position, culprit)
    culprit = replace(culprit, line=edit.line, offset=edit.offset, stamp=edit.stamp)
    return Obstacle(cause, position, culprit, edit.offset / max(edit.new_characters, 1))


def _culprit(shape: Shape, position: int) -> Culprit:
    blocks = shape.blocks
    return Culprit(
        shape.path(position),
        position,
        role=blocks.roles[position],
        block_kind=blocks.kinds[position],
        name=dict(shape.tool_names).get(position),
        new_size=blocks.size(position),
    )


def _removed(cause: str, position: int, old: Shape, old_position: int, path: str) -> Obstacle:
    gone = _culprit(old, old_position)
    culprit = replace(
        gone, path=path, position=None, name=None, old_position=old_position, old_size=gone.new_size, new_size=None
    )
    return Obstacle(cause, position, culprit)


def _in_tools(new: Shape, old: Shape) -> Iterator[Obstacle]:
    """A tool's pieces are the same in any key order, so they say which tool it is."""
    if new.blocks.fingerprints[: new.layout.tools_end] == old.blocks.fingerprints[: old.layout.tools_end]:
        return
    tools, old_tools = new.blocks.pieces[: new.layout.tools_end], old.blocks.pieces[: old.layout.tools_end]
    old_places = {tool: place for place, tool in enumerate(old_tools)}
    kept = [(position, old_places[tool]) for position, tool in enumerate(tools) if tool in old_places]
    for position, place in kept:
        if new.blocks.fingerprints[position] != old.blocks.fingerprints[place]:
            yield _changed(causes.KEY_ORDER, new, position, old, place)
            break
    for (position, place), place_in_order in zip(kept, sorted(place for _, place in kept), strict=True):
        if place != place_in_order:
            yield Obstacle(causes.TOOLS_REORDERED, position, replace(_culprit(new, position), old_position=place))
            break
    added = [position for position, tool in enumerate(tools) if tool not in old_places]
    removed = sorted(set(range(len(old_tools))) - {place for _, place in kept})
    if added and removed and (len(added) >= len(removed) or added[0] <= removed[0]):
        changed = _changed(causes.TOOLS_CHANGED, new, added[0], old, removed[0])
        is_same_tool = dict(old.tool_names).get(removed[0]) in (None, changed.culprit.name)
        yield changed if is_same_tool else replace(changed, culprit=replace(changed.culprit, old_size=None))
    elif removed:
        yield _removed(causes.TOOLS_CHANGED, min(removed[0], len(tools)), old, removed[0], old.path(removed[0]))
    elif added:
        yield Obstacle(causes.TOOLS_CHANGED, added[0], _culprit(new, added[0]))


def _in_system(new: Shape, old: Shape) -> Iterator[Obstacle]:
    own = new.blocks.fingerprints[new.layout.tools_end : new.layout.system_end]
    before = old.blocks.fingerprints[old.layout.tools_end : old.layout.system_end]
    first = common_prefix(own, before)
    position, place = new.layout.tools_end + first, old.layout.tools_end + first
    if len(own) == len(before) and sorted(own) != sorted(before):
        for index in range(first, len(own)):
            if own[index] != before[index]:
                at, old_at = new.layout.tools_end + index, old.layout.tools_end + index
                yield _changed(causes.SYSTEM_CHANGED, new, at, old, old_at)
    elif first < min(len(own), len(before)):
        yield _changed(causes.SYSTEM_CHANGED, new, position, old, place)
    elif first < len(own):
        yield Obstacle(causes.SYSTEM_CHANGED, position, _culprit(new, position))
    elif first < len(before):
        yield _removed(causes.SYSTEM_CHANGED, position, old, place, old.path(place))


def _in_history(new: Shape, old: Shape, carried_end: int) -> list[Obstacle]:
    """The first difference of each cause between the predecessor's messages and those that were carried over."""
    found: dict[str, Obstacle] = {}
    for added, gone in _gaps(new, old, carried_end):
        cause = _cause_in_history(new, added, old, gone)
        if cause in found:
            continue
        place = min(gone.start, old.layout.length - 1)
        if not added or cause == causes.HISTORY_TRIMMED:
            was_part_of_a_message = (
                not _is_among(old.layout.message_starts, gone.start) and added.start > new.layout.system_end
            )
            found[cause] = _removed(
                cause, added.start, old, place, new.path(added.start - 1 if was_part_of_a_message else added.start)
            )
        elif gone.start < old.layout.length:
            found[cause] = _changed(cause, new, added.start, old, place)
        else:
            found[cause] = Obstacle(cause, added.start, _culprit(new, added.start))
    return list(found.values())


def _gaps(new: Shape, old: Shape, carried_end: int) -> Iterator[tuple[range, range]]:
    """Between each two runs of messages that were carried over: the blocks that came, and those that went."""
    head, old_head = new.layout.system_end, old.layout.system_end
    start, position, expected = head, head, old_head
    for part in difference(old.blocks.fingerprints[old_head:], new.blocks.fingerprints[head:carried_end]):
        if isinstance(part, int):
            position += 1
            continue
        if position > start or old_head + part.start != expected:
            yield range(start, position), range(expected, old_head + part.start)
        start = position = position + len(part)
        expected = old_head + part.stop
    if position > start or expected < old.layout.length:
        yield range(start, position), range(expected, old.layout.length)


def _cause_in_history(new: Shape, added: range, old: Shape, gone: range) -> str:
    """A trim drops whole turns, and may put a summary in their place. To drop part of a turn is to rewrite it."""
    starts = old.layout.message_starts
    if len(gone) > len(added) and _is_among(starts, gone.start) and _is_among(starts, gone.stop):
        beyond_any_summary = set(old.blocks.roles[gone.start + len(added) : gone.stop])
        if len(beyond_any_summary) > 1 or (gone.start == starts[0] and not added):
            return causes.HISTORY_TRIMMED
    return causes.SYSTEM_CHANGED if added and new.blocks.roles[added.start] == SYSTEM else causes.HISTORY_REWRITTEN


def _is_among(ascending: Sequence[int], position: int) -> bool:
    at = bisect_left(ascending, position)
    return at < len(ascending) and ascending[at] == position


def _in_question(prompt: Comparison, repeats: Repeats) -> Iterator[Obstacle]:
    """In a request that continues no other: the first message block that is not the reference's."""
    new, old = prompt.shape, repeats.reference.shape
    head, old_head = new.layout.system_end, old.layout.system_end
    position = max(
        head + common_prefix(new.blocks.fingerprints[head:], old.blocks.fingerprints[old_head:]), prompt.known
    )
    if not repeats.runs or position >= repeats.runs[-1].stop or HELD in new.blocks.kinds:
        return
    place = old_head + position - head
    if place < old.layout.length:
        yield _changed(causes.NEW_CONTENT_FIRST, new, position, old, place)
    else:
        yield Obstacle(causes.NEW_CONTENT_FIRST, position, _culprit(new, position))
