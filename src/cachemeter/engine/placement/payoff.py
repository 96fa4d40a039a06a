"""From chances to markers: a prefix is marked when its expected reads pay for its write."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ...model.blocks import MEDIA
from ...model.capability import Capability
from ...model.markers import Marker
from ...model.measurement import Rates
from ...model.shape import Shape
from .. import tuning
from ..cache import Match
from .learned import Prospect
from .relation import EARLIER_TURNS, REPEATED, SYSTEM_PROMPT
from .slots import WORTH_OF_A_READ, WORTH_OF_DEEPEST


class Multipliers(Struct, frozen=True):
    """Prices as multiples of the base input price."""

    read: float = tuning.USUAL_READ_PRICE
    write: float = tuning.USUAL_WRITE_PRICE
    write_long: float | None = None
    """`None` when the long lifetime is not to be used."""


def multipliers(rates: Rates | None, capability: Capability, *, long_lifetime: bool) -> Multipliers:
    long_allowed = long_lifetime and capability.long_lifetime_seconds is not None
    if rates is None or not rates.input or rates.read is None:
        write_long = tuning.USUAL_LONG_WRITE_PRICE if long_allowed else None
        return Multipliers(tuning.USUAL_READ_PRICE, tuning.USUAL_WRITE_PRICE, write_long)
    usual_write = tuning.USUAL_WRITE_PRICE if capability.bills_writes else 1
    return Multipliers(
        rates.read / rates.input,
        usual_write if rates.write is None else rates.write / rates.input,
        rates.write_long / rates.input if long_allowed and rates.write_long else None,
    )


def _gain(chance: float, read: float, write: float) -> float:
    """The expected saving per token written. A reader is spared the base price, and the premium if it would write."""
    premium = write - 1
    return chance * (1 - read + chance * premium) - premium


class Choice(Struct, frozen=True):
    markers: list[Marker]
    """The deepest comes first."""
    explicit: bool = False
    """The provider's own marker at the tail is to be switched off."""


def choose(
    prospects: Sequence[Prospect], shape: Shape, live: Match | None, capability: Capability, prices: Multipliers
) -> Choice:
    chances = _chances(prospects)
    if any(lifetime == "short" for _, lifetime in shape.markers):  # No long marker may follow the caller's short one.
        prices = replace(prices, write_long=None)
    # Everything up to the deepest entry or marker is paid for already, so markers inside it are free.
    paid_through = max([live.position if live else -1, *(position for position, _ in shape.markers)])
    deepest, deepest_long = _what_pays(prospects, chances, shape, paid_through, prices)
    has_implicit_marker = bool(capability.implicit_breakpoint and shape.implicit)
    explicit = (
        has_implicit_marker
        and _explicit_mode_pays(shape, deepest)
        and _can_all_be_marked({deepest, live.position if live else -1} - {-1}, prospects, shape, capability)
    )
    if has_implicit_marker and not explicit:
        deepest = shape.layout.length - 1
    markers: list[Marker] = []
    chance_of_deepest = 0.0
    for index in reversed(range(len(prospects))):
        prospect, chance = prospects[index], chances[index]
        position, is_long = prospect.position, prospect.position <= deepest_long
        if position > deepest:
            continue
        is_read = live is not None and position == live.position
        if not markers:
            chance_of_deepest, worth = chance, WORTH_OF_DEEPEST
        elif is_read or prospect.name == EARLIER_TURNS:
            is_reached_anyway = markers[-1].position - position < (capability.lookback or 0)
            worth = 0 if is_reached_anyway and prospect.name != SYSTEM_PROMPT else WORTH_OF_A_READ
        else:
            shallower = prospects[index - 1].position if index else -1
            protected_bytes = shape.blocks.bytes_in(range(shallower + 1, position + 1))
            # Any inner marker may yet be needed, and most of all one where prompts have parted before.
            needed_anyway = tuning.LIKELY if prospect.name == REPEATED else tuning.UNLIKELY
            worth = (chance - chance_of_deepest + needed_anyway) * protected_bytes
        if live and is_read:
            is_long, reason = live.entry.long, "this prefix is in the cache, and the marker reads it"
        else:
            reason = _reason(prospect, chance, is_long=is_long)
        markers.append(shape.layout.marker_at(position, "long" if is_long else "short", reason, worth))
    return Choice(markers, explicit)


def _chances(prospects: Sequence[Prospect]) -> list[float]:
    """A prefix is read whenever a deeper one is, so chances only rise towards the start."""
    chances, highest = [], 0.0
    for prospect in reversed(prospects):
        highest = max(highest, prospect.chance or 0)
        is_another_calls_affair = prospect.chance is not None and prospect.offer is None
        chances.append(0 if is_another_calls_affair else highest)
    return chances[::-1]


def _what_pays(
    prospects: Sequence[Prospect], chances: Sequence[float], shape: Shape, paid_through: int, prices: Multipliers
) -> tuple[int, int]:
    """The position through which to write, and the one through which to write for the long lifetime."""
    saving = long_saving = 0.0
    best, best_long = (0.0, paid_through, -1), (0.0, -1)
    start = paid_through + 1
    for prospect, chance in zip(prospects, chances, strict=True):
        position, offer = prospect.position, prospect.offer
        if position < start:
            continue
        size, start = shape.blocks.bytes_in(range(start, position + 1)), position + 1
        saving += size * _gain(chance, prices.read, prices.write)
        if prices.write_long is not None:
            rewrites_spared = offer.late.per_byte() if offer else 0
            long_saving += size * (rewrites_spared * (prices.write - prices.read) - (prices.write_long - prices.write))
            best_long = (long_saving, position) if long_saving > best_long[0] else best_long
        if saving + best_long[0] > best[0]:
            best = saving + best_long[0], position, best_long[1]
    return best[1:]


def _explicit_mode_pays(shape: Shape, deepest: int) -> bool:
    """It spares the write after `deepest`."""
    blocks = shape.blocks
    last_markable = blocks.nearest_markable(shape.layout.length - 1)
    if shape.mode_is_fixed or last_markable is None or deepest >= last_markable:
        return False
    spared_bytes = blocks.bytes_in(range(deepest + 1, shape.layout.length))
    return (
        spared_bytes >= tuning.SMALLEST_LOSS_TOKENS * tuning.USUAL_BYTES_PER_TOKEN
        or MEDIA in blocks.kinds[deepest + 1 :]
    )


def _can_all_be_marked(needed: set[int], prospects: Sequence[Prospect], shape: Shape, capability: Capability) -> bool:
    """The explicit mode reads and writes only where a marker stands, so each such place needs a block and a slot."""
    ours = needed - {position for position, _ in shape.markers}
    markable = {prospect.position for prospect in prospects if shape.blocks.can_mark[prospect.position]}
    return bool(prospects) and ours <= markable and len(ours) <= max(capability.max_breakpoints - len(shape.markers), 0)


def _reason(prospect: Prospect, chance: float, *, is_long: bool) -> str:
    if prospect.chance is None:
        return f"{prospect.name}: free inside a longer prefix, and other conversations may share it"
    if is_long:
        return f"{prospect.name}: this site's pauses pay for the long lifetime"
    return f"{prospect.name}: {round(100 * chance)}% chance that it is read again at this site"
