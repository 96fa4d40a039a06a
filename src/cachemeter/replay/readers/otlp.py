"""OTLP's JSON encoding, as an exporter sends it and the Collector's file exporter writes it."""

import base64
from collections.abc import Iterator
from typing import Any

from ...otel import names
from ...wires.prompt import Json
from .fields import with_numbers
from .mention import LogError, Origin
from .spans import Span, is_sampled, origin_of

_FAILED = (2, "STATUS_CODE_ERROR")
_DETAILS_EVENT = "gen_ai.client.inference.operation.details"
_BASE64_ID_LENGTHS = (12, 24)  # Protobuf's general JSON mapping writes ids so, where OTLP asks for hex.


class Attributes(dict[str, Any]):
    """Those of a binary request, which are read at once and not by way of JSON's pairs."""


def spans_in(batch: Json) -> Iterator[tuple[Json, str, Origin]]:
    """Each span as it was encoded, with its scope and origin, so that one that is damaged costs no other."""
    for resource in batch.get("resourceSpans") or batch.get("batches") or ():  # The latter is Tempo's name.
        origin = origin_of(attributes_of(resource.get("resource") or {}))
        for scope in resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or ():
            name = _scope_name(scope)
            for span in scope.get("spans") or ():
                yield span, name, origin
    for resource in batch.get("resourceLogs") or ():
        origin = origin_of(attributes_of(resource.get("resource") or {}))
        for scope in resource.get("scopeLogs") or ():
            for event in scope.get("logRecords") or ():
                if event.get("eventName") == _DETAILS_EVENT and event.get("spanId"):
                    yield _as_a_span(event), _scope_name(scope), origin


def records_in(batch: Json) -> Iterator[Any]:
    """The bodies of our own records' events. A collector that is older than events' names drops them."""
    for resource in batch.get("resourceLogs") or ():
        for scope in resource.get("scopeLogs") or ():
            unnamed = names.RECORD if _scope_name(scope) == names.SCOPE else None
            for event in scope.get("logRecords") or ():
                if (event.get("eventName") or unnamed) == names.RECORD:
                    body = event.get("body")
                    yield body.get("stringValue") if isinstance(body, dict) else None


def _scope_name(scope: Json) -> str:
    return str((scope.get("scope") or scope.get("instrumentationLibrary") or {}).get("name") or "")


def _as_a_span(event: Json) -> Json:
    """An instrumentation can put a call's content in a log event. That reads as a span inside the call's own."""
    time, parent = event.get("timeUnixNano") or event.get("observedTimeUnixNano"), _id(event["spanId"])
    return {
        **event,
        "spanId": f"{parent}-event",
        "parentSpanId": parent,
        "startTimeUnixNano": time,
        "endTimeUnixNano": time,
    }


def span_of(encoded: Json, scope: str, origin: Origin) -> Span:
    if not encoded.get("spanId"):
        raise LogError("a span has no spanId")
    return Span(
        _id(encoded.get("traceId") or ""),
        _id(encoded["spanId"]),
        _id(encoded.get("parentSpanId") or "") or None,
        str(encoded.get("name") or ""),
        int(encoded.get("startTimeUnixNano") or 0) / 1e9,
        int(encoded.get("endTimeUnixNano") or 0) / 1e9,
        attributes_of(encoded),
        scope,
        origin,
        (encoded.get("status") or {}).get("code") in _FAILED,
        bool(int(encoded.get("droppedAttributesCount") or 0)),
        is_sampled(encoded.get("traceState")),
    )


def _id(given: str) -> str:
    return base64.b64decode(given).hex() if len(given) in _BASE64_ID_LENGTHS and given.endswith("=") else given.lower()


def attributes_of(holder: Json, field: str = "attributes") -> Json:
    pairs = holder.get(field) or ()
    return pairs if isinstance(pairs, Attributes) else {pair["key"]: _value(pair.get("value")) for pair in pairs}


def _value(value: Json | None) -> Any:
    if not value:
        return None
    if "stringValue" in value:
        return value["stringValue"]
    if "intValue" in value:
        return with_numbers(value["intValue"])  # Python writes it as a string, and JavaScript as a number.
    if "arrayValue" in value:
        return list(map(_value, value["arrayValue"].get("values") or ()))
    if "kvlistValue" in value:
        return attributes_of(value["kvlistValue"], "values")
    return next(iter(value.values()))
