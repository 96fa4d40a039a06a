"""`cachemeter run`: start a command whose Python processes all record in one folder, and report on it at the end.

`startup/` gets cachemeter into each process, `metering` runs there, and `supervising` stands in for the program.
The engine and the report are imported only once it has ended, so that its start does not wait for them.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from ..live.options import (
    CACHING_VARIABLE,
    HOLD_VARIABLE,
    RUN_CACHING_VARIABLE,
    RUN_DIFF_VARIABLE,
    RUN_KEEP_VARIABLE,
    RUN_RECORD_VARIABLE,
    Caching,
    seconds,
)
from ..replay import keys
from ..replay.errors import RecordError
from . import command_line, outputs, progress, supervising
from .startup import _cachemeter_run as startup

if TYPE_CHECKING:
    from ..report.report import Report

_STDIN, _STDOUT = 0, 1
_CANNOT_EXECUTE = 126  # as in a shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (app.py | -m module | command) [argument ...]"
    parser.allow_abbrev = False  # or an argument of the program's could be refused as ambiguous
    parser.add_argument("--caching", metavar="MODE", choices=get_args(Caching), help="observe (default), apply or off")
    parser.add_argument(
        "--hold-fan-out",
        metavar="SECONDS",
        type=seconds,
        help="with apply, let calls wait for one that writes their prefix",
    )
    outputs.add_arguments(parser)
    parser.add_argument("--record", metavar="DIR", help="also keep the records, for `cachemeter report`")
    parser.add_argument("--diff", action="store_true", help="print the prompt lines that changed, once for each fault")
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module, as in python -m")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="a script, module or command, then its own arguments")
    parser.set_defaults(refuse=parser.error)


def _command(arguments: argparse.Namespace) -> list[str]:
    given: list[str] = arguments.program
    words = given[1:] if given[:1] == ["--"] else given
    if not words or not words[0]:
        arguments.refuse("name a script, a command, or -m and a module")
    command = [sys.executable, "-m", *words] if arguments.is_module else command_line.resolve(words)
    if command is None:
        arguments.refuse(f"there is no script {words[0]!r}, and no such command on PATH")
    return command or []


def _kept_folder(arguments: argparse.Namespace) -> str:
    """Tried for real, so that a long run does not end with nothing kept."""
    if arguments.record is None:
        return ""
    folder: str = os.path.expanduser(arguments.record)
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        arguments.refuse(f"cannot record in {arguments.record!r}: {error.strerror}")
    return os.path.abspath(folder)


def _make_record_folder(temporary: Path) -> Path:
    records = Path(tempfile.mkdtemp(prefix=os.urandom(16).hex(), dir=temporary), "records")
    records.mkdir()
    if sys.platform != "win32" and os.geteuid() == 0:
        # Root's workers often become another user. The folder's name, which nobody else can list, keeps it private.
        keys.key_for(records)
        for path in (records.parent, records):
            path.chmod(0o1777)
        for path in records.iterdir():
            path.chmod(0o644)
        temporary.chmod(0o711)
    return records


def _environment(command: list[str], arguments: argparse.Namespace, records: Path, kept: str) -> dict[str, str]:
    caching = arguments.caching
    search_path = os.path.dirname(startup.__file__), os.environ.get("PYTHONPATH")
    added = {
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        RUN_RECORD_VARIABLE: str(records),
        RUN_KEEP_VARIABLE: kept,
        RUN_CACHING_VARIABLE: caching,
        HOLD_VARIABLE: None if arguments.hold_fan_out is None else str(arguments.hold_fan_out),
        CACHING_VARIABLE: "off" if caching == "off" else None,  # the kill switch also beats the program's instrument()
        # Loaded before the program, our exit handler runs after all of its own.
        startup.AT_ONCE_VARIABLE: "1" if Path(command[0]).name.startswith("python") else None,
    }
    if arguments.diff:
        from ..live.diffs import stderr_identity

        added[RUN_DIFF_VARIABLE] = stderr_identity()
    return dict(os.environ) | {name: value for name, value in added.items() if value}


def _unused_streams(arguments: argparse.Namespace) -> list[int]:
    """The other end of a pipe sees the program close it only if we hold no copy."""
    for name in filter(None, (arguments.json, arguments.html)):
        with suppress(OSError):
            if os.path.samestat(os.stat(name), os.fstat(_STDOUT)):
                return [_STDIN]
    return [_STDIN, _STDOUT]


def _paragraphs(report: "Report", notes: Path, name: str) -> Iterator[str]:
    pythons = []
    with suppress(OSError):
        pythons = sorted(set(os.fsdecode((notes / startup.UNMETERED).read_bytes()).splitlines()))
    if report.total_calls or report.not_counted or report.skipped:
        yield str(report)
    elif pythons:
        yield "cachemeter: no calls were metered, so the hit rate is unknown"
    elif (notes / startup.REACHED).exists():
        yield str(report)
    else:
        yield (
            f"cachemeter: nothing was metered, since {name} never loaded cachemeter.\n"
            "It must start a Python that has cachemeter installed, with PYTHONPATH kept and without -E, -I or -S."
        )
    for python in pythons:
        yield f"Not metered: {python} imported a provider's SDK, and could not load cachemeter. Install it there."


@contextmanager
def _keeping_the_programs_status() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        outputs.say("cachemeter: interrupted, so there is no report")
    except RecordError as error:
        outputs.say(f"cachemeter: there is no report: {error}")


def _report(arguments: argparse.Namespace, records: Path, name: str) -> None:
    from ..replay.reporting import read_report

    with progress.shown() as advance:
        report = read_report(records, progress=advance)
    failures = outputs.write(report, arguments.json, arguments.html)
    outputs.say("", "\n\n".join(_paragraphs(report, records.parent, name)), *failures)


def main(arguments: argparse.Namespace) -> int:
    command, kept = _command(arguments), _kept_folder(arguments)
    try:
        with tempfile.TemporaryDirectory(prefix="llm-records-", ignore_cleanup_errors=True) as temporary:
            records = _make_record_folder(Path(temporary))
            environment = _environment(command, arguments, records, kept)
            with (
                supervising.run_to_end(command, environment, Path(temporary), _unused_streams(arguments)) as status,
                _keeping_the_programs_status(),
            ):
                _report(arguments, records, command[0])
    except OSError as error:
        outputs.say(f"cachemeter: cannot run {command[0]!r}: {error.strerror}")
        return _CANNOT_EXECUTE
    return supervising.end_like(status)
