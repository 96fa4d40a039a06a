"""`cachemeter demo`: worker processes with the real SDKs, against a simulated provider."""

import argparse
import os
import signal
import sys
from contextlib import nullcontext
from importlib.util import find_spec
from tempfile import TemporaryDirectory, TemporaryFile

from . import outputs

_SDKS = ("anthropic", "openai")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    outputs.add_arguments(parser)
    parser.add_argument(
        "--record", metavar="DIR", type=_empty_folder, help="keep the records, to try other commands on"
    )


def _empty_folder(name: str) -> str:
    """Simulated dollars must not mix with real records."""
    folder = os.path.expanduser(name)
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        TemporaryFile(dir=folder).close()
        if os.listdir(folder):
            raise argparse.ArgumentTypeError(f"{name!r} is not empty: name a new folder")
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot record in {name!r}: {error.strerror}") from None
    return os.path.abspath(folder)


def _isolate_environment() -> None:
    """The user's keys, addresses and settings are meant for real calls. The fleet's key only lets records be sent."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "CACHEMETER_")) and name != "CACHEMETER_KEY":
            del os.environ[name]
    os.environ["OTEL_SERVICE_NAME"] = "cachemeter-demo"  # simulated dollars must not land under a real service


def main(arguments: argparse.Namespace) -> int:
    if missing := [sdk for sdk in _SDKS if find_spec(sdk) is None]:
        outputs.say(
            f"cachemeter: the demo needs the `demo` extra ({' and '.join(missing)} not found).",
            f"Add it with: {sys.executable} -m pip install {' '.join(missing)}",
        )
        return 1
    _isolate_environment()
    for number in signal.SIGINT, signal.SIGTERM:  # An ordinary exit stops the workers and removes their files.
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    from ..demo import story, workers

    folder = nullcontext(arguments.record) if arguments.record else TemporaryDirectory(prefix="cachemeter-demo-")
    try:
        with folder as records:
            report = story.tell(records)
    except workers.WorkerError as error:
        outputs.say(f"cachemeter: the demo stopped, since {error}")
        return 1
    if failures := outputs.write(report, arguments.json, arguments.html, story.SIMULATED):
        outputs.say(*failures)
        return 1
    print()
    for name in filter(None, (arguments.json, arguments.record)):
        print(f"Wrote {name}")
    print(
        f"Open the whole report: {arguments.html}" if arguments.html else "For the whole report, add --html demo.html"
    )
    print("Next, on your own program: cachemeter run --html report.html app.py")
    return 0
