"""A known prefix that was not read, on a provider that caches at markers. Its entry went unread, or it has none."""

from msgspec.structs import replace

from ..model import causes
from ..model.blocks import ASSISTANT
from . import hindrances, tuning
from .cache import Match, lifetime_of
from .repeats import opens_with_a_template
from .shortfall import Shortfall, is_worth_padding, padded, with_history_kept, writes_that_markers_add
from .unchanged import UnchangedPrefix


class MarkedPrefix(UnchangedPrefix):
    def shortfall(self) -> Shortfall | None:
        deepest, bridgeable = self._call.visit.lookup.deepest, self._call.visit.lookup.bridgeable
        found = self._unread_entry(deepest) if deepest else None
        if found and not found.is_recoverable and bridgeable:
            return self._unread_entry(bridgeable) or found
        return found or self._never_written()

    def _unread_entry(self, match: Match) -> Shortfall | None:
        """The deepest entry for a prefix of this prompt was not read in full."""
        call, entry, position, live = self._call, match.entry, match.position, self._call.visit.lookup.live
        counted_now = bool(call.write) and position == call.last_marker
        tokens = entry.tokens if entry.tokens and not counted_now else self._ruler.tokens(position + 1)
        if removal := hindrances.removal_by_the_provider(call, self._closest, position + 1):
            tokens = self._tokens_after_removal(match)
        lost = min(tokens, call.input) - call.read
        if lost <= tuning.NOISE_TOKENS:
            return None
        stopped_short = live and live is not match and 0 < call.read <= (live.entry.tokens or 0) + tuning.NOISE_TOKENS
        is_in_doubt = lost < tuning.WORST_ESTIMATE_ERROR * tokens or not self._surely_above_minimum(tokens)
        if is_in_doubt and not (entry.is_counted or counted_now or stopped_short):
            return None
        if tokens > call.input and 2 * call.read > call.input:  # the provider shortened it, and read most of the rest
            return None
        return self._why_unread(match, tokens, lost, removal)

    def _tokens_after_removal(self, match: Match) -> int:
        """What the provider left of an entry's prefix: the input less the new blocks, and never more than it had."""
        blocks, start = self._prompt.shape.blocks, match.position + 1
        left = self._call.input - round(self._ruler.density * (blocks.ends[-1] - blocks.bytes_before(start)))
        return min(left, match.entry.tokens or left)

    def _why_unread(self, match: Match, tokens: int, lost: int, removal: str | None) -> Shortfall | None:
        call, position = self._call, match.position
        if call.last_marker < position:
            return self._not_marked(position, lost) if self._could_be_kept_until_now() else None
        if match.expires <= self._prompt.time:
            return self._expired(match, lost)
        if not match.ready:
            return self._found(causes.CONCURRENT_WRITE, position, lost)
        if hindrances.is_out_of_reach(call.visit, position):
            return self._found(causes.LOOKBACK_EXCEEDED, position, lost)
        if lost <= tuning.COUNT_ERROR_TOKENS + tuning.COUNT_ERROR * tokens:
            return None
        if removal == causes.THINKING_STRIPPED:
            return with_history_kept(self._found(removal, position, lost), (match.entry.tokens or tokens) - tokens)
        if removal:
            return self._found(removal, position, lost)
        return self._unexplained(position, lost)

    def _expired(self, match: Match, lost: int) -> Shortfall:
        entry = match.entry
        idle = self._prompt.time - match.expires + lifetime_of(self._capability, entry.long)
        if not self._call.is_worth_bridging(idle):
            return self._beyond_any_lifetime(match.position, lost)
        if entry.long_was_refused:
            remark = "the long lifetime was asked for, and not honoured"
            return self._found(causes.EXPIRED, match.position, lost, causes.PASS_ON_THE_LIFETIME, remark)
        return self._found(causes.EXPIRED, match.position, lost)

    def _not_marked(self, position: int, lost: int, cause: str = causes.NOT_MARKED) -> Shortfall:
        added = writes_that_markers_add(self._call, self._witnesses(position), self._call.read + lost)
        return replace(self._found(cause, position, lost), writes_added=added)

    def _never_written(self) -> Shortfall | None:
        """A prefix that repeats, with no entry for it."""
        call, deepest = self._call, self._call.visit.lookup.deepest
        position = (self._prompt.known if self._could_be_kept_until_now() else self._prompt.repeated) - 1
        if position < 0 or (deepest and deepest.position >= position and not self._will_never_be_written(deepest)):
            return None
        if self._capability.automatic_when_unmarked and call.write and not self._closest.aftermath.cached:
            return None  # The earlier call used the free cache, so this one is the first to write.
        is_marked = any(at <= position or self._prompt.extends_closest for at in call.visit.marked)
        if is_marked and not call.read and call.write == 0:
            return self._markers_did_nothing(position)
        position = self._end_of_what_repeats(position)
        tokens = self._ruler.tokens(position + 1)
        lost = tokens - call.read
        doubt = 0 if call.visit.lookup.live else tuning.WORST_ESTIMATE_ERROR * call.read
        if lost < tuning.SMALLEST_LOSS_TOKENS + doubt or (
            call.last_marker >= position and self._is_in_a_conversation()
        ):
            return None
        if tokens >= (self._capability.minimum_tokens or tuning.USUAL_MINIMUM_TOKENS):
            return self._not_marked(position, lost)
        if call.read or self._prompt.predecessor or not is_worth_padding(call, tokens):
            return None
        return self._below_minimum(position, tokens) if is_marked else padded(call, self._not_marked(position, lost))

    def _will_never_be_written(self, match: Match) -> bool:
        """A call in flight is expected to write at each of its markers, even one that stands below the minimum."""
        is_too_short = self._ruler.tokens(match.position + 1) < (self._capability.minimum_tokens or 0)
        return is_too_short and match.entry.tokens is None

    def _is_in_a_conversation(self) -> bool:
        """It continues a request, or branches off after one whose entry it found, as an edited question does."""
        live, shape = self._call.visit.lookup.live, self._prompt.shape
        if self._prompt.predecessor or live is None:
            return bool(self._prompt.predecessor)
        next_role = shape.blocks.roles[live.position + 1 : live.position + 2]  # empty for the prompt's last block
        return live.position >= shape.layout.system_end and ASSISTANT in next_role

    def _could_be_kept_until_now(self) -> bool:
        return self._call.is_worth_bridging(self._prompt.time - self._closest.time)

    def _end_of_what_repeats(self, last_known: int) -> int:
        """Two one-off requests can open with the same passage by chance. Among messages, it must keep coming back."""
        prompt, closest = self._prompt, self._closest
        if prompt.predecessor or last_known < prompt.shape.layout.system_end:
            return last_known
        is_the_latest = bool(prompt.recent) and closest is prompt.recent[0] and not closest.continues_another
        seen_before = self._ruler.tokens(min(closest.known, last_known + 1))
        is_most_of_it = self._ruler.tokens(last_known + 1) - seen_before > (self._call.input - seen_before) / 2
        has_examples = ASSISTANT in prompt.shape.blocks.roles
        if is_the_latest and (
            closest.known > last_known or (is_most_of_it and not has_examples) or opens_with_a_template(prompt)
        ):
            return last_known
        return prompt.shape.layout.system_end - 1

    def _markers_did_nothing(self, last_repeated: int) -> Shortfall | None:
        call = self._call
        if min(call.visit.marked) > last_repeated and not self._prompt.extends_closest:
            return None
        position = min(last_repeated, call.last_marker)
        tokens = self._ruler.tokens(position + 1)
        if hindrances.is_below_minimum(call):
            return self._below_minimum(position, tokens)
        if hindrances.were_markers_dropped(call):
            return self._not_marked(position, tokens, causes.MARKERS_DROPPED)
        return self._unexplained(position, tokens)
