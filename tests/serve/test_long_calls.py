"""A record comes when its call ends, so that of a long call comes after those of calls that were sent later."""

import json
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from cachemeter import read_report
from cachemeter.model.record import Moment, Worker
from cachemeter.replay.chain import Chain
from cachemeter.replay.files import Omissions
from cachemeter.replay.keys import Key
from cachemeter.replay.merge import events_in
from cachemeter.replay.reader import SENT
from cachemeter.simulator import SimulatedProvider
from tests.agent import SYSTEM, Agent, conversation
from tests.logs import support as logs
from tests.records.support import ask
from tests.serve.support import causes, undiagnosed
from tests.support import MARK, prose, text_block

CHATS, TURNS, LONGEST = 8, 5, 50


def healthy(chat, turn):
    return conversation(turn, chat), SYSTEM


def with_a_clock(chat, turn):
    return conversation(turn, chat), f"It is {chat}:{turn}.\n{SYSTEM}"


def rewriting(chat, turn):
    messages = conversation(turn + 1, chat, 2000)
    messages[1]["content"] = f"Summary {turn}"
    return messages, SYSTEM


def play(workers, seed, prompt, pause=0):
    """Gives each call's seconds. Its response starts at once."""
    chance, calls = random.Random(seed), []
    for chat in range(CHATS):
        time = workers.clock.now + chance.uniform(0, 30)
        for turn in range(1, TURNS + 1):
            calls.append((time, seconds := chance.uniform(1, LONGEST), chat, turn))
            time += seconds + 1 + pause
    with workers.one():
        for workers.clock.now, _, chat, turn in sorted(calls):
            ask(workers.agent, *prompt(chat, turn))
    return [(0.001, seconds) for _, seconds, _, _ in sorted(calls)]


def fan_out(workers, seed):
    """Questions on one new document leave together, so none can read what another writes."""
    chance = random.Random(seed)
    with workers.one():
        for document in range(5):
            workers.clock.now += 2 * LONGEST
            for question in range(6):
                workers.clock.now += 0.01
                system = [text_block(prose(f"document {document}", 8000), **MARK)]
                Agent(SimulatedProvider(workers.clock)).ask(conversation(1, f"{document} {question}"), system)
    return [(1, chance.uniform(2, LONGEST)) for _ in range(30)]


def as_they_end(folder, lasting):
    """The folder's calls, made to last so long and dealt out to three workers. Gives each line with its time."""
    calls = [event.record for event in events_in([folder], Omissions(), set(), None) if event.kind == SENT]
    chains, numbers, timed = [Chain() for _ in range(3)], Counter(), []
    for record, seconds in zip(calls, lasting, strict=True):
        times = [record.sent.time + each for each in (0, *seconds)]
        timed.append((times[-1], record, [Moment(time, int(time * 1e6)) for time in times]))
    for place, (ended, record, moments) in enumerate(sorted(timed, key=lambda each: each[0])):
        numbers[worker := place % 3] += 1
        request = replace(record.request, worker=Worker(f"{worker:012}", "shop"))
        yield ended, chains[worker].line(type(record)(request, record.outcome, *moments), numbers[worker], 0, Key(b""))


def both_reports(tmp_path, server, workers, lasting):
    lines = list(as_they_end(workers.folder, lasting))
    for workers.clock.now, line in lines:
        event = {"eventName": "cachemeter.record", "body": {"stringValue": line.decode()}}
        server.wait(0)
        server.send({"resourceLogs": [{"scopeLogs": [{"logRecords": [event]}]}]})
    (exact := tmp_path / "exact.jsonl").write_bytes(b"".join(line for _, line in lines))
    return server.wait(), json.loads(read_report(exact).to_json())


def losses(report):
    lost = Counter()
    for miss in report["misses"]:
        lost[miss["cause"]] += miss["lost_usd"].get("value", 0)
    return dict(+lost)


TRAFFIC = {
    "healthy": lambda workers, seed: play(workers, seed, healthy),
    "system-changed": lambda workers, seed: play(workers, seed, with_a_clock),
    "history-rewritten": lambda workers, seed: play(workers, seed, rewriting),
    "expired": lambda workers, seed: play(workers, seed, healthy, pause=290),
    "concurrent-write": fan_out,
}


@pytest.mark.parametrize("cause", TRAFFIC)
def test_long_calls_lose_what_they_do_in_exact_order(tmp_path, server, workers, cause):
    live, exact = both_reports(tmp_path, server, workers, TRAFFIC[cause](workers, 1))
    assert set(losses(live)) == set(losses(exact)) == {cause} - {"healthy"}
    assert undiagnosed(live).get("order-unknown", 0) <= 1
    # Which call came first can differ, and the long lifetime's premium on its write is set against an expiry.
    assert losses(live) == pytest.approx(losses(exact), abs=0.005 if cause == "expired" else 1e-9)


@pytest.mark.parametrize("late", range(5))
@pytest.mark.parametrize("emitter", [logs.openinference_spans, logs.sdk_spans])
def test_a_span_from_beyond_the_window_counts_and_gets_no_false_cause(server, emitter, late):
    batches = list(map(emitter, logs.chat(5)))
    server.send(*batches[:late], *batches[late + 1 :])
    server.wait(60)
    server.send(batches[late])
    report = server.wait()
    assert (report["total_calls"], causes(report)) == (5, set())
