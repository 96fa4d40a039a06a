"""A site's calls, in a form that belongs to no wire."""

from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.prompts import Message, Part, Prompt, user

TOOLS, HEAD, TAIL, PREVIOUS = "tools", "head", "tail", "previous"
_STREAMED_EVERY = 5


@dataclass(frozen=True)
class Step:
    prompt: Prompt
    number: int = 0
    time: float = 0
    thread: int = 0
    turn: int = 0
    """The call's conversation, and how many calls that has had before. Each adds two messages."""
    marks: frozenset[str] = frozenset({HEAD})
    """`HEAD` ends the repeated prefix, `TAIL` the prompt, and `PREVIOUS` the prompt of the turn before."""
    shared_parts: int = 0
    """How many parts of the first message come before the `HEAD` marker."""
    unshared_system: int = 0
    """How many system blocks come after it."""
    long_lifetime: bool = False
    explicit_mode: bool = False
    model: str | None = None
    account: int = 0
    options: dict[str, Any] = field(default_factory=dict)
    overlaps_previous: bool = False
    """It is sent before the previous call's response starts."""
    gateway_drops_markers: bool = False

    @property
    def is_streamed(self) -> bool:
        return self.number % _STREAMED_EVERY == 1

    @property
    def marked_blocks(self) -> frozenset[int]:
        prompt = self.prompt
        tail = len(prompt.blocks) - 1
        places = {
            HEAD: len(prompt.tools) + len(prompt.system) - self.unshared_system + self.shared_parts - 1,
            TOOLS: len(prompt.tools) - 1,
            TAIL: tail,
            PREVIOUS: tail - sum(len(message.parts) for message in prompt.messages[-2:]) if self.turn else -1,
        }
        return frozenset(places[name] for name in self.marks if places[name] >= 0)

    def with_prompt(self, **changes: Any) -> "Step":
        return replace(self, prompt=replace(self.prompt, **changes))

    def with_options(self, options: dict[str, Any]) -> "Step":
        return replace(self, options=self.options | options)

    def with_message(self, index: int, *parts: Part) -> "Step":
        messages = list(self.prompt.messages)
        messages[index] = Message(messages[index].role, parts)
        return self.with_prompt(messages=tuple(messages))

    def ending_with(self, text: str) -> "Step":
        *earlier, last = self.prompt.messages
        return self.with_prompt(messages=(*earlier, user(*last.parts, text)))
