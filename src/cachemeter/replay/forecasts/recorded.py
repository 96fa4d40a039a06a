"""The calls replayed as they were recorded, which every scenario is set against."""

from msgspec import Struct
from msgspec.structs import replace

from ...catalog.meter import input_cost
from ...engine import tuning
from ...engine.cache import Visit, markers_seen
from ...engine.hindrances import first_stripped_thinking
from ...engine.history import Comparison
from ...engine.prediction import NO_LIMITS, ProviderCache, ReadLimits, Served
from ...engine.ruler import Ruler
from ...model import reasons
from ...model.blocks import HELD
from ...model.measurement import KNOWN
from ...model.record import Outcome, Record
from ...model.usage import Usage
from .sizes import PrefixSizes

MOST_ENTRIES = 100_000  # About 20 MB for each table of prefixes, and an hour's writes at 25 calls a second.
# Of what a log may not show. Markers are not among them, since a replay that lacks them fails its own check.
_NEEDED_FOR_A_REPLAY = reasons.NO_TIMES, reasons.SAMPLED, reasons.MEDIA_DROPPED, reasons.PROMPT_CUT
_FAN_OUT_SECONDS = 2  # By judgement: a response to a long prompt seldom starts sooner.


class Replayed(Struct, frozen=True):
    record: Record
    visit: Visit
    ruler: Ruler
    limits: ReadLimits
    """What the replay could not explain, or the provider did to the prompt. It holds in every scenario."""
    served: Served
    cost: float | None
    """`None` for a call whose own bill is not known. It still leaves entries for others."""


def why_not_replayed(record: Record, visit: Visit | None) -> str | None:
    """The reason code, for a call whose prompt the model of the cache cannot take."""
    request = record.request
    if visit is None:
        return request.no_shape_reason or reasons.PROMPT_NOT_SEEN
    if HELD in visit.prompt.shape.blocks.kinds:
        return reasons.PROMPT_ON_SERVER
    if reasons.COARSE_TIMES in request.blind_spots and _may_be_of_a_fan_out(visit.prompt):
        return reasons.COARSE_TIMES
    return next((each for each in request.blind_spots if each in _NEEDED_FOR_A_REPLAY), None)


def _may_be_of_a_fan_out(prompt: Comparison) -> bool:
    """It closely follows another conversation's call, and shares more with it than a head that was there already."""
    closest = prompt.closest
    if closest is None or prompt.predecessor or prompt.time - closest.time > _FAN_OUT_SECONDS:
        return False
    return prompt.known > min(closest.known, prompt.shape.layout.system_end)


def why_not_priced(record: Record) -> str:
    """The reason code, for a call that was replayed and has no cost."""
    measured = record.outcome.measured
    if record.outcome.several_passes:
        return reasons.SERVER_TOOLS
    if measured.cost_reason or not measured.usage.input:
        return measured.cost_reason or reasons.NO_INPUT_COUNT
    return reasons.NO_RATE if measured.rates else reasons.CHARGE_WITHOUT_RATES


def was_served(outcome: Outcome) -> bool:
    failed_at_once = outcome.failed and outcome.measured.usage.input is None
    return not failed_at_once and outcome.not_counted != reasons.REPLAYED


def has_counts(outcome: Outcome) -> bool:
    """Of the prompt that was sent."""
    return outcome.measured.state == KNOWN and bool(outcome.measured.usage.input) and not outcome.several_passes


def cost_of(record: Record, usage: Usage) -> float | None:
    """At the call's own rates."""
    measured = record.outcome.measured
    if measured.rates is None or measured.spent is None or not has_counts(record.outcome):
        return None
    cost = input_cost(usage, measured.rates, record.request.target, None)
    return None if isinstance(cost, str) else cost


class AsRecorded:
    def __init__(self) -> None:
        self.provider = ProviderCache(MOST_ENTRIES)
        self._sizes = PrefixSizes(MOST_ENTRIES)

    def replay(self, record: Record, visit: Visit) -> Replayed:
        outcome = record.outcome
        if outcome.markers_rejected:
            visit = replace(visit, marked=markers_seen(visit.prompt.shape, (), visit.capability))
        if has_counts(outcome):
            blocks_found = self.provider.find(visit)
            ruler = self._sizes.measure(visit, outcome.measured.usage, blocks_found)
            limits = _limits(visit, outcome, ruler, ruler.tokens(blocks_found))
        else:
            ruler, limits = self._sizes.estimate(visit), NO_LIMITS
        served = self.provider.serve(visit, ruler, limits) if was_served(outcome) else Served(Usage(), {})
        return Replayed(record, visit, ruler, limits, served, cost_of(record, served.usage))


def _limits(visit: Visit, outcome: Outcome, ruler: Ruler, expected: int) -> ReadLimits:
    read = outcome.measured.usage.read or 0
    error = tuning.COUNT_ERROR_TOKENS + tuning.COUNT_ERROR * expected
    if read < expected - error:
        return ReadLimits(read, read)
    intact = _blocks_left_intact(visit, outcome)
    most = None if intact is None else max(ruler.tokens(intact), read)
    return ReadLimits(read if read > expected + error else 0, most)


def _blocks_left_intact(visit: Visit, outcome: Outcome) -> int | None:
    """Where the provider took something out of the prompt, only an entry from before that place can be read."""
    prompt = visit.prompt
    if outcome.context_cleared:
        return prompt.shape.layout.system_end
    before = prompt.predecessor
    thinking = first_stripped_thinking(visit, before.call, before.carried_end) if before else None
    return None if thinking is None else min(thinking, prompt.shape.layout.length)
