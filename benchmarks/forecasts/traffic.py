"""The traffic to forecast. A step's thread is its conversation."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

from benchmarks import traces
from benchmarks.harness import START_OF_2027
from benchmarks.pairs.script import HEAD, TAIL, Step
from benchmarks.placement.workloads import WORKLOADS
from benchmarks.prompts import Prompt, user
from benchmarks.writer import Writer

UNMARKED, WELL_MARKED = frozenset[str](), frozenset({HEAD, TAIL})


def step(prompt: Prompt, seconds: float, thread: int, *, overlaps_previous: bool = False) -> Step:
    return Step(
        prompt, time=START_OF_2027 + seconds, thread=thread, marks=UNMARKED, overlaps_previous=overlaps_previous
    )


def marked(steps: Iterable[Step]) -> list[Step]:
    return [replace(each, marks=WELL_MARKED) for each in steps]


def placement(name: str, seed: int, lifetime: float) -> list[Step]:
    """Only where a conversation keeps its first message is the thread right."""
    arrivals = WORKLOADS[name].arrivals(f"{name} {seed}", lifetime)
    return [step(each.prompt, each.seconds, hash(each.prompt.messages[0])) for each in arrivals]


def trace(folder: Path, name: str, most_calls: int | None) -> list[Step]:
    arrivals = traces.load(folder, name, most_calls=most_calls)
    return [step(each.prompt, each.seconds, hash(each.conversation)) for each in arrivals]


def with_pings(steps: list[Step], most: int, interval: float) -> list[Step]:
    """An idle conversation's last request is sent again, at most so many times."""
    pings = []
    for _, conversation in groupby(sorted(steps, key=lambda each: each.thread), key=lambda each: each.thread):
        calls = list(conversation)
        for call, until in zip(calls, [*(each.time for each in calls[1:]), float("inf")], strict=True):
            times = (call.time + number * interval for number in range(1, most + 1))
            pings += [replace(call, time=time, overlaps_previous=False) for time in times if time < until]
    return sorted([*steps, *pings], key=lambda each: each.time)


def _fan_outs(writer: Writer) -> Iterator[Step]:
    """Ten questions at once on each document, so that none can read what another writes."""
    head = Prompt(system=(writer.text(50, 300),))
    for batch in range(8):
        document = writer.text(3000, 8000)
        for number in range(10):
            prompt = head.then(user(document, writer.text(10, 80)))
            yield step(prompt, 40 * batch + number / 100, 10 * batch + number, overlaps_previous=number > 0)


def _sparse_calls(writer: Writer) -> Iterator[Step]:
    """Each comes long after the longest lifetime."""
    head = Prompt(system=(writer.text(2000, 5000),))
    return (step(head.then(writer.question()), 9000 * number, number) for number in range(30))


def _marked_well(writer: Writer) -> Iterator[Step]:
    """Chats with no pauses, whose application marks the system prompt and the tail."""
    head = Prompt(system=(writer.text(2000, 5000),))
    prompts = ((thread, prompt) for thread in range(20) for prompt in writer.chat(head, writer.between(3, 10)))
    steps = (step(prompt, 15 * number, thread) for number, (thread, prompt) in enumerate(prompts))
    return iter(marked(islice(steps, 60)))


DONT: dict[str, Callable[[Writer], Iterator[Step]]] = {
    "fan-outs": _fan_outs,
    "sparse-calls": _sparse_calls,
    "marked-well": _marked_well,
}
"""Traffic on which no change pays."""
