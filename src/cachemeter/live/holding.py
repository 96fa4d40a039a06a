"""Holding a fan-out: a call waits for the one that is writing its prefix to the cache, and is planned after that.

While a call is planned, it owns its first large unwritten prefix, so that threads that arrive together cannot all
take the lead. Once sent, it owns the prefixes that it writes, until they can be read or it fails. A call that waits
owns nothing, so calls never wait for each other in a circle.
"""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

from ..engine.fan_out import FanOut, Writes
from ..model.record import Request
from . import waking
from .feed import Feed, Sent
from .lock import STATE

Owners = dict[int, "Hold"]
"""By the key of a prefix."""

_NO_WRITES = Writes((), ())


class _Waiter(NamedTuple):
    owners: Owners
    key: int
    wake: Callable[[], None]


class Holds:
    """One process's owners and waiters. The state lock guards them."""

    is_closed = False

    def __init__(self, feed: Feed) -> None:
        self.feed, self.fan_out = feed, FanOut()
        self.planning: Owners = {}
        self.writing: Owners = {}
        self.waiters: dict[Hold, _Waiter] = {}
        self._pid = os.getpid()

    def notice_a_fork(self) -> None:
        """A child has none of its parent's calls in flight."""
        if self._pid != os.getpid():
            self.planning, self.writing, self.waiters, self._pid = {}, {}, {}, os.getpid()

    def wake_the_free(self) -> None:
        for hold, waiter in list(self.waiters.items()):
            if self.is_closed or waiter.key not in waiter.owners:
                del self.waiters[hold]
                waiter.wake()

    @STATE.holding
    def close(self) -> None:
        self.notice_a_fork()
        self.is_closed = True
        self.wake_the_free()


class Hold:
    """One call's part in it."""

    waited: float | None = None
    """Seconds, if it waited for another call's response."""
    _is_waiting = False
    _planning: int | None = None
    _writes = _NO_WRITES

    def __init__(self, holds: Holds, request: Request, limit: int, seconds: float) -> None:
        """`limit` is how many leading blocks may be marked."""
        self._holds, self._request, self._limit, self._seconds = holds, request, limit, seconds
        self._since, self._place = time.monotonic(), waking.here()
        self.began_ns = time.time_ns()

    def wait(self) -> None:
        may_block, self._place = self._place.task is None, self._place._replace(task=None)
        while seconds := self._join((signal := waking.ThreadSignal()).set, may_wait=may_block):
            signal.wait(seconds)

    async def wait_async(self) -> None:
        while (signal := waking.task_signal()) and (seconds := self._join(signal.set, may_wait=True)):
            await signal.wait(seconds)

    @STATE.holding
    def _join(self, wake: Callable[[], None], *, may_wait: bool) -> float:
        """Returns the longest to wait for `wake` before asking again, or 0 when the call is to go now."""
        holds, left = self._holds, self._seconds - self._stop_waiting()
        if holds.is_closed:
            return 0
        visit = holds.feed.engine.before_planning(self._request, time.time())
        need = holds.fan_out.need(visit, self._limit, holds.writing)
        if need is None:
            return 0
        owners = holds.writing if need.is_being_written else holds.planning
        owner = owners.get(need.prefix)
        if owner and may_wait and left > 0 and self._place.can_wait_for(owner._place):
            if need.is_being_written:
                self.waited = self.waited or 0.0
            holds.waiters[self] = _Waiter(owners, need.prefix, wake)
            self._is_waiting = True
            return left
        if not need.is_being_written:
            self._planning = need.prefix
            owners[need.prefix] = self
        return 0

    def _stop_waiting(self) -> float:
        """Returns the seconds since the call began."""
        self._holds.notice_a_fork()
        self._holds.waiters.pop(self, None)
        spent = time.monotonic() - self._since
        if self._is_waiting and self.waited is not None:
            self.waited = spent
        self._is_waiting = False
        return spent

    @STATE.holding
    def send(self, tell_the_engine: Callable[[], Sent]) -> Sent:
        """In one step, so that no call finds this prompt known and its prefix without an owner."""
        sent = tell_the_engine()
        self._own(self._holds.fan_out.writes(sent.flight.visit) if sent.flight.visit else _NO_WRITES)
        return sent

    @STATE.holding
    def release(self, *, is_readable: bool) -> None:
        """What it writes can now be read, or never will be."""
        if is_readable:
            self._holds.notice_a_fork()
            for key in self._writes.readable:
                self._holds.writing.pop(key, None)
        else:
            self._holds.fan_out.withdraw(self._writes)
        self._own(_NO_WRITES)

    def _own(self, writes: Writes) -> None:
        holds = self._holds
        self._stop_waiting()
        if self._planning is not None and holds.planning.get(self._planning) is self:
            del holds.planning[self._planning]
        for key in self._writes.first:
            if holds.writing.get(key) is self:
                del holds.writing[key]
        self._writes = writes
        holds.writing.update(dict.fromkeys(writes.first, self))
        holds.wake_the_free()
