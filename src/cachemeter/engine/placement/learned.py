"""Placement with no declarations: the chance that each place's prefix is read again, learned for each site.

Each place of a prompt that is not cached yet makes an *offer*: a prefix that the call could write. An offer *returns*
when a later prompt repeats it in time to read it. Fingerprints show that whether or not it got a marker, so nothing is
written just to learn.

A chance is returns over offers, with a *prior* mixed in. It is worked out twice. Offers of one *kind* share a place and
a situation, and start from a fixed prior. Within a kind, those of one size and turn start from the kind's chance. So
little evidence is pooled, and much is told apart.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from ...bounded import BoundedDict
from ...model.blocks import ASSISTANT, MEDIA
from ...model.capability import Capability
from ...model.shape import Shape
from .. import tuning
from ..history import Comparison
from ..ruler import Ruler
from . import relation as relations
from .kinds import Circumstances, Situation, make_offer, prior_of
from .relation import EARLIER_TURNS, REPEATED, TAIL, Place
from .reuse import Offer, PlacedOffers, Reuse


class Prospect(Struct, frozen=True):
    """A block that could carry a marker."""

    position: int
    name: str
    chance: float | None = None
    """That its prefix is read within the short lifetime. `None` inside a live entry, where nothing is written."""
    offer: Offer | None = None
    """`None` there too, and for a prefix that has just left with another call."""


class Outlook(Struct, frozen=True):
    """What the learner made of one prompt."""

    prospects: Sequence[Prospect] = ()
    """The shallowest comes first."""
    overlapped: PlacedOffers = ()
    planned_elsewhere: int = 0
    """How many leading blocks another engine with the same `Reuse` has planned to write, in time for this call."""


class Learner:
    def __init__(self, reuse: Reuse) -> None:
        self._reuse = reuse
        self._relations: BoundedDict[int, str] = BoundedDict(tuning.MOST_OFFERS)
        self._last_calls: BoundedDict[tuple[str, str], float] = BoundedDict(tuning.MOST_SITES)
        self._latest_tails: BoundedDict[tuple[str, str, bool], deque[Offer]] = BoundedDict(2 * tuning.MOST_SITES)
        """By site and model, and whether they open a conversation."""

    def outlook(self, prompt: Comparison, given: Circumstances) -> Outlook:
        """It first learns from what the prompt repeats."""
        capability = given.capability
        first_cacheable = _first_cacheable(prompt.shape, capability)
        if first_cacheable == prompt.shape.layout.length:
            return Outlook()
        returned, overlapped = self._reuse.count_returns(prompt, capability, would_wait=given.would_wait)
        situation = self._situation(prompt, given, bool(overlapped))
        lessons, just_left = self._reuse.lessons(prompt, capability), _just_left(prompt, overlapped)
        prospects, start = [], 0
        for place in _markable_places(prompt, situation.relation, given, first_cacheable):
            position, name = place.position, place.name
            if position <= given.cached_through:
                prospects.append(Prospect(position, name))
            elif position < just_left:
                prospects.append(Prospect(position, name, 0))
            else:
                stretch = range(start, position + 1)
                offer = make_offer(prompt, situation, name, stretch, lessons, returned)
                prior = prior_of(prompt, given, situation, place.chance, stretch)
                prospects.append(Prospect(position, name, offer.chance(prior, capability.lifetime_seconds), offer))
            start = position + 1
        elsewhere = (at + 1 for at, offer in returned if at >= prompt.known and offer.is_planned and offer.has_returned)
        return Outlook(prospects, overlapped, max(elsewhere, default=0))

    def sent(self, prompt: Comparison, outlook: Outlook, planned_through: int, capability: Capability) -> None:
        for prospect in outlook.prospects:
            if offer := prospect.offer:
                offer.is_planned = prospect.position <= planned_through
                self._reuse.watch(offer, capability)
                if prospect.position < outlook.planned_elsewhere:  # A live call's counts would show this read.
                    offer.decide(has_returned=True)
        if outlook.prospects and (last := outlook.prospects[-1]).offer and last.name == TAIL:
            self._tails(prompt, are_openings=prompt.shape.previous_tail() is None).append(last.offer)

    def answered(self, outlook: Outlook) -> None:
        for prospect in outlook.prospects:
            if prospect.offer:
                prospect.offer.is_answered = True

    def withdraw(self, outlook: Outlook) -> None:
        """The call failed, so its retry must not pass for a return."""
        for prospect in outlook.prospects:
            if prospect.offer:
                self._reuse.drop(prospect.offer)

    def note_read(self, prompt: Comparison, outlook: Outlook, read: int, ruler: Ruler) -> None:
        """A read of what we took for uncached shows workers that we don't see. They will read ours as often."""
        start = 0
        for prospect in outlook.prospects:
            offer, end = prospect.offer, ruler.tokens(prospect.position + 1)
            if read <= max((start + end) / 2, start + tuning.COUNT_ERROR_TOKENS) and offer:
                break
            if offer:
                offer.decide(has_returned=True)
            if offer and prospect.name == EARLIER_TURNS:
                self._credit_a_tail_like(prompt, prospect.position)
            start = end
        for position, earlier in outlook.overlapped:
            if read >= tuning.HIT_SHARE * ruler.tokens(position + 1):
                earlier.decide(has_returned=True)

    def _credit_a_tail_like(self, prompt: Comparison, position: int) -> None:
        """Another worker's tail, which ended at `position`, has returned. One of ours stands in for it."""
        was_opening = ASSISTANT not in prompt.shape.blocks.roles[:position]
        tails = self._tails(prompt, are_openings=was_opening)
        if stand_in := next((offer for offer in tails if not offer.has_returned), None):
            stand_in.decide(has_returned=True)

    def _tails(self, prompt: Comparison, *, are_openings: bool) -> deque[Offer]:
        key = prompt.site, prompt.model, are_openings
        if key not in self._latest_tails:
            self._latest_tails[key] = deque(maxlen=tuning.RECENT_PROMPTS)
        return self._latest_tails[key]

    def _situation(self, prompt: Comparison, given: Circumstances, overlaps: bool) -> Situation:
        head, site = prompt.shape.layout.system_end, (prompt.site, prompt.model)
        site_was_idle = prompt.time - self._last_calls.get(site, prompt.time) > given.capability.lifetime_seconds
        self._last_calls[site] = prompt.time
        after_a_pause = site_was_idle or prompt.known > max(prompt.repeated, head - 1)
        relation = relations.relation_of(prompt, self._relations, has_other_workers=given.has_other_workers)
        if relation not in relations.PLAIN:
            self._relations[prompt.number] = relation
        return Situation(relation, prompt.known < head, after_a_pause, overlaps)


