"""Search seeded random traffic, in one process of 1 to 100 calls, for bills that `apply` raises."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from benchmarks.harness import START_OF_2027, Clock, instrumented, print_table, verdict
from benchmarks.pairs.script import HEAD, TAIL, Step
from benchmarks.pairs.stage import send_straight, send_through_sdk
from benchmarks.pairs.wires import WIRES, Wire
from benchmarks.prompts import Prompt, user
from benchmarks.writer import Writer
from cachemeter.simulator import SimulatedProvider

MOST_FOR_GOOD_MARKERS = 1.03
MOST_PROMPTS_WASTED = 40
RULES = frozenset[str](), frozenset({HEAD}), frozenset({TAIL}), frozenset({HEAD, TAIL})


class Habits(NamedTuple):
    calls: int
    system_tokens: int
    message_tokens: int
    new_system: float
    """The chance that a new conversation has a system prompt of its own."""
    goes_on: float
    asks_again: float
    """The chances that a call is followed by a further turn, or by another question on the same text."""
    at_once: int
    """Conversations in progress."""
    fan_out: int
    seconds: float
    """Between calls, on average."""

    @staticmethod
    def drawn(writer: Writer) -> "Habits":
        choice = writer.random.choice
        return Habits(
            calls=choice((1, 2, 3, 5, 10, 20, 50, 100)),
            system_tokens=choice((100, 1500, 4000)),
            message_tokens=choice((100, 1500, 5000)),
            new_system=choice((0, 0, 0.3, 1)),
            goes_on=choice((0, 0, 0.1, 0.25, 0.5, 0.9)),
            asks_again=choice((0, 0, 0, 0.15, 0.6)),
            at_once=choice((1, 3, 10)),
            fan_out=choice((1, 1, 1, 6)),
            seconds=choice((0.1, 5, 30, 200, 1000)),
        )


class Finding(NamedTuple):
    """Bills in base-price tokens."""

    seed: int
    habits: Habits
    without: float
    applied: float
    mean_prompt: float

    @property
    def ratio(self) -> float:
        return self.applied / self.without

    @property
    def prompts_wasted(self) -> float:
        """The loss, as so many prompts written for nothing at a premium of a quarter."""
        return (self.applied - self.without) / (self.mean_prompt / 4)


def _prompts(writer: Writer, habits: Habits) -> Iterator[Prompt]:
    def text(tokens: int) -> str:
        return writer.text(tokens * 3 // 4, tokens * 5 // 4)

    def opening() -> Prompt:
        system = text(habits.system_tokens) if writer.chance(habits.new_system) else shared
        return Prompt(system=(system,)).then(user(text(habits.message_tokens), text(30)))

    shared = text(habits.system_tokens)
    in_progress = [opening() for _ in range(habits.at_once)]
    while True:
        index = writer.random.randrange(habits.at_once)
        yield (prompt := in_progress[index])
        if writer.chance(habits.goes_on):
            in_progress[index] = prompt.then(writer.reply(), user(text(habits.message_tokens), text(30)))
        else:
            in_progress[index] = _asked_again(writer, prompt) if writer.chance(habits.asks_again) else opening()


def _asked_again(writer: Writer, prompt: Prompt) -> Prompt:
    *earlier, last = prompt.messages
    return replace(prompt, messages=(*earlier, user(last.parts[0], writer.text(20, 40))))


def _steps(writer: Writer, habits: Habits) -> Iterator[Step]:
    now = START_OF_2027
    for prompt in _prompts(writer, habits):
        now += writer.random.expovariate(1 / habits.seconds)
        yield Step(prompt, time=now, marks=RULES[0])
        for _ in range(habits.fan_out - 1):
            yield Step(_asked_again(writer, prompt), time=now, marks=RULES[0], overlaps_previous=True)


def try_traffic(wire: Wire, seed: int, *, marks_well: bool) -> Finding | None:
    """An application that `marks_well` has the fixed rule that is cheapest for it. `None` if that is no marker."""
    habits = Habits.drawn(writer := Writer(f"search {seed}", "prose"))
    steps = list(islice(_steps(writer, habits), habits.calls))
    versions = [[replace(step, marks=rule) for step in steps] for rule in (RULES if marks_well else RULES[:1])]
    ledgers = [send_straight(wire, each, SimulatedProvider(clock := Clock()), clock) for each in versions]
    without, best = min((sum(row.bill for row in ledger), index) for index, ledger in enumerate(ledgers))
    if marks_well and not best:
        return None
    with instrumented(clock := Clock(), "apply"):
        applied = sum(row.bill for row in send_through_sdk(wire, versions[best], SimulatedProvider(clock), clock))
    return Finding(seed, habits, without, applied, sum(row.input for row in ledgers[0]) / len(steps))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(10_000, 11_000), metavar=("START", "STOP"))
    parser.add_argument("--wire", choices=WIRES, default="anthropic")
    options = parser.parse_args()
    marked, unmarked = (
        [each for seed in range(*options.seeds) if (each := try_traffic(WIRES[options.wire], seed, marks_well=well))]
        for well in (True, False)
    )
    groups = {"marks well": marked, "no markers": unmarked}
    groups |= {
        f"no markers, {calls} calls": [each for each in unmarked if each.habits.calls == calls]
        for calls in (1, 10, 100)
    }
    print("The bill with `apply` over the bill without it, on the simulated provider.\n")
    print_table(
        ["application", "cases", "mean", "over 1.03", "worst", "its traffic"],
        (_row(name, found) for name, found in groups.items() if found),
    )
    worst, wasted = max(each.ratio for each in marked), max(each.prompts_wasted for each in unmarked)
    return verdict(
        {
            f"With good markers the worst ratio is {worst:.3f}": worst <= MOST_FOR_GOOD_MARKERS,
            f"With none, at most {wasted:.0f} prompts are written for nothing": wasted <= MOST_PROMPTS_WASTED,
        }
    )


def _row(name: str, found: list[Finding]) -> list[str]:
    worst, ratios = max(found, key=lambda each: each.ratio), [each.ratio for each in found]
    over = sum(ratio > MOST_FOR_GOOD_MARKERS for ratio in ratios)
    mean, traffic = sum(ratios) / len(ratios), f"seed {worst.seed}: {worst.habits}"
    return [name, str(len(found)), f"{mean:.3f}", str(over), f"{worst.ratio:.3f}", traffic]


if __name__ == "__main__":
    sys.exit(main())
