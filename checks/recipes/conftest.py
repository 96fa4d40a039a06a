"""A shell in a copy of `examples/`, which runs the commands of `docs/recipes.md` on ports of its own."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from cachemeter import read_report
from cachemeter.simulator import SimulatedProvider, serve
from checks.servers.test_stops import PATIENCE_SECONDS, eventually, free_port
from tests.manual import examples
from tests.support import ROOT

_PORT = re.compile(r"\b(4000|4318|6379|8000|8400)\b")
_LITELLMS_DOWNLOADS = "MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"


class Shell:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.ports, self.exports = folder, stack, defaultdict(free_port), []
        self.provider = SimulatedProvider()
        stack.enter_context(serve(self.provider, self.ports["8400"]))
        ours = ("OTEL_", "CACHEMETER_", "ANTHROPIC_", "CELERY_")
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.variables |= {f"LITELLM_LOCAL_{name}": "True" for name in _LITELLMS_DOWNLOADS}
        self.variables |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        self.variables["XDG_RUNTIME_DIR"] = str(folder)  # for gunicorn's control socket
        self.use(Path(sys.executable).parent)
        self.export("", "ANTHROPIC_BASE_URL")

    def use(self, scripts):
        self.variables["PATH"] = f"{scripts}{os.pathsep}{self.variables['PATH']}"

    @staticmethod
    def line(heading, words):
        """The one command of a recipe that has these words."""
        (found,) = [line for line in "".join(examples("docs/recipes.md", "sh", heading)).splitlines() if words in line]
        return found

    def export(self, heading, words):
        self.exports.append(self.line(heading, f"export {words}"))

    def _command(self, line):
        script = "\n".join([*self.exports, line])
        return ["bash", "-ec", _PORT.sub(lambda port: str(self.ports[port[0]]), script)]

    def run(self, heading, words, status=0):
        command = self._command(self.line(heading, words))
        options = {"capture_output": True, "text": True, "timeout": PATIENCE_SECONDS}
        done = subprocess.run(command, cwd=self.folder, env=self.variables, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def spawn(self, line):
        command = self._command(f"exec {line}")
        process = subprocess.Popen(command, cwd=self.folder, env=self.variables, start_new_session=True)
        self.stack.callback(_kill, process)
        return process

    def start(self, heading, words, port=None):
        process = self.spawn(self.line(heading, words))
        if port:
            eventually(lambda: socket.create_connection(("127.0.0.1", self.ports[port])).close() or True)
        return process

    def check(self, calls):
        """The records have every call that the provider billed, and blame the clock for all but the first."""
        eventually(lambda: read_report(self.folder / "cache-records").total_calls >= calls)
        report = read_report(self.folder / "cache-records")
        assert report.total_calls == len(self.provider.ledger) == calls
        assert report.input_tokens.value == sum(row.input for row in self.provider.ledger)
        # Two workers' first calls may really overlap.
        (miss,) = [miss for miss in report.misses if miss.is_ranked and miss.cause != "concurrent-write"]
        assert (miss.cause, miss.calls, miss.culprit.stamp) == ("system-changed", calls - 1, "timestamp")
        return report


def _kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@pytest.fixture
def shell(tmp_path):
    left_by_readers = shutil.ignore_patterns("cache-records", "*-run", "node_modules")
    with ExitStack() as stack:
        yield Shell(shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=left_by_readers), stack)
