"""From the journal to the report and the metrics. Only one thread may use it."""

import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from ..guard import report_fault
from ..model import reasons
from ..model.record import UnmeteredRequest
from ..replay import folder
from ..replay.files import Omissions, Stretch, find_stretches, holds_records, size_of
from ..replay.merge import has_record, merged_events
from ..replay.reader import Event
from ..replay.readers.records import Records
from ..replay.received.intake import Intake
from ..replay.received.journal import batches_in, read_batch
from ..replay.results import Analysis
from ..report.report import Report
from .metrics import FleetMetrics, Reading
from .writer import Entry, JournalWriter

_TURN_SECONDS = 0.2  # Then a request for the report has its turn.


class Follower:
    def __init__(self, journal: JournalWriter, records: Records, exported_through: float | None) -> None:
        """Metrics leave out what fell due by `exported_through`. With `None`, there are no metrics."""
        self._journal, self._exported_through = journal, exported_through
        self._omissions, self._keys = Omissions(), set[str]()
        self._workers: dict[str, list[Stretch]] = {}
        """Those that had recorded in the folder themselves, by the time of the start."""
        self._intake = Intake(records, self._omissions, self._keys, partial(has_record, self._workers))
        self._analysis = Analysis()
        self._metrics = FleetMetrics(self._analysis.site_names.sites)
        self._work = self._follow()
        self._report: Report | None = None
        self.has_caught_up = False
        self._earlier_bytes, self._bytes_read = sum(map(size_of, journal.earlier_files)), 0

    @property
    def share_read(self) -> float:
        """Of what the journal held at the start. Any thread may ask."""
        return min(self._bytes_read / max(self._earlier_bytes, 1), 1)

    def work(self) -> bool:
        """Goes on for a moment, and tells whether there is more to do."""
        deadline = time.monotonic() + _TURN_SECONDS
        while next(self._work):
            if time.monotonic() > deadline:
                return True
        self.has_caught_up = True
        return False

    def report(self) -> Report:
        self.work()
        if self._report is None or self._report.skipped != self._omissions.summary():
            self._report = self._analysis.report(self._omissions, self._keys)
        return self._report

    def read_metrics(self) -> Reading | None:
        """`None` while the past is being gone through, since forecasts would be those of long ago."""
        report = self.report()
        return self._metrics.read(report, self._intake.now) if self.has_caught_up else None

    def _follow(self) -> Iterator[bool]:
        self._workers.update(find_stretches(filter(holds_records, self._journal.other_files), self._omissions))
        for event in merged_events(self._workers, self._omissions, self._keys, lambda _: None):
            self._count([event])
            yield True
        for batch in batches_in(self._journal.earlier_files, self._omissions, self._note_read):
            self._count(self._intake.take(batch))
            yield True
        latest_file: Path | None = None
        has_grown = False
        while True:
            entry = self._journal.next_entry()
            if isinstance(entry, Entry):
                self._take(entry)
                has_grown, latest_file = has_grown or entry.path != latest_file, entry.path
            else:
                self._count(self._intake.advance(entry))
            if has_grown and not self._journal.is_far_ahead():  # No file may go before it is read.
                folder.prune(self._journal.folder, self._journal.limit)
                has_grown = False
            yield isinstance(entry, Entry)

    def _note_read(self, size: int) -> None:
        self._bytes_read += size

    def _take(self, entry: Entry) -> None:
        try:
            with open(entry.path, "rb") as file:
                file.seek(entry.start)
                batch = read_batch(file.read(entry.size))
        except (OSError, ValueError):
            self._omissions.note(reasons.UNREADABLE_FILE, entry.path)
        else:
            self._count(self._intake.take(batch))

    def _count(self, events: Iterable[Event]) -> None:
        for event in events:
            try:
                if result := self._analysis.take(event):
                    self._report = None
                    if not isinstance(result, UnmeteredRequest) and self._exported_through is not None:
                        self._metrics.add(result, self._intake.now, is_new=self._is_new(self._intake.now))
            except Exception as error:  # It is in the journal, so it would stop every later start too.
                report_fault("counting a call", error)
        while self._intake.latest_own_spans:
            self._metrics.note_own_span(*self._intake.latest_own_spans.popitem())
        while self._intake.missing:
            due, service, records = self._intake.missing.popleft()
            if self._is_new(due):
                self._metrics.add_missing(service, records)

    def _is_new(self, due: float) -> bool:
        return self._exported_through is not None and due > self._exported_through
