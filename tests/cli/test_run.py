import json
import os
import pty
import select
import shlex
import signal
import subprocess
import sys
import textwrap
import venv
from subprocess import PIPE

import pytest

import cachemeter
from cachemeter.cli import main
from cachemeter.cli.startup._cachemeter_run import SDKS
from cachemeter.live.patching import PATCHES
from tests.cli.receiver import receive_otlp
from tests.support import ROOT

PYTHON, RUN = [sys.executable], [sys.executable, "-m", "cachemeter", "run"]
NO_CALLS = "\ncachemeter: no LLM calls were seen, so the hit rate is unknown\n"
CALLER = f"""
import sys
sys.path.append({str(ROOT)!r})
from tests.support import CLAUDE, HELLO, prose, simulated
transport = simulated()
client = transport.client("anthropic")
def call():
    client.messages.create(model=CLAUDE, max_tokens=9, system=prose(1, 9000), messages=HELLO)
"""


@pytest.fixture
def start(tmp_path):
    """Writes `pkg/app.py`, and starts a command in the folder above it."""
    (tmp_path / "pkg").mkdir()
    (tmp_path / "tmp").mkdir()

    def start(source, command, **variables):
        (tmp_path / "pkg/app.py").write_text(textwrap.dedent(source))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")} | variables
        environment["TMPDIR"] = str(tmp_path / "tmp")
        streams = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "text": True}
        return subprocess.Popen(command, cwd=tmp_path, env=environment, process_group=0, **streams)

    return start


def finish(process, stdin=""):
    try:
        return *process.communicate(stdin, timeout=60), process.returncode
    finally:
        process.kill()


@pytest.mark.parametrize(
    ("program", "ending"),
    [(["pkg/app.py"], "raise ValueError('mine')"), (["-m", "pkg.app"], "sys.stderr.close(); sys.exit(7)")],
)
def test_the_program_runs_as_under_python(start, tmp_path, program, ending):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra/sitecustomize.py").write_text("import sys; sys.customized = True")
    source = f"""
        import os, signal, sys, traceback, __main__
        print(sys.argv, sys.orig_argv, sys.path, __name__, __file__, __package__, vars(__main__) is globals())
        print(sys.customized, sys.modules["sitecustomize"].__file__)
        print(sys.stdin.read(), os.environ["PYTHONPATH"].split(os.pathsep)[-1])
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []), sorted(os.listdir("/dev/fd")))
        traceback.print_stack()
        {ending}
    """
    arguments = [*program, "--json", "theirs.json", "-m", "--h", "--", "-h", "two words", ""]
    out, err, code = finish(start(source, PYTHON + arguments, PYTHONPATH="extra"), "typed")
    assert "typed" in out and code
    assert finish(start(source, RUN + arguments, PYTHONPATH="extra"), "typed") == (out, err + NO_CALLS, code)
    assert not (tmp_path / "theirs.json").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_prints_the_report_and_still_kills(start, tmp_path, number):
    source = """
        import atexit, signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
        atexit.register(print, "cleaned up")
        print("ready", flush=True)
        for _ in range(600):
            time.sleep(0.1)
    """
    process = start(source, [*RUN, "--json", "r.json", "pkg/app.py"])
    process.stdout.readline()
    process.send_signal(number)
    out, err, code = finish(process)
    assert (out, code) == ("cleaned up\n" if number == signal.SIGINT else "", -number)
    assert err.endswith(NO_CALLS) and err.count(NO_CALLS) == 1
    assert json.loads((tmp_path / "r.json").read_text())["hit_rate"]["state"] == "unknown"


def test_the_program_sees_the_default_action_and_can_restore_it(start):
    source = """
        import signal
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        previous = signal.signal(signal.SIGTERM, lambda *_: print("graceful", flush=True))
        assert previous is signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, previous)
        signal.raise_signal(signal.SIGTERM)
    """
    assert finish(start(source, [*RUN, "pkg/app.py"])) == ("graceful\n", NO_CALLS, -signal.SIGTERM)


