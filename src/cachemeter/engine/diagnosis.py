"""One call's verdict. Each of its input tokens was read, or is new, or was repeated and not read: only those are lost.

`displaced` finds repeated content behind a change, and `marked` or `automatic` a known prefix that was not read.
A call that cannot be compared with its past has an unknown loss, never one of 0.
"""

from msgspec import Struct
from msgspec.structs import replace

from ..model import causes, reasons
from ..model.blocks import HELD
from ..model.measurement import KNOWN
from ..model.result import Culprit, Fault, Miss
from . import cost, tuning
from .automatic import AutomaticPrefix
from .balance import Balance
from .displaced import Displacement
from .fixes import with_fixes_that_work
from .hindrances import is_not_stored_yet, with_hindrances
from .marked import MarkedPrefix
from .repeats import find_repeats
from .shortfall import Evidence, Shortfall

# These spoil a known prefix whatever changes after it. Its other causes would go with the change.
_APART_FROM_ANY_CHANGE = (causes.UNEXPLAINED, causes.CONCURRENT_WRITE, causes.MARKERS_DROPPED)


class Verdict(Struct, frozen=True):
    miss: Miss | None = None
    undiagnosed: str | None = None
    long_lifetime_saves: float | None = None
    balance: Balance | None = None
    """The site's, after this call."""
    left_out: int = 0
    """The predecessor's tokens that the call did not send back."""


def diagnose(call: Evidence, balance: Balance, *, has_other_workers: bool) -> Verdict:
    """It changes nothing. `has_other_workers` says that the site's conversations are also served elsewhere."""
    prompt = call.prompt
    repeats = None if _is_another_workers_conversation(call, has_other_workers) else find_repeats(prompt)
    displacement = Displacement(call, repeats) if repeats else None
    shortfall = displacement.shortfall() if displacement else None
    held = reasons.PROMPT_ON_SERVER if HELD in prompt.shape.blocks.kinds else None
    if call.outcome.measured.state != KNOWN:
        return Verdict(cost.causes_alone(with_hindrances(call, shortfall)) if shortfall else None, held)
    if prompt.closest and not held and call.input - call.read > tuning.NOISE_TOKENS:
        cache = MarkedPrefix if call.takes_markers else AutomaticPrefix
        shortfall = _together(shortfall, cache(call, prompt.closest).shortfall(), prompt.shape.layout.system_end)
    if shortfall and not shortfall.is_recoverable:
        shortfall = _as_a_new_variant(call, prompt.repeated) or shortfall
    elif not shortfall and prompt.closest and is_not_stored_yet(call.visit, prompt.closest):
        shortfall = _as_a_new_variant(call, min(prompt.closest.known, prompt.known))
    if shortfall and shortfall.is_recoverable:
        shortfall = with_fixes_that_work(call, with_hindrances(call, shortfall))
    repeated = displacement.repeated if displacement else call.ruler.tokens(prompt.known)
    undiagnosed = _why_not_compared(call, repeated, shortfall)
    if shortfall is None:
        miss = None if held else _cold_start(call, is_compared=not undiagnosed)
        return _unpriced(call, miss, held or undiagnosed, balance)
    if undiagnosed:
        return _unpriced(call, cost.causes_alone(shortfall), undiagnosed, balance)
    priced = cost.priced(call, shortfall, balance)
    return Verdict(priced.miss, None, priced.long_lifetime_saves, priced.balance, shortfall.left_out)


def _unpriced(call: Evidence, miss: Miss | None, undiagnosed: str | None, balance: Balance) -> Verdict:
    long_saves = cost.long_lifetime_saving(call)
    return Verdict(miss, undiagnosed, long_saves, balance.with_long_lifetime(long_saves))


