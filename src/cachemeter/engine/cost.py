"""Lost dollars: what following a miss's fixes would have saved on its call."""

from msgspec import Struct
from msgspec.structs import replace

from ..model import causes
from ..model.measurement import Measurement, Rates
from ..model.result import Compared, Fault, Miss
from . import tuning
from .balance import Balance
from .shortfall import Evidence, Shortfall


class Priced(Struct, frozen=True):
    miss: Miss
    long_lifetime_saves: float | None
    balance: Balance


def priced(call: Evidence, shortfall: Shortfall, balance: Balance) -> Priced:
    long_saves = long_lifetime_saving(call, shortfall if shortfall.is_recoverable else None)
    lost_usd, balance = _saving(shortfall, call.outcome.measured), balance.with_long_lifetime(long_saves)
    rates, pays = call.outcome.measured.rates, None
    if expiry := next((each for each in shortfall.faults if each.cause == causes.EXPIRED), None):
        pays = _long_lifetime_pays(call, long_saves, balance)
        if expiry.fix == causes.FIXES[causes.EXPIRED]:
            refixed = replace(expiry, fix=causes.USE_THE_LONG_LIFETIME if pays else causes.CALL_MORE_OFTEN)
            shortfall = replace(shortfall, faults=[refixed if each is expiry else each for each in shortfall.faults])
    if lost_usd is not None and rates:
        if lost_usd > 0 and pays and shortfall.is_recoverable:
            # Its dearer writes since the last pause count against what it saves now.
            gross = shortfall.tokens * ((rates.write or 0) - (rates.read or 0))
            unclaimed = max(balance.long_lifetime_saves - balance.long_lifetime_claimed, 0)
            lost_usd = max(lost_usd - max(gross - unclaimed, 0), 0)
            balance = replace(balance, long_lifetime_claimed=balance.long_lifetime_claimed + unclaimed)
        if any(each.cause == causes.BELOW_MINIMUM for each in shortfall.faults):
            lost_usd -= balance.owed + shortfall.padding_written * (rates.write or rates.input)
            balance = replace(balance, owed=max(-lost_usd, 0))
        lost_usd = max(lost_usd, 0.0)
    return Priced(replace(_shared_out(shortfall, lost_usd), long_lifetime_pays=pays), long_saves, balance)


def _long_lifetime_pays(call: Evidence, saving: float | None, balance: Balance) -> bool | None:
    if not call.capability.long_lifetime_seconds:
        return False
    return None if saving is None else balance.long_lifetime_saves > 0


def causes_alone(shortfall: Shortfall) -> Miss:
    """For a call whose loss is not known."""
    faults = tuple(replace(each, tokens=None) for each in _ranked(shortfall))
    return Miss(faults, None, compared_with=_compared(shortfall))


def _ranked(shortfall: Shortfall) -> list[Fault]:
    return sorted(shortfall.faults, key=lambda each: -(each.tokens or 0))


def _shared_out(shortfall: Shortfall, lost_usd: float | None) -> Miss:
    """Each fault gets a share of the tokens and dollars, in proportion to what it would cost by itself."""
    first, *others = ranked = _ranked(shortfall)
    all_weights = sum(each.tokens or 0 for each in ranked) or 1
    shares = [(each.tokens or 0) / all_weights for each in ranked]
    tokens = [round(share * shortfall.tokens) for share in shares[1:]]
    faults = tuple(
        replace(each, tokens=its_tokens, lost_usd=None if lost_usd is None else share * lost_usd)
        for each, its_tokens, share in zip(ranked, [shortfall.tokens - sum(tokens), *tokens], shares, strict=True)
    )
    needs_only_a_marker = not others and first.fix in (causes.FIXES[causes.NOT_MARKED], causes.MARK_EARLIER)
    apply_would_fix_it = needs_only_a_marker and shortfall.apply_would_mark
    return Miss(
        faults,
        shortfall.tokens,
        lost_usd,
        _compared(shortfall),
        apply_saves_usd=lost_usd if apply_would_fix_it else None,
        first_sender=shortfall.first_sender,
    )


def _compared(shortfall: Shortfall) -> Compared:
    return Compared(shortfall.reference.number, shortfall.reference.time, shortfall.reference.site)


def _paid_per_write(measured: Measurement, rates: Rates) -> float:
    """What this call's writes cost, whatever their lifetimes."""
    usage, spent = measured.usage, measured.spent or 0
    if not usage.write:
        return rates.write or rates.input
    return (spent - (usage.read or 0) * (rates.read or 0) - (measured.fresh or 0) * rates.input) / usage.write


def _saving(shortfall: Shortfall, measured: Measurement) -> float | None:
    rates = measured.rates
    if measured.spent is None or rates is None or rates.read is None:
        return None
    write, per_write = measured.usage.write or 0, _paid_per_write(measured, rates)
    saving = (shortfall.writes_stopped - shortfall.writes_added) * (per_write - rates.input)
    if shortfall.is_recoverable:
        rewritten = _rewritten(shortfall, write)
        paid = rewritten * per_write + (shortfall.tokens - rewritten) * rates.input
        saving += shortfall.share_saved * (paid - shortfall.tokens * rates.read) - shortfall.padding * rates.read
    return saving


def long_lifetime_saving(call: Evidence, mended: Shortfall | None = None) -> float | None:
    """What it would have saved on a call: the call reads what had expired, and pays more for its other writes.

    It is weighed with the call's other faults mended, since those writes would stop under any lifetime.
    """
    rates, usage = call.outcome.measured.rates, call.outcome.measured.usage
    lifetime = call.capability.long_lifetime_seconds
    if not lifetime or usage.write is None:
        return None
    if rates is None or rates.read is None or rates.write is None:
        return None
    long_price = rates.write_long or rates.input * tuning.UNLISTED_LONG_WRITE_PRICES.get(lifetime, 0)
    if not long_price:
        return None
    writes, avoided = usage.write - (usage.write_long or 0), 0
    if mended:
        writes = max(writes - _rewritten(mended, usage.write) - mended.writes_stopped, 0) + mended.writes_added
        avoided = mended.tokens if any(each.cause == causes.EXPIRED for each in mended.faults) else 0
    return avoided * (rates.write - rates.read) - writes * (long_price - rates.write)


def _rewritten(shortfall: Shortfall, write: int) -> int:
    return min(shortfall.tokens, write) if shortfall.rewritten is None else shortfall.rewritten
