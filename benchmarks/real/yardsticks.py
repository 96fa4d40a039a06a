"""What a trace's bills are set against. Each is worked out from the prompts and the sizes of their blocks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from benchmarks.pairs.script import Step
from cachemeter.simulator import LedgerRow
from cachemeter.simulator.models import SECONDS, ModelRules


def _prefixes(step: Step, row: LedgerRow) -> Iterator[tuple[int, int]]:
    """Each block's prefix, as a key and its tokens."""
    keys = accumulate(map(hash, step.prompt.blocks), lambda before, block: hash((before, block)))
    return zip(keys, row.block_ends, strict=True)


def clairvoyant_bill(steps: Sequence[Step], ledger: Sequence[LedgerRow], *, long_lifetime: bool) -> float:
    """No placement is cheaper: each block is bought as is best for its own future, with no limit on markers."""
    rules, uses = ledger[0].rules, defaultdict[tuple[int, int], list[float]](list)
    for step, row in zip(steps, ledger, strict=True):
        cacheable = [(0, 0), *(prefix for prefix in _prefixes(step, row) if prefix[1] >= rules.minimum)]
        for (_, start), (key, end) in pairwise(cacheable):
            uses[key, end - start].append(step.time)
    saved = sum(size * (len(times) - _cheapest(times, rules, long_lifetime)) for (_, size), times in uses.items())
    return sum(row.input for row in ledger) - saved


def _cheapest(times: Sequence[float], rules: ModelRules, long_lifetime: bool) -> float:
    """For one token that is sent at these times. The states are uncached, and cached for each lifetime."""
    write_prices = {SECONDS[rules.lifetime]: rules.write_price}
    if long_lifetime and rules.long_lifetime:
        write_prices[SECONDS[rules.long_lifetime]] = rules.long_write_price
    costs: dict[float, float] = {0: 0}
    for before, now in pairwise([times[0], *times]):
        best = min(costs.values())
        read = {lifetime: cost + rules.read_price for lifetime, cost in costs.items() if now - before < lifetime}
        costs = {
            lifetime: min(best + price, read.get(lifetime, best + price)) for lifetime, price in write_prices.items()
        }
        costs[0] = best + 1
    return min(costs.values())


def cost_of_upgrades(steps: Sequence[Step], ledger: Sequence[LedgerRow]) -> float:
    """What more it costs if a long write is also billed for the tokens before it that were only written short."""
    written_long, cost = set[int](), 0.0
    for step, row in zip(steps, ledger, strict=True):
        prefixes = list(_prefixes(step, row))
        written_long.difference_update(key for key, tokens in prefixes if tokens > row.read)
        if row.write_long:
            already = max((tokens for key, tokens in prefixes if key in written_long), default=0)
            cost += max(row.read - already, 0) * row.rules.long_write_price
            written_long.update(key for key, tokens in prefixes if tokens <= row.read + row.write_long)
    return cost
