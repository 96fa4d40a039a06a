"""Seeded content for prompts. Sizes are in tokens of four characters, given as a range to draw from."""

import json
import random
import string
from collections.abc import Iterator
from itertools import accumulate

from benchmarks.prompts import Message, Prompt, Tool, ToolCall, ToolResult, assistant, user

KINDS = ("prose", "json", "code", "non-latin")

_COMMON_WORDS = ["the", "of", "and", "to", "a", "in", "is", "that", "for", "it", "with", "as", "you", "on", "be", "not"]
_SYLLABLES = [consonant + vowel for consonant in "bcdfghklmnprstvw" for vowel in ("a", "e", "i", "o", "u", "an", "er")]
_LEXICON = _COMMON_WORDS + ["".join(random.Random(n).choices(_SYLLABLES, k=2 + n % 2)) for n in range(5000)]
# Zipf's law: unrelated texts share their frequent words, as real ones do.
_WEIGHTS = list(accumulate(1 / rank for rank in range(2, len(_LEXICON) + 2)))
_CYRILLIC = str.maketrans(string.ascii_lowercase, "".join(map(chr, range(0x430, 0x430 + 26))))


class Writer:
    def __init__(self, seed: str, kind: str | None = None) -> None:
        self.random = random.Random(seed)
        self.kind = kind or self.random.choice(KINDS)

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, high)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def text(self, low: int, high: int) -> str:
        length, text = 4 * self.between(low, high), ""
        while len(text) < length:
            text += self._line()
        return text[:length]

    def question(self) -> Message:
        return user(self.text(10, 80))

    def reply(self) -> Message:
        return assistant(self.text(40, 300))

    def tools(self, count: int, low: int = 40, high: int = 200) -> tuple[Tool, ...]:
        return tuple(self.tool(low, high) for _ in range(count))

    def tool(self, low: int = 40, high: int = 200) -> Tool:
        fields = {self._name(): {"type": "string", "description": self.text(3, 12)} for _ in range(self.between(2, 4))}
        schema = {"type": "object", "properties": fields, "required": list(fields)[:1]}
        return Tool(self._name(), self.text(low, high), json.dumps(schema))

    def tool_round(self, tools: tuple[Tool, ...], width: int = 1, high: int = 900) -> tuple[Message, Message]:
        """The assistant calls ``width`` tools at once, and gets their results."""
        calls = []
        for tool in self.random.choices(tools, k=width):
            arguments = {name: self.text(2, 8) for name in json.loads(tool.schema)["properties"]}
            calls.append(ToolCall(f"call_{self.random.getrandbits(64):016x}", tool.name, json.dumps(arguments)))
        remark = [self.text(10, 60)] if self.chance(0.5) else []
        results = [ToolResult(call.id, call.name, self.text(high // 10, high)) for call in calls]
        return assistant(*remark, *calls), user(*results)

    def agent_loop(self, head: Prompt, calls: int) -> Iterator[Prompt]:
        prompt = head.then(user(self.text(30, 400)))
        for _ in range(calls):
            yield prompt
            prompt = prompt.then(*self.tool_round(head.tools, self.random.choice((1, 1, 1, 2, 3))))

    def chat(self, head: Prompt, calls: int) -> Iterator[Prompt]:
        prompt = head.then(self.question())
        for _ in range(calls):
            yield prompt
            prompt = prompt.then(self.reply(), user("Go on.") if self.chance(0.1) else self.question())

    def _name(self) -> str:
        return "_".join(self.random.sample(_LEXICON, 2))

    def _line(self) -> str:
        words = self.random.choices(_LEXICON, cum_weights=_WEIGHTS, k=self.between(6, 16))
        first, second, *rest = words
        if self.kind == "json":
            return (
                json.dumps({"id": self.between(1, 99999), "name": first, "tags": [second], "note": " ".join(rest)})
                + ",\n"
            )
        if self.kind == "code":
            return f"def {first}_{second}(self, {rest[0]}):\n    return self.{rest[1]}({', '.join(rest[2:])})\n\n"
        if self.kind == "non-latin":
            if self.chance(0.5):
                return " ".join(words).translate(_CYRILLIC) + ". "
            return "".join(chr(0x4E00 + self.between(0, 2500)) for _ in range(3 * len(words))) + "\u3002"
        return " ".join(words).capitalize() + self.random.choice((". ", ". ", ".\n"))
