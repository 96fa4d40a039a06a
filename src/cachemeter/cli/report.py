"""`cachemeter report`: one report from record folders and files."""

import argparse
import gc

from ..replay import files
from ..replay.errors import RecordError
from ..replay.reporting import read_report
from ..replay.times import seconds_of
from ..report import words
from ..report.report import Report
from . import models, outputs, progress, records

_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # At the default of 700, a fifth of a large report goes to looking for cycles.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    outputs.add_arguments(parser)
    records.add_period(parser)
    parser.add_argument("--by", metavar="NAME", help="split the bill by site, model, release, day or one of your tags")
    models.add_argument(parser)
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a file or a folder, of records or of logs")


def _read(arguments: argparse.Namespace) -> Report:
    records.check_paths(arguments.paths, arguments.json, arguments.html)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    own = models.load(arguments.models)
    with progress.shown() as advance:
        report = read_report(
            *arguments.paths, since=arguments.since, until=arguments.until, by=arguments.by, **own, progress=advance
        )
    if report.skipped and _is_empty(report) and not _has_records_at_other_times(arguments):
        raise RecordError(f"no records could be read. {'. '.join(map(words.left_out, report.skipped))}")
    return report


def _is_empty(report: Report) -> bool:
    return not (report.total_calls or report.not_counted)


def _has_records_at_other_times(arguments: argparse.Namespace) -> bool:
    found = map(records.holds_calls, files.list_files(arguments.paths))
    return bool(arguments.since or arguments.until) and any(found)


def _why_empty(arguments: argparse.Namespace) -> str:
    if _has_records_at_other_times(arguments):
        ends = [("since", arguments.since, False), ("before", arguments.until, True)]
        period = " and ".join(f"{word} {_local_time(when, is_end)}" for word, when, is_end in ends if when)
        return f"There are records, but none {period}."
    if any(map(records.holds_calls, files.list_files(arguments.paths))):
        return "These logs hold no calls to a model. For a batch, give its result file too."
    return "There are no records here yet. A program writes them under CACHEMETER_RECORD=DIR, as its calls end."


def _local_time(when: str, is_end: bool) -> str:
    try:
        return words.minute_and_zone(seconds_of(when, is_end=is_end))
    except (OverflowError, ValueError):  # beyond the calendar
        return when


def main(arguments: argparse.Namespace) -> int:
    try:
        report = _read(arguments)
    except records.MISTAKES as error:
        return records.refuse(error)
    failures = outputs.write(report, arguments.json, arguments.html)  # first, since stdout's reader may leave early
    print(report, flush=True)
    if _is_empty(report):
        outputs.say(_why_empty(arguments))
    if failures:
        outputs.say(*failures)
    return 1 if failures else 0
