"""Appending requests to the journal. A request is answered only once its line is with the operating system."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..guard import say_once
from ..replay import folder as folders
from ..replay.errors import RecordError
from ..replay.files import LONGEST_LINE, list_files
from ..replay.keys import append_privately, key_for
from ..replay.readers.mention import DAMAGE
from ..replay.received import stored
from ..replay.received.journal import find_journals
from . import protocol
from .batching import Batcher, Contents
from .protocol import Refusal

# Each file starts its prompts afresh, so a server's are fewer and larger than a worker's.
_FILES_PER_FOLDER = 64


class Entry(NamedTuple):
    """Where a batch is in the journal."""

    received: float
    path: Path
    start: int
    size: int


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps any other server out of it. Windows has no such lock."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if os.name == "nt":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RecordError(f"another cachemeter serve is using {str(folder)!r}") from None
        yield
    finally:
        os.close(descriptor)


class JournalWriter:
    """One thread appends, and another may follow with `next_entry`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.limit = folder, folders.limit_in_bytes()
        folders.prune(folder, self.limit)
        journals, self.other_files = find_journals(list_files([folder]))
        if len(journals) > 1:
            raise RecordError(f"{str(folder)!r} holds the files of several servers: give each a folder of its own")
        self._name, parts = next(iter(journals.items()), (os.urandom(6).hex(), {}))
        self.earlier_files = list(parts.values())
        self._part = max(parts, default=0)
        self._key = key_for(folder)
        self._batcher = Batcher(self._key)
        self._file: Path | None = None
        self._size = self._unread_bytes = 0
        self._has_a_batch = False
        self._unread: deque[Entry] = deque()
        self._lock = threading.RLock()
        self._time, self._monotonic = time.time(), time.monotonic()

    def now(self) -> float:
        """The time of day, except that it never steps back or stands still."""
        with self._lock:
            earlier, self._monotonic = self._monotonic, time.monotonic()
            self._time = max(time.time(), self._time + (self._monotonic - earlier))
            return self._time

    def next_entry(self) -> Entry | float:
        """When there is none, a time before which none will come."""
        with self._lock:
            if not self._unread:
                return self.now()
            self._unread_bytes -= self._unread[0].size
            return self._unread.popleft()

    def seconds_behind(self) -> float:
        with self._lock:
            return self.now() - self._unread[0].received if self._unread else 0

    def is_far_ahead(self) -> bool:
        """What has not been followed yet fills the room that pruning leaves."""
        return self._unread_bytes > self.limit * (1 - folders.SHARE_KEPT)

    def take(self, signal: str, body: bytes, content_type: str, encoding: str) -> int:
        """How many of the request's spans or events were rejected. Raises `Refusal`."""
        body = protocol.unpack(body, encoding)
        request = protocol.decode(signal, body, content_type)
        if signal == "metrics":
            return 0
        if self._file is None or self._size >= self.limit // _FILES_PER_FOLDER:
            self._leave_file()
        try:
            contents = self._batcher.read(request)
        except DAMAGE:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"the body is not an OTLP request for {signal}") from None
        if any(contents):
            self._store(contents, self._key.hide(body).hex())
        return contents.rejected

    def _leave_file(self) -> None:
        self._file = None
        self._batcher.start_file()

    def _store(self, contents: Contents, digest: str) -> None:
        try:
            self._append(self._file or self._start_file(), contents, digest)
        except BaseException as error:
            if self._file and not self._has_a_batch:  # A full disk would otherwise get a file for each request.
                with suppress(OSError):
                    self._file.unlink()
            self._leave_file()  # Half a line may end it, and later prompts would rest on those in that line.
            if not isinstance(error, OSError):
                raise
            say_once(f"cannot write to {str(self.folder)!r}: {error.strerror or error}")
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the record folder cannot be written") from None

    def _append(self, file: Path, contents: Contents, digest: str) -> None:
        with self._lock:
            batch = stored.Batch(stored.VERSION, self._name, self._part, self.now(), digest, *contents)
            line = msgspec.json.encode(batch) + b"\n"
            if len(line) > LONGEST_LINE:
                raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, protocol.TOO_LARGE)
            append_privately(file, line, create=False)
            self._unread.append(Entry(batch.received, file, self._size, len(line)))
            self._size += len(line)
            self._unread_bytes += len(line)
            self._has_a_batch = True

    def _start_file(self) -> Path:
        self._part += 1
        heading = msgspec.json.encode(stored.Heading(stored.VERSION, self._name, self._part)) + b"\n"
        self._file = self.folder / folders.file_name(self._name, self._part)
        self._size, self._has_a_batch = len(heading), False
        append_privately(self._file, heading, create=True)
        return self._file
