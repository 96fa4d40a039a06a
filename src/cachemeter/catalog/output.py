"""Dollars for a call's output. Its cache counts play no part, so they can be unknown while these are known."""

import sys
from collections.abc import Callable

from ..model import reasons
from ..model.measurement import Measurement, Rates
from ..model.usage import MEDIA_OUTPUT, Usage


def listed_output_cost(usage: Usage, rates: Rates) -> float | str:
    """Dollars, or the reason code for having none."""
    if rates.output is None:
        return reasons.NO_OUTPUT_RATE
    cost = (usage.output or 0) * rates.output
    for kind, tokens in () if rates.own else usage.output_kinds:
        rate = dict(rates.output_kinds).get(kind)
        if rate is not None:
            cost += tokens * (rate - rates.output)
        elif kind in MEDIA_OUTPUT:  # Wherever these are listed, they cost several times what text does.
            return reasons.NO_OUTPUT_RATE
    return cost


def output_cost(measured: Measurement, rates_of: Callable[[Usage], Rates | str]) -> float | str:
    """Each pass at its own model's rates, unless the response states a charge for them all."""
    usage, total = measured.usage, 0.0
    for part in usage.billed_parts:
        cost = _one_pass(part, rates_of, measured)
        if isinstance(cost, str):
            return cost
        total += cost
    return total


def _one_pass(usage: Usage, rates_of: Callable[[Usage], Rates | str], measured: Measurement) -> float | str:
    """As for input: the user's own prices come first, then a charge that the response states, then the list."""
    rates = rates_of(usage)
    if isinstance(rates, str) or not rates.own:
        if usage.output_charge is not None:
            return usage.output_charge
        if usage.input_charge is not None and measured.rates is None:
            return reasons.CHARGE_WITHOUT_RATES
        if usage.total_charge is not None and measured.spent is None:
            return reasons.CHARGE_NOT_SPLIT
    if isinstance(rates, str):
        return rates
    if usage.input is None and rates != rates_of(usage._replace(input=sys.maxsize)):
        return reasons.NO_INPUT_COUNT  # The prompt's size decides the output's rate too.
    return listed_output_cost(usage, rates)
