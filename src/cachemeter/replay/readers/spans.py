"""What one stored span says, whichever instrumentation wrote it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ...model import reasons
from ...model.tags import CONVERSATION, Tags, stored_tags
from ...model.usage import Usage, count_usage
from ...otel import foreign, names, other_spans
from ...otel.foreign import ForeignCall, text_of
from ...wires.base import Wire
from ...wires.prompt import Json
from . import genai, openinference, openllmetry, reshaped, vercel
from .bodies import CUT, Shaper, answer_in, texts
from .fields import with_numbers
from .mention import Answer, Endpoint, Link, LoggedPrompt, Mention, Origin, checked_time, likely_wire

_PLATFORM = "com.anthropic.claude-platform"
_PLATFORM_CALLS = "anthropic.messages.create"
_HOSTED_AGENTS_CALLS = "anthropic.model_request"
_IDS = (names.RESPONSE_ID, "ai.response.id", "anthropic.request.id", "aws.request_id")
_SECONDS_TO_FIRST_CHUNK = ("gen_ai.response.time_to_first_chunk", "gen_ai.client.operation.time_to_first_chunk")
_FRAMEWORK_KEYS = frozenset({
    names.OPERATION, "ai.operationId", "openinference.span.kind", "traceloop.span.kind", "gen_ai.system",
})  # fmt: skip
_SESSION_KEYS = ("anthropic.session.id", "session.id", names.CONVERSATION_ID)
_TAG_PREFIXES = (names.TAG, "ai.telemetry.metadata.", "traceloop.association.properties.")
_TOOL_KEYS = frozenset({"gen_ai.tool.name", "tool.name", "ai.toolCall.name"})
_SERVER_TOOL_RESULT = re.compile(r'"type": ?"(server_)?tool_call_response"')
# A text of such a length is taken to have met a limit on the length of values. One in 500 has it by chance.
_USUAL_LIMITS, _STEPS_OF_LIMITS = (128, 256, 500, 512, 2047, 4095, 8191, 65535), (1000, 1024)
_FLATTENED = ("gen_ai.prompt.", "llm.input_messages.")


class Span(NamedTuple):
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
    service = text_of(resource, "service.name")
    is_named = service and not service.startswith("unknown_service")
    instance = text_of(resource, "service.instance.id", "k8s.pod.name", "host.name")
    return Origin(service if is_named else None, text_of(resource, "service.version"), instance)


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
        return mention._replace(origin=span.origin._replace(site=agent, tags=_tags(attributes)), parent=parent)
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
    sampling = reasons.SAMPLED if span.is_sampled else reasons.MAY_BE_SAMPLED
    wait = _seconds_to_first_chunk(attributes)
    return Mention(
        key, start, end, span.scope or "unknown", span.origin, endpoint, _prompt(span, endpoint, request, shaper),
        answer, (sampling,), None if wait is None else min(start + wait, end), span.trace,
    )  # fmt: skip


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
        return whole._replace(ids=(*whole.ids, *ids))
    ran_tools = bool(_SERVER_TOOL_RESULT.search(text_of(attributes, "gen_ai.output.messages") or ""))
    missing = reasons.CALL_FAILED if span.failed else reasons.NO_USAGE
    usage = _our_own_usage(attributes) if span.scope == names.SCOPE else call.usage
    answer = Answer(
        usage, missing, call.served_by, (call.tier, None, None), ids, ran_tools or bool(usage and usage.parts)
    )
    if span.scope == names.SCOPE:
        reason = attributes.get(names.USAGE_REASON)
        not_counted = reason if reason in (reasons.REPLAYED, reasons.BACKGROUND) else None
        return answer._replace(missing=reason if reason in reasons.SENTENCES else missing, not_counted=not_counted)
    return vercel.with_providers_counts(answer, attributes, call)


def _our_own_usage(attributes: Mapping[str, Any]) -> Usage | None:
    """The span's dollars stand, since the application may have had prices of its own."""
    if names.TOKENS_INPUT not in attributes:
        return None
    input, read, write, long, output, spent = map(
        attributes.get,
        (
            names.TOKENS_INPUT,
            names.TOKENS_READ,
            names.TOKENS_WRITE,
            names.TOKENS_WRITE_LONG,
            names.TOKENS_OUTPUT,
            names.COST_SPENT,
        ),
    )
    usage = count_usage(input, read, write, inclusive=True, write_long=long, output=output)
    return usage._replace(input_charge=float(spent)) if isinstance(spent, int | float) and 0 <= spent < 1e9 else usage


def _prompt(span: Span, endpoint: Endpoint, request: tuple[Wire, Json] | None, shaper: Shaper) -> LoggedPrompt:
    attributes = span.attributes
    if request:
        host = urlsplit(endpoint.url).hostname or reshaped.ANTHROPIC_HOST
        blind_spots = (reasons.MEDIA_DROPPED,) if openinference.hides_images(attributes) else ()
        return (
            CUT if _is_scrubbed(attributes) else shaper.read(request[0].on_host(host), request[1], "span", blind_spots)
        )
    try:
        if whole := vercel.read_prompt(attributes, endpoint, shaper) or genai.read_prompt(attributes, endpoint, shaper):
            return CUT if whole.shape and (span.lost_attributes or _is_scrubbed(attributes)) else whole
        flat = openinference.read_prompt(attributes, endpoint, shaper) or openllmetry.read_prompt(
            attributes, endpoint, shaper
        )
    except IndexError:
        return CUT
    except (TypeError, KeyError, AttributeError):
        return LoggedPrompt(missing=reasons.PROMPT_UNREADABLE)
    if flat is None:
        return LoggedPrompt()
    return CUT if span.lost_attributes or _met_a_length_limit(attributes) else flat


def _is_scrubbed(attributes: Mapping[str, Any]) -> bool:
    return "logfire.scrubbed" in attributes


def _met_a_length_limit(attributes: Mapping[str, Any]) -> bool:
    """JSON that was cut no longer parses. A plain text that was cut shows only by its length."""
    lengths = {key: len(value) for key, value in attributes.items() if isinstance(value, str)}
    longest = max(lengths.values(), default=0)
    is_round = longest in _USUAL_LIMITS or any(longest % step == 0 for step in _STEPS_OF_LIMITS)
    beside_cut_json = lengths.get("input.value") == longest and attributes["input.value"].startswith("{")
    return (is_round or beside_cut_json) and any(
        length == longest and key.startswith(_FLATTENED) for key, length in lengths.items()
    )
