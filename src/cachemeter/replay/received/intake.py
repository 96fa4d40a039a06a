"""From batches to events. Its only clock is the batches' times, so the same batches always give the same events."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from heapq import heappop, heappush
from itertools import count
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ...bounded import BoundedDict
from ...guard import report_fault
from ...model import reasons
from ...model.labels import clean
from ...model.lineage import MOST_PROMPTS
from ...model.record import Moment, Record, UnmeteredRequest, record_id
from ...otel import names
from .. import codec, schema
from ..files import Omissions
from ..reader import Event
from ..readers import own_records
from ..readers.joining import Joiner
from ..readers.mention import DAMAGE, Mention
from ..readers.records import Records
from ..sender import CHAIN_RECORDS, start_of_chain
from . import stored
from .late_agents import LateAgents
from .numbers import Numbers
from .ordering import Completion, Ordering
from .shapes import Shapes

# An SDK holds a span for up to 5 seconds, and a call must show within 15. Workers' batches can be 5 seconds apart.
JOINING_SECONDS, ORDERING_SECONDS = 3.5, 5.5
_FAST_CLOCK_SECONDS = 2  # A worker whose calls end this long after they arrive has a wrong clock.
_FAST_CLOCKS_WAIT_SECONDS = 0.5  # Calls that arrive together then go first, as their times say.
_SETTLING_SECONDS = 10  # All of a batch has been given out by then, and what came before it is taken for lost.
SPANS_REMEMBERED = 50_000  # in about 55 MB
_BATCHES_REMEMBERED = 200_000  # Exporters give up after five minutes, which is so many at over 600 a second.
_WORKERS_REMEMBERED = 100_000

_read_line = msgspec.json.Decoder(schema.Line).decode
_read_span = msgspec.json.Decoder(stored.Span).decode
_PLACE = Path("received")


class _Worker:
    __slots__ = ("counted", "received", "service")

    def __init__(self) -> None:
        self.received, self.counted = Numbers(), Numbers()
        """A span can stand in for a record that has not come."""
        self.service: str | None = None


class _Call(NamedTuple):
    record: Record | UnmeteredRequest
    complete: Completion | None = None


class _Arrival(NamedTuple):
    """The records of one batch."""

    to_join: list[str]
    joined: list[_Call]
    highest: dict[str, int]
    """Each worker's highest number so far."""


