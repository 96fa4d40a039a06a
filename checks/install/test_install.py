"""Install the last commit as a user would, and use it from outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cachemeter.simulator import SimulatedProvider, serve
from tests.cli.receiver import receive_otlp
from tests.support import ROOT


def run(*command, cwd, check=True, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "PYTHON"))}
    done = subprocess.run(command, cwd=cwd, env=environment | variables, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def new_environment(folder):
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    return folder / "venv" / "bin"


@pytest.fixture(scope="module", params=["wheel", "git"])
def scripts(request, tmp_path_factory):
    """The `bin` folder of a new environment that has cachemeter and its `demo` extra."""
    folder = tmp_path_factory.mktemp(request.param)
    scripts = new_environment(folder)
    source = "git+" + ROOT.as_uri().replace("//", "//localhost", 1)  # older pips refuse a URL with no host
    if request.param == "wheel":
        run(scripts / "pip", "wheel", "--no-deps", "--wheel-dir", "dist", source, cwd=folder)
        (wheel,) = (folder / "dist").iterdir()
        source = wheel.as_uri()
        run(scripts / "pip", "install", "--no-compile", source, cwd=folder)
        without_extra = run(scripts / "cachemeter", "demo", cwd=folder, check=False)
        assert without_extra.returncode == 1 and "`demo` extra" in without_extra.stderr
    run(scripts / "pip", "install", "--no-compile", f"cachemeter[demo] @ {source}", cwd=folder)
    imported = run(scripts / "python", "-c", "import cachemeter; print(cachemeter.__file__)", cwd=folder)
    assert imported.stdout.startswith(str(folder))
    yield scripts
    shutil.rmtree(folder)


@pytest.fixture
def launch(scripts, tmp_path):
    """Runs a launcher on the unchanged program, and returns the provider's own ledger."""

    def launch(launcher, *arguments, **variables):
        shutil.copy(Path(__file__).with_name("unchanged_app.py"), tmp_path / "app.py")
        provider = SimulatedProvider()
        with serve(provider) as url:
            variables |= {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1", "NO_PROXY": "127.0.0.1"}
            variables |= {"ANTHROPIC_API_KEY": "dummy", "OPENAI_API_KEY": "dummy"}
            path = f"{scripts}{os.pathsep}{os.environ['PATH']}"
            run(scripts / launcher, *arguments, "app.py", cwd=tmp_path, PATH=path, **variables)
        assert [row.read > 0 for row in provider.ledger] == [False, False, True, True]
        return provider.ledger

    return launch


def test_the_demo_runs(scripts, tmp_path):
    done = run(scripts / "cachemeter", "demo", "--html", "demo.html", cwd=tmp_path)
    assert done.stderr == ""
    assert "system-changed" in done.stdout and "tools-reordered" in done.stdout
    assert "system-changed" in (tmp_path / "demo.html").read_text()


def test_cachemeter_run_meters_an_unchanged_program(launch, tmp_path):
    ledger = launch("cachemeter", "run", "--json", "report.json")
    rows = json.loads((tmp_path / "report.json").read_text())["rows"]
    assert [row["read_tokens"]["value"] for row in rows] == [row.read for row in ledger]


def test_opentelemetry_instrument_meters_an_unchanged_program(launch):
    with receive_otlp() as receiver:
        ledger = launch("opentelemetry-instrument", "python", OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url)
    counts = [(call["cachemeter.tokens.input"], call["cachemeter.tokens.read"]) for call in receiver.calls]
    assert counts == [(row.input, row.read) for row in ledger]
    assert "cachemeter.tokens" in receiver.metric_names
