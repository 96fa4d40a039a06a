"""How a call relates to earlier ones, and the places at which a later prompt may part from it."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from .. import tuning
from ..history import Comparison

OPENS = "opens"  # No message in it has been seen.
ASKS = "asks"  # A new question follows known messages.
FOLLOWS = "follows"  # A further turn follows a whole earlier prompt.
FORKS = "forks"  # A further turn follows an earlier prompt without its end.
FORKS_AGAIN = "forks again"  # It forks, and the call that it continues was not plain either.
JOINS = "joins"  # It has earlier turns that the engine never saw.
BREAKS = "breaks"  # Known turns stand behind a changed prefix.
BREAKS_AGAIN = "breaks again"  # It breaks, and so did the call that it continues.
PLAIN = OPENS, ASKS, FOLLOWS

REPEATED, TAIL, SYSTEM_PROMPT = "repeated prefix", "conversation tail", "system prompt"
EARLIER_TURNS = "earlier turns"


class Place(Struct, frozen=True):
    position: int
    name: str
    chance: float
    """The chance of reuse that a site starts with for such a place."""


def relation_of(prompt: Comparison, earlier: Mapping[int, str], *, has_other_workers: bool) -> str:
    """`earlier` has the relations of earlier calls, by number, apart from the `PLAIN` ones."""
    head, closest = prompt.shape.layout.system_end, prompt.closest
    if not prompt.new_turns:
        return ASKS if prompt.known > head else OPENS
    if prompt.extends_closest:
        return FOLLOWS
    if closest and prompt.known > max(head, closest.known) and prompt.new_turns == 1:
        return FORKS_AGAIN if closest.number in earlier else FORKS
    own = prompt.shape.blocks.fingerprints
    continued = next((other for other in prompt.relatives if other.shape.blocks.fingerprints[-1] in own), None)
    if continued is None or has_other_workers:  # Among several workers, it is more likely another chat's canned turn.
        return JOINS
    return BREAKS_AGAIN if earlier.get(continued.number) in (BREAKS, BREAKS_AGAIN) else BREAKS


def _prior(relation: str) -> float:
    if relation == BREAKS_AGAIN:
        return tuning.UNLIKELY
    return tuning.UNSURE if relation in (ASKS, BREAKS) else tuning.LIKELY


def places(prompt: Comparison, relation: str, limit: int) -> Iterator[Place]:
    """`limit` is how many leading blocks may be marked."""
    head, prior = prompt.shape.layout.system_end, _prior(relation)
    yield Place(prompt.known - 1, REPEATED, tuning.LIKELY)
    if prompt.known >= head:
        yield Place(head - 1, SYSTEM_PROMPT, tuning.LIKELY)
    else:
        yield Place(head - 1, SYSTEM_PROMPT, max(prior, tuning.UNSURE))
    previous_tail = prompt.shape.previous_tail() if prompt.new_turns else None
    if relation in (FOLLOWS, JOINS) and previous_tail is not None and previous_tail >= prompt.known:
        yield Place(previous_tail, EARLIER_TURNS, prior)
    if prompt.known >= limit or relation == FOLLOWS:
        yield Place(limit - 1, TAIL, prior)
        return
    if prompt.known < head:
        yield from _in_a_new_head(prompt, prior)
    yield from _in_new_messages(prompt, relation, limit, prior)


def _in_a_new_head(prompt: Comparison, prior: float) -> Iterator[Place]:
    layout = prompt.shape.layout
    yield Place(layout.tools_end - 1, "tools", tuning.LIKELY)
    system_blocks = range(layout.tools_end, layout.system_end)
    if len(system_blocks) > 1:
        yield Place(max(system_blocks, key=prompt.shape.blocks.size), "main system block", prior)


def _in_new_messages(prompt: Comparison, relation: str, limit: int, prior: float) -> Iterator[Place]:
    layout = prompt.shape.layout
    starts = layout.message_starts
    if relation in (FORKS, FORKS_AGAIN) and prompt.closest:
        _, first_new_message, _ = layout.place(prompt.known)
        abandoned = len(prompt.closest.shape.layout.message_starts) - first_new_message
        if 0 < abandoned <= len(starts):
            yield Place(starts[-abandoned] - 1, "carried-over history", prior)
        prior = tuning.UNLIKELY if relation == FORKS_AGAIN else tuning.UNSURE  # One fork may be a retry or an edit.
    yield Place(limit - 1, TAIL, prior)
    if starts:
        yield Place(starts[-1] - 1, "history before the last message", prior)
        if limit - starts[-1] > 1:
            yield Place(limit - 2, "last message before its final block", prior)
            yield Place(starts[-1], "first block of the last message", prior)
