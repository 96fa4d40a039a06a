"""Each host gets markers where they pay, and the report advises `apply` only where it would act."""

import pytest

import cachemeter
from cachemeter import Capability, Price
from tests.losses import App, assistant, history, lines, marked, question, user
from tests.support import CLAUDE, GPT_EXPLICIT, MARK, Telemetry, chat_usage, completion, prose, text_block

ALIBABA, MINIMAX = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "https://api.minimax.io/anthropic"
OPENROUTER, BEDROCK = "https://openrouter.ai/api/v1", "https://bedrock-mantle.us-east-2.api.aws/openai/v1"
GATEWAY = "https://gateway.example.org/v1"
SYSTEM = lines("system", 4000)
WITH_A_FREE_CACHE = [
    ("chat", ALIBABA, "qwen3-max"),
    ("chat", ALIBABA, "qwen3.7-plus"),
    ("anthropic", "https://dashscope.aliyuncs.com/apps/anthropic", "qwen-plus"),
    ("anthropic", MINIMAX, "MiniMax-M2.5"),
]


def send(app, host, system, messages, **more):
    wire, url, model = host
    if wire == "anthropic":
        create = app._client("anthropic", base_url=url).messages.create
        return create(model=model, max_tokens=9, system=system, messages=messages, **more)
    client, messages = app._client("openai", base_url=url), [{"role": "system", "content": system}, *messages]
    if wire == "chat":
        return client.chat.completions.create(model=model, messages=messages, **more)
    return client.responses.create(model=model, input=messages, **more)


def ask(text):
    return [{"role": "user", "content": text}]


def questions(calls):
    return [(SYSTEM, ask(question(call))) for call in range(calls)]