def test_children_print_no_second_report(start):
    source = """
        import os, signal, subprocess, sys, time
        if os.fork() == 0:
            sys.exit()
        os.wait()
        for _ in range(20):
            if (child := os.fork()) == 0:
                time.sleep(1)
                os._exit(0)
            os.kill(child, signal.SIGTERM)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGTERM
        subprocess.run([sys.executable, "-c", ""])
    """
    assert finish(start(source, [*RUN, "pkg/app.py"])) == ("", NO_CALLS, 0)


def test_late_calls_count_and_nothing_is_exported(start, tmp_path):
    source = """
import atexit, os, threading
def refuse_connections(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print(event)
        raise OSError
sys.addaudithook(refuse_connections)
os.chdir("pkg")
call()
atexit.register(call)
threading.Thread(target=lambda: (threading.main_thread().join(), call())).start()
"""
    source += "assert os.environ['CACHEMETER_HOLD_FAN_OUT'] == '2.5'"
    options = ["--caching", "apply", "--hold-fan-out", "2.5", "--json", "r.json", "--html", "r.html"]
    out, err, code = finish(start(CALLER + source, [*RUN, *options, "pkg/app.py"]))
    assert (out, code) == ("", 0)
    assert err.startswith("\ncachemeter: 3 calls: 3 measured")
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["read_tokens"]["value"] > 2000, "the markers were applied"
    assert report["sites"][0]["site"] == "__main__.call"
    assert "3 measured" in (tmp_path / "r.html").read_text()


def test_the_programs_own_setup_works_and_off_beats_it(start):
    source = """
import cachemeter
from opentelemetry import trace
from tests.support import Telemetry
own = Telemetry()
recorder = cachemeter.instrument(caching="apply")
trace.set_tracer_provider(own.tracer_provider)
call(), call()
trace.get_tracer("other").start_span("chat", attributes={"gen_ai.operation.name": "chat"}).end()
print(len(own.calls), recorder.report().total_calls, "cache_control" in str(transport.bodies))
recorder.reset()
own.tracer_provider.shutdown()
call()
"""
    with receive_otlp() as receiver:
        command = [*RUN, "--caching", "off", "pkg/app.py"]
        out, err, code = finish(start(CALLER + source, command, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url))
    assert (out, code) == ("3 3 False\n", 0)
    assert "cachemeter: 4 calls: 3 measured" in err
    assert not receiver.calls and "cachemeter.calls" in receiver.metric_names, "it has a tracer provider only"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--json", "absent/r.json", "app.py"], "cannot write 'absent/r.json'"),
        (["--json", "new.json", "--html", ".", "app.py"], "cannot write '.'"),
        (["--json", "app.py"], "name a script"),
        (["--caching", "on", "app.py"], "observe"),
        (["--hold-fan-out", "-1", "app.py"], "invalid seconds"),
        (["absent.py"], "there is no script 'absent.py'"),
        (["--record", "app.py", "app.py"], "cannot record in 'app.py'"),
        (["-m"], "name a script"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(tmp_path, monkeypatch, capsys, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "posix_spawn", lambda *_: pytest.fail("the program ran"))
    (tmp_path / "app.py").write_text("pass")
    with pytest.raises(SystemExit, match="2"):
        main(["run", *arguments])
    assert complaint in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"app.py": "pass"}


def test_one_report_for_a_shell_scripts_processes_however_they_end(start, tmp_path):
    source = """
import os, signal
call()
if sys.argv[1] == "fork" and os.fork() == 0:
    call()
    os._exit(0)
os.wait() if sys.argv[1] == "fork" else os.kill(os.getpid(), signal.SIGKILL)
"""
    script = tmp_path / "start.sh"
    script.write_text(f"#!/bin/sh\n{sys.executable} pkg/app.py fork\nexec {sys.executable} pkg/app.py kill\n")
    script.chmod(0o755)
    command = [*RUN, "--caching", "apply", "--record", "kept", "--json", "r.json", "./start.sh"]
    out, err, code = finish(start(CALLER + source, command, CACHEMETER_RECORD="own"))
    assert (out, code) == ("", -signal.SIGKILL)
    assert err.startswith("\ncachemeter: 3 calls: 3 measured")
    assert json.loads((tmp_path / "r.json").read_text())["write_tokens"]["value"] > 2000, "the markers were applied"
    assert [cachemeter.read_report(tmp_path / name).total_calls for name in ("kept", "own")] == [3, 3]
    assert not list((tmp_path / "tmp").iterdir())


