"""Private OTLP export, against loopback receivers."""

import socket
import sys
import threading
import time

import pytest

from tests.collector import Receiver, exporting_to, grpc_receiver, http_receiver
from tests.support import run_python

PRELUDE = """
import cachemeter, os, time
from tests.support import *
recorder = cachemeter.instrument()
def ask(usage, site):
    transport = replying(message(usage, text="SECRET answer"))
    with cachemeter.turn(site):
        transport.client("anthropic").messages.create(
            model=CLAUDE, max_tokens=9, system=[text_block(f"SECRET {time.time()} " + prose(1, 6000), **MARK)],
            tools=[tool("SECRET_tool")], messages=[{"role": "user", "content": "SECRET question"}],
        )
    assert "traceparent" not in transport.requests[0].headers
"""


def run(script, port, protocol="http/protobuf", **env):
    result = run_python(PRELUDE + script, env=exporting_to(port, protocol) | env)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize(("protocol", "serve"), [("http/protobuf", http_receiver), (" GRPC ", grpc_receiver)])
def test_otlp_has_no_figure_for_an_unmeasured_call_and_no_prompt_text(protocol, serve):
    script = """
ask({"output_tokens": 1}, "silent")
ask(claude_usage(3, 0, 1500), "measured")
ask(claude_usage(3, 0, 1500), "measured")
print(recorder.report(), recorder.report().to_json())
"""
    receiver = Receiver()
    with serve(receiver) as port:
        result = run(script, port, protocol, OTEL_SERVICE_NAME="shop")
    assert result.stderr == ""
    silent, _, missed = [span for span in receiver.spans if "cachemeter.usage.state" in span]
    assert silent["cachemeter.usage.state"].string_value == "unknown"
    numbers = {name for name, value in silent.items() if value.WhichOneof("value") in ("int_value", "double_value")}
    of_output = {"gen_ai.usage.output_tokens", "cachemeter.tokens.output", "cachemeter.cost.output_usd"}
    assert numbers == {"server.port", *of_output}  # Only the output was counted.
    assert missed["cachemeter.miss.cause"].string_value == "system-changed"
    assert {name for _, name, labels in receiver.series if ("site", "silent") in labels} == {
        "cachemeter.calls",
        "cachemeter.gate.decisions",
        "cachemeter.markers",
        "cachemeter.output.tokens",
        "cachemeter.output.usd",
    }
    assert receiver.calls() == 3
    assert all("shop" in resource for resource, _, _ in receiver.series)
    assert b"SECRET" not in b"".join([*receiver.traces, *receiver.metrics, result.stdout.encode()])


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_with_no_collector_one_line_is_said_and_nothing_is_retried(protocol):
    script = """
ask(claude_usage(), "a")
from cachemeter.otel import flushing
# With the retries below, waiting for the stock exporter would outlast the run.
flushing.SILENCE_SECONDS = cachemeter.live.stopping.EXIT_SECONDS = 600
"""
    with socket.socket() as reserved:  # ours, and never listening
        reserved.bind(("127.0.0.1", 0))
        result = run(script, reserved.getsockname()[1], protocol, OTEL_EXPORTER_OTLP_TIMEOUT="600")
    (line,) = result.stderr.splitlines()
    assert "nothing listens at 127.0.0.1" in line


@pytest.mark.parametrize("temporality", ["cumulative", "delta"])
def test_totals_are_right_once_a_failing_collector_is_back(temporality):
    script = """
for _ in range(5):
    ask(claude_usage(), "a")
    time.sleep(0.1)
"""
    receiver, statuses = Receiver(), [500, 500, 500]
    receiver.status = lambda: statuses.pop() if statuses else 200
    with http_receiver(receiver) as port:
        result = run(
            script,
            port,
            OTEL_METRIC_EXPORT_INTERVAL="50",
            OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=temporality,
        )
    assert not statuses
    assert receiver.calls() == 5
    assert {metric.sum.aggregation_temporality for _, metric, _ in receiver.points} == {
        1 if temporality == "delta" else 2
    }
    assert len(result.stderr.splitlines()) == 1


