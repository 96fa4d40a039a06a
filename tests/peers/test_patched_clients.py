"""A call that we patch, which another instrumentation describes as well."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.trace import SpanKind

import cachemeter
from tests.peers import shapes
from tests.peers.shapes import OPENINFERENCE_LANGCHAIN, current, emit, finish, start
from tests.support import GPT, HELLO, Transport, chat_events, chat_usage, completion, replying, sse, streaming

REQUEST = shapes.request(GPT, "openai")
PEER = "opentelemetry.instrumentation.genai.openai"


def call(transport=None, **more):
    transport = transport or replying(completion(chat_usage(), id=shapes.new_id()))
    return transport.client("openai").chat.completions.create(model=GPT, messages=HELLO, **more)


def sources(telemetry):
    assert telemetry.total("calls") == telemetry.recorder.report().total_calls
    return [row.source for row in telemetry.recorder.report().rows]


def our_spans(telemetry):
    return [span for span in telemetry.call_spans if span.instrumentation_scope.name == "cachemeter"]


def assert_covered(telemetry, calls=1, kind=SpanKind.INTERNAL):
    assert sources(telemetry) == ["sdk"] * calls
    assert [span.kind for span in telemetry.call_spans] == [kind] * calls
    assert not [name for span in telemetry.call_spans for name in span.attributes if name.startswith("gen_ai.usage")]


def test_under_a_current_span(telemetry):
    with current(telemetry, PEER, REQUEST) as span:
        call()
        span.set_attributes(shapes.usage())
    assert_covered(telemetry)


def test_beside_a_span_that_is_never_current(telemetry):
    span = start(telemetry, shapes.OPENLLMETRY, REQUEST)
    call()
    finish(span, shapes.usage())
    assert_covered(telemetry)


def test_around_a_peer_that_we_wrap(telemetry):
    def respond(*arguments):
        emit(telemetry, PEER, REQUEST | shapes.usage())
        return replying(completion(chat_usage())).respond(*arguments)

    call(Transport(respond))
    assert_covered(telemetry, kind=SpanKind.CLIENT)


def test_a_framework_and_a_client_instrumentation_give_one_cost(telemetry):
    framework = start(telemetry, "opentelemetry.instrumentation.langchain", REQUEST)
    with current(telemetry, PEER, REQUEST | shapes.usage()):
        call()
    finish(framework, shapes.usage())
    assert_covered(telemetry)
    assert telemetry.total("spent.usd") == pytest.approx((200 * 2 + 800 * 0.5) / 1e6)


def test_an_agent_and_a_client_instrumentation_give_one_model_span(telemetry):
    agents = "openinference.instrumentation.openai_agents"
    with (
        current(telemetry, agents, {"openinference.span.kind": "AGENT"}, "triage"),
        current(telemetry, agents, shapes.openinference()),
        current(telemetry, shapes.OPENINFERENCE, shapes.openinference()),
    ):
        call()
    assert_covered(telemetry)
    assert telemetry.only_call["site"] == "triage"


@pytest.mark.parametrize("name", ["ChatOpenAI", "a name of the application's"])
def test_a_blank_langchain_span_that_started_on_another_thread(telemetry, name):
    with ThreadPoolExecutor() as pool:
        span = pool.submit(start, telemetry, OPENINFERENCE_LANGCHAIN, name=name).result()
    call()
    finish(span, shapes.openinference())
    assert sources(telemetry) == ["sdk"]
    assert (our_spans(telemetry)[0].kind is SpanKind.INTERNAL) == (name == "ChatOpenAI")


def test_each_span_of_a_batch_covers_one_call(telemetry):
    spans = [start(telemetry, OPENINFERENCE_LANGCHAIN, name="ChatOpenAI") for _ in range(3)]
    for _ in spans:
        call()
    for span in spans:
        finish(span, shapes.openinference())
    assert_covered(telemetry, 3)


def test_a_retry_under_the_same_span_is_covered_too(telemetry):
    span = start(telemetry, "opentelemetry.instrumentation.langchain", REQUEST)
    with pytest.raises(Exception, match="500"):
        call(replying({}, 500))
    call()
    finish(span, shapes.usage())
    assert_covered(telemetry, 2)


@pytest.mark.parametrize(
    ("scope", "name", "early"),
    [(shapes.OPENLLMETRY, "chat", shapes.request()), (OPENINFERENCE_LANGCHAIN, "ChatCohere", None)],
)
def test_an_open_stream_of_an_unpatched_client_covers_nothing(telemetry, scope, name, early):
    span = start(telemetry, scope, early, name)
    call()
    finish(span, shapes.request() | shapes.usage())
    assert sources(telemetry) == ["sdk", scope]
    assert our_spans(telemetry)[0].attributes["gen_ai.usage.input_tokens"] == 1000


def test_another_threads_span_covers_nothing(telemetry):
    spans = []
    thread = threading.Thread(target=lambda: spans.append(start(telemetry, PEER, REQUEST)))
    thread.start()
    thread.join()
    call()
    finish(spans[0], shapes.usage())
    assert sources(telemetry) == ["sdk", PEER]


def test_an_earlier_calls_open_span_does_not_cover_the_next(telemetry):
    span = start(telemetry, shapes.OPENLLMETRY, REQUEST)
    call()
    call()
    finish(span, shapes.usage())
    assert [span.kind for span in our_spans(telemetry)] == [SpanKind.INTERNAL, SpanKind.CLIENT]


def test_an_enclosing_span_that_gets_its_attributes_last_is_not_counted(telemetry):
    with current(telemetry, "myapp") as span:
        call()
        span.set_attributes(REQUEST | shapes.usage())
    assert sources(telemetry) == ["sdk"]


def test_a_later_span_with_the_responses_id_is_not_counted(telemetry):
    emit(telemetry, PEER, REQUEST | shapes.usage(id=call().id))
    assert sources(telemetry) == ["sdk"]


def test_logfires_log_of_an_abandoned_stream_is_not_counted(telemetry):
    with current(telemetry, "logfire.openai", REQUEST | {"logfire.span_type": "span"}):
        stream = call(streaming(sse(*chat_events(chat_usage()))), stream=True)
    stream.close()
    emit(telemetry, "logfire.openai", REQUEST | {"logfire.span_type": "log"})
    assert_covered(telemetry)


def test_a_recorder_attached_by_hand_gets_a_patched_call_once(telemetry):
    by_hand = cachemeter.CacheRecorder()
    telemetry.tracer_provider.add_span_processor(by_hand)
    with current(telemetry, PEER, REQUEST | shapes.usage()):
        call()
    assert_covered(telemetry)
    assert [row.source for row in by_hand.report().rows] == ["sdk"]


def test_calls_are_still_counted_after_the_application_shuts_a_provider_down(telemetry):
    telemetry.tracer_provider.shutdown()
    call()
    assert sources(telemetry) == ["sdk"]


def test_a_tracer_provider_need_not_be_hashable(monkeypatch):
    """Logfire's is a dataclass."""
    from tests.support import Telemetry

    telemetry = Telemetry()
    monkeypatch.setattr(type(telemetry.tracer_provider), "__hash__", None)
    telemetry.instrument()
    call()
    assert sources(telemetry) == ["sdk"]
