"""Private spans and records on their way to the collector. Each one arrives or is counted as dropped."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from ..guard import say_once
from .background import Repeater
from .destinations import number_setting
from .metrics import DROPPED_RECORDS, DROPPED_SPANS, Counters
from .sender import Sender

T = TypeVar("T")

MAX_WAITING = 16_384  # This holds over 5,000 calls of three spans each.
_HELD_FOR_NOBODY = 2_048  # This is the size of the SDK's own queues.
QUEUE_FULL, EXPORT_FAILED = "queue-full", "export-failed"


class Kind(NamedTuple):
    name: str
    variables: str
    """How the names of its standard settings start."""
    batch_size: int
    delay_milliseconds: int
    """This is the specification's default."""
    counter: str


# A batch is about a third of the 4 MB that a gRPC server takes by default, even where each record is a whole prompt.
SPANS = Kind("spans", "OTEL_BSP", 2_048, 5_000, DROPPED_SPANS)
RECORDS = Kind("records", "OTEL_BLRP", 64, 1_000, DROPPED_RECORDS)


class Queue(Generic[T]):
    """`put` is on a call's path, where a signal handler may raise, so it uses only atomic steps and a C lock."""

    def __init__(
        self, kind: Kind, sender: Sender, counters: Callable[[], Counters], encode: Callable[[list[T]], list[Any]]
    ) -> None:
        self._kind, self.sender, self._counters, self._encode = kind, sender, counters, encode
        self._limit = number_setting(f"{kind.variables}_MAX_QUEUE_SIZE", MAX_WAITING)
        self._batch_size = min(number_setting(f"{kind.variables}_MAX_EXPORT_BATCH_SIZE", kind.batch_size), self._limit)
        self._waiting: deque[T] = deque()
        self._in_flight = 0
        self._overflowed = False
        self._counting = threading.RLock()
        self.dropped = 0
        delay = number_setting(f"{kind.variables}_SCHEDULE_DELAY", kind.delay_milliseconds)
        self.repeater = Repeater(self._send, delay / 1000)

    def put(self, item: T) -> None:
        if len(self._waiting) >= self._limit:
            self._overflowed = True
            self._drop(QUEUE_FULL, 1)
            return
        self._waiting.append(item)
        if len(self._waiting) >= self._batch_size and not self.sender.is_down:
            self.repeater.nudge()

    def give_up(self) -> None:
        """The process is ending, so what has not arrived is lost."""
        unanswered, self._in_flight = self._in_flight, 0
        self._drop(EXPORT_FAILED, len(self._take(len(self._waiting))) + unanswered)

    def _drop(self, reason: str, count: int) -> None:
        if count:
            dropped, key = self._counters().dropped, (self._kind.counter, reason)
            with self._counting:
                dropped[key] = dropped.get(key, 0) + count
                self.dropped += count

    def _take(self, count: int) -> list[T]:
        taken = []
        with suppress(IndexError):
            for _ in range(count):
                taken.append(self._waiting.popleft())
        return taken

    def _send(self) -> bool:
        """Send what waits now. Later ones wait for the next round, or a flush under load would never end."""
        for _ in range(0, len(self._waiting), self._batch_size):
            if not (self.sender.is_ready() and self._send_batch()):
                if self.sender.accepted_at is None:  # There may never be a collector, so hold little memory for one.
                    self._drop(EXPORT_FAILED, len(self._take(len(self._waiting) - _HELD_FOR_NOBODY)))
                return False
        if self._overflowed:
            what, counter = self._kind.name, self._kind.counter
            say_once(f"over {self._limit:,} {what} waited for export, so some were dropped; {counter} counts them")
        return True

    def _send_batch(self) -> bool:
        """`False` when the collector has gone down. The batch then waits for it again."""
        batch = self._take(self._batch_size)
        self._in_flight = len(batch)
        failed = bool(batch) and not self.sender.send(self._encode(batch))
        unanswered, self._in_flight = self._in_flight, 0
        if failed and unanswered and self.sender.is_down:
            self._waiting.extendleft(reversed(batch))
            return False
        if failed:
            self._drop(EXPORT_FAILED, unanswered)
        return True


class SpanQueue(Queue[ReadableSpan], SpanProcessor):
    def __init__(self, sender: Sender, counters: Callable[[], Counters]) -> None:
        super().__init__(SPANS, sender, counters, list)

    def on_end(self, span: ReadableSpan) -> None:
        if span.context.trace_flags.sampled:
            self.put(span)
