"""The command itself, on the real clock, with senders that are not of this environment."""

import json
import os
import subprocess
import time

import pytest

from cachemeter import read_report
from cachemeter.simulator import SimulatedProvider
from cachemeter.simulator.server import serve
from tests.serve.support import causes, command
from tests.serve.test_processes import FORK_AND_DIE, OWN_PROVIDER, run
from tests.support import ROOT

SHOWS_WITHIN = 15


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OTEL_", "CACHEMETER_"))]:
        monkeypatch.delenv(name)


def report_with(client, calls):
    deadline = time.monotonic() + SHOWS_WITHIN
    while (report := client.report())["total_calls"] < calls and time.monotonic() < deadline:
        time.sleep(0.1)
    assert report["total_calls"] == calls
    return report


@pytest.mark.parametrize(
    ("encoding", "kind", "expected"),
    [("http", "clock", {"system-changed"}), ("proto", "clock", {"system-changed"}), ("http", "steady", set())],
)
def test_a_node_program_on_the_vercel_ai_sdk(tmp_path, encoding, kind, expected):
    provider = SimulatedProvider()
    with serve(provider) as url, command(tmp_path) as (_, client):
        variables = {
            "NODE_PATH": str(ROOT / ".cache/serve-node/node_modules"),
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{client.port}",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        }
        arguments = ["node", ROOT / "checks/serve/shop.cjs", url, encoding, kind]
        with subprocess.Popen(
            arguments, env=os.environ | variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as node:
            assert node.stdout.readline() == b"answered\n"
            report = report_with(client, 6)
        page = client.request("GET", "/").body.decode()

    assert causes(report) == expected
    assert [site["site"] for site in report["sites"]] == ["support"]
    assert report["input_tokens"]["value"] == sum(row.input for row in provider.ledger)
    assert report["read_tokens"]["value"] == sum(row.read for row in provider.ledger)
    assert (report["lost_usd"]["value"] > 0) == ("timestamp" in page) == bool(expected)
    assert b"refund order" not in b"".join(path.read_bytes() for path in tmp_path.iterdir())
    with command(tmp_path) as (_, client):  # The first one was killed.
        assert client.report() == report == json.loads(read_report(tmp_path).to_json())


@pytest.mark.parametrize("has_provider", [False, True])
def test_a_worker_and_a_server_on_the_oldest_opentelemetry(tmp_path, monkeypatch, has_provider):
    monkeypatch.setattr("sys.executable", str(ROOT / ".cache/oldest-otel/bin/python"))
    own = OWN_PROVIDER.replace("import logs", "import _logs as logs").replace(".log", "._log")
    own = own.replace(
        "import LoggerProvider, export", "import LoggerProvider\nfrom opentelemetry.sdk._logs import export"
    )
    with command(tmp_path) as (_, client):
        ended = run(own * has_provider + FORK_AND_DIE, client.port)
        assert ended.stderr == ""
        assert causes(report_with(client, 5)) == {"system-changed"}
