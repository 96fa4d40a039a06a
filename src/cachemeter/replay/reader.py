"""One worker's stored records, and from them its events in the order that they happened."""

import struct
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ..model import reasons
from ..model.lineage import Lineage
from ..model.record import Record, UnmeteredRequest
from . import codec, prompts, schema
from .files import READ_ERRORS, Omissions, Stretch, cause_of_damage, heading_of, read_lines

SENT, STARTED, ENDED = range(3)
# A line is written as its call ends, so the events of later calls wait for it. Past this many, they go ahead.
MOST_EVENTS_WAITING = 10_000

_read_line = msgspec.json.Decoder(schema.Line).decode


class Event(NamedTuple):
    time: float
    tick: int
    kind: int
    record: Record | UnmeteredRequest


class WorkerReader:
    def __init__(self, omissions: Omissions, keys: set[str], advance: Callable[[int], object]) -> None:
        """It adds each key's name to `keys`, and tells `advance` how many bytes it has read."""
        self._omissions, self._keys, self._advance = omissions, keys, advance
        self._key, self._lineage = "", Lineage()
        self._latest_number = 0

    def events(self, stretches: Iterable[Stretch]) -> Iterator[Event]:
        waiting: list[tuple[int, int, Event]] = []
        latest_tick = 0
        for record, oldest_in_flight in self._records(stretches):
            for event in _events_of(record, latest_tick):
                heappush(waiting, (event.tick, 3 * self._latest_number + event.kind, event))
            while waiting and (
                oldest_in_flight is None or waiting[0][0] < oldest_in_flight or len(waiting) > MOST_EVENTS_WAITING
            ):
                latest_tick, _, event = heappop(waiting)
                yield event
        while waiting:  # the calls that they waited for never ended
            yield heappop(waiting)[2]

    def _records(self, stretches: Iterable[Stretch]) -> Iterator[tuple[Record | UnmeteredRequest, int | None]]:
        for stretch in stretches:
            try:
                yield from self._records_in(stretch)
            except READ_ERRORS:
                self._omissions.note(reasons.UNREADABLE_FILE, stretch.path)

    def _records_in(self, stretch: Stretch) -> Iterator[tuple[Record | UnmeteredRequest, int | None]]:
        path, unread, damaged_since_record = stretch.path, stretch.stop - stretch.start, 0
        for line_number, text in enumerate(read_lines(path, stretch.start), stretch.first_line):
            unread -= len(text)
            self._advance(len(text))
            try:
                line = _read_line(text.removeprefix(BOM_UTF8))
                record = self._restore(line) if line.number > self._latest_number else None
            except (ValueError, OverflowError, RecursionError, struct.error):
                damaged_since_record += bool(text.strip())
                if heading_of(text, path):  # the scan has noted any other
                    self._omissions.note(reasons.DAMAGED_LINE, path, line_number, cause=cause_of_damage(text))
            else:
                if record is None:
                    self._omissions.note(reasons.REPEATED_RECORD, path)
                else:
                    if (missing := line.number - self._latest_number - 1 - damaged_since_record) > 0:
                        self._omissions.note(reasons.MISSING_RECORD, path, line_number, missing)
                    self._latest_number, damaged_since_record = line.number, 0
                    yield record, line.oldest_in_flight
            if unread <= 0:
                return

    def _restore(self, line: schema.Line) -> Record | UnmeteredRequest:
        if line.key != self._key:
            self._key, self._lineage = line.key, Lineage()
            self._keys.add(line.key)
        shape, stored = None, line.call.prompt if line.call else None
        if stored and (stored.parent is None or stored.parent in self._lineage.shapes):
            shape = prompts.restore(stored, None if stored.parent is None else self._lineage.shapes[stored.parent])
        record = codec.decode(line, shape)
        if shape:
            self._lineage.keep(line.number, shape)
        return record


def _events_of(record: Record | UnmeteredRequest, latest_tick: int) -> list[Event]:
    if isinstance(record, UnmeteredRequest):
        return [Event(*record.moment, ENDED, record)]
    started = record.started or record.ended
    if not record.sent.tick <= started.tick <= record.ended.tick or record.sent.tick < latest_tick:
        # Later calls have gone ahead of this one, so its prompt would be compared with its own future.
        request = replace(record.request, shape=None, no_shape_reason=reasons.ORDER_UNKNOWN)
        record = replace(record, request=request, sent=record.sent._replace(tick=record.ended.tick), started=None)
    events = [Event(*record.sent, SENT, record), Event(*record.ended, ENDED, record)]
    if record.started:
        events.append(Event(*record.started, STARTED, record))
    return events
