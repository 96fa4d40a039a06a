"""The offers that are out, and what each site's earlier ones have shown. `learned` defines the terms."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import TypeAlias

from ...bounded import BoundedDict
from ...model.capability import Capability
from .. import tuning
from ..history import Comparison
from ..prefix_index import Keys
from .rates import LateReturns, Prior, Rate


@dataclass(slots=True, eq=False)
class Offer:
    key: int
    position: int
    """Both are of its prefix."""
    kind: Rate
    detail: Rate
    late: LateReturns
    size: int
    """The bytes that it would write under the long lifetime."""
    time: float
    """When its prefix was last sent."""
    is_watched: bool = False
    is_waiting: bool = False
    has_returned: bool = False
    is_answered: bool = False
    """Its call's response has been seen to start."""
    is_planned: bool = False
    """It was worth a write, whether or not its call was given markers."""

    def chance(self, prior: Prior, lifetime: float) -> float:
        of_its_kind = self.kind.chance(prior, self.time, lifetime)
        return self.detail.chance(Prior(of_its_kind, prior.weight, prior.patience), self.time, lifetime)

    def decide(self, *, has_returned: bool, seconds: float | None = None) -> None:
        """One that ran out of time can still turn out to have returned, on another worker."""
        for rate in self.kind, self.detail:
            if self.is_waiting:
                rate.count_decided(self.time)
            if has_returned and self.is_watched and not self.has_returned:
                rate.count_return(seconds)
        self.is_waiting, self.has_returned = False, self.has_returned or has_returned


PlacedOffers: TypeAlias = Sequence[tuple[int, Offer]]
"""Earlier offers, each with the position at which a new prompt repeats it. The shallowest comes first."""


@dataclass(slots=True)
class Lessons:
    """What one site's calls to one model have shown. It names no prefix, so it holds in any process."""

    lifetime: float
    rates: defaultdict[Hashable, Rate] = field(default_factory=lambda: defaultdict(Rate))
    late: defaultdict[Hashable, LateReturns] = field(default_factory=lambda: defaultdict(LateReturns))

    def offers(self) -> float:
        return sum(rate.decided + rate.waiting for rate in self.rates.values())

    def settled(self, now: float) -> "Lessons":
        copy = Lessons(self.lifetime)
        copy.rates.update((kind, rate.settled(now, self.lifetime)) for kind, rate in self.rates.items())
        copy.late.update((kind, replace(late)) for kind, late in self.late.items())
        return copy


class Reuse:
    def __init__(self) -> None:
        self._lessons: BoundedDict[tuple[str, str], Lessons] = BoundedDict(tuning.MOST_SITES)
        self._offers: BoundedDict[int, Offer] = BoundedDict(tuning.MOST_OFFERS)
        self._waiting: defaultdict[float, deque[tuple[float, Offer]]] = defaultdict(deque)
        """With their deadlines. Each lifetime has a queue of its own, which is then in order."""
        self._latest_time = 0.0
        self._continued_on_server: BoundedDict[tuple[str, str], None] = BoundedDict(tuning.MOST_SITES)
        """By wire and model, since a conversation is often opened at one site and continued at another."""

    def note_held_prompt(self, prompt: Comparison) -> None:
        self._continued_on_server[prompt.shape.wire, prompt.model] = None

    def can_see_returns(self, prompt: Comparison) -> bool:
        """A call that names an earlier response reads that one's prompt without repeating it."""
        return (prompt.shape.wire, prompt.model) not in self._continued_on_server

    def lessons(self, prompt: Comparison, capability: Capability) -> Lessons:
        key = prompt.site, prompt.model
        if key not in self._lessons:
            self._lessons[key] = Lessons(capability.lifetime_seconds)
        return self._lessons[key]

    def learn_from(self, other: "Reuse") -> None:
        """Take over its lessons, for each site of which it has seen more."""
        for key in other._continued_on_server:
            self._continued_on_server[key] = None
        for key, lessons in other._lessons.items():
            if key not in self._lessons or lessons.offers() > self._lessons[key].offers():
                self._lessons[key] = lessons.settled(other._latest_time)

    def count_returns(
        self, prompt: Comparison, capability: Capability, *, would_wait: bool
    ) -> tuple[PlacedOffers, PlacedOffers]:
        """The offers that the prompt repeats: those that returned, and those whose responses were not seen to start."""
        self._give_up_on_overdue(prompt.time)
        returned: list[tuple[int, Offer]] = []
        overlapped: list[tuple[int, Offer]] = []
        for offer in sorted(self._offers_for(prompt.prefix_keys), key=attrgetter("position")):
            is_too_soon = offer.is_waiting and not offer.is_answered and not would_wait
            (overlapped if is_too_soon else returned).append((offer.position, offer))
        goes_on = prompt.extends_closest and prompt.new_turns > 0
        turns = prompt.new_turns if goes_on else 1  # Each turn that we missed renewed the entry, on another worker.
        if returned:
            (position, offer), blocks = returned[-1], prompt.shape.blocks
            # A pause among turns that we missed came, on average, when the conversation had half of them.
            bytes_at_pause = blocks.ends[position] + (blocks.ends[-1] - blocks.ends[position]) * (turns - 1) // (
                2 * turns
            )
            expired_bytes = max(bytes_at_pause - blocks.bytes_before(prompt.repeated), 0)
            offer.late.count_return(expired_bytes, prompt.time - offer.time, turns, capability)
        for position, offer in returned:
            seconds = prompt.time - offer.time
            offer.decide(has_returned=seconds < turns * capability.lifetime_seconds, seconds=seconds)
            if goes_on and position >= prompt.shape.layout.system_end:
                self.drop(offer)  # This turn's own offer takes its place.
            else:
                self._keep(offer, prompt.time)  # It may yet come back late.
        return returned, overlapped

    def _offers_for(self, keys: Keys) -> list[Offer]:
        """It goes through whichever are fewer, since a process may serve one long conversation or many short ones."""
        if len(self._offers) < len(keys):
            return [
                each for each in self._offers.values() if each.position < len(keys) and keys[each.position] == each.key
            ]
        return [self._offers[key] for key in self._offers.keys() & keys]

    def watch(self, offer: Offer, capability: Capability) -> None:
        """With no room, it goes unwatched. To drop an old one instead would count only the quick returns."""
        queue = self._waiting[capability.lifetime_seconds]
        if len(queue) < tuning.MOST_OFFERS:
            offer.is_watched = offer.is_waiting = True
            offer.kind.count_offer(offer.time)
            offer.detail.count_offer(offer.time)
            offer.late.count_offer(offer.size)
            queue.append((offer.time + capability.lifetime_seconds, offer))
            self._keep(offer, offer.time)

    def drop(self, offer: Offer) -> None:
        """If it was still waiting, it counts for nothing."""
        if self._offers.get(offer.key) is offer:
            del self._offers[offer.key]
        if offer.is_waiting:
            offer.is_waiting = False
            offer.kind.withdraw(offer.time)
            offer.detail.withdraw(offer.time)

    def _keep(self, offer: Offer, now: float) -> None:
        offer.time = now
        self._offers[offer.key] = offer
        self._offers.move_to_end(offer.key)

    def _give_up_on_overdue(self, now: float) -> None:
        self._latest_time = now
        for queue in self._waiting.values():
            while queue and (queue[0][0] <= now or not queue[0][1].is_waiting):
                _, offer = queue.popleft()
                offer.decide(has_returned=False)
