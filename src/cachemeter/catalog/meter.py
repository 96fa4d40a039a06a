"""The one metering function: from a call's usage to what is known of its tokens and dollars."""

import math
from collections.abc import Callable, Collection
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from ..model import reasons
from ..model.markers import Lifetime
from ..model.measurement import KNOWN, NOT_APPLICABLE, Measurement, Rates, unmeasured
from ..model.target import Target
from ..model.usage import Usage
from .output import listed_output_cost, output_cost
from .pricing import PriceBook

_CHARGE_ROUNDING = 1e-8  # This is in dollars. OpenRouter states a charge to eight places or more.
_CHARGE_TOLERANCE = 1e-4  # This share of a charge is well below the smallest premium or discount.
_NO_FINAL_COUNT = {
    reasons.STREAM_ENDED_EARLY: reasons.OUTPUT_CUT_SHORT,
    reasons.USAGE_NOT_REQUESTED: reasons.OUTPUT_CUT_SHORT,
    reasons.CALL_FAILED: reasons.CALL_FAILED,
}
"""Why a call with an input count has no output count, by the reason that it would have had for no usage."""


class _Bill(Struct, frozen=True):
    spent: float
    baseline: float | None
    rates: Rates | None


def measure(
    usage: Usage | None,
    target: Target,
    prices: PriceBook,
    *,
    if_missing: str,
    served_by: str | None,
    price_context: tuple[str | None, ...],
    lifetimes: Collection[Lifetime] | None,
    now: float,
) -> Measurement:
    """`if_missing` is the reason to give for no usage. `lifetimes` are the request's markers', if they are known."""

    def rates_of(part: Usage) -> Rates | str:
        return prices.rates(target, part.model or served_by, price_context, part.input or 0, now)

    measured = _measure(usage, target, rates_of, if_missing, lifetimes)
    measured = _with_output(measured, rates_of, if_missing)
    usage = measured.usage
    if measured.spent is not None or usage.input is None or usage.problem:
        return measured
    bounds = [_most(part, rates_of(part), target) for part in usage.billed_parts]
    return measured if None in bounds else replace(measured, spent_at_most=sum(filter(None, bounds), 0.0))


def _with_output(measured: Measurement, rates_of: Callable[[Usage], Rates | str], if_missing: str) -> Measurement:
    usage = measured.usage
    if usage.output is not None:
        cost = output_cost(measured, rates_of)
    elif usage.input is None and not usage.problem:
        cost = if_missing
    else:
        cost = _NO_FINAL_COUNT.get(if_missing, reasons.NO_OUTPUT_COUNT)
    if isinstance(cost, str):
        return replace(measured, output_reason=cost)
    return replace(measured, output_usd=cost, output_reason=None)


def _most(usage: Usage, found: Rates | str, target: Target) -> float | None:
    """Each token at the dearest rate that the counts leave open for it."""
    rates = None if isinstance(found, str) else found
    stated = usage.total_charge if usage.input_charge is None else usage.input_charge
    if stated is not None and not (rates and rates.own):
        return stated
    if rates is None or (usage.audio and rates.audio_differs):
        return None
    read, unread = usage.read or 0, (usage.input or 0) - (usage.read or 0)
    cost = read * (rates.input if rates.read is None else rates.read) + unread * rates.input
    written = usage.write if usage.write is not None else unread if _bills_writes(target, rates) else 0
    if not written or target.capability.bills_writes is False:
        return cost
    may_be_long = target.capability.long_lifetime_seconds is not None or usage.write_long
    if rates.write is None or (may_be_long and rates.write_long is None):
        return None
    return cost + written * (max(rates.input, rates.write, rates.write_long or 0) - rates.input)


