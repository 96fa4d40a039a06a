"""Traffic that uses the cache as well as it can be used, so that any alarm about it is false."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.prompts import Call, Prompt, user
from benchmarks.targets import Target
from benchmarks.writer import Writer


@dataclass(frozen=True)
class HealthyCall:
    kind: str
    call: Call
    gap: float
    reusable_blocks: int
    """How many leading blocks an earlier call left in the cache."""


# An actor yields calls, each with its number of reusable blocks.
Actor = Iterator[tuple[Call, int]]


def healthy_traffic(writer: Writer, target: Target) -> Iterator[HealthyCall]:
    """Actors take turns in shuffled rounds, which are short enough that nothing in use expires."""
    actors = [(kind, start(writer, target)) for kind, start in _ACTORS.items()]
    while True:
        for index in writer.random.sample(range(len(actors)), len(actors)):
            kind, actor = actors[index]
            if not (step := next(actor, None)):
                actors[index] = (kind, actor := _ACTORS[kind](writer, target))
                step = next(actor)
            yield HealthyCall(kind, step[0], writer.random.uniform(0.2, 5), step[1])


def _system(writer: Writer, target: Target) -> str:
    return writer.text(target.rules.minimum * 3 // 2, target.rules.minimum * 5 // 2)


def _conversation(writer: Writer, prompts: Iterator[Prompt], reusable: int, *, wander: bool = False) -> Actor:
    for prompt in prompts:
        marks = prompt.ends("system", "tail")
        if wander:
            others = sorted(set(range(len(prompt.blocks))) - marks)
            marks |= frozenset(writer.random.sample(others, min(len(others), writer.between(0, 2))))
        top_level = wander and writer.chance(0.5)
        yield Call(prompt, marks, top_level_marker=top_level, stream=writer.chance(0.3)), reusable
        reusable = len(prompt.blocks)


def _agent_loops(writer: Writer, target: Target, *, wander: bool = False) -> Actor:
    head = Prompt(writer.tools(writer.between(2, 8)), (_system(writer, target),))
    for run in range(writer.between(1, 4)):
        prompts = writer.agent_loop(head, writer.between(3, 12))
        yield from _conversation(writer, prompts, len(head.blocks) if run else 0, wander=wander)


def _tenants(writer: Writer, target: Target) -> Actor:
    """One product: its tenants share a few small tools and an opening line, and write the rest themselves."""
    tools, opening = writer.tools(writer.between(0, 3), 20, 60), writer.text(10, 40)
    heads = [Prompt(tools, (opening + _system(writer, target),)) for _ in range(writer.between(2, 5))]
    for visit in range(writer.between(1, 3)):
        chats = [_conversation(writer, writer.chat(head, 4), len(head.blocks) if visit else 0) for head in heads]
        for turn in zip(*chats, strict=True):
            yield from turn


def _one_shot_questions(writer: Writer, target: Target) -> Actor:
    head, longest = Prompt(system=(_system(writer, target),)), writer.random.choice((40, 400, 3000))
    segments = writer.random.choice((("system",), ("system", "tail")))
    for number in range(writer.between(5, 30)):
        prompt = head.then(user(writer.text(10, longest)))
        yield Call(prompt, prompt.ends(*segments), stream=writer.chance(0.3)), min(number, 1)


def _bare_questions(writer: Writer, target: Target) -> Actor:
    prompt = Prompt().then(user(writer.text(5, 2 * target.rules.minimum)))
    yield Call(prompt, prompt.ends("tail") if writer.chance(0.5) else frozenset()), 0


_ACTORS: dict[str, Callable[[Writer, Target], Actor]] = {
    "agent loops": _agent_loops,
    "moving markers": lambda writer, target: _agent_loops(writer, target, wander=True),
    "tenants": _tenants,
    "one-shot questions": _one_shot_questions,
    "bare questions": _bare_questions,
}
