"""What is known of a call's tokens and dollars."""

from msgspec import Struct

from . import reasons
from .usage import Usage

KNOWN, UNKNOWN, NOT_APPLICABLE = "known", "unknown", "not-applicable"


class Rates(Struct, frozen=True):
    """Dollars per token."""

    input: float
    read: float | None
    write: float | None
    write_long: float | None
    audio_differs: bool = False
    output: float | None = None
    own: bool = False
    """The user gave these, so they win over a charge that a response states."""
    output_kinds: tuple[tuple[str, float], ...] = ()
    """The kinds of output that have a rate of their own."""


class Measurement(Struct, frozen=True):
    """A reason is a code from `reasons`, and `None` where the figures are known."""

    state: str
    reason: str | None
    usage: Usage
    cost_reason: str | None
    fresh: int | None = None
    spent: float | None = None
    baseline: float | None = None
    """What the same input costs with no cache. It is `None` beside a known `spent` that no rates explain."""
    rates: Rates | None = None
    """Never rates that disagree with `spent`."""
    spent_at_most: float | None = None
    """Only where `spent` is not known: the input at the dearest rate that could apply to it."""
    output_usd: float | None = None
    """Every other figure in dollars is of the input."""
    output_reason: str | None = reasons.NO_OUTPUT_COUNT
    """Why `output_usd` is not known."""


def unmeasured(reason: str, usage: Usage | None = None, state: str = UNKNOWN) -> Measurement:
    return Measurement(state, reason, usage or Usage(), reason, output_reason=reason)
