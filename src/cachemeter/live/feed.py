"""This process's events, fed to its engine and written to its record folders in one and the same order."""

import functools
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ..bounded import BoundedDict
from ..engine.core import Engine, Flight
from ..engine.placement.planner import Plan, Wishes
from ..guard import report_fault
from ..model.lineage import Lineage
from ..model.record import Moment, Outcome, Record, Request, UnmeteredRequest, Worker, record_id
from ..model.result import Result
from ..model.shape import Shape
from ..wires.base import Wire
from ..wires.prompt import Prompt
from ..wires.shaping import changed_tools, shape_of, tool_names
from .lock import STATE

if TYPE_CHECKING:
    from ..replay.lessons import Tutor
    from ..replay.sender import RecordSender
    from ..replay.writer import RecordWriter

P = ParamSpec("P")
R = TypeVar("R")

_MOST_IN_FLIGHT = 10_000
# No provider holds a request this long, so such a call is a stream that was left open. Readers need not wait for it.
_LONGEST_FLIGHT_SECONDS = 3600


class Sent(Struct, frozen=True):
    flight: Flight
    moment: Moment


class Watcher(Protocol):
    """It is shown each call under the state lock. There is none unless a test or a command asks for one."""

    def read(self, prompt: Prompt, shape: Shape) -> None: ...

    def sent(self, flight: Flight) -> None: ...

    def ended(self, flight: Flight, result: Result) -> None: ...


def _one_step(method: Callable[Concatenate["Feed", P], R]) -> Callable[Concatenate["Feed", P], R]:
    """A step runs under the state lock. One that an exception cuts short may leave half a change, so all is dropped."""

    @functools.wraps(method)
    def step(feed: "Feed", /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(feed, *args, **kwargs)
        except BaseException:
            feed.forget()
            raise

    return STATE.holding(step)


class Feed:
    def __init__(self, name_service: Callable[[], tuple[str | None, str | None]] = lambda: (None, None)) -> None:
        """`name_service` gives the service and its release. It is asked at the process's first call."""
        self.writers: Sequence[RecordWriter] = ()
        self.sender: RecordSender | None = None
        self.watchers: list[Watcher] = []
        self._name_service = name_service
        self._pid, self._worker = 0, Worker("")
        self._tick = self._records = 0
        self._taught: tuple[int, Path] | None = None
        self._in_flight: BoundedDict[int, float] = BoundedDict(_MOST_IN_FLIGHT)
        self.forget()

    def forget(self) -> None:
        self.engine, self._lineage = Engine(), Lineage()
        for outlet in self._outlets():
            outlet.forget_parents()

    def _outlets(self) -> "Sequence[RecordWriter | RecordSender]":
        return (*self.writers, self.sender) if self.sender else self.writers

    def worker(self) -> Worker:
        if self._pid != os.getpid():
            self._become_worker(*self._name_service())
        return self._worker

    def shape(self, wire: Wire, prompt: Prompt, site: str) -> Shape:
        """This takes no lock, since any parent gives the same blocks."""
        found = self._lineage.find_parent(wire.dialect, prompt.fingerprints, prompt.layout, site)
        shape = shape_of(wire, prompt, found[1] if found else None)
        earlier = self._lineage.of_site(found[0], site) if found and prompt.tools_end else None
        if earlier and (changed := changed_tools(shape, earlier)):
            shape = replace(shape, tool_names=tool_names(prompt, changed))
        for watcher in self.watchers:
            STATE.holding(watcher.read)(prompt, shape)
        return shape

    def learn_from_records(self) -> None:
        """Once in a process, and outside the lock: other threads' calls go on with what is known so far."""
        if self.writers and self._taught != (self._pid, self.writers[0].folder):
            self._taught = self._pid, self.writers[0].folder
            try:
                from ..replay.lessons import tutor_from  # Only a process that records and applies pays for this import.

                self._learn(tutor_from(self.writers[0].folder, self._worker.service))
            except Exception as error:
                report_fault("learning from records", error)

    @_one_step
    def _learn(self, tutor: "Tutor") -> None:
        tutor.teach(self.engine)

    @_one_step
    def plan(self, request: Request, now: float, wishes: Wishes) -> Plan:
        return self.engine.plan(request, now, wishes)

    @_one_step
    def pause_markers(self, request: Request, now: float) -> None:
        self.engine.pause_markers(request, now)

    @_one_step
    def sent(self, request: Request, now: float, plan: Plan | None = None) -> Sent:
        moment, flight = self._moment(now), self.engine.sent(request, now, plan)
        if request.shape:
            self._lineage.keep_findable(moment.tick, request.shape, request.site)
        for watcher in self.watchers:
            watcher.sent(flight)
        self._in_flight[moment.tick] = now
        return Sent(flight, moment)

    @_one_step
    def started(self, sent: Sent, now: float) -> Moment:
        self.engine.started(sent.flight)
        return self._moment(now)

    @_one_step
    def ended(self, sent: Sent, started: Moment | None, outcome: Outcome, now: float) -> Result:
        self._in_flight.pop(sent.moment.tick, None)
        self._store(Record(sent.flight.request, outcome, sent.moment, started, self._moment(now)), now)
        result = self.engine.ended(sent.flight, outcome)
        for watcher in self.watchers:
            watcher.ended(sent.flight, result)
        return replace(result, record=record_id(result.request.worker.name, self._records)) if self.sender else result

    @_one_step
    def unmetered(self, reason: str, now: float) -> None:
        self._store(UnmeteredRequest(self.worker(), reason, self._moment(now)), now)

    def _store(self, record: Record | UnmeteredRequest, now: float) -> None:
        self._records += 1
        if self.writers or self.sender:
            waited_for = (tick for tick, at in self._in_flight.items() if now - at < _LONGEST_FLIGHT_SECONDS)
            oldest_in_flight = next(waited_for, None)
            for outlet in self._outlets():
                outlet.write(record, self._records, oldest_in_flight)

    def _moment(self, now: float) -> Moment:
        self._tick = max(time.monotonic_ns(), self._tick + 1)
        return Moment(now, self._tick)

    @STATE.holding
    def _become_worker(self, service: str | None, release: str | None) -> None:
        """A forked child is a worker of its own. It keeps what its parent had learned."""
        if self._pid != os.getpid():
            self._in_flight.clear()
            self._records, self._worker = 0, Worker(os.urandom(6).hex(), service, release)
            self._pid = os.getpid()