def _is_another_workers_conversation(call: Evidence, has_other_workers: bool) -> bool:
    """It has the same head, another opening message, and then the same canned turns."""
    prompt = call.prompt
    if not (has_other_workers and prompt.predecessor and prompt.known == prompt.shape.layout.system_end):
        return False
    return prompt.shape.blocks.fingerprints[prompt.known] not in prompt.predecessor.call.shape.blocks.fingerprints


def _together(displaced: Shortfall | None, unchanged: Shortfall | None, head: int) -> Shortfall | None:
    if displaced is None or unchanged is None:
        return displaced or unchanged
    if any(each.cause == causes.SETTINGS_CHANGED for each in displaced.faults):
        return displaced  # on some models a setting spoils more of the prompt than the docs say
    gains_little = displaced.tokens - unchanged.tokens < tuning.NEGLIGIBLE_SHARE * unchanged.tokens
    is_in_messages = unchanged.last_position >= head
    if gains_little and is_in_messages and all(each.fix == causes.SPLIT_AND_MARK for each in displaced.faults):
        return unchanged  # as when a stock question follows a document that was sent before
    apart = [each for each in unchanged.faults if each.cause in _APART_FROM_ANY_CHANGE]
    return replace(displaced, faults=[*displaced.faults, *apart])


def _as_a_new_variant(call: Evidence, known: int) -> Shortfall | None:
    """A variant that is long gone from the cache, or not yet in it, may share most of its text with other prompts."""
    prompt = call.prompt
    others = (earlier for earlier in prompt.recent if earlier is not prompt.closest)
    recent = [earlier for earlier in others if call.is_worth_bridging(prompt.time - earlier.time)]
    if prompt.predecessor or not recent:
        return None
    as_new = replace(prompt, known=known, closest=None, extends_closest=False, relatives=(), recent=recent)
    repeats = find_repeats(as_new)
    if repeats is None:
        return None
    as_new_call = replace(call, visit=replace(call.visit, prompt=as_new), prompt=as_new)
    return Displacement(as_new_call, repeats).shortfall()


def _why_not_compared(call: Evidence, repeated: int, shortfall: Shortfall | None) -> str | None:
    prompt = call.prompt
    if not (prompt.recent or prompt.predecessor or shortfall or prompt.known == prompt.shape.layout.length):
        return reasons.NO_EARLIER_CALL
    is_mostly_unread = max(call.read, repeated) < call.input / 2
    if prompt.may_repeat_forgotten and is_mostly_unread and not (prompt.predecessor or shortfall):
        return reasons.PAST_FORGOTTEN
    # Its conversation's previous request ended before its latest model turn. Part of that may be unseen and unread.
    previous_tail = prompt.shape.previous_tail() if prompt.new_turns else None
    if previous_tail is None or (prompt.predecessor and prompt.predecessor.carried_end > previous_tail):
        return None
    previous = call.ruler.tokens(previous_tail + 1)
    in_doubt = call.readable(previous - call.capability.unread_tail_tokens) - max(call.read, repeated)
    if in_doubt <= max(tuning.SMALLEST_LOSS_TOKENS, shortfall.tokens if shortfall else 0):
        return None
    if call.read > repeated and in_doubt < tuning.ESTIMATE_ERROR * (call.input - repeated):
        return None  # it read what another worker wrote, as far as bytes can tell
    return reasons.PAST_FORGOTTEN if prompt.may_repeat_forgotten else reasons.PAST_NOT_SEEN


def _cold_start(call: Evidence, *, is_compared: bool) -> Miss | None:
    cacheable = call.write if call.takes_markers else call.input >= (call.capability.minimum_tokens or 0)
    if call.read > tuning.NOISE_TOKENS or not cacheable:
        return None
    tokens = 0 if is_compared else None
    lost_usd = 0.0 if is_compared and call.outcome.measured.spent is not None else None
    fault = Fault(
        causes.COLD_START, causes.FIXES[causes.COLD_START], Culprit(call.prompt.shape.path(0)), tokens, lost_usd
    )
    return Miss((fault,), tokens, lost_usd)
