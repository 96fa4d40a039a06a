"""What is left of a verdict on a call from another tool's log. A cause stands only if the log could show it."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..model import causes, reasons
from ..model.result import Fault, Miss
from ..model.usage import Usage
from .diagnosis import Verdict

_LONGEST_RESPONSE_SECONDS = 120  # A response that is not streamed has nearly always come by then.

_ABOUT_MARKERS = {causes.NOT_MARKED, causes.MARKERS_DROPPED, causes.LOOKBACK_EXCEEDED, causes.BELOW_MINIMUM}
_ABOUT_CALLS_BETWEEN = {causes.EXPIRED, causes.LOOKBACK_EXCEEDED}
_ABOUT_OVERLAP = {causes.CONCURRENT_WRITE, causes.UNEXPLAINED}
_ABOUT_THE_PREVIOUS_TURN = {causes.HISTORY_REWRITTEN, causes.HISTORY_TRIMMED, causes.THINKING_STRIPPED}
# These rest on content having stayed the same. The others rest on a difference, which leaving data out cannot make.
_ABOUT_SAMENESS = {causes.NEW_CONTENT_FIRST, *_ABOUT_MARKERS, *_ABOUT_CALLS_BETWEEN, *_ABOUT_OVERLAP}

_HIDING_CONTENT = (reasons.MEDIA_DROPPED, reasons.PROMPT_CUT)  # How much was repeated is not known either.

_RULED_OUT = {
    reasons.RESHAPED: {causes.UNEXPLAINED, *_ABOUT_MARKERS},
    reasons.MEDIA_DROPPED: _ABOUT_SAMENESS,
    reasons.PROMPT_CUT: _ABOUT_SAMENESS,
    reasons.SAMPLED: _ABOUT_CALLS_BETWEEN,
    reasons.COARSE_TIMES: _ABOUT_OVERLAP,
    reasons.NO_TIMES: {*_ABOUT_CALLS_BETWEEN, *_ABOUT_OVERLAP, *_ABOUT_THE_PREVIOUS_TURN},
}


def within_sight(verdict: Verdict, blind_spots: Sequence[str], usage: Usage, now: float) -> Verdict:
    if reasons.NO_TIMES in blind_spots or reasons.SAMPLED in blind_spots:
        verdict = replace(verdict, long_lifetime_saves=None)
    for blind_spot in blind_spots:
        miss = verdict.miss
        if miss is None or miss.cause == causes.COLD_START:
            break
        if blind_spot == reasons.COARSE_TIMES and _is_long_after(miss, now):
            continue
        kept = _faults_that_stand(miss.faults, blind_spot)
        if len(kept) == len(miss.faults) and blind_spot not in _HIDING_CONTENT:
            continue
        if kept and _only_lacks_a_later_marker(miss, kept, blind_spot, usage):
            verdict = replace(verdict, miss=_with_only(miss, kept))
        else:
            unpriced = tuple(replace(fault, tokens=None, lost_usd=None) for fault in kept)
            rest = Miss(unpriced, None, compared_with=miss.compared_with) if kept else None
            verdict = Verdict(rest, verdict.undiagnosed or blind_spot)
    return verdict


def _is_long_after(miss: Miss, now: float) -> bool:
    return miss.compared_with is not None and now - miss.compared_with.time > _LONGEST_RESPONSE_SECONDS


def _faults_that_stand(faults: Sequence[Fault], blind_spot: str) -> list[Fault]:
    named = {fault.cause for fault in faults}
    ruled_out = _RULED_OUT.get(blind_spot, set())
    if blind_spot == reasons.MAY_BE_SAMPLED and named - _ABOUT_CALLS_BETWEEN:
        ruled_out = _ABOUT_CALLS_BETWEEN  # Alone, the miss itself is their evidence. Here another cause explains it.
    return [fault for fault in faults if fault.cause not in ruled_out]


def _only_lacks_a_later_marker(miss: Miss, kept: Sequence[Fault], blind_spot: str, usage: Usage) -> bool:
    """The counts show that the call had markers, so mending the other faults would save their shares."""
    dropped = {fault.cause for fault in miss.faults if fault not in kept}
    return blind_spot == reasons.RESHAPED and dropped == {causes.NOT_MARKED} and bool(usage.read or usage.write)


def _with_only(miss: Miss, kept: Sequence[Fault]) -> Miss:
    tokens = None if miss.tokens is None else sum(fault.tokens or 0 for fault in kept)
    lost_usd = None if miss.lost_usd is None else sum(fault.lost_usd or 0 for fault in kept)
    return replace(miss, faults=tuple(kept), tokens=tokens, lost_usd=lost_usd)
