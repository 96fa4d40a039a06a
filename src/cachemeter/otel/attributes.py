"""Results as span attributes. A figure that is not known has no attribute."""

from typing import Any

from ..engine.placement.gate import Decision
from ..model import reasons
from ..model.labels import clean
from ..model.markers import Placement
from ..model.measurement import KNOWN, UNKNOWN, Measurement
from ..model.result import Fault, Miss, Result
from ..model.shape import Shape
from ..model.tags import CONVERSATION, Tags
from ..model.usage import Usage
from ..report import culprits
from . import names

Attributes = dict[str, Any]
_DIGITS = 15  # This drops only the noise of binary fractions, which a trace viewer would show.
_MARKER_KEYS = tuple(f"{names.MARKER}{number}" for number in range(16))
_MOST_FAULTS = 5  # with more, a span could pass the SDK's default limit of 128 attributes, and lose its first ones


def of_measurement(measured: Measurement) -> Attributes:
    state, reason, usage, spent = measured.state, measured.reason, measured.usage, measured.spent
    attributes: Attributes = {names.USAGE_STATE: state}
    if reason:
        attributes[names.USAGE_REASON] = reason
    attributes[names.USAGE_EVIDENCE] = reasons.SENTENCES[reason] if reason else reasons.MEASURED
    if usage.input is not None:
        attributes[names.TOKENS_INPUT] = usage.input
    if state == KNOWN and usage.read is not None:
        attributes[names.TOKENS_READ] = usage.read
        if usage.input:
            attributes[names.HIT_RATE] = usage.read / usage.input
    if measured.fresh is not None:
        attributes[names.TOKENS_FRESH] = measured.fresh
    if usage.write is not None:
        attributes[names.TOKENS_WRITE] = usage.write
    if usage.write_long is not None:
        attributes[names.TOKENS_WRITE_LONG] = usage.write_long
    if spent is None:
        attributes[names.COST_STATE] = UNKNOWN if state == KNOWN else state
        attributes[names.COST_REASON] = measured.cost_reason
        if measured.spent_at_most is not None:
            attributes[names.COST_SPENT_AT_MOST] = round(measured.spent_at_most, _DIGITS)
    else:
        attributes[names.COST_STATE] = KNOWN
        attributes[names.COST_SPENT] = round(spent, _DIGITS)
        if measured.baseline is None:
            attributes[names.COST_SAVED_REASON] = reasons.CHARGE_WITHOUT_RATES
        else:
            attributes[names.COST_SAVED] = round(measured.baseline - spent, _DIGITS)
    _add_output(attributes, measured)
    return attributes


def _add_output(attributes: Attributes, measured: Measurement) -> None:
    if measured.usage.output is not None:
        attributes[names.TOKENS_OUTPUT] = measured.usage.output
    if measured.output_usd is None:
        attributes[names.COST_OUTPUT_REASON] = measured.output_reason
    else:
        attributes[names.COST_OUTPUT] = round(measured.output_usd, _DIGITS)


def of_tags(tags: Tags) -> Attributes:
    return {names.TAG + name: value for name, value in tags}


def add_tags(attributes: Attributes, tags: Tags) -> None:
    """For a span of our own, which also names its conversation as the GenAI conventions do."""
    attributes |= of_tags(tags)
    if conversation := attributes.get(names.TAG + CONVERSATION):
        attributes[names.CONVERSATION_ID] = conversation


def add_gen_ai_usage(attributes: Attributes, usage: Usage) -> None:
    if usage.input is not None:
        attributes[names.GEN_AI_INPUT] = usage.input
    if usage.output is not None:
        attributes[names.GEN_AI_OUTPUT] = usage.output
    if usage.read is not None:
        attributes[names.GEN_AI_READ] = usage.read
    if usage.write is not None:
        attributes[names.GEN_AI_WRITE] = usage.write


def add_response(attributes: Attributes, response_id: object, model: object) -> None:
    if type(response_id) is str:
        attributes[names.RESPONSE_ID] = clean(response_id)
    if type(model) is str:
        attributes[names.RESPONSE_MODEL] = clean(model)


def _share(part: Fault | Miss) -> Attributes:
    lost_usd = None if part.lost_usd is None else round(part.lost_usd, _DIGITS)
    return {names.MISS_TOKENS: part.tokens, names.MISS_LOST: lost_usd}


