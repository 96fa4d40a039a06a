"""`cachemeter compare`: two releases, periods or folders, or a baseline and new records."""

import argparse
from pathlib import Path

from ..replay import baseline
from ..replay.comparing import compare
from ..replay.errors import RecordError
from . import models, outputs, progress, records

_FAILED = 1


def _percent(typed: str) -> float:
    try:
        if (value := float(typed.removesuffix("%"))) >= 0:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{typed!r} is not a number of zero or more, such as 5 for 5%")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="PATH", nargs="+",
        help="two folders of records, or a baseline and a folder. One folder means its two latest releases",
    )  # fmt: skip
    sides, pair = parser.add_mutually_exclusive_group(), ("BEFORE", "AFTER")
    sides.add_argument("--releases", nargs=2, metavar=pair, help="two values of service.version")
    sides.add_argument("--periods", nargs=2, metavar=pair, help="each a day, or two times: yesterday, 2d..1d, 24h..")
    records.add_period(parser)
    records.add_ignore(parser)
    models.add_argument(parser)
    parser.add_argument("--json", metavar="FILE", type=outputs.writable, help="also write the comparison as JSON")
    limits = parser.add_argument_group("limits", "Exit with 1 unless each site's figures show that it keeps to these.")
    limits.add_argument("--max-hit-rate-drop", metavar="POINTS", type=_percent, help="5 allows 90%% to fall to 85%%")
    limits.add_argument("--max-cost-rise", metavar="PERCENT", type=_percent, help="in the dollars of a call")
    limits.add_argument("--max-input-cost-rise", metavar="PERCENT", type=_percent, help="the same, without output")
    limits.add_argument("--fail-on-new-cause", action="store_true", help="allow no new cause of misses")


def main(arguments: argparse.Namespace) -> int:
    options = {
        name: value for name, value in vars(arguments).items() if name not in ("paths", "json", "models", "main")
    }
    try:
        records.check_paths(arguments.paths, arguments.json)
        if arguments.json and baseline.version_of(Path(arguments.json)):
            raise RecordError(f"{arguments.json!r} is a baseline, which the comparison would overwrite")
        with progress.shown() as advance:
            comparison = compare(*arguments.paths, **options, **models.load(arguments.models), progress=advance)
        if arguments.json:  # first, since stdout's reader may leave early
            Path(arguments.json).write_text(comparison.to_json() + "\n", encoding="utf-8")
    except (*records.MISTAKES, OSError) as error:
        return records.refuse(error)
    print(comparison, flush=True)
    return _FAILED if comparison.passed is False else 0
