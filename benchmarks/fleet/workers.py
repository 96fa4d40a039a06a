"""Forked workers that call one simulated provider, which stays in this process with the true clock."""

import gc
import multiprocessing
import random
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.trace import TracerProvider

import cachemeter
from benchmarks.harness import Clock, instrumented
from benchmarks.pairs.script import Step
from benchmarks.pairs.stage import forwarded
from benchmarks.pairs.wires import Network, Wire
from cachemeter.simulator import LedgerRow, Reply, SimulatedProvider

_FORKS = multiprocessing.get_context("fork")
_NETWORK = Network()


class Spread(NamedTuple):
    workers: int | None
    """`None` for one process per call."""
    seconds_apart: float = 0
    """Between the slowest clock and the fastest, at most."""


class Job(NamedTuple):
    site: str
    step: Step


class Played(NamedTuple):
    ledger: list[LedgerRow]
    times: list[float]
    """When each call was sent, by its worker's clock."""
    live_reports: list[cachemeter.Report]


class _Application:
    """What a worker runs. It is made before the forks, so that they share the start-up of the SDK and the prices."""

    pipe: Connection

    def __init__(self, wire: Wire, folder: Path | None, jobs: Iterable[Job], options: Mapping[str, Any]) -> None:
        self._clock, self._wire, self._folder, self._options = Clock(), wire, folder, options
        _NETWORK.handler = SimulatedProvider().handle
        with instrumented(self._clock, "observe"):
            for step in {(step.account, step.is_streamed): step for _, step in jobs}.values():
                wire.send(step, _NETWORK, stream=step.is_streamed)
        _NETWORK.handler = self._ask_provider

    def run(self, pipe: Connection) -> None:
        gc.freeze()  # A collection would otherwise copy the whole heap.
        self.pipe = pipe
        with patch("time.time", self._clock):
            recorder = cachemeter.instrument(
                **{"caching": "observe", **self._options},
                record=self._folder,
                tracer_provider=TracerProvider(shutdown_on_exit=False),
                meter_provider=MeterProvider(shutdown_on_exit=False),
            )
            self._serve()
            pipe.send(recorder.report())

    def _serve(self) -> Reply:
        """Makes each call that it is told to, until anything else comes."""
        while True:
            self._clock.now, message = self.pipe.recv()
            if not isinstance(message, Job):
                return message
            with ThreadPoolExecutor(1) as thread:  # this one may be waiting for the reply to another call
                thread.submit(self._send, message).result()
            self.pipe.send(None)

    def _send(self, job: Job) -> None:
        with cachemeter.turn(job.site):
            self._wire.send(job.step, _NETWORK, stream=job.step.is_streamed)

    def _ask_provider(self, url: str, body: bytes, headers: Mapping[str, str]) -> Reply:
        self.pipe.send((url, body, dict(headers)))
        return self._serve()


class _Worker:
    def __init__(self, application: _Application, clock: Clock, error: float) -> None:
        self._clock, self._error = clock, error
        self.pipe, its_end = _FORKS.Pipe()
        self._process = _FORKS.Process(target=application.run, args=(its_end,), daemon=True)
        self._process.start()
        its_end.close()

    def tell(self, message: Job | Reply | None) -> float:
        """Returns the time on the worker's clock."""
        self.pipe.send((now := self._clock() + self._error, message))
        return now

    def stop(self) -> cachemeter.Report:
        self.tell(None)
        report: cachemeter.Report = self.pipe.recv()
        self._process.join()
        self.pipe.close()
        return report


class Fleet:
    """Each call goes to a worker drawn at random, as behind a load balancer."""

    def __init__(
        self,
        wire: Wire,
        spread: Spread,
        folder: Path | None,
        jobs: Iterable[Job],
        seed: int = 0,
        *,
        chars_per_token: float | None = None,
        **options: Any,
    ) -> None:
        """`options` go to each worker's `instrument()`."""
        self._clock, self._spread, self._random = Clock(), spread, random.Random(f"{wire.name} {seed}")
        self.provider = SimulatedProvider(self._clock, chars_per_token=chars_per_token)
        self._to_send = list(jobs)[::-1]
        self._application = _Application(wire, folder, self._to_send, options)
        self._played = Played(self.provider.ledger, [], [])
        self._workers = [self._start_worker() for _ in range(spread.workers or 0)]

    def play(self) -> Played:
        while self._to_send:
            self._send_next()
        self._played.live_reports.extend(worker.stop() for worker in self._workers)
        return self._played

    def _start_worker(self) -> _Worker:
        return _Worker(self._application, self._clock, self._random.uniform(0, self._spread.seconds_apart))

    def _send_next(self) -> None:
        job = self._to_send.pop()
        self._clock.now = job.step.time
        worker = self._random.choice(self._workers) if self._workers else self._start_worker()
        self._played.times.append(worker.tell(job))
        url, body, headers = worker.pipe.recv()
        pending = self.provider.accept(url, forwarded(job.step, body), headers)
        if self._to_send and self._to_send[-1].step.overlaps_previous:
            self._send_next()
        worker.tell(pending.start())
        worker.pipe.recv()
        if not self._workers:
            self._played.live_reports.append(worker.stop())