BARE_CALL = """
import httpx2
reply = {"usage": {"input_tokens": 5, "output_tokens": 1, "cache_read_input_tokens": 0}}
http = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=reply)))
anthropic.Anthropic(api_key="dummy", http_client=http).messages.create(model="claude", max_tokens=1, messages=[])
"""


def test_a_subprocess_loads_cachemeter_only_with_an_sdk(start):
    source = """
import importlib.util, sys
assert importlib.util.find_spec("anthropic").origin.endswith("__init__.py")
assert not {"cachemeter", "opentelemetry", "wrapt"} & set(sys.modules)
import anthropic
assert "_cachemeter_run" not in repr(anthropic.__spec__)
"""
    out, err, code = finish(start(source + BARE_CALL, [*RUN, "env", sys.executable, "pkg/app.py"]))
    assert (out, code) == ("", 0) and err.startswith("\ncachemeter: 1 call:")


def test_every_patched_sdk_wakes_a_subprocess():
    assert [name for name in PATCHES if not name.startswith(SDKS)] == []


def test_uninstrument_holds_for_an_sdk_that_is_imported_later(start):
    source = "import cachemeter\ncachemeter.uninstrument()\nimport anthropic"
    assert finish(start(source + BARE_CALL, [*RUN, "env", sys.executable, "pkg/app.py"])) == ("", NO_CALLS, 0)


def test_another_instrumentations_span_in_a_subprocess_counts(start):
    source = """
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry import trace
        trace.set_tracer_provider(TracerProvider())
        trace.get_tracer("other").start_span("chat", attributes={"gen_ai.operation.name": "chat"}).end()
    """
    assert "cachemeter: 1 call:" in finish(start(source, [*RUN, "env", sys.executable, "pkg/app.py"]))[1]


@pytest.mark.parametrize(("source", "said"), [("", "never loaded cachemeter"), ("import openai", "Not metered: ")])
def test_a_python_without_cachemeter_runs_unharmed_and_is_named(start, tmp_path, source, said):
    venv.create(tmp_path / "other", symlinks=True)
    (tmp_path / "pkg/openai.py").write_text("")
    out, err, code = finish(start(f"{source}\nprint('fine')", [*RUN, "other/bin/python", "pkg/app.py"]))
    assert (out, code) == ("fine\n", 0)
    assert err.startswith("\ncachemeter: ") and said in err and "other/bin/python" in err and "were seen" not in err


def test_a_process_that_outlives_the_run_leaves_nothing_behind(start, tmp_path):
    source = """
import os
call()
if os.fork() == 0:
    sys.stdin.read()
    call()
    print("done")
"""
    process = start(CALLER + source, [*RUN, "pkg/app.py"])
    assert process.wait(60) == 0
    out, err, _ = finish(process)
    assert out == "done\n" and "1 call:" in err and "cannot" not in err
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_worker_that_becomes_another_user_still_records():
    source = f"{CALLER}\ncall()\nimport os\nif os.fork() == 0: os.setuid(65534); call(); os._exit(0)\nos.wait()"
    done = subprocess.run([*RUN, sys.executable, "-c", source], capture_output=True, text=True, timeout=60)
    assert done.stderr.startswith("\ncachemeter: 2 calls:")


# It takes each signal as soon as it is sent, so two of a kind are not merged into one.
LISTENER = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGTSTP, signal.SIGCONT})
print("ready", flush=True)
while True:
    number = signal.sigwait(signal.valid_signals() - {signal.SIGTSTP, signal.SIGCONT})
    print("got", number.name, flush=True)
    if number == signal.SIGPROF:
        break
