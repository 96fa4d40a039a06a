"""Calls that leave together, with and without `hold_fan_out`.

No test depends on how long anything takes. A call that must not wait is given a hold that would outlast the test, and
`PATIENCE` only turns a hang into a failure.
"""

import asyncio
import contextlib
import importlib
import itertools
import json
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import cachemeter
from cachemeter.live import runtime
from cachemeter.simulator import SimulatedProvider
from tests.bedrock import support as bedrock
from tests.bedrock.conftest import server
from tests.gemini.support import client_for
from tests.losses import lines, marked, question, user
from tests.planning.test_hosts import ALIBABA
from tests.support import CLAUDE, GPT, GPT_EXPLICIT, Telemetry, claude_usage, http_of, message, replying, text_block
from tests.test_interruptions import Interrupter

__all__ = ["server"]

FOREVER, PATIENCE = 600, 20
DOCUMENT = lines("document", 8000)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def waiting():
    """No span or metric shows a call that is still waiting."""
    return len(runtime.current.holds.waiters) if runtime.current else 0


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


async def eventually(condition):
    with anyio.fail_after(PATIENCE):
        while not condition():
            await anyio.sleep(0.001)


class Provider:
    """It answers nobody until each of `expected` calls has arrived or is held."""

    def __init__(self, expected=10):
        self.simulator, self.expected, self.failed = SimulatedProvider(), expected, 0
        self.ledger, self.failures, self.is_open = self.simulator.ledger, 0, False

    @property
    def arrived(self):
        return len(self.ledger) + self.failed

    def may_answer(self):
        self.is_open = self.is_open or self.arrived + waiting() >= self.expected
        return self.is_open

    def respond(self, path, body):
        pending = self.simulator.accept(path, body)
        until(self.may_answer)
        return pending.start()

    def client(self, sdk, is_async=False, **options):
        http = http_of(sdk)

        class Body(http.SyncByteStream, http.AsyncByteStream):
            def __init__(self, chunks):
                self.chunks = chunks

            def __iter__(self):
                return iter(self.chunks)

            async def __aiter__(self):
                for chunk in self.chunks:
                    await anyio.sleep(0)
                    yield chunk

        def response(reply):
            return http.Response(reply.status, headers=reply.headers, stream=Body(reply.chunks))

        async def handle(request):
            if self.failed < self.failures:
                self.failed += 1
                await eventually(lambda: self.arrived + waiting() >= self.expected)
                return http.Response(500, json={})
            pending = self.simulator.accept(str(request.url), request.content)
            await eventually(self.may_answer)
            return response(pending.start())

        transport = http.MockTransport(
            handle if is_async else lambda request: response(self.respond(str(request.url), request.content))
        )
        name = ("Async" if is_async else "") + {"anthropic": "Anthropic", "openai": "OpenAI"}[sdk]
        http_client = (http.AsyncClient if is_async else http.Client)(transport=transport, trust_env=False)
        return getattr(importlib.import_module(sdk), name)(
            api_key="dummy", max_retries=0, http_client=http_client, **options
        )

    @property
    def share(self):
        return sum(row.bill for row in self.ledger) / sum(row.input for row in self.ledger)

    @property
    def readers(self):
        return sum(row.read > 7000 for row in self.ledger)


def about(number, document=DOCUMENT, **more):
    return {"model": CLAUDE, "max_tokens": 9, "messages": [user(document, question(number))], **more}


def in_threads(ask, count=10):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(ask, range(count), timeout=PATIENCE))


async def in_tasks(ask, count=10):
    with anyio.fail_after(PATIENCE):
        async with anyio.create_task_group() as tasks:
            for number in range(count):
                tasks.start_soon(ask, number)


def held(telemetry):
    return sum("held.seconds" in call for call in telemetry.calls)