def _first_cacheable(shape: Shape, capability: Capability) -> int:
    """The first block through which a prefix may reach the model's minimum. An image or a file can be of any size."""
    position = bisect_left(shape.blocks.ends, (capability.minimum_tokens or 0) * tuning.FEWEST_BYTES_PER_TOKEN)
    first_media = shape.blocks.kinds.find(MEDIA, 0, position)
    return position if first_media < 0 else first_media


def _just_left(prompt: Comparison, overlapped: PlacedOffers) -> int:
    """How many leading blocks left with another call a moment ago. To write them is that call's affair."""
    if not overlapped or prompt.time - overlapped[-1][1].time >= tuning.TOGETHER_SECONDS:
        return 0
    return prompt.known if prompt.closest_is_unanswered else overlapped[-1][0] + 1


def _markable_places(prompt: Comparison, relation: str, given: Circumstances, first_cacheable: int) -> list[Place]:
    """Each is moved back to a block that can carry a marker. Where two fall on one block, the first names it."""
    shape, places = prompt.shape, dict[int, Place]()
    for place in relations.places(prompt, relation, given.limit):
        position = shape.blocks.nearest_markable(min(place.position, given.limit - 1))
        if position is None or position < first_cacheable or position in places:
            continue
        if shape.layout.segment(position) in given.capability.fields:
            places[position] = place if position == place.position else Place(position, place.name, place.chance)
    if 0 <= given.cached_through < given.limit:
        places.setdefault(given.cached_through, Place(given.cached_through, REPEATED, tuning.LIKELY))
    return [places[position] for position in sorted(places)]
