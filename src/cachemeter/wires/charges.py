"""The dollars that a response says it cost. Gateways put them in the usage object, on whichever wire."""

from typing import Any

from ..model.usage import Usage
from .base import mapping
from .prompt import Json

_MOST_DOLLARS = 1e6  # This is far above any one call, so a larger figure is not dollars.
_OPENROUTER_INPUT = ("upstream_inference_prompt_cost", "upstream_inference_input_cost")
_OPENROUTER_OUTPUT = ("upstream_inference_completions_cost", "upstream_inference_output_cost")
_PERPLEXITY_INPUT = ("input_tokens_cost", "input_cost", "cache_read_cost", "cache_creation_cost")
_PERPLEXITY_OUTPUT = ("output_tokens_cost", "output_cost", "reasoning_tokens_cost", "citation_tokens_cost")


def with_charge(counts: Usage, usage: Json) -> Usage:
    if "cost" not in usage and "cost_details" not in usage:
        return counts
    if type(usage.get("cost")) is dict:
        input_charge, output_charge = (_itemized(usage["cost"], of) for of in (_PERPLEXITY_INPUT, _PERPLEXITY_OUTPUT))
        return counts._replace(input_charge=input_charge, output_charge=output_charge)
    input_charge, total_charge = _routed(usage)
    output_charge = _routed_output(usage, input_charge, total_charge)
    return counts._replace(input_charge=input_charge, total_charge=total_charge, output_charge=output_charge)


def _dollars(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < _MOST_DOLLARS else None


def _itemized(cost: Json, names: tuple[str, ...]) -> float | None:
    """Perplexity's shape. Its streams send zeros until their last event."""
    items = [_dollars(cost[name]) for name in names if cost.get(name) is not None]
    if not items or None in items or not cost.get("total_cost") or cost.get("currency", "USD") != "USD":
        return None
    return sum(filter(None, items))


def _stated_item(details: Json, spellings: tuple[str, ...]) -> float | None:
    """A zero stands for an item that was not worked out."""
    return next(filter(None, (_dollars(details.get(name)) for name in spellings)), None)


def _routed_output(usage: Json, input_charge: float | None, total_charge: float | None) -> float | None:
    """The stated item, as far as the total leaves room for it. With no item, all that the total has beyond input."""
    if input_charge == 0:  # The call was free.
        return 0.0
    item = _stated_item(mapping(usage.get("cost_details")), _OPENROUTER_OUTPUT)
    if total_charge is None:
        return item
    if input_charge is None or input_charge > total_charge:
        return None
    return min(item or total_charge, total_charge - input_charge)


def _routed(usage: Json) -> tuple[float | None, float | None]:
    """OpenRouter's shape: the input's charge and the whole call's."""
    details = mapping(usage.get("cost_details"))
    input_charge = _stated_item(details, _OPENROUTER_INPUT)
    billed, upstream = _dollars(usage.get("cost")), _dollars(details.get("upstream_inference_cost"))
    own_key = usage.get("is_byok")
    if own_key is None:  # Some responses leave the flag out.
        own_key = (billed or 0) < (upstream or input_charge or 0)
    if own_key:  # `cost` is then only the router's fee, and the provider bills the rest.
        return input_charge, upstream or None
    if billed == 0:  # A bare zero can be a gateway's padding.
        return (0.0 if details else None), None
    if billed is not None and input_charge and input_charge > billed:  # The items leave out a discount.
        return None, billed
    return input_charge, billed
