"""Simulated traffic for looking at the report: each scene is recorded through the real SDKs."""

import random
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from opentelemetry.sdk.resources import Resource

import cachemeter
from tests.losses import App, assistant, lines, marked, question, tool_round, user
from tests.support import CLAUDE, GPT, MARK, Clock, Telemetry, tool

START, HOUR = 1_798_761_600, 3600
OPUS = "claude-opus-4-8"
TOOLS = [tool(f"{verb}_{noun}", 1800) for verb in ("read", "update", "flag") for noun in ("order", "refund", "user")]


class Job(NamedTuple):
    time: float
    site: str
    body: dict


def chat(site, time, *, clock=False, pause=25, turns=6):
    messages = [user(question(time))]
    for turn in range(turns):
        now = time + turn * pause
        stamp = f"The time is 2027-01-03T{now // HOUR % 24:02.0f}:{now // 60 % 60:02.0f}:{now % 60:02.0f}Z.\n"
        system = f"{lines(site, 1500)}\n{stamp if clock else ''}{lines(f'{site} handbook', 16_000)}"
        body = {"model": OPUS, "tools": TOOLS[:4], "system": [marked(system)], "messages": list(messages), **MARK}
        yield Job(now, site, body)
        messages += [assistant(lines(f"answer {now}", 500)), user(lines(f"question {now}", 300))]


def agent(site, time, *, marks=True, shuffle=False, turns=9):
    messages = [user(question(time))]
    for turn in range(turns):
        tools = random.Random(time + turn).sample(TOOLS, len(TOOLS)) if shuffle else TOOLS
        body = {"model": CLAUDE, "tools": tools, "messages": list(messages)}
        body["system"] = [marked(lines(site, 5000))] if marks else lines(site, 5000)
        yield Job(time + 8 * turn, site, body | (MARK if marks else {}))
        messages += tool_round(int(time) + turn, 1800)


def questions(site, time, *, model=GPT, stream=False, turns=3):
    for turn in range(turns):
        messages = [{"role": "system", "content": lines(site, 6000)}, user(lines(f"{time} {turn}", 900))]
        yield Job(time + 20 * turn, site, {"model": model, "messages": messages, "stream": stream, "wire": "chat"})


def visits(hours, per_hour, seed) -> Iterator[float]:
    """More by day than by night."""
    rng = random.Random(seed)
    for hour in range(hours):
        busy = 1.4 - abs(hour % 24 - 14) / 14
        for _ in range(int(per_hour * busy + rng.random())):
            yield START + HOUR * (hour + rng.random())


def bad_deploy():
    deployed = START + 44 * HOUR
    for time in visits(68, 2.5, 1):
        yield from chat("support-chat", time, clock=time > deployed)
    for time in visits(68, 0.8, 2):
        yield from agent("order-search", time, shuffle=time > deployed)
    for time in visits(68, 0.5, 3):
        yield from agent("refund-agent", time, marks=False)
    for time in visits(68, 0.3, 4):
        yield from chat("sales-assistant", time, pause=500, turns=5)
    for time in visits(68, 1, 5):
        yield from questions("ticket-triage", time)


def healthy():
    for number in range(12):
        yield from agent("refund-agent", START + 100 * number)


def many(count, name="team-{}.agents.answer".format):
    for number in range(count):
        site, time = name(number), START + 97 * number
        for start in time, time + 200 + 40 * count:
            yield from (
                chat(site, start, clock=True, turns=3),
                agent(site, start, marks=False, turns=4),
                agent(site, start, turns=4),
                agent(site, start, shuffle=True, turns=3),
                questions(site, start),
            )[number % 5]


def unknowns():
    for number in range(8):
        time = START + 300 * number
        yield from questions("daily-digest", time, stream=True)
        yield from questions("in-house-model", time, model="acme-7b")
        if number < 3:
            yield from chat("support-chat", time, clock=True, turns=3)


SCENES = {
    "bad-deploy": (bad_deploy, {0: "2.3.0", 19: "2.3.1", 44: "2.4.0"}),
    "healthy": (healthy, {}),
    "25-sites": (lambda: many(25), {}),
    "200-sites": (lambda: many(200), {}),
    "long-names": (
        lambda: many(5, lambda number: f"{number}<b>&請求書" + "billing.reconciliation_pipeline" * 5),
        {number / 30: f"{number}f3a9c1e77b2d4058a6e1c09b7d3f52e8a41c6d0" for number in range(6)},
    ),
    "unknowns": (unknowns, {}),
    "no-calls": (tuple, {}),
}


def record(jobs, releases, folder):
    """`releases` are by the hour at which each starts."""

    def release_of(job):
        return next((releases[hour] for hour in reversed(releases) if START + hour * HOUR <= job.time), "")

    with patch("time.time", clock := Clock()):
        app = App(clock)
        app.provider.reply_text = lines("reply", 220)
        for release, own in groupby(sorted(jobs, key=lambda job: job.time), release_of):
            Telemetry(resource=Resource({"service.name": "shop", "service.version": release})).instrument(record=folder)
            for job in own:
                clock.now = job.time
                with cachemeter.turn(job.site, tags={"tenant": f"customer-{int(job.time // 600) ** 2 % 61}"}):
                    (app.chat if job.body.pop("wire", None) else app.claude)(**job.body)
            cachemeter.uninstrument()


@cache
def report_of(scene):
    jobs, releases = SCENES[scene]
    with TemporaryDirectory() as folder:
        record(jobs(), releases, folder)
        return cachemeter.read_report(folder, by="tenant" if scene == "25-sites" else None)
