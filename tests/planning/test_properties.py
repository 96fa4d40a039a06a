"""Seeded, generated requests: what we send is accepted, and differs from the caller's only by markers."""

import copy
import json
import random
from collections import Counter

import pytest

import cachemeter
from tests.agent import Agent
from tests.support import CLAUDE, GPT_EXPLICIT, prose, text_block, tool

KINDS = cachemeter.steering, cachemeter.fact, cachemeter.skill, cachemeter.memory, cachemeter.instruction
MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.texts = []

    def text(self):
        text = prose(self.random.randrange(12), self.random.choice((20, 400, 5000))) + self.random.choice(
            ("", "\n", " é✓")
        )
        self.texts.append(text)
        return text

    def some(self, make, most, least=0):
        return [make() for _ in range(self.random.randint(least, most))]

    def content(self, *others, text_type="text"):
        if self.random.random() < 0.3:
            return self.text()
        makers = [lambda: {"type": text_type, "text": self.text()}, *others]
        return self.some(lambda: self.random.choice(makers)(), self.random.choice((3, 3, 25)), 1)

    def add_markers(self, blocks, key, short, long, most):
        chosen = sorted(self.random.sample(range(len(blocks)), min(len(blocks), self.random.randint(0, most))))
        longs = self.random.randint(0, len(chosen)) if long else 0
        for number, index in enumerate(chosen):
            blocks[index][key] = dict(long if number < longs else short)
        return len(chosen), longs

    def anthropic(self, own_markers):
        def result():
            return {"type": "tool_result", "tool_use_id": "t", "content": self.content()}

        of_user = (result, lambda: text_block(""), lambda: {"type": "image", "source": {"type": "url", "url": "u"}})
        of_model = (
            lambda: {"type": "thinking", "thinking": self.text(), "signature": "s"},
            lambda: {"type": "redacted_thinking", "data": "d"},
            lambda: {"type": "tool_use", "id": "t", "name": "t0", "input": {"cache_control": "an argument"}},
        )
        messages = [
            {"role": ("user", "assistant")[i % 2], "content": self.content(*(of_user, of_model)[i % 2])}
            for i in range(self.random.randint(1, 6))
        ]
        tools = [
            tool(f"t{i}", 2000) | ({"defer_loading": True} if self.random.random() < 0.3 else {})
            for i in range(self.random.randint(0, 3))
        ]
        system = (
            self.text() + self.text()
            if self.random.random() < 0.5
            else self.some(lambda: text_block(self.text()), 3, 1)
        )
        request = {"model": CLAUDE, "max_tokens": 9, "tools": tools, "system": system, "messages": messages}
        if own_markers:
            blocks = [each for each in tools if "defer_loading" not in each]
            for content in system, *(message["content"] for message in messages):
                for block in content if isinstance(content, list) else ():
                    if (
                        block["type"] == "tool_result"
                        and isinstance(block["content"], list)
                        and self.random.random() < 0.5
                    ):
                        blocks.append(block["content"][-1])
                    elif "thinking" not in block["type"] and block.get("text") != "":
                        blocks.append(block)
            short = {"type": "ephemeral"}
            count, longs = self.add_markers(blocks, "cache_control", short, short | {"ttl": "1h"}, 4)
            if count < 4 and not longs and self.random.random() < 0.3:
                request["cache_control"] = short
        return request

    def chat(self, own_markers):
        call = {"id": "c", "type": "function", "function": {"name": "t0", "arguments": "{}"}}
        makers = (
            lambda: {"role": "user", "content": self.content(lambda: {"type": "image_url", "image_url": {"url": "u"}})},
            lambda: {"role": "assistant", "content": self.random.choice((None, self.text())), "tool_calls": [call]},
            lambda: {"role": "tool", "tool_call_id": "c", "content": self.content()},
        )
        messages = [
            {"role": "system", "content": self.content()},
            *self.some(lambda: self.random.choice(makers)(), 6, 1),
        ]
        return {"model": GPT_EXPLICIT, "messages": self.with_breakpoints(messages, own_markers)}

    def responses(self, own_markers):
        makers = (
            lambda: {
                "role": self.random.choice(("user", "developer")),
                "content": self.content(text_type="input_text"),
            },
            lambda: {"role": "assistant", "content": self.content(text_type="output_text")},
            lambda: {"type": "function_call", "call_id": "c", "name": "t0", "arguments": "{}"},
            lambda: {"type": "function_call_output", "call_id": "c", "output": self.content(text_type="input_text")},
        )
        items = self.with_breakpoints(self.some(lambda: self.random.choice(makers)(), 6, 1), own_markers)
        options = {"mode": self.random.choice(("implicit", "explicit"))}
        given = self.text() if self.random.random() < 0.2 else items
        return {"model": GPT_EXPLICIT, "instructions": self.text(), "input": given, "prompt_cache_options": options}

    def with_breakpoints(self, items, own_markers):
        lists = [
            item["content"]
            for item in items
            if item.get("role") != "assistant" and isinstance(item.get("content"), list)
        ]
        self.add_markers(
            [part for parts in lists for part in parts], MARKER_KEYS[1], {"mode": "explicit"}, None, 3 * own_markers
        )
        return items

    def injection(self):
        piece = {self.random.choice(("system", "messages")): self.random.choice(self.texts or ["x"])}
        piece |= self.random.choice(({}, {}, {"tools": ["t1"]}, {"lifetime": "long"}))
        return self.random.choice(KINDS)(str(self.random.random()), **piece)


