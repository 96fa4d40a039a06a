"""What one stored span says, whichever instrumentation wrote it."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ...model import reasons
from ...model.labels import service_of
from ...model.tags import CONVERSATION, Tags, stored_tags
from ...otel import foreign, names, other_spans
from ...otel.foreign import ForeignCall, text_of
from ...wires.base import Wire
from ...wires.prompt import Json
from . import openinference, own_spans, span_prompts, vercel
from .bodies import Shaper, answer_in, texts
from .fields import with_numbers
from .mention import Answer, Endpoint, Link, Mention, Origin, checked_time, likely_wire

_PLATFORM = "com.anthropic.claude-platform"
_PLATFORM_CALLS = "anthropic.messages.create"
_HOSTED_AGENTS_CALLS = "anthropic.model_request"
_IDS = (names.RECORD, names.RESPONSE_ID, "ai.response.id", "anthropic.request.id", "aws.request_id")
_SECONDS_TO_FIRST_CHUNK = ("gen_ai.response.time_to_first_chunk", "gen_ai.client.operation.time_to_first_chunk")
_FRAMEWORK_KEYS = frozenset({
    names.OPERATION, "ai.operationId", "openinference.span.kind", "traceloop.span.kind", "gen_ai.system",
})  # fmt: skip
_SESSION_KEYS = ("anthropic.session.id", "session.id", names.CONVERSATION_ID)
_TAG_PREFIXES = (names.TAG, "ai.telemetry.metadata.", "traceloop.association.properties.")
_TOOL_KEYS = frozenset({"gen_ai.tool.name", "tool.name", "ai.toolCall.name"})
_SERVER_TOOL_RESULT = re.compile(r'"type": ?"(server_)?tool_call_response"')


class Span(Struct, frozen=True):
    trace: str
    id: str
    parent: str | None
    name: str
    start: float
    end: float
    attributes: Mapping[str, Any]
    scope: str
    origin: Origin
    failed: bool = False
    lost_attributes: bool = False
    is_sampled: bool = False
    """It says that other traces were left out."""


def origin_of(resource: Mapping[str, Any]) -> Origin:
    instance = text_of(resource, "service.instance.id", "k8s.pod.name", "host.name")
    return Origin(service_of(resource), text_of(resource, "service.version"), instance)


def is_sampled(trace_state: object) -> bool:
    """A probability sampler notes its threshold in the trace state, where 0 keeps everything."""
    return isinstance(trace_state, str) and bool(re.search(r"\bot=(.*;)?(th:0*[1-9a-f]|p:[1-9])", trace_state))


def read_span(span: Span, shaper: Shaper) -> Mention | Link | None:
    attributes = span.attributes
    if attributes.get("logfire.span_type") == "pending_span" or span.name in (names.GATE_SPAN, names.MARKERS_SPAN):
        return None
    key, parent = span.trace + span.id, span.parent and span.trace + span.parent
    agent = text_of(attributes, names.SITE) or other_spans.agent_named_by(attributes, span.name)
    declared = _declares_inference(span)
    if declared is not False and (mention := _mention(span, key, shaper, is_declared=bool(declared))):
        return replace(mention, origin=replace(span.origin, site=agent, tags=_tags(attributes)), parent=parent)
    name = span.name if _FRAMEWORK_KEYS.isdisjoint(attributes) and not span.scope.startswith("com.anthropic.") else None
    return Link(
        key, checked_time(span.start), parent, agent, name, not _TOOL_KEYS.isdisjoint(attributes), _tags(attributes)
    )


def _tags(attributes: Mapping[str, Any]) -> Tags:
    found = [(CONVERSATION, attributes[key]) for key in _SESSION_KEYS if key in attributes]
    for key, value in attributes.items():
        if key.startswith(_TAG_PREFIXES):
            found.append((key.removeprefix(next(filter(key.startswith, _TAG_PREFIXES))), value))
    return stored_tags(found) if found else ()


def _declares_inference(span: Span) -> bool | None:
    attributes = span.attributes
    if span.scope == _PLATFORM:  # A request's steps repeat its counts. A hosted agent's steps have no request.
        is_hosted = span.name == _HOSTED_AGENTS_CALLS and "anthropic.session.id" in attributes
        return span.name == _PLATFORM_CALLS or is_hosted
    if (declared := vercel.declares_inference(attributes)) is not None:
        return declared
    if (declared := other_spans.declares_inference(attributes)) is not None:
        return declared
    if names.USAGE_STATE in attributes or (span.lost_attributes and span.scope.startswith("openinference.")):
        return True
    return None if names.REQUEST_MODEL in attributes and names.AGENT_NAME not in attributes else False


def _mention(span: Span, key: str, shaper: Shaper, *, is_declared: bool) -> Mention | None:
    attributes, call = span.attributes, foreign.read_span(span.attributes, span.scope)
    if call.usage and call.usage.problem == reasons.INVALID_COUNT:
        call = foreign.read_span(with_numbers(attributes), span.scope)
    request = openinference.whole_request(attributes, span.scope)
    answer = _answer(span, call, request)
    if answer.usage is None and not (is_declared and _may_be_billed(span, answer)):
        return None
    model = str(request[1]["model"]) if request else call.model
    endpoint = Endpoint(request[0].name if request else likely_wire(model), call.url, model, call.provider)
    start, end = checked_time(span.start), max(checked_time(span.end), span.start)
    blind_spots: tuple[str, ...] = (reasons.SAMPLED if span.is_sampled else reasons.MAY_BE_SAMPLED,)
    if foreign.is_logfire_log(attributes) and isinstance(lasted := attributes.get("duration"), float):
        # Logfire logs a stream once it has ended, with the time since its first chunk.
        start, blind_spots = checked_time(start - max(lasted, 0)), (*blind_spots, reasons.COARSE_TIMES)
    if request:
        prompt = span_prompts.as_sent(attributes, endpoint, *request, shaper)
    else:
        prompt = span_prompts.as_reshaped(attributes, endpoint, answer.usage, shaper, lost_some=span.lost_attributes)
    wait, source = _seconds_to_first_chunk(attributes), span.scope or "unknown"
    first_byte = None if wait is None else min(start + wait, end)
    return Mention(key, start, end, source, span.origin, endpoint, prompt, answer, blind_spots, first_byte, span.trace)


def _may_be_billed(span: Span, answer: Answer) -> bool:
    """For a span with no usage."""
    if span.failed:  # An SDK raises this for arguments that it refuses to send.
        return span.attributes.get(names.ERROR_TYPE) != "ValueError"
    return bool(answer.ids) or not foreign.logfire_stream(span.attributes, span.scope)


def _seconds_to_first_chunk(attributes: Mapping[str, Any]) -> float | None:
    for key, scale in (*((key, 1) for key in _SECONDS_TO_FIRST_CHUNK), ("ai.response.msToFirstChunk", 1000)):
        if isinstance(wait := attributes.get(key), int | float) and wait >= 0:
            return wait / scale
    return None


def _answer(span: Span, call: ForeignCall, request: tuple[Wire, Json] | None) -> Answer:
    attributes = span.attributes
    ids = texts(*map(attributes.get, _IDS))
    if request and (response := openinference.whole_response(attributes)).get("usage"):
        whole = answer_in(request[0], [response], request[1], failed=span.failed)
        return replace(whole, ids=(*whole.ids, *ids))
    ran_tools = bool(_SERVER_TOOL_RESULT.search(text_of(attributes, "gen_ai.output.messages") or ""))
    missing = reasons.CALL_FAILED if span.failed else reasons.NO_USAGE
    if span.scope == names.SCOPE:
        return own_spans.answer_of(attributes, Answer(missing=missing, served_by=call.served_by, ids=ids))
    several_passes = ran_tools or bool(call.usage and call.usage.parts)
    answer = Answer(call.usage, missing, call.served_by, (call.tier, None, None), ids, several_passes)
    return vercel.with_providers_counts(answer, attributes, call)
