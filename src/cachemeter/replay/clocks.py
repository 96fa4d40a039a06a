"""Calls that reach the engine out of their true order, so that the one that wrote a prefix seems to have missed it.

Workers' clocks differ a little. And a server hears of a call when it ends, and cannot wait for long ones.
"""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from ..engine import tuning
from ..engine.fixes import wait_that_works
from ..model import causes, reasons
from ..model.record import Record
from ..model.result import Miss, Result

MOST_CLOCK_ERROR_SECONDS = 60  # far more than machines on NTP differ by
_CALLS_KEPT = 100_000  # those of that long, in a very busy fleet
_OLD_SECONDS = 3600  # By judgement: no call lasts so long.
_OLD_CALLS_KEPT = 10_000  # One fast clock makes every other call look old.


@dataclass(slots=True)
class _Call:
    worker: str
    sent: float
    readable: float
    """When others could read what it wrote."""
    read: int
    is_late: bool
    is_unexplained: bool = False


class ClockCheck:
    def __init__(self) -> None:
        self._calls: dict[int, _Call] = {}
        self._oldest = 1
        self._latest: tuple[float, str, int] = -math.inf, "", 0

    def note_event(self, time: float, worker: str, tick: int) -> None:
        self._latest = max(self._latest, (time, worker, tick))

    def note(self, number: int, record: Record) -> None:
        """`number` is the engine's, which counts from 1, for a call that it has just been told was sent."""
        request, sent, read = record.request, record.sent.time, record.outcome.measured.usage.read or 0
        readable = record.ended if request.target.capability.readable_at_end else record.started or record.ended
        time, worker, tick = self._latest
        # A worker's clock can step back, and then its ticks still show that its calls are in order.
        is_late = sent < time and (worker != request.worker.name or record.sent.tick < tick)
        self._calls[number] = _Call(request.worker.name, sent, readable.time, read, is_late)
        while len(self._calls) > (_OLD_CALLS_KEPT if self._oldest_is_old(sent) else _CALLS_KEPT):
            del self._calls[self._oldest]
            self._oldest += 1

    def _oldest_is_old(self, now: float) -> bool:
        return self._calls[self._oldest].sent < now - _OLD_SECONDS

    def checked(self, result: Result) -> Result:
        miss, call = result.miss, self._call(result.number)
        if miss is None or call is None:
            return result
        if self._may_have_been_first(call, miss):
            return _order_unknown(result)
        if call.is_late:
            result = self._of_a_late_call(result, call, miss)
        call.is_unexplained = result.miss is not None and _is_unexplained(result.miss)
        return result

    def _call(self, number: int | None) -> _Call | None:
        return None if number is None else self._calls.get(number)

    def _may_have_been_first(self, call: _Call, miss: Miss) -> bool:
        """If the call that seems first to send a prefix had read it, someone came earlier, and it may be this call."""
        first = self._call(miss.first_sender)
        if first is None or first.worker == call.worker or call.sent - first.sent >= MOST_CLOCK_ERROR_SECONDS:
            return False
        return _has_read(first, call, miss)

    def _of_a_late_call(self, result: Result, call: _Call, miss: Miss) -> Result:
        predecessor = self._call(result.continues)
        if predecessor and predecessor.sent > call.sent:
            return _order_unknown(result)
        other = self._call(miss.compared_with.number) if miss.compared_with else None
        if other is None or other.readable <= call.sent or other.is_unexplained or not _is_unexplained(miss):
            return result
        # What this call seems to have missed was not there yet.
        if other.sent >= call.readable or _has_read(other, call, miss):
            return _order_unknown(result)
        fix = wait_that_works(result.request.target.capability)
        faults = (
            replace(each, cause=causes.CONCURRENT_WRITE, fix=fix) if each.cause == causes.UNEXPLAINED else each
            for each in miss.faults
        )
        return replace(result, miss=replace(miss, faults=tuple(faults)))


def _has_read(other: _Call, call: _Call, miss: Miss) -> bool:
    return other.read - call.read >= tuning.HIT_SHARE * (miss.tokens or 0)


def _is_unexplained(miss: Miss) -> bool:
    return any(fault.cause == causes.UNEXPLAINED for fault in miss.faults)


def _order_unknown(result: Result) -> Result:
    return replace(result, miss=None, undiagnosed=reasons.ORDER_UNKNOWN)
