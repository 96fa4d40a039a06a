"""HTTP responses, in the three framings that providers use."""

import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import orjson

from .prompt import Json


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    chunks: list[bytes]

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)


def json_reply(body: Json, status: int = 200, headers: dict[str, str] | None = None) -> Reply:
    return Reply(status, {"content-type": "application/json", **(headers or {})}, [orjson.dumps(body)])


def sse_reply(events: Iterable[Json], *, named: bool = False, done: bool = False) -> Reply:
    chunks = [
        (f"event: {event['type']}\n".encode() if named else b"") + b"data: " + orjson.dumps(event) + b"\n\n"
        for event in events
    ]
    return Reply(200, {"content-type": "text/event-stream"}, [*chunks, b"data: [DONE]\n\n"] if done else chunks)


def aws_stream_reply(events: Iterable[tuple[str, Json]]) -> Reply:
    frames = [_aws_frame(name, payload) for name, payload in events]
    return Reply(200, {"content-type": "application/vnd.amazon.eventstream"}, frames)


def _aws_frame(name: str, payload: Json) -> bytes:
    string_type = 7
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", string_type, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = orjson.dumps(payload)
    lengths = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    return _with_checksum(_with_checksum(lengths) + headers + body)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
