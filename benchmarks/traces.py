"""Real production traces, as prompts. A trace has each block's place, identity and tokens, and no text.

A trace is gzipped JSON lines of `{"t": seconds, "session": id, "prompt": [[segment, role, block id, tokens], ...]}`.
"""

import gzip
import hashlib
import json
import random
from collections.abc import Sequence
from functools import cache
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.placement.workloads import Arrival
from benchmarks.prompts import Message, Prompt, Tool, assistant, user

TRACES = ("coding-agent", "chat", "retrieval")
_CHARACTERS_PER_TOKEN = 4  # the simulator's
_LINE_CHARACTERS = 80


class _Block(NamedTuple):
    segment: str
    role: str
    identity: int
    tokens: int


def load(folder: Path, name: str, *, workers: int = 1, most_calls: int | None = None) -> list[Arrival]:
    """In order of time. Each call goes to a worker at random."""
    with gzip.open(folder / f"{name}.jsonl.gz", "rt") as lines:
        rows = sorted(map(json.loads, islice(lines, most_calls)), key=lambda row: row["t"])
    choice = random.Random(name)
    return [
        Arrival(
            row["t"], _prompt([_Block(*block) for block in row["prompt"]]), choice.randrange(workers), row["session"]
        )
        for row in rows
    ]


def _prompt(blocks: Sequence[_Block]) -> Prompt:
    tools = (Tool(f"tool_{block.identity}", _filler(block), "{}") for block in blocks if block.segment == "tools")
    system = (_filler(block) for block in blocks if block.segment == "system")
    turns = groupby((block for block in blocks if block.segment == "messages"), key=lambda block: block.role)
    return Prompt(tuple(tools), tuple(system), tuple(_message(role, tuple(its_blocks)) for role, its_blocks in turns))


@cache
def _message(role: str, blocks: tuple[_Block, ...]) -> Message:
    return (assistant if role == "assistant" else user)(*map(_filler, blocks))


@cache
def _filler(block: _Block) -> str:
    """No line of it is in any other block."""
    length = max(block.tokens, 1) * _CHARACTERS_PER_TOKEN
    digits = hashlib.shake_128(str(block.identity).encode()).hexdigest(length // 2)
    return "\n".join(digits[at : at + _LINE_CHARACTERS] for at in range(0, length, _LINE_CHARACTERS))[:length]
