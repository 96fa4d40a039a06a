"""Each forecast bill against the bill that follows, through a real SDK and the simulated provider."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.forecasts import recordings, traffic
from benchmarks.forecasts.trial import Outcome, Trial
from benchmarks.harness import parser_with_seeds, print_table, verdict
from benchmarks.pairs.script import Step
from benchmarks.pairs.wires import WIRES
from benchmarks.placement.workloads import WORKLOADS
from benchmarks.traces import TRACES
from benchmarks.writer import Writer
from cachemeter import Known, NotApplicable
from cachemeter.model.forecast import APPLY, APPLY_LONG, FIX_MISSES, KEEP_ALIVE, Forecast
from cachemeter.simulator.models import SECONDS

TOLERANCE = 0.03
REPLAYED = APPLY, APPLY_LONG, KEEP_ALIVE
WITH_PAUSES = "bursts", "far-apart"


def main() -> int:
    parser = parser_with_seeds(__doc__)
    parser.add_argument("--traces", type=Path, metavar="FOLDER", help="the real traces and recordings")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="workloads, traces or `recordings`")
    parser.add_argument("--calls", type=int, help="the first so many of each trace")
    parser.add_argument("--workers", type=int, nargs="+", default=(1, 4))
    parser.add_argument("--wire", choices=WIRES, default="anthropic")
    parser.add_argument("--word-pieces", action="store_true", help="count tokens by words, not four characters each")
    options = parser.parse_args()
    wire, outcomes = WIRES[options.wire], dict[tuple[str, int], list[Outcome]]()

    def versions(name: str) -> Iterable[list[Step]]:
        if name in TRACES:
            return [traffic.trace(options.traces, name, options.calls)]
        if name in traffic.DONT:
            return (list(traffic.DONT[name](Writer(f"{name} {seed}"))) for seed in options.seeds)
        return (traffic.placement(name, seed, SECONDS[wire.rules.lifetime]) for seed in options.seeds)

    names = options.only or [*WORKLOADS, *traffic.DONT, *((*TRACES, "recordings") if options.traces else ())]
    for name in (name for name in names if name != "recordings"):
        for steps in versions(name):
            for workers in options.workers:
                trial = Trial(wire, workers, None if options.word_pieces else 4)
                found = outcomes.setdefault((name, workers), [])
                found += trial.of_markers(steps)
                # Pings do not depend on the workers, so they are tried once.
                if name in (*TRACES, *traffic.DONT, *WITH_PAUSES) and workers == max(options.workers):
                    found.append(trial.of_pings(steps))
                print(name, workers, *(_cell(found, each) for each in REPLAYED), sep="  ", file=sys.stderr, flush=True)
    print(f"Bills as shares of the recorded one, forecast → followed: {wire.target.model}, simulated provider.")
    print(f"Each is from the seed with the largest error, of {', '.join(map(str, options.seeds))}.\n")
    rows = ([name, str(workers), *(_cell(own, each) for each in REPLAYED)] for (name, workers), own in outcomes.items())
    print_table(["traffic", "workers", *REPLAYED], rows)
    if "recordings" in names:
        _print_self_checks(options.traces)
    return verdict(_checks(outcomes)) if outcomes else 0


def _size_of_error(outcome: Outcome) -> float:
    return float("inf") if outcome.error is None else abs(outcome.error)


def _cell(outcomes: Sequence[Outcome], change: str) -> str:
    worst = max((each for each in outcomes if each.change == change), key=_size_of_error, default=None)
    if worst is None or worst.error is None:
        return "unknown" if worst else ""
    return f"{worst.forecast:.3f} → {worst.followed:.3f} ({worst.error:+.1%})"


def _checks(outcomes: dict[tuple[str, int], list[Outcome]]) -> dict[str, bool]:
    errors = sorted(_size_of_error(each) for own in outcomes.values() for each in own)
    within = sum(error <= TOLERANCE for error in errors)
    summary = f"median error {errors[len(errors) // 2]:.2%}, largest {errors[-1]:.1%}"
    checks = {f"{within} of {len(errors)} forecasts are within {TOLERANCE:.0%} ({summary})": within == len(errors)}
    if dont := [each for (name, _), own in outcomes.items() if name in traffic.DONT for each in own]:
        lowest = min(each.forecast or 0 for each in dont)
        checks[f"Where no change pays, the lowest forecast is {lowest:.3f} of the bill"] = lowest >= 1 - TOLERANCE
    return checks


def _state(row: Forecast) -> str:
    if isinstance(row.saved_usd, Known | NotApplicable):
        return "pass" if row.saved_usd.is_known else "not applicable"
    return "fail: unknown" if "misses the measured bill" in row.saved_usd.reason else "not replayed: unknown"


def _print_self_checks(folder: Path) -> None:
    states, rows = ("pass", "fail: unknown", "not replayed: unknown", "not applicable"), []
    for path in sorted(folder.glob("recorded-*.jsonl.gz")):
        found = Counter((row.change, _state(row)) for _, row in recordings.forecasts(path) if row.change != FIX_MISSES)
        rows += [[path.name, change, *(str(found[change, state]) for state in states)] for change in REPLAYED]
    print("The self-check, on recordings with a real provider's counts.\n")
    print_table(["file", "change", *states], rows)


if __name__ == "__main__":
    sys.exit(main())
