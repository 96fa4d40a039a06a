"""The `cachemeter` command. Each subcommand is a module with `add_arguments(parser)` and `main(arguments)`."""

import argparse
import importlib
import io
import os
import re
import signal
import sys
from collections.abc import Sequence

_COMMANDS = {
    "demo": "watch a bad deploy get found, priced and fixed, on a simulated provider",
    "run": "run a program, with all its Python workers, and print one report at its end",
    "report": "print one report from the records of any number of processes, or from logs",
    "serve": "receive the records and spans of a fleet over OTLP, and serve a live report",
    "compare": "compare two releases, periods or folders of records, and hold them to limits",
    "baseline": "store the figures of some records, for compare",
    "simulate": "serve a simulated provider on this machine, to test against at no charge",
    "doctor": "show which SDKs are metered and where telemetry goes",
    "dashboards": "write the Grafana dashboards and alert rules to a folder",
}
_WRONG_ARGUMENTS = 2  # as argparse has it
_CLOSED_PIPE = 141  # what a shell shows for SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a site's name may not fit the terminal's encoding
    try:
        return _dispatch(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        from .supervising import end_like

        return end_like(-signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it once more at exit
        return _CLOSED_PIPE


def _join_times_ago(argv: Sequence[str]) -> list[str]:
    """argparse would take the value in `--since -1d` for an option."""
    joined: list[str] = []
    for word in argv:
        if joined[-1:] in (["--since"], ["--until"]) and re.match(r"-\d", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


class _Version(argparse.Action):
    """argparse's own action needs the version beforehand, and finding it is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"cachemeter {version('cachemeter')}")
        parser.exit()


def _dispatch(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="cachemeter", description="Meter and explain an LLM prompt cache.")
    parser.add_argument("--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="print the version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in argv[:1]:  # only the chosen command pays for its imports
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(main=module.main)
    if not argv:
        parser.print_help(sys.stderr)
        return _WRONG_ARGUMENTS
    arguments = parser.parse_args(_join_times_ago(argv) if "run" not in argv[:1] else argv)
    return int(arguments.main(arguments))
