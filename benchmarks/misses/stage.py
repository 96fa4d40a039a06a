"""Plays calls through a real SDK, and keeps what the provider and cachemeter each said about them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from benchmarks.harness import Clock, instrumented
from benchmarks.misses.healthy import HealthyCall
from benchmarks.misses.scenario import Step
from benchmarks.targets import Target
from cachemeter.simulator import LedgerRow, Reply, SimulatedProvider


@dataclass(frozen=True)
class Outcome:
    truth: LedgerRow
    attributes: dict[str, Any]
    """Those of the call span; none when cachemeter made no such span."""

    def miss(self, name: str) -> Any:
        return self.attributes.get(f"cachemeter.miss.{name}")


class Stage:
    def __init__(self, target: Target, chars_per_token: float) -> None:
        self._clock = Clock()
        self._provider = SimulatedProvider(self._clock, chars_per_token=chars_per_token)
        self._exporter = InMemorySpanExporter()
        self._send = target.connect(self._handle)
        self._overlapping: list[Step] = []
        self._overlapped: list[Outcome] = []

    def observed(self) -> AbstractContextManager[None]:
        tracing = TracerProvider(ALWAYS_ON, shutdown_on_exit=False)
        tracing.add_span_processor(SimpleSpanProcessor(self._exporter))
        return instrumented(self._clock, "observe", tracing)

    def play(self, steps: list[Step], background: Iterator[HealthyCall] | None = None) -> Outcome:
        """Play a script on an empty cache, with other traffic between its steps. Returns the last step's outcome."""
        self._provider.evict()
        in_turn = [step for step in steps if not step.overlaps_previous]
        for number, step in enumerate(in_turn):
            for other in islice(background or (), (number + len(steps)) % 3):
                self.send(Step(other.call, other.gap))
            if step is in_turn[-1]:
                self._overlapping = steps[len(in_turn) :]
            outcome = self.send(step)
        return self._overlapped.pop() if self._overlapped else outcome

    def send(self, step: Step) -> Outcome:
        self._clock.now += step.gap
        if step.after_eviction:
            self._provider.evict()
        row = len(self._provider.ledger)
        self._send(step.call)
        spans = [dict(span.attributes or {}) for span in self._exporter.get_finished_spans()]
        self._exporter.clear()
        return Outcome(
            self._provider.ledger[row], next((span for span in spans if "cachemeter.usage.state" in span), {})
        )

    def _handle(self, url: str, body: bytes) -> Reply:
        pending = self._provider.accept(url, body)
        if self._overlapping:
            with ThreadPoolExecutor(1) as other_thread:
                self._overlapped.append(other_thread.submit(self.send, self._overlapping.pop()).result())
        return pending.start()
