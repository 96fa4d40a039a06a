"""Replay seeded workloads through a real SDK and the simulated provider, and compare the input bills."""

import sys
from dataclasses import replace
from statistics import fmean

from benchmarks.harness import parser_with_seeds, print_table, verdict
from benchmarks.placement.replay import CACHEMETER, CLAIRVOYANT, FIXED_RULES, FRAMEWORK_RULE, Bills, measure
from benchmarks.placement.workloads import WORKLOADS
from benchmarks.targets import TARGETS

TOLERANCE = 1.05


def main() -> int:
    wires = [name for name, target in TARGETS.items() if target.rules.style != "automatic"]
    parser = parser_with_seeds(__doc__)
    parser.add_argument("--workload", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME")
    parser.add_argument("--model", help=f"default: {TARGETS['anthropic'].model}")
    parser.add_argument("--wire", choices=wires, help="default: the one that the model's name suggests")
    parser.add_argument("--baselines-only", action="store_true", help="leave cachemeter out")
    options = parser.parse_args()
    target = TARGETS[options.wire or wire_for(options.model or "claude")]
    target = replace(target, model=options.model or target.model)
    if target.rules.style not in ("markers", "breakpoints"):
        parser.error(f"{target.model} takes no markers on the {target.name} wire")

    runs = {
        name: [measure(target, name, seed, with_cachemeter=not options.baselines_only) for seed in options.seeds]
        for name in options.workload
    }
    print(f"Input bill as a share of the uncached bill: {target.model}, {target.name} wire, simulated provider,")
    print(f"mean of seeds {', '.join(map(str, options.seeds))}.\n")
    shares = {name: mean_shares(bills) for name, bills in runs.items()}
    print_shares(shares)
    slack = max(bills.by_placement[CLAIRVOYANT] / bills.floor for seeds in runs.values() for bills in seeds)
    print(f"In every run the clairvoyant bill is at most {slack:.4f} times the floor that no placement can beat.\n")
    return 0 if options.baselines_only else verdict(checks(shares))


def wire_for(model: str) -> str:
    if model.startswith("claude"):
        return "anthropic"
    return "responses-5.6" if model.startswith("gpt") else "converse"


def mean_shares(runs: list[Bills]) -> dict[str, float]:
    return {placement: fmean(bills.by_placement[placement] for bills in runs) for placement in runs[0].by_placement}


def to_bound(shares: dict[str, float]) -> float:
    return shares[CACHEMETER] / shares[CLAIRVOYANT]


def to_best_fixed(shares: dict[str, float]) -> float:
    return shares[CACHEMETER] / min(shares[rule] for rule in FIXED_RULES)


def in_one_process(shares: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    return {name: row for name, row in shares.items() if WORKLOADS[name].processes == 1}


def overall(shares: dict[str, dict[str, float]]) -> dict[str, float]:
    return {placement: fmean(row[placement] for row in shares.values()) for placement in next(iter(shares.values()))}


def print_shares(shares: dict[str, dict[str, float]]) -> None:
    single = in_one_process(shares)
    rows = {**single, **({"**mean**": overall(single)} if single else {}), **shares}
    placements = list(next(iter(rows.values())))
    ratios = {"÷ clairvoyant": to_bound, "÷ best fixed": to_best_fixed} if CACHEMETER in placements else {}
    print_table(
        ["workload", *placements, *ratios],
        (
            [name, *(f"{value:.3f}" for value in (*row.values(), *(ratio(row) for ratio in ratios.values())))]
            for name, row in rows.items()
        ),
    )


def checks(shares: dict[str, dict[str, float]]) -> dict[str, bool]:
    ratios = {}
    if single := in_one_process(shares):
        mean_ratio = fmean(map(to_bound, single.values()))
        ratios[f"Mean bill over the mean clairvoyant bill (mean of the ratios: {mean_ratio:.3f})"] = to_bound(
            overall(single)
        )
        worst = max(single, key=lambda name: to_best_fixed(single[name]))
        ratios[f"Worst ratio to the best fixed rule ({worst})"] = to_best_fixed(single[worst])
    for name in shares.keys() - single.keys():
        ratios[f"Ratio to {FRAMEWORK_RULE} ({name})"] = shares[name][CACHEMETER] / shares[name][FRAMEWORK_RULE]
    return {f"{claim} is {ratio:.3f}, target {TOLERANCE}": ratio <= TOLERANCE for claim, ratio in ratios.items()}


if __name__ == "__main__":
    sys.exit(main())
