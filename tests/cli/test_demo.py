import json
import os
import re
import socket
import sys
from types import SimpleNamespace

import pytest

from cachemeter.cli import main
from tests.cli.receiver import receive_otlp


@pytest.fixture
def demo(monkeypatch, capsys, caplog, tmp_path):
    """Runs the command here, on a copy of the environment, and notes the ports that it connects to."""
    ports, connect = set(), socket.socket.connect

    def noting(connection, address):
        assert address[0] == "127.0.0.1"
        ports.add(address[1])
        return connect(connection, address)

    def run(*arguments, **variables):
        monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if "OTEL_" not in k} | variables)
        code = main(["demo", *arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err + caplog.text, ports=ports)

    monkeypatch.setattr(socket.socket, "connect", noting)
    monkeypatch.chdir(tmp_path)
    return run


def test_it_tells_both_stories_whatever_the_users_settings(demo, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        port = decoy.getsockname()[1]
    addresses = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY")
    settings = dict.fromkeys(addresses, f"http://127.0.0.1:{port}") | {"NO_PROXY": "", "no_proxy": ""}
    done = demo("--json", "r.json", "--html", "r.html", CACHEMETER_CACHING="off", OPENAI_API_KEY="dummy", **settings)

    assert (done.code, done.err) == (0, "")
    assert len(done.ports) == 3 and port not in done.ports, "only its three simulated providers"
    assert max(len(line) for line in done.out.splitlines() if not line.startswith("Wrote")) <= 100
    before, after = (float(re.search(rf"  {when} .*\$(\S+)", done.out)[1]) for when in ("before", "after"))
    assert 0 < after < before / 2
    foreseen = float(re.search(r"forecast was\s\$([\d.]+\d)", done.out)[1])
    assert before - foreseen == pytest.approx(after, rel=0.03)
    report = json.loads((tmp_path / "r.json").read_text())
    assert {row["change"] for row in report["forecasts"]} == {
        "apply",
        "apply-long",
        "long-lifetime",
        "keep-alive",
        "fix-misses",
    }
    assert report["unmeasured_calls"] == 1
    assert {(miss["site"], miss["cause"]) for miss in report["misses"] if miss["lost_usd"].get("value")} == {
        ("support-chat", "system-changed"),
        ("order-search", "tools-reordered"),
    }
    for shown in done.out, report["note"], (tmp_path / "r.html").read_text():
        assert "The provider is simulated" in shown


def test_it_exports_to_a_given_endpoint(demo):
    with receive_otlp() as receiver:
        done = demo(OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url)
    assert (done.code, done.err) == (0, "")
    assert {"system-changed", "tools-reordered"} <= {call.get("cachemeter.miss.cause") for call in receiver.calls}
    assert "cachemeter.lost.usd" in receiver.metric_names


def test_a_missing_extra_is_named(demo, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    done = demo()
    assert (done.code, done.out) == (1, "")
    assert "`demo` extra" in done.err and "pip install openai" in done.err
