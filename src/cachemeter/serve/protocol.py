"""OTLP over HTTP, as its specification has it: encodings, limits and answers."""

import json
import zlib
from http import HTTPStatus
from typing import Any

import orjson
from google.protobuf.json_format import MessageToJson  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from google.rpc import code_pb2, status_pb2  # type: ignore[import-untyped]
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from ..replay.readers import protobuf
from ..wires.prompt import Json

PROTOBUF, JSON = "application/x-protobuf", "application/json"
SIGNALS = {"traces": "resourceSpans", "logs": "resourceLogs", "metrics": "resourceMetrics"}
MOST_BYTES = 64 * 1024 * 1024  # the specification's advice, before and after decompression
TOO_LARGE = f"the request is over {MOST_BYTES // 1024 // 1024} MiB: send smaller batches"
_MOST_MEMBERS = 100  # Exporters send one. Each costs a copy of the rest.
_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
_CODES = {
    HTTPStatus.UNAUTHORIZED: code_pb2.UNAUTHENTICATED,
    HTTPStatus.FORBIDDEN: code_pb2.PERMISSION_DENIED,
    HTTPStatus.NOT_FOUND: code_pb2.NOT_FOUND,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: code_pb2.RESOURCE_EXHAUSTED,
    HTTPStatus.INTERNAL_SERVER_ERROR: code_pb2.INTERNAL,
    HTTPStatus.SERVICE_UNAVAILABLE: code_pb2.UNAVAILABLE,
}


class Refusal(Exception):
    """The message quotes nothing from the request."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def check_format(content_type: str, encoding: str) -> None:
    if content_type not in (PROTOBUF, JSON):
        raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"the Content-Type must be {PROTOBUF} or {JSON}")
    if encoding not in ("", "identity", *_WINDOW_BITS):
        raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "the Content-Encoding must be gzip, deflate or none")


def unpack(body: bytes, encoding: str) -> bytes:
    if encoding not in _WINDOW_BITS:
        return body
    parts: list[bytes] = []
    room = MOST_BYTES
    while body:
        member = zlib.decompressobj(_WINDOW_BITS[encoding])
        try:
            parts.append(member.decompress(body, room + 1))
        except zlib.error:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"the body is not in {encoding}") from None
        room, body = room - len(parts[-1]), member.unused_data
        if room < 0 or len(parts) > _MOST_MEMBERS:
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, TOO_LARGE)
        if not member.eof:
            raise Refusal(HTTPStatus.BAD_REQUEST, "the compressed body ends early")
    return b"".join(parts)


def decode(signal: str, body: bytes, content_type: str) -> Json:
    """In the shape of OTLP's JSON. Metrics are checked and come out empty."""
    try:
        if content_type == JSON:
            return _signals_part(signal, _parse(body))
        if signal == "metrics":
            ExportMetricsServiceRequest.FromString(body)
            return {}
        return protobuf.traces(body) if signal == "traces" else protobuf.logs(body)
    except (DecodeError, ValueError, RecursionError):
        raise Refusal(HTTPStatus.BAD_REQUEST, f"the body is not an OTLP request for {signal}") from None


def _parse(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:  # JavaScript cuts a long text even within a character, which only this one takes.
        return json.loads(body)


def _signals_part(signal: str, request: Any) -> Json:
    field = SIGNALS[signal]
    if not isinstance(request, dict) or not isinstance(request.get(field), list | None):
        raise ValueError
    return {field: request.get(field)}


def success(signal: str, content_type: str, rejected: int) -> bytes:
    answer: Any = ExportTraceServiceResponse() if signal == "traces" else ExportLogsServiceResponse()
    if rejected:
        setattr(answer.partial_success, "rejected_spans" if signal == "traces" else "rejected_log_records", rejected)
        answer.partial_success.error_message = "they are damaged, or from a later version of cachemeter"
    return _encode(answer, content_type)


def failure(refusal: Refusal, content_type: str) -> bytes:
    code = _CODES.get(refusal.status, code_pb2.INVALID_ARGUMENT)
    return _encode(status_pb2.Status(code=code, message=str(refusal)), content_type)


def _encode(message: Any, content_type: str) -> bytes:
    return bytes(MessageToJson(message, indent=None).encode() if content_type == JSON else message.SerializeToString())
