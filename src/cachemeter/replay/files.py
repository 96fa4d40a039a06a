"""Finding each worker's records among files and folders, and telling them from other tools' logs."""

import io
import os
import zlib
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ..model import reasons
from ..model.labels import clean
from ..report.summary import Skipped
from . import schema
from .errors import RecordError
from .folder import EXPORTED_FILE, NEW, PAGE_FILE
from .keys import KEY_FILE
from .unpacking import Bomb, counted, unpacked

LONGEST_LINE = 64 * 1024 * 1024  # a full record of the largest prompt that we read is under a third of this
_MOST_LINES_BEFORE_A_RECORD = 100  # a file that opens with more is of another kind, and is not read on
_PLACES_NAMED = 3
_NO_RECORDS = (KEY_FILE, EXPORTED_FILE, EXPORTED_FILE + NEW, PAGE_FILE, PAGE_FILE + NEW)
_BUFFER_BYTES = 64 * 1024  # some fifty records for each time that a file is opened
_OPENING_BYTES = 1024 * 1024  # room for a large record that was cut at its start, before a whole one
_OPENING = b'{"cachemeter"'
_read_heading = msgspec.json.Decoder(schema.Heading).decode


class Omissions:
    """What a report leaves out, counted by reason."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._places: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def note(self, reason: str, path: Path, line: int | None = None, count: int = 1, cause: str = "") -> None:
        self._counts[reason] += count
        if len(self._places[reason]) < _PLACES_NAMED:
            place = f"{clean(path.parent.name)}/{clean(path.name)}".lstrip("/")
            self._places[reason][place + (f":{line}" if line else "") + (f" ({cause})" if cause else "")] = None

    def summary(self) -> tuple[Skipped, ...]:
        return tuple(Skipped(reason, count, tuple(self._places[reason])) for reason, count in (+self._counts).items())


class Stretch(NamedTuple):
    """Lines of one file that hold one worker's records in order. A file as it was written is one stretch."""

    first_number: int
    path: Path
    first_line: int
    start: int
    stop: int
    """Offsets in bytes. Whatever a running worker appends after `stop` is left for the next report."""
    last_number: int = 0


