import json
import os
import re
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

import cachemeter
from cachemeter.cli import main
from tests.cli.receiver import receive_otlp

# Every process of the demo imports this, and notes what it connects to.
NOTE_CONNECTIONS = """
import sys

def note(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        with open("connections", "a") as file:
            print(*arguments[1][:2], file=file)

sys.addaudithook(note)
"""
WITH_FEWER_ORDERS = "import cachemeter.demo.workers as w; w._ORDERS = range(7); import cachemeter.__main__"
SITES = "support-chat", "order-search", "refund-agent"


@pytest.fixture
def demo(tmp_path):
    def run(*arguments, start=("-m", "cachemeter"), **variables):
        (tmp_path / "sitecustomize.py").write_text(NOTE_CONNECTIONS)
        variables |= {"PYTHONPATH": str(tmp_path)}
        environment = {name: value for name, value in os.environ.items() if "OTEL_" not in name} | variables
        command = [sys.executable, *start, "demo", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        assert (done.returncode, done.stderr) == (0, "")
        return SimpleNamespace(out=done.stdout, addresses=set((tmp_path / "connections").read_text().splitlines()))

    return run


def test_it_tells_the_story_whatever_the_users_settings(demo, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        port = decoy.getsockname()[1]
    addresses = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY")
    settings = dict.fromkeys(addresses, f"http://127.0.0.1:{port}") | {"NO_PROXY": "", "no_proxy": ""}
    settings |= {"CACHEMETER_CACHING": "off", "CACHEMETER_RECORD": "real", "OPENAI_API_KEY": "dummy"}
    settings |= {"OTEL_RESOURCE_ATTRIBUTES": "service.version=real"}
    done = demo("--json", "r.json", "--html", "r.html", "--record", "kept", **settings)

    (provider,) = done.addresses
    assert provider.startswith("127.0.0.1 ") and provider != f"127.0.0.1 {port}"
    assert not (tmp_path / "real").exists()
    assert max(len(line) for line in done.out.splitlines() if str(tmp_path) not in line) <= 80
    assert set(re.findall(r"(\S+) lost \$\S+ to (\S+), (\w+) in", done.out)) == {
        ("support-chat", "system-changed", "new"),
        ("order-search", "tools-reordered", "new"),
        ("refund-agent", "not-marked", "as"),
    }
    bills = [[float(each) for each in re.findall(r"\$(\S+)", re.search(f"{site}  .*", done.out)[0])] for site in SITES]
    for bad, forecast, fixed in bills:
        assert 0 < fixed < bad / 2
        assert forecast == pytest.approx(fixed, rel=0.03)

    report, page = json.loads((tmp_path / "r.json").read_text()), (tmp_path / "r.html").read_text()
    assert [each["release"] for each in report["releases"]] == ["1.0", "1.1", "1.2"]
    assert "With release 1.1" in page
    assert report["unmeasured_calls"] == 3
    assert {miss["file"] for miss in report["misses"]} == {None}
    for shown in " ".join(done.out.split()), report["note"], page:
        assert "The provider is simulated" in shown

    kept = cachemeter.read_report(tmp_path / "kept", by="release")
    spent = {row.name: row.spent_usd.value for row in kept.by.rows}
    assert spent["1.1"] == pytest.approx(sum(bad for bad, _, _ in bills), abs=0.01)
    assert spent["1.2"] == pytest.approx(sum(fixed for _, _, fixed in bills), abs=0.01)
    assert len(list((tmp_path / "kept").glob("*.jsonl"))) == 12, "four processes for each release"


def test_it_exports_to_a_given_endpoint(demo):
    with receive_otlp() as receiver:
        done = demo(start=("-c", WITH_FEWER_ORDERS), OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url)
    assert len(receiver.calls) == sum(map(int, re.findall(r"(\d+) calls:", done.out)))
    assert {"system-changed", "tools-reordered"} <= {call.get("cachemeter.miss.cause") for call in receiver.calls}
    assert "cachemeter.lost.usd" in receiver.metric_names


def test_it_keeps_its_records_out_of_a_folder_in_use(tmp_path, capsys):
    (tmp_path / "key").touch()
    with pytest.raises(SystemExit, match="2"):
        main(["demo", "--record", str(tmp_path)])
    assert "is not empty" in capsys.readouterr().err


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "openai", None)
    assert main(["demo"]) == 1
    out, err = capsys.readouterr()
    assert not out and "`demo` extra" in err and "pip install openai" in err