class Intake:
    def __init__(
        self,
        records: Records,
        omissions: Omissions,
        keys: set[str],
        is_known: Callable[[str, int], bool] = lambda worker, number: False,
    ) -> None:
        """It adds each key's name to `keys`. `is_known` tells the records that a report has from elsewhere."""
        self._records, self._omissions, self._keys, self._is_known = records, omissions, keys, is_known
        self.now = -math.inf
        """While an event is given out, the time at which it fell due."""
        self.missing: deque[tuple[float, str | None, int]] = deque(maxlen=_WORKERS_REMEMBERED)
        """When records were given up, their service, and how many. Whoever reads it takes them out."""
        self.latest_own_spans: BoundedDict[str | None, float] = BoundedDict(_WORKERS_REMEMBERED)
        """By service, when a call last came as cachemeter's own span with no record. Whoever reads it clears it."""
        self._steps: list[tuple[float, int, Callable[[], Iterable[Event]]]] = []
        self._count = count()
        self._digests: BoundedDict[str, None] = BoundedDict(_BATCHES_REMEMBERED)
        self._workers: BoundedDict[str, _Worker] = BoundedDict(_WORKERS_REMEMBERED)
        self._joiner, self._shapes, self._late_agents = Joiner(SPANS_REMEMBERED), Shapes(), LateAgents()
        self._joining: dict[str, _Call] = {}
        self._stand_ins: dict[str, list[Mention]] = {}
        """Both go by the record's id. The second holds the spans of calls whose record may still come."""
        # One wrong clock would otherwise hurry every other worker's calls along.
        self._in_order, self._of_fast_clocks = Ordering(), Ordering()
        self._fast_clocks: BoundedDict[str, None] = BoundedDict(_WORKERS_REMEMBERED)

    def events(self, batches: Iterable[stored.Batch]) -> Iterator[Event]:
        """For a journal that is read to its end."""
        for batch in batches:
            yield from self.take(batch)
        yield from self.advance(math.inf)

    def advance(self, now: float) -> Iterator[Event]:
        """No batch may follow that was received before `now`, unless the server's clock was set back."""
        until = math.inf if now < self.now else now
        while self._steps and self._steps[0][0] <= until:
            self.now, _, step = heappop(self._steps)
            yield from step()
        self.now = now

    def take(self, batch: stored.Batch) -> Iterator[Event]:
        yield from self.advance(batch.received)
        is_repeat = batch.digest in self._digests
        arrival = _Arrival([], [], {})
        steps = [partial(self._take_record, line, arrival) for line in batch.records]
        steps += [partial(self._take_span, span, f" {batch.part}", is_repeat) for span in batch.spans]
        unusable = batch.rejected
        for step in steps:
            try:
                step()
            except DAMAGE:
                unusable += 1
        if batch.spans or unusable:  # Records are known again by their numbers.
            self._digests[batch.digest] = None
        if unusable and not is_repeat:
            self._omissions.note(reasons.UNUSABLE_ENTRY, _PLACE, count=unusable)
        self._after(JOINING_SECONDS, partial(self._join, arrival))
        self._after(_SETTLING_SECONDS, partial(self._settle, arrival.highest))

    def _after(self, seconds: float, step: Callable[[], Iterable[Event]]) -> None:
        heappush(self._steps, (self.now + seconds, next(self._count), step))

    def _worker(self, name: str) -> _Worker:
        if name not in self._workers:
            self._workers[name] = _Worker()
        self._workers.move_to_end(name)
        return self._workers[name]

    def _take_record(self, text: msgspec.Raw, arrival: _Arrival) -> None:
        line = _read_line(text)
        name, number, worker = line.worker, line.number, self._worker(line.worker)
        if worker.received.has(number):
            return
        record = codec.decode(line, None)
        if worker.received.is_given_up(number):
            self._omissions.note(reasons.MISSING_RECORD, _place_of(name), count=-1)
        worker.received.add(number)
        worker.service, arrival.highest[name] = line.service, worker.received.highest
        if len(self._keys) < _WORKERS_REMEMBERED:
            self._keys.add(line.key)
        has_prompt = line.call and line.call.prompt
        if has_prompt:
            self._shapes.add(name, number, has_prompt)
        if worker.counted.has(number) or self._is_known(name, number):
            return
        worker.counted.add(number)
        call = _Call(record, partial(self._with_shape, name, number) if has_prompt else None)
        its_id = record_id(name, number)
        if isinstance(record, UnmeteredRequest) or its_id in self._stand_ins:
            self._stand_ins.pop(its_id, None)
            arrival.joined.append(call)
        else:
            arrival.to_join.append(its_id)
            self._joining[its_id] = call
            self._joiner.add(own_records.mention_of(record, its_id), self.now + JOINING_SECONDS)

    def _with_shape(self, worker: str, number: int, record: Record) -> Record:
        if shape := self._shapes.take(worker, number):
            return replace(record, request=replace(record.request, shape=shape, no_shape_reason=None))
        return record

    def _take_span(self, text: msgspec.Raw, stream: str, is_repeat: bool) -> None:
        """Later prompts may rest on those of a batch that was sent again."""
        span = _read_span(text)
        item = stored.restore(span)
        if isinstance(item, Mention) and span.call and span.call.prompt:
            self._shapes.add(stream, span.call.number, span.call.prompt)
            shape = self._shapes.take(stream, span.call.number)
            self._shapes.forget_before(stream, span.call.number - MOST_PROMPTS)
            item = replace(
                item, prompt=replace(item.prompt, shape=shape, missing=None if shape else reasons.PARENT_MISSING)
            )
        if not is_repeat:
            self._joiner.add(item, self.now + JOINING_SECONDS)

    def _join(self, arrival: _Arrival) -> Iterable[Event]:
        calls, awaited = arrival.joined, []
        for mentions in self._joiner.ready(self.now):
            if own := [self._joining.pop(each.key) for each in mentions if each.key in self._joining]:
                calls += own
            elif its_id := own_records.id_among(mentions):
                if not self._is_counted(its_id):
                    self._stand_ins[its_id] = mentions
                    awaited.append(its_id)
            else:
                calls += self._from_spans(mentions)
        for its_id in arrival.to_join:  # Any that is left is of a call whose spans have counted already.
            self._joining.pop(its_id, None)
        if awaited:
            self._after(ORDERING_SECONDS, partial(self._stand_in, awaited))
        self._order(calls, ORDERING_SECONDS)
        return ()

    def _is_counted(self, its_id: str) -> bool:
        name, number = own_records.parts_of(its_id)
        return self._worker(name).counted.has(number) or self._is_known(name, number)

    def _stand_in(self, ids: list[str]) -> Iterable[Event]:
        calls = []
        for its_id in ids:
            if mentions := self._stand_ins.pop(its_id, None):
                name, number = own_records.parts_of(its_id)
                self._worker(name).counted.add(number)
                calls += self._from_spans(mentions)
        self._order(calls, 0)
        return ()

    def _from_spans(self, mentions: list[Mention]) -> list[_Call]:
        self.latest_own_spans.update((each.origin.service, self.now) for each in mentions if each.source == names.SCOPE)
        try:
            return [_Call(self._records.of(self._late_agents.named(mentions)))]
        except Exception as error:  # It is in the journal, so it would stop every later start too.
            report_fault("making a record of a span", error)
            self._omissions.note(reasons.UNUSABLE_ENTRY, _PLACE)
            return []

    def _order(self, calls: list[_Call], seconds: float) -> None:
        latest: dict[Ordering, Moment] = {}
        arrived = self.now + seconds - ORDERING_SECONDS - JOINING_SECONDS
        for record, complete in calls:
            name, ended = _worker_and_end(record)
            if ended.time > arrived + JOINING_SECONDS + _FAST_CLOCK_SECONDS:
                self._fast_clocks[name] = None
            ordering = self._of_fast_clocks if name in self._fast_clocks else self._in_order
            through = ordering.add(record, complete)
            latest[ordering] = max(through, latest.get(ordering, through))
        for ordering, through in latest.items():
            longer = _FAST_CLOCKS_WAIT_SECONDS if ordering is self._of_fast_clocks else 0
            self._after(seconds + longer, partial(ordering.release, through))

    def _settle(self, highest: dict[str, int]) -> Iterable[Event]:
        for name, number in highest.items():
            worker = self._worker(name)
            worker.counted.give_up_before(number)
            # A record that is a little late finds its parent too.
            awaited = min(worker.received.first_missing_after(number - CHAIN_RECORDS), number + 1)
            self._shapes.forget_before(name, start_of_chain(awaited))
            if missing := worker.received.give_up_before(number):
                self._omissions.note(reasons.MISSING_RECORD, _place_of(name), count=missing)
                self.missing.append((self.now, worker.service, missing))
        return ()


def _place_of(worker: str) -> Path:
    return Path(f"worker {clean(worker)}")


def _worker_and_end(record: Record | UnmeteredRequest) -> tuple[str, Moment]:
    if isinstance(record, Record):
        return record.request.worker.name, record.ended
    return record.worker.name, record.moment
