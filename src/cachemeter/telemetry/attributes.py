"""Results as span attributes. A figure that is not known has no attribute."""

from typing import Any

from .. import reasons
from ..labels import clean
from ..metering.diagnosis import Miss
from ..metering.meter import KNOWN, UNKNOWN, Measurement
from ..planning.gate import GateDecision
from ..planning.strategies import Selection
from ..prompt import Marker, Prompt
from ..usage import Usage
from . import names

Attributes = dict[str, Any]
_MARKER_KEYS = tuple(f"{names.MARKER}{number}" for number in range(16))


def _present(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}


def of_measurement(measured: Measurement) -> Attributes:
    state, reason, usage, cost_reason, fresh, spent, baseline, _ = measured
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
    if fresh is not None:
        attributes[names.TOKENS_FRESH] = fresh
    if usage.write is not None:
        attributes[names.TOKENS_WRITE] = usage.write
    if usage.write_long is not None:
        attributes[names.TOKENS_WRITE_LONG] = usage.write_long
    if spent is None or baseline is None:
        attributes[names.COST_STATE] = UNKNOWN if state == KNOWN else state
        attributes[names.COST_REASON] = cost_reason
    else:
        attributes[names.COST_STATE] = KNOWN
        attributes[names.COST_SPENT] = spent
        attributes[names.COST_SAVED] = baseline - spent
    return attributes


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


def of_miss(miss: Miss) -> Attributes:
    return _present(
        {
            names.MISS_CAUSE: miss.cause,
            names.MISS_PATH: miss.path,
            names.MISS_TOKENS: miss.tokens,
            names.MISS_LOST: miss.lost_usd,
            names.MISS_FIX: miss.fix,
            names.MISS_OFFSET: miss.offset,
            names.MISS_KIND: miss.kind,
            names.MISS_APPLY_SAVES: miss.apply_saves_usd,
            names.MISS_LONG_PAYS: miss.long_lifetime_pays,
        }
    )


def of_provider_diagnostics(reason: object, tokens: object) -> Attributes:
    if not (isinstance(reason, str) and len(reason) <= 64 and reason.isidentifier()):
        return {}
    counted = type(tokens) is int and 0 <= tokens < 2**53
    return _present({names.PROVIDER_MISS_REASON: reason, names.PROVIDER_MISS_TOKENS: tokens if counted else None})


def of_gate(decision: GateDecision) -> Attributes:
    mode, branch, rule, floor, recent_skills = decision
    attributes: Attributes = {names.GATE_MODE: mode, names.GATE_BRANCH: branch, names.GATE_RULE: rule}
    if mode != "off":
        attributes[names.GATE_CALLS] = floor.calls
        attributes[names.GATE_SKILLS] = recent_skills
    if floor.hit_rate is not None:
        attributes[names.GATE_HIT_RATE] = floor.hit_rate
        attributes[names.GATE_REPEATS] = floor.prefix_repeats
    return attributes


def marker_counts(prompt: Prompt, selection: Selection, *, applied: bool) -> tuple[int, int, int, int]:
    """Existing, planned, applied and dropped. In a dry run, planned less dropped is what would be applied."""
    kept, dropped = len(selection.kept), len(selection.dropped)
    return len(prompt.markers), kept + dropped, kept if applied else 0, dropped


def of_markers(prompt: Prompt, selection: Selection, strategy: str, *, applied: bool) -> Attributes:
    existing, planned, written, dropped = marker_counts(prompt, selection, applied=applied)
    attributes: Attributes = {
        names.MARKERS_EXISTING: existing,
        names.MARKERS_PLANNED: planned,
        names.MARKERS_APPLIED: written,
        names.MARKERS_DROPPED: dropped,
        names.MARKERS_STRATEGY: strategy,
    }
    outcome = "applied" if applied else "dry run"
    lines = [f"{_where(marker)} {outcome}: {marker.reason}" for marker in selection.kept]
    lines += [f"{_where(marker)} dropped: {why} ({marker.reason})" for marker, why in selection.dropped]
    for position, lifetime in prompt.markers:
        field, index, _ = prompt.place(position)
        lines.append(f"{field}[{index}] {lifetime} existing: the caller's own")
    attributes.update(zip(_MARKER_KEYS, lines, strict=False))
    return attributes


def _where(marker: Marker) -> str:
    return f"{marker.field}[{marker.index}] {marker.lifetime}"
