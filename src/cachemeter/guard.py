"""What keeps our faults and our locking away from the application."""

import logging
import os
import threading
import traceback
from collections import deque
from collections.abc import Callable

logger = logging.getLogger("cachemeter")
_said: set[str] = set()


def say_once(message: str) -> None:
    if message not in _said and len(_said) < 200:
        _said.add(message)
        logger.warning("cachemeter: %s", message)


def report_fault(stage: str, error: BaseException) -> None:
    """Log where it happened, once. An exception's message can quote the prompt, so it is left out."""
    frames = traceback.extract_tb(error.__traceback__)
    where = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    say_once(f"{type(error).__name__}{where} while {stage}; the call is not affected")


class StateLock:
    """The one lock over everything that cachemeter remembers.

    The garbage collector can end a stream on a thread that is inside this lock. Such work waits in `defer` until
    the thread lets go, so it neither deadlocks nor sees half-changed state.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._deferred: deque[Callable[[], None]] = deque()
        self.held_here: Callable[[], bool] = self._lock._is_owned  # type: ignore[attr-defined]

    def defer(self, work: Callable[[], None]) -> None:
        self._deferred.append(work)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
        while self._deferred and not self.held_here():
            try:
                work = self._deferred.popleft()
            except IndexError:  # another thread took it
                return
            work()


STATE = StateLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=STATE.__enter__,
        after_in_parent=STATE.__exit__,
        after_in_child=lambda: StateLock.__init__(STATE),
    )
