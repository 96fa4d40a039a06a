"""A binary request in the shape of OTLP's JSON, with only the fields that readers use, since all would be slow."""

from base64 import b64encode
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from ...otel import names
from ...wires.prompt import Json
from .otlp import Attributes

_SCALARS = frozenset({"string_value", "int_value", "double_value", "bool_value"})


def traces(body: bytes) -> Json:
    def spans(scope: Any) -> list[Json]:
        return [_span(span) for span in scope.spans if span.name not in (names.GATE_SPAN, names.MARKERS_SPAN)]

    return {
        "resourceSpans": [
            {
                "resource": {"attributes": _pairs(each.resource.attributes)},
                "scopeSpans": [{"scope": {"name": one.scope.name}, "spans": spans(one)} for one in each.scope_spans],
            }
            for each in ExportTraceServiceRequest.FromString(body).resource_spans
        ]
    }


def logs(body: bytes) -> Json:
    def events(scope: Any) -> list[Json]:
        is_ours = scope.scope.name == names.SCOPE
        return [_event(event) for event in scope.log_records if is_ours or event.event_name]

    return {
        "resourceLogs": [
            {
                "resource": {"attributes": _pairs(each.resource.attributes)},
                "scopeLogs": [
                    {"scope": {"name": one.scope.name}, "logRecords": events(one)} for one in each.scope_logs
                ],
            }
            for each in ExportLogsServiceRequest.FromString(body).resource_logs
        ]
    }


def _span(span: Any) -> Json:
    return {
        "traceId": span.trace_id.hex(),
        "spanId": span.span_id.hex(),
        "parentSpanId": span.parent_span_id.hex(),
        "traceState": span.trace_state,
        "name": span.name,
        "startTimeUnixNano": span.start_time_unix_nano,
        "endTimeUnixNano": span.end_time_unix_nano,
        "attributes": _pairs(span.attributes),
        "droppedAttributesCount": span.dropped_attributes_count,
        "status": {"code": span.status.code},
    }


def _event(event: Any) -> Json:
    return {
        "eventName": event.event_name,
        "traceId": event.trace_id.hex(),
        "spanId": event.span_id.hex(),
        "timeUnixNano": event.time_unix_nano,
        "observedTimeUnixNano": event.observed_time_unix_nano,
        "attributes": _pairs(event.attributes),
        "droppedAttributesCount": event.dropped_attributes_count,
        "body": {"stringValue": event.body.string_value},
    }


def _pairs(pairs: Any) -> Attributes:
    """Most values are texts, and asking for a value's kind takes as long as reading it."""
    return Attributes({pair.key: (value := pair.value).string_value or _value(value) for pair in pairs})


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind in _SCALARS:
        return getattr(value, kind)
    if kind == "array_value":
        return list(map(_value, value.array_value.values))
    if kind == "kvlist_value":
        return dict(_pairs(value.kvlist_value.values))
    return b64encode(value.bytes_value).decode() if kind == "bytes_value" else None
