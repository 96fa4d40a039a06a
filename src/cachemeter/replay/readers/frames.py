"""The Collector's file exporter with `format: proto` or `compression: zstd`: each batch follows its length."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

import orjson

from ...model import reasons
from ..unpacking import ZSTD_MAGIC, unpacked
from . import otlp
from .entries import MOST_CHARACTERS, Fault

_LENGTH_BYTES = 4
_FIRST_FIELD = b"\n"  # how protobuf opens a batch of any signal


def is_framed(opening: bytes) -> bool:
    """Text never opens with so small a number, unless it is in UTF-16 or UTF-32, where one of these is not next."""
    size = int.from_bytes(opening[:_LENGTH_BYTES], "big")
    return 0 < size <= MOST_CHARACTERS and opening[_LENGTH_BYTES:].startswith((ZSTD_MAGIC, _FIRST_FIELD, b'{"'))


def batches(file: "io.BufferedReader[Any]") -> Iterator[tuple[int, Any]]:
    """Each with its number, in place of a line."""
    for number in count(1):
        if not (heading := file.read(_LENGTH_BYTES)):
            return
        size = int.from_bytes(heading, "big")
        if size <= MOST_CHARACTERS and len(data := file.read(size)) < size:
            yield number, Fault(reasons.DAMAGED_LINE, "it ends early")
            return
        if size > MOST_CHARACTERS or len(data := _unpacked(data)) > MOST_CHARACTERS:
            yield number, Fault(reasons.TOO_LARGE)
            return
        yield number, _decoded(data)


def _unpacked(data: bytes) -> bytes:
    file = unpacked(io.BufferedReader(io.BytesIO(data)), "")
    pieces, size = [], 0
    while size <= MOST_CHARACTERS and (piece := file.read1()):
        pieces.append(piece)
        size += len(piece)
    return b"".join(pieces)


def _decoded(data: bytes) -> Any:
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    from . import protobuf

    # Nothing names a batch's signal.
    for read in (protobuf.logs, protobuf.traces) if data.startswith(_FIRST_FIELD) else (orjson.loads,):
        with suppress(DecodeError, ValueError):
            batch = read(data)
            if read is not protobuf.logs or any(otlp.records_in(batch)):
                return batch
    return Fault(reasons.DAMAGED_LINE, "it is no batch of spans or records")