def _fault(fault: Fault) -> Attributes:
    culprit = culprits.named(fault.culprit)
    return {
        names.MISS_CAUSE: fault.cause,
        names.MISS_PATH: fault.culprit.path,
        names.MISS_FIX: fault.fix,
        names.MISS_REMARK: fault.remark,
        names.MISS_ROLE: culprit.role,
        names.MISS_BLOCK_KIND: culprit.block_kind,
        names.MISS_NAME: culprit.name,
        names.MISS_LINE: culprit.line,
        names.MISS_OFFSET: culprit.offset,
        names.MISS_KIND: culprit.stamp,
        names.MISS_OLD_SIZE: culprit.old_size,
        names.MISS_NEW_SIZE: culprit.new_size,
    }


def _of_miss(miss: Miss, location: str | None) -> Attributes:
    found = _fault(miss.faults[0]) | _share(miss)
    found[names.MISS_CAUSES] = all_causes = tuple(dict.fromkeys(fault.cause for fault in miss.faults))
    for cause in all_causes:  # a trace viewer's search cannot look inside a list
        found[names.MISS_HAS + cause] = "yes"
    found[names.MISS_APPLY_SAVES], found[names.MISS_LONG_PAYS] = miss.apply_saves_usd, miss.long_lifetime_pays
    found[names.CODE_FILE], found[names.CODE_LINE] = culprits.file_and_line(location)
    if compared := miss.compared_with:
        found[names.MISS_COMPARED_NUMBER] = compared.number
        found[names.MISS_COMPARED_TIME] = compared.time
        found[names.MISS_COMPARED_SITE] = compared.site
    if len(miss.faults) > 1:
        for number, fault in enumerate(miss.faults[:_MOST_FAULTS]):
            for name, value in ((_fault(fault) if number else {}) | _share(fault)).items():
                found[f"{names.MISS_FAULT}{number}.{name.removeprefix(names.MISS)}"] = value
    return {name: value for name, value in found.items() if value is not None}


def of_provider_diagnostics(reason: object, tokens: object) -> Attributes:
    if not (isinstance(reason, str) and len(reason) <= 64 and reason.isidentifier()):
        return {}
    counted = {names.PROVIDER_MISS_TOKENS: tokens} if type(tokens) is int and 0 <= tokens < 2**53 else {}
    return {names.PROVIDER_MISS_REASON: reason, **counted}


def of_result(result: Result) -> Attributes:
    attributes = of_measurement(result.outcome.measured)
    if result.record:
        attributes[names.RECORD] = result.record
    if result.miss:
        attributes |= _of_miss(result.miss, result.request.location)
    if result.undiagnosed:
        attributes[names.UNDIAGNOSED] = result.undiagnosed
        if result.undiagnosed not in reasons.ABOUT_THE_PAST:
            attributes[names.PROMPT_SKIPPED] = result.undiagnosed
    return attributes


def of_gate(decision: Decision) -> Attributes:
    (mode, branch, rule), floor = decision.gate, decision.floor
    attributes: Attributes = {names.GATE_MODE: mode, names.GATE_BRANCH: branch, names.GATE_RULE: rule}
    if mode != "off":
        attributes[names.GATE_CALLS] = floor.calls
        attributes[names.GATE_SKILLS] = decision.recent_skills
    if floor.hit_rate is not None:
        attributes[names.GATE_HIT_RATE] = floor.hit_rate
        attributes[names.GATE_REPEATS] = floor.prefix_repeats
    return attributes


def of_markers(placement: Placement, shape: Shape) -> Attributes:
    counts = placement.counts(len(shape.markers))
    attributes: Attributes = {
        names.MARKERS_EXISTING: counts.existing,
        names.MARKERS_PLANNED: counts.planned,
        names.MARKERS_APPLIED: counts.applied,
        names.MARKERS_DROPPED: counts.dropped,
        names.MARKERS_STRATEGY: placement.strategy,
    }
    if placement.explicit:
        attributes[names.MARKERS_CACHE_MODE] = "explicit"
    outcome = "applied" if counts.applied else "dry run"
    described = [(marker, f"{outcome}: {marker.reason}") for marker in placement.kept]
    described += [(each.marker, f"dropped: {each.why} ({each.marker.reason})") for each in placement.dropped]
    for position, lifetime in shape.markers:
        described.append((shape.layout.marker_at(position, lifetime, ""), "existing: the caller's own"))
    for key, (marker, what) in zip(_MARKER_KEYS, described, strict=False):
        attributes[key] = f"{marker.field}[{marker.index}] {marker.lifetime} {what}"
    return attributes
