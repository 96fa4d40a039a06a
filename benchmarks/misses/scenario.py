"""A fault as two scripts: the calls with it, and the same calls without it. The last call is the one judged."""

import json
from dataclasses import dataclass
from itertools import zip_longest

from benchmarks.prompts import Call, Prompt
from benchmarks.targets import Target
from benchmarks.writer import Writer


@dataclass(frozen=True)
class Step:
    call: Call
    gap: float = 5.0
    after_eviction: bool = False
    overlaps_previous: bool = False
    """Sent before the previous call's response has started."""


@dataclass(frozen=True)
class Scenario:
    variant: str
    faulty: list[Step]
    control: list[Step] | None = None
    """None where no version of the call would have read anything."""
    path: str | None = None


class Author:
    """Writes healthy conversations for one target, for a fault to spoil."""

    def __init__(self, writer: Writer, target: Target) -> None:
        self.writer = writer
        self.target = target
        self._segments = writer.random.choice((("tools", "system", "tail"), ("system", "tail"), ("tail",)))
        self._top_level = writer.chance(0.3)

    @property
    def needs_partial_hit(self) -> bool:
        """Gemini omits its count when nothing was read, and an unmeasured call has no miss."""
        return self.target.name == "gemini"

    def head(self) -> Prompt:
        writer, minimum = self.writer, self.target.rules.minimum
        blocks = writer.between(1, 3)
        system = tuple(writer.text(minimum * 3 // 2 // blocks, minimum * 4 // blocks) for _ in range(blocks))
        return Prompt(writer.tools(writer.between(3, 14), 40, minimum // 4), system)

    def conversation(self, head: Prompt, shortest: int = 2) -> list[Prompt]:
        grow = self.writer.random.choice((self.writer.agent_loop, self.writer.chat))
        return list(grow(head, self.writer.between(shortest, self.writer.random.choice((6, 6, 14)))))

    def call(self, prompt: Prompt) -> Call:
        marks = prompt.ends(*self._segments)
        return Call(prompt, marks, top_level_marker=self._top_level, stream=self.writer.chance(0.3))

    def steps(self, prompts: list[Prompt]) -> list[Step]:
        return [Step(self.call(prompt), self.writer.random.uniform(1, 40)) for prompt in prompts]

    def neighbour(self, head: Prompt) -> list[Step]:
        """Sometimes another conversation warms the shared head, so that the miss is partial."""
        wanted = self.needs_partial_hit or self.writer.chance(0.3)
        return self.steps([head.then(self.writer.question())]) if wanted else []

    def with_last_changed(self, variant: str, prompts: list[Prompt], changed: Prompt) -> Scenario:
        control = self.steps(prompts)
        faulty = [*control[:-1], Step(self.call(changed), control[-1].gap)]
        return Scenario(variant, faulty, control, self._first_difference(prompts[-1], changed))

    def _first_difference(self, before: Prompt, after: Prompt) -> str | None:
        old, new = self.target.render(Call(before)), self.target.render(Call(after))
        for segment, old_elements, new_elements in zip(old._fields, old, new, strict=True):
            for index, (one, other) in enumerate(zip_longest(old_elements, new_elements)):
                if json.dumps(one) != json.dumps(other):
                    return f"{segment}[{index}]"
        return None
