"""Repeated content that was not read because something before it, or around it, changed."""

from msgspec.structs import replace

from ..model import causes
from ..model.result import Culprit, Fault
from . import tuning
from .obstacles import Obstacle, find_obstacles
from .repeats import Repeats
from .shortfall import Evidence, Shortfall, fault, is_worth_padding, padded, with_history_kept, writes_that_markers_add


class Displacement:
    def __init__(self, call: Evidence, repeats: Repeats) -> None:
        self._call, self._repeats, self._prompt = call, repeats, call.prompt
        self._length = call.prompt.shape.layout.length
        self._repeated_end = repeats.runs[-1].stop if repeats.runs else call.prompt.known
        self.repeated = min(self._repeated_before(self._length), call.input)
        """In tokens, with the known blocks."""

    def shortfall(self) -> Shortfall | None:
        call = self._call
        is_too_short = self.repeated < (call.capability.minimum_tokens or 0)
        if self._is_beyond_any_lifetime() or (is_too_short and not self._could_be_padded()):
            return None
        obstacles = [each for each in find_obstacles(self._prompt, self._repeats) if self._matters(each)]
        if not obstacles:
            return None
        lost = self.repeated if is_too_short else self._lost(obstacles[0])
        if lost < tuning.SMALLEST_LOSS_TOKENS:
            return None
        found = self._with_missing_markers(self._found(obstacles, lost), obstacles[-1])
        return padded(call, found) if is_too_short else self._less_what_the_fix_costs(found)

    def _is_beyond_any_lifetime(self) -> bool:
        call, now, witnesses = self._call, self._prompt.time, self._repeats.witnesses
        has_expired = call.have_all_expired(witnesses)
        return has_expired and not call.is_worth_bridging(now - max(earlier.time for earlier in witnesses))

    def _could_be_padded(self) -> bool:
        return not (self._call.read or self._prompt.predecessor) and is_worth_padding(self._call, self.repeated)

    def _found(self, obstacles: list[Obstacle], lost: int) -> Shortfall:
        call, write = self._call, self._call.write or 0
        rewritten = min(max(self._repeated_before(call.last_marker + 1) - call.read, 0), write, lost)
        return Shortfall(
            [self._fault(obstacle) for obstacle in obstacles],
            lost,
            self._repeats.reference,
            self._repeats.witnesses,
            last_position=max(self._repeated_end - 1, 0),
            rewritten=rewritten,
            writes_stopped=self._writes_stopped(obstacles[-1], write - rewritten),
        )

    def _with_missing_markers(self, found: Shortfall, last: Obstacle) -> Shortfall:
        """Removing the obstacles is not enough for content that no marker covers."""
        call, unmarked = self._call, self._unmarked(last)
        lacks_a_marker = unmarked >= tuning.SMALLEST_LOSS_TOKENS
        if lacks_a_marker and not call.we_place_markers and found.faults[-1].fix != causes.REORDER_AND_MARK:
            culprit = Culprit(self._prompt.shape.path(found.last_position))
            found = replace(found, faults=[*found.faults, fault(causes.NOT_MARKED, culprit, unmarked)])
        if lacks_a_marker or (call.takes_markers and not call.visit.marked):
            return replace(found, writes_added=writes_that_markers_add(call, found.witnesses, self.repeated))
        return found

    def _left_out(self) -> int:
        """The predecessor's tokens that did not come back."""
        predecessor = self._prompt.predecessor
        if predecessor is None or predecessor.call.aftermath.input is None:
            return 0
        return max(predecessor.call.aftermath.input - self._call.ruler.tokens(predecessor.carried_end), 0)

    def _less_what_the_fix_costs(self, found: Shortfall) -> Shortfall:
        fixes = {each.fix: each for each in found.faults}
        if trim := fixes.get(causes.FIXES[causes.HISTORY_TRIMMED]):
            # Even large steps lose what they keep, and a smaller step answers for its share of one.
            kept = max(trim.tokens or 0, 1)
            unavoidable = min(self._left_out() / tuning.LARGE_TRIM_RATIO, kept) / max(found.tokens, kept)
            return replace(found, share_saved=1 - unavoidable)
        if causes.FIXES[causes.HISTORY_REWRITTEN] in fixes:
            return with_history_kept(found, self._left_out())
        return found

    def _repeated_before(self, stop: int) -> int:
        ruler = self._call.ruler
        return ruler.tokens(min(self._prompt.known, stop)) + self._repeats.tokens(ruler, 0, stop)

    def _behind(self, obstacle: Obstacle) -> int:
        """The repeated tokens that stand after it."""
        position = min(obstacle.position, self._length - 1)
        in_its_block = self._call.ruler.between(position, position + 1) * obstacle.share_before
        return max(self.repeated - self._repeated_before(obstacle.position) - round(in_its_block), 0)

    def _marker_spoiled_by(self, obstacle: Obstacle) -> int | None:
        """A marker that was meant for the content before the obstacle, and stands on or after it."""
        last_meant = self._length
        if not self._prompt.predecessor:
            last_meant = max(obstacle.position, self._prompt.shape.layout.system_end - 1)
        return min((at for at in self._call.visit.marked if obstacle.position <= at <= last_meant), default=None)

    def _matters(self, obstacle: Obstacle) -> bool:
        if self._behind(obstacle) >= tuning.SMALLEST_LOSS_TOKENS or self._needs_its_predecessor_whole():
            return True
        if not self._call.takes_markers:
            return False
        splits_repeated_text = obstacle.share_before > 0 and self._repeats.share_at(obstacle.position) > 0
        return splits_repeated_text or self._marker_spoiled_by(obstacle) is not None

    def _needs_its_predecessor_whole(self) -> bool:
        """A cache that stores only whole requests at first loses the whole turn to a change at its very end."""
        return self._call.capability.stores_on_second_use and self._prompt.predecessor is not None

    def _lost(self, first: Obstacle) -> int:
        call, repeated = self._call, self.repeated
        if not call.takes_markers:
            # Such a cache reads up to the obstacle by itself. That point is an estimate, and the read is a count.
            behind, step = self._behind(first), call.capability.rounding_tokens
            before = repeated - behind
            read_up_to_it = first.position >= self._prompt.known and call.read + step >= tuning.HIT_SHARE * before
            if read_up_to_it and not self._needs_its_predecessor_whole():
                repeated = min(max(min(before, call.read + step), call.read) + behind, call.input)
            repeated -= call.capability.unread_tail_tokens
            return call.readable(repeated) - call.read
        # If another worker wrote what was read, it cannot be placed in the prompt any better than by bytes.
        is_estimate = not (call.visit.lookup.live or call.ruler.is_counted(self._repeated_end))
        lost = call.readable(repeated) - call.read
        return 0 if is_estimate and lost <= tuning.WORST_ESTIMATE_ERROR * call.read else lost

    def _is_at_the_end(self, obstacle: Obstacle) -> bool:
        """Nearly all that is repeated comes before it, so a marker in the right place is fix enough."""
        unread = self.repeated - self._call.read
        return self._call.takes_markers and self._behind(obstacle) < tuning.NEGLIGIBLE_SHARE * unread

    def _fault(self, obstacle: Obstacle) -> Fault:
        cause, fix = obstacle.cause, None
        if self._is_at_the_end(obstacle) and not obstacle.culprit.stamp:
            is_partly_repeated = self._repeats.share_at(obstacle.position) > 0
            if cause == causes.HISTORY_REWRITTEN:
                fix = causes.MARK_BEFORE_THE_CHANGE
            elif cause == causes.SYSTEM_CHANGED and is_partly_repeated:
                fix = causes.SPLIT_AND_MARK
            elif cause in (causes.SYSTEM_CHANGED, causes.NEW_CONTENT_FIRST):  # all is in order but the marker
                cause = causes.NOT_MARKED
                if is_partly_repeated:
                    fix = causes.SPLIT_AND_MARK
                elif self._call.visit.marked and not self._repeats_only_tools():
                    fix = causes.MARK_EARLIER
        elif cause == causes.NEW_CONTENT_FIRST and self._call.takes_markers:
            fix = causes.REORDER_AND_MARK
        if self._call.takes_markers:
            weight = self.repeated - self._repeated_before(obstacle.position)
        else:
            weight = self._behind(obstacle)
        return fault(cause, obstacle.culprit, max(weight, tuning.SMALLEST_LOSS_TOKENS), fix=fix)

    def _repeats_only_tools(self) -> bool:
        """As a new tenant's first call does. Its own system prompt may well come back, so that marker should stay."""
        return self._repeated_end <= self._prompt.shape.layout.tools_end

    def _unmarked(self, last: Obstacle) -> int:
        """The repeated tokens that no marker would cover, even with the obstacles gone."""
        call = self._call
        if not call.takes_markers or (self._is_at_the_end(last) and not last.culprit.stamp):
            return 0
        usable = [at for at in call.visit.marked if self._prompt.predecessor or at < self._repeated_end]
        if (spoiled := self._marker_spoiled_by(last)) is not None:
            usable.append(spoiled)
        return self.repeated - self._repeated_before(max(usable, default=-1) + 1)

    def _writes_stopped(self, last: Obstacle, new_tokens_written: int) -> int:
        """A fix that moves the last marker back stops the writing of new content that nobody would read."""
        call, shape, predecessor = self._call, self._prompt.shape, self._prompt.predecessor
        if call.capability.implicit_breakpoint and shape.implicit:  # that marker is the provider's
            return 0
        if predecessor is None:
            moves = call.last_marker < max(self._repeated_end, last.position + 1, shape.layout.system_end)
            return new_tokens_written + self._first_write_wasted() if moves and not self._repeats_only_tools() else 0
        if last.cause == causes.HISTORY_REWRITTEN and self._is_at_the_end(last):
            never_came_back = (predecessor.call.aftermath.input or 0) - self.repeated
            return max(min(never_came_back, new_tokens_written), 0)
        return 0

    def _first_write_wasted(self) -> int:
        """The call that first sent this content could not be judged, so its first repeat answers for it."""
        first, *others = self._repeats.witnesses
        if others or first.aftermath.repeated:
            return 0
        return max(max((tokens for _, tokens in first.aftermath.cached), default=0) - self.repeated, 0)