def test_a_collector_that_never_answers_does_not_hold_the_program():
    receiver, released = Receiver(), threading.Event()
    receiver.status = lambda: released.wait() and 200
    script = "from cachemeter.otel import flushing; flushing.SILENCE_SECONDS = 0.2; ask(claude_usage(), 'a')"
    with http_receiver(receiver) as port:
        result = run(script, port, OTEL_EXPORTER_OTLP_TIMEOUT="600")  # longer than the run is allowed
        released.set()
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    "fork",
    [
        "if os.fork() == 0:\n    work()\n    sys.exit()\nos.wait()",
        "import multiprocessing as mp\np = mp.get_context('fork').Process(target=work)\np.start()\np.join()",
    ],
    ids=["fork", "multiprocessing"],
)
def test_a_forked_worker_exports_its_own_calls_only(fork):
    script = f"""
ask(claude_usage(), "parent")
ask(claude_usage(), "parent")
def work():
    ask(claude_usage(), "child")
    print(recorder.report().total_calls, flush=True)
{fork}
"""
    receiver = Receiver()
    with http_receiver(receiver) as port:
        result = run(script, port)
    assert result.stdout == "1\n"
    assert receiver.calls() == 3
    assert sum("cachemeter.usage.state" in span for span in receiver.spans) == 3


def test_a_stream_still_open_at_exit_is_exported():
    script = """
client = streaming(sse(*message_events(claude_usage()))).client("anthropic")
stream = client.messages.create(model=CLAUDE, max_tokens=9, messages=HELLO, stream=True)
next(stream)
"""
    receiver = Receiver()
    with http_receiver(receiver) as port:
        assert run(script, port).stderr == ""
    assert [
        span["cachemeter.tokens.read"].int_value for span in receiver.spans if "cachemeter.tokens.read" in span
    ] == [800]
    assert receiver.calls() == 1


def test_a_signal_can_be_switched_off():
    receiver = Receiver()
    with http_receiver(receiver) as port:
        run("ask(claude_usage(), 'a')", port, OTEL_TRACES_EXPORTER=" None ")
    assert (receiver.traces, receiver.calls()) == ([], 1)


@pytest.mark.skipif(sys.version_info[:2] == (3, 12), reason="3.12 starts no thread once the main one has ended")
def test_a_first_call_made_after_the_main_thread_has_ended_is_exported():
    script = """
import threading
threading.Thread(target=lambda: (threading.main_thread().join(), ask(claude_usage(), "late"))).start()
"""
    receiver = Receiver()
    with http_receiver(receiver) as port:
        assert run(script, port).stderr == ""
    assert receiver.calls() == 1


BURST = """
client = replying(message(claude_usage())).client("anthropic")
def burst(calls):
    for _ in range(calls):
        client.messages.create(model=CLAUDE, max_tokens=9, system=[text_block("Be brief.", **MARK)], messages=HELLO)
"""


def test_a_burst_reaches_a_slow_collector_whole():
    receiver = Receiver()
    receiver.traces_status = lambda: time.sleep(0.5)
    with http_receiver(receiver) as port:
        assert run(BURST + "burst(3000)", port).stderr == ""
    assert (receiver.call_spans(), len(receiver.spans), receiver.calls()) == (3000, 9000, 3000)
    assert not receiver.total("dropped.spans")


@pytest.mark.parametrize(
    ("answer", "queue", "reason"),
    [(lambda: time.sleep(0.3), "10", "queue-full"), (lambda: 400, "", "export-failed")],
)
def test_each_span_arrives_or_is_counted_as_dropped(answer, queue, reason):
    receiver = Receiver()
    receiver.traces_status = answer
    with http_receiver(receiver) as port:
        result = run(BURST + "burst(100)", port, OTEL_BSP_MAX_QUEUE_SIZE=queue)
    assert receiver.total("dropped.spans", reason=reason) == 300 - len(receiver.spans) > 0
    (line,) = result.stderr.splitlines()
    assert "dropped" in line


