"""The output side of the bill, and both sides together. Each figure is a Claim, over the calls that measured it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from ..model.claim import Claim, Known, Unknown
from . import figures
from .figures import Totals
from .tally import Amounts, Group


def _is_priced(group: Group) -> bool:
    return group.output_reason is None


def _sum(totals: Totals, keep: Callable[[Group], bool], value: Callable[[Amounts], Any]) -> Claim[Any]:
    """Unlike a cache's figures, these apply to every model, so none is ever `NotApplicable`."""
    if kept := [amounts for group, amounts in totals if keep(group)]:
        evidence = f"{figures.count(totals, keep):,} of {figures.count(totals, lambda _: True):,} calls"
        return Known(sum(map(value, kept)), evidence)
    return figures.unknown(_why_unpriced(totals)) if totals else Unknown("no calls were metered")


def _why_unpriced(totals: Totals) -> Counter[str]:
    why: Counter[str] = Counter()
    for group, amounts in totals:
        if group.output_reason:
            why[group.output_reason] += amounts.calls
    return why


def output_reasons(totals: Totals) -> tuple[tuple[str, int], ...]:
    own = [(group, amounts) for group, amounts in totals if group.output_reason != group.cost_reason]
    return tuple(_why_unpriced(own).most_common())


def output(totals: Totals) -> dict[str, Claim[Any]]:
    return {
        "output_tokens": _sum(totals, lambda group: group.has_output, lambda amounts: amounts.output),
        "output_usd": _sum(totals, _is_priced, lambda amounts: amounts.output_usd),
    }


def _both(input_usd: Claim[float], output_usd: Claim[float], evidence: str | None = None) -> Claim[float]:
    if not isinstance(input_usd, Known):
        why = input_usd.reason if isinstance(input_usd, Unknown) else input_usd.evidence
        return Unknown(f"the input's cost is not known: {why}")
    if not isinstance(output_usd, Known):
        return output_usd
    if input_usd.evidence != output_usd.evidence:
        evidence = evidence or f"the input of {input_usd.evidence}, and the output of {output_usd.evidence}"
    return Known(input_usd.value + output_usd.value, evidence or input_usd.evidence)


def whole(totals: Totals) -> dict[str, Any]:
    """The fields that a report, a site and a row of a breakdown all have."""
    found, billed = output(totals), figures.billed(totals)
    most = _both(figures.spent_upper_bound(totals), found["output_usd"], "with unpriced input at its dearest")
    if most.is_known and (unpriced := figures.count(billed, lambda group: not _is_priced(group))):
        most = Unknown(f"{unpriced:,} of the calls had no output count or no rate for it")
    return found | {
        "total_usd": _both(figures.spent(totals), found["output_usd"]),
        "total_usd_upper_bound": most,
        "total_is_lower_bound": any(group.cost_reason or group.output_reason for group, _ in billed),
    }
