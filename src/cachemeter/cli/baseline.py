"""`cachemeter baseline`: the figures of some records, in a file for `cachemeter compare`."""

import argparse

from ..replay.comparing import write_baseline
from . import models, outputs, progress, records


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a folder of records, or one of its files")
    parser.add_argument("-o", "--output", metavar="FILE", type=outputs.writable, required=True, help="the baseline")
    parser.add_argument("--release", help="count only the calls of this service.version")
    records.add_period(parser)
    records.add_ignore(parser)
    models.add_argument(parser)


def main(arguments: argparse.Namespace) -> int:
    options = {name: getattr(arguments, name) for name in ("release", "since", "until", "ignore")}
    try:
        with progress.shown() as advance:
            write_baseline(
                arguments.output, *arguments.paths, **options, **models.load(arguments.models), progress=advance
            )
    except (*records.MISTAKES, OSError) as error:
        return records.refuse(error)
    outputs.say(f"cachemeter: wrote {arguments.output}. It has no prompt text, fingerprint or key.")
    return 0
