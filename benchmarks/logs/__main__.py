"""Each reader's CPU time and peak memory, beside a bare orjson pass and the peers. It needs twice the size on disk."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import orjson

from benchmarks.harness import print_table, verdict
from benchmarks.logs import traffic

MOST_MEGABYTES = 1000  # as for a report on a million records
LINES = "import orjson, sys\nfor line in open(sys.argv[1], 'rb', 1 << 20): orjson.loads(line)"
DOCUMENT = "import orjson, sys\norjson.loads(open(sys.argv[1], 'rb').read())"
PEERS = {
    "bedrock": ["cachecanary", "logs"],
    "bedrock-no-bodies": ["cachecanary", "logs"],
    "litellm": ["cacheeconomics", "analyze", "--from", "litellm"],
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def cost_of(*command: str | Path) -> Cost:
    """Of the whole process, with its imports."""
    variables = os.environ | {"CACHEECONOMICS_HMAC_KEY": "a key for a benchmark, and for nothing else"}
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=variables)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def measure(name: str, megabytes: float, peers: Path | None, scratch: Path) -> tuple[list[str], dict[str, bool]]:
    log, result = scratch / "log.jsonl", scratch / "report.json"
    calls = traffic.write(name, log, megabytes)
    bare = cost_of(sys.executable, "-c", DOCUMENT if name == traffic.ONE_DOCUMENT else LINES, log)
    ours = cost_of(sys.executable, "-m", "cachemeter", "report", "--json", result, log)
    peer = (
        f"{PEERS[name][0]}: {cost_of(peers / PEERS[name][0], *PEERS[name][1:], log)}" if peers and name in PEERS else ""
    )
    counted = orjson.loads(result.read_bytes())["measured_calls"]
    is_right = counted == calls and ours.megabytes < MOST_MEGABYTES
    row = [name, f"{megabytes:,.0f}", f"{calls:,}", str(bare), str(ours), f"{ours.seconds / calls * 1e6:,.0f}", peer]
    print(*row, sep="  ", file=sys.stderr)
    return row, {f"{name}, {megabytes:,.0f} MB: each call counted once, in under {MOST_MEGABYTES:,} MB": is_right}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, nargs="+", default=[100, 1000])
    parser.add_argument("--formats", nargs="+", choices=traffic.FORMATS, default=list(traffic.FORMATS))
    parser.add_argument("--peers", type=Path, help="the folder that has the peers' commands")
    arguments, rows, checks = parser.parse_args(), [], {}
    for megabytes in arguments.megabytes:
        for name in arguments.formats:
            with TemporaryDirectory() as scratch:
                row, check = measure(name, megabytes, arguments.peers, Path(scratch))
            rows.append(row)
            checks |= check
    print_table(["format", "MB", "calls", "orjson alone", "`cachemeter report`", "µs a call", "peer"], rows)
    return verdict(checks)


if __name__ == "__main__":
    sys.exit(main())
