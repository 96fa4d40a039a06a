"""Simulated time, a cachemeter that exports nowhere, seeds and tables."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal
from unittest.mock import patch

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.trace import TracerProvider

import cachemeter

TUNING_SEEDS = (1, 2, 3)
REPORTING_SEEDS = (101, 102, 103, 104, 105)
START_OF_2027 = 1_798_761_600.0


@dataclass
class Clock:
    now: float = START_OF_2027

    def __call__(self) -> float:
        return self.now


@contextmanager
def instrumented(
    clock: Clock, caching: Literal["observe", "apply"], tracing: TracerProvider | None = None, **options: Any
) -> Iterator[None]:
    """A cachemeter that has learned nothing yet, and lives on ``clock``."""
    with patch("time.time", clock):
        cachemeter.instrument(
            caching=caching,
            tracer_provider=tracing or TracerProvider(shutdown_on_exit=False),
            meter_provider=MeterProvider(shutdown_on_exit=False),
            **options,
        )
        try:
            yield
        finally:
            cachemeter.uninstrument()


def parser_with_seeds(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    explanation = f"default: the tuning seeds {TUNING_SEEDS}"
    parser.add_argument("--seeds", type=int, nargs="+", default=TUNING_SEEDS, help=explanation)
    explanation = f"use the seeds kept for published numbers, {REPORTING_SEEDS}; never tune on them"
    parser.add_argument("--report", dest="seeds", action="store_const", const=REPORTING_SEEDS, help=explanation)
    return parser


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (header, ["---", *["---:"] * (len(header) - 1)], *rows):
        print("| " + " | ".join(row) + " |")
    print()


def verdict(checks: dict[str, bool]) -> int:
    """Print each target with its outcome, and return the exit code."""
    for claim, met in checks.items():
        print(f"- {claim}: {'met' if met else 'MISSED'}")
    return 0 if all(checks.values()) else 1