def test_spans_wait_for_a_collector_that_is_down():
    script = """
from tests.collector import Receiver, http_receiver
import socket
with socket.socket() as reserved:
    reserved.bind(("127.0.0.1", 0))
    port = reserved.getsockname()[1]
    os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{port}"  # as load_dotenv() may, after instrument()
    ask(claude_usage(), "a")
    print(recorder.force_flush())
with http_receiver(receiver := Receiver(), port):
    print(recorder.force_flush(), receiver.call_spans(), receiver.calls())
ask(claude_usage(), "while it restarts")
print(recorder.force_flush())
with http_receiver(receiver, port):
    print(recorder.force_flush(), receiver.call_spans(), receiver.calls())
"""
    with http_receiver(Receiver()) as unused:
        assert run(script, unused, OTEL_EXPORTER_OTLP_TIMEOUT="2").stdout == "False\nTrue 1 1\nFalse\nTrue 2 2\n"


@pytest.mark.parametrize(("protocol", "serve"), [("http/protobuf", http_receiver), ("grpc", grpc_receiver)])
def test_a_first_call_imports_nothing_and_neither_does_its_export(protocol, serve):
    script = """
import sys
cachemeter.uninstrument()
ask(claude_usage(), "the SDK's own first call")
recorder = cachemeter.instrument()
def imported_by_first_call():
    before = set(sys.modules)
    ask(claude_usage(), "a")
    assert os.getpid() != parent or recorder.force_flush()
    print(sorted(set(sys.modules) - before), flush=True)
parent = os.getpid()
if os.fork() == 0:
    imported_by_first_call()
    os._exit(0)
os.wait()
imported_by_first_call()
"""
    with serve(Receiver()) as port:
        assert run(script, port, protocol).stdout == "[]\n[]\n"


def test_a_timeout_on_the_first_call_is_raised():
    script = """
import signal
cachemeter.uninstrument()
ask(claude_usage(), "the SDK's own first call")
cachemeter.instrument()
def time_out(*_):
    raise TimeoutError
client = Transport(lambda *_: time.sleep(600)).client("anthropic")
signal.signal(signal.SIGALRM, time_out)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.03)
    client.messages.create(model=CLAUDE, max_tokens=9, messages=HELLO)
except Exception:  # the SDK wraps one that its transport raises
    ask(claude_usage(), "later")
"""
    receiver = Receiver()
    with http_receiver(receiver) as port:
        run(script, port)
    assert receiver.total("calls", site="later") == 1


def test_no_exporter_is_loaded_where_nothing_private_is_exported():
    script = """
import sys, threading, cachemeter
cachemeter.instrument()
print([name for name in sys.modules if name.startswith(("opentelemetry.exporter", "opentelemetry.sdk.metrics"))])
"""
    assert run_python(script).stdout == "[]\n"


def test_export_works_after_a_handler_raises_at_any_point_of_its_start_or_its_queue():
    script = """
import itertools, sys
from cachemeter.live import runtime
def interrupted_at(point):
    steps = itertools.count()
    def interrupt(frame, event, _):
        ours = frame.f_globals["__name__"].startswith("cachemeter.")
        if ours and event in ("call", "c_return") and next(steps) == point:
            raise KeyboardInterrupt
    providers = runtime.current.providers
    try:
        sys.setprofile(interrupt)
        providers.tracer()[0].start_span("first").end()
        providers.counters()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    assert next(steps) <= point, "the exception was swallowed"
for point in itertools.count():
    cachemeter.uninstrument()
    recorder = cachemeter.instrument()
    if not interrupted_at(point):
        break
    later = threading.Thread(target=burst, args=(1,))
    later.start()
    later.join()
    assert recorder.force_flush()
print(point)
"""
    receiver = Receiver()
    with http_receiver(receiver) as port:
        points = int(run("import threading" + BURST + script, port, OTEL_BSP_MAX_EXPORT_BATCH_SIZE="1").stdout)
    assert receiver.call_spans() == receiver.calls() == points > 50