def bare(value, key=None):
    """Without markers, with text in one spelling, and with the system prompt's text run together."""
    if isinstance(value, dict):
        is_block = "type" in value or "input_schema" in value
        kept = [(k, bare(v, k)) for k, v in value.items() if not (is_block and k in MARKER_KEYS)]
        if value.get("role") in ("system", "developer"):
            return [(k, bare(v, "system") if k == "content" else v) for k, v in value.items()]
        return value["text"] if [k for k, _ in kept] == ["type", "text"] else kept
    if isinstance(value, list):
        items = [bare(item) for item in value]
        return ["".join(items)] if key == "system" else items
    if key == "input" and isinstance(value, str):
        return bare([{"role": "user", "content": value}])
    return [value] if key in ("system", "content", "output") and isinstance(value, str) else value


def markers_in(value):
    if isinstance(value, dict):
        own = [(str(value.get("text"))[-1], str(value[key])) for key in MARKER_KEYS if isinstance(value.get(key), dict)]
        return own + markers_in(list(value.values()))
    return [marker for item in value for marker in markers_in(item)] if isinstance(value, list) else []


def send(agent, wire, request):
    create = {
        "anthropic": agent.claude.messages,
        "chat": agent.openai.chat.completions,
        "responses": agent.openai.responses,
    }
    create[wire].create(**request)
    return agent.transport.requests[-1].content


@pytest.mark.parametrize("own_markers", [False, True])
@pytest.mark.parametrize("wire", ["anthropic", "chat", "responses"])
def test_generated_requests(telemetry, caplog, wire, own_markers):
    telemetry.instrument(long_lifetime=True)
    agent, unchanged, marked = Agent(), [], 0
    for seed in range(80):
        generator = Generator(seed)
        request = getattr(generator, wire)(own_markers)
        before, injections = copy.deepcopy(request), generator.some(generator.injection, 4)
        for caching in "observe", "off", "apply":
            with cachemeter.turn(f"site {seed}", caching=caching, injections=injections):
                sent = send(agent, wire, request)
            if caching != "apply":
                unchanged.append((request, sent))
        original, applied = (json.loads(each.content) for each in agent.transport.requests[-2:])
        assert request == before, seed
        assert bare(applied) == bare(original), seed
        assert Counter(markers_in(original)) <= Counter(markers_in(applied)), seed
        assert len(markers_in(applied)) <= 4, seed
        marked += applied != original
    assert [row.error for row in agent.provider.ledger if row.status != 200] == []
    assert marked > 20
    assert not caplog.records

    cachemeter.uninstrument()
    assert all(send(agent, wire, request) == sent for request, sent in unchanged)
