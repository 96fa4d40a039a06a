"""Waiting in a thread, an asyncio task or a trio task, for a signal that any thread may set once.

Neither library is imported here: a program that runs one has imported it.
"""

import sys
import threading
from contextlib import suppress
from typing import Any, NamedTuple


class Task(NamedTuple):
    """By ids, which keep nothing alive."""

    loop: int
    task: int


class Place(NamedTuple):
    """Where a call runs."""

    thread: int
    task: Task | None
    """`None` for a call that blocks its thread."""

    def can_wait_for(self, other: "Place") -> bool:
        """Whether the other call goes on meanwhile."""
        if self.thread != other.thread:
            return True
        return bool(self.task and other.task and self.task.loop == other.task.loop and self.task != other.task)


def here() -> Place:
    return Place(threading.get_ident(), _running_task())


def _running_task() -> Task | None:
    if trio := _running_trio():
        return Task(id(trio.lowlevel.current_trio_token()), id(trio.lowlevel.current_task()))
    if asyncio := _running_asyncio():
        return Task(id(asyncio.get_running_loop()), id(asyncio.current_task()))
    return None


def _running_trio() -> Any:
    with suppress(KeyError, AttributeError, RuntimeError):
        sys.modules["trio"].lowlevel.current_task()
        return sys.modules["trio"]


def _running_asyncio() -> Any:
    with suppress(KeyError, AttributeError, RuntimeError):
        sys.modules["asyncio"].get_running_loop()
        return sys.modules["asyncio"]


class ThreadSignal:
    """An `Event` has a lock inside it, which a signal handler's exception could leave held."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lock.acquire()

    def set(self) -> None:
        self._lock.release()

    def wait(self, seconds: float) -> None:
        self._lock.acquire(timeout=min(seconds, threading.TIMEOUT_MAX))


class _AsyncioSignal:
    def __init__(self, asyncio: Any) -> None:
        self._asyncio, self._loop = asyncio, asyncio.get_running_loop()
        self._future = self._loop.create_future()

    def set(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._future.set_result, None)

    async def wait(self, seconds: float) -> None:
        await self._asyncio.wait([self._future], timeout=seconds)  # Unlike `wait_for`, it never cancels the future.


class _TrioSignal:
    def __init__(self, trio: Any) -> None:
        self._trio, self._token, self._event = trio, trio.lowlevel.current_trio_token(), trio.Event()

    def set(self) -> None:
        with suppress(RuntimeError):  # The run has finished.
            self._token.run_sync_soon(self._event.set)

    async def wait(self, seconds: float) -> None:
        with self._trio.move_on_after(seconds):
            await self._event.wait()


def task_signal() -> _AsyncioSignal | _TrioSignal | None:
    """`None` under any other scheduler."""
    if trio := _running_trio():
        return _TrioSignal(trio)
    return _AsyncioSignal(asyncio) if (asyncio := _running_asyncio()) else None
