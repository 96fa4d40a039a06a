"""Between a record and its line."""

from functools import lru_cache

import msgspec

from ..model import reasons
from ..model.capability import Capability
from ..model.labels import clean
from ..model.markers import Declared, Gate, MarkerCounts
from ..model.measurement import KNOWN, NOT_APPLICABLE, UNKNOWN, Measurement, Rates
from ..model.record import Moment, Outcome, Record, Request, UnmeteredRequest, Worker
from ..model.shape import Shape
from ..model.tags import stored_tags
from ..model.target import Target
from ..model.usage import Usage
from . import schema
from .early_records import with_output_dollars
from .keys import Key

_TARGETS_KEPT = 1024  # a few times the number of models that get a label


def encode(
    record: Record | UnmeteredRequest, number: int, oldest_in_flight: int | None, prompt: schema.Prompt | None, key: Key
) -> bytes:
    if isinstance(record, Record):
        worker, ended, not_counted = record.request.worker, record.ended, record.outcome.not_counted
        call = _store_call(record, prompt, key)
    else:
        worker, ended, not_counted, call = record.worker, record.moment, record.reason, None
    line = schema.Line(
        schema.VERSION, worker.name, number, key.name, ended, oldest_in_flight, worker.service, worker.release,
        not_counted, call,
    )  # fmt: skip
    return msgspec.json.encode(line) + b"\n"


def _store_call(record: Record, prompt: schema.Prompt | None, key: Key) -> schema.Call:
    request, outcome = record.request, record.outcome
    return schema.Call(
        site=request.site,
        sent=record.sent,
        target=_store_target(request.target),
        usage=_store_usage(outcome.measured),
        started=record.started,
        source=request.source,
        account=f"{key.hide_number(request.account):x}",
        prompt=prompt,
        no_prompt=request.no_shape_reason,
        gate=request.gate,
        added=request.added,
        made_explicit=request.made_explicit,
        marker_counts=request.marker_counts,
        failed=outcome.failed,
        several_passes=outcome.several_passes,
        markers_rejected=outcome.markers_rejected,
        context_cleared=outcome.context_cleared,
        location=request.location,
        tags=dict(request.tags) or None,
        declared=request.declared,
        blind_spots=request.blind_spots,
    )


@lru_cache(_TARGETS_KEPT)
def _store_target(target: Target) -> msgspec.Raw:
    """Only the host of its URL is stored, since a path can hold a token."""
    stored = schema.Target(
        target.provider,
        target.model,
        clean(target.host),
        schema.Capability(*(getattr(target.capability, name) for name in schema.Capability.__struct_fields__)),
        None if target.provider_label == target.provider else target.provider_label,
        None if target.model_label == target.model else target.model_label,
    )
    return msgspec.Raw(msgspec.json.encode(stored))


def _store_usage(measured: Measurement) -> schema.Usage:
    usage, rates = measured.usage, measured.rates
    return schema.Usage(
        measured.state, measured.reason, usage.problem,
        usage.input, usage.read, usage.write, usage.write_short, usage.write_long, measured.fresh, usage.output,
        measured.cost_reason, measured.spent, measured.baseline,
        schema.Rates(rates.input, rates.read, rates.write, rates.write_long, rates.output) if rates else None,
        measured.spent_at_most, measured.output_usd, measured.output_reason,
    )  # fmt: skip


def decode(line: schema.Line, shape: Shape | None) -> Record | UnmeteredRequest:
    """`shape` is the line's prompt, if it could be restored. Raises `ValueError` on a line that was damaged."""
    service, release = line.service and clean(line.service), line.release and clean(line.release)
    worker, call = Worker(line.worker, service, release, line.key), line.call
    not_counted = known_reason(line.not_counted)
    if call is None:
        if not_counted is None:
            raise ValueError("the line holds nothing")
        return UnmeteredRequest(worker, not_counted, Moment(*line.ended))
    request = Request(
        worker,
        clean(call.site),
        _restore_target(bytes(call.target)),
        int(call.account, 16),
        clean(call.source),
        shape,
        None if shape else known_reason(call.no_prompt) or reasons.PARENT_MISSING,
        Gate._make(map(clean, call.gate)) if call.gate else None,
        call.added,
        MarkerCounts(*call.marker_counts),
        clean(call.location) if call.location else None,
        stored_tags(call.tags.items()) if call.tags else (),
        declared=Declared(*call.declared) if call.declared else None,
        blind_spots=tuple(filter(None, map(known_reason, call.blind_spots))),
        made_explicit=call.made_explicit,
    )
    measured = _restore_usage(call.usage)
    if measured.output_usd is None and measured.output_reason is None:
        measured = with_output_dollars(measured, call, request.target)
    outcome = Outcome(
        measured,
        call.failed,
        call.several_passes,
        call.markers_rejected,
        not_counted,
        call.context_cleared,
    )
    started = Moment(*call.started) if call.started else None
    return Record(request, outcome, Moment(*call.sent), started, Moment(*line.ended))


def known_reason(code: str | None) -> str | None:
    """A later release may have more reasons in the same version of the format."""
    return code if code is None or code in reasons.SENTENCES else reasons.FROM_A_LATER_RELEASE


@lru_cache(_TARGETS_KEPT)
def _restore_target(data: bytes) -> Target:
    stored = msgspec.json.decode(data, type=schema.Target)
    provider, model = clean(stored.provider), clean(stored.model)
    capability = Capability(**msgspec.structs.asdict(stored.cache))
    labels = clean(stored.provider_label or provider), clean(stored.model_label or model)
    return Target(provider, model, model, capability, stored.host, stored.host, None, *labels)


def _restore_usage(stored: schema.Usage) -> Measurement:
    if stored.state == KNOWN:
        is_sound = stored.input is not None and stored.read is not None and stored.read <= stored.input
    else:
        is_sound = stored.state in (UNKNOWN, NOT_APPLICABLE) and stored.reason is not None
    is_sound = is_sound and (stored.output_usd is None or stored.output is not None)
    if not is_sound or (stored.spent is None) == (stored.cost_reason is None):
        raise ValueError("the usage contradicts its state")
    usage = Usage(
        stored.input, stored.read, stored.write, stored.write_short, stored.write_long, stored.output,
        problem=known_reason(stored.problem),
    )  # fmt: skip
    listed = stored.rates
    rates = Rates(listed.input, listed.read, listed.write, listed.write_long, output=listed.output) if listed else None
    reason, cost_reason = known_reason(stored.reason), known_reason(stored.cost_reason)
    dollars = stored.spent, stored.baseline, rates, stored.spent_at_most if stored.spent is None else None
    output = stored.output_usd, known_reason(stored.output_reason) if stored.output_usd is None else None
    return Measurement(stored.state, reason, usage, cost_reason, stored.fresh, *dollars, *output)
