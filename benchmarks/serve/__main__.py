"""Send `cachemeter serve` a steady load, and check that it keeps up, loses nothing and stays level. Linux only."""

import argparse
import http.client
import json
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.harness import print_table, verdict
from benchmarks.serve.traffic import Traffic
from tests.serve.support import PROTOBUF, Client, command

SHOWS_WITHIN, SECONDS_A_SAMPLE = 15, 10
MOST_ERROR = 0.001  # of the lost dollars
MOST_GROWTH = 1.05  # of memory, over the last third of the run


class Sample(NamedTuple):
    seconds: float
    sent: int
    shown: int
    cpu_seconds: float
    megabytes: float


def _use_of(pid: int) -> tuple[float, float]:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def _post(connection: http.client.HTTPConnection, signal: str, body: bytes) -> int:
    """How often it was refused first."""
    for refusals in range(1000):
        connection.request("POST", f"/v1/{signal}", body, {"Content-Type": PROTOBUF})
        response = connection.getresponse()
        if (response.status, response.read()) == (200, b""):
            return refusals
        time.sleep(int(response.headers["Retry-After"]))
    raise SystemExit("the server takes nothing")


def _load(traffic: Traffic, client: Client, pid: int, seconds: int) -> tuple[list[Sample], int]:
    connection, samples, refusals = http.client.HTTPConnection("127.0.0.1", client.port), [], 0
    start = time.time()
    for second in range(seconds):
        for lane in range(traffic.lanes):
            due = start + second + lane / traffic.lanes
            time.sleep(max(due - time.time(), 0))
            refusals += sum(_post(connection, *request) for request in traffic.requests(second, lane, due))
        if (second + 1) % SECONDS_A_SAMPLE == 0:
            shown = client.report()["total_calls"]
            samples.append(Sample(time.time() - start, traffic.calls, shown, *_use_of(pid)))
    return samples, refusals


def _after_a_restart(folder: Path) -> tuple[Any, float]:
    start = time.time()
    with command(folder) as (_, client):
        while (answer := client.request("GET", "/report.json")).status != 200:
            time.sleep(1)
    return json.loads(answer.body), time.time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=1000, help="calls a second")
    parser.add_argument("--seconds", type=int, default=300, help="the history of prompts takes 200 to fill")
    parser.add_argument("--spans", action="store_true", help="send each call's spans too, as with one endpoint")
    parser.add_argument("--restart", action="store_true", help="then kill and restart it; the folder must hold all")
    options = parser.parse_args()
    os.environ.update(OTEL_TRACES_EXPORTER="none", OTEL_METRICS_EXPORTER="none", OTEL_LOGS_EXPORTER="none")
    with TemporaryDirectory() as scratch:
        traffic, folder = (
            Traffic(Path(scratch), options.rate, with_spans=options.spans),
            Path(scratch, "served"),
        )
        with command(folder) as (server, client):
            idle_cpu, _ = _use_of(server.pid)
            samples, refusals = _load(traffic, client, server.pid, options.seconds)
            time.sleep(SHOWS_WITHIN)
            report, (cpu, _) = client.report(), _use_of(server.pid)
        restarted, restart_seconds = _after_a_restart(folder) if options.restart else (None, 0)
        stored = sum(path.stat().st_size for path in folder.iterdir())

    rows = [[f"{figure:,.0f}" for figure in sample] for sample in samples[2::3]]
    print_table(["seconds", "calls sent", "calls shown", "CPU s", "MB"], rows)
    print(f"{1e6 * (cpu - idle_cpu) / traffic.calls:.0f} µs of CPU and {stored / traffic.calls:,.0f} bytes a call.")
    print(f"{report['diagnosed_calls']:,} calls were diagnosed. The load average was {os.getloadavg()[1]:.1f}.\n")
    found = report["total_calls"], report["input_tokens"]["value"], report["skipped"]
    behind = max(sample.seconds - sample.shown / options.rate for sample in samples)
    growth = samples[-1].megabytes / samples[len(samples) * 2 // 3 - 1].megabytes
    lost = report["lost_usd"]["value"]
    targets = {
        f"${lost:,.2f} was lost, of ${traffic.lost_usd:,.2f}": abs(lost / traffic.lost_usd - 1) <= MOST_ERROR,
        f"{found[0]:,} of {traffic.calls:,} calls showed": found == (traffic.calls, traffic.input_tokens, []),
        f"{refusals} requests had to be sent again": refusals == 0,
        f"The report was at most {behind:.1f} seconds behind, target {SHOWS_WITHIN}": behind <= SHOWS_WITHIN,
        f"Memory grew {growth - 1:.1%} in the last third, target {MOST_GROWTH - 1:.0%}": growth <= MOST_GROWTH,
    }
    if restarted:
        targets[f"After kill -9, the same report came in {restart_seconds:.0f} seconds"] = restarted == report
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
