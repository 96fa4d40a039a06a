"""One workload's bill under each way of placing markers."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from benchmarks.harness import Clock, instrumented
from benchmarks.placement.clairvoyant import Clairvoyant
from benchmarks.placement.workers import replay_on_workers
from benchmarks.placement.workloads import WORKLOADS, Arrival
from benchmarks.prompts import Call, Prompt
from benchmarks.targets import Target
from cachemeter.simulator import LedgerRow, SimulatedProvider
from cachemeter.simulator.models import SECONDS

NO_CACHING = "no caching"
FRAMEWORK_RULE = "tools + system + tail"
CACHEMETER = "cachemeter"
CLAIRVOYANT = "clairvoyant"
FIXED_RULES = {
    NO_CACHING: (),
    "tail only": ("tail",),
    "system only": ("system",),
    FRAMEWORK_RULE: ("tools", "system", "tail"),
}


@dataclass(frozen=True)
class Bills:
    """Each as a share of the uncached bill."""

    by_placement: dict[str, float]
    floor: float


def measure(target: Target, workload_name: str, seed: int, *, with_cachemeter: bool) -> Bills:
    workload = WORKLOADS[workload_name]
    arrivals = workload.arrivals(f"{workload_name} {seed}", SECONDS[target.rules.lifetime])
    prompts = [arrival.prompt for arrival in arrivals]
    ledgers = {
        rule: _replay(target, arrivals, (_by_rule(prompt, segments) for prompt in prompts))
        for rule, segments in FIXED_RULES.items()
    }
    if with_cachemeter and workload.processes > 1:
        ledgers[CACHEMETER] = replay_on_workers(target, arrivals)
    elif with_cachemeter:
        ledgers[CACHEMETER] = _replay(target, arrivals, map(Call, prompts), with_cachemeter=True)
    clairvoyant = Clairvoyant(target, arrivals, ledgers[NO_CACHING])
    foreseen = zip(prompts, clairvoyant.marks(), strict=True)
    ledgers[CLAIRVOYANT] = _replay(target, arrivals, (Call(*pair, implicit_breakpoint=False) for pair in foreseen))

    sizes = [row.input for row in ledgers[NO_CACHING]]
    for placement, ledger in ledgers.items():
        if [row.input for row in ledger] != sizes:
            raise RuntimeError(f"{placement} changed the prompts of {workload_name}, so its bill does not compare")
    shares = {placement: sum(row.bill for row in ledger) / sum(sizes) for placement, ledger in ledgers.items()}
    return Bills(shares, clairvoyant.floor() / sum(sizes))


def _by_rule(prompt: Prompt, segments: tuple[str, ...]) -> Call:
    return Call(prompt, prompt.ends(*segments), implicit_breakpoint="tail" in segments)


def _replay(
    target: Target, arrivals: Sequence[Arrival], calls: Iterable[Call], *, with_cachemeter: bool = False
) -> list[LedgerRow]:
    clock = Clock()
    start, provider = clock.now, SimulatedProvider(clock)
    send = target.connect(provider.handle)
    with instrumented(clock, "apply") if with_cachemeter else nullcontext():
        for arrival, call in zip(arrivals, calls, strict=True):
            clock.now = start + arrival.seconds
            send(call)
    return provider.ledger
