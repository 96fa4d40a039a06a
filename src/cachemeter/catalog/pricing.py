"""Dollars for tokens. No rate, no dollars."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..bounded import BoundedDict
from ..model import reasons
from ..model.measurement import Rates
from ..model.target import Target
from ..model.usage import MEDIA_OUTPUT
from . import price_list, regions

_STANDARD = (None, "", "standard", "default", "auto", "standard_only", "on_demand", "unspecified")
_CLAUDE_LONG_WRITE = 2  # This multiplies the input rate. The list leaves it out for many models of these resellers.
_ANTHROPIC_BATCH_SHARE = 0.5  # of every rate, on every model. The list leaves it out for older ones.
_CLAUDE_RESELLERS = ("openrouter", "gcp.vertex_ai")
_REFRESH_SECONDS = 1800  # Listed prices change on dates and at half hours.
_MAX_CARDS = 1024
_OUTPUT_KINDS = (*MEDIA_OUTPUT, "reasoning", "citation")


@dataclass(frozen=True)
class Price:
    """US dollars per million tokens. A class of tokens with no price has an unknown cost."""

    input: float
    read: float | None = None
    write: float | None = None
    write_long: float | None = None
    output: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if (value is not None or name == "input") and not (
                isinstance(value, int | float) and 0 <= value < math.inf
            ):
                raise ValueError(f"{name} must be dollars per million tokens, zero or more, not {value!r}")


Card = tuple[tuple[int, Rates], ...]
"""Rates by the input size above which they apply, largest first."""


def _per_token(price: Any, input_tokens: int, factor: float) -> float | None:
    if price is None:
        return None
    if hasattr(price, "tiers"):
        price = next((tier.price for tier in reversed(price.tiers) if input_tokens > tier.start), price.base)
    return float(price) * factor / 1e6


def _own_card(price: Price) -> Card:
    given = price.read, price.write, price.write_long, price.output
    read, write, write_long, output = (_per_token(each, 0, 1) for each in given)
    return ((-1, Rates(price.input / 1e6, read, write, write_long, output=output, own=True)),)


def _listed_card(prices: Any, factor: float, *, resold_claude: bool) -> Card | str:
    listed = prices.input_mtok, prices.cache_read_mtok, prices.cache_write_mtok, prices.cache_write_1h_mtok
    audio_differs = prices.input_audio_mtok not in (None, prices.input_mtok)
    by_kind = {kind: getattr(prices, f"output_{kind}_mtok", None) for kind in _OUTPUT_KINDS}
    starts = {tier.start for price in (*listed, prices.output_mtok) for tier in getattr(price, "tiers", ())}
    card = []
    for start in sorted({-1, *starts}, reverse=True):
        base, read, write, write_long = (_per_token(price, start + 1, factor) for price in listed)
        if base is None:
            return reasons.NO_RATE
        if resold_claude and write and write_long is None:
            write_long = base * _CLAUDE_LONG_WRITE
        output = _per_token(prices.output_mtok, start + 1, factor)
        kinds = tuple((kind, rate) for kind, price in by_kind.items() if (rate := _per_token(price, start + 1, factor)))
        card.append((start, Rates(base, read, write, write_long, audio_differs, output, output_kinds=kinds)))
    return tuple(card)


def _card_of(model: Any, target: Target, context: tuple[str | None, ...], now: float) -> Card | str:
    tier, speed, inference_geo = (value and value.lower() for value in context)
    wanted = {"processing" if tier == "batch" else "service_tier": tier, "speed": speed}
    variant = {key: str(value) for key, value in wanted.items() if value not in _STANDARD}
    date, share = regions.price_date(target, model.id, now), 1.0
    prices = price_list.listed_prices(model, variant, date)
    if prices is None and target.provider == "anthropic" and variant == {"processing": "batch"}:
        prices, share = price_list.listed_prices(model, {}, date), _ANTHROPIC_BATCH_SHARE
    if prices is None:
        return reasons.NO_TIER_RATE
    factor = regions.premium(target, model.id, inference_geo, now)
    if isinstance(factor, str):
        return factor
    return _listed_card(
        prices, share * factor, resold_claude="claude" in model.id and target.provider in _CLAUDE_RESELLERS
    )


def _billed_model(target: Target, served_by: str | None) -> tuple[Any, Any]:
    """The listed model that was asked for, and the one that is billed. Either can be `None`."""

    def listed(name: str | None) -> Any:
        return price_list.find_model(target.provider, target.url, name) if name else None

    # A response names a dated version, a deployment's model or a fallback.
    asked = listed(target.real_model)
    if target.provider == "aws.bedrock":  # A response's name drops the profile, which decides Claude's price.
        profile, is_claude, _ = target.real_model.partition("claude")
        if not (served_by and served_by.startswith("claude")):
            return asked, asked or listed(served_by)
        if is_claude:
            return asked, listed(profile + served_by) or asked
        return asked, asked or (None if regions.has_claude_premium(served_by) else listed(served_by))
    answered = listed(served_by)
    if ":" in target.real_model:  # A response's name drops the variant.
        return asked, asked or answered
    if not served_by or target.real_model != target.model or price_list.same_name(target.model, served_by):
        return asked, answered or asked
    return asked, answered


class PriceBook:
    def __init__(self, own: Mapping[str, Price], aliases: Mapping[str, str]) -> None:
        self._own, self._aliases = own, aliases
        self._cards: BoundedDict[tuple[object, ...], Card | str] = BoundedDict(_MAX_CARDS)

    def rates(
        self, target: Target, served_by: str | None, context: tuple[str | None, ...], input_tokens: int, now: float
    ) -> Rates | str:
        """The rates, or the reason code for having none. `context` is the service tier, speed and region."""
        key = target.url, target.provider, target.model, served_by, context, int(now) // _REFRESH_SECONDS
        card = self._cards.get(key)
        if card is None:
            card = self._cards[key] = self._look_up(target, served_by, context, now)
        if isinstance(card, str):
            return card
        return card[0][1] if len(card) == 1 else next(rates for start, rates in card if input_tokens > start)

    def _look_up(
        self, target: Target, served_by: str | None, context: tuple[str | None, ...], now: float
    ) -> Card | str:
        served = [served_by, self._aliases.get(served_by, served_by)] if served_by else []
        if own := next(filter(None, map(self._own.get, served)), None):
            return _own_card(own)
        asked, model = _billed_model(target, served[1] if served else None)
        names = [target.model, target.real_model] if asked is model or asked is None or model is None else []
        if own := next(filter(None, map(self._own.get, [*names, model.id] if model else names)), None):
            return _own_card(own)
        if model is None:
            return reasons.MODEL_HIDDEN if target.real_model.startswith("arn:") else reasons.UNKNOWN_MODEL
        return _card_of(model, target, context, now)