TRAFFIC = {
    "questions": questions,
    "chat": lambda calls: [(SYSTEM, history(turn)) for turn in range(calls)],
    "one-offs": lambda calls: [(lines(call, 2000), ask(question(call))) for call in range(calls)],
    "pairs": lambda calls: [(lines(call // 2, 2000), ask(question(call))) for call in range(calls)],
    "one string": lambda calls: [("Be brief.", ask(SYSTEM + question(call))) for call in range(calls)],
    "one message": lambda calls: [("Be brief.", [user(SYSTEM, question(call))]) for call in range(calls)],
}


def run(clock, host, requests, hit_rate=1.0, **options):
    app, telemetry = App(clock), Telemetry()
    app.provider.free_cache_hit_rate = hit_rate
    telemetry.instrument(**options)
    with cachemeter.turn("site"):
        for system, messages in requests:
            send(app, host, system, messages)
    app.report, app.calls = telemetry.recorder.report(), telemetry.calls
    cachemeter.uninstrument()
    assert {row.status for row in app.provider.ledger} == {200}
    return app


def bill(app):
    return sum(row.bill for row in app.provider.ledger)


def faults(app):
    return [miss for miss in app.report.misses if miss.cause != "cold-start"]


@pytest.mark.parametrize(
    "host",
    [
        ("responses", BEDROCK, "openai.gpt-5.6-sol"),
        ("chat", "https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1", "us.openai.gpt-5.6-sol"),
        ("chat", OPENROUTER, "openai/gpt-5.6-sol"),
        ("responses", OPENROUTER, "openai/gpt-6-sol"),
        ("chat", OPENROUTER, "anthropic/claude-sonnet-4.6"),
        ("chat", OPENROUTER, "qwen/qwen3-max"),
    ],
)
def test_markers_cut_the_bill(clock, host):
    applied = run(clock, host, questions(20), caching="apply", long_lifetime=True)
    assert bill(applied) < 0.35 * bill(run(clock, host, questions(20)))


@pytest.mark.parametrize("traffic", TRAFFIC)
@pytest.mark.parametrize("host", WITH_A_FREE_CACHE)
def test_a_free_cache_that_works_is_left_on_and_has_no_faults(clock, host, traffic):
    app = run(clock, host, TRAFFIC[traffic](16), caching="apply")
    assert not any(row.markers for row in app.provider.ledger)
    assert faults(app) == []


@pytest.mark.parametrize("hit_rate", [0, 0.6])
@pytest.mark.parametrize("traffic", TRAFFIC)
@pytest.mark.parametrize("host", WITH_A_FREE_CACHE[1::2])
def test_a_free_cache_that_misses_gives_way_to_markers_where_they_pay(clock, host, traffic, hit_rate):
    requests = TRAFFIC[traffic](30)
    share = bill(run(clock, host, requests, hit_rate, caching="apply")) / bill(run(clock, host, requests, hit_rate))
    assert share < 0.7 if traffic in ("questions", "chat") else share <= 1


def test_a_miss_of_the_free_cache_is_told_to_mark_and_its_switch_is_no_fault(clock):
    prices = {"qwen3-max": Price(input=1, read=0.1, write=1.25)}
    observed = run(clock, WITH_A_FREE_CACHE[0], questions(12), 0, prices=prices)
    by_hand = [([marked(system)], messages) for system, messages in questions(12)]
    fixed = run(clock, WITH_A_FREE_CACHE[0], by_hand, 0, prices=prices)
    (fault,) = faults(observed)
    assert (fault.cause, "apply" in fault.fix, faults(fixed)) == ("not-marked", False, [])
    assert observed.report.lost_usd.value == pytest.approx((bill(observed) - bill(fixed)) / 1e6, rel=0.1)
    for app in observed, fixed:
        assert app.report.spent_usd.value == pytest.approx(bill(app) / 1e6)
    applied = run(clock, WITH_A_FREE_CACHE[0], questions(12), 0, caching="apply")
    assert [call.get("miss.cause") for call in applied.calls[3:]] == ["cold-start", *[None] * 8]


def test_a_free_cache_that_reads_in_steps_is_left_on(clock):
    requests = [(lines("system", 1150), ask(str(call))) for call in range(40)]
    assert not any(row.markers for row in run(clock, WITH_A_FREE_CACHE[0], requests, caching="apply").provider.ledger)


def test_rare_misses_leave_the_free_cache_on(clock, telemetry):
    telemetry.instrument(caching="apply")
    app = App(clock)
    for call in range(125):
        if call % 60 == 1:
            app.provider.evict()
        send(app, WITH_A_FREE_CACHE[0], SYSTEM, ask(str(call)))
    assert not any(row.markers for row in app.provider.ledger)


def test_records_give_the_same_faults_and_promise_nothing_from_apply(clock, tmp_path):
    live = run(clock, WITH_A_FREE_CACHE[0], questions(12), 0.5, prices={"qwen3-max": Price(1, 0.2)}, record=tmp_path)
    stored = cachemeter.read_report(tmp_path)
    assert [(miss.cause, miss.tokens) for miss in stored.misses] == [(m.cause, m.tokens) for m in live.report.misses]
    assert [row.change for row in stored.forecasts if row.saved_usd.is_known] == ["fix-misses"]


def test_a_marked_call_on_qwen_is_judged_by_its_markers(clock):
    chat = [([marked(system)], messages) for system, messages in TRAFFIC["chat"](8)]
    observed = run(clock, WITH_A_FREE_CACHE[0], chat)
    assert [fault.cause for fault in faults(observed)] == ["not-marked"]
    assert bill(run(clock, WITH_A_FREE_CACHE[0], chat, caching="apply")) < 0.8 * bill(observed)


@pytest.mark.parametrize(
    "host",
    [
        ("anthropic", MINIMAX, "MiniMax-M3"),
        ("chat", "https://api.minimax.io/v1", "MiniMax-M2.5"),
        ("chat", "https://api.moonshot.ai/v1", "kimi-k3"),
        ("chat", "https://api.z.ai/api/paas/v4", "glm-5.3"),
        ("chat", "https://open.bigmodel.cn/api/paas/v4", "glm-5.3"),
    ],
)
def test_automatic_caches_are_known_and_priced(clock, telemetry, host):
    app = App(clock)
    with cachemeter.turn(caching="apply", injections=[cachemeter.steering("base", system=SYSTEM)]):
        for system, messages in questions(4):
            send(app, host, system, messages)
    assert {span["markers.strategy"] for span in telemetry.named("markers")} == {"automatic"}
    assert [call.get("miss.cause") for call in telemetry.calls[1:]] == [None] * 3
    assert telemetry.recorder.report().saved_usd.value > 0


@pytest.mark.parametrize(("ttl", "cause"), [("5m", "expired"), ("1h", "unexplained")])
def test_moonshot_keeps_an_entry_for_as_long_as_it_is_asked(clock, telemetry, ttl, cause):
    app = App(clock)
    app.answer_with(*[completion(chat_usage(4040, 0), "kimi-k3")] * 2)
    for system, messages in questions(2):
        host = "chat", "https://api.moonshot.ai/v1", "kimi-k3"
        send(app, host, system, messages, prompt_cache_options={"ttl": ttl})
        clock.now += 600
    assert telemetry.calls[1]["miss.cause"] == cause


@pytest.mark.parametrize("model", ["claude-opus-5-6", "claude-sonnet-5-6", "gemini-flash-latest"])
def test_the_minimum_of_a_recent_model_is_named(clock, telemetry, model):
    app, minimum = App(clock), 4096 if "gemini" in model else 512
    for call in range(4):
        system = lines("short", minimum * 3 // 4)
        if "gemini" in model:
            app.answer_with(completion(chat_usage(3112, 0), model))
            send(
                app, ("chat", "https://generativelanguage.googleapis.com/v1beta/openai", model), system, ask(str(call))
            )
        else:
            app.claude(model, system=[marked(system)], messages=ask(question(call)))
    (miss,) = [miss for miss in telemetry.recorder.report().misses if miss.cause == "below-minimum"]
    assert f"{minimum:,} tokens" in str(miss)


def advice(clock, traffic, **options):
    """The one fault of observed traffic, whether a saving is promised from `apply`, and the bill's share with it."""
    apps = []
    for caching in "observe", "apply":
        app, telemetry = App(clock), Telemetry()
        telemetry.instrument(caching=caching, **options)
        with cachemeter.turn("site"):
            for call in range(8):
                traffic(app, call)
        app.report, app.calls = telemetry.recorder.report(), telemetry.calls
        apps.append(app)
        cachemeter.uninstrument()
    (fault,) = faults(apps[0])
    promised = any("miss.apply_saves_usd" in call for call in apps[0].calls)
    assert promised == ("apply" in f"{fault.fix} {fault.detail}")
    return fault.fix, promised, bill(apps[1]) / bill(apps[0])


@pytest.mark.parametrize("tail", [{}, MARK])
def test_claude_behind_an_unknown_gateway_needs_a_declared_capability(clock, tail):
    def traffic(app, call):
        send(app, ("chat", GATEWAY, CLAUDE), SYSTEM, [user(text_block(question(call), **tail))])

    fix, promised, share = advice(clock, traffic)
    assert ("Capability" in fix, promised, share) == (True, False, 1)
    declared = {CLAUDE: Capability("breakpoints", minimum_tokens=1024, lookback=20, marker_key="cache_control")}
    _, promised, share = advice(clock, traffic, capabilities=declared)
    assert promised
    assert share < 0.3


TOOL = {"type": "function", "name": "find", "description": SYSTEM, "parameters": {}}


@pytest.mark.parametrize(
    ("request_", "words"), [({"instructions": SYSTEM}, "developer message"), ({"tools": [TOOL]}, "after them")]
)
def test_what_takes_no_marker_on_gpt_needs_a_message(clock, request_, words):
    def traffic(app, call, *before):
        app.responses(GPT_EXPLICIT, input=[*before, *ask(question(call))], **request_)

    fix, promised, share = advice(clock, traffic)
    assert (words in fix, promised) == (True, False)
    assert share > 0.75  # Nothing is read, though `apply` may stop the useless writes.
    _, promised, share = advice(clock, lambda *each: traffic(*each, {"role": "developer", "content": "Be brief."}))
    assert promised
    assert share < 0.3


def test_apply_is_not_advised_when_the_callers_markers_take_every_slot(clock):
    def traffic(app, call):
        turns = [user(marked(question(call)), marked("a")), assistant(marked("b")), user(marked("c"))]
        app.claude(system=SYSTEM, messages=turns)

    assert advice(clock, traffic)[1:] == (False, 1)


def test_a_call_that_had_apply_is_not_told_that_apply_would_have_saved(telemetry, agent):
    recorder = telemetry.instrument(caching="apply")
    for number in *range(20), 19, 19:  # By the time that a document comes back, placement has stopped writing them.
        content = [text_block(prose(f"document {number}", 24_000)), text_block(f"Question {len(telemetry.calls)}?")]
        agent.claude.messages.create(model=CLAUDE, max_tokens=9, messages=[{"role": "user", "content": content}])
    (miss,) = (miss for miss in recorder.report().misses if miss.cause == "not-marked")
    assert "apply" not in miss.fix
    assert not any("apply_saves_usd" in name for call in telemetry.calls for name in call)
