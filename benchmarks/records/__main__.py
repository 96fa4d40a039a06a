"""Stored bytes per call, and a report's CPU time and memory up to a million calls. That needs 4 GB of free disk."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import orjson
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import cachemeter
from benchmarks.fleet.workers import Fleet, Spread
from benchmarks.harness import print_table, verdict
from benchmarks.logs.__main__ import cost_of
from benchmarks.pairs.wires import WIRES
from benchmarks.prompts import Call
from benchmarks.records.copies import write_copies, write_one_call_files
from benchmarks.records.traffic import agent_loops
from benchmarks.sdk_overhead.arms import Arm, Counting
from cachemeter.simulator import Reply, SimulatedProvider

WIRE = WIRES["anthropic"]
MOST_BYTES, MOST_MEGABYTES, MOST_GROWTH, MOST_ERROR = 2000, 1000, 12, 0.03
LONG_TURNS, QUARTERS = 300, 4
CONVERSATIONS, TURNS = 50, 25
COPIES_SECONDS_APART = 15  # a copy lasts 250 seconds, so 16 run at once: 64 workers and 800 conversations
ONE_CALL_FILES = 20_000


class Reading(NamedTuple):
    calls: float
    seconds: float
    megabytes: float
    error: float
    """Of the bill that `apply` is forecast to leave."""


def _line_sizes(folder: Path) -> list[int]:
    lines = [line for path in folder.glob("*.jsonl") for line in path.read_bytes().splitlines(keepends=True)]
    return [len(line) for line in sorted(lines, key=lambda line: orjson.loads(line)["ended"])]


def sizes(scratch: Path) -> dict[str, bool]:
    """This also leaves the samples that are then read."""
    rows, checks = [], {}
    for workers in 1, 4:
        sample, long = scratch / f"sample-{workers}", scratch / f"long-{workers}"
        Fleet(WIRE, Spread(workers), sample, agent_loops(CONVERSATIONS, TURNS)).play()
        Fleet(WIRE, Spread(workers), long, agent_loops(1, LONG_TURNS)).play()
        mean, lines, step = statistics.mean(_line_sizes(sample)), _line_sizes(long), LONG_TURNS // QUARTERS
        # The median, since each worker's first line is a full record.
        quarters = [statistics.median(lines[start : start + step]) for start in range(0, LONG_TURNS, step)]
        rows.append([str(workers), f"{mean:,.0f}", ", ".join(f"{size:,.0f}" for size in quarters)])
        if workers == 1:  # each of several also stores the turns that the others served
            checks[f"One worker stores {mean:,.0f} bytes a call, target under {MOST_BYTES:,}"] = mean < MOST_BYTES
        checks[f"On {workers}, a line does not grow with its conversation"] = sum(quarters[2:]) < 1.2 * sum(
            quarters[:2]
        )
    print_table(["workers", f"bytes a call over {TURNS} turns", f"median by quarter of {LONG_TURNS} turns"], rows)
    return checks


def added_to_a_live_call() -> float:
    """Mean seconds on the samples' own traffic, with spans and metrics and no recording. The arms alternate."""
    tracing, provider, replies = TracerProvider(), SimulatedProvider(), list[Reply]()
    tracing.add_span_processor(SimpleSpanProcessor(Counting()))

    def rehearse(url: str, body: bytes) -> Reply:
        replies[:] = [provider.handle(url, body)]
        return replies[0]

    send_to_provider, send = WIRE.target.connect(rehearse), WIRE.target.connect(lambda *_: replies[0])
    meters = MeterProvider([InMemoryMetricReader()])
    ours = Arm(("anthropic",), partial(cachemeter.instrument, tracer_provider=tracing, meter_provider=meters))
    differences = []
    for number, (_, step) in enumerate(agent_loops(CONVERSATIONS, TURNS)):
        send_to_provider(call := Call(step.prompt, step.marked_blocks))
        seconds = {}
        for is_metered in (True, False) if number % 2 else (False, True):
            if is_metered:
                ours.__enter__()
            start = time.process_time()
            send(call)
            seconds[is_metered] = time.process_time() - start
            ours.__exit__()
        differences.append(seconds[True] - seconds[False])
    cachemeter.uninstrument()
    outliers = len(differences) // 20  # a garbage collection falls on either arm
    return statistics.mean(sorted(differences)[outliers:-outliers])


