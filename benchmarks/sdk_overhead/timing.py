"""Paired batches: every arm sends the same requests, in an order that rotates."""

import gc
import inspect
import statistics
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, NamedTuple

from benchmarks.sdk_overhead.arms import Counting
from benchmarks.sdk_overhead.transports import Line
from cachemeter.simulator import Reply

BARE = "bare"
_BATCH_MICROSECONDS = 10_000
_FEWEST_ROUNDS = 9

Exchange = tuple[Callable[[], Any], Reply, bool]
"""What sends a request, its reply, and whether that is a stream."""


class Timings(NamedTuple):
    microseconds: dict[str, list[float]]
    """CPU per call in each round, by arm."""
    spans: Counter[str]
    marked: int
    calls: int

    def added(self, arm: str) -> list[float]:
        """The quartiles of the paired differences."""
        pairs = zip(self.microseconds[arm], self.microseconds[BARE], strict=True)
        return statistics.quantiles([with_it - bare for with_it, bare in pairs], n=4)


async def run(line: Line, batch: list[Exchange]) -> float:
    """Send the batch and read each response through. Returns the process's CPU microseconds per call."""
    start = time.process_time_ns()
    for send, line.reply, streams in batch:
        result = send()
        if is_async := inspect.isawaitable(result):
            result = await result
        if type(result) is dict:
            result = result.get("stream") or result.get("body")
        if streams and is_async:
            async for _ in result:
                pass
        elif streams:
            deque(result, maxlen=0)
        elif hasattr(type(result), "read"):
            await result.read() if is_async else result.read()
    return (time.process_time_ns() - start) / len(batch) / 1000


async def compare(
    line: Line,
    exchanges: Iterator[Exchange],
    arms: Mapping[str, AbstractContextManager[Any]],
    exporter: Counting,
    seconds: float,
) -> Timings:
    for arm in arms.values():
        with arm:
            await run(line, list(islice(exchanges, 2)))
            typical = await run(line, list(islice(exchanges, 1)))
    size = max(1, round(_BATCH_MICROSECONDS / typical))
    gc.freeze()
    times: dict[str, list[float]] = {name: [] for name in arms}
    spans, order, marked = Counter[str](), deque(arms), exporter.marked
    deadline = time.process_time() + seconds
    while len(times[BARE]) < _FEWEST_ROUNDS or time.process_time() < deadline:
        warm_up, *batch = islice(exchanges, size + 1)
        order.rotate()
        for name in order:
            before = exporter.spans
            with arms[name]:
                await run(line, [warm_up])  # a switch discards what the interpreter had specialized
                times[name].append(await run(line, batch))
            spans[name] += exporter.spans - before
    gc.unfreeze()
    return Timings(times, spans, exporter.marked - marked, len(times[BARE]) * (size + 1))
