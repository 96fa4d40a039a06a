"""The cheapest placement for someone who knows every future call.

A call can read at most the longest markable prefix it shares with a call in the lifetime before it. Whatever it shares
beyond that with a call in the lifetime after it must be written now to be read then, and one read repays a write.
Billing exactly this gives a floor that no placement beats. ``marks`` turns it into at most four markers a call, so
replaying them shows how close a legal placement comes.
"""

from collections.abc import Sequence

from benchmarks.placement.workloads import Arrival
from benchmarks.prompts import Block
from benchmarks.targets import Target
from cachemeter.simulator import LedgerRow
from cachemeter.simulator.models import SECONDS
from cachemeter.simulator.prompt import MAX_MARKERS


class Clairvoyant:
    def __init__(self, target: Target, arrivals: Sequence[Arrival], uncached: Sequence[LedgerRow]) -> None:
        self._rules = target.rules
        self._uncached = uncached
        # For each call: the last block of the best prefix it can read, and the earlier calls that could leave it.
        self._reads: dict[int, tuple[int, list[int]]] = {}
        prompts = [arrival.prompt.blocks for arrival in arrivals]
        for reader, arrival in enumerate(arrivals):
            shared = {
                earlier: _last_shared_markable(target, prompts[earlier], prompts[reader])
                for earlier in range(reader)
                if arrival.seconds - arrivals[earlier].seconds < SECONDS[self._rules.lifetime]
            }
            block = max(shared.values(), default=-1)
            if block >= 0 and uncached[reader].block_ends[block] >= self._rules.minimum:
                self._reads[reader] = (block, [earlier for earlier in shared if shared[earlier] == block])

    def marks(self) -> list[frozenset[int]]:
        marks = [{self._reads[call][0]} if call in self._reads else set() for call in range(len(self._uncached))]
        # The longest prefixes are worth most, so they get the free markers first.
        for block, sources in sorted(self._reads.values(), reverse=True):
            if not any(block in marks[source] for source in sources):
                with_room = [source for source in sources if len(marks[source]) < MAX_MARKERS]
                if with_room:
                    marks[with_room[-1]].add(block)
        return [frozenset(blocks) for blocks in marks]

    def floor(self) -> float:
        read, needed = [0] * len(self._uncached), [0] * len(self._uncached)
        for reader, (block, sources) in self._reads.items():
            read[reader] = self._uncached[reader].block_ends[block]
            needed[sources[-1]] = max(needed[sources[-1]], read[reader])
        written = sum(max(0, until - start) for start, until in zip(read, needed, strict=True))
        total = sum(row.input for row in self._uncached)
        return total - sum(read) * (1 - self._rules.read_price) + written * (self._rules.write_price - 1)


def _last_shared_markable(target: Target, first: list[Block], second: list[Block]) -> int:
    last = -1
    for index, (block, other) in enumerate(zip(first, second, strict=False)):
        if block != other:
            break
        if target.can_mark(block):
            last = index
    return last
