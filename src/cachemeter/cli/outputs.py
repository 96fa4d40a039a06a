"""The `--json` and `--html` files of the commands, and their messages."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..report.report import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", metavar="FILE", type=writable, help="also write the report as JSON")
    parser.add_argument("--html", metavar="FILE", type=writable, help="also write the report as one HTML page")


def writable(name: str) -> str:
    """Tried for real, and left as it was. Made absolute, since a program may change directory."""
    existed = os.path.lexists(name)
    try:
        if not Path(name).is_fifo():  # its reader would take our closing it for the end
            open(name, "a").close()
        if not existed:
            os.remove(name)
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot write {name!r}: {error.strerror}") from None
    return str(Path(name).absolute())


def _contents(report: "Report", json_file: str | None, html_file: str | None, note: str) -> Iterator[tuple[str, str]]:
    if json_file:
        yield json_file, json.dumps(({"note": note} if note else {}) | report.to_dict(), indent=1) + "\n"
    if html_file:
        from ..report import page  # Every command imports this module, and few write a page.

        yield html_file, page.render(report, note)


def write(report: "Report", json_file: str | None, html_file: str | None, note: str = "") -> list[str]:
    """Returns a line for each file that could not be written."""
    failures = []
    for name, text in _contents(report, json_file, html_file, note):
        try:
            Path(name).write_text(text, encoding="utf-8", errors="replace")
        except OSError as error:
            failures.append(f"cachemeter: cannot write {name!r}: {error.strerror}")
    return failures


def say(*lines: str) -> None:
    """On stderr, which may be closed, or a terminal that has hung up."""
    with suppress(OSError):
        if sys.stderr:
            print(*lines, sep="\n", file=sys.stderr, flush=True)
