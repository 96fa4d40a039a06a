"""How often one kind of offer comes back, estimated while many of those offers are still out."""

from dataclasses import dataclass, replace

from msgspec import Struct

from ...model.capability import Capability
from .. import tuning


class Prior(Struct, frozen=True):
    """What is believed of an offer before there is evidence."""

    chance: float
    weight: float
    """As so many offers."""
    patience: float
    """How many offers in a row may fail to come back before the belief is given up."""


@dataclass(slots=True, eq=False)
class Rate:
    """Recent offers weigh most."""

    decided: float = 0
    returned: float = 0
    """Offers that came back or ran out of time, and those of them that came back."""
    waiting: int = 0
    waiting_since: float = 0
    """Offers that may still come back, and the sum of the times at which they were made."""
    drought: int = 0
    longest_drought: float = 0
    """Offers since the last return, and the most that have lately passed between two returns."""
    slowest_return: float | None = None
    """In seconds, lately."""

    def count_offer(self, now: float) -> None:
        self.waiting += 1
        self.waiting_since += now
        self.drought += 1

    def withdraw(self, offered_at: float) -> None:
        self._stop_waiting(offered_at)
        self.drought = max(self.drought - 1, 0)

    def count_decided(self, offered_at: float) -> None:
        self._stop_waiting(offered_at)
        self.decided = self.decided * tuning.EVIDENCE_KEPT + 1
        self.returned *= tuning.EVIDENCE_KEPT

    def count_return(self, seconds: float | None) -> None:
        """`seconds` is how long it took, if that was seen."""
        self.returned += 1
        if seconds is not None:
            self.slowest_return = max(seconds, (self.slowest_return or 0) * tuning.EVIDENCE_KEPT)
        self.longest_drought = max(self.drought, self.longest_drought * tuning.EVIDENCE_KEPT)
        self.drought = 0

    def chance(self, prior: Prior, now: float, lifetime: float) -> float:
        """A busy site makes thousands of offers in one lifetime, so a long drought counts before any of it is due."""
        offers = self.decided + self._waited(now, lifetime)
        chance = min((self.returned + prior.chance * prior.weight) / (offers + prior.weight), 1)
        has_dried_up = self.drought >= max(prior.patience, tuning.PATIENCE_ROUNDS * self.longest_drought, 1)
        return min(chance, 1 / self.drought) if has_dried_up else chance

    def settled(self, now: float, lifetime: float) -> "Rate":
        """A copy for someone who cannot see whether the waiting offers come back."""
        offers = self.decided + self._waited(now, lifetime)
        return replace(self, decided=offers, waiting=0, waiting_since=0)

    def _waited(self, now: float, lifetime: float) -> float:
        """One that has waited a third of the time that returns take counts as a third of one that never came back."""
        allowed = (
            lifetime if self.slowest_return is None else min(tuning.PATIENCE_ROUNDS * self.slowest_return, lifetime)
        )
        waited = max(self.waiting * now - self.waiting_since, 0)
        return self.waiting if waited >= self.waiting * allowed else waited / allowed

    def _stop_waiting(self, offered_at: float) -> None:
        self.waiting -= 1
        self.waiting_since = self.waiting_since - offered_at if self.waiting else 0


@dataclass(slots=True, eq=False)
class LateReturns:
    """Bytes that came back after the short lifetime and within the long one, against the bytes that were offered."""

    offered: float = 0
    returned: float = 0
    turn_seconds: float | None = None
    """The usual time between two calls of a conversation, pauses apart."""

    def count_return(self, size: int, seconds: float, turns: int, capability: Capability) -> None:
        """Other workers served all but the last of the `turns`. The time that those don't explain was a pause."""
        per_turn = seconds / turns
        usual = per_turn if self.turn_seconds is None else self.turn_seconds
        pause = seconds - (turns - 1) * usual
        if pause < capability.lifetime_seconds:
            self.turn_seconds = usual + (per_turn - usual) / tuning.RECENT_PROMPTS
        elif pause < turns * (capability.long_lifetime_seconds or 0):
            self.returned += size

    def count_offer(self, size: int) -> None:
        self.offered = self.offered * tuning.LATE_EVIDENCE_KEPT + size
        self.returned *= tuning.LATE_EVIDENCE_KEPT

    def per_byte(self) -> float:
        """It can be above one, since a prefix can outlast many pauses."""
        return self.returned / (self.offered or 1)