class _OpenOnlyToRead(io.RawIOBase):
    """A merge reads all workers' files in step, and there may be more of them than a process can hold open."""

    def __init__(self, path: Path) -> None:
        self._path, self._position = path, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (self._position if whence == os.SEEK_CUR else 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        with open(self._path, "rb", buffering=0) as file:
            file.seek(self._position)
            size = file.readinto(buffer) or 0
        self._position += size
        return size


def read_lines(path: Path, start: int = 0, longest: int = LONGEST_LINE) -> Iterator[bytes]:
    stored = io.BufferedReader(_OpenOnlyToRead(path), _BUFFER_BYTES)
    with unpacked(stored, path.name) as file:
        file.seek(start)
        yield from counted(iter(partial(file.readline, longest), b""), stored)


READ_ERRORS = (OSError, EOFError, zlib.error)


def reason_for(error: Exception) -> str:
    return reasons.BOMB if isinstance(error, Bomb) else reasons.UNREADABLE_FILE


def holds_records(path: Path) -> bool:
    """Going by how it opens. Any other file, one of reformatted records too, is for the readers of logs."""
    opening = b""
    with suppress(*READ_ERRORS), open(path, "rb") as stored:
        file = unpacked(stored, path.name)
        while len(opening) < _OPENING_BYTES and (more := file.read1(_BUFFER_BYTES)):
            opening += more
    lines = opening.removeprefix(BOM_UTF8).split(b"\n", _MOST_LINES_BEFORE_A_RECORD)
    return (len(lines[0]) > 2 and _is_one_cut_record(lines[0])) or any(map(_version_of, lines))


def size_of(path: Path) -> int:
    """0 for a file that has gone since it was listed."""
    with suppress(OSError):
        return path.stat().st_size
    return 0


def list_files(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    for path in (Path(each).expanduser() for each in paths):
        try:
            if path.is_dir():
                os.scandir(path).close()  # raises for a folder that is another user's, which would look empty
                yield from sorted(_files_under(path))
            elif not path.is_file():
                raise RecordError(f"{str(path)!r} is not a file or a folder")
            elif path.name not in _NO_RECORDS:
                yield path
        except OSError as error:
            raise RecordError(f"cannot read {str(path)!r}: {error.strerror}") from None


def _files_under(top: Path) -> list[Path]:
    """Links are followed. A folder that cannot be read is listed as a file, so that the report names it."""
    found: list[Path] = []
    seen: set[str] = set()
    for folder, inner, names in os.walk(
        top, onerror=lambda error: found.append(Path(error.filename)), followlinks=True
    ):
        if (real := os.path.realpath(folder)) in seen:
            inner.clear()
        else:
            seen.add(real)
            found.extend(filter(Path.is_file, (Path(folder, name) for name in names if name not in _NO_RECORDS)))
    return found


def find_stretches(files: Iterable[Path], omissions: Omissions) -> dict[str, list[Stretch]]:
    """By worker, in the order that they were written."""
    by_worker: defaultdict[str, list[Stretch]] = defaultdict(list)
    for path in files:
        try:
            _scan(path, lambda worker, stretch: by_worker[worker].append(stretch), omissions)
        except READ_ERRORS as error:
            omissions.note(reason_for(error), path)
    return {worker: sorted(stretches) for worker, stretches in sorted(by_worker.items())}


def _scan(path: Path, found: Callable[[str, Stretch], None], omissions: Omissions) -> None:
    opening: Stretch | None = None
    worker, number, stop = "", 0, 0
    try:
        for line_number, start, end, heading in _headings(path, omissions):
            if opening is None or heading.worker != worker or heading.number <= number:
                if opening:
                    found(worker, opening._replace(stop=stop, last_number=number))
                opening = Stretch(heading.number, path, line_number, start, end, heading.number)
            worker, number, stop = heading.worker, heading.number, end
    finally:  # what was found before a file broke off still counts
        if opening:
            found(worker, opening._replace(stop=stop, last_number=number))


def _headings(path: Path, omissions: Omissions) -> Iterator[tuple[int, int, int, schema.Heading]]:
    """Each record's line number, start and end. The other lines are noted as damaged."""
    end, damaged, has_records = 0, [], False
    for line_number, line in enumerate(read_lines(path), 1):
        start, end = end, end + len(line)
        if heading := heading_of(line, path):
            has_records = True
            yield line_number, start, end, heading
        elif line.strip() not in (b"", BOM_UTF8):
            damaged.append((line_number, cause_of_damage(line)))
            has_records = has_records or _is_one_cut_record(line)
        if not has_records and len(damaged) > _MOST_LINES_BEFORE_A_RECORD:
            break
    if damaged and not has_records:
        omissions.note(reasons.NOT_RECORDS, path)
        return
    for line_number, cause in damaged:
        omissions.note(reasons.DAMAGED_LINE, path, line_number, cause=cause)


def cause_of_damage(line: bytes) -> str:
    """For a line that is whole, and so was edited."""
    return "a field is not as cachemeter writes it" if _OPENING[1:] in line and line.rstrip().endswith(b"}}") else ""


def _is_one_cut_record(line: bytes) -> bool:
    """A file's only line may be that. Several records on a line have lost their line breaks instead."""
    return _OPENING.startswith(line[: len(_OPENING)]) and line.count(_OPENING) <= 1


def _version_of(line: bytes) -> int | None:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(line, type=schema.Version).cachemeter if _OPENING[1:] in line else None
    return None


def heading_of(line: bytes, path: Path) -> schema.Heading | None:
    """`None` for a line that is no record. Raises `RecordError` for one of a later version."""
    line = line.removeprefix(BOM_UTF8)
    heading: schema.Heading | None = None
    try:
        heading = _read_heading(line)
        version = heading.cachemeter
    except (ValueError, RecursionError):
        version = _version_of(line) or 0
    if version > schema.VERSION:
        raise RecordError(
            f"{str(path)!r} holds records of format version {version}, and this cachemeter reads up to version "
            f"{schema.VERSION}: upgrade it"
        )
    return heading
