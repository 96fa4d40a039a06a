import asyncio
import enum
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import cachemeter
from tests.records.support import files, lines, worker
from tests.support import CLAUDE, GPT, HELLO, claude_usage, message, replying

Plan = enum.Enum("Plan", {"PRO": "pro"})


class Broken:
    def __str__(self):
        raise RuntimeError


def call():
    replying(message(claude_usage())).client("anthropic").messages.create(model=CLAUDE, max_tokens=9, messages=HELLO)


def tags(telemetry):
    return [{key[4:]: value for key, value in each.items() if key.startswith("tag.")} for each in telemetry.calls]


def test_nested_turns_merge_on_spans_and_records_and_never_on_metrics(tmp_path):
    with worker(tmp_path) as telemetry:
        with cachemeter.turn(tags={"tenant": "acme", "plan": "free"}):
            with cachemeter.turn("inner", tags={"plan": "pro", "step": 2, "tenant": None}):
                call()
            call()
        call()
        metrics = telemetry.reader.get_metrics_data().to_json()
    expected = [{"tenant": "acme", "plan": "pro", "step": "2"}, {"tenant": "acme", "plan": "free"}, {}]
    assert tags(telemetry) == expected
    assert [line["call"].get("tags", {}) for line in lines(*files(tmp_path))] == expected
    assert "cachemeter.calls" in metrics and "acme" not in metrics and "tenant" not in metrics


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({7: 0, "ratio": 0.5, "trial": False}, {"7": "0", "ratio": "0.5", "trial": "False"}),
        ({"id": uuid.UUID(int=0), Plan.PRO: b"x"}, {"id": str(uuid.UUID(int=0)), "pro": "x"}),
        ({"a": None, None: "a", "b": "", "": "b"}, {}),
        ({"a": HELLO, "b": object(), "c": Broken(), ("d",): 1, "e": 10**5000, "kept": "yes"}, {"kept": "yes"}),
        ("tenant", {}),
        (dict.fromkeys(range(500), "x"), {str(number): "x" for number in range(32)}),
    ],
    ids=["numbers", "objects", "empty", "no labels", "no dict", "too many"],
)
def test_odd_tags_never_break_a_call(tmp_path, given, expected):
    with worker(tmp_path) as telemetry, cachemeter.turn(tags=given):
        call()
    assert tags(telemetry) == [expected]
    assert cachemeter.read_report(tmp_path).priced_calls == 1


def test_long_and_unprintable_values_stay_apart(tmp_path):
    with worker(tmp_path) as telemetry:
        for value in "x" * 100_000 + "a", "x" * 100_000 + "b", "a\x1b", "a\n", "a\ud800":
            with cachemeter.turn(tags={"tenant": value}):
                call()
    values = [each["tenant"] for each in tags(telemetry)]
    assert len(set(values)) == 5 and all(value.isprintable() and len(value) <= 160 for value in values)
    assert [line["call"]["tags"]["tenant"] for line in lines(*files(tmp_path))] == values


def test_tags_follow_decorators_threads_and_tasks(telemetry):
    given = {"tenant": "a"}
    decorated = cachemeter.turn(tags=given)(call)
    given["tenant"] = "changed later"
    decorated()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(cachemeter.turn(tags={"tenant": "b"}).bind(call)).result()

    async def serve(tenant):
        async with cachemeter.turn(tags={"tenant": tenant}):
            await asyncio.sleep(0)
            call()

    async def both():
        await asyncio.gather(serve("c"), serve("d"))

    asyncio.run(both())
    assert [each["tenant"] for each in tags(telemetry)] == list("abcd")


def test_a_frameworks_conversation(telemetry):
    tracer = telemetry.tracer_provider.get_tracer("framework")
    usage = {"gen_ai.operation.name": "chat", "gen_ai.request.model": GPT, "gen_ai.usage.input_tokens": 10}
    with tracer.start_as_current_span("agent", attributes={"gen_ai.conversation.id": "c1"}):
        with tracer.start_as_current_span("step"):
            call()
        with cachemeter.turn(tags={"conversation": "mine"}):
            call()
        with cachemeter.turn(tags={"tenant": "acme"}):
            tracer.start_span("chat", attributes=usage).end()
    assert tags(telemetry) == [
        {"conversation": "c1"},
        {"conversation": "mine"},
        {"conversation": "c1", "tenant": "acme"},
    ]
    assert telemetry.calls[0]["gen_ai.conversation.id"] == "c1"
