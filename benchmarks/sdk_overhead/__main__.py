"""The CPU that cachemeter adds to a call, beside the bare SDK's and a peer instrumentation's.

Real SDKs and the real OpenTelemetry SDK, with no network. A figure is the median of paired differences in process
CPU time, with its quartiles. A peer is measured where it is installed (see peers.txt), with content capture off.
"""

import argparse
import asyncio
import cProfile
import os
import pstats
import random
import statistics
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from importlib.metadata import entry_points
from itertools import islice, product
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import cachemeter
from benchmarks.harness import print_table
from benchmarks.sdk_overhead.arms import Arm, Counting
from benchmarks.sdk_overhead.sdks import SDKS, Prepare, Sdk
from benchmarks.sdk_overhead.timing import BARE, Exchange, Timings, compare, run
from benchmarks.sdk_overhead.transports import Line
from benchmarks.sdk_overhead.workloads import CHUNKS, WORKLOADS

_ENVIRONMENT = {
    "ANTHROPIC_OPEN_TELEMETRY": "false",  # the SDK's own spans would make the bare arm not bare
    "AWS_EC2_METADATA_DISABLED": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "OPENINFERENCE_HIDE_INPUTS": "true",
    "OPENINFERENCE_HIDE_LLM_TOOLS": "true",
    "OPENINFERENCE_HIDE_OUTPUTS": "true",
}
_OURS, _PEER = "cachemeter", "peer"
_HEADER = "SDK, workload, mode|bare µs|added µs|quartiles|of bare|per chunk|peer adds µs|of peer|calls marked"


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sdk_overhead", description=__doc__)
    for name, choices in ("sdks", SDKS), ("workloads", WORKLOADS), ("modes", ("observe", "apply")):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=list(choices), help="default: all")
    parser.add_argument("--styles", nargs="+", choices=("sync", "async"), default=["sync", "async"])
    parser.add_argument("--dropped", action="store_true", help="the sampler keeps no call, ours or the peer's")
    parser.add_argument("--record", action="store_true", help="cachemeter also writes records, to a temporary folder")
    parser.add_argument("--seconds", type=float, default=2, help="CPU time for each row; more narrows the median")
    parser.add_argument("--profile", action="store_true", help="also print where each row's added time goes")
    return parser.parse_args()


def _exchanges(sdk: Sdk, prepare: Prepare, workload: str) -> Iterator[Exchange]:
    previous = None
    for ask in WORKLOADS[workload](random.Random(workload)):
        if ask is not previous:
            previous, reply = ask, sdk.reply(ask)
        yield prepare(ask), reply, ask.stream


def _row(label: str, timings: Timings, unstreamed: float | None, *, has_peer: bool) -> list[str]:
    bare, (low, added, high) = statistics.median(timings.microseconds[BARE]), timings.added(_OURS)
    peer = timings.added(_PEER)[1] if has_peer else None
    return [
        label,
        f"{bare:,.0f}",
        f"{added:,.0f}",
        f"{low:,.0f} to {high:,.0f}",
        f"{added / bare:.1%}",
        "" if unstreamed is None else f"{(added - unstreamed) / CHUNKS:.2f}",
        "" if peer is None else f"{peer:,.0f}",
        f"{added / peer:.2f}" if peer and peer > 0 else "",
        f"{timings.marked / timings.calls:.0%}" if timings.marked else "",
    ]


async def _profile(line: Line, exchanges: Iterator[Exchange], ours: Arm) -> None:
    batch = list(islice(exchanges, 100))
    with ours, cProfile.Profile() as profile:
        await run(line, batch)
    pstats.Stats(profile).sort_stats("cumulative").print_stats(r"cachemeter(_instrumentation)?/", 30)


async def _rows(name: str, exporter: Counting, options: argparse.Namespace) -> list[list[str]]:
    sdk, line, rows = SDKS[name], Line(), []
    senders = {style: await sdk.connect(line, style == "async") for style in options.styles}
    arms: dict[str, Any] = {BARE: nullcontext()}
    peers = [point.load()() for point in entry_points(group="opentelemetry_instrumentor", name=sdk.peer or "")]
    for peer in peers:
        arms[_PEER] = Arm(sdk.packages, peer.instrument)
    modes = [mode for mode in options.modes if mode == "observe" or sdk.takes_markers]
    for style, mode in product(options.styles, modes):
        added: dict[str, float] = {}
        for workload in options.workloads if sdk.is_metered else ["small"]:
            arms[_OURS] = ours = Arm(sdk.packages, partial(cachemeter.instrument, caching=mode))
            exchanges, label = _exchanges(sdk, senders[style], workload), f"{name} {style}, {workload}, {mode}"
            timings = await compare(line, exchanges, arms, exporter, options.seconds)
            counted = cachemeter.instrument().report().total_calls if options.dropped else timings.spans[_OURS]
            if timings.spans[BARE] or (sdk.is_metered and counted < timings.calls):
                raise SystemExit(f"{label}: the arms were not switched; spans: {dict(timings.spans)}")
            added[workload] = timings.added(_OURS)[1]
            # A peer may not cover this kind of call, which only its spans can show.
            has_peer = bool(peers if options.dropped else timings.spans[_PEER])
            rows.append(_row(label, timings, added.get("small") if workload == "stream" else None, has_peer=has_peer))
            if options.profile:
                print(label)
                await _profile(line, exchanges, ours)
            cachemeter.uninstrument()
    for peer in peers:
        with arms[_PEER]:
            peer.uninstrument()
    return rows


async def _main(options: argparse.Namespace) -> None:
    exporter, provider = Counting(), TracerProvider(ALWAYS_OFF if options.dropped else None)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    metrics.set_meter_provider(MeterProvider([InMemoryMetricReader()]))
    for name in options.sdks:
        print_table(_HEADER.split("|"), await _rows(name, exporter, options))


if __name__ == "__main__":
    os.environ.update(_ENVIRONMENT)
    warnings.simplefilter("ignore")
    given = _options()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CACHEMETER_RECORD"] = folder if given.record else ""
        asyncio.run(_main(given))
