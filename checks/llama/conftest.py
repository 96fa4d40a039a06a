import socket
import subprocess
import time
import urllib.request

import pytest

from tests.support import ROOT

HOME = ROOT / ".cache" / "llama"
START_SECONDS = 90


class Server:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def get(self, path):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url + path, timeout=30) as reply:
            return reply.read().decode()

    def is_ready(self):
        try:
            return "ok" in self.get("/health")
        except OSError:
            return False

    def evaluated_tokens(self):
        """The prompt tokens that it has computed so far, by its own counter and not by any response."""
        counters = dict(line.rsplit(" ", 1) for line in self.get("/metrics").splitlines())
        return int(float(counters["llamacpp:prompt_tokens_total"]))


@pytest.fixture(scope="session")
def server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [HOME / "server/bin/llama-server", "--model", HOME / "model.gguf", "--offline", "--metrics"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--parallel", "1", "--ctx-size", "4096"]
    command += ["--cache-ram", "0"]  # or it would bring back the edited prompt from an earlier test
    with open(HOME / "server.log", "w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            started, deadline = Server(port), time.monotonic() + START_SECONDS
            while not started.is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"llama-server did not start: see {log.name}")
                time.sleep(0.5)
            yield started
        finally:
            process.terminate()
