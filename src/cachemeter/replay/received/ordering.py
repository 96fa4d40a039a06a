"""Calls' events in order of time, as far as a short wait allows."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from itertools import count

from ...model.record import Moment, Record, UnmeteredRequest
from ..reader import ENDED, SENT, STARTED, Event

Completion = Callable[[Record], Record]


class Ordering:
    def __init__(self) -> None:
        self._waiting: list[tuple[Moment, int, int, Record | UnmeteredRequest, Completion | None]] = []
        self._count = count()

    def add(self, record: Record | UnmeteredRequest, complete: Completion | None = None) -> Moment:
        """Gives the moment through which to release it. `complete` has the last word on the record, at its turn."""
        if isinstance(record, UnmeteredRequest):
            heappush(self._waiting, (record.moment, next(self._count), ENDED, record, None))
            return record.moment
        heappush(self._waiting, (record.sent, next(self._count), SENT, record, complete))
        return max(record.sent, record.started or record.sent, record.ended)

    def release(self, through: Moment) -> Iterator[Event]:
        """A call's own events keep their order, even where its worker's clock stepped back."""
        while self._waiting and self._waiting[0][0] <= through:
            moment, number, kind, record, complete = heappop(self._waiting)
            if isinstance(record, Record) and kind != ENDED:
                record = complete(record) if complete else record
                following = (record.started, STARTED) if kind == SENT and record.started else (record.ended, ENDED)
                heappush(self._waiting, (max(moment, following[0]), number, following[1], record, None))
            yield Event(*moment, kind, record)
