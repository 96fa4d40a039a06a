"""Flush private export and the application's providers side by side, so that one that hangs delays no other."""

import logging
import threading
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from opentelemetry.sdk.trace import SpanProcessor

from .. import internals
from .background import Job, wait_until
from .export import PrivateExport

SILENCE_SECONDS = 3.0
"""How long a stop waits with no answer from a collector. A healthy one answers in a fraction of this."""
_LAST_COUNT_SECONDS = 0.5  # This allows one more export to a collector that has just accepted one.


class _FlushWatch(logging.Filter, threading.local):
    """The SDK's `force_flush` returns `True` though an export failed. Only the error that it logs tells."""

    flushing = failed = False

    def filter(self, record: logging.LogRecord) -> bool:
        self.failed = self.failed or record.levelno >= logging.ERROR
        return True


_this_thread = _FlushWatch()


class Listener(SpanProcessor):
    """Stands for the recorder on the application's provider, whose `force_flush` must not start or wait for ours."""

    def __init__(self, recorder: Any) -> None:
        for method in "on_start", "_on_ending", "on_end", "shutdown":
            setattr(self, method, getattr(recorder, method))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True


def _flush_provider(provider: Any, deadline: float) -> bool:
    if internals.is_shut_down(provider):
        return False
    for name in list(logging.root.manager.loggerDict):
        if name.startswith(("opentelemetry.exporter.", "opentelemetry.sdk.")):
            logging.getLogger(name).addFilter(_this_thread)
    _this_thread.flushing, _this_thread.failed = True, False
    try:
        milliseconds = max(int((deadline - time.monotonic()) * 1000), 1)
        return provider.force_flush(milliseconds) is not False and not _this_thread.failed
    finally:
        _this_thread.flushing = False


def _start(private: PrivateExport | None, providers: Sequence[Any], deadline: float) -> list[Job]:
    """The SDK ignores a flush's timeout, so each provider gets a thread."""
    jobs = [each.repeater.ask() for each in private.signals()] if private else []
    flushable = [each for each in providers if hasattr(each, "force_flush")]
    return jobs + [Job(partial(_flush_provider, each, deadline)).start() for each in flushable]


def _dropped(private: PrivateExport | None) -> int:
    return sum(queue.dropped for queue in private.queues()) if private else 0


def flush(private: PrivateExport | None, providers: Sequence[Any], seconds: float) -> bool:
    """Whether everything was handed over in time."""
    if _this_thread.flushing:  # This recorder was added to a provider by hand.
        return True
    deadline, dropped = time.monotonic() + seconds, _dropped(private)
    results = [job.wait(deadline) for job in _start(private, providers, deadline)]
    if _dropped(private) == dropped:
        return all(results)
    for job in _start(private, providers, deadline):  # The count of dropped spans has changed.
        job.wait(deadline)
    return False


def drain(private: PrivateExport | None, providers: Sequence[Any], seconds: float) -> None:
    """The last flush. It waits up to `seconds` while a collector keeps accepting, and counts what is left."""
    began, dropped = time.monotonic(), _dropped(private)
    signals = private.signals() if private else []
    for each in signals:
        each.sender.hurried = True
    jobs = _start(private, providers, began + seconds)

    def is_over() -> bool:
        heard = max([began, *(each.sender.accepted_at or began for each in signals)])
        return all(job.done for job in jobs) or time.monotonic() > heard + SILENCE_SECONDS

    wait_until(is_over, began + seconds)
    unanswered = [each for each, job in zip(signals, jobs, strict=False) if not job.done]
    if private:
        for queue in private.queues():
            queue.give_up()
        if _dropped(private) != dropped:
            deadline = time.monotonic() + _LAST_COUNT_SECONDS
            recount = _start(None, providers, deadline)
            if private.metrics and private.metrics not in unanswered:
                recount.append(private.metrics.repeater.ask())
            for job in recount:
                job.wait(deadline)
    for each in unanswered:
        each.sender.complain()
