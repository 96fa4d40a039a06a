"""Finding a journal's files, and reading them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from ...model import reasons
from ..errors import RecordError
from ..files import READ_ERRORS, Omissions, read_lines, reason_for
from . import stored

read_batch = msgspec.json.Decoder(stored.Batch).decode


def heading_of(path: Path) -> stored.Heading | None:
    """A file of a journal opens with a line that is only a heading. Raises `RecordError` for a later version."""
    heading = None
    with suppress(*READ_ERRORS, ValueError):
        line = next(read_lines(path, longest=1024), b"")
        heading = msgspec.json.decode(line, type=stored.Heading) if line.startswith(stored.OPENING) else None
    if heading and heading.cachemeter_journal > stored.VERSION:
        raise RecordError(f"{str(path)!r} was written by a later cachemeter serve: upgrade this one")
    return heading


def find_journals(files: Iterable[Path]) -> tuple[dict[str, dict[int, Path]], list[Path]]:
    """Each journal's files by their number and in order, and the other files. One given twice counts once."""
    journals: defaultdict[str, dict[int, Path]] = defaultdict(dict)
    others = []
    for path in files:
        if heading := heading_of(path):
            journals[heading.journal].setdefault(heading.part, path)
        else:
            others.append(path)
    return {name: dict(sorted(parts.items())) for name, parts in sorted(journals.items())}, others


def batches_in(
    files: Iterable[Path], omissions: Omissions, advance: Callable[[int], object] = lambda _: None
) -> Iterator[stored.Batch]:
    for path in files:
        try:
            for number, line in enumerate(read_lines(path), 1):
                advance(len(line))
                if number == 1 or not line.endswith(b"\n"):  # A line that was cut short was never acknowledged.
                    continue
                try:
                    yield read_batch(line)
                except (ValueError, RecursionError):
                    omissions.note(reasons.DAMAGED_LINE, path, number)
        except READ_ERRORS as error:
            omissions.note(reason_for(error), path)