"""


def test_a_signal_arrives_once_whether_it_is_sent_to_the_command_or_its_group(start):
    process = start(LISTENER, [*RUN, "pkg/app.py"])
    process.stdout.readline()
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR2", "SIGTTIN", "SIGQUIT", "SIGWINCH"):
        for send in (os.killpg, os.kill):
            send(process.pid, signal.Signals[name])
            assert process.stdout.readline() == f"got {name}\n"
            os.kill(process.pid, signal.SIGRTMIN)  # it is passed on after any lower signal
            assert process.stdout.readline() == "got SIGRTMIN\n"
    process.send_signal(signal.SIGPROF)
    assert finish(process) == ("got SIGPROF\n", NO_CALLS, 0)


def test_killing_the_command_kills_the_program(start):
    process = start(LISTENER, [*RUN, "pkg/app.py"])
    process.stdout.readline()
    os.kill(process.pid, signal.SIGKILL)
    assert finish(process) == ("", "", -signal.SIGKILL), "the pipes close only when the program is gone"


def test_job_control_in_a_terminal(tmp_path):
    (tmp_path / "app.py").write_text(LISTENER)
    ours, theirs = pty.openpty()
    shell = ["setsid", "--ctty", "bash", "--norc", "-i"]
    variables = os.environ | {"HISTFILE": os.devnull}
    process = subprocess.Popen(shell, stdin=theirs, stdout=theirs, stderr=theirs, cwd=tmp_path, env=variables)

    def type_and_await(keys, expected):
        os.write(ours, keys.encode())
        screen = ""
        while expected not in screen:
            assert select.select([ours], [], [], 60)[0], screen
            screen += os.read(ours, 4096).decode()
        return screen

    try:
        type_and_await(f"{shlex.join(RUN)} app.py\n", "ready")
        screen = type_and_await("\x03", "got SIGINT")
        screen += type_and_await("\x1a", "Stopped")
        screen += type_and_await("bg; kill -PROF $(jobs -p); wait -f %1; echo status=$?.\n", "status=0.")
        assert screen.count("got SIGINT") == 1 and "no LLM calls were seen" in screen
    finally:
        os.close(ours), os.close(theirs)
        process.kill(), process.wait()


SPANS_TO_STDOUT = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(TracerProvider())
trace.get_tracer_provider().add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
"""
CLOCK = (
    CALLER
    + """
from tests.support import MARK, text_block
def tick():
    for second in range(4):
        system = [text_block(f"Zebra 10:00:0{second}\\n{prose(1, 9000)}", **MARK)]
        client.messages.create(model=CLAUDE, max_tokens=9, system=system, messages=HELLO)
tick()
"""
)


def test_diff_prints_each_fault_once_and_only_to_stderr(start, tmp_path):
    options = ["--diff", "--json", "out/r.json", "--html", "out/r.html", "--record", "out/records"]
    (tmp_path / "out").mkdir()
    out, err, code = finish(start(SPANS_TO_STDOUT + CLOCK, [*RUN, *options, "pkg/app.py"]))
    assert code == 0
    assert "  - 1: Zebra 10:00:00\n  + 1: Zebra 10:00:01\n" in err
    assert err.count("Zebra") == 2
    assert "system-changed" in out
    assert "Zebra" not in out
    written = [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert len(written) >= 3
    assert not any(b"Zebra" in each for each in written)


def test_no_text_is_printed_without_diff(start):
    _, err, _ = finish(start(CLOCK, [*RUN, "pkg/app.py"]))
    assert "system-changed" in err
    assert "Zebra" not in err


def test_diff_keeps_out_of_a_programs_own_log(start, tmp_path):
    redirected = "os.setsid(); os.dup2(os.open('app.log', os.O_WRONLY | os.O_CREAT), 2)\n"
    _, err, _ = finish(
        start("import os\nif os.fork(): os.wait(); os._exit(0)\n" + redirected + CLOCK, [*RUN, "--diff", "pkg/app.py"])
    )
    assert "system-changed" in err
    assert "Zebra" not in (tmp_path / "app.log").read_text()
