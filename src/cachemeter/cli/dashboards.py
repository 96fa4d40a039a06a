"""`cachemeter dashboards DIR`: the Grafana dashboards and Prometheus alert rules, for a stack of one's own."""

import argparse
import sys
from importlib import resources
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="made if it is missing")
    parser.add_argument("--force", action="store_true", help="replace files of the same names that differ")


def main(arguments: argparse.Namespace) -> int:
    files = {
        arguments.folder / source.name: source.read_bytes()
        for source in resources.files("cachemeter_dashboards").iterdir()
        if source.name.endswith((".json", ".yml"))
    }
    try:
        differing = [str(path) for path in sorted(files) if path.exists() and path.read_bytes() != files[path]]
        if differing and not arguments.force:
            print(f"cachemeter: nothing was written; pass --force to replace {', '.join(differing)}", file=sys.stderr)
            return 1
        arguments.folder.mkdir(parents=True, exist_ok=True)
        for path in sorted(files):
            path.write_bytes(files[path])
            print(path)
    except OSError as error:
        print(f"cachemeter: cannot write to {arguments.folder}: {error.strerror}", file=sys.stderr)
        return 1
    print("Import the .json files into Grafana, and list alerts.yml under rule_files in Prometheus.", file=sys.stderr)
    return 0
