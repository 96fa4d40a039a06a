"""A call's steps before its request leaves: it is read, may be held, is marked, and the engine is told of it.

A fault of ours while it is read or marked leaves the request as the caller wrote it.
"""

from ..guard import report_fault
from ..model import reasons
from ..model.record import Request
from ..wires.base import Wire
from ..wires.prompt import Json, UnreadablePrompt
from . import marking
from .feed import Sent
from .holding import Hold
from .lock import STATE
from .options import caching_mode
from .runtime import Runtime
from .turns import Iteration


class Departure:
    _read: marking.Unplanned | marking.Marked

    def __init__(
        self, state: Runtime, wire: Wire, request: Request, iteration: Iteration | None, *, is_nested: bool
    ) -> None:
        """A nested call never waits, since the call that it would wait for may be waiting for it."""
        self._state, self._wire, self._request, self._iteration = state, wire, request, iteration
        self._mode, self._is_nested = self._current_mode(), is_nested
        self.hold: Hold | None = None

    def _current_mode(self) -> str:
        return caching_mode(self._state.options.caching, self._iteration and self._iteration.caching)

    def read(self, body: Json, now: float) -> None:
        state, is_first = self._state, not hasattr(self, "_read")
        if STATE.held_here():  # A signal handler or a finalizer makes this call in the middle of another's step.
            self._read = self.unread(reasons.ORDER_UNKNOWN)
            return
        try:
            self._marking = marking.Marking(state, self._wire, self._request, self._mode, self._iteration, now)
            read = self._read = self._marking.read(body)
            if is_first and state.hold_seconds and self._mode == "apply" and isinstance(read, marking.Unplanned):
                self.hold = Hold(
                    state.holds, read.request, read.wishes.limit, 0 if self._is_nested else state.hold_seconds
                )
        except Exception as error:
            self._read = self._after(error)

    def mark(self, now: float) -> marking.Marked:
        if isinstance(self._read, marking.Marked):
            return self._read
        if self.hold and (self._state.holds.is_closed or self._current_mode() != "apply"):  # This came during its wait.
            self._mode = self._current_mode()
            return self.unread(reasons.ORDER_UNKNOWN)
        try:
            return self._marking.mark(self._read, now)
        except Exception as error:
            return self._after(error)

    def _after(self, error: Exception) -> marking.Marked:
        if isinstance(error, UnreadablePrompt):
            return self.unread(error.args[0])
        report_fault("planning markers", error)
        return self.unread(reasons.INTERNAL_ERROR)

    def unread(self, reason: str) -> marking.Marked:
        return marking.unread(self._request, self._mode, reason)

    def send(self, marked: marking.Marked, now: float) -> Sent:
        feed = self._state.feed
        if self.hold:
            return self.hold.send(lambda: feed.sent(marked.request, now, marked.plan))
        return feed.sent(marked.request, now, marked.plan)
