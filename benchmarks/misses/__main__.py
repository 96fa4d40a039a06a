"""Inject seeded faults into traffic on the simulated provider, and check cachemeter's account of each miss."""

import math
import sys
from collections import Counter, defaultdict

from benchmarks.harness import parser_with_seeds, print_table, verdict
from benchmarks.misses.causes import FAULTS, why_impossible
from benchmarks.misses.judge import TOKEN_TOLERANCE, Result, run_faults, run_healthy
from benchmarks.targets import TARGETS

ACCURACY = 0.98
FAILURES_SHOWN = 40


def main() -> int:
    parser = parser_with_seeds(__doc__)
    parser.add_argument("--wire", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--cause", nargs="*", choices=FAULTS, default=list(FAULTS), help="none: healthy calls only")
    parser.add_argument("--repeats", type=int, default=1, help="faults per cause, wire and seed")
    parser.add_argument("--healthy", type=int, default=10_000, help="healthy calls in all")
    options = parser.parse_args()

    results: list[Result] = []
    for wire in options.wire:
        causes = [cause for cause in options.cause if not why_impossible(cause, TARGETS[wire])]
        for seed in options.seeds:
            results += run_faults(TARGETS[wire], causes, seed, options.repeats)
    print(f"Simulated provider, seeds {', '.join(map(str, options.seeds))}.\n")
    checks = report_faults(results, options.cause, options.wire) if results else {}
    if options.healthy > 0:
        checks |= report_healthy(options.wire, options.seeds, options.healthy)
    return verdict(checks)


def report_faults(results: list[Result], causes: list[str], wires: list[str]) -> dict[str, bool]:
    rows = []
    for cause in [*causes, "**all**"]:
        chosen = [result for result in results if cause in (result.case.cause, "**all**")]
        cells = [tally([result.is_explained for result in chosen if result.case.wire == wire]) for wire in wires]
        rows.append([cause, *cells, tally(token_verdicts(chosen))])
    print("Faults with the right cause and path:\n")
    print_table(["cause", *wires, f"tokens within {TOKEN_TOLERANCE:.0%}"], rows)
    print_impossible(causes, wires)
    print_failures([result for result in results if not (result.is_explained and result.has_close_tokens)])
    verdicts = {
        "Right cause and path": [result.is_explained for result in results],
        f"Lost tokens within {TOKEN_TOLERANCE:.0%}": token_verdicts(results),
    }
    return {
        f"{claim} on {tally(passed)} ({sum(passed) / len(passed):.1%}), target {ACCURACY:.0%}": (
            sum(passed) >= ACCURACY * len(passed)
        )
        for claim, passed in verdicts.items()
        if passed
    }


def report_healthy(wires: list[str], seeds: list[int], calls: int) -> dict[str, bool]:
    alarms: Counter[str] = Counter()
    traced = []
    for wire in wires:
        for seed in seeds:
            for kind, outcome in run_healthy(TARGETS[wire], seed, math.ceil(calls / len(wires) / len(seeds))):
                traced.append(bool(outcome.attributes))
                if outcome.miss("cause") not in (None, "cold-start"):
                    alarms[f"{outcome.miss('cause')} on {wire}, {kind}"] += 1
    for alarm, count in alarms.most_common(FAILURES_SHOWN):
        print(f"    {count} false: {alarm}")
    return {
        f"{alarms.total()} false alarms in {len(traced):,} healthy calls, target 0": not alarms,
        # Silence proves nothing about a call that cachemeter never saw.
        f"Healthy calls with a call span: {tally(traced)}": all(traced),
    }


def token_verdicts(results: list[Result]) -> list[bool]:
    return [result.has_close_tokens for result in results if result.case.lost_tokens is not None]


def tally(passed: list[bool]) -> str:
    return f"{sum(passed)}/{len(passed)}" if passed else "n/a"


def print_impossible(causes: list[str], wires: list[str]) -> None:
    wires_by_reason = defaultdict(list)
    for cause in causes:
        for wire in wires:
            if reason := why_impossible(cause, TARGETS[wire]):
                wires_by_reason[cause, reason].append(wire)
    for (cause, reason), affected in wires_by_reason.items():
        print(f"- No `{cause}` on {', '.join(affected)}: {reason}.")
    print()


def print_failures(failures: list[Result]) -> None:
    for failure in failures[:FAILURES_SHOWN]:
        case, miss = failure.case, failure.outcome.miss
        expected = f"{case.cause} {case.scenario.path or '-'} {case.lost_tokens}"
        reported = f"{miss('cause')} {miss('path') or '-'} {miss('tokens')}"
        print(f"    {case.wire} ({case.label}): expected {expected}, got {reported}")
    if len(failures) > FAILURES_SHOWN:
        print(f"    and {len(failures) - FAILURES_SHOWN} more")
    print()


if __name__ == "__main__":
    sys.exit(main())
