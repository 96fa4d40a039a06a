"""Agent loops with 12 tools, a system prompt of 12 kB, and tool results of 0.4 to 3.6 kB, one to three a turn."""

from collections.abc import Iterator
from itertools import chain

from benchmarks.fleet.workers import Job
from benchmarks.harness import START_OF_2027
from benchmarks.pairs.script import HEAD, TAIL, Step
from benchmarks.prompts import Prompt
from benchmarks.writer import Writer


def agent_loops(conversations: int, turns: int, marks: frozenset[str] = frozenset({HEAD, TAIL})) -> Iterator[Job]:
    """They run side by side, a turn of each about every ten seconds."""
    writer = Writer("agent loops", "code")
    head = Prompt(writer.tools(12), (Writer("system", "prose").text(3000, 3000),))
    loops = [writer.agent_loop(head, turns) for _ in range(conversations)]
    for number, prompt in enumerate(chain.from_iterable(zip(*loops, strict=True))):
        yield Job("agent", Step(prompt, time=START_OF_2027 + 10 * number / conversations, marks=marks))
