"""A batch as a line of the journal, version 1. Like a record's, its types stand apart from the model's."""

import re
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw, Struct

from ...catalog.capabilities import Asked
from ...model.labels import clean
from ...model.usage import Usage
from .. import schema
from ..codec import known_reason
from ..readers.choosing import has_a_host
from ..readers.mention import Answer, Endpoint, Link, LoggedPrompt, Mention, Origin

VERSION = 1
OPENING = b'{"cachemeter_journal":'
_PLAIN_WORD = re.compile(r"|v\d(alpha|beta)?\d?|[a-z]{1,12}(-[a-z]{1,9}\d{1,2})?")

Tags = tuple[tuple[str, str], ...]


class _Stored(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Heading(_Stored, frozen=True):
    cachemeter_journal: int
    journal: str
    """A random name, which tells two servers' files apart."""
    part: int
    """The file's number in the journal. No prompt of a span rests on one in another file."""


class Call(_Stored, frozen=True):
    end: float
    source: str
    origin: tuple[str | None, str | None, str | None]
    """The service, release and instance."""
    wire: str
    url: str
    model: str
    missing_usage: str
    provider: str | None = None
    number: int = 0
    """The prompt's, in this file."""
    prompt: schema.Prompt | None = None
    no_prompt: str | None = None
    prompt_blind_spots: tuple[str, ...] = ()
    asked: dict[str, bool] = {}
    usage: dict[str, Any] | None = None
    served_by: str | None = None
    price_context: tuple[str | None, ...] = (None, None, None)
    ids: tuple[str, ...] = ()
    several_passes: bool = False
    context_cleared: bool = False
    not_counted: str | None = None
    blind_spots: tuple[str, ...] = ()
    first_byte: float | None = None
    trace: str | None = None


class Span(_Stored, frozen=True):
    key: str
    start: float
    parent: str | None = None
    agent: str | None = None
    name: str | None = None
    runs_a_tool: bool = False
    tags: Tags = ()
    call: Call | None = None


class Batch(Heading, frozen=True):
    received: float
    digest: str
    """Of the request's body, under the key."""
    records: list[Raw] = []
    spans: list[Raw] = []
    rejected: int = 0


def _name(text: str | None) -> str | None:
    return text and clean(text)


def store_link(link: Link) -> Span:
    return Span(link.key, link.start, link.parent, _name(link.agent), _name(link.name), link.runs_a_tool, link.tags)


def store_mention(mention: Mention, number: int, prompt: schema.Prompt | None) -> Span:
    origin, endpoint, answer = mention.origin, mention.endpoint, mention.answer
    call = Call(
        end=mention.end,
        source=clean(mention.source),
        origin=(_name(origin.service), _name(origin.release), _name(origin.instance)),
        wire=endpoint.wire,
        url=_without_secrets(endpoint.url),
        model=clean(endpoint.model),
        missing_usage=answer.missing,
        provider=_name(endpoint.provider),
        number=number,
        prompt=prompt,
        no_prompt=mention.prompt.missing,
        prompt_blind_spots=mention.prompt.blind_spots,
        asked={name: value for name, value in mention.prompt.asked._asdict().items() if value is not None},
        usage=None if answer.usage is None else _store_usage(answer.usage),
        served_by=_name(answer.served_by),
        price_context=tuple(map(_name, answer.price_context)),
        ids=tuple(map(clean, answer.ids)),
        several_passes=answer.several_passes,
        context_cleared=answer.context_cleared,
        not_counted=answer.not_counted,
        blind_spots=mention.blind_spots,
        first_byte=mention.first_byte,
        trace=mention.trace,
    )
    return Span(mention.key, mention.start, mention.parent, _name(origin.site), tags=origin.tags, call=call)


def _without_secrets(url: str) -> str:
    """A user, a query or a path can hold a token. Plain words in a path stay, since they can name a region."""
    if not has_a_host(url):
        return ""
    parts = urlsplit(url)
    path = "/".join(part if _PLAIN_WORD.fullmatch(part) else "-" for part in parts.path.split("/"))
    return clean(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}")


def _store_usage(usage: Usage) -> dict[str, Any]:
    named = {**usage._asdict(), "parts": tuple(map(_store_usage, usage.parts))}
    return {name: value for name, value in named.items() if value not in (None, ())}


def _restore_usage(stored: dict[str, Any]) -> Usage:
    parts = tuple(map(_restore_usage, stored.get("parts", ())))
    flat = [stored.get(name, default) if name != "parts" else () for name, default in Usage._field_defaults.items()]
    return msgspec.convert(flat, Usage)._replace(parts=parts)


def _reasons(codes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(None, map(known_reason, codes)))


def restore(span: Span) -> Mention | Link:
    """A mention comes without its prompt's shape."""
    if (call := span.call) is None:
        return Link(span.key, span.start, span.parent, span.agent, span.name, span.runs_a_tool, span.tags)
    asked = Asked._make(call.asked.get(name, default) for name, default in Asked._field_defaults.items())
    answer = Answer(
        None if call.usage is None else _restore_usage(call.usage), known_reason(call.missing_usage) or "",
        call.served_by, call.price_context, call.ids, call.several_passes, call.context_cleared,
        known_reason(call.not_counted),
    )  # fmt: skip
    return Mention(
        span.key, span.start, call.end, call.source, Origin(*call.origin, span.agent, span.tags),
        Endpoint(call.wire, call.url, call.model, call.provider),
        LoggedPrompt(None, known_reason(call.no_prompt), _reasons(call.prompt_blind_spots), asked),
        answer, _reasons(call.blind_spots), call.first_byte, call.trace, span.parent,
    )  # fmt: skip
