"""Many workers' events, and those of other tools' logs, as one stream in order of time."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from heapq import heappop, heappush, merge
from operator import attrgetter

from ..model.record import Record
from .files import Omissions, Stretch, find_stretches, holds_records, list_files, size_of
from .reader import ENDED, SENT, STARTED, Event, WorkerReader
from .readers.logs import Logs
from .readers.records import Records
from .received.intake import Intake
from .received.journal import batches_in, find_journals

Paths = Iterable[str | os.PathLike[str]]
Progress = Callable[[int, int], object]


def events_in(
    paths: Paths, omissions: Omissions, keys: set[str], progress: Progress | None, records: Records | None = None
) -> Iterator[Event]:
    """It adds the name of each key that it meets to `keys`. `records` prices the calls of logs."""
    journals, rest = find_journals(list_files(paths))
    files, records = [(path, holds_records(path)) for path in rest], records or Records()
    workers = find_stretches((path for path, is_ours in files if is_ours), omissions)
    others = list(dict.fromkeys(path for path, is_ours in files if not is_ours))
    done, total = 0, sum(stretch.stop - stretch.start for stretches in workers.values() for stretch in stretches)
    total += sum(map(size_of, [*others, *(path for parts in journals.values() for path in parts.values())]))

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if progress:
            progress(done, total)

    is_stored = partial(has_record, workers)
    with closing(Logs(others, omissions)) as logs:
        logs.read(advance)
        for worker, stretch in logs.stored_records():
            workers[worker] = sorted([*workers.get(worker, ()), stretch])
            total += stretch.stop - stretch.start
        if logs.has_calls:
            for event in merged_events(workers, Omissions(), set(), lambda _: None):
                if event.kind == SENT and isinstance(event.record, Record):
                    logs.leave_out(event.record)
        logged = _events_of_logs(logs.records(records, is_stored))
        received = [
            Intake(records, omissions, keys, is_stored).events(batches_in(parts.values(), omissions, advance))
            for parts in journals.values()
        ]
        yield from merge(merged_events(workers, omissions, keys, advance), logged, *received, key=attrgetter("time"))


def has_record(workers: Mapping[str, list[Stretch]], worker: str, number: int) -> bool:
    return any(stretch.first_number <= number <= stretch.last_number for stretch in workers.get(worker, ()))


def merged_events(
    workers: Mapping[str, list[Stretch]], omissions: Omissions, keys: set[str], advance: Callable[[int], object]
) -> Iterator[Event]:
    """Each worker's own order is always kept, even where its clock stepped back.

    A worker's files are opened only when its time comes, so that months of restarts take no more memory than a day.
    """
    to_start = sorted(_first_moments(workers), reverse=True)
    running: list[tuple[float, int, str, Event, Iterator[Event]]] = []

    def queue_next(worker: str, events: Iterator[Event]) -> None:
        if event := next(events, None):
            heappush(running, (event.time, event.tick, worker, event, events))

    while running or to_start:
        if to_start and (not running or to_start[-1] < running[0][:3]):
            _, _, worker = to_start.pop()
            queue_next(worker, WorkerReader(omissions, keys, advance).events(workers[worker]))
        else:
            _, _, worker, event, events = heappop(running)
            yield event
            queue_next(worker, events)


def _first_moments(workers: Mapping[str, list[Stretch]]) -> Iterator[tuple[float, int, str]]:
    for worker, stretches in workers.items():
        first = next(WorkerReader(Omissions(), set(), lambda _: None).events(stretches), None)
        yield (first.time, first.tick, worker) if first else (0, 0, worker)


def _events_of_logs(records: Iterable[Record]) -> Iterator[Event]:
    """`records` come in the order that they were sent. A call that ends as another is sent has ended before it."""
    later: list[tuple[float, int, int, Event]] = []
    for number, record in enumerate(records):
        while later and later[0][0] <= record.sent.time:
            yield heappop(later)[-1]
        yield Event(*record.sent, SENT, record)
        for kind, moment in (STARTED, record.started), (ENDED, record.ended):
            if moment:
                heappush(later, (moment.time, number, kind, Event(*moment, kind, record)))
    while later:
        yield heappop(later)[-1]
