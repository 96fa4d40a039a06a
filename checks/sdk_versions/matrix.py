"""Runs the quick tests on other versions of the SDKs, OpenTelemetry and Python. Arguments pick rows by name."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

VENVS = Path(".cache/sdk_versions")
SDK_TESTS = ("tests/sdks", "tests/peers", "tests/test_sites.py", "checks/sdk_versions")
_ENTRY_POINTS = "tests/sdks/test_entry_points.py::"


class Row(NamedTuple):
    pins: tuple[str, ...] = ()
    python: str = sys.executable
    deselected: tuple[str, ...] = ()


ROWS = {
    "oldest": Row(
        ("anthropic==0.49.0", "openai==1.66.3"),
        # These versions lack the methods, or cannot parse the test's stream with or without cachemeter.
        deselected=(
            *(
                f"{_ENTRY_POINTS}test_entry_point_is_metered_and_unchanged[{case}]"
                for case in (
                    "anthropic-parse",
                    "anthropic-tool runner",
                    "openai-chat stream()",
                    "openai-chat parse",
                    "openai-responses stream()",
                )
            ),
            f"{_ENTRY_POINTS}test_a_parse_error_after_a_billed_response_keeps_its_usage",
        ),
    ),
    "anthropic0-openai1": Row(("anthropic==0.125.0", "openai==1.109.1")),
    "anthropic1-openai2": Row(("anthropic==1.17.0", "openai==2.54.0")),
    "otel1.39": Row(("opentelemetry-sdk==1.39.1",)),
    "otel1.45": Row(("opentelemetry-sdk==1.45.1",)),
    "python3.12": Row(python="python3.12"),
    "python3.13": Row(python="python3.13"),
}


def can_run(python):
    try:
        return subprocess.run([python, "--version"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def prepare(name, row):
    binaries, packages = VENVS / name / "bin", ["--editable", ".", "anthropic", "openai", "boto3", "pytest", *row.pins]
    stamp, wanted = binaries.parent / ".installed", " ".join(packages) + Path("pyproject.toml").read_text()
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run([row.python, "-m", "venv", binaries.parent], check=True)
        subprocess.run([binaries / "python", "-m", "pip", "install", "--quiet", *packages], check=True)
        stamp.write_text(wanted)
    return binaries


def check(name):
    row = ROWS[name]
    if not can_run(row.python):
        return f"skipped: {row.python} is not on PATH"
    print(f"== {name}", flush=True)
    binaries = prepare(name, row)
    deselected = [f"--deselect={test}" for test in row.deselected]
    commands = [binaries / "cachemeter", "doctor"], [binaries / "pytest", "-q", *SDK_TESTS, *deselected]
    codes = [subprocess.run(command).returncode for command in commands]
    return "FAILED" if any(codes) else "passed"


if __name__ == "__main__":
    results = {name: check(name) for name in sys.argv[1:] or ROWS}
    print(*(f"{name:20} {result}" for name, result in results.items()), sep="\n")
    sys.exit("FAILED" in results.values())