def _measure(
    usage: Usage | None,
    target: Target,
    rates_of: Callable[[Usage], Rates | str],
    if_missing: str,
    lifetimes: Collection[Lifetime] | None,
) -> Measurement:
    capability = target.capability
    if usage and usage.problem:
        return unmeasured(usage.problem, usage)
    if if_missing == reasons.CALL_FAILED and usage and not usage.input:  # A failed response's zeros are padding.
        usage = None
    if usage is None or usage.read is None:
        if if_missing != reasons.CALL_FAILED and (capability.mode == "none" or not capability.reports_usage):
            return unmeasured(reasons.NO_CACHE, usage, NOT_APPLICABLE)
        if usage is None or if_missing in (reasons.CALL_FAILED, reasons.BODY_NOT_READ):
            return unmeasured(if_missing, usage)
        if capability.mode == "unknown" and target.real_model.startswith("arn:"):
            return unmeasured(reasons.MODEL_HIDDEN, usage)
        return unmeasured(reasons.NO_CACHE_FIELDS, usage)
    if usage.input is None:
        return unmeasured(reasons.NO_INPUT_COUNT, usage._replace(read=None))

    fresh: int | None = usage.input - usage.read - (usage.write or 0)
    spent, cost_reason, rates = 0.0, None, None
    baseline: float | None = 0.0
    for part in usage.billed_parts:
        found = rates_of(part)
        rates = None if isinstance(found, str) else found
        if part.write is None and _bills_writes(target, rates):
            fresh = None
        bill = _bill(part, found, target, lifetimes)
        if isinstance(bill, str):
            cost_reason = bill
        else:
            spent, rates = spent + bill.spent, bill.rates
            baseline = None if baseline is None or bill.baseline is None else baseline + bill.baseline
    if cost_reason:
        return Measurement(KNOWN, None, usage, cost_reason, fresh, rates=rates)
    return Measurement(KNOWN, None, usage, None, fresh, spent, baseline, None if baseline is None else rates)


def _bill(usage: Usage, found: Rates | str, target: Target, lifetimes: Collection[Lifetime] | None) -> _Bill | str:
    """The user's own prices come first, then a charge that the response states, then the list."""
    rates = None if isinstance(found, str) else found
    if usage.input_charge is not None and not (rates and rates.own):
        return _stated_bill(usage, usage.input_charge, rates, target)
    if usage.write is None and _bills_writes(target, rates):
        return reasons.NO_WRITE_COUNT
    if isinstance(found, str):
        return found
    cost = input_cost(usage, found, target, lifetimes)
    if isinstance(cost, str):
        return cost
    if usage.total_charge is not None and not found.own:
        output = listed_output_cost(usage, found)
        if not _same_dollars(cost if isinstance(output, str) else cost + output, usage.total_charge):
            return reasons.CHARGE_NOT_SPLIT
    return _Bill(cost, (usage.input or 0) * found.input, found)


def _stated_bill(usage: Usage, charge: float, rates: Rates | None, target: Target) -> _Bill:
    """One sum cannot give a rate for each class of tokens, so the listed rates stand only where they add up to it."""
    if usage.write is None and _bills_writes(target, rates):
        return _Bill(charge, None, None)
    if rates and not any(
        _same_dollars(input_cost(usage, rates, target, [each]), charge) for each in get_args(Lifetime)
    ):
        rates = None
    if not (usage.read or usage.write):
        return _Bill(charge, charge, rates)
    return _Bill(charge, (usage.input or 0) * rates.input if rates else None, rates)


def _same_dollars(listed: float | str, stated: float) -> bool:
    return not isinstance(listed, str) and math.isclose(
        listed, stated, rel_tol=_CHARGE_TOLERANCE, abs_tol=_CHARGE_ROUNDING
    )


def _bills_writes(target: Target, rates: Rates | None) -> bool:
    declared = target.capability.bills_writes
    return declared if declared is not None else bool(rates and rates.write and rates.write > rates.input)


def input_cost(usage: Usage, rates: Rates, target: Target, lifetimes: Collection[Lifetime] | None) -> float | str:
    """Dollars at these rates, or the reason code for having none."""
    read, write = usage.read or 0, usage.write or 0
    if (read and rates.read is None) or (usage.audio and rates.audio_differs):
        return reasons.NO_RATE
    cost = ((usage.input or 0) - read - write) * rates.input + read * (rates.read or 0)
    if not write:
        return cost
    long = usage.write_long or 0
    if unsplit := write - long - (usage.write_short or 0):
        # The response does not say how long these were written for, so the request must.
        has_two_prices = rates.write_long is not None or target.capability.long_lifetime_seconds is not None
        if lifetimes is None and has_two_prices and usage.write_long is None:
            return reasons.WRITE_LIFETIME_UNKNOWN
        if lifetimes and "long" in lifetimes:
            if "short" in lifetimes:
                return reasons.WRITE_LIFETIME_UNKNOWN
            long += unsplit
    short_rate = rates.input if rates.write is None and target.capability.bills_writes is False else rates.write
    if (long and rates.write_long is None) or (write > long and short_rate is None):
        return reasons.NO_RATE
    return cost + long * (rates.write_long or 0) + (write - long) * (short_rate or 0)
