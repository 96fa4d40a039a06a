"""Log files, read whole onto a shelf, and then given out as records in order of time."""

import json
import math
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...model import reasons
from ...model.record import Record
from ..errors import RecordError
from ..files import READ_ERRORS, Omissions, Stretch, reason_for
from ..unpacking import archive_opening, counted, unpacked
from . import frames, own_records
from .bodies import Shaper
from .entries import MOST_CHARACTERS, Entries, Fault
from .formats import Context, UnknownFormat, steps_for
from .joining import Joiner
from .mention import DAMAGE, LogError, Mention
from .records import Records
from .shelf import Shelf

_WINDOW_SECONDS = 60  # after a call's end: far more than the clocks of two logs differ by
_REMEMBERED = 20_000  # The mentions of one call come close together, since they are in order of time.

_MOST_FAULTS_IN_A_ROW = 1_000  # A file with more is of another kind from there on, and is not read on.
# Bedrock keeps large bodies in files of their own, and tests that it can write to the bucket.
_BESIDE_BEDROCKS_LOGS = re.compile(r"(data/[0-9a-f-]{36}_(in|out)put\.json(\.gz)?|bedrock-logs-permission-check)$")
_BODY_FILE = re.compile(r".*_(in|out)put\.json(\.gz)?")


class Logs:
    def __init__(self, files: Sequence[Path], omissions: Omissions) -> None:
        self._files, self._omissions = files, omissions
        self._bodies = {path.name.removesuffix(".gz"): path for path in files if _BODY_FILE.fullmatch(path.name)}
        self._shaper, self._shelf = Shaper(), Shelf()
        self._temporary = ExitStack()
        self.has_calls = self._has_records = False

    def close(self) -> None:
        self._shelf.close()
        self._temporary.close()

    def read(self, advance: Callable[[int], object]) -> None:
        """`advance` is told how many bytes have been read."""
        for path in self._files:
            try:
                if _BESIDE_BEDROCKS_LOGS.search(path.as_posix()):
                    advance(path.stat().st_size)
                else:
                    self._read(path, advance)
            except READ_ERRORS as error:
                self._omissions.note(reason_for(error), path)
            except sqlite3.Error as error:
                raise RecordError(f"cannot sort the logs in a temporary file ({error}): set TMPDIR") from None

    def leave_out(self, stored: Record) -> None:
        """A log's mention of a call that one of our own records has is not counted again."""
        self._shelf.put(own_records.mention_of(stored))

    def stored_records(self) -> list[tuple[str, Stretch]]:
        """Our own records from log events and reformatted files, as a worker's file that lasts until `close`."""
        found: list[tuple[str, Stretch]] = []
        if not self._has_records:
            return found
        path = Path(self._temporary.enter_context(TemporaryDirectory(prefix="cachemeter-"))) / "records"
        with open(path, "wb") as file:
            for place, (worker, number, text) in enumerate(self._shelf.lines(), 1):
                start = file.tell()
                stop = start + file.write(text + b"\n")
                if found and (found[-1][0], found[-1][1].last_number) == (worker, number - 1):
                    found[-1] = worker, found[-1][1]._replace(stop=stop, last_number=number)
                else:  # A worker's own files may fill the gap.
                    found.append((worker, Stretch(number, path, place, start, stop, number)))
        return found

    def records(self, records: Records, is_stored: Callable[[str, int], bool]) -> Iterator[Record]:
        """`is_stored` tells, by worker and number, whether the report has one of our own records."""
        for call in self._calls():
            its_id = own_records.id_among(call)
            is_ours = any(each.source == own_records.SOURCE for each in call)
            if not (is_ours or (its_id and is_stored(*own_records.parts_of(its_id)))):
                yield records.of(call)

    def _calls(self) -> Iterator[list[Mention]]:
        joiner = Joiner(_REMEMBERED)
        for item in self._shelf.in_order():
            yield from joiner.ready(item.start)
            joiner.add(item, (item.end if isinstance(item, Mention) else item.start) + _WINDOW_SECONDS)
        yield from joiner.ready(math.inf)

    def _read(self, path: Path, advance: Callable[[int], object]) -> None:
        context = Context(self._shaper, path.stat().st_mtime, partial(self._body_at, path))
        faults: list[tuple[int, Fault]] = []  # These wait until the file has shown that it is a log.
        is_a_log, in_a_row, position = False, 0, 0
        with open(path, "rb") as stored:
            for line, entry in counted(entries_in(unpacked(stored, path.name)), stored):
                is_known, its_faults = (
                    (False, [entry]) if isinstance(entry, Fault) else self._take(entry, context, path)
                )
                faults += ((line, fault) for fault in its_faults)
                is_a_log = is_a_log or is_known
                # An application's log can have any number of other entries between two calls.
                in_a_row = 0 if is_a_log and not isinstance(entry, Fault) else in_a_row + 1
                if is_a_log:
                    self._note(path, faults)
                if in_a_row > _MOST_FAULTS_IN_A_ROW:
                    self._note(path, [(line, Fault(reasons.UNREADABLE_FILE, "no entries from here on"))] * is_a_log)
                    break
                advance(-position + (position := stored.tell()))
        advance(path.stat().st_size - position)
        if faults and not (_BODY_FILE.fullmatch(path.name) and path.parent.name == "data"):
            line, first = faults[0]
            reason = first.reason if first.reason in (reasons.TOO_LARGE, reasons.TOO_DEEP) else reasons.NOT_RECORDS
            self._note(path, [(line, Fault(reason, first.cause))])

    def _take(self, entry: Any, context: Context, path: Path) -> tuple[bool, list[Fault]]:
        """Whether it is of a known format, and what was wrong with it."""
        faults, steps = [], 0
        try:
            for step in steps_for(entry, context):
                steps += 1
                try:
                    if isinstance(found := step(), own_records.StoredLine):
                        self._shelf.put_line(found)
                        self._has_records = True
                    elif found:
                        self._shelf.put(found, str(path))
                        self.has_calls = True
                except DAMAGE as error:
                    faults.append(_fault(error))
        except UnknownFormat:
            return bool(steps), [*faults, Fault(reasons.UNUSABLE_ENTRY, "JSON of no known format")]
        except DAMAGE as error:
            faults.append(_fault(error))
        return True, faults

    def _note(self, path: Path, faults: list[tuple[int, Fault]]) -> None:
        for line, (reason, cause) in faults:
            self._omissions.note(reason, path, line, cause=cause)
        faults.clear()

    def _body_at(self, log: Path, s3_path: str) -> Any:
        """Among the files that were given, or in `data/` beside the log. Only the name is taken from the entry."""
        name = s3_path.rpartition("/")[2]
        if not _BODY_FILE.fullmatch(name) or Path(name).name != name:
            return None
        path = self._bodies.get(name.removesuffix(".gz"), log.parent / "data" / name)
        try:
            with open(path, "rb") as stored:
                return json.loads(unpacked(stored, name).read(MOST_CHARACTERS))
        except (*READ_ERRORS, ValueError, RecursionError):
            return None


def entries_in(file: Any) -> Iterator[tuple[int, Any]]:
    if archive := archive_opening(file.peek()):
        return iter([(0, Fault(reasons.NOT_RECORDS, f"it is a {archive} file: unpack it first"))])
    return frames.batches(file) if frames.is_framed(file.peek()) else iter(Entries(file))


def is_a_log(path: Path) -> bool:
    """Going by its first entry."""
    try:
        with open(path, "rb") as stored:
            _, entry = next(entries_in(unpacked(stored, path.name)), (0, None))
            return any(steps_for(entry, Context(Shaper(), 0, lambda _: None)))
    except (*READ_ERRORS, *DAMAGE, UnknownFormat):
        return False


def _fault(error: Exception) -> Fault:
    """Only our own messages are shown, since another error's may quote a prompt."""
    if isinstance(error, RecursionError):
        return Fault(reasons.TOO_DEEP)
    cause = str(error) if isinstance(error, LogError) else "a field is missing, or is not of its format's type"
    return Fault(reasons.UNUSABLE_ENTRY, cause)
