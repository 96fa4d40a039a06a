"""One process's records, appended to files of its own as its calls end."""

import _thread
from contextlib import suppress
from pathlib import Path

from ..guard import raise_if_interrupted, report_fault, say_once
from ..model.record import Record, UnmeteredRequest
from . import folder
from .chain import Chain
from .keys import Key, append_privately, key_for


class RecordWriter:
    """The caller holds the state lock. No method raises for a fault of the disk's or of ours."""

    def __init__(self, path: Path, is_temporary: bool = False) -> None:
        """A temporary folder is never made again: a process that outlives it has nobody to record for."""
        self.folder, self._is_temporary = path, is_temporary
        self._limit = folder.limit_in_bytes()
        self._key: Key | None = None
        self._file: Path | None = None
        self._worker, self._size = "", 0
        self._may_end_mid_line = self._has_complained = False
        self.forget_parents()
        try:
            self._prepare_folder()
        except OSError as error:
            self._complain(error)
        folder.prune(path, self._limit)

    def forget_parents(self) -> None:
        self._chain = Chain()

    def write(self, record: Record | UnmeteredRequest, number: int, oldest_in_flight: int | None) -> None:
        try:
            try:
                self._append(record, number, oldest_in_flight)
            except FileNotFoundError:  # pruned by another worker, or the folder was cleared
                self._file = None
                self._append(record, number, oldest_in_flight)
        except OSError as error:
            self.forget_parents()
            self._complain(error)
        except Exception as error:
            self.forget_parents()
            report_fault("writing a record", error)

    def _append(self, record: Record | UnmeteredRequest, number: int, oldest_in_flight: int | None) -> None:
        worker = record.request.worker.name if isinstance(record, Record) else record.worker.name
        file, key = self._file, self._key
        if not (file and key and worker == self._worker and self._size < self._limit // folder.FILES_PER_FOLDER):
            file, key = self._start_file(worker, number)
        line = self._chain.line(record, number, oldest_in_flight, key)
        if self._may_end_mid_line:
            line = b"\n" + line
        self._may_end_mid_line = True
        append_privately(file, line, create=False)
        self._may_end_mid_line = False
        self._size += len(line)

    def _prepare_folder(self) -> Key:
        if not self._is_temporary:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self._key = key_for(self.folder)
        return self._key

    def _start_file(self, worker: str, number: int) -> tuple[Path, Key]:
        """Each file stands alone, so that any other can be deleted."""
        key, self._file = self._prepare_folder(), None
        file = self.folder / folder.file_name(worker, number)
        append_privately(file, b"", create=True)
        self.forget_parents()
        self._file, self._worker, self._size, self._may_end_mid_line = file, worker, 0, False
        # Listing a large folder is slow. A bare thread starts without the wait that a signal could break.
        with suppress(RuntimeError):  # Python starts no thread while it exits
            _thread.start_new_thread(folder.prune, (self.folder, self._limit))
        return file, key

    def _complain(self, error: OSError) -> None:
        raise_if_interrupted(error)
        if not (self._has_complained or (self._is_temporary and isinstance(error, FileNotFoundError))):
            self._has_complained = True
            why = error.strerror or error
            say_once(f"records cannot be written to {str(self.folder)!r} ({why}); calls are not affected")
