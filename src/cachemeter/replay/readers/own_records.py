"""Our own records among spans and logs, so that another mention of one of their calls is not counted again."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from ...model import reasons
from ...model.record import Record
from ...wires.prompt import Json
from .. import schema
from .mention import Answer, Endpoint, LogError, LoggedPrompt, Mention, Origin

SOURCE = "stored record"
_ID = re.compile(r"rec_([0-9a-f]{12})_([1-9][0-9]{0,17})")
_LONGEST_NAME = 64
_read_line = msgspec.json.Decoder(schema.Line).decode


def mention_of(record: Record, its_id: str | None = None) -> Mention:
    """With its id, it is tied to the spans that name it, and to no span that names another."""
    request, outcome = record.request, record.outcome
    missing = reasons.CALL_FAILED if outcome.failed else reasons.NO_USAGE
    answer = Answer(outcome.measured.usage, missing, ids=(its_id,) if its_id else ())
    key, endpoint = its_id or f"{request.worker.name} {record.sent.tick}", Endpoint("", "", request.target.model)
    return Mention(key, record.sent.time, record.ended.time, SOURCE, Origin(), endpoint, LoggedPrompt(), answer)


def id_among(mentions: Iterable[Mention]) -> str | None:
    return next((given for each in mentions for given in each.answer.ids if _ID.fullmatch(given)), None)


def parts_of(its_id: str) -> tuple[str, int]:
    """The worker and the number."""
    _, worker, number = its_id.split("_")
    return worker, int(number)


class StoredLine(NamedTuple):
    worker: str
    number: int
    text: bytes
    """With no line break."""


def is_entry(entry: Json) -> bool:
    return "cachemeter" in entry and "worker" in entry


def read(entry: Json) -> StoredLine:
    """From a file that is no longer as its worker wrote it, as after pretty-printing."""
    return read_line(json.dumps(entry))


def read_line(body: object) -> StoredLine:
    """From the body of a log event. Raises one of `DAMAGE`."""
    if not isinstance(body, str):
        raise LogError("a record's event has no text for a body")
    text = body.encode().replace(b"\n", b" ").replace(b"\r", b" ").strip()
    line = _read_line(text)
    if line.cachemeter > schema.VERSION:
        raise LogError("a record is of a later format: upgrade cachemeter")
    if not line.number or max(len(line.worker), len(line.key)) > _LONGEST_NAME:
        raise LogError("a record's worker or number is out of range")
    return StoredLine(line.worker, line.number, text)
