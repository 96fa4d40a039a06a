"""What the commands that read records share."""

import argparse
import os
from pathlib import Path

from ..replay import files
from ..replay.errors import RecordError
from . import outputs

MISTAKES = (RecordError, ValueError, OverflowError)
_REFUSED = 2  # as for any wrong argument


def add_period(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="TIME", help="count calls from then on: 24h, 7d, yesterday, 2027-01-03")
    parser.add_argument("--until", metavar="TIME", help="count calls before then; a day is included whole")


def add_ignore(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ignore", metavar="SITE", action="append", default=[], help="leave a site out; repeatable")


def check_paths(to_read: list[str], *to_write: str | None) -> None:
    if "" in to_read:  # an unset variable, which would otherwise mean the current folder
        raise RecordError("'' is not a file or a folder")
    for name in filter(None, to_write):
        if os.path.isfile(name) and holds_calls(Path(name)):
            raise RecordError(f"{name!r} holds records or a log, which the report would overwrite")


def holds_calls(path: Path) -> bool:
    from ..replay.readers.logs import is_a_log  # Most commands never need the readers.
    from ..replay.received.journal import heading_of

    return files.holds_records(path) or bool(heading_of(path)) or is_a_log(path)


def refuse(mistake: Exception) -> int:
    outputs.say(f"cachemeter: {mistake}")
    return _REFUSED
