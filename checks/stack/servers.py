"""Programs that the checks start on loopback, and stop again."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from tests.support import ROOT

TOOLS = ROOT / ".cache/stack"
CONFIGURATION = ROOT / "dashboards/stack"
EXPORTED = ROOT / "dashboards/cachemeter_dashboards"

_direct = build_opener(ProxyHandler({}))


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def unanswered_address():
    """It is held, so that nothing else can start to listen there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def environment(**variables):
    """Without the developer's own endpoints and keys."""
    theirs = ("OTEL_", "CACHEMETER_", "ANTHROPIC_", "OPENAI_")
    return {name: value for name, value in os.environ.items() if not name.startswith(theirs)} | variables


def get(url, **form):
    try:
        with _direct.open(url, urlencode(form).encode() if form else None, timeout=60) as response:
            return response.read()
    except HTTPError as error:
        error.add_note(error.read().decode())
        raise


def get_json(url, **form):
    return json.loads(get(url, **form))


def eventually(attempt, seconds=30):
    """The first true result of `attempt`."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := attempt():
                return result
            assert time.monotonic() < deadline, f"nothing came in {seconds} seconds"
        except OSError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.25)


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
