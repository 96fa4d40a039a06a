import json
import os
import signal
import subprocess
import sys
import textwrap
from subprocess import PIPE

import pytest

from cachemeter.cli import main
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

    def start(source, command, **variables):
        (tmp_path / "pkg/app.py").write_text(textwrap.dedent(source))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")} | variables
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True)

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
        import os, sys, traceback, __main__
        print(sys.argv, sys.orig_argv, sys.path, __name__, __file__, __package__, vars(__main__) is globals())
        print(sys.customized, sys.modules["sitecustomize"].__file__)
        print(sys.stdin.read(), os.environ["PYTHONPATH"], [name for name in os.environ if "CACHEMETER" in name])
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
    options = ["--caching", "apply", "--json", "r.json", "--html", "r.html"]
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
        (["python", "app.py"], "there is no script 'python'"),
        (["-m"], "name a script"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(tmp_path, monkeypatch, capsys, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "execve", lambda *_: pytest.fail("the program ran"))
    (tmp_path / "app.py").write_text("pass")
    with pytest.raises(SystemExit, match="2"):
        main(["run", *arguments])
    assert complaint in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"app.py": "pass"}
