"""The `cachemeter` command. Each subcommand is a module with `add_arguments(parser)` and `main(arguments)`."""

import argparse
import importlib
import sys
from collections.abc import Sequence

_COMMANDS = {
    "demo": "run a short agent against a simulated provider and print its report",
    "run": "run a Python program under cachemeter and print its report at exit",
    "doctor": "show which SDKs are metered and where telemetry goes",
    "dashboards": "write the Grafana dashboards and alert rules to a folder",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="cachemeter", description="Meter and explain an LLM prompt cache.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in argv[:1]:  # only the chosen command pays for its imports
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(main=module.main)
    arguments = parser.parse_args(argv)
    return int(arguments.main(arguments))
