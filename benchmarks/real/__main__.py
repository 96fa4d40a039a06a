"""Replay real production traces through the anthropic SDK and the simulated provider, and compare the input bills."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import traces
from benchmarks.fleet.workers import Fleet, Job, Spread
from benchmarks.harness import START_OF_2027, Clock, instrumented, print_table, verdict
from benchmarks.pairs.script import HEAD, TAIL, TOOLS, Step
from benchmarks.pairs.stage import send_straight, send_through_sdk
from benchmarks.pairs.wires import WIRES
from benchmarks.real import calibration
from benchmarks.real.yardsticks import clairvoyant_bill, cost_of_upgrades
from cachemeter.live import runtime
from cachemeter.simulator import LedgerRow, SimulatedProvider

WIRE = WIRES["anthropic"]
RULE, LONG_RULE = "Tools + system + tail", "The same, for an hour"
APPLY, LONG = "`apply`", "`long_lifetime`"
WORKERS = 4, 16
ROUNDING = 0.0005


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"it holds NAME.jsonl.gz for each of {', '.join(traces.TRACES)}")
    parser.add_argument("--only", nargs="+", choices=traces.TRACES, default=traces.TRACES, metavar="NAME")
    parser.add_argument("--calls", type=int, help="the first so many of each trace")
    options = parser.parse_args()
    shares, guesses = {}, {}
    for name in options.only:
        arrivals = traces.load(options.folder, name, most_calls=options.calls)
        steps = [Step(each.prompt, time=START_OF_2027 + each.seconds, marks=frozenset()) for each in arrivals]
        shares[name], guesses[name] = measure(steps)
    print(f"Input bill as a share of the uncached bill: {WIRE.target.model}, simulated provider.\n")
    rows = next(iter(shares.values()))
    print_table(["", *shares], ([row, *(f"{each[row]:.3f}" for each in shares.values())] for row in rows))
    print("Predicted → real reuse within the lifetime, by tenth of the predictions.\n")
    columns = [[*calibration.by_decile(each), calibration.mean(each)] for each in guesses.values()]
    labelled = zip([*map(str, range(1, 11)), "All, by size"], *columns, strict=True)
    print_table(["", *guesses], ([label, *(f"{p:.0%} → {r:.0%}" for p, r in pairs)] for label, *pairs in labelled))
    return verdict({claim: met for name, each in shares.items() for claim, met in checks(name, each).items()})


def measure(steps: list[Step]) -> tuple[dict[str, float], list[calibration.Guess]]:
    watcher, clock = calibration.Guesses(), Clock()
    with instrumented(clock, "apply"):
        assert runtime.current
        runtime.current.feed.watchers.append(watcher)
        ledger = send_through_sdk(WIRE, steps, SimulatedProvider(clock), clock)
    long_ledger = _on_workers(steps, 1, long_lifetime=True)
    bills = {RULE: _by_rule(steps, long_lifetime=False), LONG_RULE: _by_rule(steps, long_lifetime=True)}
    bills[APPLY] = _bill(ledger)
    bills |= {f"{APPLY}, {count} workers": _bill(_on_workers(steps, count)) for count in WORKERS}
    bills[LONG] = _bill(long_ledger)
    bills |= {f"{LONG}, {count} workers": _bill(_on_workers(steps, count, long_lifetime=True)) for count in WORKERS}
    bills[f"{LONG}, upgrades billed again"] = bills[LONG] + cost_of_upgrades(steps, long_ledger)
    bills["Clairvoyant, 5 minutes"] = clairvoyant_bill(steps, ledger, long_lifetime=False)
    bills["Clairvoyant, with an hour"] = clairvoyant_bill(steps, ledger, long_lifetime=True)
    uncached = sum(row.input for row in ledger)
    return {name: bill / uncached for name, bill in bills.items()}, list(watcher.judged())


def checks(name: str, shares: dict[str, float]) -> dict[str, bool]:
    fleets = ["", *(f", {count} workers" for count in WORKERS)]
    return {
        f"On {name}, {APPLY} costs no more than the fixed rule or no caching": all(
            shares[APPLY + fleet] <= min(shares[RULE], 1) + ROUNDING for fleet in fleets
        ),
        f"On {name}, {LONG} costs no more than 5 minutes or the fixed rule for an hour": all(
            shares[LONG + fleet] <= min(shares[APPLY + fleet], shares[LONG_RULE]) + ROUNDING for fleet in fleets
        ),
    }


def _bill(ledger: list[LedgerRow]) -> float:
    return sum(row.bill for row in ledger)


def _by_rule(steps: list[Step], *, long_lifetime: bool) -> float:
    marked = [replace(step, marks=frozenset({TOOLS, HEAD, TAIL}), long_lifetime=long_lifetime) for step in steps]
    return _bill(send_straight(WIRE, marked, SimulatedProvider(clock := Clock()), clock))


def _on_workers(steps: list[Step], workers: int, **options: Any) -> list[LedgerRow]:
    jobs = [Job("site", step) for step in steps]
    return Fleet(WIRE, Spread(workers), None, jobs, chars_per_token=4, caching="apply", **options).play().ledger


if __name__ == "__main__":
    sys.exit(main())
