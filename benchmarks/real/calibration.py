"""The planner's chances, against how often those prefixes really came back within the lifetime."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cachemeter.engine.core import Flight
from cachemeter.model.result import Result
from cachemeter.model.shape import Shape
from cachemeter.wires.prompt import Prompt


class Guess(NamedTuple):
    chance: float
    size: int
    came_back: bool


class Guesses:
    """It watches a process's calls."""

    def __init__(self) -> None:
        self._flights: list[Flight] = []

    def read(self, prompt: Prompt, shape: Shape) -> None:
        pass

    def sent(self, flight: Flight) -> None:
        self._flights.append(flight)

    def ended(self, flight: Flight, result: Result) -> None:
        pass

    def judged(self) -> Iterator[Guess]:
        """Those of the trace's last lifetime are left out, since it ends before they are settled."""
        next_use: dict[int, float] = defaultdict(lambda: float("inf"))
        for flight in reversed(self._flights):
            if flight.plan is None:
                continue
            prompt, start = flight.plan.prompt, 0
            deadline = flight.time + flight.request.target.capability.lifetime_seconds
            for prospect in flight.plan.outlook.prospects:
                position, chance = prospect.position, prospect.chance
                if prospect.offer and chance is not None and deadline <= self._flights[-1].time:
                    size = prompt.shape.blocks.bytes_in(range(start, position + 1))
                    yield Guess(chance, size, next_use[prompt.prefix_keys[position]] < deadline)
                start = position + 1
            next_use.update(dict.fromkeys(prompt.prefix_keys, flight.time))


def by_decile(guesses: list[Guess]) -> list[tuple[float, float]]:
    """Predicted and real reuse in each tenth of the guesses, from the lowest."""
    ranked, count = sorted(guesses, key=lambda each: each.chance), len(guesses)
    tenths = [ranked[count * tenth // 10 : count * (tenth + 1) // 10] for tenth in range(10)]
    return [mean([each._replace(size=1) for each in tenth]) for tenth in tenths]


def mean(guesses: list[Guess]) -> tuple[float, float]:
    """Predicted and real reuse, weighted by size."""
    total = sum(each.size for each in guesses) or 1
    predicted = sum(each.chance * each.size for each in guesses) / total
    return predicted, sum(each.size for each in guesses if each.came_back) / total