def _read_and_delete(folder: Path) -> Reading:
    output = subprocess.check_output([sys.executable, "-m", "benchmarks.records.reading", folder])
    shutil.rmtree(folder)
    return Reading(*map(float, output.split()))


def reports(scratch: Path, calls: int) -> dict[str, bool]:
    live, folder, readings = added_to_a_live_call(), scratch / "copies", {}
    copies = calls // (CONVERSATIONS * TURNS)
    Fleet(WIRE, Spread(4), scratch / "unmarked", agent_loops(CONVERSATIONS, TURNS, frozenset())).play()
    for name, sample, count in (
        ("unshared", "sample-1", copies // 10),
        ("tenth", "sample-4", copies // 10),
        ("all", "sample-4", copies),
        ("unmarked", "unmarked", copies * 3 // 10),
    ):
        write_copies(scratch / sample, folder, count, COPIES_SECONDS_APART)
        readings[name] = _read_and_delete(folder)
    write_one_call_files(scratch / "sample-4", folder, ONE_CALL_FILES)
    readings["files"] = _read_and_delete(folder)

    labels = "each conversation on 1 worker", "on 4", "on 4", "on 4, with no markers", "one file for each call"
    ratios = {name: each.seconds / each.calls / live for name, each in readings.items()}
    rows = [
        [label, f"{calls:,.0f}", f"{seconds:.1f}", f"{1e6 * seconds / calls:.0f}", f"{ratio:.2f}", f"{megabytes:.0f}"]
        for label, (calls, seconds, megabytes, _), ratio in zip(labels, readings.values(), ratios.values(), strict=True)
    ]
    print(f"cachemeter adds {1e6 * live:.0f} µs to a live call.\n")
    print_table(["records", "calls", "CPU s", "µs a call", "÷ live", "peak MB"], rows)
    error = readings["unmarked"].error
    growth, peak = readings["all"].seconds / readings["tenth"].seconds, readings["all"].megabytes
    return {
        f"A report takes up to {max(ratios.values()):.2f} of what a live call adds": max(ratios.values()) <= 1,
        f"{calls:,} calls peak at {peak:.0f} MB, target under {MOST_MEGABYTES:,}": peak < MOST_MEGABYTES,
        f"Ten times the calls take {growth:.1f} times the CPU, target {MOST_GROWTH}": growth <= MOST_GROWTH,
        f"The scaled forecast's bill is {error:+.1%} off, target {MOST_ERROR:.0%}": abs(error) <= MOST_ERROR,
    }


def commands(scratch: Path) -> None:
    """Whole processes, with their imports. Under 10,000 calls, a forecast plans every one."""
    rows, page = [], scratch / "report.html"
    write_one_call_files(scratch / "sample-4", few := scratch / "few", 10)
    for name in "sample-4", "unmarked":
        write_copies(scratch / name, scratch / f"{name}-copies", 8, COPIES_SECONDS_APART)
    folders = {"10": few, "10,000": scratch / "sample-4-copies", "10,000 with no markers": scratch / "unmarked-copies"}
    for label, folder in folders.items():
        each = ("report", folder), ("report", "--html", page, folder), ("compare", folder, folder)
        rows.append([label, *(f"{cost_of(sys.executable, '-m', 'cachemeter', *words).seconds:.2f}" for words in each)])
    print_table(["calls", "`report`, CPU s", "with `--html`", "`compare`, of two such folders"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000, help="in the largest report")
    calls = parser.parse_args().calls
    os.environ["ANTHROPIC_OPEN_TELEMETRY"] = "false"  # the SDK's own spans would make the bare arm not bare
    with TemporaryDirectory() as scratch:
        checks = sizes(Path(scratch)) | reports(Path(scratch), calls)
        commands(Path(scratch))
        return verdict(checks)


if __name__ == "__main__":
    sys.exit(main())
