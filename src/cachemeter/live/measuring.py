"""From a call's responses to its measurement."""

import re

from msgspec.structs import replace

from ..catalog.meter import measure
from ..engine.cache import lifetimes_seen
from ..guard import raise_if_interrupted
from ..model import reasons
from ..model.claim import Known, NotApplicable
from ..model.markers import Lifetime
from ..model.measurement import NOT_APPLICABLE, UNKNOWN, Measurement, unmeasured
from ..model.record import Request
from ..model.target import Target
from ..model.usage import Usage, count_usage, sum_usage
from ..wires.base import Reading, Wire
from ..wires.prompt import Json, UnreadablePrompt, encode
from ..wires.responses import usage_in
from .runtime import Runtime


def _text(value: object) -> str | None:
    return value if type(value) is str else None


def measure_reading(
    state: Runtime,
    wire: Wire,
    request: Request,
    body: Json,
    readings: list[Reading],
    if_missing: str,
    now: float,
) -> Measurement:
    reading, wire = readings[-1], wire.on_host(request.target.host)
    usage = None if reading.usage is None else usage_in(wire, reading, if_missing)
    if len(readings) > 1:
        usage = sum_usage([usage_in(wire, each, if_missing)._replace(model=_text(each.model)) for each in readings])
    if strategy := state.options.strategy:
        claim = strategy.extract_metrics(usage)
        if not isinstance(claim, Known):
            claimed = NOT_APPLICABLE if isinstance(claim, NotApplicable) else UNKNOWN
            if usage is not None or if_missing != reasons.CALL_FAILED:
                return unmeasured(reasons.STRATEGY_DECLINED, Usage(usage and usage.input), claimed)
        elif claim.value is not usage:
            usage = _strategys_usage(claim.value, usage)
    tier, speed, region = wire.price_context(reading, body)
    return measure(
        usage,
        _target_as_used(request),
        state.recorder.prices,
        if_missing=if_missing,
        served_by=_text(reading.model),
        price_context=(_text(tier), _text(speed), _text(region)),
        lifetimes=_lifetimes(request, body) if usage and _has_writes_of_unstated_lifetime(usage) else None,
        now=now,
    )


def _strategys_usage(own: Usage, read: Usage | None) -> Usage:
    """A strategy that gives only cache counts keeps the response's output."""
    output = read if read and own.output in (None, read.output) else own
    return count_usage(
        *own[:3], inclusive=True, write_short=own.write_short, write_long=own.write_long, output=output.output
    ).with_output_kinds(dict(output.output_kinds))


def _target_as_used(request: Request) -> Target:
    """A free cache bills no writes, so its responses need not count them."""
    target, shape = request.target, request.shape
    if shape is None or not target.capability.automatic_when_unmarked:
        return target
    return replace(target, capability=target.capability.as_used(marked=bool(shape.markers or request.added)))


def _has_writes_of_unstated_lifetime(usage: Usage) -> bool:
    return (usage.write or 0) > (usage.write_short or 0) + (usage.write_long or 0)


def _lifetimes(request: Request, body: Json) -> list[Lifetime] | None:
    """The lifetimes of the markers that the provider saw, or `None` when they cannot be told."""
    if seen := lifetimes_seen(request):
        return seen
    try:  # The prompt was not read, or has a marker in a place where we read none.
        return None if re.search(rb'"ttl": ?"\d+h"', encode(body)) else []
    except (UnreadablePrompt, TypeError, ValueError) as error:
        raise_if_interrupted(error)
        return None