@pytest.fixture
def telemetry(telemetry):
    telemetry.instrument(caching="apply", hold_fan_out=FOREVER)
    return telemetry


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("runner", ["threads", "asyncio", "trio"])
def test_ten_questions_on_a_document_write_it_once(telemetry, runner, stream):
    provider = Provider()
    create = provider.client("anthropic", runner != "threads").messages.create

    async def ask(number):
        answer = await create(**about(number, stream=stream))
        return [event async for event in answer] if stream else answer

    if runner == "threads":
        in_threads(lambda number: list(create(**about(number, stream=stream))))
    else:
        pytest.importorskip(runner)
        anyio.run(in_tasks, ask, backend=runner)
    assert provider.share < 0.35
    assert held(telemetry) == provider.readers >= 8
    for span in telemetry.call_spans:
        assert span.attributes.get("cachemeter.held.seconds", 0) <= (span.end_time - span.start_time) / 1e9 + 1e-3


def test_a_fan_out_is_held_although_the_application_marks_only_its_system_prompt(telemetry):
    provider = Provider()
    create, system = provider.client("anthropic", True).messages.create, [marked(lines("rules", 1100))]
    anyio.run(in_tasks, lambda number: create(**about(number, system=system)))
    assert provider.share < 0.35


def test_threads_that_arrive_together_have_one_leader(telemetry):
    interval, together = sys.getswitchinterval(), threading.Barrier(10)
    sys.setswitchinterval(1e-6)
    try:
        for document in range(5):
            provider = Provider()
            create = provider.client("anthropic").messages.create
            requests = [about(number, marked(lines(document, 8000))) for number in range(10)]
            in_threads(lambda number: (together.wait(), create(**requests[number])))  # noqa: B023
            assert provider.readers == 9
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    ("url", "model", "content"),
    [
        (None, GPT_EXPLICIT, lambda number: [text_block(DOCUMENT), text_block(question(number))]),
        (None, GPT, lambda number: [text_block(DOCUMENT), text_block(question(number))]),
        (None, GPT, lambda number: f"{DOCUMENT}\n{lines(number, 10 * number + 10)}"),
        (ALIBABA, "qwen3-max", lambda number: [text_block(DOCUMENT), text_block(question(number))]),
        (ALIBABA, "qwen3-max", lambda number: [marked(DOCUMENT), text_block(question(number))]),
    ],
)
def test_streams_on_other_caches(telemetry, url, model, content):
    provider = Provider()
    create = provider.client("openai", True, base_url=url).chat.completions.create

    async def ask(number):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": content(number)}]
        async for _ in await create(model=model, messages=messages, stream=True):
            pass

    anyio.run(in_tasks, ask)
    assert provider.share < 0.35


def test_a_file_is_worth_a_wait_whatever_its_bytes(telemetry):
    provider = Provider()
    provider.simulator.media_tokens["file_1"] = 100_000
    file = {"type": "document", "source": {"type": "file", "file_id": "file_1"}, "cache_control": {"type": "ephemeral"}}
    create = provider.client("anthropic", True).messages.create
    anyio.run(in_tasks, lambda number: create(**about(number, file)))
    assert provider.readers == 9


def test_each_document_has_its_own_leader(telemetry):
    provider = Provider(30)
    create = provider.client("anthropic", True).messages.create
    anyio.run(in_tasks, lambda number: create(**about(number, marked(lines(number % 3, 8000)))), 30)
    assert held(telemetry) == provider.readers == 27


@pytest.mark.parametrize(
    "case", ["by default", "observe", "other documents", "short", "other models", "no marker reaches", "no markers"]
)
def test_nobody_waits_for_nothing(telemetry, case):
    provider = Provider()
    create = provider.client("anthropic", True).messages.create
    if case == "by default":
        cachemeter.uninstrument()
        telemetry.instrument(caching="apply")

    async def ask(number):
        document = {"other documents": lines(number, 8000), "short": lines("short", 700)}.get(case, DOCUMENT)
        is_unmarked = case == "no markers" or (case == "no marker reaches" and number)
        model = f"{CLAUDE}-{number}" if case == "other models" else CLAUDE
        with cachemeter.turn(caching="observe" if case == "observe" else None, tools_vary=bool(is_unmarked)):
            await create(**about(number, document if is_unmarked else marked(document), model=model))

    anyio.run(in_tasks, ask)
    assert (held(telemetry), provider.readers) == (0, 0)


