"""Which offers are counted together, and what is believed of each before any has come back."""

from msgspec import Struct

from ...model.blocks import MEDIA
from ...model.capability import Capability
from .. import tuning
from ..history import Comparison
from .rates import LateReturns, Prior
from .relation import FOLLOWS, JOINS, TAIL
from .reuse import Lessons, Offer, PlacedOffers


class Circumstances(Struct, frozen=True):
    """What the learner is told of a call, apart from its prompt."""

    capability: Capability
    cached_through: int
    limit: int
    """How many leading blocks may be marked."""
    has_other_workers: bool
    would_wait: bool
    """Had an earlier call been writing its prefix, it would have been held until it could read that."""


class Situation(Struct, frozen=True):
    """What a call's offers have in common. With the name of its place, it is an offer's kind."""

    relation: str
    has_new_head: bool
    after_a_pause: bool
    overlaps_another_call: bool


def make_offer(
    prompt: Comparison, situation: Situation, name: str, stretch: range, lessons: Lessons, returned: PlacedOffers
) -> Offer:
    """`stretch` is the blocks from the place before it through its own."""
    size_class = prompt.shape.blocks.bytes_in(stretch).bit_length() // tuning.DOUBLINGS_PER_SIZE_CLASS
    # Conversations of one length all end together, so their tails are told apart by the turn.
    is_later_tail = situation.relation == FOLLOWS and name == TAIL
    turn = min(len(prompt.shape.layout.message_starts) // 2, tuning.DEEPEST_LEARNED_TURN) if is_later_tail else 0
    late, size = _late_returns(prompt, situation, name, stretch, lessons, returned)
    kind, detail = lessons.rates[situation, name], lessons.rates[situation, name, size_class, turn]
    return Offer(prompt.prefix_keys[stretch[-1]], stretch[-1], kind, detail, late, size, prompt.time)


def _late_returns(
    prompt: Comparison, situation: Situation, name: str, stretch: range, lessons: Lessons, returned: PlacedOffers
) -> tuple[LateReturns, int]:
    """Where an offer's late returns are counted, and the bytes that it would have to write long for them."""
    blocks, goes_on = prompt.shape.blocks, situation.relation in (FOLLOWS, JOINS)
    if goes_on and prompt.new_turns > 1 and name != TAIL:  # Other workers have written it, as we will the tail.
        return lessons.late[FOLLOWS, TAIL], 0
    late = lessons.late[FOLLOWS if goes_on else situation.relation, name]
    # To outlast a pause, a conversation needs all its turns written long, also those that came before this kind's.
    written = max((at + 1 for at, earlier in returned if earlier.late is late and at < stretch.stop), default=0)
    start = written or min(stretch.start, prompt.shape.layout.system_end)
    return late, blocks.bytes_in(range(start, stretch.stop))


def prior_of(prompt: Comparison, given: Circumstances, situation: Situation, chance: float, stretch: range) -> Prior:
    """`chance` is that of the offer's place."""
    shape, patience = prompt.shape, _patience(prompt, stretch, has_other_workers=given.has_other_workers)
    may_be_of_a_fan_out = given.would_wait and stretch.stop <= prompt.repeated
    if shape.markers and not may_be_of_a_fan_out:  # The application has chosen, so any change needs evidence.
        if given.capability.implicit_breakpoint and shape.implicit:  # Its choice is to write everything.
            return Prior(tuning.LIKELY, tuning.PRIOR_WEIGHT, max(patience, tuning.PATIENCE_WITH_OWN_MARKERS))
        return Prior(tuning.UNLIKELY, tuning.FIRM_PRIOR_WEIGHT, patience)
    if situation.after_a_pause:
        return Prior(min(chance, tuning.UNSURE), tuning.PRIOR_WEIGHT, patience)
    if stretch.stop <= shape.layout.system_end and prompt.resembles_earlier:  # The gate will say that it never repeats.
        return Prior(chance, tuning.PRIOR_WEIGHT, max(patience, tuning.FLOOR_AFTER_CALLS))
    if stretch.stop <= shape.layout.system_end:
        # A head is written to be used again. The less else is new, the more the call looks like another tenant's.
        share_of_head = shape.blocks.bytes_before(shape.layout.system_end) / shape.blocks.ends[-1]
        return Prior(chance, tuning.FIRM_PRIOR_WEIGHT, max(patience, share_of_head * tuning.MOST_PATIENCE))
    return Prior(chance, tuning.PRIOR_WEIGHT, patience)


def _patience(prompt: Comparison, stretch: range, *, has_other_workers: bool) -> float:
    blocks, closest = prompt.shape.blocks, prompt.closest
    if not prompt.new_turns:  # Many may start together, and the less each would write, the more can be waited for.
        at_stake = range(min(stretch.start, prompt.known), stretch.stop)
        may_be_huge = MEDIA in blocks.kinds[at_stake.start : at_stake.stop]
        bytes_at_stake = blocks.ends[-1] if may_be_huge else blocks.bytes_in(at_stake)
        patience = min(tuning.PROMPTS_AT_STAKE * blocks.ends[-1] / bytes_at_stake, tuning.MOST_PATIENCE)
    else:  # Other workers' returns show only while they go on writing, so to give up can be for good.
        patience = tuning.MOST_PATIENCE if has_other_workers else tuning.PATIENCE_FOR_A_TURN
    if closest and prompt.known > prompt.shape.layout.system_end:  # It took so many calls to come back last time.
        return max(patience, tuning.PATIENCE_ROUNDS * (prompt.number - closest.number))
    return patience
