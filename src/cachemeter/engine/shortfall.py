"""What a diagnosis starts from, and what it finds before that is priced."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ..model import causes
from ..model.capability import Capability
from ..model.record import Outcome
from ..model.result import Culprit, Fault
from . import tuning
from .cache import Visit
from .history import Comparison, Remembered
from .ruler import Ruler


class Evidence(Struct, frozen=True):
    """One call, as it stood when it was sent and as the provider counted it."""

    visit: Visit
    prompt: Comparison
    capability: Capability
    """Both are the visit's."""
    outcome: Outcome
    ruler: Ruler
    input: int
    read: int
    """0 for a call whose reads were not measured. Its faults get no figures."""
    write: int | None
    suspects: Sequence[str]
    """Unknown request fields that differ from the closest prompt's."""
    we_place_markers: bool
    """Markers follow by themselves once the prompt is put right."""

    @property
    def takes_markers(self) -> bool:
        return self.capability.mode == "breakpoints"

    @property
    def uses_a_free_cache(self) -> bool:
        """It has no marker, on a host where one would choose another cache."""
        return self.capability.automatic_when_unmarked and not self.takes_markers

    @property
    def last_marker(self) -> int:
        return max(self.visit.marked, default=-1)

    def readable(self, tokens: int) -> int:
        """What the cache would give of a prefix of `tokens`, in its own steps."""
        step = self.capability.rounding_tokens
        return tokens - tokens % step if step else tokens

    def is_surely_at_least(self, estimate: int, minimum: int) -> bool:
        """For a prefix whose tokens come from bytes. That cannot be far out when it is nearly the whole prompt."""
        rest = max(self.input - estimate, 0) + tuning.COUNT_ERROR_TOKENS
        return estimate - min(tuning.WORST_ESTIMATE_ERROR * estimate, rest) >= minimum

    def have_all_expired(self, witnesses: Sequence[Remembered]) -> bool:
        return all(earlier.expires(self.capability) <= self.prompt.time for earlier in witnesses)

    def is_worth_bridging(self, idle_seconds: float) -> bool:
        """Whether a longer lifetime, or calls that keep the entry alive, could span such a pause."""
        return idle_seconds < (self.capability.long_lifetime_seconds or tuning.LONGEST_KEEP_ALIVE_SECONDS)


class Shortfall(Struct, frozen=True):
    faults: Sequence[Fault]
    """Each one's `tokens` is for now its weight: the tokens that it would keep from being read by itself."""
    tokens: int
    """Repeated and not read."""
    reference: Remembered
    witnesses: Sequence[Remembered]
    """The latest calls that had this content, any of which could have left it in the cache."""
    last_position: int
    """The block at which it ends."""
    rewritten: int | None = None
    """How many of them were written again. By default, as many as the call wrote."""
    writes_stopped: int = 0
    writes_added: int = 0
    """New tokens that the fixes would no longer write, and those that they would start to write."""
    padding: int = 0
    padding_written: int = 0
    """Tokens that the fix adds to the prefix, and those of them that this is the first miss to answer for."""
    share_saved: float = 1
    """Of what the tokens cost. A fix may only make a miss rarer."""
    is_recoverable: bool = True
    """Whether any fix would get the tokens read."""
    first_sender: int | None = None
    left_out: int = 0
    """The predecessor's tokens that this call went without."""
    apply_would_mark: bool = True
    """Whether `apply` could put a marker where they end."""


def fault(cause: str, culprit: Culprit, weight: int, *, fix: str | None = None, remark: str | None = None) -> Fault:
    return Fault(cause, fix or causes.FIXES[cause], culprit, weight, remark=remark)


def writes_that_markers_add(call: Evidence, witnesses: Sequence[Remembered], repeated: int) -> int:
    """Marking is not free: a conversation then writes each new turn, and the first repeat answers for the prefix."""
    new_turn = call.input - max(repeated, call.read + (call.write or 0)) if call.prompt.predecessor else 0
    if call.prompt.predecessor and call.prompt.predecessor.call.continues_another:
        return new_turn
    if any(earlier.known and earlier.aftermath.input is None for earlier in witnesses):
        return new_turn  # An earlier repeat, still in flight, will answer for it.
    written_or_charged = max(
        max([earlier.aftermath.repeated, *(tokens for _, tokens in earlier.aftermath.cached)]) for earlier in witnesses
    )
    return new_turn + max(repeated - written_or_charged, 0)


def with_history_kept(shortfall: Shortfall, left_out: int) -> Shortfall:
    """A fix that keeps what was left out has to read it: on this call, and on each one since the last miss."""
    before = shortfall.reference.aftermath
    return replace(shortfall, padding=before.left_out_reads + before.left_out + left_out, left_out=left_out)


def is_worth_padding(call: Evidence, tokens: int) -> bool:
    """Nobody would pad a closing line. The prefix must be most of the prompt, or a good part of the minimum."""
    minimum = call.capability.minimum_tokens
    if minimum is None or tokens <= tuning.SMALLEST_LOSS_TOKENS:
        return False
    return tokens > min(call.input / 2, minimum * tuning.LEAST_SHARE_TO_PAD)


def padded(call: Evidence, shortfall: Shortfall) -> Shortfall:
    """Adds the fault of a prefix below the minimum. Its fix is a longer head, which each later call pays to read."""
    minimum, prompt, tokens = call.capability.minimum_tokens, call.prompt, shortfall.tokens
    remark = f"the model caches from {minimum:,} tokens" if minimum else "the model's minimum is not listed"
    head = call.ruler.tokens(prompt.shape.layout.system_end) if prompt.predecessor else tokens
    padding = max((minimum or tuning.USUAL_MINIMUM_TOKENS) - head, 0)
    culprit = Culprit(prompt.shape.path(shortfall.last_position), shortfall.last_position)
    faults = [fault(causes.BELOW_MINIMUM, culprit, tokens, remark=remark), *shortfall.faults]
    if prompt.predecessor:
        added = writes_that_markers_add(call, shortfall.witnesses, tokens)
    else:  # A later marker that was below the minimum too would start to write.
        is_later = call.last_marker > shortfall.last_position and not call.write
        added = max(call.ruler.tokens(call.last_marker + 1) - tokens, 0) if is_later else 0
    is_first_repeat = all(earlier.known == 0 and not earlier.aftermath.repeated for earlier in shortfall.witnesses)
    if is_first_repeat:  # The first write is dearer than one call's saving, so the site's balance carries it.
        return replace(shortfall, faults=faults, padding=padding, padding_written=padding, writes_added=0)
    return replace(shortfall, faults=faults, padding=padding, writes_added=added)