@pytest.mark.parametrize("shape", ["marked", "blocks", "one-string"])
def test_nobody_waits_for_a_prefix_that_is_cached_already(telemetry, shape):
    provider = Provider(1)
    create = provider.client("openai", True).chat.completions.create

    def ask(number):
        blocks = [text_block(DOCUMENT), text_block(lines(number, 2000))]
        content = DOCUMENT + lines(number, 2000) if shape == "one-string" else blocks
        if shape == "marked":
            blocks[0]["prompt_cache_breakpoint"] = {"mode": "explicit"}
        return create(model=GPT_EXPLICIT if shape == "marked" else GPT, messages=[{"role": "user", "content": content}])

    anyio.run(ask, "first")
    provider.expected, provider.is_open = 21, False
    anyio.run(in_tasks, ask, 20)
    assert (held(telemetry), provider.readers) == (0, 20)


def test_nobody_waits_to_read_a_little_more(telemetry):
    provider = Provider(1)
    create = provider.client("anthropic", True).messages.create
    anyio.run(lambda: create(**about("first", "Hello", system=[marked(DOCUMENT)])))
    provider.expected, provider.is_open = 11, False
    anyio.run(in_tasks, lambda number: create(**about(number, marked(lines("note", 200)), system=[marked(DOCUMENT)])))
    assert (held(telemetry), provider.readers) == (0, 10)


def test_the_wait_has_its_limit(telemetry):
    telemetry.instrument(hold_fan_out=0.05)
    provider = Provider()
    provider.may_answer = lambda: provider.arrived == 10
    create = provider.client("anthropic", True).messages.create
    anyio.run(in_tasks, lambda number: create(**about(number, marked(DOCUMENT))))
    assert [call["held.seconds"] >= 0.05 for call in telemetry.calls if "held.seconds" in call] == [True] * 9


@pytest.mark.parametrize("model", [CLAUDE, GPT])
@pytest.mark.parametrize("ending", ["fails", "is cancelled"])
def test_when_the_first_call_is_lost_one_other_leads(telemetry, ending, model):
    provider = Provider(10 if ending == "fails" else 11)
    provider.failures = 2 * (ending == "fails")
    create = provider.client("anthropic" if model == CLAUDE else "openai", True)
    create = create.messages.create if model == CLAUDE else create.chat.completions.create

    async def main():
        tasks = [asyncio.create_task(create(**about(0, marked(DOCUMENT), model=model)))]
        await eventually(lambda: provider.arrived)
        tasks += [asyncio.create_task(create(**about(at, marked(DOCUMENT), model=model))) for at in range(1, 10)]
        if ending == "is cancelled":
            await eventually(lambda: waiting() == 9)
            tasks[0].cancel()
            await eventually(lambda: provider.arrived == 2 and waiting() == 8)
            provider.is_open = True
        await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), PATIENCE)

    asyncio.run(main())
    assert (len(telemetry.calls), provider.readers) == (10, 7 if ending == "fails" else 8)


def test_a_cancelled_waiter_ends_its_span_once_and_sends_nothing(telemetry):
    provider = Provider(3)
    create = provider.client("anthropic", True).messages.create

    async def main():
        tasks = [asyncio.create_task(create(**about(number, marked(DOCUMENT)))) for number in range(2)]
        await eventually(lambda: provider.arrived and waiting())
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    asyncio.run(main())
    assert [call["error.type"] for call in telemetry.calls] == ["CancelledError"] * 2
    assert (held(telemetry), provider.arrived, waiting()) == (1, 1, 0)


@pytest.fixture
def first(telemetry):
    """A call on the document is in flight in another thread, until the test ends."""
    provider = Provider(FOREVER)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(provider.client("anthropic").messages.create, **about("first", marked(DOCUMENT)))
        until(lambda: provider.arrived)
        yield provider
        provider.is_open = True


def ask_now(number="second", is_async=False):
    return Provider(0).client("anthropic", is_async).messages.create(**about(number, marked(DOCUMENT)))


