"""Live and replayed results are the same, for every call of seeded traffic."""

import contextlib
import dataclasses
import json
import random

import anthropic
import openai
import pytest

import cachemeter
from cachemeter.otel.attributes import of_result
from cachemeter.replay.files import Omissions, find_stretches, list_files
from cachemeter.replay.merge import merged_events
from cachemeter.replay.results import replay
from tests.agent import Agent, assistant, user
from tests.records.support import TOOLS, worker
from tests.support import CLAUDE, GPT, GPT_EXPLICIT, MARK, prose, text_block

HEADS = ["\n".join(prose(f"{name} {line}", 70) for line in range(100)) for name in "ab"]


class Traffic:
    """Conversations that go wrong in every way, overlap, fail and stay open."""

    def __init__(self, seed, clock):
        self.rng, self.clock, self.agent = random.Random(seed), clock, Agent()
        self.chats, self.open_streams, self.depth = {}, [], 0
        self.agent.transport.respond = self.respond

    def respond(self, url, body):
        roll = self.rng.random()
        if roll < 0.04:
            return 500, "application/json", [b"{}"]
        if roll < 0.05 and b"cache_control" in body:
            return 400, "application/json", [b'{"error": {"message": "cache_control is not allowed"}}']
        pending = self.agent.provider.accept(url, body)
        if roll > 0.85 and self.depth < 3:
            self.depth += 1
            self.call()
            self.depth -= 1
        reply = pending.start()
        return reply.status, dict(reply.headers), reply.chunks

    def next_messages(self, name):
        rng, messages = self.rng, self.chats.setdefault(name, [])
        if messages and rng.random() < 0.85:
            messages.append(assistant(prose(rng.random(), rng.choice((40, 600)))))
        if not messages or messages[-1]["role"] == "assistant":
            messages.append(user(prose(rng.random(), rng.choice((40, 600, 3000)))))
        if len(messages) > 4 and rng.random() < 0.1:
            del messages[:2]
        if rng.random() < 0.1:
            at = rng.randrange(len(messages))
            messages[at] = {**messages[at], "content": messages[at]["content"] + " (edited)"}
        return list(messages)

    def call(self):
        rng = self.rng
        self.clock.now += rng.choice((0, 0, 1, 20, 20, 20, 20, 400, -3))
        name = rng.randrange(6)
        messages, system = self.next_messages(name), HEADS[name % 2]
        if rng.random() < 0.15:
            system = f"{system[:3000]}\nIt is 10:{rng.randrange(10, 60)}:00.\n{system[3000:]}"
        stream = rng.random() < 0.3
        with cachemeter.turn(f"site {name % 3}"), contextlib.suppress(anthropic.APIError, openai.APIError):
            answer = (self.to_claude if name < 4 else self.to_gpt)(name, system, messages, stream)
            if stream:
                self.open_streams.append(answer)
        while self.open_streams and rng.random() < 0.5:
            with self.open_streams.pop(rng.randrange(len(self.open_streams))) as answer:
                if rng.random() < 0.9:
                    list(answer)

    def to_claude(self, name, system, messages, stream):
        rng = self.rng
        request = {"tools": rng.sample(TOOLS, 4) if rng.random() < 0.1 else TOOLS, **(MARK if name else {})}
        if rng.random() < 0.05:
            request["tool_choice"] = {"type": "any"}
        blocks = [text_block(system, **(MARK if name > 1 else {}))]
        model = CLAUDE if rng.random() < 0.95 else "claude-opus-4-8"
        return self.agent.claude.messages.create(
            model=model, max_tokens=9, system=blocks, messages=messages, stream=stream, **request
        )

    def to_gpt(self, name, system, messages, stream):
        usage = {"stream_options": {"include_usage": True}} if stream and self.rng.random() < 0.8 else {}
        return self.agent.openai.chat.completions.create(
            model=GPT if name == 4 else GPT_EXPLICIT,
            messages=[{"role": "system", "content": system}, *messages],
            stream=stream,
            **usage,
        )


def replayed(folder):
    omissions = Omissions()
    return list(replay(merged_events(find_stretches(list_files([folder]), omissions), omissions, set(), int)))


@pytest.mark.parametrize("caching", ["observe", "apply"])
@pytest.mark.parametrize("seed", range(4))
def test_every_call_gets_the_same_result(tmp_path, clock, monkeypatch, caplog, seed, caching):
    monkeypatch.setattr("cachemeter.replay.folder.FILES_PER_FOLDER", 2**16)  # several files, each on its own
    with worker(tmp_path, caching=caching) as telemetry:
        traffic = Traffic(seed, clock)
        for _ in range(120):
            traffic.call()
    live, stored, results = telemetry.recorder.report(), cachemeter.read_report(tmp_path), replayed(tmp_path)

    assert "while" not in caplog.text
    assert len(list(tmp_path.glob("*.jsonl"))) > 2
    assert len({row.miss_cause for row in live.rows}) >= 7
    for span, result in zip(telemetry.call_spans, results, strict=True):
        own = {name: value for name, value in span.attributes.items() if name.startswith(("cachemeter.", "code."))}
        own.pop("cachemeter.markers.rejected", None)
        assert own == {**of_result(result), "cachemeter.site": result.request.site}
    stored = dataclasses.replace(stored, forecasts=())  # only records give those
    assert json.loads(stored.to_json()) == json.loads(live.to_json())
    live = dataclasses.replace(live, is_recorded=True)  # only a worker's own report points to the records
    assert (str(stored), stored.to_html()) == (str(live), live.to_html())
    assert sum(each.tokens for result in results for each in result.unread_writes) == (
        telemetry.total("unread.tokens") or 0
    )