def soon(function):
    """Returns whether it ended. It runs in a thread of its own, which a hang leaves behind."""
    ended = threading.Event()
    threading.Thread(target=lambda: (function(), ended.set()), daemon=True).start()
    return ended.wait(PATIENCE)


def test_a_task_waits_for_a_thread(telemetry, first):
    async def main():
        task = asyncio.create_task(ask_now(is_async=True))
        await eventually(waiting)
        first.is_open = True
        await asyncio.wait_for(task, PATIENCE)

    asyncio.run(main())
    assert held(telemetry) == 1


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_sync_call_never_blocks_a_loop(first, backend):
    pytest.importorskip(backend)

    async def main():
        ask_now()

    assert soon(lambda: anyio.run(main, backend=backend))


@pytest.mark.parametrize("inner", [ask_now, lambda: asyncio.run(ask_now(is_async=True))])
def test_a_call_from_inside_the_first_does_not_wait_for_it(telemetry, inner):
    provider = Provider(0)
    provider.may_answer = lambda: bool(inner())
    assert soon(lambda: provider.client("anthropic").messages.create(**about("outer", marked(DOCUMENT))))
    assert len(telemetry.calls) == 2


def test_no_call_waits_for_a_stream_that_only_its_own_caller_can_end(telemetry):
    request = about(0, marked(DOCUMENT), model="qwen3-max", stream=True)
    create, create_async = (
        Provider(0).client("openai", is_async, base_url=ALIBABA).chat.completions.create for is_async in (False, True)
    )

    async def main():
        return [await create_async(**request | {"model": "qwen-plus"}) for _ in range(2)]

    assert soon(lambda: [create(**request) for _ in range(2)])
    assert soon(lambda: asyncio.run(main()))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_does_not_wait_for_its_parents_call(first):
    if (child := os.fork()) == 0:
        os._exit(0 if soon(ask_now) else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs signals")
def test_a_signal_interrupts_the_wait(telemetry, first):
    main, handled = threading.get_ident(), []

    def time_out(*_):
        if not handled:
            handled.append(True)
            raise TimeoutError

    def interrupt():
        """Python does not notice a signal that comes just before a thread blocks, so it is sent until it is handled."""
        until(waiting)
        until(lambda: handled or signal.pthread_kill(main, signal.SIGUSR1))

    earlier, interrupter = signal.signal(signal.SIGUSR1, time_out), threading.Thread(target=interrupt)
    interrupter.start()
    try:
        with pytest.raises(TimeoutError):
            ask_now()
    finally:
        interrupter.join()
        signal.signal(signal.SIGUSR1, earlier)
    assert (telemetry.only_call["error.type"], waiting()) == ("TimeoutError", 0)


def test_an_interruption_at_any_point_leaves_nobody_waiting(telemetry, monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)  # Python drops what a finalizer raises.
    create = replying(message(claude_usage())).client("anthropic").messages.create
    interrupter = Interrupter(TimeoutError)
    for target in itertools.count(1):
        request = about(0, marked(f"{target} {DOCUMENT[:4200]}"))
        with contextlib.suppress(TimeoutError), interrupter.at(target):
            create(**request)
        if interrupter.where is None:
            break
        assert soon(lambda: create(**request)), interrupter.where  # noqa: B023
    assert target > 300


def test_uninstrument_lets_a_waiter_go_as_written(first):
    provider, request = Provider(0), about("second")
    threading.Thread(target=lambda: (until(waiting), cachemeter.uninstrument())).start()
    assert soon(lambda: provider.client("anthropic").messages.create(**request))
    assert provider.ledger[0].markers == ()


@pytest.mark.parametrize(("text", "is_held"), [("600", True), ("0", False), ("soon", False), ("nan", False)])
def test_the_variable(monkeypatch, caplog, text, is_held):
    monkeypatch.setenv("CACHEMETER_HOLD_FAN_OUT", text)
    telemetry, provider = Telemetry(), Provider(2)
    telemetry.instrument(caching="apply")
    create = provider.client("anthropic").messages.create
    in_threads(lambda number: create(**about(number, marked(DOCUMENT))), 2)
    assert (held(telemetry), "not a number of seconds" in caplog.text) == (is_held, not text.isdigit())


@pytest.mark.parametrize("value", [True, "5", -1, float("inf"), float("nan")])
def test_a_wrong_value_is_refused(value):
    with pytest.raises((TypeError, ValueError), match="number of seconds"):
        cachemeter.instrument(hold_fan_out=value)


def test_a_busy_site_that_lacks_only_a_marker_is_not_told_to_wait(telemetry):
    telemetry.instrument(caching="observe")
    provider = Provider(1)
    create = provider.client("anthropic", True).messages.create

    async def ask(number):
        await create(**about(number, "Hello", system=DOCUMENT))

    anyio.run(ask, "first")
    provider.expected, provider.is_open = 21, False
    anyio.run(in_tasks, ask, 20)
    assert [miss.cause for miss in telemetry.recorder.report().misses if miss.is_ranked] == ["not-marked"]


@pytest.mark.parametrize("questions", ["stock", "new", "marked"])
@pytest.mark.parametrize("system", [None, lines("system", 2000)])
def test_an_unmarked_fan_out_is_told_to_wait_and_not_only_to_apply(system, questions):
    def request(document, number):
        text = question(number if questions == "stock" else (document, number))
        messages = [user(lines(document, 8000), marked(text) if questions == "marked" else text)]
        return about(number, messages=messages, **({"system": system} if system else {}))

    def traffic(**options):
        telemetry, provider = Telemetry(), Provider()
        telemetry.instrument(**options)
        create = provider.client("anthropic", True).messages.create
        for document in range(15):
            provider.expected, provider.is_open = 10 * (document + 1), False
            with cachemeter.turn("questions"):
                anyio.run(in_tasks, lambda number: create(**request(document, number)))  # noqa: B023
        report = telemetry.recorder.report()
        cachemeter.uninstrument()
        return report

    observed, fixed = traffic(), traffic(caching="apply", hold_fan_out=FOREVER)
    worst, *others = [miss for miss in observed.misses if miss.is_ranked]
    assert (worst.cause, "hold_fan_out" in worst.fix) == ("concurrent-write", True)
    assert sum(miss.lost_usd.value for miss in others) < 0.05 * worst.lost_usd.value
    assert observed.lost_usd.value == pytest.approx(observed.spent_usd.value - fixed.spent_usd.value, rel=0.1)
    assert "would have saved" not in json.dumps([worst.detail, worst.fix])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("sdk", ["botocore", "aiobotocore", "google-genai", "google-genai, async"])
def test_the_other_sdks(telemetry, server, sdk, stream):
    provider = Provider(5)
    server.respond = provider.respond

    def converse(client, number):
        messages = [{"role": "user", "content": [{"text": DOCUMENT}, {"text": question(number)}]}]
        return (client.converse_stream if stream else client.converse)(modelId=bedrock.CLAUDE, messages=messages)

    def generate(models, number):
        send, config = models.generate_content_stream if stream else models.generate_content, {"tools": []}
        return send(model="gemini-2.5-flash", contents=[DOCUMENT, question(number)], config=config)

    async def read(answer):
        answer = await answer
        if stream:
            async for _ in answer["stream"] if isinstance(answer, dict) else answer:
                pass

    async def with_aiobotocore():
        session = pytest.importorskip("aiobotocore.session").get_session()
        async with bedrock.runtime_client(server.url, made_by=session) as client:
            await in_tasks(lambda number: read(converse(client, number)), 5)

    if sdk == "botocore":
        client = bedrock.runtime_client(server.url)
        in_threads(lambda number: list(converse(client, number).get("stream", ())), 5)
    elif sdk == "aiobotocore":
        asyncio.run(with_aiobotocore())
    else:
        with client_for(server) as client:
            if sdk == "google-genai":
                in_threads(lambda number: list(generate(client.models, number)), 5)
            else:
                asyncio.run(in_tasks(lambda number: read(generate(client.aio.models, number)), 5))
    assert len(telemetry.calls) == 5
    assert held(telemetry) == provider.readers >= 3
